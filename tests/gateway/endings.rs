//! Each way in which a forwarded call ends, and what becomes of its key.

use super::service::{Act, HALF_AN_ANSWER, LOSE_ANSWER, answer};
use super::setup::*;
use crate::support::Database;

crate::on_both_engines!(
    Database:
    status_decides_whether_the_key_is_new_settled_or_in_doubt,
    late_answer_settles_its_own_try_unless_an_operator_has_spoken,
    only_an_identical_retry_repeats_a_doubtful_call_and_only_an_outcome_ends_the_doubt,
);

const DEDUPLICATING: Api = Api { service: "deduplicates_for = \"1h\"", ..USUAL };

fn status_decides_whether_the_key_is_new_settled_or_in_doubt(database: Database) {
    let gateway = Gateway::on(database, USUAL, &[]);
    let first_attempt = |status: u16| {
        let request = gateway.post(&status.to_string());
        gateway.expect_relayed(&request, status);
        request
    };
    for status in [401, 403, 425, 429] {
        first_attempt(status).body(ELEVEN).gets("executed");
    }
    for status in [200, 202, 303, 400, 402, 404, 409, 422] {
        assert_eq!(first_attempt(status).gets("replayed").status, status);
    }
    for status in [408, 500, 502, 503, 504] {
        first_attempt(status).gets("needs-reconciliation");
    }
    assert_eq!(keys_to_reconcile(&gateway), ["408", "500", "502", "503", "504"]);
    assert_eq!(["executed", "not-executed", "in-doubt"].map(|verdict| counted(&gateway.host, verdict)), [12, 4, 5]);

    let breaks = [LOSE_ANSWER, Act::Reset, Act::WriteAndClose(HALF_AN_ANSWER), Act::WriteAndClose("not HTTP\r\n\r\n")];
    for (index, act) in breaks.into_iter().enumerate() {
        gateway.service.script([act]);
        for body in [TEN, TEN, TEN_RESPELLED] {
            gateway.post(&format!("broken-{index}")).body(body).gets("needs-reconciliation");
        }
    }
    assert_eq!(gateway.service.call_count(), 25);

    gateway.apply(Api { service: "not_executed = [503]", ..USUAL }).refusal(&["does not prove that nothing ran"]);
    gateway.apply(Api { service: "not_executed = [400, 404]", ..USUAL }).success();
    for (status, verdict) in [(400, "executed"), (404, "executed"), (429, "replayed")] {
        let request = gateway.post(&format!("listed-{status}"));
        gateway.expect_relayed(&request, status);
        request.gets(verdict);
    }
    assert_eq!(gateway.post("404").gets("replayed").status, 404);
}

fn late_answer_settles_its_own_try_unless_an_operator_has_spoken(database: Database) {
    let gateway = Gateway::on(database, USUAL, &[BRIEF_TIMEOUT, BRIEF_WAIT]);
    let keys = ["refused", "resolved", "freed", "stalled", "late"];
    let mut calls = keys.map(|key| gateway.hold(&gateway.post(key)));
    calls[3].1.write("HTTP/1.1 201 \r\ncontent-length: 4\r\n\r\nla");
    let [mut refused, mut resolved, mut freed, mut stalled, mut late] = calls.map(|(client, service)| {
        client.gets("needs-reconciliation");
        service
    });
    gateway.post("late").gets("needs-reconciliation");
    gateway.host.cli("record resolve --scope alice * resolved --status 202").success();
    gateway.host.cli("record resolve --scope alice * freed --never-executed").success();
    gateway.expect_relayed(&gateway.post("freed"), 500);

    for (service, status) in [(&mut refused, 500), (&mut resolved, 201), (&mut freed, 201), (&mut late, 201)] {
        service.write(answer(status, "connection: close\r\n", "late"));
        service.read_until_closed();
    }
    stalled.write("te");
    for key in ["late", "stalled"] {
        let reply = retry_while(&gateway.post(key), "needs-reconciliation");
        assert_eq!((reply.verdict().as_str(), reply.text().as_str()), ("replayed", "late"));
    }
    assert_eq!(gateway.post("resolved").gets("replayed").status, 202);
    gateway.post("freed").gets("needs-reconciliation");
    assert_eq!(keys_to_reconcile(&gateway), ["freed", "refused"]);
    assert_eq!(gateway.service.call_count(), 6);
}

fn only_an_identical_retry_repeats_a_doubtful_call_and_only_an_outcome_ends_the_doubt(database: Database) {
    let mut gateway = Gateway::on(database, DEDUPLICATING, &[("CANONHOST_SWEEP_INTERVAL", "50ms")]);
    gateway.service.script([LOSE_ANSWER, LOSE_ANSWER]);
    gateway.post("abandoned").gets("unavailable");
    let request = gateway.post("k");
    request.gets("unavailable");

    let with_header = |line| Act::Write(answer(400, line, "{}"));
    let statuses = [401, 429, 409, 422, 500].map(Act::status);
    let hints = ["transient-error: true\r\n", "Stripe-Should-Retry: true\r\n"].map(with_header);
    for act in statuses.into_iter().chain(hints).chain([Act::Reset]) {
        let earlier = gateway.service.call_count();
        gateway.service.script([act]);
        let reply = request.send();
        assert!(reply.status >= 400 && reply.verdict() != "replayed", "{reply:?}");
        request.body(TEN_RESPELLED).gets("needs-reconciliation");
        assert_eq!(gateway.service.call_count(), earlier + 1, "after {reply:?}");
    }
    gateway.service.stop();
    request.gets("unavailable");
    gateway.service.resume();
    request.body(TEN_RESPELLED).gets("needs-reconciliation");

    assert_eq!(request.send().json()["id"], 11);
    assert_eq!(request.body(TEN_RESPELLED).gets("replayed").json()["id"], 11);
    let calls = gateway.service.calls();
    assert_eq!(calls.iter().filter(|call| call.header("idempotency-key") == ["abandoned"]).count(), 1);
    assert!(calls[1..].iter().all(|call| call.header("idempotency-key") == ["k"] && call.text() == TEN));
}

#[test]
fn doubtful_call_is_not_repeated_once_the_service_may_have_forgotten_it() {
    let gateway = Gateway::new(Api { service: "deduplicates_for = \"1s\"", ..USUAL });
    gateway.service.script(std::iter::repeat_n(LOSE_ANSWER, 10_000));
    assert_eq!(retry_while(&gateway.post("k"), "unavailable").verdict(), "needs-reconciliation");
    let calls = gateway.service.call_count();
    gateway.post("k").gets("needs-reconciliation");
    assert_eq!((gateway.service.call_count(), keys_to_reconcile(&gateway)), (calls, vec!["k".to_owned()]));
}

#[test]
fn one_scope_cannot_take_every_call_in_flight() {
    let gateway = Gateway::on(sqlite(), USUAL, &[("CANONHOST_MAX_CALLS", "4")]);
    let mut held = Vec::from(["a", "b", "c"].map(|key| gateway.hold(&gateway.post(key))));
    gateway.post("d").gets("unavailable");
    held.push(gateway.hold(&gateway.post("a").token("bob.1")));
    gateway.post("a").token("carol.1").gets("unavailable");
    gateway.get("/").gets("executed");
    assert_eq!(gateway.service.call_count(), 5);
    for (client, mut service) in held {
        service.write(answer(201, "connection: close\r\n", "{}"));
        client.gets("executed");
    }
    gateway.post("d").gets("executed");
}
