//! No default is filled in for a PATCH or for a `readOnly` property, except by releases that were stored before that
//! rule. Those keep their reading, and `apply` names them until a minor takes their place.

use std::fs;
use std::path::Path;

use canonhost::release::Definition;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::authoring::Dev;
use crate::support::project::{Spec, calls_table, object};
use crate::support::{Database, Engine, Printed, Request, World, canonhost};

const PATCH: &str = "PATCH /pay";
const NAME_ONLY: &str = r#"{"name":"A"}"#;
const NAME_ONLY_RESPELLED: &str = r#"{ "name": "\u0041" }"#;
const WITH_LOCALE: &str = r#"{"name":"A","locale":"en"}"#;

fn member() -> Value {
    object(&[], json!({ "name": { "type": "string" }, "locale": { "type": "string", "default": "en" } }))
}

fn member_with(name: &str, field: Value) -> Value {
    let mut schema = member();
    schema["properties"][name] = field;
    schema
}

fn patch_release(version: &str, schema: &Value) -> Spec {
    Spec::new(version, schema).route(PATCH)
}

fn patch(world: &World, key: &str, body: &str) -> Request {
    Request { method: "PATCH".into(), ..world.pay(body).key(key) }
}

/// Sends a first attempt, and gives the body that its effect received.
#[track_caller]
fn executed_body(world: &World, request: &Request) -> Value {
    request.gets("executed");
    let document = world.database.value("select request from calls order by id desc limit 1");
    serde_json::from_str::<Value>(&document).unwrap()["body"].take()
}

fn apply(world: &World, flags: &str) -> Printed {
    let printed = world.host.cli_with(&format!("apply {flags}"), &[&world.project.path()]);
    assert!(printed.succeeded, "{}", printed.stderr);
    printed
}

fn author(project: &Path, words: &str) -> Printed {
    Printed::by(canonhost().current_dir(project).args(words.split_whitespace()))
}

/// The same release without what the rule looks at, so that its canonicalizer is configured to fill every default.
fn disguised(spec: &Spec) -> Spec {
    let hide = |schema: &Value| serde_json::from_str(&schema.to_string().replace("readOnly", "readOnly_")).unwrap();
    Spec { schema: spec.schema.as_ref().map(hide), ..spec.clone().route(&spec.route.replace("PATCH", "PUT")) }
}

fn remove_disguises(ledger: &Database) {
    ledger.script(
        "drop trigger canonhost_definitions_never_change;
         update canonhost_releases set definition = replace(replace(definition, 'PUT /', 'PATCH /'), 'readOnly_', 'readOnly');",
    );
}

/// A world whose ledger and project folder hold these releases as a host from before the rule would have left them.
fn world_with_old_releases(specs: &[Spec]) -> World {
    let mut world = World::on_sqlite();
    specs.iter().for_each(|spec| _ = world.release(disguised(spec)));
    remove_disguises(&world.database);
    specs.iter().for_each(|spec| _ = spec.write(world.project.path()));
    world.restart(&[]);
    world
}

/// Runs the command that a warning gives, and applies the result.
#[track_caller]
fn follow_cure(world: &World, warning: &str) -> Printed {
    let command = warning.split('`').find_map(|part| part.strip_prefix("canonhost ")).expect(warning);
    let drafted = author(world.project.path(), &command.replace("DIR", ".")).success();
    assert!(drafted.contains("It passes the checks"), "{drafted}");
    apply(world, "")
}

#[test]
fn a_patch_gains_no_field() {
    let world = World::on_sqlite();
    let mut schema = member_with("address", json!({ "$ref": "#/$defs/address" }));
    schema["properties"]["default"] = json!({ "type": "boolean", "default": true });
    schema["$defs"]["address"] =
        object(&[], json!({ "country": { "allOf": [{ "type": "string", "default": "NO" }] } }));
    world.release(patch_release("1.0.0", &schema));
    for (key, body) in [("a", NAME_ONLY), ("b", r#"{"address":{},"default":false}"#)] {
        assert_eq!(executed_body(&world, &patch(&world, key, body)), serde_json::from_str::<Value>(body).unwrap());
    }
    patch(&world, "a", NAME_ONLY_RESPELLED).gets("replayed");
    patch(&world, "a", WITH_LOCALE).gets("key-reused");
    patch(&world, "c", r#"{"default":7}"#).gets("request-invalid");

    world.release(patch_release("1.0.0", &member()).operation("form").route("PATCH /form").canonicalizer("form@1.0.0"));
    let form = patch(&world, "d", "name=A").target("/form").header("content-type", "application/x-www-form-urlencoded");
    assert_eq!(executed_body(&world, &form), json!({ "name": "A" }));
    assert_eq!(apply(&world, "").stderr, "");
}

#[test]
fn a_read_only_property_gains_no_default_while_its_writable_twin_does() {
    let world = World::on_sqlite();
    let to = |name: &str| json!({ "$ref": format!("#/$defs/{name}") });
    let mut schema = object(
        &[],
        json!({
            "plain": { "type": "string", "readOnly": true, "default": "x" },
            "default": { "type": "string", "readOnly": false, "default": "kept" },
            "behind_ref": to("locked"),
            "behind_all_of": { "allOf": [to("state"), { "readOnly": true }] },
            "current": { "$ref": "#/$defs/state", "readOnly": true },
            "wanted": to("state"),
            "lines": { "type": "array", "items": to("order%20line") },
            "by_name": { "type": "object", "additionalProperties": to("order%20line") },
            "derived": { "allOf": [to("order%20line"), { "properties": { "count": { "readOnly": true } } }] },
            "echoed": { "$ref": "#/$defs/order%20line", "readOnly": true },
            "either": { "oneOf": [to("order%20line"), { "type": "null" }] },
            "parent": { "$ref": "#" },
        }),
    );
    schema["$defs"] = json!({
        "state": { "enum": ["draft", "live"], "default": "draft" },
        "locked": { "type": "string", "readOnly": true, "default": "x" },
        "order line": object(&[], json!({ "id": to("locked"), "count": { "type": "integer", "default": 1 } })),
    });
    world.release(Spec::new("1.0.0", &schema));
    let body = json!({
        "lines": [{}], "by_name": { "a": {} }, "derived": {}, "echoed": {}, "either": { "id": "7" },
        "parent": { "current": "live" },
    });
    let expected = json!({
        "default": "kept", "wanted": "draft",
        "lines": [{ "count": 1 }], "by_name": { "a": { "count": 1 } }, "derived": {}, "echoed": {},
        "either": { "id": "7", "count": 1 },
        "parent": { "current": "live", "default": "kept", "wanted": "draft" },
    });
    assert_eq!(executed_body(&world, &world.pay(body)), expected);
    for (invalid, pointer) in
        [(json!({ "either": { "x": 1 } }), "/body/either/x"), (json!({ "current": 1 }), "/body/current")]
    {
        assert_eq!(world.pay(invalid).key("other").gets("request-invalid").json()["pointer"], pointer);
    }
}

#[test]
fn a_draft_from_openapi_and_plugin_run_leave_read_only_defaults_out() {
    let world = World::on_sqlite();
    let to = |name: &str| json!({ "$ref": format!("#/components/schemas/{name}") });
    let fields = json!({
        "id": to("Id"), "wanted": to("State"), "current": { "$ref": "#/components/schemas/State", "readOnly": true },
    });
    let api = json!({
        "openapi": "3.0.3",
        "paths": { "/pay": { "post": { "requestBody": { "content": { "application/json": { "schema": object(&["id"], fields) } } } } } },
        "components": { "schemas": {
            "Id": { "type": "string", "readOnly": true, "default": "0" },
            "State": { "type": "string", "default": "draft" },
        } },
    });
    world.file("api.json", api.to_string());
    world.file("request.json", "{}");
    author(world.project.path(), "release new . pay 1.0.0 --openapi api.json").success();
    world.file("json.wasm", include_bytes!("../plugins/released/json-1.0.0.wasm"));
    for subject in ["--release releases/pay/1.0.0", "--schema releases/pay/1.0.0/request.schema.json"] {
        let run =
            author(world.project.path(), &format!("plugin run json.wasm --json --request request.json {subject}"));
        assert_eq!(run.json()["steps"][0]["canonical"], r#"{"body":{"wanted":"draft"}}"#);
    }
}

#[test]
fn the_rule_is_stored_only_where_it_makes_a_difference() {
    let world = World::on_sqlite();
    let nullable = json!({ "anyOf": [member(), { "type": "null" }] });
    for (name, method, schema, is_stored) in [
        ("patch", "PATCH", member(), true),
        ("post", "POST", member(), false),
        ("no-default", "PATCH", object(&[], json!({ "default": { "type": "string" } })), false),
        ("only-in-a-branch", "PATCH", object(&[], json!({ "owner": nullable })), false),
        ("read-only", "POST", member_with("id", json!({ "type": "string", "readOnly": true })), false),
        ("read-only-default", "POST", member_with("id", json!({ "readOnly": true, "default": 0 })), true),
    ] {
        world.publish(Spec::new("1.0.0", &schema).operation(name).route(&format!("{method} /{name}"))).success();
        let stored =
            world.database.value(&format!("select definition from canonhost.releases where operation = '{name}'"));
        assert_eq!(stored.contains("reading_rules"), is_stored, "{stored}");
        assert_eq!(serde_json::from_str::<Definition>(&stored).unwrap().needs_format_2(), is_stored);
    }
}

#[test]
fn a_stored_release_keeps_its_reading_and_apply_names_it() {
    let spec = patch_release("1.0.0", &member());
    let world = world_with_old_releases(std::slice::from_ref(&spec));
    for flags in ["--dry-run", ""] {
        let Printed { stdout, stderr, .. } = apply(&world, flags);
        assert_eq!(stdout, "nothing is new\n");
        insta::allow_duplicates!(insta::assert_snapshot!(stderr, @r"
        warning: pay 1.0.0 still fills in defaults for fields that a PATCH leaves out: /body/locale
          To stop that, apply a release 1.1.0 that comes from 1.0.0, with the same schema and an empty `map`; `canonhost release new DIR pay 1.1.0 --from 1.0.0` drafts it.
        "));
    }
    assert!(world.release(spec.keys("retention = \"9d\"")).contains("revised pay 1.0.0"));
    assert_eq!(executed_body(&world, &patch(&world, "k", NAME_ONLY)), json!({ "name": "A", "locale": "en" }));
    patch(&world, "k", WITH_LOCALE).gets("replayed");

    fs::remove_dir_all(world.project.path().join("releases/pay")).unwrap();
    assert!(apply(&world, "").stderr.contains("pay 1.0.0 still fills in"));
    world.host.cli("release retire pay 1").success();
    assert_eq!(apply(&world, "").stderr, "");
}

#[test]
fn dev_does_not_take_a_stored_release_for_an_edited_one() {
    let (project, spec) = (TempDir::new().unwrap(), patch_release("1.0.0", &member()));
    fs::write(project.path().join("setup.sqlite.sql"), calls_table(Engine::Sqlite)).unwrap();
    disguised(&spec).write(project.path());
    Dev::start(project.path(), ".").line("curl ");
    remove_disguises(&Database::at(&format!("sqlite://{}/.canonhost/ledger.db", project.path().display())));
    spec.write(project.path());
    let mut dev = Dev::start(project.path(), ".");
    dev.line("curl ");
    dev.line("nothing is new");
    dev.line("pay 1.0.0 still fills in");
}

#[test]
fn after_the_cure_a_patch_gains_nothing_and_no_honest_retry_conflicts() {
    let world = world_with_old_releases(&[patch_release("1.0.0", &member())]);
    patch(&world, "old", NAME_ONLY).gets("executed");
    assert_eq!(follow_cure(&world, &apply(&world, "").stderr).stderr, "");
    assert_eq!(executed_body(&world, &patch(&world, "cured", NAME_ONLY)), json!({ "name": "A" }));
    for key in ["old", "cured"] {
        patch(&world, key, NAME_ONLY).gets("replayed");
        patch(&world, key, NAME_ONLY_RESPELLED).gets("replayed");
        patch(&world, key, r#"{"name":"B"}"#).gets("key-reused");
    }

    world.release(patch_release("2.0.0", &member()).mapped("1.1.0", ""));
    patch(&world, "old", NAME_ONLY).major(2).gets("needs-reconciliation");
    patch(&world, "old", WITH_LOCALE).major(2).gets("replayed");
    patch(&world, "cured", NAME_ONLY).major(2).gets("replayed");
    patch(&world, "cured", WITH_LOCALE).major(2).gets("key-reused");

    // After a rollback the old release reads new keys again, but not the retries of what the cure read.
    for version in ["2.0.0", "1.1.0"] {
        world.host.cli(&format!("release deactivate pay {version}")).success();
    }
    patch(&world, "cured", NAME_ONLY_RESPELLED).gets("replayed");
    assert!(apply(&world, "").stderr.contains("release new DIR pay 1.2.0 --from 1.0.0"));
}

#[test]
fn a_retry_in_a_major_that_still_fills_defaults_does_not_conflict_with_a_cured_record() {
    let old = [patch_release("1.0.0", &member()), patch_release("2.0.0", &member()).mapped("1.0.0", "")];
    let world = world_with_old_releases(&old);
    patch(&world, "old", NAME_ONLY).gets("executed");
    patch(&world, "old", NAME_ONLY).major(2).gets("replayed");
    patch(&world, "old", r#"{"name":"B"}"#).major(2).gets("key-reused");
    world.release(patch_release("1.1.0", &member()).mapped("1.0.0", ""));
    patch(&world, "cured", NAME_ONLY).gets("executed");
    patch(&world, "cured", NAME_ONLY).major(2).gets("needs-reconciliation");
}

#[test]
fn a_record_that_was_filled_before_its_upgrade_does_not_conflict_with_a_retry_in_the_new_major() {
    let mut without_default = member();
    without_default["properties"]["locale"] = json!({ "type": "string" });
    for schema in [member(), without_default] {
        let world = world_with_old_releases(&[patch_release("1.0.0", &member())]);
        world.release(patch_release("2.0.0", &schema).mapped("1.0.0", ""));
        patch(&world, "up", NAME_ONLY).major(1).gets("executed");
        patch(&world, "up", NAME_ONLY).major(2).gets("needs-reconciliation");
        patch(&world, "up", NAME_ONLY_RESPELLED).major(1).gets("replayed");
        patch(&world, "up", r#"{"name":"B"}"#).major(1).gets("key-reused");
        patch(&world, "down", NAME_ONLY).major(2).gets("executed");
        patch(&world, "down", NAME_ONLY).major(1).gets("needs-reconciliation");
    }
}

#[test]
fn a_read_only_default_is_named_at_each_use_and_cured() {
    let mut schema = member_with("home", json!({ "$ref": "#/$defs/address" }));
    schema["properties"]["others"] = json!({ "type": "array", "items": { "$ref": "#/$defs/address" } });
    schema["$defs"]["address"] = object(&[], json!({ "id": { "type": "integer", "readOnly": true, "default": 0 } }));
    let world = world_with_old_releases(&[Spec::new("1.0.0", &schema)]);
    let warning = apply(&world, "").stderr;
    assert!(warning.contains("for `readOnly` properties: /body/home/id, /body/others/*/id\n"), "{warning}");
    assert_eq!(follow_cure(&world, &warning).stderr, "");
    assert_eq!(executed_body(&world, &world.pay(json!({ "home": {} }))), json!({ "home": {}, "locale": "en" }));
}

/// Drafts from OpenAPI used to drop `readOnly`, so the stored schema may not have it.
#[test]
fn a_minor_may_mark_a_property_with_a_default_as_read_only() {
    let world = World::on_sqlite();
    world.release(Spec::new("1.0.0", &member()));
    world.pay(NAME_ONLY).gets("executed");
    let marked = member_with("locale", json!({ "type": "string", "default": "en", "readOnly": true }));
    world.release(Spec::new("1.1.0", &marked).mapped("1.0.0", ""));
    world.release(Spec::new("2.0.0", &marked).mapped("1.1.0", ""));
    assert_eq!(executed_body(&world, &world.pay(NAME_ONLY).key("new")), json!({ "name": "A" }));
    world.pay(NAME_ONLY_RESPELLED).gets("replayed");
    world.pay(NAME_ONLY).major(2).gets("needs-reconciliation");
}

#[test]
fn a_patch_gains_no_field_on_its_way_up_a_drafted_step() {
    let world = World::on_sqlite();
    world.release(patch_release("1.0.0", &member()));
    let mut schema = member_with("suspended", json!({ "type": "boolean", "default": false }));
    for version in ["2.0.0", "3.0.0"] {
        world.file("schema.json", schema.to_string());
        let drafted =
            author(world.project.path(), &format!("release new . pay {version} --schema schema.json")).success();
        assert!(drafted.contains("It passes the checks"), "{drafted}");
        let manifest = fs::read_to_string(world.project.path().join(format!("releases/pay/{version}/release.toml")));
        assert!(!manifest.unwrap().contains("legacy_default"));
        schema["properties"].as_object_mut().unwrap().remove("locale");
    }
    apply(&world, "");
    assert_eq!(executed_body(&world, &patch(&world, "k", NAME_ONLY).major(1)), json!({ "name": "A" }));
    patch(&world, "k", NAME_ONLY).major(3).gets("replayed");
}

/// A step whose map gives old requests a field, as the checks used to demand.
fn releases_with_a_legacy_default() -> [Spec; 2] {
    let name_only = object(&[], json!({ "name": { "type": "string" } }));
    let added = r#"{ added = "/body/locale", legacy_default = "en" }"#;
    [patch_release("1.0.0", &name_only), patch_release("2.0.0", &member()).mapped("1.0.0", added)]
}

#[test]
fn a_folder_from_before_the_rule_publishes_to_a_new_ledger_and_fills_nothing() {
    let world = World::on_sqlite();
    let [first, second] = releases_with_a_legacy_default();
    let removed = r#"{ removed = "/body/locale", legacy_default = "en" }"#;
    let third = Spec { version: "3.0.0".into(), ..first.clone() }.mapped("2.0.0", removed);
    for spec in [first, second, third.tables("new_keys = \"upgrade-or-keep\"")] {
        world.release(spec);
    }
    assert_eq!(executed_body(&world, &patch(&world, "a", NAME_ONLY).major(1)), json!({ "name": "A" }));
    assert_eq!(
        executed_body(&world, &patch(&world, "b", WITH_LOCALE).major(2)),
        json!({ "name": "A", "locale": "en" })
    );
}

#[test]
fn an_older_major_is_not_upgraded_through_a_filling_release_in_silence() {
    let world = world_with_old_releases(&releases_with_a_legacy_default());
    world.release(patch_release("2.1.0", &member()).mapped("2.0.0", ""));
    assert_eq!(executed_body(&world, &patch(&world, "a", NAME_ONLY).major(1)), json!({ "name": "A", "locale": "en" }));
    let warning = apply(&world, "").stderr;
    insta::assert_snapshot!(warning, @r"
    warning: pay 2.0.0 still fills in defaults for fields that a PATCH leaves out: /body/locale
      Clients of major 1 are upgraded through it. To stop that for them, apply a release 1.1.0 that comes from 1.0.0, with the same schema and an empty `map`; `canonhost release new DIR pay 1.1.0 --from 1.0.0` drafts it. Clients of major 1 will then run the effect of 1.1.0 instead of that of 2.1.0, so check that it suits your tables.
    ");
    assert_eq!(follow_cure(&world, &warning).stderr, "");
    assert_eq!(executed_body(&world, &patch(&world, "b", NAME_ONLY).major(1)), json!({ "name": "A" }));
    patch(&world, "a", NAME_ONLY_RESPELLED).major(1).gets("replayed");
    patch(&world, "a", NAME_ONLY).major(2).gets("needs-reconciliation");
    patch(&world, "b", NAME_ONLY).major(2).gets("needs-reconciliation");
}

#[test]
fn removing_a_field_that_is_still_filled_asks_for_the_cure_first() {
    let world = world_with_old_releases(&[patch_release("1.0.0", &member())]);
    let removing = |from| {
        let schema = object(&[], json!({ "name": { "type": "string" } }));
        patch_release("2.0.0", &schema).mapped(from, r#"{ removed = "/body/locale" }"#).tables("new_keys = \"upgrade\"")
    };
    let refusal = world.publish(removing("1.0.0")).refusal(&["first publish a minor that comes from 1.0.0"]);
    assert!(!refusal.contains("legacy_default"), "{refusal}");
    world.release(patch_release("1.1.0", &member()).mapped("1.0.0", ""));
    world.release(removing("1.1.0"));
}
