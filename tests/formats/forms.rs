//! `form@1.0.0`.

use std::sync::LazyLock;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use serde_json::{Value, json};
use url::form_urlencoded;

use super::components::{Canonicalizer, canonical_json};
use super::inputs;

static UNTYPED: LazyLock<Canonicalizer> = LazyLock::new(|| Canonicalizer::new("form", &json!({})));

static ORDER: LazyLock<Canonicalizer> = LazyLock::new(|| {
    let item =
        json!({ "type": "object", "properties": { "sku": { "type": "string" }, "count": { "type": "integer" } } });
    let properties = json!({
        "amount": { "type": "number" },
        "code": { "type": ["string", "integer"] },
        "gift": { "type": "boolean" },
        "limit": { "anyOf": [{ "type": "integer" }, { "enum": ["none"] }] },
        "due": { "type": ["integer", "null"] },
        "sizes": { "type": "array", "items": { "type": "integer" } },
        "items": { "type": "array", "items": item },
        "labels": { "type": "object", "additionalProperties": { "type": "string" } },
    });
    Canonicalizer::new("form", &json!({ "type": "object", "properties": properties }))
});

#[test]
fn text_takes_the_type_that_the_schema_gives_it() {
    for (form, expected) in [
        ("amount=1.50&gift=true", json!({ "amount": 1.5, "gift": true })),
        ("code=7&limit=7", json!({ "code": "7", "limit": 7 })),
        ("limit=none&due=", json!({ "limit": "none", "due": null })),
        ("sizes=1", json!({ "sizes": [1] })),
        ("sizes=2&sizes=1", json!({ "sizes": [2, 1] })),
        ("sizes[]=2&sizes%5B%5D=1", json!({ "sizes": [2, 1] })),
        ("sizes[1]=1&sizes[0]=2", json!({ "sizes": [2, 1] })),
        ("sizes=&labels=", json!({ "sizes": [], "labels": {} })),
        ("items[0][sku]=007&items[0][count]=7", json!({ "items": [{ "sku": "007", "count": 7 }] })),
        ("labels[0]=true", json!({ "labels": { "0": "true" } })),
        ("\u{feff}&code=a+b%2B&\r\n", json!({ "code": "a b+" })),
        // What fits no type stays text, for the schema to refuse.
        ("amount=007&gift=1", json!({ "amount": "007", "gift": "1" })),
    ] {
        assert_eq!(ORDER.form(form), canonical_json(expected.to_string()), "{form}");
    }
}

#[test]
fn a_form_that_could_be_read_in_two_ways_is_refused_with_its_pointer() {
    for (form, expected) in [
        ("amount=1&amount=1", "/body/amount: this field is repeated"),
        ("labels=a&labels[k]=b", "/body/labels: this field is sent in two shapes"),
        ("sizes[]=1&sizes[0]=1", "/body/sizes: this field is sent in two shapes"),
        ("sizes[0]=1&sizes[2]=1", "/body/sizes: number a list's elements from 0"),
        ("sizes[00]=1", "/body/sizes: number a list's elements from 0"),
        ("items[][sku]=A", "/body/items: number the elements"),
        ("labels[k=1", "/body/labels[k: a name has the form"),
        ("code=%ff", "/body/code: the form is not UTF-8"),
        ("code=%00", "/body/code: a form may not hold a NUL"),
        (&format!("a{}=1", "[a]".repeat(10_000)), "/body: the form is nested too deeply"),
    ] {
        let reason = ORDER.form(form).unwrap_err();
        assert!(reason.starts_with(expected), "{expected:?} does not start {reason:?}");
    }
}

fn name() -> impl Strategy<Value = String> {
    inputs::text().prop_map(|text| format!("k{}", text.replace(['[', ']'], "")))
}

fn order() -> impl Strategy<Value = Value> {
    let item = (inputs::text(), any::<i64>()).prop_map(|(sku, count)| json!({ "sku": sku, "count": count }));
    (inputs::number_text(), any::<bool>(), vec(item, 1..13), btree_map(name(), inputs::text(), 1..3)).prop_map(
        |(amount, gift, items, labels)| {
            let amount: Value = serde_json::from_str(&amount).unwrap();
            json!({ "amount": amount, "gift": gift, "items": items, "labels": labels })
        },
    )
}

fn flatten(name: &str, value: &Value) -> Vec<(String, String)> {
    let below = |key: &str, inner| flatten(&if name.is_empty() { key.into() } else { format!("{name}[{key}]") }, inner);
    match value {
        Value::Object(members) => members.iter().flat_map(|(key, member)| below(key, member)).collect(),
        Value::Array(elements) => elements.iter().enumerate().flat_map(|(at, it)| below(&at.to_string(), it)).collect(),
        Value::String(text) => vec![(name.into(), text.clone())],
        _ => vec![(name.into(), value.to_string())],
    }
}

fn encode(fields: &[(String, String)]) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish()
}

proptest! {
    #![proptest_config(inputs::seeded())]

    #[test]
    fn a_form_in_any_order_equals_the_same_request_in_json(
        (order, fields) in order().prop_flat_map(|order| (Just(order.clone()), Just(flatten("", &order)).prop_shuffle()))
    ) {
        prop_assert_eq!(ORDER.form(encode(&fields)).unwrap(), canonical_json(order.to_string()).unwrap());
    }

    #[test]
    fn flat_text_decodes_as_the_url_crate_decodes_it(form in "a=([a-f0-9=+;é ]|%[2-7a-z]?|%C3%A9){0,12}&?&b(=[+%=]{0,3})?") {
        let theirs: Value = form_urlencoded::parse(form.as_bytes()).collect();
        // The url crate puts a replacement character where we refuse.
        let is_lossy = theirs.to_string().contains('\u{fffd}') || theirs.to_string().contains("\\u0000");
        let ours = UNTYPED.form(&form).ok().map(|text| serde_json::from_str::<Value>(&text).unwrap());
        prop_assert_eq!(ours, (!is_lossy).then_some(theirs));
    }

    #[test]
    fn a_damaged_form_is_refused_or_becomes_canonical_json(bytes in prop_oneof![
        8 => inputs::mutated(order().prop_map(|order| encode(&flatten("", &order))), b"[]&=%+0"),
        1 => any::<Vec<u8>>(),
    ]) {
        match ORDER.form(&bytes) {
            Ok(text) => prop_assert_eq!(canonical_json(&text), Ok(text.clone())),
            Err(reason) => prop_assert!(reason.starts_with("/body"), "{}", reason),
        }
    }
}
