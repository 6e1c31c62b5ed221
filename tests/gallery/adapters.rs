//! Adapters that lose information or depart from their declaration.

use insta::assert_snapshot;
use serde_json::{Value, json};

use super::guests::Guest;
use super::{RARE, quirky_step, refusal_of_step};
use crate::support::World;
use crate::support::project::{Spec, object};

const RENAMED: &str = r#"{ custom = ["/body/old"], to = ["/body/new"] }"#;

/// Two releases with the same fields, between which the declaration says that nothing changes.
fn unchanged(schema: &Value, quirk: &str) -> (Spec, Spec) {
    (Spec::new("1.0.0", schema), quirky_step(Spec::new("2.0.0", schema), "1.0.0", "", quirk))
}

/// Two releases between which a `custom` entry turns `old` into `new`.
fn renamed(old: Value, new: Value, quirk: &str) -> (Spec, Spec) {
    let (old, new) = (object(&["old"], json!({ "old": old })), object(&["new"], json!({ "new": new })));
    (Spec::new("1.0.0", &old), quirky_step(Spec::new("2.0.0", &new), "1.0.0", RENAMED, quirk))
}

fn noted() -> Value {
    object(&[], json!({ "note": { "type": "string" } }))
}

fn refusal((old, new): (Spec, Spec), pointer: &str) -> Option<String> {
    Some(refusal_of_step(&Guest::Adapter.world()?, old, new, pointer))
}

fn released((old, new): (Spec, Spec)) -> Option<World> {
    let world = Guest::Adapter.world()?;
    world.release(old);
    world.release(new);
    Some(world)
}

#[test]
fn dropping_a_field_is_refused() {
    let Some(refusal) = refusal(unchanged(&noted(), "drops-note"), "/body/note") else { return };
    assert_snapshot!(refusal);
}

#[test]
fn dropping_a_field_inside_an_array_is_refused() {
    let item = object(&[], json!({ "colour": { "type": "string" } }));
    let schema = object(&[], json!({ "items": { "type": "array", "items": item } }));
    let Some(refusal) = refusal(unchanged(&schema, "drops-each-colour"), "/body/items/0/colour") else { return };
    assert_snapshot!(refusal);
}

#[test]
fn swapping_two_fields_is_refused_though_it_is_reversible() {
    let schema = object(&["payer", "payee"], json!({ "payer": { "type": "string" }, "payee": { "type": "string" } }));
    let Some(refusal) = refusal(unchanged(&schema, "swaps-accounts"), "/body/payee") else { return };
    assert_snapshot!(refusal);
}

#[test]
fn merging_two_values_is_refused() {
    let (old, new) = (json!({ "enum": ["ground", "express", "overnight"] }), json!({ "enum": ["ground", "express"] }));
    let Some(refusal) = refusal(renamed(old, new, "merges-values"), "/body/old") else { return };
    assert_snapshot!(refusal);
}

#[test]
fn rounding_is_refused() {
    let amount = json!({ "type": "integer", "minimum": 0, "maximum": 1_000_000 });
    let Some(refusal) = refusal(renamed(amount.clone(), amount, "rounds"), "/body/old") else { return };
    assert_snapshot!(refusal);
}

#[test]
fn a_loss_at_one_rare_value_is_caught_when_that_request_comes() {
    let text = json!({ "type": "string" });
    let Some(world) = released(renamed(text.clone(), text, "loses-a-rare-value")) else { return };
    let rare = world.pay(json!({ "old": RARE })).major(1);
    let problem = rare.gets("request-invalid").json();
    assert_eq!(problem["pointer"], "/body/old");
    assert_snapshot!(problem["detail"].as_str().unwrap());
    assert_eq!(world.calls(), 0);

    // This is what the adapter makes of the rare request, which must not pass for it.
    world.pay(json!({ "new": "common" })).major(2).gets("executed");
    rare.gets("key-reused");
    world.pay(json!({ "old": "common" })).major(1).gets("replayed");
}

#[test]
fn failing_or_departing_at_one_rare_value_gives_no_verdict() {
    for (quirk, cause) in [("alters-a-rare-note", "departs from its declaration at /body/note"), ("traps", "failed")] {
        let Some(world) = released(unchanged(&noted(), quirk)) else { return };
        let (rare, common) = (world.pay(json!({ "note": RARE })), world.pay(json!({ "note": "common" })));
        rare.major(1).gets("plugin-failed");
        assert!(world.host.log().contains(&format!("quirky-mapping@1.0.0 {cause}")));
        common.major(1).gets("executed");
        rare.major(1).gets("plugin-failed");
        common.major(2).gets("replayed");
        assert_eq!(world.calls(), 1);
    }
}
