//! What the person on call uses: explanations, listings, erasure, metrics, logs and admin tokens.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::{Value, json};

use crate::requests::{TEN, first, payment};
use crate::support::project::Spec;
use crate::support::{Host, Printed, World, canonhost, eventually, repository};

crate::on_both_engines!(
    listing_pages_through_every_record_once,
    a_redacted_record_never_executes_or_replays,
    hash_keys_rotate,
    a_reconciliation_for_a_missing_hash_key_clears_once_every_host_has_the_key,
);

#[test]
fn every_admin_route_lets_in_only_whom_it_should() {
    let world = World::on_sqlite();
    let create = |options: &str| world.host.cli(&format!("token create {options}")).success().trim().to_owned();
    let (viewer, admin, delegate) =
        (create("--admin viewer --read-only"), create("--admin operator"), create("--delegate"));
    let document = world.host.admin("GET", "/openapi.json").send().json();
    let mut changing = BTreeSet::new();
    for (path, methods) in document["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            let request = world.host.admin(&method.to_uppercase(), path).body("{}");
            let status = |token: Option<&str>| {
                token.map_or(request.without("authorization"), |token| request.token(token)).send().status
            };
            if operation["security"] == json!([]) {
                assert!(["/healthz", "/readyz"].contains(&path.as_str()) && status(None) == 200, "{path}");
                continue;
            }
            assert_eq!([None, Some("wrong"), Some(&world.token), Some(&delegate)].map(status), [401; 4], "{path}");
            assert!([200, 400, 422].contains(&status(Some(&admin))), "{path}");
            match status(Some(&viewer)) {
                403 => _ = changing.insert(path.as_str()),
                status => {
                    assert!([200, 400].contains(&status) && (method == "get" || path == "/records/explain"), "{path}")
                }
            }
        }
    }
    assert_eq!(changing.len(), 14, "{changing:?}");
    world.pay(TEN).token(&admin).gets("unauthenticated");
    world.host.cli_with("token revoke", &[&viewer]).success();
    assert_eq!(world.host.admin("GET", "/releases").token(&viewer).send().status, 401);
}

#[test]
fn the_generated_references_in_the_docs_are_current() {
    let release_schema = Printed::by(canonhost().args(["release", "schema"])).json();
    let api_schema = Printed::by(canonhost().args(["release", "schema", "--api"])).json();
    for (file, generated) in [
        ("admin-api.json", canonhost::api::openapi::document()),
        ("release.schema.json", release_schema),
        ("api.schema.json", api_schema),
    ] {
        let path = repository().join("docs").join(file);
        if std::env::var_os("CANONHOST_TEST_BLESS").is_some() {
            std::fs::write(&path, serde_json::to_string_pretty(&generated).unwrap() + "\n").unwrap();
        }
        let committed: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
        assert!(committed == generated, "docs/{file} has drifted; run this test with CANONHOST_TEST_BLESS=1");
    }
}

#[test]
fn the_audit_log_says_who_did_what() {
    let world = World::on_sqlite();
    let token = world.host.cli("token create --admin operator").success();
    first().write(world.project.path());
    Printed::by(world.host.command().env("CANONHOST_ADMIN_TOKEN", token.trim()).arg("apply").arg(world.project.path()))
        .success();
    world.host.cli("record redact --scope alice").success();
    let entries = world.host.cli("audit --limit 3 --json").json();
    let entries: Vec<_> =
        entries.as_array().unwrap().iter().map(|it| json!([it["actor"], it["action"], it["subject"]])).collect();
    let expected = json!([
        ["root", "redact", "every record of \"alice\""],
        ["operator", "activate", "pay 1.0.0"],
        ["operator", "publish", "pay 1.0.0, revision 1"]
    ]);
    assert_eq!(json!(entries), expected);
}

#[test]
fn explain_shows_each_step_and_executes_nothing() {
    let world = World::on_sqlite();
    world.release(first());
    world.pay(TEN).gets("executed");
    world.release(Spec::new("2.0.0", &payment()).mapped("1.0.0", "{ scaled = \"/body/amount\", by = 100 }"));
    world.file("same.json", r#"{"amount":1000}"#);
    world.file("other.json", r#"{"amount":1050,"note":"x"}"#);
    let explain = |arguments: &str| {
        let arguments = format!("record explain --scope alice pay {arguments}");
        Printed::by(world.host.command().current_dir(world.project.path()).args(arguments.split(' '))).success()
    };
    insta::assert_snapshot!(
        [explain("k --major 2 --request same.json --request other.json"), explain("new --request same.json")]
            .join("\n")
    );
    assert_eq!((world.calls(), world.database.count("canonhost.records")), (1, 1));
}

fn listing_pages_through_every_record_once(world: World) {
    world.release(first());
    world.release(first().operation("refund"));
    // Imported together, so that many share one time.
    let row = |index: usize| json!({ "scope": format!("s{}", index % 3), "operation": (["pay", "refund"][index % 2]), "key": format!("k{index}"), "status": 200, "body": null, "created_at": 1_700_000_000 + index / 10 });
    world
        .host
        .cli_with(
            "record import",
            &[&world.file("rows", (0..45).map(|index| format!("{}\n", row(index))).collect::<String>())],
        )
        .success();
    world.host.cli("record redact --scope s1 refund k1").success();
    let list = |filters: &str| {
        let (mut keys, mut after) = (Vec::new(), String::new());
        loop {
            let page = world.host.cli(&format!("record list --json --limit 7 {filters} {after}")).json();
            keys.extend(
                page["records"].as_array().unwrap().iter().map(|it| it["record"]["key"].as_str().unwrap().to_owned()),
            );
            let Some(next) = page["next"].as_str() else { return keys };
            after = format!("--after {next}");
        }
    };
    let all = list("");
    assert_eq!((all.len(), BTreeSet::from_iter(&all).len(), all[0].len()), (45, 45, 3));
    assert_eq!(list("--operation refund --state settled").len(), 21);
    assert_eq!(list("--state redacted"), ["k1"]);
    assert_eq!(list("--since 2023-11-14T22:13:21Z --until 2023-11-14T22:13:23Z").len(), 20);
}

fn a_redacted_record_never_executes_or_replays(world: World) {
    world.release(first());
    let bob = world.host.token("bob");
    for request in [world.pay(TEN), world.pay(TEN).key("second"), world.pay(TEN).token(&bob)] {
        request.gets("executed");
    }
    assert!(world.host.cli("record redact --scope alice pay k").success().ends_with(": 1\n"));
    world.pay(TEN).key("second").gets("replayed");
    assert!(world.host.cli("record redact --scope alice").success().ends_with(": 1\n"));
    for request in [world.pay(TEN), world.pay(r#"{"amount":99}"#), world.pay(TEN).key("second")] {
        assert_eq!(request.gets("record-redacted").status, 410);
    }
    world.pay(TEN).token(&bob).gets("replayed");
    let erased = "canonhost.records where digest is null and request_hash is null and body is null";
    assert_eq!((world.calls(), world.database.count(erased)), (3, 2));
}

fn hash_keys_rotate(mut world: World) {
    let (old, new) = (format!("old:{}", "o".repeat(32)), format!("new:{}", "n".repeat(32)));
    world.release(first());
    for (key, keys) in [("plain", String::new()), ("old", old.clone()), ("new", format!("{new},{old}"))] {
        world.restart(&[("CANONHOST_HASH_KEYS", &keys)]);
        world.pay(TEN).key(key).gets("executed");
    }
    for column in ["digest", "request_hash"] {
        assert_eq!(world.database.count(&format!("(select distinct {column} from canonhost.records) d")), 3);
    }
    for key in ["plain", "old", "new"] {
        for (body, verdict) in [(TEN, "replayed"), (r#"{"amount":1e1}"#, "replayed"), (r#"{"amount":9}"#, "key-reused")]
        {
            world.pay(body).key(key).gets(verdict);
        }
    }
    world.restart(&[("CANONHOST_HASH_KEYS", &new)]);
    world.pay(TEN).key("old").gets("needs-reconciliation");
    assert_eq!(world.host.cli("record show --scope alice pay old --json").json()["hash_key"], "old");
}

fn a_reconciliation_for_a_missing_hash_key_clears_once_every_host_has_the_key(mut world: World) {
    let (keys, sweep_often) = (format!("old:{}", "o".repeat(32)), ("CANONHOST_SWEEP_INTERVAL", "20ms"));
    world.restart(&[("CANONHOST_HASH_KEYS", &keys), sweep_often]);
    let lacking = Host::start_with(&world.database, &[sweep_often]);
    world.release(first());
    world.release(first().operation("brief").keys("retention = \"1s\""));
    let unknown = json!({ "scope": "alice", "operation": "pay", "key": "imported", "status": 200, "body": null });
    world.host.cli_with("record import", &[&world.file("rows", unknown.to_string())]).success();
    world.pay(TEN).key("imported").gets("needs-reconciliation");
    world.pay(TEN).gets("executed");
    world.pay(TEN).via(&lacking).gets("needs-reconciliation");
    let waiting = || {
        let entries = world.host.cli("record reconciliations --json").json();
        BTreeSet::from_iter(
            entries.as_array().unwrap().iter().map(|it| it["record"]["key"].as_str().unwrap().to_owned()),
        )
    };

    // The end of a brief record shows that sweeps have run meanwhile.
    world.pay(TEN).target("/brief").gets("executed");
    let brief_records = || world.database.count("canonhost.records where operation = 'brief'");
    eventually("the brief record is swept", || (brief_records() == 0).then_some(()));
    assert_eq!(Vec::from_iter(waiting()), ["imported", "k"]);

    lacking.signal(rustix::process::Signal::TERM);
    let left = eventually("an entry clears", || Some(waiting()).filter(|keys| keys.len() < 2));
    assert_eq!(Vec::from_iter(left), ["imported"]);
    world.pay(TEN).gets("replayed");
}

#[test]
fn metrics_and_logs_count_verdicts_and_hold_no_secret() {
    let Some(mut world) = World::new(crate::support::Engine::Postgres) else { return };
    world.restart(&[("CANONHOST_LOG", "canonhost=debug")]);
    world.release(
        first().effect("select 201 as status, to_jsonb(coalesce($1 #>> '{body,note}', '1')::integer) as body"),
    );
    let trace = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";
    let request = world.pay(TEN).key("private-key").header("traceparent", trace);
    request.gets("executed");
    request.gets("replayed");
    request.body(r#"{"amount":1,"note":"private-note"}"#).gets("key-reused");
    request.key("other").body(r#"{"amount":1,"note":"private-note"}"#).gets("effect-failed");

    let (metrics, log) = (world.host.admin("GET", "/metrics").send().text(), world.host.log());
    for verdict in ["executed", "replayed", "key-reused", "effect-failed"] {
        assert!(
            metrics.contains(&format!(
                "canonhost_requests_total{{operation=\"pay\",release=\"1.0.0\",verdict=\"{verdict}\"}} 1\n"
            )),
            "{metrics}"
        );
    }
    for name in [
        "request_duration_seconds_count{operation=\"pay\"} 4",
        "plugin_fuel_total{",
        "database_connections{",
        "open_reconciliations 0",
    ] {
        assert!(metrics.contains(name), "{name}");
    }
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(lines.iter().filter(|line| line["traceparent"] == trace && line["request_id"].is_string()).count(), 4);
    for secret in ["private", "alice", &world.token] {
        assert!(!metrics.contains(secret) && !log.contains(secret), "{secret} in {log}");
    }
}

#[test]
fn both_listeners_speak_tls() {
    let world = World::on_sqlite();
    world.release(first());
    let [certificate, key] =
        ["certificate.pem", "key.pem"].map(|name| world.project.path().join(name).display().to_string());
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1 \
                   -addext basicConstraints=critical,CA:FALSE";
    Printed::by(Command::new("openssl").args(request.split_whitespace()).args(["-out", &certificate, "-keyout", &key]))
        .success();
    let host = Host::start_with(&world.database, &[("CANONHOST_TLS_CERT", &certificate), ("CANONHOST_TLS_KEY", &key)]);
    let list = || {
        let mut command = host.command();
        command.args(["release", "list"]).env_remove("SSL_CERT_DIR");
        command
    };
    Printed::by(&mut list()).refusal(&["certificate"]);
    assert!(Printed::by(list().env("SSL_CERT_FILE", &certificate)).success().contains("pay"));
    let mut curl = Command::new("curl");
    curl.args([
        "-sS",
        "--noproxy",
        "*",
        "--cacert",
        &certificate,
        "-H",
        "Idempotency-Key: k",
        "-H",
        "Content-Type: application/json",
        "-d",
        TEN,
    ]);
    let answer =
        Printed::by(curl.args(["-H", &format!("Authorization: Bearer {}", world.token), &format!("{}/pay", host.url)]));
    assert!(host.url.starts_with("https://") && answer.json() == json!({ "id": 1 }));
}

#[test]
fn the_host_describes_each_major_of_the_users_api() {
    let world = World::on_sqlite();
    let schema = json!({ "$defs": { "payment": payment() }, "$ref": "#/$defs/payment" });
    world.release(Spec::new("1.0.0", &schema).route("PUT /pay/{id}").keys("query = [\"dry\"]"));
    let document = world.host.cli("openapi 1").json();
    let operation = &document["paths"]["/pay/{id}"]["put"];
    let names: Vec<_> =
        operation["parameters"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap()).collect();
    assert_eq!(names, ["Idempotency-Key", "Schema-Version", "id", "dry"]);
    let follow = |schema: &Value| document.pointer(&schema["$ref"].as_str().unwrap()[1..]).unwrap();
    assert_eq!(follow(follow(&operation["requestBody"]["content"]["application/json"]["schema"])), &payment());
    world.host.cli("openapi 2").refusal(&["major 2"]);
}
