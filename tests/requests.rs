//! What a client sees of one release: retries, keys, scopes and refusals.

use serde_json::{Value, json};

use crate::support::project::{LOG_CALL, Spec, object};
use crate::support::{Reply, Request, World};

crate::on_both_engines!(
    a_retry_gets_the_original_outcome_after_a_crash,
    spelling_is_not_intent,
    any_real_difference_conflicts,
    keys_belong_to_a_scope_and_an_operation,
    a_replay_is_the_stored_outcome_and_not_current_data,
    a_replay_keeps_its_headers_but_no_cookie,
    the_same_bytes_replay_under_stricter_limits,
    a_revoked_token_gets_no_replay,
    a_body_that_cannot_be_read_is_refused_only_if_its_key_is_new,
);

pub fn payment() -> Value {
    let text = json!({ "type": "string" });
    let properties = json!({
        "amount": { "type": "number" },
        "note": { "type": ["string", "null"] },
        "tags": { "type": "array", "items": text },
        "meta": { "type": "object", "default": {} },
    });
    object(&["amount"], properties)
}

pub fn first() -> Spec {
    Spec::new("1.0.0", &payment())
}

pub const TEN: &str = r#"{"amount":10}"#;

fn a_retry_gets_the_original_outcome_after_a_crash(mut world: World) {
    world.release(first());
    let original = world.pay(TEN).gets("executed");
    world.restart(&[]);
    let replay = world.pay(TEN).gets("replayed");
    assert_eq!((replay.status, replay.body, world.calls()), (201, original.body, 1));
}

fn spelling_is_not_intent(world: World) {
    world.release(first());
    let plain = world.pay(r#"{"amount":10,"note":"é"}"#);
    for other in [
        r#"{ "note" : "\u00e9", "amount":10.0}"#,
        r#"{"amount":1e1,"note":"é","meta":{}}"#,
        "\u{feff}{\"amount\":10,\r\n\"note\":\"é\"}",
    ] {
        world.either_order(&plain, &plain.body(other), "replayed");
    }
    world.either_order(&plain, &plain.header("content-type", "application/vnd.pay+json; charset=UTF-8"), "replayed");
    let stored = world.database.value("select request from calls");
    assert_eq!(
        serde_json::from_str::<Value>(&stored).unwrap(),
        json!({ "body": { "amount": 10, "meta": {}, "note": "é" } })
    );
}

fn any_real_difference_conflicts(world: World) {
    world.release(first());
    for (one, other) in [
        (TEN, r#"{"amount":99}"#),
        (r#"{"amount":9223372036854775808}"#, r#"{"amount":9223372036854775809}"#),
        (TEN, r#"{"amount":10,"note":null}"#),
        (r#"{"amount":1,"tags":["a","b"]}"#, r#"{"amount":1,"tags":["b","a"]}"#),
    ] {
        world.either_order(&world.pay(one), &world.pay(other), "key-reused");
    }
    assert_eq!(world.calls(), 8);
}

fn keys_belong_to_a_scope_and_an_operation(world: World) {
    world.release(first());
    world.release(first().operation("refund"));
    let request = world.pay(TEN);
    let original = request.gets("executed");
    assert_ne!(request.token(&world.host.token("bob")).gets("executed").body, original.body);
    request.target("/refund").gets("executed");
    request.key("another").gets("executed");
    request.key("K").gets("executed");
    assert_eq!(request.token(&world.host.token("alice")).key("\"k\"").gets("replayed").body, original.body);
}

fn a_replay_is_the_stored_outcome_and_not_current_data(world: World) {
    world.database.script("create table people (name text)");
    let name = world.database.either("$1 ->> '$.body.note'", "$1 #>> '{body,note}'");
    world.release(first().effect(&format!(
        "insert into people values ({name}) returning 201 as status, {{object}}('name', name) as body"
    )));
    let create = world.pay(r#"{"amount":1,"note":"John"}"#);
    create.gets("executed");
    world.database.script("update people set name = 'Bob'");
    assert_eq!(create.gets("replayed").json(), json!({ "name": "John" }));
}

fn a_replay_keeps_its_headers_but_no_cookie(world: World) {
    let headers =
        "{object}('Location', '/pay/7', 'Set-Cookie', 'a=b', 'Connection', 'X-Hop', 'X-Hop', '1', 'X-Count', 3)";
    world.release(first().effect(&LOG_CALL.replace(" as body", &format!(" as body, {headers} as headers"))));
    for verdict in ["executed", "replayed"] {
        let reply = world.pay(TEN).gets(verdict);
        let seen = ["location", "x-count", "set-cookie", "x-hop"].map(|name| reply.header(name));
        assert_eq!(seen, [Some("/pay/7"), Some("3"), None, None]);
    }
    let stored: Value = serde_json::from_str(&world.database.value("select headers from canonhost.records")).unwrap();
    assert_eq!(stored, json!({ "location": "/pay/7", "x-count": "3" }));
}

fn the_same_bytes_replay_under_stricter_limits(mut world: World) {
    world.release(first());
    let (long, deep) = (json!({ "amount": 1, "note": "n".repeat(300_000) }), r#"{"amount":1,"meta":{"a":{"b":{}}}}"#);
    world.pay(&long).gets("executed");
    world.pay(deep).key("deep").gets("executed");
    world.restart(&[("CANONHOST_MAX_BODY_BYTES", "1000"), ("CANONHOST_MAX_DEPTH", "2")]);
    world.pay(&long).gets("replayed");
    world.pay(deep).key("deep").gets("replayed");
    world.pay(&long).key("new").gets("too-large");
    world.pay(format!("{long} ")).gets("too-large");
    world.pay(deep).key("new").gets("request-invalid");
}

fn a_revoked_token_gets_no_replay(world: World) {
    world.release(first());
    let other = crate::support::Host::start(&world.database);
    world.pay(TEN).via(&other).gets("executed");
    world.host.cli_with("token revoke", &[&world.token]).success();
    world.pay(TEN).via(&other).gets("unauthenticated");
    assert!(world.host.cli("token list --json").json()[0]["revoked_at_ms"].is_number());
}

fn a_body_that_cannot_be_read_is_refused_only_if_its_key_is_new(world: World) {
    world.release(first());
    let (request, compressed) = (world.pay(TEN), world.pay(TEN).header("content-encoding", "gzip"));
    let refusals = [request.send_broken_off(), compressed.send()];
    assert_eq!(refusals.each_ref().map(|reply| reply.status), [400, 415]);
    assert!(refusals.iter().all(|reply| !reply.text().contains("earlier request")));

    request.gets("executed");
    let answers = [request.send_broken_off(), compressed.send()];
    assert_eq!(answers.each_ref().map(Reply::verdict), ["unavailable", "media-type-unsupported"]);
    for reply in answers {
        assert!(reply.text().contains("earlier request"), "{}", reply.text());
    }
    request.gets("replayed");
}

#[test]
fn only_ascii_white_space_is_trimmed_from_a_header() {
    let world = World::on_sqlite();
    world.release(first());
    world.pay(TEN).gets("executed");
    let delegated = world.pay(TEN).token(world.host.cli("token create --delegate").success().trim());
    delegated.header("canonhost-scope", " alice\t ").gets("replayed");
    for scope in ["alice\u{a0}", "\u{a0}alice", "alice\u{2003}", "alice\u{85}"] {
        assert_eq!(delegated.header("canonhost-scope", scope).gets("unauthenticated").status, 401);
    }
    world.pay(TEN).header("schema-version", "1\u{a0}").gets("version-unknown");
}

#[test]
fn path_query_and_declared_headers_are_fingerprinted() {
    let world = World::on_sqlite();
    world.release(first().route("POST /pay/{id}").keys("query = [\"dry\"]\nheaders = [\"X-Warehouse\"]"));
    let request = world.pay(TEN).target("/pay/7?dry=a+b").header("x-warehouse", "north");
    request.gets("executed");
    request.target("/p%61y/%37?dry=a%20b").header("x-other", "1").gets("replayed");
    for other in [
        request.target("/pay/7"),
        request.target("/pay/8?dry=a+b"),
        request.target("/pay/7?dry=a%2Bb"),
        request.without("x-warehouse"),
    ] {
        other.gets("key-reused");
    }
    for (target, pointer) in [
        ("/pay/7?x=1", "/query/x"),
        ("/pay/7?dry=1&dry=1", "/query/dry"),
        ("/pay/%ff", "/path/id"),
        ("/pay/%00", "/path/id"),
    ] {
        assert_eq!(request.key("new").target(target).gets("request-invalid").json()["pointer"], pointer);
    }
    let mut repeated = request.key("new");
    repeated.headers.push(("x-warehouse".into(), "south".into()));
    assert_eq!(repeated.gets("request-invalid").json()["pointer"], "/headers/x-warehouse");
}

#[test]
fn a_bad_request_is_told_its_cause_and_stores_nothing() {
    let world = World::on_sqlite();
    world.release(first());
    let good = world.pay(TEN);
    let mut two_keys = good.clone();
    two_keys.headers.push(("idempotency-key".into(), "k".into()));
    let cases = [
        (good.body(r#"{"amount":1,"gift":true}"#), 400, "request-invalid", "/body/gift"),
        (good.body(r#"{"amount":1,"amount":2}"#), 400, "request-invalid", "repeated"),
        (good.body(r#"{"amount":{"$serde_json::private::Number":"5"}}"#), 400, "request-invalid", "/body/amount"),
        (good.body("{}"), 400, "request-invalid", "/body/amount: this field is required"),
        (good.body(r#"{"amount":"#), 400, "request-invalid", "line 1, column 11"),
        (good.body(""), 400, "request-invalid", "needs a body"),
        (good.body("[".repeat(5000)), 400, "request-invalid", "64 levels"),
        (good.body(" ".repeat(11 << 20)), 413, "too-large", "10485760"),
        (good.header("content-type", "text/plain"), 415, "media-type-unsupported", "application/json"),
        (good.header("content-type", "application/json; charset=latin1"), 415, "media-type-unsupported", "UTF-8"),
        (good.header("content-encoding", "gzip"), 415, "media-type-unsupported", "Content-Encoding"),
        (good.without("idempotency-key"), 400, "key-missing", "Idempotency-Key"),
        (good.key(""), 400, "key-invalid", "1 to 255"),
        (good.key(&"k".repeat(256)), 400, "key-invalid", "1 to 255"),
        (two_keys, 400, "key-invalid", "repeated"),
        (good.major(9), 400, "version-unknown", "has: 1"),
        (good.header("schema-version", "latest"), 400, "version-unknown", "major"),
        (good.without("authorization"), 401, "unauthenticated", "Bearer"),
        (good.token("wrong"), 401, "unauthenticated", "unknown"),
        (good.target("/pay/"), 404, "route-unknown", "path"),
        (Request { method: "PUT".into(), ..good.clone() }, 405, "route-unknown", "Use POST"),
    ];
    for (request, status, code, cause) in cases {
        let reply = request.gets(code);
        assert_eq!(reply.status, status, "{}", reply.text());
        assert!(reply.json()["detail"].as_str().unwrap().contains(cause), "{}", reply.text());
        assert!(world.host.log().contains(reply.json()["request_id"].as_str().unwrap()));
    }
    assert_eq!(world.database.count("canonhost.records"), 0);
    good.header("schema-version", "v1.4.0").gets("executed");
}

#[test]
fn a_route_without_a_schema_takes_no_body() {
    let world = World::on_sqlite();
    world.release(Spec { schema: None, ..first().route("DELETE /pay/{id}") });
    let delete = Request { method: "DELETE".into(), ..world.pay("").target("/pay/7") };
    delete.body("{}").gets("request-invalid");
    delete.gets("executed");
    delete.without("content-type").gets("replayed");
    assert_eq!(world.database.value("select request from calls"), r#"{"path":{"id":"7"}}"#);
}

#[test]
fn objects_are_closed_by_the_subschemas_that_apply() {
    let world = World::on_sqlite();
    let branch = |kind: &str, field: &str| object(&["kind"], json!({ "kind": { "const": kind }, field: {} }));
    let schema = json!({
        "$defs": { "a b%": { "$anchor": "base", "properties": { "shared": {} } } },
        "allOf": [{ "$ref": "#base" }],
        "oneOf": [branch("card", "number"), { "allOf": [branch("bank", "iban"), { "$ref": "#/$defs/a%20b%25" }] }],
        "if": { "required": ["iban"] }, "then": { "properties": { "bic": {} } },
        "patternProperties": { "^x-": { "properties": { "known": {} } } },
    });
    world.release(Spec::new("1.0.0", &schema));
    world
        .pay(json!({ "kind": "bank", "iban": 1, "bic": 2, "shared": { "any": 1 }, "x-a": { "known": 1 } }))
        .gets("executed");
    for (body, pointer) in [
        (json!({ "kind": "card", "iban": 1 }), "/body/iban"),
        (json!({ "kind": "card", "bic": 1 }), "/body/bic"),
        (json!({ "kind": "cash" }), "/body"),
        (json!({ "kind": "card", "x-a": { "other": 1 } }), "/body/x-a/other"),
    ] {
        assert_eq!(world.pay(body).key("new").gets("request-invalid").json()["pointer"], pointer);
    }
}
