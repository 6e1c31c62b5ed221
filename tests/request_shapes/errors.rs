//! `request-invalid` lists every wrong field.

use serde_json::{Value, json};

use super::{FORM, echo, with_query};
use crate::support::project::object;
use crate::support::{Request, World};

#[track_caller]
fn wrong_fields(request: &Request) -> Vec<String> {
    let problem = request.gets("request-invalid").json();
    assert_eq!(problem["pointer"], problem["errors"][0]["pointer"]);
    let pointer = |error: &Value| error["pointer"].as_str().unwrap().to_owned();
    let mut pointers: Vec<_> = problem["errors"].as_array().unwrap().iter().map(pointer).collect();
    pointers.sort();
    pointers
}

fn order() -> Value {
    let number = json!({ "type": "integer" });
    let variant = |kind: &str| object(&["kind", kind], json!({ "kind": { "const": kind }, kind: number }));
    let optional = json!({ "anyOf": [object(&["zip"], json!({ "zip": number })), { "type": "null" }] });
    let lines = json!({ "type": "array", "items": number });
    object(
        &["amount"],
        json!({ "amount": number, "lines": lines, "to": optional, "by": { "oneOf": [variant("card"), variant("bank")] } }),
    )
}

#[test]
fn every_wrong_field_is_listed_up_to_a_limit() {
    let world = World::on_sqlite();
    world.release(with_query(&world, echo("1.0.0", &order()), &object(&["n"], json!({ "n": { "type": "integer" } }))));
    let body = json!({ "lines": [1, "a"], "to": { "street": 1 }, "by": { "kind": "card", "card": "a" }, "extra": 1 });
    assert_eq!(
        wrong_fields(&world.pay(body).target("/pay?x=1")),
        [
            "/body/amount",
            "/body/by/card",
            "/body/extra",
            "/body/lines/1",
            "/body/to/street",
            "/body/to/zip",
            "/query/n",
            "/query/x"
        ]
    );
    let lines = |count| world.pay(json!({ "amount": 1, "lines": vec!["a"; count] })).target("/pay?n=1");
    assert_eq!(wrong_fields(&lines(1_000)).len(), 20);
    assert_eq!(wrong_fields(&lines(100_000)), ["/body/lines/0"]);
}

#[test]
fn a_forms_wrong_fields_are_listed_too() {
    let world = World::on_sqlite();
    world.release(echo("1.0.0", &order()).canonicalizer("form@1.0.0"));
    let form = world.pay("lines=a&extra=1").header("content-type", FORM).target("/pay?x=1");
    assert_eq!(wrong_fields(&form), ["/body/amount", "/body/extra", "/body/lines/0", "/query/x"]);
}

#[test]
fn a_field_is_named_as_the_clients_own_version_has_it() {
    let world = World::on_sqlite();
    let list = |field: &str, schema: Value| json!({ "type": "array", "items": object(&[], json!({ field: schema })) });
    world.release(echo("1.0.0", &object(&[], json!({ "items": list("qty", json!({ "type": "integer" })) }))));
    let newer = object(&[], json!({ "lines": list("count", json!({ "type": "integer", "maximum": 9 })) }));
    let entries =
        r#"{ moved = "/body/items", to = "/body/lines" }, { moved = "/body/lines/*/qty", to = "/body/lines/*/count" }"#;
    world.release(echo("2.0.0", &newer).mapped("1.0.0", entries).tables("new_keys = \"upgrade\""));
    assert_eq!(wrong_fields(&world.pay(r#"{"items":[{"qty":1},{"qty":10}]}"#).major(1)), ["/body/items/1/qty"]);
}
