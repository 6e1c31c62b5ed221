//! Lets jsonwebtoken verify signatures with ring, which TLS needs anyway. Its own providers would each add a second
//! cryptography library to the build.

use jsonwebtoken::crypto::{CryptoProvider, JwtVerifier, KeyUtils};
use jsonwebtoken::errors::{ErrorKind, Result};
use jsonwebtoken::{Algorithm, DecodingKey, DecodingKeyKind, signature};
use ring::signature::{self as schemes, RsaParameters, RsaPublicKeyComponents, UnparsedPublicKey};

static PROVIDER: CryptoProvider = CryptoProvider {
    signer_factory: |_, _| Err(ErrorKind::UnsupportedAlgorithm.into()),
    verifier_factory: verifier,
    // These only turn a key into a JWK or a thumbprint, which the host never does.
    key_utils: KeyUtils::new_unimplemented(),
};

/// jsonwebtoken panics if it is asked to verify a token before this.
pub fn install() {
    _ = PROVIDER.install_default();
}

struct Verifier {
    algorithm: Algorithm,
    key: DecodingKey,
}

fn verifier(algorithm: &Algorithm, key: &DecodingKey) -> Result<Box<dyn JwtVerifier>> {
    // The token names the algorithm, and must not get a key read as one of another kind.
    if algorithm.family() != key.family() {
        return Err(ErrorKind::InvalidAlgorithm.into());
    }
    Ok(Box::new(Verifier { algorithm: *algorithm, key: key.clone() }))
}

impl JwtVerifier for Verifier {
    fn algorithm(&self) -> Algorithm {
        self.algorithm
    }
}

impl signature::Verifier<Vec<u8>> for Verifier {
    fn verify(&self, message: &[u8], signed: &Vec<u8>) -> std::result::Result<(), signature::Error> {
        let with_bytes = |scheme: &'static dyn schemes::VerificationAlgorithm| {
            (self.key.try_get_as_bytes())
                .is_ok_and(|key| UnparsedPublicKey::new(scheme, key).verify(message, signed).is_ok())
        };
        let with_rsa = |scheme: &'static RsaParameters| match self.key.kind() {
            DecodingKeyKind::RsaModulusExponent { n, e } => {
                RsaPublicKeyComponents { n, e }.verify(scheme, message, signed).is_ok()
            }
            DecodingKeyKind::SecretOrDer(_) => with_bytes(scheme),
        };
        let is_valid = match self.algorithm {
            Algorithm::RS256 => with_rsa(&schemes::RSA_PKCS1_2048_8192_SHA256),
            Algorithm::RS384 => with_rsa(&schemes::RSA_PKCS1_2048_8192_SHA384),
            Algorithm::RS512 => with_rsa(&schemes::RSA_PKCS1_2048_8192_SHA512),
            Algorithm::PS256 => with_rsa(&schemes::RSA_PSS_2048_8192_SHA256),
            Algorithm::PS384 => with_rsa(&schemes::RSA_PSS_2048_8192_SHA384),
            Algorithm::PS512 => with_rsa(&schemes::RSA_PSS_2048_8192_SHA512),
            Algorithm::ES256 => with_bytes(&schemes::ECDSA_P256_SHA256_FIXED),
            Algorithm::ES384 => with_bytes(&schemes::ECDSA_P384_SHA384_FIXED),
            Algorithm::EdDSA => with_bytes(&schemes::ED25519),
            _ => false,
        };
        is_valid.then_some(()).ok_or_else(signature::Error::new)
    }
}
