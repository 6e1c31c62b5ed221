//! Maps that are refused although the stock adapter would carry them out faithfully.

use insta::assert_snapshot;
use serde_json::{Value, json};

use super::refusal_of_step;
use crate::support::World;
use crate::support::project::{Spec, object};

#[track_caller]
fn refusal(old: Value, version: &str, new: Value, entries: &str, pointer: &str) -> String {
    let (old, new) = (Spec::new("1.0.0", &object(&[], old)), Spec::new(version, &object(&[], new)));
    refusal_of_step(&World::on_sqlite(), old, new.mapped("1.0.0", entries), pointer)
}

#[test]
fn a_field_that_goes_undeclared_is_refused() {
    assert_snapshot!(refusal(json!({ "note": { "type": "string" } }), "2.0.0", json!({}), "", "/body/note"));
}

#[test]
fn a_field_that_goes_undeclared_inside_an_array_is_refused() {
    let items = |fields| json!({ "items": { "type": "array", "items": object(&[], fields) } });
    let (old, new) = (items(json!({ "colour": { "type": "string" } })), items(json!({})));
    assert_snapshot!(refusal(old, "2.0.0", new, "", "/body/items/*/colour"));
}

#[test]
fn a_table_that_merges_two_values_is_refused() {
    let (old, new) =
        (json!({ "speed": { "enum": ["express", "overnight"] } }), json!({ "speed": { "enum": ["fast"] } }));
    let entries = r#"{ values = "/body/speed", pairs = [["express", "fast"], ["overnight", "fast"]] }"#;
    let refusal = refusal(old, "2.0.0", new, entries, "/body/speed");
    // The rest quotes the manifest under its temporary path.
    assert_snapshot!(refusal[refusal.find("release.toml:").unwrap()..].lines().next().unwrap());
}

#[test]
fn a_minor_release_that_changes_a_default_is_refused() {
    let insured = |default| json!({ "insured": { "type": "boolean", "default": default } });
    assert_snapshot!(refusal(insured(false), "1.1.0", insured(true), "", "/body/insured"));
}

#[test]
fn a_minor_release_that_changes_a_unit_is_refused() {
    let amount = json!({ "amount": { "type": "number" } });
    let entries = r#"{ scaled = "/body/amount", by = 0.01 }"#;
    assert_snapshot!(refusal(amount.clone(), "1.1.0", amount, entries, "/body/amount"));
}
