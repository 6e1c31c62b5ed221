//! JWTs, signed with keys that each test makes.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use ring::hmac;
use serde_json::{Value, json};

use super::key::{Key, signed_part};
use super::{release, scopes};
use crate::providers::server::{Act, Server};
use crate::support::{Printed, World, canonhost, eventually};

fn issuer(name: &str, keys: &str) -> String {
    format!("[[issuer]]\nname = '{name}'\nissuer = 'urn:{name}'\naudience = 'payments'\nscope_claim = 'sub'\n{keys}\n")
}

fn trust(world: &mut World, issuers: &str) {
    let file = world.file("issuers.toml", issuers);
    world.restart(&[("CANONHOST_ISSUERS", file.to_str().unwrap())]);
    release(world);
}

fn start_with_faulty(world: &World, issuers: &str) -> Printed {
    let mut serve = canonhost();
    serve.args(["serve", "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"]);
    serve.env("CANONHOST_DATABASE_URL", &world.database.url).env("CANONHOST_ADMIN_TOKEN", &world.token);
    Printed::by(serve.env("CANONHOST_ISSUERS", world.file("issuers.toml", issuers)))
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
    let kinds = [("rsa", "RS256"), ("ec", "ES256"), ("ed", "EdDSA")];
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
fn every_documented_algorithm_verifies() {
    let mut world = World::on_sqlite();
    let algorithms = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "EdDSA"];
    let keys = algorithms.map(|algorithm| Key::new(&world, algorithm, algorithm));
    trust(&mut world, &algorithms.map(|name| issuer(name, &format!("key_file = '{name}.pem'"))).concat());
    for key in keys {
        let header = json!({ "alg": key.algorithm, "version": 1.5, "tenant": { "id": 7 } });
        let token = key.sign_with_header(&header, &claims(key.name));
        world.pay("{}").token(&token).gets("executed");
        let mut other = claims(key.name);
        other["sub"] = "bob".into();
        let altered = format!("{}.{}", signed_part(&header, &other), token.rsplit_once('.').unwrap().1);
        world.pay("{}").token(&altered).gets("unauthenticated");
    }
}

#[test]
fn spellings_and_audiences_of_one_issuer_share_a_scope() {
    let mut world = World::on_sqlite();
    let key = Key::new(&world, "shop", "ES256");
    let listed = issuer("shop", "key_file = 'shop.pem'").replace("'urn:shop'", "['urn:shop', 'urn:store']");
    trust(&mut world, &listed.replace("'payments'", "['web', 'mobile']"));
    let pay = |iss, aud| {
        world.pay("{}").token(&key.sign(&json!({ "iss": iss, "aud": aud, "sub": "alice", "exp": now() + 3600 })))
    };
    pay("urn:shop", "web").gets("executed");
    pay("urn:store", "mobile").gets("replayed");
    pay("urn:store", "payments").gets("unauthenticated");
    assert_eq!(scopes(&world), ["shop:alice"]);
}

#[test]
fn google_is_one_issuer_in_either_spelling() {
    let mut world = World::on_sqlite();
    let key = Key::new(&world, "google", "ES256");
    let spelt = |name: &str, iss| issuer(name, "key_file = 'google.pem'").replace(&format!("urn:{name}"), iss);
    trust(&mut world, &spelt("google", "https://accounts.google.com"));
    for (iss, verdict) in [("https://accounts.google.com", "executed"), ("accounts.google.com", "replayed")] {
        let mut claims = claims("google");
        claims["iss"] = iss.into();
        world.pay("{}").token(&key.sign(&claims)).gets(verdict);
    }
    let split = spelt("google", "https://accounts.google.com") + &spelt("bare", "accounts.google.com");
    start_with_faulty(&world, &split).refusal(&["both Google", "keep the one"]);
}

#[test]
fn cognito_access_token_names_its_audience_in_client_id() {
    let mut world = World::on_sqlite();
    let key = Key::new(&world, "pool", "ES256");
    let issuers = [
        issuer("access", "key_file = 'pool.pem'\naudience_claim = 'client_id'"),
        issuer("either", "key_file = 'pool.pem'\naudience_claim = ['aud', 'client_id']"),
        issuer("standard", "key_file = 'pool.pem'"),
    ];
    trust(&mut world, &issuers.concat());
    for (name, aud, client_id, verdict) in [
        ("access", None, Some("payments"), "executed"),
        ("access", None, Some("other"), "unauthenticated"),
        ("access", Some("payments"), None, "unauthenticated"),
        ("access", Some("https://other.example"), Some("payments"), "unauthenticated"),
        ("either", Some("payments"), None, "executed"),
        ("either", None, Some("payments"), "replayed"),
        ("standard", None, Some("payments"), "unauthenticated"),
    ] {
        let mut claims = claims(name);
        (claims["aud"], claims["client_id"]) = (aud.into(), client_id.into());
        claims.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        world.pay("{}").token(&key.sign(&claims)).gets(verdict);
    }
}

#[test]
fn token_with_any_flaw_is_refused() {
    let mut world = World::on_sqlite();
    let [key, stranger] = ["shop", "stranger"].map(|name| Key::new(&world, name, "ES256"));
    trust(&mut world, &issuer("shop", "key_file = 'shop.pem'"));
    let with = |name: &str, value: Value| {
        let mut claims = claims("shop");
        claims[name] = value;
        claims.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        key.sign(&claims)
    };
    let valid = key.sign(&claims("shop"));
    let public = hmac::Key::new(hmac::HMAC_SHA256, &std::fs::read(world.project.path().join("shop.pem")).unwrap());
    let symmetric = signed_part(&json!({ "alg": "HS256" }), &claims("shop"));
    let flawed = [
        (with("exp", json!(now() - 1)), "expired"),
        (with("exp", json!(0)), "expired"),
        (with("exp", Value::Null), "`exp`"),
        (with("exp", json!("never")), "`exp`"),
        (with("nbf", json!(now() + 3000)), "not valid yet"),
        (with("aud", json!("other")), "another audience"),
        (with("aud", Value::Null), "aud"),
        (with("iss", json!("urn:other")), "issuer"),
        (with("iss", Value::Null), "issuer"),
        (with("sub", Value::Null), "`sub`"),
        (with("sub", json!("a\nb")), "control characters"),
        (stranger.sign(&claims("shop")), "Signature"),
        (format!("{}.", valid.rsplit_once('.').unwrap().0), "Signature"),
        (format!("{}.{}.", BASE64.encode(r#"{"alg":"none"}"#), BASE64.encode(claims("shop").to_string())), "unsigned"),
        (format!("{symmetric}.{}", BASE64.encode(hmac::sign(&public, symmetric.as_bytes()))), "public-key"),
        (key.sign_with_header(&json!({ "alg": "RS256" }), &claims("shop")), "Algorithm"),
        (key.sign_with_header(&json!({ "alg": "ES256", "crit": ["x"], "x": 1 }), &claims("shop")), "InvalidToken"),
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
    let [old, new] = ["old", "new"].map(|name| Key::new(&world, name, "RS256"));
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
    Key::new(&world, "shop", "ES256");
    let sound = issuer("shop", "key_file = 'shop.pem'");
    let faulty = [
        (sound.replace("audience = 'payments'", ""), "audience"),
        (sound.repeat(2), "repeats"),
        (sound.clone() + &sound.replace("'shop'", "'other'"), "can be a list"),
        (sound.replace("'payments'", "[]"), "empty list"),
        (sound.replace("'payments'", "7"), "a string or a list"),
        (issuer("a:b", "key_file = 'shop.pem'"), "colon"),
        (issuer("shop", ""), "either"),
        (issuer("shop", "jwks_url = 'http://issuer.invalid/keys'"), "https"),
        (issuer("shop", "key_file = 'shop.key'"), "private key"),
        (issuer("shop", "key_file = 'issuers.toml'"), "neither"),
        (issuer("shop", "key_file = 'absent.pem'"), "absent.pem"),
    ];
    for (text, cause) in faulty {
        start_with_faulty(&world, &text).refusal(&[cause]);
    }
}
