//! What the ledger holds of a forwarded call, and what an operator can do with it.

use serde_json::json;

use super::service::{Act, LOSE_ANSWER, Service, answer};
use super::setup::*;
use crate::support::{Database, Engine, World, eventually};

crate::on_both_engines!(
    Database:
    no_credential_request_or_answer_is_readable_in_the_ledger_or_the_log,
    outcomes_survive_a_rotation_of_hash_keys,
    operator_shows_explains_resolves_redacts_and_imports,
    settled_and_doubtful_keys_end_with_their_retention,
);

/// Whether the text is stored anywhere, as text or as bytes.
fn is_stored(database: &Database, text: &str) -> bool {
    if database.engine == Engine::Sqlite {
        return database.files_contain(text);
    }
    let tables = "select tablename from pg_tables where schemaname = 'canonhost' and tablename <> 'plugins'";
    database.try_query(tables).unwrap().concat().iter().any(|table| {
        let holds_text = format!("stored::text ~ '{text}|{}'", hex::encode(text));
        database.count(&format!("canonhost.{table} stored where {holds_text}")) > 0
    })
}

fn no_credential_request_or_answer_is_readable_in_the_ledger_or_the_log(database: Database) {
    let api = Api { keys: r#"headers = ["Shop-Account"]"#, service: "deduplicates_for = \"1h\"", ..USUAL };
    let gateway = Gateway::on(database, api, &[("CANONHOST_LOG", "canonhost=debug")]);
    gateway.release(described("1.0.0", json!({ "password": { "type": "string" } })).operation("described"));
    let request = |key: &str, target: &str| {
        let request = gateway.post(key).token("alice.secret-token").header("shop-account", "secret-header");
        request.target(target).body(json!({ "password": "secret-body" }))
    };
    let created =
        || Act::Write(answer(201, "location: /secret-location\r\nset-cookie: secret-cookie\r\n", "secret-answer"));
    for (key, target) in [("visible-key", "/reset/secret-path?code=secret-query"), ("described", "/described")] {
        gateway.service.script([created(), Act::json(500, "secret-failure")]);
        request(key, target).gets("executed");
        assert_eq!(request(key, target).gets("replayed").text(), "secret-answer");
        request(key, target).body(json!({ "password": "secret-other" })).gets("key-reused");
        request(&format!("doubtful-{key}"), target).send();
    }
    let (client, mut service) = gateway.hold(&request("pending", "/described"));
    assert!(is_stored(&gateway.database, "visible-key"));
    let (log, metrics) = (gateway.host.log(), gateway.host.admin("GET", "/metrics").send().text());
    for place in ["token", "header", "body", "other", "path", "query", "location", "cookie", "answer", "failure"] {
        let secret = format!("secret-{place}");
        assert!(!is_stored(&gateway.database, &secret), "{secret} is stored");
        assert!(!log.contains(&secret) && !metrics.contains(&secret), "{secret} is in {log}{metrics}");
    }
    service.write(answer(201, "", "{}"));
    client.gets("executed");
}

fn outcomes_survive_a_rotation_of_hash_keys(database: Database) {
    let mut gateway = Gateway::on(database, Api { caller: API_KEY, ..USUAL }, &[]);
    let second = format!("second:{}", "s".repeat(32));
    gateway.post("old").gets("executed");
    gateway.restart(&[(HASH_KEYS.0, &format!("{second},{}", HASH_KEYS.1))]);
    gateway.post("new").gets("executed");
    for (key, id) in [("old", 1), ("new", 2)] {
        assert_eq!(gateway.post(key).gets("replayed").json()["id"], id);
        assert_eq!(gateway.post(key).body(TEN_RESPELLED).gets("replayed").json()["id"], id);
        gateway.post(key).body(ELEVEN).gets("key-reused");
    }
    gateway.restart(&[(HASH_KEYS.0, &second)]);
    gateway.post("old").gets("needs-reconciliation");
    assert_eq!(gateway.post("new").gets("replayed").json()["id"], 2);
    assert_eq!(gateway.service.call_count(), 2);
}

#[test]
fn host_without_hash_keys_refuses_to_be_a_gateway() {
    let (world, service) = (World::on_sqlite(), Service::start());
    apply_text(&world, &USUAL.text(&service.url)).refusal(&["CANONHOST_HASH_KEYS"]);

    // A host that was started first learns of the file from another.
    let mut gateway = Gateway { world, service };
    gateway.restart(&[]);
    gateway.apply(USUAL).success();
    let mut serve = crate::support::canonhost();
    serve.args(["serve", "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"]);
    serve.env("CANONHOST_DATABASE_URL", &gateway.database.url).env("CANONHOST_ADMIN_TOKEN", "the-token-of-this-host");
    let mut keyless = serve.stderr(std::process::Stdio::piped()).spawn().unwrap();
    let deadline = std::time::Instant::now() + std::time::Duration::from_secs(30);
    eventually("the host exits", || {
        (keyless.try_wait().unwrap().is_some() || std::time::Instant::now() > deadline).then_some(())
    });
    _ = keyless.kill();
    let output = keyless.wait_with_output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code().is_some_and(|code| code != 0) && said.contains("CANONHOST_HASH_KEYS"), "{said}");
}

fn operator_shows_explains_resolves_redacts_and_imports(database: Database) {
    let gateway = Gateway::on(database, USUAL, &[]);
    let record = |command: &str| gateway.host.cli(&format!("record {command} --scope alice"));
    gateway.service.script([LOSE_ANSWER, LOSE_ANSWER]);
    gateway.post("paid").gets("needs-reconciliation");
    gateway.post("unpaid").gets("needs-reconciliation");
    gateway.post("k").gets("executed");
    assert_eq!(keys_to_reconcile(&gateway), ["paid", "unpaid"]);
    assert_eq!(record("show * paid --json").json()["state"], "ambiguous");
    assert_eq!(record("show anything k --json").json()["state"], "settled");

    for (body, verdict) in [(TEN_RESPELLED, "replayed"), (ELEVEN, "key-reused")] {
        let explain = "record explain --scope alice * k --method POST --path /pay --request";
        let explanation = gateway.host.cli_with(explain, &[&gateway.file("request.json", body)]).success();
        assert!(explanation.contains(&format!("{verdict}:")), "{explanation}");
    }

    let outcome = gateway.file("outcome.json", r#"{"id":"found-by-hand"}"#);
    gateway.host.cli_with("record resolve --scope alice * paid --status 200 --body", &[&outcome]).success();
    let replay = gateway.post("paid").body(TEN_RESPELLED).gets("replayed");
    assert_eq!((replay.status, replay.json()), (200, json!({ "id": "found-by-hand" })));
    assert!(!is_stored(&gateway.database, "found-by-hand"));
    record("resolve * unpaid --never-executed").success();
    assert_eq!(gateway.service.call_count(), 3);
    gateway.post("unpaid").gets("executed");
    assert!(keys_to_reconcile(&gateway).is_empty());

    record("redact * k").success();
    gateway.post("k").gets("record-redacted");
    gateway.post("paid").gets("replayed");
    record("redact").success();
    gateway.post("paid").gets("record-redacted");

    let line =
        json!({ "scope": "alice", "operation": "*", "key": "imported", "status": 200, "body_text": "from-before" });
    let import = || gateway.host.cli_with("record import", &[&gateway.file("rows", line.to_string())]).success();
    assert!(import().contains("imported 1 of 1"));
    assert!(import().contains("1 were there already"));
    assert_eq!(record("show * imported --json").json()["body"], "from-before");
    gateway.post("imported").gets("needs-reconciliation");
    assert!(!is_stored(&gateway.database, "from-before"));
    let same = "record resolve --scope alice * imported --method POST --path /pay --same";
    gateway.host.cli_with(same, &[&gateway.file("request.json", TEN)]).success();
    assert_eq!(gateway.post("imported").gets("replayed").text(), "from-before");
    assert_eq!(gateway.service.call_count(), 4);
}

fn settled_and_doubtful_keys_end_with_their_retention(database: Database) {
    let api = Api { service: "retention = \"1s\"", ..USUAL };
    let gateway = Gateway::on(database, api, &[("CANONHOST_SWEEP_INTERVAL", "100ms")]);
    let (slow, mut service) = gateway.hold(&gateway.post("slow"));
    gateway.post("settled").gets("executed");
    gateway.expect_relayed(&gateway.post("failed"), 500);
    gateway.service.script([LOSE_ANSWER]);
    gateway.post("lost").gets("needs-reconciliation");

    // A call that is still under way outlives its retention.
    eventually("the records are swept", || (record_count(&gateway) <= 1).then_some(()));
    assert_eq!(gateway.database.value("select key from canonhost.records"), "slow");
    assert!(keys_to_reconcile(&gateway).is_empty());
    service.write(answer(201, "connection: close\r\n", "{}"));
    slow.gets("executed");
    for key in ["settled", "failed", "lost"] {
        gateway.post(key).gets("executed");
    }
}
