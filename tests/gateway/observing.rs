//! An observing gateway stops nothing, and reports what it would have stopped.

use serde_json::Value;

use super::service::{Act, answer};
use super::setup::*;
use crate::support::{Database, eventually};

crate::on_both_engines!(Database: report_counts_what_would_have_been_replayed_or_refused);

const OBSERVING: Api = Api { service: "observe = true", ..USUAL };

fn reported(report: &Value, route: &str, verdict: &str) -> u64 {
    let rows = report.as_array().unwrap().iter().filter(|row| row["route"] == route && row["verdict"] == verdict);
    rows.map(|row| row["count"].as_u64().unwrap()).sum()
}

fn report_counts_what_would_have_been_replayed_or_refused(database: Database) {
    let gateway = Gateway::on(database, OBSERVING, &[]);
    let other = gateway.another_host(&[]);
    let (request, route) = (gateway.post("k").target("/orders/12345/pay"), "POST /orders/{id}/pay");
    request.gets("executed");
    eventually("the record settles", || {
        gateway.host.cli("record show --scope alice * k").stdout.contains("settled").then_some(())
    });
    let retries = [request.clone(), request.body(TEN_RESPELLED).via(&other), request.body(ELEVEN), request.key("")];
    for (index, retry) in retries.iter().enumerate() {
        assert_eq!(retry.gets("executed").json()["id"], index + 2);
    }
    eventually("both hosts have reported", || {
        let report = gateway.host.admin("GET", "/observations").send().json();
        (["replayed", "key-reused", "key-invalid"].map(|verdict| reported(&report, route, verdict)) == [2, 1, 1])
            .then_some(())
    });
    let report = other.cli("observations --json").json();
    assert_eq!(reported(&report, route, "replayed"), 2);
    assert!(report[0]["last_at_ms"].is_u64() && report[0].get("reason").is_some(), "{report}");
    let table = other.cli("observations").success();
    assert!(table.contains(route) && table.contains("key-reused") && !table.contains("12345"), "{table}");

    gateway.apply(USUAL).success();
    assert_eq!(request.via(&other).gets("replayed").json()["id"], 1);
    assert_eq!(gateway.service.call_count(), 5);
}

#[test]
fn every_request_gets_the_services_answer_whatever_would_have_refused_it() {
    let settings =
        [("CANONHOST_MAX_BODY_BYTES", "1024"), ("CANONHOST_MAX_CALLS", "2"), ("CANONHOST_DUPLICATE_WAIT", "60s")];
    let gateway = Gateway::on(sqlite(), Api { keys: "key_required = true", ..OBSERVING }, &settings);
    gateway.service.script_lookups([Act::Hold, Act::status(500), Act::status(500)]);
    gateway.post("ask-hangs").token("bob.1").gets("executed");
    let _lookup = gateway.service.held();
    gateway.post("ask-fails").token("carol.1").gets("executed");

    let (first, mut service) = gateway.hold(&gateway.post("k"));
    let requests = [
        gateway.post("k"),
        gateway.post("over-the-calls"),
        gateway.keyless(),
        gateway.post(""),
        gateway.post("stranger").token("stranger"),
        gateway.post("large").body("x".repeat(500_000)),
    ];
    for request in &requests {
        assert_eq!(request.gets("executed").status, 201);
        assert!(gateway.service.last_call().body == request.body);
    }
    service.write(answer(201, "connection: close\r\n", "first"));
    assert_eq!(first.gets("executed").text(), "first");
    gateway.expect_relayed(&gateway.post("failed"), 500);
    gateway.post("failed").gets("executed");
    assert_eq!(gateway.service.call_count(), 11);
}

#[test]
fn report_stays_bounded_however_many_paths_clients_make_up() {
    let gateway = Gateway::new(OBSERVING);
    let mut client = gateway.send_raw("");
    let letters = || 'g'..='z';
    for path in
        letters().flat_map(|one| letters().flat_map(move |two| ["a", "b"].map(|it| format!("/{it}/{one}{two}"))))
    {
        let headers = "host: h\r\nauthorization: Bearer alice.1\r\nidempotency-key:\r\ncontent-length: 0";
        client.write(format!("POST {path} HTTP/1.1\r\n{headers}\r\n\r\n"));
        client.read_through("}");
    }
    let rows = eventually("every request is counted", || {
        let rows = gateway.host.admin("GET", "/observations").send().json().as_array().unwrap().clone();
        (rows.iter().map(|row| row["count"].as_u64().unwrap()).sum::<u64>() == 800).then_some(rows)
    });
    assert!(rows.len() <= 501, "{} routes", rows.len());
}
