//! The stock options `decimal`, `timestamp` and `ignore_case`, from publishing to the effect.

use serde_json::{Value, json};

use super::{executed_body, in_text, pay, with_amount};
use crate::support::World;
use crate::support::project::{Spec, object};

const FORM: &str = "application/x-www-form-urlencoded";

#[test]
fn each_stock_canonicalizer_merges_spellings_into_one_that_fits_the_schema() {
    let world = World::on_sqlite();
    let schema = object(
        &["amount", "at", "currency"],
        json!({
            "amount": { "type": "string", "pattern": r"^[0-9]+\.[0-9]{2,4}$" },
            "at": { "type": "string", "format": "date-time" },
            "currency": { "type": "string", "pattern": "^[A-Za-z]{3}$" },
        }),
    );
    let options = "decimal = ['/body/amount'], timestamp = ['/body/at'], ignore_case = ['/body/currency']";
    for (name, plugin, more) in [
        ("json", "json@1.1.0", String::new()),
        ("form", "form@1.1.0", String::new()),
        ("content", "content@1.0.0", format!(", media_types = ['{FORM}']")),
    ] {
        let spec = Spec::new("1.0.0", &schema).operation(name).canonicalizer(plugin);
        world.release(spec.keys(&format!("canonicalizer_options = {{ {options}{more} }}")));
        let send = |amount: &str, at: &str, currency: &str| {
            let request =
                world.pay(json!({ "amount": amount, "at": at, "currency": currency })).target(&format!("/{name}"));
            let form = format!("amount={amount}&at={}&currency={currency}", at.replace('+', "%2B"));
            if name == "json" { request } else { request.header("content-type", FORM).body(form) }
        };
        let instant = "2030-12-31T23:30:00Z";
        let received = executed_body(&world, &send("10.5000", "2031-01-01T00:30:00.000+01:00", "EUR"));
        assert_eq!(received, json!({ "amount": "10.50", "at": instant, "currency": "eur" }));
        send("010.50", instant, "Eur").gets("replayed");
        send("10.5001", instant, "eur").gets("key-reused");
        send("10.50", "2030-12-31T23:30:00.0000000001Z", "eur").gets("key-reused");
        send("10.5", instant, "eur").key("invalid as sent").gets("request-invalid");
    }
}

#[test]
fn publishing_refuses_an_option_that_cannot_work_and_names_the_cure() {
    let world = World::on_sqlite();
    let decimal = |amount: Value| {
        with_amount("1.0.0", amount)
            .canonicalizer("json@1.1.0")
            .keys("canonicalizer_options.decimal = ['/body/amount']")
    };
    let matching = |pattern: &str| decimal(json!({ "type": "string", "pattern": pattern }));
    let text = || decimal(json!({ "type": "string" }));
    let typed_query = world.file("query.json", object(&[], json!({ "code": { "type": "string" } })).to_string());
    let in_query = format!("query_schema = {typed_query:?}\ncanonicalizer_options.ignore_case = ['/query/code']");
    for (spec, cure) in [
        (text().canonicalizer("json@1.0.0"), "set canonicalizer = \"json@1.1.0\""),
        (text().canonicalizer("form@1.0.0"), "set canonicalizer = \"form@1.1.0\""),
        (decimal(json!({ "type": "number" })), "/body/amount, which is not text in the schema"),
        (text().keys("canonicalizer_options.timestamp = ['/body/amount']"), "`decimal` names too"),
        (text().keys(&in_query), "`ignore_case` cannot name a query parameter"),
        (decimal(json!({ "enum": ["010.50", "0010.5"] })), "allows no standard spelling"),
        (matching(r"^(?!0\.00)[0-9]+\.[0-9]{2}$"), "without look-around"),
    ] {
        world.publish(spec).refusal(&[cure]);
    }
    // The pattern that Pydantic gives a Decimal has a look-ahead, and takes the shortest spelling.
    world.publish(matching(r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$")).success();
}

#[test]
fn a_ledger_that_had_its_own_plugin_under_a_stock_name_still_opens() {
    let mut world = World::on_sqlite();
    world.release(in_text());
    world.database.script(
        "drop trigger canonhost_plugins_never_change;
         update canonhost_plugins set sha256 = zeroblob(32) where name = 'json' and version = '1.1.0'",
    );
    world.restart(&[]);
    pay(&world, "k", "1").gets("executed");
}
