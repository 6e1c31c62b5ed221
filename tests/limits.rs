//! Input that is out to exhaust a host is refused, with the host's address space capped, and other requests go on.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::Command;

use serde_json::json;

use crate::requests::{TEN, first};
use crate::support::project::{Spec, object};
use crate::support::{Host, Reply, World, canonhost};

fn capped_world() -> World {
    let (mut world, binary) = (World::on_sqlite(), canonhost());
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"ulimit -v 3000000; exec "$0" serve --workers 2"#]).arg(binary.get_program());
    shell.envs(binary.get_envs().filter_map(|(name, value)| Some((name, value?))));
    world.host =
        Host::launch(shell.env("CANONHOST_DATABASE_URL", &world.database.url), &[("TOKIO_WORKER_THREADS", "2")]);
    world.database.script("delete from canonhost_hosts");
    assert!(world.host.log().contains("without a pool"));
    world
}

/// Sends a head and the start of a body, and leaves the connection open.
fn begin(world: &World, framing: &str, body: &[u8]) -> TcpStream {
    let mut stream = TcpStream::connect(world.host.url.trim_start_matches("http://")).unwrap();
    let head =
        format!("POST /pay HTTP/1.1\r\nHost: h\r\nAuthorization: Bearer {}\r\nIdempotency-Key: raw\r\n", world.token);
    write!(stream, "{head}Content-Type: application/json\r\n{framing}\r\n\r\n").unwrap();
    stream.write_all(body).unwrap();
    stream
}

fn status_of(stream: TcpStream) -> String {
    BufReader::new(stream).lines().next().unwrap().unwrap().split(' ').nth(1).unwrap().to_owned()
}

#[test]
fn slow_and_huge_bodies_are_refused() {
    let world = capped_world();
    world.release(first());
    let recorded = world.pay(TEN).key("recorded");
    recorded.gets("executed");
    let stalled_retry = recorded.send_unfinished();
    let stalled: Vec<_> = (0..50).map(|_| begin(&world, "Content-Length: 100", b"{")).collect();
    assert_eq!(status_of(begin(&world, "Content-Length: 9000000000", b"{")), "413");
    assert_eq!(status_of(begin(&world, "Content-Length: 11000000", b"{")), "413");
    let endless = format!("100000\r\n{}\r\n", " ".repeat(0x100000)).repeat(11);
    assert_eq!(status_of(begin(&world, "Transfer-Encoding: chunked", endless.as_bytes())), "413");
    assert_eq!(status_of(begin(&world, "Content-Encoding: gzip\r\nContent-Length: 2", b"{}")), "415");
    world.pay(TEN).gets("executed");
    assert!(stalled.into_iter().map(status_of).all(|status| status == "400"));
    // A 400 would tell this client that nothing has happened.
    let answer = Reply::read(stalled_retry);
    assert_eq!(answer.verdict(), "unavailable");
    assert!(answer.text().contains("earlier request"), "{}", answer.text());
    assert_eq!(world.calls(), 2);
}

#[test]
fn deep_nesting_and_huge_numbers_are_refused() {
    let world = capped_world();
    world.release(first());
    for (amount, cause) in
        [("1e1000000000", "exponent"), ("1e-99999999999999999999", "exponent"), (&"7".repeat(900_000), "digits")]
    {
        assert!(world.pay(format!(r#"{{"amount":{amount}}}"#)).gets("request-invalid").text().contains(cause));
    }
    assert!(
        world
            .pay(format!(r#"{{"amount":1,"meta":{}"#, r#"{"a":"#.repeat(200_000)))
            .gets("request-invalid")
            .text()
            .contains("64 levels")
    );
    let crowded = format!(r#"{{"amount":1,"meta":{{"a":[{}{{}}]}}}}"#, r#"{"":0},"#.repeat(140_000));
    world.pay(crowded).gets("executed");
}

#[test]
fn explosive_schemas_and_patterns_are_refused() {
    let world = capped_world();
    let doubling = (0..60).map(|level| {
        let next = json!({ "$ref": format!("#/$defs/{}", level + 1) });
        (level.to_string(), json!({ "allOf": [next, next] }))
    });
    let definitions: serde_json::Map<_, _> = doubling.chain([("60".into(), json!({}))]).collect();
    world
        .publish(Spec::new("1.0.0", &json!({ "$defs": definitions, "$ref": "#/$defs/0" })))
        .refusal(&["10,000 subschemas"]);
    world.publish(Spec::new("1.0.0", &json!({ "pattern": "((a{1000}){1000}){1000}" }))).refusal(&["schema"]);

    // Each level of a request is tried against both branches.
    let branch = |tag: &str| object(&[tag], json!({ "next": { "$ref": "#" }, tag: {} }));
    let text = json!({ "type": "string", "pattern": "^(?=a)(a|aa)+\\1?$" });
    world.release(Spec::new(
        "1.0.0",
        &json!({ "oneOf": [branch("left"), branch("right")], "properties": { "text": text } }),
    ));
    let nested = |innermost| (0..60).fold(innermost, |next, _| json!({ "left": 1, "next": next }));
    world.pay(nested(json!({ "neither": 1 }))).gets("request-invalid");
    world.pay(json!({ "left": 1, "text": format!("{}b", "a".repeat(5000)) })).gets("request-invalid");
    world.pay(nested(json!({ "right": 1 }))).gets("executed");
}

#[test]
fn a_component_that_is_too_large_or_too_costly_to_compile_is_refused() {
    let mut world = capped_world();
    // Every one of the locals is live across every one of the branches.
    let (locals, branches) = (20_000, 20_000);
    let reads: String = (1..locals).map(|local| format!("local.get {local} local.get 0 i32.store ")).collect();
    let body = format!(
        "(loop {} {reads} br 0)",
        "(if (local.get 0) (then (local.set 0 (i32.load (local.get 0))))) ".repeat(branches)
    );
    let costly = format!(
        "(component (core module (memory 1) (func (export \"f\") (param i32) (local {}) {body})))",
        "i32 ".repeat(locals)
    );
    let file = world.file("costly.wasm", wat::parse_str(costly).unwrap());
    world.host.cli_with("plugin upload", &[&file]).refusal(&["does not compile"]);
    world.release(first());
    world.pay(TEN).gets("executed");

    world.restart(&[("CANONHOST_MAX_COMPONENT_BYTES", "1000")]);
    world.host.cli_with("plugin upload", &[&file]).refusal(&["the limit is 1000"]);
    world.pay(r#"{"amount":1e1}"#).gets("replayed");
}

#[test]
fn a_body_that_would_grow_past_its_limits_is_too_large() {
    let world = World::on_sqlite();
    let element = object(&[], json!({ "a": { "default": 1 }, "b": { "default": 2 } }));
    let lists = json!({ "plain": { "type": "array" }, "filled": { "type": "array", "items": element } });
    world.release(Spec::new("1.0.0", &object(&[], lists)));
    let list =
        |name: &str, element: &str, count| world.pay(format!(r#"{{"{name}":[{}]}}"#, vec![element; count].join(",")));
    for request in [list("plain", "0", 1_000_001), list("plain", r#"{"":0}"#, 250_001), list("filled", "{}", 250_001)] {
        assert!(request.gets("too-large").text().contains("250000 objects"));
    }
    // What only looks like structure is not counted.
    list("plain", &json!(r#"\"{"":"#.repeat(260_000)).to_string(), 1).gets("executed");
    assert!(list("filled", "{}", 250_001).gets("too-large").text().contains("earlier request with this key stands"));
}

#[test]
fn a_body_whose_defaults_outgrow_the_plugins_memory_is_too_large() {
    let mut world = World::on_sqlite();
    world.restart(&[("CANONHOST_PLUGIN_MEMORY_MIB", "16")]);
    let element = object(&[], json!({ "text": { "default": "a".repeat(10_000) } }));
    world.release(Spec::new("1.0.0", &json!({ "type": "array", "items": element })));
    world.pay(json!(vec![json!({}); 2_000])).gets("too-large");
    world.pay("[{}]").gets("executed");
}

#[test]
fn unique_items_are_told_apart_by_every_digit() {
    let world = World::on_sqlite();
    world.release(Spec::new("1.0.0", &json!({ "type": "array", "uniqueItems": true })));
    // Comparing every pair of these would outlast the test's client.
    let long: Vec<_> = (0..60_000).map(|index| format!("1{index:024}")).collect();
    world.pay(format!("[{}]", long.join(","))).gets("executed");
    for repeated in ["[1,1.0]", r#"[{"a":1,"b":2},{"b":2,"a":1}]"#] {
        assert!(world.pay(repeated).key("other").gets("request-invalid").text().contains("non-unique"));
    }
}
