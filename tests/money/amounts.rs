//! From "10.00" to 1000.

use std::path::Path;

use canonhost::release::manifest;
use serde_json::json;

use super::{DECIMAL, INEXACT, UPGRADE_OR_KEEP, executed_body, in_cents, in_text, pay, with_amount};
use crate::on_both_engines;
use crate::support::project::{Spec, object};
use crate::support::{Printed, World, canonhost};

on_both_engines!(every_spelling_upgrades_and_no_honest_retry_is_told_to_take_a_new_key);

fn author(project: &Path, words: &str) -> Printed {
    Printed::by(canonhost().current_dir(project).args(words.split_whitespace()))
}

fn every_spelling_upgrades_and_no_honest_retry_is_told_to_take_a_new_key(world: World) {
    world.release(in_text());
    pay(&world, "long", "10.50").gets("executed");
    pay(&world, "short", "10.5").gets("executed");
    let printed = world.release(in_cents(DECIMAL));
    assert!(printed.contains(INEXACT) && printed.contains("/body/amount: several texts"), "{printed}");

    // These records hold a digest of one spelling, and the way back writes two places.
    pay(&world, "long", 1050).gets("replayed");
    pay(&world, "short", 1050).gets("needs-reconciliation");
    pay(&world, "long", 1051).gets("needs-reconciliation");
    pay(&world, "long", "10.51").gets("key-reused");

    for (text, cents) in
        [("10.5", 1050), ("010.50", 1050), ("7", 700), ("0.07", 7), ("90071992547409.93", 9007199254740993_i64)]
    {
        assert_eq!(executed_body(&world, &pay(&world, text, text)), json!({ "amount": cents }));
        pay(&world, text, cents).gets("replayed");
    }
    pay(&world, "10.5", "10.50").gets("replayed");
    pay(&world, "10.5", "10.05").gets("key-reused");
    world.either_order(&pay(&world, "", "10.5"), &pay(&world, "", 1050), "replayed");
    world.either_order(&pay(&world, "", "10.5"), &pay(&world, "", 105), "needs-reconciliation");
    world.either_order(&pay(&world, "", 1050), &pay(&world, "", 105), "key-reused");
}

#[test]
fn retyped_and_scaled_merge_nothing_and_send_no_honest_retry_away() {
    let mut world = World::on_sqlite();
    world.release(in_text());
    pay(&world, "before", "10.00").gets("executed");
    let entries = r#"{ retyped = "/body/amount", as = "number" }, { scaled = "/body/amount", by = 100 }"#;
    let printed = world.release(in_cents(entries).tables(UPGRADE_OR_KEEP));
    // Nothing about the step is stored but its definition, so this host finds it as it would in an older ledger.
    world.restart(&[]);

    let answer = pay(&world, "before", 1000).gets("needs-reconciliation").text();
    assert!(answer.contains("Do not use a new key"), "{answer}");
    assert!(printed.contains(INEXACT) && printed.contains("a `decimal` entry"), "{printed}");
    world.either_order(&pay(&world, "", "10.00"), &pay(&world, "", 1000), "needs-reconciliation");
    world.either_order(&pay(&world, "", "10.25"), &pay(&world, "", 1025), "replayed");
    assert_eq!(executed_body(&world, &pay(&world, "kept", "10.50")), json!({ "amount": "10.50" }));

    assert_eq!(executed_body(&world, &pay(&world, "upgraded", "10.5")), json!({ "amount": 1050 }));
    pay(&world, "upgraded", "10.50").gets("needs-reconciliation");
    pay(&world, "upgraded", "11.00").gets("key-reused");
}

#[test]
fn an_old_client_gets_both_places_in_its_answer() {
    let world = World::on_sqlite();
    let echo = "insert into calls (request) values ($1) returning 201 as status, request -> '$.body' as body;";
    world.release(in_text().effect(echo));
    pay(&world, "before", "10.5").gets("executed");
    pay(&world, "fixed", "3.10").gets("executed");
    world.release(in_cents(DECIMAL).effect(echo).tables(&format!("[response]\nversion = 2\nmap = [{DECIMAL}]")));
    assert_eq!(pay(&world, "fixed", 310).gets("replayed").text(), r#"{"amount":310}"#);
    assert_eq!(pay(&world, "before", "10.5").gets("replayed").json(), json!({ "amount": "10.5" }));
    for (sent, shown) in [("10.5", "10.50"), ("0", "0.00"), ("123456789012345678.09", "123456789012345678.09")] {
        for verdict in ["executed", "replayed"] {
            assert_eq!(pay(&world, sent, sent).gets(verdict).json(), json!({ "amount": shown }));
        }
    }
}

#[test]
fn amounts_are_found_behind_moves_and_in_unordered_lists() {
    let world = World::on_sqlite();
    let release = |version, name: &str, amount| {
        Spec::new(version, &object(&[name], json!({ name: { "type": "array", "items": amount } })))
            .keys(&format!("canonicalizer_options.unordered = ['/body/{name}']"))
    };
    // The way back writes "10.50", which this schema refuses.
    world.release(release("1.0.0", "parts", json!({ "type": "string", "pattern": r"^[0-9]+(\.[0-9]?[1-9])?$" })));
    let entries = r#"{ moved = "/body/parts", to = "/body/cents" }, { decimal = "/body/cents/*", places = 2 }"#;
    world.release(release("2.0.0", "cents", json!({ "type": "integer" })).mapped("1.0.0", entries));
    let old = world.pay(json!({ "parts": ["09", "10.5"] })).major(1);
    assert_eq!(executed_body(&world, &old), json!({ "cents": [1050, 900] }));
    old.body(json!({ "parts": ["9", "10.5"] })).gets("replayed");
    old.body(json!({ "cents": [900, 1050] })).major(2).gets("replayed");
}

#[test]
fn an_amount_with_more_places_is_never_rounded() {
    let world = World::on_sqlite();
    world.release(with_amount("1.0.0", json!({ "type": "string", "pattern": r"^[0-9]+\.[0-9]{2,3}$" })));
    world.publish(in_cents(DECIMAL)).refusal(&["new_keys", "more decimal places"]);
    world.release(in_cents(DECIMAL).tables("new_keys = \"upgrade\""));
    assert_eq!(pay(&world, "a", "10.505").gets("request-invalid").json()["pointer"], "/body/amount");
    assert_eq!(executed_body(&world, &pay(&world, "a", "10.500")), json!({ "amount": 1050 }));
    pay(&world, "a", "10.505").gets("key-reused");
}

#[test]
fn the_authoring_commands_know_the_entry() {
    let world = World::on_sqlite();
    world.release(in_text());
    pay(&world, "k", "10.5").gets("executed");
    world.publish(in_cents("")).refusal(&[DECIMAL]);
    world.publish(in_cents(r#"{ decimal = "/body/amount" }"#)).refusal(&["needs `places`"]);
    world.publish(in_cents(&[DECIMAL; 2].join(","))).refusal(&["takes a string, but the field is a number"]);
    let minor = with_amount("1.1.0", json!({ "type": "integer" })).mapped("1.0.0", DECIMAL);
    world.publish(minor).refusal(&["only a major version"]);

    // The manifest names mapping@1.0.0, and applying it again changes nothing.
    world.release(in_cents(DECIMAL));
    assert_eq!(world.release(in_cents(DECIMAL)).trim(), "nothing is new");
    assert!(world.host.cli("release list").success().contains("mapping@1.1.0"));

    let project = world.project.path();
    assert!(author(project, "release check .").success().contains(&format!("pay 2.0.0 passes\n  {INEXACT}")));
    let diff = author(project, "release diff . pay 2.0.0").success();
    assert!(diff.contains(r#""1.00" becomes 100"#) && diff.contains("The step is inexact"), "{diff}");
    let request = world.file("retry.json", r#"{"amount":1050}"#);
    let explained =
        world.host.cli_with("record explain pay k --scope alice --major 2 --request", &[&request]).success();
    for part in [r#"{"body":{"amount":"10.50"}}"#, "is inexact", "needs-reconciliation"] {
        assert!(explained.contains(part), "{explained}");
    }
}

#[test]
fn the_admin_api_names_the_adapter_that_has_the_entry() {
    let world = World::on_sqlite();
    world.release(in_text());
    let draft = manifest::read(&in_cents(DECIMAL).write(world.project.path())).unwrap();
    let body = json!({ "releases": [draft] }).to_string().replace("mapping@1.1.0", "mapping@1.0.0");
    let refusal = world.host.admin("POST", "/apply").body(body).send().text();
    assert!(refusal.contains(r#"set plugin = \"mapping@1.1.0\""#), "{refusal}");
}

#[test]
fn a_host_of_ledger_format_1_is_handed_nothing_that_it_cannot_read() {
    let folder = tempfile::tempdir().unwrap();
    let needs_format_2 = |spec: Spec| {
        let definition = manifest::read(&spec.write(folder.path())).unwrap().definition;
        (definition.needs_format_2(), json!(definition)["response"].take())
    };
    let response = |lines: &str| in_cents("").tables(&format!("[response]\nversion = 2\n{lines}"));
    assert_eq!(needs_format_2(response("")), (false, json!({ "version": 2, "map": [] })));
    for spec in [in_cents(DECIMAL), response(&format!("map = [{DECIMAL}]")), response("plugin = 'own@1.0.0'")] {
        assert!(needs_format_2(spec).0);
    }
}
