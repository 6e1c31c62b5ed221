//! How a retry is compared with its record, with and without a release that describes the route.

use serde_json::json;

use super::setup::*;
use crate::support::{Database, Request};

crate::on_both_engines!(Database: describing_a_route_later_never_makes_its_keys_new);

fn multipart(boundary: &str, parts: &[(&str, &str)]) -> (String, String) {
    let part = |(head, content): &(&str, &str)| {
        format!("--{boundary}\r\nContent-Disposition: form-data; {head}\r\n\r\n{content}\r\n")
    };
    let body = parts.iter().map(part).collect::<String>() + &format!("--{boundary}--\r\n");
    (format!("multipart/form-data; boundary={boundary}"), body)
}

#[test]
fn bodies_count_by_what_their_media_type_means() {
    let gateway = Gateway::new(USUAL);
    let typed = |media_type: &str, body: &str| gateway.post("").header("content-type", media_type).body(body);
    let json = |body: &str| typed("application/json", body);
    let deep = |leaf: &str| json(&format!("{}{leaf}{}", "[".repeat(300), "]".repeat(300)));
    let upload = |boundary, parts: &[(&str, &str)]| {
        let (media_type, body) = multipart(boundary, parts);
        typed(&media_type, &body)
    };
    let (note, file) = (("name=\"note\"", "hi"), ("name=\"file\"; filename=\"a.txt\"", "one"));
    let compressed = |body| json(body).header("content-encoding", "gzip");
    let pairs = [
        (json(r#"{"a":1.50,"b":"\u00e9"}"#), json(r#"{ "b": "é", "a": 15e-1 }"#), "replayed"),
        (json("[9007199254740993]"), json("[9007199254740992]"), "key-reused"),
        (json("[0.10000000000000000000001]"), json("[0.1]"), "key-reused"),
        (json("[1,2]"), json("[2,1]"), "key-reused"),
        (json(r#"{"a":null}"#), json("{}"), "key-reused"),
        (json(r#"{"a":1,"a":2}"#), json(r#"{"a":2}"#), "key-reused"),
        (json("{broken"), json("{broken"), "replayed"),
        (json("{broken"), json("{ broken"), "key-reused"),
        (deep("1"), deep("2"), "key-reused"),
        (json(""), json("null"), "key-reused"),
        (json("[1]"), typed("Application/JSON; charset=utf-8", "[1.0]"), "replayed"),
        (json("[1]"), typed("text/plain", "[1]"), "key-reused"),
        (typed(FORM, "a=x+y&b=1&b=2"), typed(FORM, "b=1&a=x%20y&b=2"), "replayed"),
        (typed(FORM, "b=1&b=2"), typed(FORM, "b=2&b=1"), "key-reused"),
        (typed(FORM, "a=1"), typed(FORM, "a=1.0"), "key-reused"),
        (typed(FORM, "a=%ff"), typed(FORM, "a=%fe"), "key-reused"),
        (upload("one", &[note, file]), upload("two", &[note, file]), "replayed"),
        (upload("one", &[note, file]), upload("one", &[note, (file.0, "two")]), "key-reused"),
        (upload("one", &[file]), upload("one", &[("name=\"file\"; filename=\"b.txt\"", "one")]), "key-reused"),
        (typed("text/csv", "a,b\n"), typed("text/csv", "a,b\r\n"), "key-reused"),
        (compressed("1"), compressed("1"), "replayed"),
        (compressed("1"), compressed("2"), "key-reused"),
    ];
    for (one, other, verdict) in &pairs {
        gateway.either_order(one, other, verdict);
    }
    assert_eq!(gateway.service.call_count(), 2 * pairs.len());
}

#[test]
fn method_target_and_declared_headers_count_and_a_doubtful_path_is_never_called_reused() {
    let gateway = Gateway::new(Api { keys: r#"headers = ["Shop-Account"]"#, ..USUAL });
    let at = |target| gateway.post("").target(target);
    let account = |name| at("/pay").header("shop-account", name);
    let pairs = [
        (at("/pay?a=1&b=x+y"), at("/pay?b=x%20y&a=1"), "replayed"),
        (at("/pay?a=1&a=2"), at("/pay?a=2&a=1"), "key-reused"),
        (at("/pay"), at("/pay?a"), "key-reused"),
        (at("/pay"), at("/refund"), "key-reused"),
        (at("/pay/1"), at("/pay/2"), "key-reused"),
        (at("/pay"), Request { method: "PUT".into(), ..at("/pay") }, "key-reused"),
        (account("north"), account("south"), "key-reused"),
        (account("north"), at("/pay"), "key-reused"),
        (account("north"), account("north").header("user-agent", "another"), "replayed"),
        (at("/v1/pay"), at("/v2/pay"), "needs-reconciliation"),
        (at("/api/v1/pay"), at("/api/v2/pay").body(ELEVEN), "needs-reconciliation"),
        (at("/v1/pay"), at("/v2/refund"), "key-reused"),
        (at("/pay"), at("/pay/"), "needs-reconciliation"),
        (at("/pay"), at("/p%61y"), "needs-reconciliation"),
    ];
    for (one, other, verdict) in &pairs {
        gateway.either_order(one, other, verdict);
    }
    assert_eq!(gateway.service.call_count(), 2 * pairs.len());
}

#[test]
fn release_adds_understanding_and_changes_nothing_that_the_service_gets() {
    let gateway = Gateway::new(USUAL);
    let fields = json!({ "amount": number(), "currency": { "default": "EUR" }, "sent_at": number() });
    gateway.release(described("1.0.0", fields).tables("[volatile]\nsent_at = \"/body/sent_at\""));
    let with = |body: &str| gateway.post("").body(body);
    let (unreadable, stamped) = (r#"{"amount":10,"extra":1}"#, r#"{"sent_at":1, "amount":10}"#);
    for (one, other, verdict) in [
        (TEN, r#"{"amount":10,"currency":"EUR"}"#, "replayed"),
        (stamped, r#"{"amount":10,"sent_at":2}"#, "replayed"),
        (TEN, ELEVEN, "key-reused"),
        (unreadable, r#"{"extra":1.0,"amount":10}"#, "replayed"),
        (unreadable, r#"{"amount":10,"extra":2}"#, "key-reused"),
        (TEN, unreadable, "needs-reconciliation"),
    ] {
        let earlier = gateway.service.call_count();
        gateway.either_order(&with(one), &with(other), verdict);
        assert_eq!(Vec::from_iter(gateway.service.calls()[earlier..].iter().map(|call| call.text())), [one, other]);
    }
    gateway.either_order(&with(TEN), &with(TEN).target("/refund"), "key-reused");
    for (key, request) in
        [("empty", with("")), ("broken", with("{")), ("xml", with("<a/>").header("content-type", "text/xml"))]
    {
        request.key(key).gets("executed");
        request.key(key).gets("replayed");
    }
}

fn describing_a_route_later_never_makes_its_keys_new(database: Database) {
    let gateway = Gateway::on(database, USUAL, &[]);
    let (strict, lenient) = (gateway.post("strict").target("/strict"), gateway.post("lenient").target("/lenient"));
    strict.gets("executed");
    lenient.gets("executed");
    gateway.release(described("1.0.0", json!({ "amount": number() })).operation("strict"));
    gateway.release(described("1.0.0", json!({ "amount": number(), "fee": { "default": 0 } })).operation("lenient"));
    for request in [&strict, &lenient] {
        request.gets("replayed");
        request.body(TEN_RESPELLED).gets("replayed");
    }
    strict.body(ELEVEN).gets("key-reused");
    lenient.body(r#"{"amount":10,"fee":0}"#).gets("needs-reconciliation");
    assert_eq!(gateway.service.call_count(), 2);
}
