//! What `apply` accepts, refuses and warns of once the ledger has records.

use serde_json::json;

use super::service::Service;
use super::setup::*;
use crate::requests::first;
use crate::support::{Database, World};

crate::on_both_engines!(
    Database:
    change_that_would_make_keys_new_is_refused_while_there_are_records,
    identical_retry_replays_on_every_host_across_each_accepted_change,
    api_file_and_releases_are_applied_together_or_not_at_all,
    api_file_waits_until_every_host_can_follow_it,
);

const VERSIONS: &str = "[version]\nheader = \"Shop-Version\"\nlabels = [\"a\", \"b\"]\ndefault = \"a\"";
const VERSIONED: Api = Api { tables: VERSIONS, ..USUAL };

fn change_that_would_make_keys_new_is_refused_while_there_are_records(database: Database) {
    let gateway = Gateway::on(database, Api { keys: "key_space = \"path\"", caller: API_KEY, ..USUAL }, &[]);
    gateway.apply(VERSIONED).success();
    gateway.post("k").gets("executed");
    let text = VERSIONED.text(&gateway.service.url);
    let with_key = |line: &str| format!("{line}\n{text}");
    for (changed, naming) in [
        (with_key("key_space = \"path\""), "key_space"),
        (with_key("key_space = \"operation\""), "key_space"),
        (with_key("key_header = \"Request-Id\""), "key"),
        (with_key("key_field = \"/body/id\""), "key"),
        (text.replace("Shop-Version", "Api-Version"), "version"),
        (text.replace("header =", "query ="), "version"),
        (text.replace("default = \"a\"", "default = \"b\""), "default"),
        (text.replace("[\"a\", \"b\"]", "[\"b\", \"a\"]"), "labels"),
        (text.replace("[\"a\", \"b\"]", "[\"a\"]"), "labels"),
        (text.replace(ASK, API_KEY), "scope"),
        (text.replace("/me", "/whoami"), "scope"),
        (text.replace("/id", "/email"), "scope"),
        (text.replace("[caller]", "[caller]\nscope_headers = [\"Host\"]"), "scope"),
        (text.replace("[caller]", "[caller]\ncredentials = [\"Cookie\"]"), "scope"),
        (Api { caller: "", ..VERSIONED }.text(&gateway.service.url), "scope"),
    ] {
        apply_text(&gateway, &changed).refusal(&["records", naming]);
    }
    gateway.host.cli_with("apply --dry-run", &[&gateway.project.path()]).refusal(&["records"]);
    std::fs::remove_file(gateway.project.path().join("api.toml")).unwrap();
    described("1.0.0", json!({ "amount": number() })).write(gateway.project.path());
    gateway.host.cli_with("apply", &[&gateway.project.path()]).refusal(&[]);
    gateway.post("k").gets("replayed");

    // A tombstone still keeps its key from executing.
    gateway.host.cli("record redact --scope alice").success();
    apply_text(&gateway, &with_key("key_space = \"path\"")).refusal(&["records"]);
}

fn identical_retry_replays_on_every_host_across_each_accepted_change(database: Database) {
    let gateway = Gateway::on(database, VERSIONED, &[]);
    let (other, moved) = (gateway.another_host(&[]), Service::start());
    gateway.release(described("1.0.0", json!({ "amount": number() })));
    let text = VERSIONED.text(&gateway.service.url);
    let changes = [
        format!("key_header = \"IDEMPOTENCY-KEY\"\nkey_space = \"api\"\n{text}"),
        format!("headers = [\"Shop\"]\n{text}"),
        format!("headers = [\"Region\", \"Shop\"]\nkey_required = true\n{text}"),
        format!("headers = [\"Region\"]\n{text}[errors.key-reused]\nstatus = 400"),
        text.replace("\"b\"]", "\"b\", \"c\"]"),
        text.replace("\"b\"]", "\"b\", \"c\"]")
            .replace(
                "[caller]",
                "retention = \"1d\"\nnot_executed = [409]\ndeduplicates_for = \"1h\"\n[caller]\ncache_for = \"1s\"",
            )
            .replace(&gateway.service.url, &moved.url),
    ];
    let mut recorded = Vec::new();
    for (index, change) in changes.iter().enumerate() {
        for target in ["/pay", "/plain"] {
            let request =
                gateway.post(&format!("{index}{target}")).target(target).header("shop", "a").header("region", "b");
            request.gets("executed");
            recorded.push(request.via(&other));
        }
        let applied = apply_text(&gateway, change);
        assert!(!applied.stderr.contains("again"), "{applied:?}");
        applied.success();
        for request in &recorded {
            request.gets("replayed");
            request.body(TEN_RESPELLED).gets("replayed");
        }
    }
    recorded[0].header("shop", "never-fingerprinted").gets("replayed");
    recorded[5].header("shop", "fingerprinted-then").gets("key-reused");
    gateway.post("last").via(&other).gets("executed");
    assert_eq!((gateway.service.call_count(), moved.call_count()), (12, 1));
}

#[test]
fn apply_warns_of_what_lets_a_retry_through_and_audits_each_change() {
    let gateway = Gateway::new(USUAL);
    let audited = || {
        let entries = gateway.host.cli("audit --json").json();
        entries
            .as_array()
            .unwrap()
            .iter()
            .filter(|entry| entry["action"] == "apply" && entry["subject"] == "api.toml")
            .count()
    };
    gateway.post("k").gets("executed");
    assert!(!gateway.apply(Api { keys: "# Only a comment.", ..USUAL }).success().contains("applied api.toml"));

    let unprotected = Api { service: r#"unprotected = ["POST /pay"]"#, ..USUAL };
    gateway.file("api.toml", unprotected.text(&gateway.service.url));
    let rehearsal = gateway.host.cli_with("apply --dry-run", &[&gateway.project.path()]);
    assert!(
        rehearsal.stdout.contains("would apply api.toml") && rehearsal.stderr.contains("POST /pay"),
        "{rehearsal:?}"
    );
    gateway.post("k").gets("replayed");
    assert_eq!(audited(), 1);

    for (api, warning) in [(unprotected, "unprotected"), (Api { service: "observe = true", ..USUAL }, "observe")] {
        let applied = gateway.apply(api);
        assert!(applied.stdout.contains("applied api.toml") && applied.stderr.contains(warning), "{applied:?}");
        gateway.post("k").gets("executed");
    }
    gateway.apply(USUAL).success();
    gateway.publish(described("1.0.0", json!({ "amount": number() }))).success();
    assert_eq!(gateway.post("k").gets("replayed").json()["id"], 1);
    assert_eq!(audited(), 4);
}

fn api_file_and_releases_are_applied_together_or_not_at_all(database: Database) {
    let (world, service) = (World::on(database, &[HASH_KEYS]), Service::start());
    let apply = || world.host.cli_with("apply", &[&world.project.path()]);
    let remove_file = || std::fs::remove_file(world.project.path().join("api.toml")).unwrap();
    world.release(first());
    apply_text(&world, "key_header = \"Request-Id\"").success();
    remove_file();
    assert!(apply().success().contains("removed api.toml"));
    apply_text(&world, &Api { caller: API_KEY, ..USUAL }.text(&service.url)).refusal(&["api_key"]);
    apply_text(&world, &Api { service: "observe = true", ..USUAL }.text(&service.url)).refusal(&["observe"]);

    world.pay(TEN).gets("executed");
    first().operation("refund").write(world.project.path());
    apply_text(&world, "key_header = \"Request-Id\"").refusal(&["records"]);
    world.pay(TEN).target("/refund").gets("route-unknown");

    let broken = first().operation("broken").effect("select * from no_such_table").write(world.project.path());
    apply_text(&world, "[errors.key-reused]\nstatus = 400").refusal(&["no_such_table"]);
    assert_eq!(world.pay(ELEVEN).gets("key-reused").status, 422);
    std::fs::remove_dir_all(broken.parent().unwrap()).unwrap();
    apply().success();
    assert_eq!(world.pay(ELEVEN).gets("key-reused").status, 400);
    world.pay(TEN).gets("replayed");

    remove_file();
    apply().refusal(&["records", "deleting"]);
}

fn api_file_waits_until_every_host_can_follow_it(database: Database) {
    let world = World::on(database, &[]);
    // A host of ledger format 1 reports itself so. This one never falls silent.
    let old_host = "insert into canonhost.hosts (id, generation, seen_at_ms) values ('old', 1000000, 9000000000000000)";
    world.database.try_query(old_host).unwrap();
    apply_text(&world, "key_header = \"Request-Id\"").refusal(&["api.toml", "host"]);
    world.database.try_query("delete from canonhost.hosts where id = 'old'").unwrap();
    assert!(apply_text(&world, "key_header = \"Request-Id\"").success().contains("applied api.toml"));
}
