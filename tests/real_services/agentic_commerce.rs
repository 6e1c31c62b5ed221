//! The example for the Agentic Commerce Protocol, against that protocol's idempotency rules.

use super::{Gateway, is_replay};
use crate::providers::server::{Act, CREATED, Server};
use crate::support::{Reply, Request};

fn checkout(gateway: &Gateway) -> Request {
    let request = Request::new("POST", &gateway.host.url, "/checkout_sessions/1").token("agent").key("k");
    request.header("api-version", "2026-01-30").body(r#"{"items":["a","b"],"quantity":1}"#)
}

/// The status, type and code of one of the protocol's errors.
fn error(reply: &Reply) -> String {
    let body = reply.json();
    assert!(body["message"].is_string(), "{body}");
    format!("{} {} {}", reply.status, body["type"].as_str().unwrap(), body["code"].as_str().unwrap())
}

#[test]
fn requests_are_compared_by_their_json_within_one_caller_and_path() {
    let service = Server::start();
    let gateway = Gateway::example("agentic-commerce", &service.url);
    let update = checkout(&gateway);
    assert_eq!(error(&update.without("idempotency-key").send()), "400 invalid_request idempotency_key_required");
    assert!(!is_replay(&update.send()));

    for same in [update.body(r#"{"quantity":1.0,"items":["a","b"]}"#), update.header("api-version", "2026-04-17")] {
        let reply = same.send();
        assert_eq!((reply.status, reply.text().as_str(), is_replay(&reply)), (201, CREATED, true));
    }
    for other in [r#"{"items":["b","a"],"quantity":1}"#, r#"{"items":["a","b"],"quantity":1,"buyer":null}"#] {
        assert_eq!(error(&update.body(other).send()), "422 invalid_request idempotency_conflict");
    }
    assert_eq!(service.take_calls().len(), 1);

    for independent in [update.target("/checkout_sessions/2"), update.token("another"), update.key(&"k".repeat(255))] {
        assert_eq!(independent.send().status, 201);
        assert_eq!(service.take_calls().len(), 1);
    }
}

#[test]
fn a_request_in_flight_may_be_retried_but_one_that_failed_stays_in_doubt() {
    let service = Server::start();
    let gateway = Gateway::example("agentic-commerce", &service.url);
    let update = checkout(&gateway);
    service.script([Act::Hang]);
    std::thread::scope(|threads| {
        threads.spawn(|| update.send());
        service.await_calls(1);
        let duplicate = update.send();
        service.release();
        assert_eq!(error(&duplicate), "409 invalid_request idempotency_in_flight");
        assert_eq!(duplicate.headers.get_all("retry-after").iter().collect::<Vec<_>>(), ["1"]);
    });

    service.script([Act::status(502)]);
    assert_eq!(update.key("failed").send().status, 502);
    assert_eq!(error(&update.key("failed").send()), "500 processing_error needs-reconciliation");
    assert_eq!(service.calls().len(), 2);
}
