//! An issuer's signing key. It signs without the host's JWT library, so that the two cannot share a mistake.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use ring::rand::SystemRandom;
use ring::signature::{self, EcdsaKeyPair, Ed25519KeyPair, RsaEncoding, RsaKeyPair};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};

use crate::providers::openssl;
use crate::providers::server::Act;
use crate::support::World;

/// Its public half is in the project folder, as `<name>.pem`.
pub struct Key {
    pub name: &'static str,
    pub algorithm: &'static str,
    private: PrivatePkcs8KeyDer<'static>,
}

/// A token without its signature.
pub fn signed_part(header: &Value, claims: &Value) -> String {
    [header, claims].map(|part| BASE64.encode(part.to_string())).join(".")
}

impl Key {
    pub fn new(world: &World, name: &'static str, algorithm: &'static str) -> Self {
        let kind = match algorithm {
            "ES256" => "EC -pkeyopt ec_paramgen_curve:P-256",
            "ES384" => "EC -pkeyopt ec_paramgen_curve:P-384",
            "EdDSA" => "ED25519",
            _ => "RSA",
        };
        let folder = world.project.path();
        openssl(folder, &format!("genpkey -algorithm {kind} -out {name}.key"));
        openssl(folder, &format!("pkey -in {name}.key -pubout -out {name}.pem"));
        Self { name, algorithm, private: PemObject::from_pem_file(folder.join(format!("{name}.key"))).unwrap() }
    }

    pub fn sign(&self, claims: &Value) -> String {
        self.sign_with_header(&json!({ "alg": self.algorithm, "kid": self.name }), claims)
    }

    pub fn sign_with_header(&self, header: &Value, claims: &Value) -> String {
        let text = signed_part(header, claims);
        let (message, private, random) = (text.as_bytes(), self.private.secret_pkcs8_der(), SystemRandom::new());
        let ecdsa = |scheme| {
            EcdsaKeyPair::from_pkcs8(scheme, private, &random)
                .unwrap()
                .sign(&random, message)
                .unwrap()
                .as_ref()
                .to_vec()
        };
        let rsa = |scheme: &'static dyn RsaEncoding| {
            let pair = RsaKeyPair::from_pkcs8(private).unwrap();
            let mut signed = vec![0; pair.public().modulus_len()];
            pair.sign(scheme, &random, message, &mut signed).unwrap();
            signed
        };
        let signed = match self.algorithm {
            "RS256" => rsa(&signature::RSA_PKCS1_SHA256),
            "RS384" => rsa(&signature::RSA_PKCS1_SHA384),
            "RS512" => rsa(&signature::RSA_PKCS1_SHA512),
            "PS256" => rsa(&signature::RSA_PSS_SHA256),
            "PS384" => rsa(&signature::RSA_PSS_SHA384),
            "PS512" => rsa(&signature::RSA_PSS_SHA512),
            "ES256" => ecdsa(&signature::ECDSA_P256_SHA256_FIXED_SIGNING),
            "ES384" => ecdsa(&signature::ECDSA_P384_SHA384_FIXED_SIGNING),
            _ => Ed25519KeyPair::from_pkcs8_maybe_unchecked(private).unwrap().sign(message).as_ref().to_vec(),
        };
        format!("{text}.{}", BASE64.encode(signed))
    }

    /// A key set that holds this RSA key alone.
    pub fn published(&self, world: &World) -> Act {
        let modulus = openssl(world.project.path(), &format!("rsa -in {}.key -noout -modulus", self.name));
        let modulus = BASE64.encode(hex::decode(modulus.trim().trim_start_matches("Modulus=")).unwrap());
        Act::json(200, json!({ "keys": [{ "kty": "RSA", "use": "sig", "kid": self.name, "n": modulus, "e": "AQAB" }] }))
    }
}
