//! Services, clients and hosts that fail, and requests that are malformed. None causes a second call.

use super::service::{Act, HALF_AN_ANSWER, LOSE_ANSWER, Service, answer};
use super::setup::*;
use crate::support::{Database, Request, eventually};

crate::on_both_engines!(
    Database:
    key_stays_new_while_the_service_is_down_or_restarts,
    call_that_a_host_died_in_is_in_progress_and_then_in_doubt,
);

const KEYED: &str = "authorization: Bearer alice.1\r\ncontent-type: application/json\r\nidempotency-key";

fn key_stays_new_while_the_service_is_down_or_restarts(database: Database) {
    let mut gateway = Gateway::on(database, Api { caller: API_KEY, ..USUAL }, &[]);
    gateway.post("before").gets("executed");
    gateway.service.stop();
    for request in [gateway.get("/"), gateway.keyless(), gateway.post("k")] {
        assert_eq!(request.gets("unavailable").status, 503);
    }
    gateway.post("before").gets("replayed");
    gateway.service.resume();
    assert_eq!(gateway.post("k").body(ELEVEN).gets("executed").json()["id"], 2);

    // Each restart closes the connection that the host had kept.
    for round in 0..10 {
        gateway.service.stop();
        gateway.service.resume();
        retry_while(&gateway.post(&format!("round-{round}")), "unavailable");
    }
    assert_eq!((gateway.service.call_count(), keys_to_reconcile(&gateway)), (12, vec![]));
}

fn call_that_a_host_died_in_is_in_progress_and_then_in_doubt(database: Database) {
    let settings = [("CANONHOST_EFFECT_TIMEOUT", "4s"), ("CANONHOST_DUPLICATE_WAIT", "500ms")];
    let mut gateway = Gateway::on(database, USUAL, &settings);
    let survivor = gateway.another_host(&settings);
    let (client, _service) = gateway.hold(&gateway.post("k"));
    gateway.world.host.process.kill().unwrap();
    assert!(client.reply().is_none());
    let retry = gateway.post("k").via(&survivor);
    retry.gets("in-progress");
    assert_eq!(retry_while(&retry, "in-progress").verdict(), "needs-reconciliation");
    assert_eq!(gateway.service.call_count(), 1);
}

#[test]
fn only_a_read_is_tried_again_on_a_broken_connection() {
    let gateway = Gateway::new(USUAL);
    let delete = Request { method: "DELETE".into(), ..gateway.keyless().body("") };
    for (request, breaks, verdict, calls) in [
        (gateway.get("/"), 1, "executed", 2),
        (gateway.get("/"), 2, "unavailable", 2),
        (gateway.keyless(), 1, "unavailable", 1),
        (delete.clone(), 1, "unavailable", 1),
        (delete.key("k"), 1, "needs-reconciliation", 1),
    ] {
        // Clients are most tempted to resend on a connection that has been used before.
        gateway.get("/").gets("executed");
        let earlier = gateway.service.call_count();
        gateway.service.script(vec![LOSE_ANSWER; breaks]);
        request.gets(verdict);
        assert_eq!(gateway.service.call_count() - earlier, calls, "{request:?}");
    }

    let half_chunked = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n1\r\n{\r\n";
    for text in [HALF_AN_ANSWER, half_chunked] {
        gateway.service.script([Act::WriteAndClose(text)]);
        let reply = gateway.keyless().try_send().ok();
        assert!(reply.as_ref().is_none_or(|reply| reply.status == 503), "half an answer passed for whole: {reply:?}");
    }
}

#[test]
fn slow_read_outlasts_the_timeout_of_mutations_and_ends_when_its_client_leaves() {
    let gateway = Gateway::on(sqlite(), USUAL, &[BRIEF_TIMEOUT]);
    let (reader, mut slow) = gateway.hold(&gateway.get("/report"));
    let (writer, _silent) = gateway.hold(&gateway.post("k"));
    writer.gets("needs-reconciliation");
    slow.write(answer(200, "connection: close\r\n", "at last"));
    assert_eq!(reader.gets("executed").text(), "at last");

    gateway.service.script([Act::Hold]);
    let (mut client, mut events) =
        (gateway.send_raw("GET /events HTTP/1.1\r\nhost: h\r\n\r\n"), gateway.service.held());
    events.write("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n5\r\nfirst\r\n");
    client.read_through("first");
    drop(client);
    eventually("the host lets go of the stream", || events.try_write("4\r\nmore\r\n").err());
}

#[test]
fn host_stops_reading_when_the_other_side_does() {
    const LIMIT_MIB: usize = 100;
    let gateway = Gateway::new(USUAL);
    let length = format!("content-length: {}\r\n\r\n", LIMIT_MIB << 20);
    gateway.service.script([Act::HoldUnread]);
    let mut uploader = gateway.send_raw(&format!("POST /up HTTP/1.1\r\nhost: h\r\n{length}x"));
    let _not_reading = gateway.service.held();
    assert!(uploader.flood(LIMIT_MIB) < LIMIT_MIB);

    for request in ["GET /down HTTP/1.1".into(), format!("POST /export HTTP/1.1\r\n{KEYED}: k\r\ncontent-length: 0")] {
        gateway.service.script([Act::Hold]);
        let _not_reading = gateway.send_raw(&format!("{request}\r\nhost: h\r\n\r\n"));
        let mut service = gateway.service.held();
        service.write(format!("HTTP/1.1 200 OK\r\n{length}"));
        assert!(service.flood(LIMIT_MIB) < LIMIT_MIB, "{request}");
    }
}

#[test]
fn client_that_leaves_mid_upload_runs_nothing_and_one_that_leaves_later_cancels_nothing() {
    let gateway = Gateway::new(USUAL);
    assert_eq!(gateway.post("k").send_broken_off().status, 400);
    drop(gateway.post("k").send_unfinished());
    drop(gateway.send_raw(&format!(
        "POST /pay HTTP/1.1\r\nhost: h\r\n{KEYED}: k\r\ntransfer-encoding: chunked\r\n\r\n2\r\n{{}}\r\n"
    )));
    assert_eq!(gateway.post("k").body(ELEVEN).gets("executed").json()["id"], 1);

    gateway.service.script([Act::Hold]);
    let client =
        gateway.send_raw(&format!("POST /pay HTTP/1.1\r\nhost: h\r\n{KEYED}: left\r\ncontent-length: 13\r\n\r\n{TEN}"));
    let mut service = gateway.service.held();
    drop(client);
    gateway.get("/").gets("executed");
    service.write(answer(201, "connection: close\r\n", "unheard"));
    assert_eq!(gateway.post("left").gets("replayed").text(), "unheard");
    assert_eq!(gateway.service.call_count(), 3);

    // An upload that is passed on must not look finished to the service.
    gateway.service.script([Act::HoldUnread]);
    let client = gateway.send_raw("POST /up HTTP/1.1\r\nhost: h\r\ntransfer-encoding: chunked\r\n\r\n4\r\nhalf\r\n");
    let mut service = gateway.service.held();
    service.read_through("half");
    drop(client);
    assert_eq!(service.read_until_closed().trim(), "");
}

#[test]
fn conflicting_length_headers_never_reach_the_service() {
    let gateway = Gateway::new(USUAL);
    for key in [String::new(), format!("{KEYED}: k\r\n")] {
        for lengths in [
            "content-length: 5\r\ncontent-length: 4",
            "content-length: 5, 4",
            "content-length: +5",
            "content-length: 4\r\ntransfer-encoding: chunked",
            "transfer-encoding: chunked\r\ncontent-length: 4",
            "transfer-encoding: chunked\r\ntransfer-encoding: identity",
            "transfer-encoding: gzip",
        ] {
            let mut client =
                gateway.send_raw(&format!("POST /pay HTTP/1.1\r\nhost: h\r\n{key}{lengths}\r\n\r\n0\r\n\r\n"));
            let head = client.read_through("\r\n\r\n");
            assert!(head.starts_with("HTTP/1.1 400"), "{lengths:?} got {head}");
        }
    }
    assert_eq!(gateway.service.call_count(), 0);

    // Naming the length as a header of the hop must not turn the body into a request of its own.
    let body = "GET /inner HTTP/1.1\r\nhost: h\r\n\r\n";
    for method in ["GET", "POST"] {
        let head = format!(
            "{method} /outer HTTP/1.1\r\nhost: h\r\nconnection: content-length\r\ncontent-length: {}",
            body.len()
        );
        gateway.send_raw(&format!("{head}\r\n\r\n{body}")).read_through("}");
        let call = gateway.service.last_call();
        assert_eq!((call.target.as_str(), call.text()), ("/outer", body));
    }
}

#[test]
fn only_the_configuration_decides_where_a_request_goes() {
    let api = Api { service: r#"unprotected = ["POST /open/{a}/{b}"]"#, ..USUAL };
    let (gateway, elsewhere) = (Gateway::new(api), Service::start());
    let send = |target: &str, key: &str| {
        let head = format!("POST {target} HTTP/1.1\r\nhost: {}\r\nconnection: close\r\n{key}", elsewhere.address);
        gateway.send_raw(&format!("{head}content-length: 0\r\n\r\n")).read_until_closed()
    };
    let as_sent = |target: String| (target.clone(), target);
    let targets = [
        (format!("{}/pay?a=1", elsewhere.url), "/pay?a=1".to_owned()),
        (elsewhere.url.clone(), "/".to_owned()),
        as_sent(format!("//{}/pay", elsewhere.address)),
        as_sent(format!("/@{}/pay", elsewhere.address)),
        as_sent("/../../pay".into()),
        as_sent("/open/../pay".into()),
        as_sent("/open/%2e%2E/pay".into()),
    ];
    for (index, (target, forwarded)) in targets.iter().enumerate() {
        let key = format!("{KEYED}: {index}\r\n");
        for key in ["", &key] {
            let reply = send(target, key);
            assert!(reply.starts_with("HTTP/1.1 201"), "{target}: {reply}");
            assert_eq!(&gateway.service.last_call().target, forwarded);
        }
        assert!(send(target, &key).contains("idempotent-replayed: true"), "{target}");
    }
    assert_eq!((gateway.service.call_count(), elsewhere.call_count(), elsewhere.lookups().len()), (14, 0, 0));
}
