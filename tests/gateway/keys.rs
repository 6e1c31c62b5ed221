//! Where a gateway finds the key, and within what it is unique.

use serde_json::json;

use super::service::LOSE_ANSWER;
use super::setup::*;
use crate::support::{Database, Request};

crate::on_both_engines!(Database: each_method_and_path_can_be_a_key_space);

#[test]
fn unusable_key_is_never_taken_for_no_key() {
    let api = Api { keys: "key_header = \"Request-Id\"", ..USUAL };
    let gateway = Gateway::new(api);
    let with = |key: &str| gateway.keyless().header("request-id", key);
    let mut repeated = with("a");
    repeated.headers.push(("request-id".into(), "b".into()));
    for request in [with(""), with("\"\""), with(&"k".repeat(256)), with("zoë"), repeated] {
        request.gets("key-invalid");
    }
    assert_eq!(gateway.service.call_count(), 0);
    with("k").gets("executed");
    with("k").key("another").gets("replayed");
    gateway.post("k").gets("executed");
    gateway.post("k").gets("executed");

    let keys = &format!("{}\nkey_required = true", api.keys);
    gateway.apply(Api { keys, service: r#"unprotected = ["POST /login"]"#, ..api }).success();
    gateway.post("k").gets("key-missing");
    gateway.keyless().target("/login").gets("executed");
    gateway.get("/").gets("executed");
}

#[test]
fn key_is_found_in_json_and_forms_and_other_bodies_are_refused() {
    let api = Api { keys: "key_field = \"/body/request_id\"", service: r#"unprotected = ["POST /upload"]"#, ..USUAL };
    let gateway = Gateway::on(sqlite(), api, &[("CANONHOST_MAX_BODY_BYTES", "4096")]);
    let with = |body: &str| gateway.keyless().body(body);
    let form = |body: &str| with(body).header("content-type", FORM);
    for (request, verdict) in [
        (with(r#"{"request_id":17,"amount":1}"#), "executed"),
        (with(r#"{"amount":1.0,"request_id":"17"}"#), "replayed"),
        (with(r#"{"request\u005fid":"17","amount":2}"#), "key-reused"),
        (form("request_id=a+b&amount=1"), "executed"),
        (form("amount=1&request%5Fid=a%20b"), "replayed"),
        (form("request_id=a&request_id=b"), "key-invalid"),
        (form("request_id="), "key-invalid"),
    ] {
        request.gets(verdict);
    }
    assert_eq!(gateway.service.calls()[0].text(), r#"{"request_id":17,"amount":1}"#);
    for key in [json!(""), json!(true), json!(["a"]), json!({}), json!("k".repeat(256))] {
        with(&json!({ "request_id": key }).to_string()).gets("key-invalid");
    }

    let unsearchable = [
        with(r#"{"request_id":"a","#),
        with(r#"{"request_id":"a","request_id":"b"}"#),
        with(r#"{"request_id":"a"}"#).header("content-encoding", "gzip"),
        with("--b--\r\n").header("content-type", "multipart/form-data; boundary=b"),
        with("<request_id>a</request_id>").header("content-type", "text/xml"),
        with(&json!({ "padding": "x".repeat(5000), "request_id": "a" }).to_string()),
    ];
    for request in &unsearchable {
        let reply = request.send();
        assert!((400..500).contains(&reply.status), "{:?} got {reply:?}", request.headers);
    }
    assert_eq!(gateway.service.call_count(), 2);
    let keyless = [with(""), with(TEN), with("[]"), form("amount=1")];
    for request in unsearchable.map(|request| request.target("/upload")).iter().chain(&keyless).chain(&keyless) {
        request.gets("executed");
        assert_eq!(gateway.service.last_call().body, request.body);
    }
    assert_eq!(record_count(&gateway), 2);
}

#[test]
fn key_in_the_query_is_no_part_of_the_fingerprint_and_needs_no_declaring() {
    let gateway = Gateway::new(Api { keys: "key_field = \"/query/ClientToken\"", ..USUAL });
    gateway.release(described("1.0.0", json!({ "amount": { "default": 10 } })));
    let at = |target| gateway.keyless().target(target);
    at("/run?a=1&ClientToken=x%2Dy").gets("executed");
    assert_eq!(gateway.service.last_call().target, "/run?a=1&ClientToken=x%2Dy");
    at("/run?Client%54oken=x-y&a=1").gets("replayed");
    at("/run?ClientToken=x-y&a=2").gets("key-reused");
    at("/run?ClientToken=a&ClientToken=b").gets("key-invalid");
    at("/run?ClientToken").gets("key-invalid");
    at("/run?ClientToken=malformed&a=%ff").gets("executed");
    at("/run?ClientToken=malformed&a=%ff").gets("replayed");
    at("/pay?ClientToken=described").gets("executed");
    at("/pay?ClientToken=described").body("{}").gets("replayed");
    at("/run?clienttoken=x-y").gets("executed");
    assert_eq!(record_count(&gateway), 3);
}

#[test]
fn every_location_that_a_route_has_had_goes_on_being_read() {
    let gateway = Gateway::new(USUAL);
    let both = |header: &str, field: &str| gateway.post(header).body(json!({ "amount": 1, "ref": field }));
    both("earlier", "unrelated").gets("executed");
    let fields = json!({ "amount": number(), "ref": { "type": "string" } });
    gateway.release(described("1.0.0", fields).keys("key_field = \"/body/ref\"\nkey_required = true"));
    both("earlier", "unrelated").gets("replayed");
    both("new", "unrelated").gets("key-invalid");

    both("k", "k").gets("executed");
    both("k", "k").without("idempotency-key").gets("replayed");
    gateway.post("k").body(r#"{"amount":1}"#).gets("replayed");
    gateway.keyless().gets("key-missing");
    gateway.keyless().target("/other").gets("executed");
    assert_eq!(gateway.service.call_count(), 3);
}

fn each_method_and_path_can_be_a_key_space(database: Database) {
    let gateway = Gateway::on(database, Api { keys: "key_space = \"path\"", ..USUAL }, &[]);
    let at = |target| gateway.post("k").target(target);
    let longest = gateway.post(&"k".repeat(255));
    let put = Request { method: "PUT".into(), ..at("/v1/pay/1") };
    for request in [at("/v1/pay/1"), at("/v1/pay/2"), at("/v2/pay/1"), put, longest] {
        request.gets("executed");
        request.gets("replayed");
    }
    at("/v1/pay/1?dry").gets("key-reused");
    for spelling in ["/v1/pay/1/", "/v1/p%61y/%31"] {
        let verdict = at(spelling).send().verdict();
        assert!(["replayed", "needs-reconciliation"].contains(&verdict.as_str()), "{spelling} got {verdict}");
    }
    gateway.release(described("1.0.0", json!({ "amount": number() })).route("POST /v1/pay/{id}"));
    assert_eq!(at("/v1/pay/2").body(TEN_RESPELLED).gets("replayed").json()["id"], 2);
    at("/v1/pay/3").gets("executed");

    gateway.service.script([LOSE_ANSWER]);
    gateway.post("lost").gets("needs-reconciliation");
    let listed = keys_to_reconcile(&gateway).into_iter().find(|key| key.starts_with("lost@")).unwrap();
    gateway.host.cli(&format!("record resolve --scope alice * {listed} --never-executed")).success();
    assert_eq!(gateway.post("lost").gets("executed").json()["id"], 8);

    let line = json!({ "scope": "alice", "operation": "*", "key": "imported", "status": 200, "body": null });
    gateway.host.cli_with("record import", &[&gateway.file("rows", line.to_string())]).refusal(&["path"]);
}

#[test]
fn with_a_key_space_for_each_operation_a_keyed_mutation_needs_a_release() {
    let gateway = Gateway::new(Api { keys: "key_space = \"operation\"", ..USUAL });
    gateway.post("k").gets("route-unknown");
    gateway.keyless().gets("executed");
    for operation in ["pay", "refund"] {
        gateway.release(described("1.0.0", json!({ "amount": number() })).operation(operation));
        let request = gateway.post("k").target(&format!("/{operation}"));
        request.gets("executed");
        request.body(TEN_RESPELLED).gets("replayed");
    }
    let unreadable = gateway.post("odd").body(r#"{"unknown":1}"#);
    unreadable.gets("executed");
    unreadable.gets("replayed");
    assert_eq!(gateway.database.count("canonhost.records where operation = 'pay'"), 2);
}
