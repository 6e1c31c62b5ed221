//! A release that a host cannot load affects only the requests that need it.

use canonhost::protocol::Digest;
use serde_json::Value;

use crate::requests::{TEN, first, payment};
use crate::support::project::Spec;
use crate::support::{Host, World, eventually};

crate::on_both_engines!(a_setting_from_a_newer_host_stops_only_its_release_and_its_descendants);

/// Lets a test damage what the ledger keeps from changing. The tests that do so run on SQLite.
const ALLOW_CHANGES: &str = "drop trigger if exists canonhost_definitions_never_change";
const SECOND_MAJOR: &str = "operation = 'pay' and version = '2.0.0'";

/// `pay` 2.0.0 is the release to damage. 3.0.0 descends from it, and clients of 1.0.0 never need it. Each major has a
/// record whose key is its number.
fn release_three_majors(world: &World) {
    world.release(first().operation("refund"));
    let incompatible = "[adapter]\nfrom = \"1.0.0\"\nincompatible = \"it is another kind of payment\"";
    let majors = [
        first(),
        Spec::new("2.0.0", &payment()).tables(incompatible),
        Spec::new("3.0.0", &payment()).mapped("2.0.0", ""),
    ];
    for (major, spec) in (1..).zip(majors) {
        world.release(spec);
        world.pay(TEN).key(&major.to_string()).major(major).gets("executed");
    }
}

/// Gives 2.0.0 a canonicalizer that is no component.
fn break_plugin(world: &World) {
    let sha256 = Digest::of("broken");
    world.database.script(&format!(
        "{ALLOW_CHANGES};
         insert into canonhost_plugins (sha256, name, version, role, size_bytes, uploaded_at_ms, component)
         values (x'{sha256}', 'broken', '1.0.0', 'canonicalizer', 6, 0, cast('broken' as blob));
         update canonhost_releases set canonicalizer = x'{sha256}' where {SECOND_MAJOR}"
    ));
}

fn unloaded_releases(host: &Host) -> String {
    let metrics = host.admin("GET", "/metrics").send().text();
    metrics.lines().find_map(|line| line.strip_prefix("canonhost_unloaded_releases ")).expect(&metrics).to_owned()
}

#[track_caller]
fn assert_only_later_majors_are_unavailable(world: &World, cause: &str) {
    for major in [2, 3] {
        let recorded = world.pay(TEN).key(&major.to_string()).major(major);
        recorded.gets("replayed");
        recorded.body(r#"{"amount":1e1}"#).gets("unavailable");
        recorded.key("new").gets("unavailable");
    }
    world.pay(r#"{"amount":1e1}"#).key("1").major(1).gets("replayed");
    world.pay(TEN).key("served").major(1).gets("executed");
    world.pay(TEN).target("/refund").gets("executed");
    world.pay(TEN).target("/nowhere").gets("route-unknown");
    assert_eq!(world.calls(), 5);

    assert_eq!(world.host.admin("GET", "/readyz").send().status, 200);
    assert_eq!(unloaded_releases(&world.host), "2");
    let log = world.host.log();
    assert!(log.lines().any(|line| line.contains("2.0.0") && line.contains(cause)), "{log}");
    let releases = world.host.cli("release list pay --json").json();
    let errors: Vec<_> = releases.as_array().unwrap().iter().map(|release| &release["load_error"]).collect();
    assert!(
        matches!(errors[..], [Value::Null, Value::String(error), Value::String(_)] if error.contains(cause)),
        "{releases}"
    );
}

#[test]
fn a_plugin_that_does_not_load_stops_only_its_releases_until_it_does() {
    let mut world = World::on_sqlite();
    release_three_majors(&world);
    break_plugin(&world);
    world.restart(&[]);
    assert_only_later_majors_are_unavailable(&world, "does not load");

    // The catalog's generation stays as it is, so the host has to try again by itself.
    world.database.script(&format!(
        "update canonhost_releases set canonicalizer = (select sha256 from canonhost_plugins where name = 'json')
         where {SECOND_MAJOR}"
    ));
    eventually("the host loads the releases", || (unloaded_releases(&world.host) == "0").then_some(()));
    world.pay(TEN).key("new").major(2).gets("executed");
}

fn a_setting_from_a_newer_host_stops_only_its_release_and_its_descendants(mut world: World) {
    release_three_majors(&world);
    let with_new_field = "'{\"from_the_future\":1,' || substr(terms, 2)";
    for change in [
        format!(
            "insert into canonhost.revisions (operation, version, revision, terms, published_at_ms)
             select operation, version, 2, {with_new_field}, published_at_ms from canonhost.revisions where {SECOND_MAJOR}"
        ),
        format!("update canonhost.releases set revision = 2 where {SECOND_MAJOR}"),
        "update canonhost.catalogue set generation = generation + 1".into(),
    ] {
        world.database.try_query(&change).unwrap();
    }
    world.pay(TEN).key("new").major(2).gets("unavailable");
    world.pay(TEN).key("2").major(2).gets("replayed");
    world.restart(&[]);
    assert_only_later_majors_are_unavailable(&world, "from_the_future");
}

#[test]
fn a_definition_from_a_newer_host_stops_only_its_release_and_its_descendants() {
    let mut world = World::on_sqlite();
    release_three_majors(&world);
    world.database.script(&format!(
        "{ALLOW_CHANGES};
         update canonhost_releases set definition = json_set(definition, '$.from_the_future', 1) where {SECOND_MAJOR}"
    ));
    world.restart(&[]);
    assert_only_later_majors_are_unavailable(&world, "from_the_future");
}

/// A 404 would tell the client that its request can never have executed.
#[test]
fn no_route_or_version_is_called_unknown_while_a_releases_route_cannot_be_read() {
    let mut world = World::on_sqlite();
    world.release(first());
    world.release(first().operation("refund"));
    world.database.script(&format!(
        "{ALLOW_CHANGES};
         update canonhost_releases set definition = json_set(definition, '$.route', json('[]')) where operation = 'refund'"
    ));
    world.restart(&[]);
    for request in [world.pay(TEN).target("/refund"), world.pay(TEN).target("/nowhere"), world.pay(TEN).major(9)] {
        request.gets("unavailable");
    }
    world.pay(TEN).gets("executed");
}

#[test]
fn activation_is_refused_while_a_live_host_cannot_load_the_release() {
    let world = World::on_sqlite();
    world.release(first());
    world.publish(Spec::new("2.0.0", &payment()).mapped("1.0.0", "")).success();
    let healthy_id = world.database.value("select id from canonhost.hosts");
    // The first host keeps the release that it has already loaded.
    break_plugin(&world);
    let mut affected = Host::start(&world.database);
    let affected_id = world.database.value(&format!("select id from canonhost.hosts where id <> '{healthy_id}'"));
    world.host.cli("release activate pay 2.0.0").refusal(&[&affected_id]);

    affected.signal(rustix::process::Signal::TERM);
    affected.process.wait().unwrap();
    world.host.cli("release activate pay 2.0.0").success();
}
