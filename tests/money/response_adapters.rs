//! `[response]` with an adapter of one's own.

use serde_json::{Value, json};

use crate::gallery::guests::Guest;
use crate::on_both_engines;
use crate::support::project::Spec;
use crate::support::{Engine, Host, Request, World, repository};

const CUSTOM: &str = r#"{ custom = ["/body/old"], to = ["/body/new"] }"#;
/// The text on which the gallery's adapter misbehaves.
const RARE: &str = "a rare value";

on_both_engines!(an_adapter_shows_outcomes_in_both_directions_on_every_host);

/// A release that takes any body, and answers with it.
fn echo(world: &World, version: &str) -> Spec {
    let body = world.database.either("request -> '$.body'", "request -> 'body'");
    let effect = format!("insert into calls (request) values ($1) returning 201 as status, {body} as body;");
    Spec::new(version, &json!({ "type": "object" })).effect(&effect)
}

fn second_major(world: &World, response: &str) -> Spec {
    echo(world, "2.0.0").mapped("1.0.0", "").tables(&format!("[response]\nversion = 2\n{response}"))
}

fn quirky(entries: &str, quirk: &str) -> String {
    format!("plugin = 'quirky-mapping@1.0.0'\nmap = [{entries}]\noptions.quirk = '{quirk}'")
}

fn answered_with(world: &World, key: &str, outcome: Value, major: u64) -> Request {
    world.pay(outcome).key(key).major(major)
}

fn an_adapter_shows_outcomes_in_both_directions_on_every_host(mut world: World) {
    let Some(_) = Guest::Adapter.upload(&world) else { return };
    world.release(echo(&world, "1.0.0"));
    let stored_as_old = json!({ "old": "a", "total": "10.5" });
    answered_with(&world, "before", stored_as_old.clone(), 1).gets("executed");
    let entries = format!(
        r#"{{ decimal = "/body/total", places = 2 }}, {CUSTOM}, {{ added = "/body/fee", legacy_default = 0 }}"#
    );
    world.release(second_major(&world, &quirky(&entries, "none")));

    let shown = answered_with(&world, "before", stored_as_old, 2).gets("replayed").json();
    assert_eq!(shown, json!({ "new": "a", "total": 1050, "fee": 0 }));
    // So large an outcome needs more fuel than a request's own thread has.
    let long = "b".repeat(400_000);
    let upgraded = answered_with(&world, "after", json!({ "new": long, "total": 700, "fee": 30 }), 1);
    let expected = json!({ "old": long, "total": "7.00" });
    assert_eq!(upgraded.gets("executed").json(), expected);
    let other = (world.database.engine == Engine::Postgres).then(|| Host::start(&world.database));
    if other.is_none() {
        world.restart(&[]);
    }
    assert_eq!(upgraded.via(other.as_ref().unwrap_or(&world.host)).gets("replayed").json(), expected);
}

#[test]
fn an_adapter_that_misbehaves_costs_only_the_answer() {
    let Some(world) = Guest::Adapter.world() else { return };
    for (quirk, cause) in [("alters-a-rare-note", "departs from its declaration at /body/note"), ("eats-memory", "MiB")]
    {
        world.release(echo(&world, "1.0.0").operation(quirk));
        world.release(second_major(&world, &quirky(CUSTOM, quirk)).operation(quirk));
        let outcome = json!({ "new": 1, "note": RARE });
        let (request, calls) =
            (answered_with(&world, "k", outcome.clone(), 1).target(&format!("/{quirk}")), world.calls());
        for _ in 0..2 {
            assert!(request.gets("plugin-failed").text().contains("The mutation stands"));
        }
        assert_eq!(request.major(2).gets("replayed").json(), outcome);
        assert_eq!(world.calls(), calls + 1);
        assert!(world.host.log().contains(cause), "{}", world.host.log());
    }
}

/// The example's adapter was written for requests, and carries its own declaration.
#[test]
fn an_adapter_with_its_own_declaration_needs_no_map_and_is_never_skipped() {
    let mut world = World::on_sqlite();
    let plugin = repository().join("examples/ingress/plugins").read_dir().unwrap().next().unwrap().unwrap().path();
    let uploaded = world.host.cli_with("plugin upload", &[&plugin]).success();
    let id = uploaded.split_whitespace().find(|word| word.contains('@')).unwrap();
    world.release(echo(&world, "1.0.0"));
    let response = format!("plugin = '{id}'\n");
    world.publish(second_major(&world, &format!("{response}map = [{CUSTOM}]"))).refusal(&["its own declaration"]);
    world.release(second_major(&world, &response));

    let backend = |port: Value| json!({ "defaultBackend": { "service": { "name": "web", "port": port } } });
    let shown = answered_with(&world, "k", backend(json!({ "number": 80 })), 1).gets("executed").json();
    assert_eq!(shown, json!({ "backend": { "serviceName": "web", "servicePort": 80 } }));
    answered_with(&world, "both", backend(json!({ "number": 80, "name": "http" })), 1)
        .gets("representation-unavailable");

    let name = id.split_once('@').unwrap().0;
    world.database.script(&format!(
        "drop trigger canonhost_plugins_never_change; update canonhost_plugins set name = 'lost' where name = '{name}'"
    ));
    world.restart(&[]);
    answered_with(&world, "k", backend(json!({ "number": 80 })), 1).gets("unavailable");
}

#[test]
fn publishing_refuses_a_response_that_no_adapter_could_keep_to() {
    let Some(world) = Guest::Adapter.world() else { return };
    world.release(echo(&world, "1.0.0"));
    let between = format!("{CUSTOM}, {{ added = '/body/fee' }}, {{ custom = ['/body/a'], to = ['/body/b'] }}");
    for (response, cause) in [
        (format!("map = [{CUSTOM}]"), "needs an adapter of your own"),
        (format!("plugin = 'mapping@1.1.0'\nmap = [{CUSTOM}]"), "needs an adapter of your own"),
        ("plugin = 'json@1.0.0'".into(), "is a canonicalizer"),
        ("plugin = 'absent@1.0.0'".into(), "is unknown"),
        ("options.quirk = 'none'".into(), "name it in `plugin`"),
        (quirky(&between, "none"), "only the host may drop a fact"),
    ] {
        world.publish(second_major(&world, &response)).refusal(&[cause]);
    }
}
