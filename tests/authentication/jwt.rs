//! JWTs, signed with keys that each test makes.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde_json::{Value, json};

use super::{release, scopes};
use crate::providers::openssl;
use crate::providers::server::{Act, Server};
use crate::support::{Printed, World, canonhost, eventually};

/// Its public half is in the project folder, as `<name>.pem`.
struct Key {
    name: &'static str,
    algorithm: Algorithm,
    private: EncodingKey,
}

impl Key {
    fn new(world: &World, name: &'static str, algorithm: Algorithm) -> Self {
        let (kind, read): (_, fn(&[u8]) -> _) = match algorithm {
            Algorithm::ES256 => ("EC -pkeyopt ec_paramgen_curve:P-256", EncodingKey::from_ec_pem),
            Algorithm::EdDSA => ("ED25519", EncodingKey::from_ed_pem),
            _ => ("RSA", EncodingKey::from_rsa_pem),
        };
        let folder = world.project.path();
        openssl(folder, &format!("genpkey -algorithm {kind} -out {name}.key"));
        openssl(folder, &format!("pkey -in {name}.key -pubout -out {name}.pem"));
        Self { name, algorithm, private: read(&std::fs::read(folder.join(format!("{name}.key"))).unwrap()).unwrap() }
    }

    fn sign(&self, claims: &Value) -> String {
        let header = Header { kid: Some(self.name.into()), ..Header::new(self.algorithm) };
        jsonwebtoken::encode(&header, claims, &self.private).unwrap()
    }

    /// A key set that holds this RSA key alone.
    fn published(&self, world: &World) -> Act {
        let modulus = openssl(world.project.path(), &format!("rsa -in {}.key -noout -modulus", self.name));
        let modulus = BASE64.encode(hex::decode(modulus.trim().trim_start_matches("Modulus=")).unwrap());
        Act::json(200, json!({ "keys": [{ "kty": "RSA", "use": "sig", "kid": self.name, "n": modulus, "e": "AQAB" }] }))
    }
}

fn issuer(name: &str, keys: &str) -> String {
    format!("[[issuer]]\nname = '{name}'\nissuer = 'urn:{name}'\naudience = 'payments'\nscope_claim = 'sub'\n{keys}\n")
}

fn trust(world: &mut World, issuers: &str) {
    let file = world.file("issuers.toml", issuers);
    world.restart(&[("CANONHOST_ISSUERS", file.to_str().unwrap())]);
    release(world);
}

fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

fn claims(issuer: &str) -> Value {
    json!({ "iss": format!("urn:{issuer}"), "aud": "payments", "sub": "alice", "exp": now() + 3600 })
}

#[test]
fn one_subject_has_a_scope_for_each_issuer() {
    let mut world = World::on_sqlite();
    let kinds = [("rsa", Algorithm::RS256), ("ec", Algorithm::ES256), ("ed", Algorithm::EdDSA)];
    let keys = kinds.map(|(name, algorithm)| Key::new(&world, name, algorithm));
    let issuers = kinds.map(|(name, _)| issuer(name, &format!("key_file = '{name}.pem'"))).concat();
    trust(&mut world, &format!("\u{feff}{}", issuers.replace('\n', "\r\n")));
    for key in &keys {
        let mut claims = claims(key.name);
        world.pay("{}").token(&key.sign(&claims)).gets("executed");
        (claims["exp"], claims["aud"]) = (json!(now() as f64 + 7200.5), json!(["other", "payments"]));
        world.pay("{}").token(&key.sign(&claims)).gets("replayed");
    }
    world.pay("{}").token(&keys[0].sign(&claims("ec"))).gets("unauthenticated");
    world.pay("{}").gets("executed");
    assert_eq!(scopes(&world), ["rsa:alice", "ec:alice", "ed:alice", "alice"]);
}

#[test]
fn token_with_any_flaw_is_refused() {
    let mut world = World::on_sqlite();
    let [key, stranger] = ["shop", "stranger"].map(|name| Key::new(&world, name, Algorithm::ES256));
    trust(&mut world, &issuer("shop", "key_file = 'shop.pem'"));
    let with = |name: &str, value: Value| {
        let mut claims = claims("shop");
        claims[name] = value;
        claims.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        key.sign(&claims)
    };
    let valid = key.sign(&claims("shop"));
    let public = EncodingKey::from_secret(&std::fs::read(world.project.path().join("shop.pem")).unwrap());
    let flawed = [
        (with("exp", json!(now() - 1)), "expired"),
        (with("exp", json!(0)), "expired"),
        (with("exp", Value::Null), "`exp`"),
        (with("exp", json!("never")), "`exp`"),
        (with("nbf", json!(now() + 3000)), "not valid yet"),
        (with("aud", json!("other")), "Audience"),
        (with("aud", Value::Null), "aud"),
        (with("iss", json!("urn:other")), "issuer"),
        (with("iss", Value::Null), "issuer"),
        (with("sub", Value::Null), "`sub`"),
        (with("sub", json!("a\nb")), "control characters"),
        (stranger.sign(&claims("shop")), "Signature"),
        (format!("{}.", valid.rsplit_once('.').unwrap().0), "Signature"),
        (format!("{}.{}.", BASE64.encode(r#"{"alg":"none"}"#), BASE64.encode(claims("shop").to_string())), "unsigned"),
        (jsonwebtoken::encode(&Header::new(Algorithm::HS256), &claims("shop"), &public).unwrap(), "public-key"),
        ("a.b".into(), "malformed"),
    ];
    for (token, cause) in flawed {
        let reply = world.pay("{}").token(&token).gets("unauthenticated");
        assert!(reply.text().contains(cause), "{cause} is not in {}", reply.text());
    }
    world.pay("{}").token(&valid).header("canonhost-scope", "bob").gets("unauthenticated");
    assert_eq!(world.calls(), 0);
    world.pay("{}").token(&valid).gets("executed");
}

#[test]
fn key_set_is_fetched_kept_and_followed_through_a_rotation() {
    let (mut world, server) = (World::on_sqlite(), Server::start());
    let [old, new] = ["old", "new"].map(|name| Key::new(&world, name, Algorithm::RS256));
    trust(&mut world, &issuer("shop", &format!("jwks_url = '{}/keys'", server.url)));
    let [by_old, by_new] = [&old, &new].map(|key| world.pay("{}").token(&key.sign(&claims("shop"))));
    server.script([Act::status(500), old.published(&world)]);
    by_old.gets("unavailable");
    eventually("the keys are fetched", || (by_old.send().verdict() == "executed").then_some(()));
    by_old.gets("replayed");
    assert_eq!(server.calls().len(), 2);

    server.script([new.published(&world)]);
    eventually("the new key is fetched", || (by_new.send().verdict() == "replayed").then_some(()));
    assert_eq!(server.calls().len(), 3);
    by_old.gets("unauthenticated");
    assert_eq!(scopes(&world), ["shop:alice"]);
}

#[test]
fn host_does_not_start_with_a_faulty_issuer() {
    let world = World::on_sqlite();
    Key::new(&world, "shop", Algorithm::ES256);
    let sound = issuer("shop", "key_file = 'shop.pem'");
    let faulty = [
        (sound.replace("audience = 'payments'", ""), "audience"),
        (sound.repeat(2), "repeats"),
        (issuer("a:b", "key_file = 'shop.pem'"), "colon"),
        (issuer("shop", ""), "either"),
        (issuer("shop", "jwks_url = 'http://issuer.invalid/keys'"), "https"),
        (issuer("shop", "key_file = 'shop.key'"), "private key"),
        (issuer("shop", "key_file = 'issuers.toml'"), "neither"),
        (issuer("shop", "key_file = 'absent.pem'"), "absent.pem"),
    ];
    for (text, cause) in faulty {
        let mut serve = canonhost();
        serve.args(["serve", "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"]);
        serve.env("CANONHOST_DATABASE_URL", &world.database.url).env("CANONHOST_ADMIN_TOKEN", &world.token);
        Printed::by(serve.env("CANONHOST_ISSUERS", world.file("issuers.toml", text))).refusal(&[cause]);
    }
}
