//! Retries across releases, and the commands that roll releases out and back.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::project::{LOG_CALL, Spec, object};
use crate::support::{Engine, Host, World, repository};

crate::on_both_engines!(
    an_order_replays_across_majors_in_the_clients_own_words,
    reading_comes_before_writing,
    apply_never_undoes_a_deactivation_or_a_retirement,
    a_paused_host_neither_refuses_wrongly_nor_runs_an_inactive_release,
    a_revision_changes_the_effect_and_no_fingerprint,
);

fn with(extra: Value) -> Value {
    let mut schema = object(&["n"], json!({ "n": { "type": "number" } }));
    schema["properties"].as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
    schema
}

fn old() -> Spec {
    Spec::new("1.0.0", &with(json!({})))
}

fn wrapping(version: &str, from: &str, default: bool) -> Spec {
    let schema = with(json!({ "wrap": { "type": "boolean", "default": default } }));
    Spec::new(version, &schema).mapped(from, &format!("{{ added = \"/body/wrap\", legacy_default = {default} }}"))
}

const PLAIN: &str = r#"{"n":1}"#;
const WRAPPED: &str = r#"{"n":1,"wrap":true}"#;

fn release_of(world: &World, key: &str) -> Value {
    world.host.cli(&format!("record show --scope alice pay {key} --json")).json()["release"].take()
}

fn an_order_replays_across_majors_in_the_clients_own_words(world: World) {
    let orders = repository().join("examples/orders");
    let setup = orders.join(world.database.either("setup.sqlite.sql", "setup.postgres.sql"));
    world.database.script(&std::fs::read_to_string(setup).unwrap());
    world.host.cli_with("apply", &[&orders]).success();
    let lines = json!([{ "sku": "A", "quantity": 1, "unit_price": 5 }]);
    let old = world.pay(json!({ "customer": "c", "currency": "EUR", "items": lines })).target("/orders");
    let new = |currency, gift_wrap| {
        old.major(2)
            .body(json!({ "customer": { "id": "c" }, "currency": currency, "lines": lines, "gift_wrap": gift_wrap }))
    };
    assert_eq!(old.gets("executed").json(), json!({ "id": 1 }));
    assert_eq!(new("eur", false).gets("replayed").json(), json!({ "order_id": 1 }));
    world.either_order(&old, &new("eur", false), "replayed");
    world.either_order(&old, &new("eur", true), "key-reused");
    world.either_order(&old, &new("gbp", false), "key-reused");
}

fn reading_comes_before_writing(world: World) {
    world.release(old());
    world.pay(PLAIN).gets("executed");
    world.publish(wrapping("1.1.0", "1.0.0", false)).success();
    world.pay(r#"{"n":1,"wrap":false}"#).gets("replayed");
    assert_eq!(world.pay(WRAPPED).gets("key-reused").json()["pointer"], "/body/wrap");
    world.pay(WRAPPED).key("new").gets("release-not-active");
    world.host.cli("release activate pay 1.1.0").success();
    world.pay(WRAPPED).key("new").gets("executed");
    world.pay(PLAIN).gets("replayed");
    assert_eq!([release_of(&world, "k"), release_of(&world, "new")], ["1.0.0", "1.1.0"]);
}

fn apply_never_undoes_a_deactivation_or_a_retirement(world: World) {
    world.release(old());
    world.release(wrapping("1.1.0", "1.0.0", false));
    world.pay(WRAPPED).gets("executed");
    world.host.cli("release deactivate pay 1.1.0").success();
    world.release(wrapping("2.0.0", "1.0.0", false));
    world.pay(WRAPPED).key("new").gets("request-invalid");
    world.pay(r#"{"wrap":true,"n":1}"#).gets("replayed");

    world.host.cli("release retire pay 1").success();
    assert_eq!(world.release(old()).trim(), "nothing is new");
    world.pay(PLAIN).key("new").gets("version-retired");
    world.pay(r#"{"wrap":true,"n":1}"#).gets("replayed");
    world.pay(PLAIN).key("new").major(2).gets("executed");
    world.host.cli("release activate pay 1.0.0").refusal(&["retired"]);
    world.publish(wrapping("1.2.0", "1.0.0", false)).refusal(&["retired"]);
}

fn a_paused_host_neither_refuses_wrongly_nor_runs_an_inactive_release(world: World) {
    world.release(old());
    let paused = Host::start(&world.database);
    let pause = || {
        // On SQLite a host that is stopped in mid-write would hold the file's one lock.
        let _quiet = (world.database.engine == Engine::Sqlite).then(|| world.database.hold("begin immediate"));
        paused.signal(Signal::STOP);
    };
    pause();
    world.release(wrapping("1.1.0", "1.0.0", false));
    world.release(old().operation("refund"));
    paused.signal(Signal::CONT);
    world.pay(WRAPPED).via(&paused).gets("executed");
    world.pay(PLAIN).via(&paused).target("/refund").gets("executed");

    pause();
    world.host.cli("release deactivate pay 1.1.0").success();
    paused.signal(Signal::CONT);
    world.pay(PLAIN).key("later").via(&paused).gets("executed");
    assert_eq!(release_of(&world, "later"), "1.0.0");
}

#[test]
fn activation_waits_for_every_live_host() {
    let world = World::on_sqlite();
    world
        .database
        .script("insert into canonhost_hosts (id, generation, seen_at_ms) values ('behind', 0, 9000000000000)");
    world.publish(old()).success();
    let mut activation = world
        .host
        .command()
        .args(["release", "activate", "pay", "1.0.0"])
        .stdout(std::process::Stdio::null())
        .spawn()
        .unwrap();
    for _ in 0..5 {
        assert_eq!(world.host.cli("release list --json").json()[0]["state"], "published");
    }
    assert!(activation.try_wait().unwrap().is_none());
    world.database.script("update canonhost_hosts set generation = 99 where id = 'behind'");
    assert!(activation.wait().unwrap().success());
    world.pay(PLAIN).gets("executed");
}

fn a_revision_changes_the_effect_and_no_fingerprint(world: World) {
    world.release(old());
    world.pay(PLAIN).gets("executed");
    let respelled = format!("-- A comment\r\n{}", LOG_CALL.replace("insert into", "INSERT\r\n  INTO"));
    assert_eq!(
        world.release(old().effect(&respelled).keys("# A comment\r\nretention = \"720h\"")).trim(),
        "nothing is new"
    );
    assert!(world.release(old().effect(&LOG_CALL.replace("201", "200"))).contains("revision 2"));
    assert_eq!(world.pay(r#"{"n":1.0}"#).gets("replayed").status, 201);
    assert_eq!(world.pay(PLAIN).key("new").gets("executed").status, 200);
    world.publish(Spec::new("1.0.0", &with(json!({ "x": {} })))).refusal(&["`schema`", "new version"]);
}

#[test]
fn a_dry_run_checks_everything_and_changes_nothing() {
    let world = World::on_sqlite();
    old().write(world.project.path());
    wrapping("1.1.0", "1.0.0", false).write(world.project.path());
    let said = world.host.cli_with("apply --dry-run", &[&world.project.path()]).success();
    assert_eq!(
        said,
        "would publish pay 1.0.0\nwould publish pay 1.1.0\nwould activate pay 1.0.0\nwould activate pay 1.1.0\n"
    );
    wrapping("1.2.0", "1.0.0", false).effect("select nothing").write(world.project.path());
    for command in ["apply --dry-run", "apply"] {
        world.host.cli_with(command, &[&world.project.path()]).refusal(&["pay 1.2.0"]);
    }
    world.pay(PLAIN).gets("route-unknown");
}

#[test]
fn branches_compare_through_their_fork_unless_their_defaults_disagree() {
    let world = World::on_sqlite();
    world.release(old());
    world.release(wrapping("1.1.0", "1.0.0", false));
    world.pay(PLAIN).gets("executed");
    world.release(wrapping("2.0.0", "1.0.0", false));
    world.release(wrapping("3.0.0", "1.0.0", true));
    world.pay(PLAIN).major(2).gets("replayed");
    world.pay(WRAPPED).major(2).gets("key-reused");
    world.pay(PLAIN).major(3).gets("needs-reconciliation");
    let tree = world.host.cli("release list").success();
    let rows: Vec<_> =
        tree.lines().skip(1).map(|row| row.split_whitespace().take(8).collect::<Vec<_>>().join(" ")).collect();
    assert!(
        rows[1].starts_with("├ 1.1.0 active 1 json@1.0.0 mapping@1.0.0 1 20") && rows[3].starts_with("└ 3.0.0"),
        "{tree}"
    );
}

#[test]
fn the_author_decides_about_requests_left_behind() {
    let world = World::on_sqlite();
    world.release(Spec::new("1.0.0", &with(json!({ "fax": { "type": "string" } }))));
    let removal = Spec { version: "2.0.0".into(), ..old() }.mapped("1.0.0", "{ removed = \"/body/fax\" }");
    world.publish(removal.clone()).refusal(&["new_keys", "\"fax\":"]);
    let fax = world.pay(r#"{"n":1,"fax":"x"}"#);
    for (policy, with_fax, without) in
        [("upgrade", None, "2.0.0"), ("upgrade-or-keep", Some("1.0.0"), "2.0.0"), ("keep", Some("1.0.0"), "1.0.0")]
    {
        world.release(removal.clone().tables(&format!("new_keys = \"{policy}\"")));
        world.pay(PLAIN).key(policy).gets("executed");
        assert_eq!(release_of(&world, policy), without);
        let key = format!("fax-{policy}");
        match with_fax {
            None => assert_eq!(fax.key(&key).gets("request-invalid").json()["pointer"], "/body/fax"),
            Some(release) => {
                assert_eq!((fax.key(&key).gets("executed").status, release_of(&world, &key)), (201, json!(release)))
            }
        }
    }
}

#[test]
fn a_route_means_the_major_that_was_first_active_on_it() {
    let world = World::on_sqlite();
    world.release(old());
    let renamed = Spec::new("2.0.0", &object(&["m"], json!({ "m": { "type": "number" } })));
    world.release(renamed.mapped("1.0.0", r#"{ moved = "/body/n", to = "/body/m" }"#));
    let by_path =
        Spec { schema: Some(json!({ "type": "object", "properties": {} })), version: "3.0.0".into(), ..old() };
    let entries = r#"{ retyped = "/body/m", as = "string" }, { moved = "/body/m", to = "/path/m" }"#;
    world.release(by_path.route("POST /v3/pay/{m}").mapped("2.0.0", entries));
    world.pay(PLAIN).gets("executed");
    world.pay(r#"{"m":1}"#).key("new").gets("request-invalid");
    world.pay("{}").target("/v3/pay/1").gets("replayed");
    world.pay("{}").target("/v3/pay/01").gets("needs-reconciliation");
    world.pay("{}").target("/v3/pay/1").major(1).gets("version-unknown");
}

#[test]
fn a_parameters_legacy_default_is_its_default_from_then_on() {
    let world = World::on_sqlite();
    world.release(old());
    world.pay(PLAIN).gets("executed");
    let spec = |version: &str| Spec { version: version.into(), ..old() }.keys("query = [\"mode\"]");
    world.release(spec("1.1.0").mapped("1.0.0", r#"{ added = "/query/mode", legacy_default = "live" }"#));
    world.release(spec("1.2.0").mapped("1.1.0", ""));
    world.pay(PLAIN).target("/pay?mode=live").gets("replayed");
    world.pay(PLAIN).target("/pay?mode=test").gets("key-reused");
    world.either_order(&world.pay(PLAIN), &world.pay(PLAIN).target("/pay?mode=live"), "replayed");
}

#[test]
fn a_missing_fact_is_reported_without_executing_again() {
    let world = World::on_sqlite();
    world.release(old());
    world.pay(PLAIN).gets("executed");
    let response = "[response]\nversion = 2\nmap = [{ added = \"/body/fee\" }]";
    let effect = LOG_CALL.replace("'id', id", "'id', id, 'fee', 3");
    world.release(Spec { version: "2.0.0".into(), ..old() }.effect(&effect).mapped("1.0.0", "").tables(response));
    assert!(world.pay(PLAIN).major(2).gets("representation-unavailable").text().contains("The mutation stands"));
    assert_eq!(world.pay(PLAIN).key("new").gets("executed").json(), json!({ "id": 2 }));
    assert_eq!(world.pay(PLAIN).key("new").major(2).gets("replayed").json(), json!({ "id": 2, "fee": 3 }));
}

#[test]
fn a_form_client_and_a_json_client_share_a_key() {
    let world = World::on_sqlite();
    let item = object(&["sku"], json!({ "sku": { "type": "string" }, "count": { "type": "integer", "default": 1 } }));
    let schema = with(json!({ "items": { "type": "array", "items": item } }));
    world.release(Spec::new("1.0.0", &schema).canonicalizer("form@1.0.0"));
    world.publish(Spec::new("1.1.0", &schema).mapped("1.0.0", "")).refusal(&["only a major"]);
    world.release(Spec::new("2.0.0", &schema).mapped("1.0.0", ""));
    let form = world.pay("items[0][sku]=007&n=1.50").header("content-type", "application/x-www-form-urlencoded");
    world.either_order(&form, &world.pay(r#"{"n":1.5,"items":[{"sku":"007"}]}"#).major(2), "replayed");
    world.either_order(&form, &world.pay(r#"{"n":1.5,"items":[{"sku":"7"}]}"#).major(2), "key-reused");
}
