//! Repairing a faulty release with `replaces`.

use serde_json::{Value, json};

use crate::on_both_engines;
use crate::support::project::{Spec, object};
use crate::support::{Printed, World, canonhost};

on_both_engines!(
    a_wrong_map_is_repaired_and_its_records_replay,
    a_wrong_default_is_repaired_with_all_that_came_from_it
);

fn number(name: &str) -> Value {
    object(&[name], json!({ name: { "type": "number" } }))
}

fn replacing(spec: Spec, faulty: &str) -> Spec {
    spec.keys(&format!("replaces = \"{faulty}\""))
}

fn in_cents(version: &str, by: u32) -> Spec {
    let map = format!(r#"{{ scaled = "/body/amount", by = {by} }}, {{ moved = "/body/amount", to = "/body/cents" }}"#);
    let response = format!("[response]\nversion = 2\nmap = [{{ moved = \"/body/id\", to = \"/body/id{by}\" }}]");
    let effect = crate::support::project::LOG_CALL.replace("'id'", &format!("'id{by}'"));
    Spec::new(version, &number("cents")).effect(&effect).mapped("1.0.0", &map).tables(&response)
}

fn last_request(world: &World) -> Value {
    world.database.try_query("select request from calls order by id desc").unwrap()[0][0].parse().unwrap()
}

fn apply(world: &World) -> Printed {
    world.host.cli_with("apply", &[&world.project.path()])
}

fn a_wrong_map_is_repaired_and_its_records_replay(mut world: World) {
    world.release(Spec::new("1.0.0", &number("amount")));
    world.pay(r#"{"amount":5}"#).key("before").gets("executed");
    world.release(in_cents("2.0.0", 10));
    let old = world.pay(r#"{"amount":5}"#).key("old").gets("executed");
    let new = world.pay(r#"{"cents":50}"#).major(2).key("new").gets("executed");

    let printed = world.release(replacing(in_cents("2.0.1", 100), "2.0.0"));
    assert!(printed.contains("activated pay 2.0.1") && printed.contains("stopped pay 2.0.0 for good"), "{printed}");
    world.restart(&[]);
    assert_eq!(apply(&world).success().trim(), "nothing is new");
    let (v1, v2) = (|body: &str| world.pay(body), |body: &str| world.pay(body).major(2));
    v1(r#"{"amount":5}"#).gets("executed");
    assert_eq!(last_request(&world), json!({ "body": { "cents": 500 } }));
    assert_eq!(v2(r#"{"cents":500}"#).gets("replayed").json(), json!({ "id100": 4 }));
    v2(r#"{"cents":50}"#).gets("key-reused");
    v2(r#"{"cents":500}"#).key("before").gets("replayed");

    // Each record of the faulty release is still read by its own reader, and shown as it first was.
    for body in [r#"{"amount":5}"#, r#"{ "amount": 5.0 }"#] {
        assert_eq!(v1(body).key("old").gets("replayed").body, old.body);
    }
    assert_eq!(v2(r#"{ "cents": 50 }"#).key("new").gets("replayed").body, new.body);
    v1(r#"{"amount":6}"#).key("old").gets("key-reused");
    v2(r#"{"cents":51}"#).key("new").gets("key-reused");
    for retry in [v2(r#"{"cents":50}"#).key("old"), v2(r#"{"cents":500}"#).key("old"), v1(r#"{"amount":5}"#).key("new")]
    {
        assert!(retry.gets("needs-reconciliation").text().contains("replaced"));
    }
    assert_eq!(world.calls(), 4);
    world.host.cli("release activate pay 2.0.0").refusal(&["replaced by 2.0.1"]);
    assert!(world.host.cli("release list").success().contains("replaced by 2.0.1"));
}

fn with_capture(version: &str, default: bool) -> Spec {
    Spec::new(version, &object(&[], json!({ "capture": { "type": "boolean", "default": default } })))
}

fn a_wrong_default_is_repaired_with_all_that_came_from_it(world: World) {
    world.release(with_capture("1.0.0", false));
    world.pay("{}").key("first").gets("executed");
    world.release(with_capture("2.0.0", false).mapped("1.0.0", ""));
    world.pay("{}").key("upgraded").gets("executed");

    replacing(with_capture("1.0.1", true), "1.0.0").write(world.project.path());
    apply(&world).refusal(&["would leave major 2 with no release", "release retire pay 2"]);
    world.pay("{}").major(2).key("meanwhile").gets("executed");
    world.release(with_capture("2.0.1", true).mapped("1.0.1", ""));
    for major in [1, 2] {
        world.pay("{}").major(major).key(&format!("after-{major}")).gets("executed");
        assert_eq!(last_request(&world), json!({ "body": { "capture": true } }));
    }
    for key in ["first", "upgraded"] {
        world.pay("{ }").key(key).gets("replayed");
        // Its client may well have meant this all along.
        world.pay(r#"{"capture":true}"#).key(key).gets("needs-reconciliation");
        world.pay("{ }").major(2).key(key).gets("needs-reconciliation");
        world.pay("{").key(key).gets("request-invalid");
    }
    world.publish(with_capture("2.1.0", false).mapped("2.0.0", "")).refusal(&["2.0.0, which 1.0.1 has replaced"]);

    // The project, with its faulty releases, also passes where none of them was ever published.
    let checked = Printed::by(canonhost().args(["release", "check"]).arg(world.project.path())).success();
    assert!(checked.contains("pay 2.0.1 passes"), "{checked}");
    let draft =
        |version| Printed::by(canonhost().args(["release", "new"]).arg(world.project.path()).args(["pay", version]));
    assert!(draft("3.0.0").success().contains("It passes the checks"));
    let fresh = World::on_sqlite();
    fresh.host.cli_with("apply", &[&world.project.path()]).success();
    fresh.pay("{}").gets("executed");
    assert_eq!(last_request(&fresh), json!({ "body": { "capture": true } }));
}

#[test]
fn a_replacement_that_breaks_a_rule_is_refused() {
    let world = World::on_sqlite();
    world.release(Spec::new("1.0.0", &number("amount")));
    world.release(in_cents("2.0.0", 10));
    let repair = || in_cents("2.0.1", 100);
    let refusals = [
        replacing(repair(), "2.0.0"),
        replacing(repair(), "1.0.0"),
        replacing(in_cents("2.0.2", 100), "2.0.1"),
        replacing(repair(), "2.0.0").route("POST /v2/pay"),
        replacing(Spec::new("2.0.1", &number("cents")), "2.0.0"),
        replacing(Spec::new("2.0.1", &number("cents")), "2.0.0").mapped("2.0.0", ""),
        repair(),
    ];
    insta::assert_snapshot!(refusals.map(|spec| world.publish(spec).refusal(&["is refused"])).join("\n"));
}
