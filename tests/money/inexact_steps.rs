//! Steps whose two sides do not merge the same spellings, and refusals on the way that prove nothing.

use serde_json::{Value, json};

use super::{INEXACT, UPGRADE_OR_KEEP, pay, with_amount};
use crate::gallery::guests::Guest;
use crate::gallery::quirky_step;
use crate::support::World;
use crate::support::project::{Spec, object};

const FOLDS_EMAIL: &str = "canonicalizer_options.ignore_case = ['/body/email']";

fn contact(version: &str) -> Spec {
    Spec::new(version, &object(&["email"], json!({ "email": { "type": "string" } })))
}

fn folding(spec: Spec) -> Spec {
    spec.canonicalizer("json@1.1.0").keys(FOLDS_EMAIL)
}

#[test]
fn a_minor_that_normalizes_more_is_inexact_for_the_records_before_it() {
    let world = World::on_sqlite();
    let write = |key: &str, email: &str, major| world.pay(json!({ "email": email })).key(key).major(major);
    world.release(contact("1.0.0"));
    write("mixed", "Ann@example.com", 1).gets("executed");
    write("lower", "ann@example.com", 1).gets("executed");
    let printed = world.release(folding(contact("1.1.0")).mapped("1.0.0", ""));
    assert!(printed.contains(INEXACT) && printed.contains("/body/email: `ignore_case`"), "{printed}");
    assert!(!world.release(folding(contact("2.0.0")).mapped("1.1.0", "")).contains(INEXACT));

    write("lower", "ANN@example.com", 2).gets("replayed");
    write("mixed", "Ann@example.com", 2).gets("needs-reconciliation");
    write("mixed", "bob@example.com", 1).gets("key-reused");
    world.either_order(&write("", "Ann@example.com", 1), &write("", "ANN@example.com", 2), "replayed");
    world.either_order(&write("", "Ann@example.com", 1), &write("", "bob@example.com", 2), "key-reused");

    // A release that stops normalizing is no more exact.
    assert!(world.release(contact("3.0.0").mapped("2.0.0", "")).contains(INEXACT));
    world.either_order(&write("", "Ann@example.com", 2), &write("", "Ann@example.com", 3), "needs-reconciliation");
}

#[test]
fn only_a_difference_in_what_is_merged_makes_a_step_inexact() {
    let world = World::on_sqlite();
    let is_inexact = |name: &str, old: Spec, new: Spec| {
        world.publish(old.operation(name)).success();
        world.publish(new.operation(name).tables(UPGRADE_OR_KEEP)).success().contains(INEXACT)
    };
    let step = |new: Spec, entries| new.mapped("1.0.0", entries);
    assert!(!is_inexact("newer", contact("1.0.0"), step(contact("1.1.0").canonicalizer("json@1.1.0"), "")));
    let empty = Spec::new("1.0.0", &object(&[], json!({})));
    let gains = folding(Spec::new("1.1.0", &object(&[], json!({ "email": { "type": "string" } }))));
    assert!(!is_inexact("added", empty, step(gains, "{ added = '/body/email' }")));
    let mail = Spec::new("1.0.0", &object(&["mail"], json!({ "mail": { "type": "string" } })));
    let mail = mail.canonicalizer("json@1.1.0").keys(&FOLDS_EMAIL.replace("email", "mail"));
    assert!(!is_inexact(
        "moved",
        mail,
        step(folding(contact("2.0.0")), "{ moved = '/body/mail', to = '/body/email' }")
    ));

    // The same option writes "10.50" under one pattern, and "10.5" under the other.
    let decimal = |version, pattern: &str| {
        let spec = with_amount(version, json!({ "type": "string", "pattern": pattern }));
        spec.canonicalizer("json@1.1.0").keys("canonicalizer_options.decimal = ['/body/amount']")
    };
    assert!(is_inexact("widened", decimal("1.0.0", r"^\d+\.\d\d$"), step(decimal("1.1.0", r"^\d+\.\d\d?$"), "")));

    let to_number =
        || step(with_amount("2.0.0", json!({ "type": "number" })), "{ retyped = '/body/amount', as = 'number' }");
    assert!(!is_inexact("shortest", with_amount("1.0.0", json!({ "enum": ["5", "7.5"] })), to_number()));
    assert!(is_inexact("padded", with_amount("1.0.0", json!({ "enum": ["5", "7.50"] })), to_number()));
    let to_text =
        step(with_amount("2.0.0", json!({ "type": "string" })), "{ retyped = '/body/amount', as = 'string' }");
    assert!(is_inexact("text", with_amount("1.0.0", json!({ "type": "number" })), to_text));
    ["1.0.0", "2.0.0"].iter().for_each(|it| _ = world.host.cli(&format!("release activate text {it}")).success());
    let send = |amount: Value, major| world.pay(json!({ "amount": amount })).target("/text").major(major);
    world.either_order(&send(json!(10.5), 1), &send(json!("10.50"), 2), "needs-reconciliation");
}

#[test]
fn a_step_to_or_from_a_canonicalizer_of_ones_own_is_inexact() {
    let Some(world) = Guest::Canonicalizer.world() else { return };
    let own =
        |version| contact(version).canonicalizer("quirky-json@1.0.0").keys("canonicalizer_options.quirk = 'none'");
    world.release(contact("1.0.0"));
    assert!(world.release(own("2.0.0").mapped("1.0.0", "")).contains(INEXACT));
    assert!(!world.release(own("3.0.0").mapped("2.0.0", "")).contains(INEXACT));
    let write = |email: &str, major| world.pay(json!({ "email": email })).major(major);
    world.either_order(&write("a", 1), &write("a", 3), "replayed");
    world.either_order(&write("a", 1), &write("b", 3), "needs-reconciliation");
    world.either_order(&write("a", 2), &write("b", 3), "key-reused");
}

#[test]
fn a_custom_entry_from_text_to_a_number_is_inexact() {
    let Some(world) = Guest::Adapter.world() else { return };
    let release =
        |version, name: &str, kind: &str| Spec::new(version, &object(&[name], json!({ name: { "type": kind } })));
    world.release(release("1.0.0", "old", "string"));
    let send = |key: &str, body: Value, major| world.pay(body).key(key).major(major);
    send("short", json!({ "old": "10.5" }), 1).gets("executed");
    send("long", json!({ "old": "10.50" }), 1).gets("executed");
    let entry = "{ custom = ['/body/old'], to = ['/body/new'] }";
    let printed = world.release(
        quirky_step(release("2.0.0", "new", "integer"), "1.0.0", entry, "counts-cents").tables(UPGRADE_OR_KEEP),
    );
    assert!(printed.contains("/body/old: a `custom` entry"), "{printed}");
    send("long", json!({ "new": 1050 }), 2).gets("replayed");
    send("short", json!({ "new": 1050 }), 2).gets("needs-reconciliation");
}

#[test]
fn a_value_that_only_a_release_in_between_refuses_is_no_proof_of_another_request() {
    let world = World::on_sqlite();
    let up_to = |version, most: u32| with_amount(version, json!({ "type": "integer", "maximum": most }));
    world.release(up_to("1.0.0", 1000));
    world.release(up_to("2.0.0", 100).mapped("1.0.0", "").tables(UPGRADE_OR_KEEP));
    world.release(up_to("3.0.0", 1000).mapped("2.0.0", ""));
    let send = |amount: u32, major| pay(&world, "", amount).major(major);
    world.either_order(&send(500, 1), &send(500, 3), "needs-reconciliation");
    world.either_order(&send(500, 1), &send(501, 3), "key-reused");
    world.either_order(&send(50, 1), &send(50, 3), "replayed");
}
