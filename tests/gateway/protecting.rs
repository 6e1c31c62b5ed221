//! A mutation with a key reaches the service once, as it was sent, and its answer is kept.

use serde_json::json;

use super::service::{Act, answer};
use super::setup::*;
use crate::support::{Database, Request};

crate::on_both_engines!(
    Database:
    first_answer_arrives_whole_and_its_replay_has_no_cookies,
    duplicates_on_two_hosts_wait_for_one_call,
    bodies_and_answers_over_the_limits_never_cause_a_second_call,
);

fn first_answer_arrives_whole_and_its_replay_has_no_cookies(database: Database) {
    let mut gateway = Gateway::on(database, USUAL, &[]);
    let headers = "set-cookie: a=1\r\nset-cookie: b=2\r\nlocation: /pay/7\r\nlink: </a>\r\nlink: </b>\r\n";
    gateway.service.script([Act::Write(answer(201, headers, "{ \"id\" : 7.0 }\n"))]);
    let request = gateway.post("\"k\"").body(TEN_RESPELLED).header("accept-encoding", "gzip").header("x-trace", "1");
    let first = request.gets("executed");
    assert_eq!(Vec::from_iter(first.headers.get_all("set-cookie")), ["a=1", "b=2"]);
    assert_eq!(Vec::from_iter(first.headers.get_all("link")), ["</a>", "</b>"]);
    let call = gateway.service.last_call();
    assert_eq!((call.text(), call.header("idempotency-key")), (TEN_RESPELLED, vec!["\"k\""]));
    assert_eq!((call.header("accept-encoding"), call.header("x-trace")), (vec![], vec!["1"]));
    assert_eq!(call.header("content-length"), [TEN_RESPELLED.len().to_string()]);
    assert_eq!(counted(&gateway.host, "executed"), 1);

    gateway.restart(&[]);
    let replay = gateway.post("k").header("x-trace", "2").gets("replayed");
    assert_eq!(replay.header("set-cookie"), None);
    assert_eq!(Vec::from_iter(replay.headers.get_all("link")), ["</a>, </b>"]);
    for reply in [first, replay] {
        assert_eq!((reply.status, reply.text().as_str()), (201, "{ \"id\" : 7.0 }\n"));
        assert_eq!(
            (reply.header("location"), reply.header("content-type")),
            (Some("/pay/7"), Some("application/json"))
        );
    }

    for method in ["PUT", "PATCH", "DELETE"] {
        gateway.service.script([Act::Write("HTTP/1.1 204 No Content\r\n\r\n".into())]);
        let request = Request { method: method.into(), ..gateway.post(method).body("").without("content-type") };
        for verdict in ["executed", "replayed"] {
            let reply = request.gets(verdict);
            assert_eq!((reply.status, reply.header("content-type"), reply.body.len()), (204, None, 0));
        }
    }
    assert_eq!(gateway.service.call_count(), 4);
}

fn duplicates_on_two_hosts_wait_for_one_call(database: Database) {
    let gateway = Gateway::on(database, USUAL, &[("CANONHOST_DUPLICATE_WAIT", "60s")]);
    let impatient = gateway.another_host(&[BRIEF_WAIT]);
    let (first, mut service) = gateway.hold(&gateway.post("k"));
    let duplicates = [TEN, TEN, TEN_RESPELLED].map(|body| InFlight::start(&gateway.post("k").body(body)));
    gateway.post("k").via(&impatient).gets("in-progress");
    service.write(answer(201, "", json!({ "id": "only" })));
    first.gets("executed");
    for duplicate in duplicates {
        assert_eq!(duplicate.gets("replayed").json()["id"], "only");
    }
    assert_eq!(gateway.post("k").via(&impatient).gets("replayed").json()["id"], "only");
    assert_eq!(gateway.service.call_count(), 1);
}

fn bodies_and_answers_over_the_limits_never_cause_a_second_call(database: Database) {
    let mut gateway = Gateway::on(database, USUAL, &[("CANONHOST_MAX_OUTCOME_BYTES", "2048")]);
    let large = "x".repeat(200_000);
    let chunked =
        format!("HTTP/1.1 201 \r\nset-cookie: a=1\r\ntransfer-encoding: chunked\r\n\r\n30d40\r\n{large}\r\n0\r\n\r\n");
    for (key, text) in [("sized", answer(201, "set-cookie: a=1\r\n", &large)), ("chunked", chunked)] {
        gateway.service.script([Act::Write(text)]);
        let first = gateway.post(key).gets("executed");
        assert_eq!((first.status, first.header("set-cookie"), first.text() == large), (201, Some("a=1"), true));
        gateway.post(key).gets("representation-unavailable");
        gateway.post(key).body(ELEVEN).gets("key-reused");
    }
    assert!(keys_to_reconcile(&gateway).is_empty());

    let upload = gateway.post("upload").header("content-type", "image/png").body("x".repeat(1_100_000));
    upload.gets("executed");
    gateway.restart(&[("CANONHOST_MAX_BODY_BYTES", "1024")]);
    upload.via(&gateway.host).gets("replayed");
    assert_eq!(gateway.post("new").body("x".repeat(2000)).gets("too-large").status, 413);
    assert_eq!(gateway.service.call_count(), 3);
}

#[test]
fn chunked_request_is_the_same_as_one_with_a_length() {
    let gateway = Gateway::new(USUAL);
    let mut client = gateway.send_raw(
        "POST /pay HTTP/1.1\r\nhost: h\r\nauthorization: Bearer alice.1\r\nidempotency-key: k\r\nconnection: close\r\n\
         content-type: application/json\r\ntransfer-encoding: chunked\r\nexpect: 100-continue\r\n\r\n",
    );
    assert!(client.read_through("\r\n\r\n").starts_with("HTTP/1.1 100"));
    client.write("5\r\n{\"amo\r\n8\r\nunt\":10}\r\n0\r\n\r\n");
    assert!(client.read_until_closed().starts_with("HTTP/1.1 201"));
    assert_eq!(gateway.service.last_call().text(), TEN);
    gateway.post("k").gets("replayed");
}
