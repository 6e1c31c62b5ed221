//! Canonicalizers that are refused, that fail on one request, or that replace another.

use insta::assert_snapshot;
use serde_json::{Value, json};

use super::RARE;
use super::guests::Guest;
use crate::support::project::{Spec, object};

fn plain(version: &str) -> Spec {
    Spec::new(version, &object(&[], json!({ "note": { "type": "string" } })))
}

fn quirky(version: &str, quirk: &str) -> Spec {
    with_quirk(plain(version), quirk)
}

pub fn with_quirk(spec: Spec, quirk: &str) -> Spec {
    spec.canonicalizer("quirky-json@1.0.0").tables(&format!("[canonicalizer_options]\nquirk = \"{quirk}\""))
}

fn refusal(quirk: &str, naming: &str) -> Option<String> {
    Some(Guest::Canonicalizer.world()?.publish(quirky("1.0.0", quirk)).refusal(&[naming]))
}

#[test]
fn ignoring_a_field_is_refused() {
    let Some(refusal) = refusal("ignores-note", "/body/note") else { return };
    assert_snapshot!(refusal);
}

#[test]
fn changing_its_own_output_is_refused() {
    let Some(refusal) = refusal("lengthens-note", "/body/note") else { return };
    assert_snapshot!(refusal);
}

#[test]
fn writing_what_is_not_json_is_refused() {
    let Some(refusal) = refusal("writes-no-json", "not JSON") else { return };
    assert_snapshot!(refusal);
}

/// Gives the cause that the operator is told.
fn failure_on_one_request(quirk: &str) -> Option<String> {
    let world = Guest::Canonicalizer.world()?;
    let rare = world.pay(json!({ "note": RARE }));
    world.release(plain("1.0.0"));
    let first = rare.key("earlier").gets("executed");
    world.release(quirky("1.1.0", quirk).mapped("1.0.0", ""));

    let problem = rare.gets("plugin-failed");
    assert!(!problem.text().contains("quirky-json"), "the client is told too much: {}", problem.text());
    assert_eq!((world.calls(), world.database.count("canonhost.records")), (1, 1));
    world.pay(json!({ "note": "common" })).gets("executed");
    assert_eq!(rare.key("earlier").gets("replayed").body, first.body);

    let log = world.host.log();
    let cause = &log[log.find("quirky-json@1.0.0 failed").unwrap()..];
    cause.split(['"', '\\']).next().map(str::to_owned)
}

#[test]
fn looping_fails_only_that_request() {
    let Some(cause) = failure_on_one_request("loops") else { return };
    assert_snapshot!(cause);
}

#[test]
fn trapping_fails_only_that_request() {
    let Some(cause) = failure_on_one_request("traps") else { return };
    assert_snapshot!(cause);
}

#[test]
fn eating_memory_fails_only_that_request() {
    let Some(cause) = failure_on_one_request("eats-memory") else { return };
    assert_snapshot!(cause);
}

#[test]
fn after_an_upgrade_old_records_verify_with_the_old_component_and_new_ones_pin_the_new() {
    let Some(mut world) = Guest::Canonicalizer.world() else { return };
    world.release(plain("1.0.0"));
    world.pay(r#"{"note":"a"}"#).key("before").gets("executed");
    // It gives every request another digest than the stock one does.
    world.release(quirky("1.1.0", "ends-with-a-line-feed").mapped("1.0.0", ""));
    world.pay(r#"{"note":"a"}"#).key("after").gets("executed");
    world.restart(&[]);

    let [before, after]: [Value; 2] = ["before", "after"].map(|key| {
        world.pay(r#"{ "note": "\u0061" }"#).key(key).gets("replayed");
        world.pay(r#"{"note":"b"}"#).key(key).gets("key-reused");
        world.host.cli(&format!("record show --scope alice pay {key} --json")).json()
    });
    assert_eq!([&before["release"], &before["canonicalizer"]["name"]], ["1.0.0", "json"]);
    assert_eq!([&after["release"], &after["canonicalizer"]["name"]], ["1.1.0", "quirky-json"]);
    assert_ne!(before["digest"], after["digest"]);
    assert_eq!(world.calls(), 2);
}
