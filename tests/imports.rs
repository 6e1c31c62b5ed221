//! Records from an earlier system: importing them, verifying retries against them, and resolving what is in doubt.

use canonhost::protocol::Algorithm;
use serde_json::{Value, json};

use crate::requests::{TEN, first, payment};
use crate::support::project::Spec;
use crate::support::{Printed, World};

crate::on_both_engines!(
    an_unknown_record_is_never_guessed_at,
    a_raw_body_digest_proves_only_so_much,
    a_bad_line_stops_the_whole_file,
    importing_twice_changes_nothing_and_names_double_executions,
    text_is_replayed_as_it_was_sent,
    postgres_spellings_of_digests_and_times_are_read,
    a_stored_server_error_never_executes_until_an_operator_says_so,
);

fn row(key: &str, digest: Option<String>) -> Value {
    json!({ "scope": "alice", "operation": "pay", "key": key, "status": 201, "body": { "id": "old" }, "digest": digest })
}

fn hash(algorithm: Algorithm, text: &str) -> Option<String> {
    Some(algorithm.hash(text.as_bytes()).to_string())
}

/// A row whose digest is that of [`TEN`] in the first release, with these fields in place of its body.
fn row_of_ten(key: &str, fields: Value) -> Value {
    let mut row = row(key, hash(Algorithm::Sha256, r#"{"body":{"amount":10,"meta":{}}}"#));
    row.as_object_mut().unwrap().remove("body");
    row.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    row
}

fn import(world: &World, options: &str, rows: &[Value]) -> Printed {
    let lines: String = rows.iter().map(|row| format!("{row}\r\n\r\n")).collect();
    world.host.cli_with(&format!("record import {options}"), &[&world.file("rows.jsonl", format!("\u{feff}{lines}"))])
}

fn resolve(world: &World, key: &str, how: &str, body: &str) -> Printed {
    world.host.cli_with(&format!("record resolve --scope alice pay {key} {how}"), &[&world.file("request.json", body)])
}

fn an_unknown_record_is_never_guessed_at(world: World) {
    world.release(first());
    let digest = hash(Algorithm::Sha256, r#"{"body":{"amount":10,"meta":{}}}"#);
    import(&world, "", &[row("k", digest)]).success();
    import(&world, "--release 1.0.0", &[row("bare", None)]).success();
    for key in ["k", "bare"] {
        world.pay(TEN).key(key).gets("needs-reconciliation");
    }
    assert_eq!(world.host.cli("record reconciliations --json").json().as_array().unwrap().len(), 2);

    world.host.cli("record resolve --scope alice pay k --release 1.0.0").success();
    assert_eq!(world.pay(TEN).gets("replayed").json(), json!({ "id": "old" }));
    resolve(&world, "k", "--same", r#"{"amount":99}"#).refusal(&["has a verdict"]);

    world.host.cli("record resolve --scope alice pay bare --release 1.0.0").refusal(&["digest"]);
    world.host.cli("record resolve --scope alice pay bare --never-executed").refusal(&["ambiguous"]);
    resolve(&world, "bare", "--same", "{ \"amount\": 1e1 }\n").success();
    resolve(&world, "bare", "--different", r#"{"amount":99}"#).success();
    assert_eq!(world.host.cli("record reconciliations --json").json(), json!([]));
    for (body, verdict) in
        [(TEN, "replayed"), (r#"{"amount":99}"#, "key-reused"), (r#"{"amount":5}"#, "needs-reconciliation")]
    {
        world.pay(body).key("bare").gets(verdict);
    }
    assert_eq!((world.calls(), world.database.count("canonhost.audit where action = 'resolve'")), (0, 3));
}

fn a_raw_body_digest_proves_only_so_much(world: World) {
    let query = "query = [\"dry\"]";
    let legacy =
        first().without_sql().canonicalizer("raw-body@1.0.0").keys(query).keys("verify_only = true\ndigest = \"md5\"");
    world.release(legacy);
    world.release(Spec::new("1.1.0", &payment()).keys(query).mapped("1.0.0", ""));
    world.release(Spec::new("2.0.0", &payment()).keys(query).mapped("1.1.0", ""));
    world.host.cli("release activate pay 1.0.0").refusal(&["verify_only"]);
    let sent = r#"{ "amount": 10 }"#;
    import(&world, "--release 1.0.0", &[row("k", hash(Algorithm::Sha256, sent))]).refusal(&["line 1", "gives 16"]);
    import(&world, "--release 1.0.0", &[row("k", hash(Algorithm::Md5, sent))]).success();

    world.pay(sent).gets("replayed");
    world.pay(r#"{ "amount": 99 }"#).gets("key-reused");
    assert_eq!(world.pay(sent).target("/pay?dry=1").gets("needs-reconciliation").json()["pointer"], "/query/dry");
    world.pay(sent).major(2).gets("needs-reconciliation");
    world.either_order(&world.pay(sent), &world.pay(TEN), "replayed");
}

fn a_bad_line_stops_the_whole_file(world: World) {
    world.release(first());
    let good: Vec<_> = (0..700).map(|index| row(&format!("k{index}"), None)).collect();
    for (field, value, cause) in [
        ("status", json!(null), "`status` is null"),
        ("status", json!(600), "200 to 599"),
        ("body", json!("{\"id\":7}"), "`body_text` instead"),
        ("body_text", json!("created"), "both"),
        ("operation", json!("pai"), "the nearest is pay"),
        ("key", json!(""), "1 to 255"),
        ("key", json!("k3"), "line 7 has the same key"),
        ("digest", json!("xyz"), "digits"),
        ("created_at", json!("yesterday"), "created_at"),
        ("created_at", json!("2027-01-31T08:00:00[Asia/Tokyo]"), "created_at"),
        ("headers", json!({ "bad name": "x" }), "bad name"),
        ("stats", json!(1), "unknown field"),
    ] {
        let mut bad = row("last", Some("00".into()));
        bad[field] = value;
        import(&world, "", &[&good[..], &[bad]].concat()).refusal(&["line 1401", cause]);
    }
    assert_eq!(world.database.count("canonhost.records"), 0);
}

fn importing_twice_changes_nothing_and_names_double_executions(world: World) {
    world.release(first());
    let original = world.pay(TEN).gets("executed");
    let mut rows: Vec<_> = (0..1200).map(|index| row(&format!("k{index}"), None)).chain([row("k", None)]).collect();
    rows[0]["created_at"] = "2020-01-01T02:00:00+02:00".into();
    rows[0]["headers"] = json!({ "Location": "/pay/1", "Set-Cookie": "a=b" });
    for expected in ["imported 1200 of 1201 records; 0 were", "imported 0 of 1201 records; 1200 were"] {
        let printed = import(&world, "", &rows);
        assert!(
            printed.stderr.contains("possible double execution") && printed.stderr.contains("\"k\""),
            "{printed:?}"
        );
        assert!(printed.success().starts_with(expected));
    }
    assert_eq!(world.pay(TEN).gets("replayed").body, original.body);
    let record = world.host.cli("record show --scope alice pay k0 --json").json();
    assert_eq!(
        (&record["created_at_ms"], &record["headers"]),
        (&json!(1_577_836_800_000_i64), &json!({ "location": "/pay/1" }))
    );
    assert!(record["expires_at_ms"].as_i64().unwrap() > jiff::Timestamp::now().as_millisecond());
}

fn text_is_replayed_as_it_was_sent(world: World) {
    world.release(first());
    let (json, text) = (Some("application/json"), Some("text/plain; charset=utf-8"));
    let cases = [
        (json!({ "body_text": "{ \"id\": 7.0 }\n" }), "{ \"id\": 7.0 }\n", json),
        (json!({ "body_text": "\"a JSON string\"" }), "\"a JSON string\"", json),
        (json!({ "body_text": "Créé \\x", "body": null }), "Créé \\x", text),
        (json!({ "body_text": "<ok/>", "headers": { "Content-Type": "text/xml" } }), "<ok/>", Some("text/xml")),
        (json!({ "body_text": null, "body": [1] }), "[1]", json),
        (json!({ "body_text": "" }), "", None),
        (json!({ "body_text": null }), "", None),
        (json!({ "body": null }), "", None),
    ];
    for (index, (fields, body, media_type)) in cases.into_iter().enumerate() {
        import(&world, "--release 1.0.0", &[row_of_ten(&index.to_string(), fields)]).success();
        let reply = world.pay(TEN).key(&index.to_string()).gets("replayed");
        assert_eq!((reply.text().as_str(), reply.header("content-type")), (body, media_type));
    }
    import(&world, "", &[json!([row("k", None)])]).refusal(&["no array"]);
    import(&world, "", &[row_of_ten("k", json!({}))]).refusal(&["needs `body`"]);
    import(&world, "", &[row_of_ten("k", json!({ "body_text": "\\x7b7d" }))]).refusal(&["convert_from"]);
}

fn postgres_spellings_of_digests_and_times_are_read(world: World) {
    world.release(first());
    let times = [
        ("2020-01-01T00:00:00.123456", 123),
        ("2020-01-01 00:00:00", 0),
        ("2020-01-01 00:00:00.5+00", 500),
        ("2020-01-01 05:30:00+05:30", 0),
        ("2019-12-31T16:00:00.25-08:00", 250),
        ("2020-01-01 00:00:00 UTC", 0),
    ];
    for (index, (time, milliseconds)) in times.into_iter().enumerate() {
        let mut row = row_of_ten(&index.to_string(), json!({ "body": {}, "created_at": time }));
        row["digest"] = format!("\\x{}", row["digest"].as_str().unwrap()).into();
        import(&world, "--release 1.0.0", &[row]).success();
        world.pay(TEN).key(&index.to_string()).gets("replayed");
        let record = world.host.cli(&format!("record show --scope alice pay {index} --json")).json();
        assert_eq!(record["created_at_ms"], 1_577_836_800_000_i64 + milliseconds, "{time}");
    }
}

fn a_stored_server_error_never_executes_until_an_operator_says_so(world: World) {
    world.release(first());
    let failed = |key| row_of_ten(key, json!({ "status": 500, "body": "Internal Server Error" }));
    let rows = [failed("paid"), row_of_ten("fine", json!({ "body": {} })), failed("unpaid")];
    let printed = import(&world, "--release 1.0.0", &rows).success();
    assert!(printed.contains("imported 3 of 3") && printed.contains("2 of the imported records held a 5xx"));
    assert_eq!(import(&world, "--release 1.0.0", &rows).success(), "imported 0 of 3 records; 3 were there already\n");
    let succeeded_later = import(&world, "--release 1.0.0", &[row_of_ten("paid", json!({ "body": {} }))]);
    assert!(succeeded_later.stderr.contains("kept as it was"), "{succeeded_later:?}");
    import(&world, "", &[failed("unknown")]).success();

    assert_eq!(world.host.cli("record reconciliations --json").json().as_array().unwrap().len(), 3);
    for key in ["paid", "unpaid", "unknown"] {
        world.pay(TEN).key(key).gets("needs-reconciliation");
        let record = world.host.cli(&format!("record show --scope alice pay {key} --json")).json();
        assert_eq!(record["state"], "ambiguous");
        assert!(record["expires_at_ms"].as_i64().unwrap() > jiff::Timestamp::now().as_millisecond());
    }
    assert_eq!(world.calls(), 0);

    world.host.cli("record resolve --scope alice pay unknown --release 1.0.0").success();
    assert_eq!(world.host.cli("record reconciliations --json").json().as_array().unwrap().len(), 3);
    world.pay(TEN).key("unknown").gets("needs-reconciliation");
    for key in ["paid", "unknown"] {
        resolve(&world, key, "--status 201 --body", r#"{"id":"found"}"#).success();
        assert_eq!(world.pay(TEN).key(key).gets("replayed").json(), json!({ "id": "found" }));
    }
    world.host.cli("record resolve --scope alice pay unpaid --never-executed").success();
    world.pay(TEN).key("unpaid").gets("executed");
    assert_eq!(world.host.cli("record reconciliations --json").json(), json!([]));
}
