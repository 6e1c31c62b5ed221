//! Canonicalizers that merge requests, with and without a declaration.

use insta::assert_snapshot;
use serde_json::{Value, json};

use super::RARE;
use super::canonicalizers::with_quirk;
use super::guests::Guest;
use crate::support::project::{Spec, object};
use crate::support::{Request, World};

const FORM: &str = "application/x-www-form-urlencoded";

/// Each mistake, the pointer that declares it, and two values of its field that it merges.
fn mistakes() -> [(&'static str, &'static str, [Value; 2]); 10] {
    let number = |text: &str| text.parse::<Value>().unwrap();
    [
        ("uses-a-float", "/body/amount", [number("9007199254740993"), number("9007199254740992")]),
        ("rounds", "/body/amount", [number("1.004"), number("1")]),
        ("lower-cases", "/body/id", [json!("cus_Ab"), json!("cus_ab")]),
        ("truncates", "/body/id", [json!("a".repeat(33)), json!("a".repeat(32))]),
        ("trims", "/body/id", [json!("a "), json!("a")]),
        ("drops-non-ascii", "/body/id", [json!("Zoë"), json!("Zo")]),
        ("drops-nulls", "/body/coupon", [json!({ "coupon": null }), json!({})]),
        ("sorts", "/body/stops", [json!(["b", "a"]), json!(["a", "b"])]),
        ("deduplicates", "/body/stops", [json!(["a", "a"]), json!(["a"])]),
        ("lower-cases-keys", "/body/labels/*", [json!({ "labels": { "A": "a" } }), json!({ "labels": { "a": "a" } })]),
    ]
}

fn order(operation: &str, quirk: &str) -> Spec {
    let text = json!({ "type": "string" });
    let properties = json!({
        "amount": { "type": "number" },
        "coupon": { "type": ["integer", "null"] },
        "id": text,
        "labels": { "type": "object", "additionalProperties": text },
        "note": text,
        "stops": { "type": "array", "items": text },
    });
    with_quirk(Spec::new("1.0.0", &object(&[], properties)).operation(operation), quirk)
}

/// An object is the body itself, and any other value goes into the pointer's field.
fn request(world: &World, operation: &str, pointer: &str, value: &Value) -> Request {
    let mut body = if value.is_object() { value.clone() } else { json!({ &pointer["/body/".len()..]: value }) };
    body["note"] = RARE.into();
    world.pay(body).target(&format!("/{operation}"))
}

#[test]
fn each_honest_mistake_is_refused_with_the_line_that_would_declare_it() {
    let Some(world) = Guest::Canonicalizer.world() else { return };
    let refusal = |(mistake, pointer, _)| {
        world.publish(order("pay", mistake)).refusal(&[&format!("normalizes = [\"{pointer}\"]"), "one fingerprint"])
    };
    assert_snapshot!(mistakes().map(refusal)[2]);
    world.publish(order("pay", "form:trims")).refusal(&["normalizes = [\"/body/id\"]"]);
}

#[test]
fn a_mistake_that_the_trial_misses_fails_its_request_and_gives_no_false_replay() {
    let Some(world) = Guest::Canonicalizer.world() else { return };
    for (mistake, ..) in mistakes() {
        order(mistake, &format!("rarely-{mistake}")).write(world.project.path());
    }
    world.release(order("pay", "form:rarely-lower-cases"));
    for (mistake, pointer, [changed, kept]) in mistakes() {
        let [changed, kept] = [changed, kept].map(|value| request(&world, mistake, pointer, &value));
        changed.gets("plugin-failed");
        kept.gets("executed");
        changed.gets("plugin-failed");
        assert!(
            world.host.log().contains(&format!("changes {pointer}, which `normalizes` does not list")),
            "{mistake}"
        );
    }
    let form = |id: &str| world.pay(format!("note=a+rare+value&id={id}")).header("content-type", FORM);
    form("ab").gets("executed");
    form("Ab").gets("plugin-failed");
    assert_eq!(world.calls(), mistakes().len() + 1);
    assert!(!world.host.log().contains("cus_Ab"));
}

#[test]
fn a_declared_merge_is_shown_and_replays() {
    let Some(world) = Guest::Canonicalizer.world() else { return };
    let printed = world.release(order("pay", "lower-cases").keys(r#"normalizes = ["/body/id", "/body/stops"]"#));
    assert_snapshot!(printed);
    world.either_order(&world.pay(json!({ "id": "Ab" })), &world.pay(json!({ "id": "aB" })), "replayed");
    world.either_order(&world.pay(json!({ "note": "Ab" })), &world.pay(json!({ "note": "aB" })), "key-reused");
    // Nothing has tried the plugin on any other type.
    world.pay("{}").header("content-type", "text/plain").gets("media-type-unsupported");

    for (pointer, cause) in [("/body", "any change"), ("/body/*", "any change"), ("/body/ib", "not in the schema")] {
        world.publish(order("other", "lower-cases").keys(&format!("normalizes = [\"{pointer}\"]"))).refusal(&[cause]);
    }
}

#[test]
fn a_revision_declares_what_the_trial_missed_and_cannot_withdraw_what_it_finds() {
    let Some(mut world) = Guest::Canonicalizer.world() else { return };
    let (spec, declared) = (order("pay", "rarely-lower-cases"), r#"normalizes = ["/body/id"]"#);
    let rare = |world: &World| world.pay(json!({ "id": "Ab", "note": RARE }));
    world.release(spec.clone());
    assert_eq!(world.release(spec.clone()).trim(), "nothing is new");
    rare(&world).gets("plugin-failed");
    assert!(world.release(spec.keys(declared)).contains("revised pay 1.0.0 (revision 2)"));
    rare(&world).gets("executed");

    world.release(order("other", "lower-cases").keys(declared));
    world.publish(order("other", "lower-cases")).refusal(&[declared]);

    // A release that was published before there were declarations has none.
    world.database.script("update canonhost_revisions set terms = json_remove(terms, '$.normalizes')");
    world.restart(&[]);
    let undeclared = world.pay(json!({ "id": "Ab" })).target("/other");
    undeclared.gets("executed");
    assert_eq!(world.publish(order("other", "lower-cases")).success().trim(), "nothing is new");
    assert!(world.publish(order("other", "lower-cases").keys(declared)).success().contains("it normalizes /body/id"));
}

fn raw_case(one: &str, other: &str, same: bool) -> Value {
    let raw = |text| json!({ "media_type": "text/x-fields", "raw": text });
    json!({ "one": raw(one), "other": raw(other), "same": same })
}

#[test]
fn another_format_needs_raw_cases_that_differ_in_every_field() {
    let Some(world) = Guest::Canonicalizer.world() else { return };
    let properties =
        json!({ "amount": { "type": "string" }, "currency": { "enum": ["EUR", "JPY"], "default": "EUR" } });
    let apply = |quirk: &str, cases: &[&Value]| {
        let spec = with_quirk(Spec::new("1.0.0", &object(&["amount"], properties.clone())), quirk);
        Spec { cases: Some(json!(cases)), ..spec }.write(world.project.path());
        world.host.cli_with("apply", &[&world.project.path()])
    };
    let amount = raw_case("amount is 1", "amount is 2", false);
    let currency = raw_case("amount is 1\ncurrency is JPY", "amount is 1\ncurrency is EUR", false);
    let spelling = raw_case("amount is 1\ncurrency is JPY", "currency is JPY\namount is 1", true);

    assert_snapshot!(apply("lines:forgets-currency", &[]).refusal(&["/body/amount, /body/currency"]));
    apply("lines:forgets-currency", &[&amount, &spelling]).refusal(&["reads /body/currency."]);
    apply("lines:forgets-currency", &[&amount, &currency, &spelling]).refusal(&["case 2: the two should differ"]);
    apply("lines:none", &[&amount, &currency]).refusal(&["\"same\": true"]);
    apply("lines:none", &[&amount, &currency, &spelling]).success();

    let pay = |text: &str| world.pay(text).header("content-type", "text/x-fields; charset=utf-8");
    world.either_order(&pay("amount is 5"), &pay("currency is EUR\namount is 5"), "replayed");
    world.either_order(&pay("amount is 5"), &pay("currency is JPY\namount is 5"), "key-reused");
    pay("amount is 5").header("content-type", "text/csv").gets("media-type-unsupported");
}

#[test]
fn a_trial_that_can_make_no_request_needs_one_from_the_cases() {
    let Some(world) = Guest::Canonicalizer.world() else { return };
    let schema = object(
        &["code"],
        json!({ "code": { "pattern": "^(.)\\1{5}$", "type": "string" }, "id": { "type": "string" } }),
    );
    let publish = |spec: Spec, cases: Value| world.publish(Spec { cases: Some(cases), ..spec });
    let (one, other) = (json!({ "code": "aaaaaa" }), json!({ "code": "bbbbbb" }));
    let (first, trimming) = (Spec::new("1.0.0", &schema), with_quirk(Spec::new("1.0.0", &schema), "trims"));
    publish(trimming.clone(), json!([])).refusal(&["checked nothing", "cases.json"]);
    publish(trimming, json!([{ "one": one, "other": other, "same": false }])).refusal(&["changes /body/id"]);

    publish(first, json!([])).success();
    let second = Spec::new("2.0.0", &schema).mapped("1.0.0", "");
    publish(second.clone(), json!([])).refusal(&["checked nothing"]);
    publish(second, json!([{ "old": one, "new": one, "same": true }])).success();
}

#[test]
fn requests_that_should_differ_are_tried_in_both_orders() {
    let Some(world) = Guest::Canonicalizer.world() else { return };
    world.release(order("pay", "lower-cases").keys(r#"normalizes = ["/body/id"]"#));
    let minor = Spec::new("1.1.0", &order("pay", "").schema.unwrap()).mapped("1.0.0", "");
    let cases = Some(json!([{ "old": { "id": "ab" }, "new": { "id": "Ab" }, "same": false }]));
    world.publish(Spec { cases, ..minor }).refusal(&["`new` would replay `old`"]);
}
