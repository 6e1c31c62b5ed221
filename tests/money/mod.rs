//! Amounts that change from decimal text to minor units, the other inexact steps, the stock options for text, and
//! adapters for responses.

mod amounts;
mod inexact_steps;
mod options;
mod response_adapters;

use serde_json::{Value, json};

use crate::support::project::{Spec, object};
use crate::support::{Request, World};

const DECIMAL: &str = r#"{ decimal = "/body/amount", places = 2 }"#;
const UPGRADE_OR_KEEP: &str = "new_keys = \"upgrade-or-keep\"";
const INEXACT: &str = "its step is inexact";

fn with_amount(version: &str, amount: Value) -> Spec {
    Spec::new(version, &object(&["amount"], json!({ "amount": amount })))
}

/// Release 1.0.0, whose amount is text with up to two decimals.
fn in_text() -> Spec {
    with_amount("1.0.0", json!({ "type": "string", "pattern": r"^[0-9]+(\.[0-9]{1,2})?$" }))
}

/// Release 2.0.0, whose amount is in cents.
fn in_cents(entries: &str) -> Spec {
    with_amount("2.0.0", json!({ "type": "integer" })).mapped("1.0.0", entries)
}

/// Text is sent as version 1, and a number as version 2.
fn pay(world: &World, key: &str, amount: impl Into<Value>) -> Request {
    let amount = amount.into();
    world.pay(json!({ "amount": amount })).key(key).major(if amount.is_string() { 1 } else { 2 })
}

/// Sends a first attempt, and gives the body that its effect received.
#[track_caller]
fn executed_body(world: &World, request: &Request) -> Value {
    request.gets("executed");
    let document = world.database.value("select request from calls order by id desc limit 1");
    serde_json::from_str::<Value>(&document).unwrap()["body"].take()
}
