use canonhost_sdk::canonicalizer::{Body, Guest, Payload, Request, Setup};

use super::Plugin;

fn canonical(body: &str) -> String {
    let setup = Setup { schema: "{}".into(), options: "{}".into(), volatile: Vec::new() };
    let body = Body::Sent(Payload { media_type: "application/json".into(), bytes: body.into() });
    let request = Request { body, headers: Vec::new(), path: Vec::new(), query: Vec::new() };
    Plugin::canonicalize(Plugin::configure(setup).unwrap(), request).unwrap().document
}

#[test]
fn only_the_address_ignores_case() {
    let document = canonical(r#"{"plan": "Pro", "email": "Sales@Example.com"}"#);
    assert_eq!(document, r#"{"body":{"email":"sales@example.com","plan":"Pro"}}"#);
}
