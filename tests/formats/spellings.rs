//! The `decimal` entry of `mapping@1.1.0`, and the options for text. Records pin these answers, so none may ever change.

use canonhost_mapping::Direction::{Down, Up};
use jiff::Timestamp;
use jiff::tz::Offset;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::components::{Canonicalizer, Mapping};
use super::inputs;

fn decimal_entry(places: u32) -> Mapping {
    Mapping::of("mapping@1.1.0", &json!({}), &json!({}), &json!([{ "decimal": "/body", "places": places }])).unwrap()
}

/// What the option makes of a text, in a body that is this schema's one field.
fn respeller(option: &str, field: Value) -> impl Fn(&str) -> String + use<> {
    let (schema, options) = (json!({ "properties": { "a": field } }), json!({ option: ["/body/a"] }));
    let plugin = Canonicalizer::with("json@1.1.0", &schema, &options, &[]).unwrap();
    move |text| {
        let body: Value = plugin.json(json!({ "a": text }).to_string()).unwrap().parse().unwrap();
        body["a"].as_str().unwrap().to_owned()
    }
}

fn text() -> Value {
    json!({ "type": "string" })
}

#[test]
fn a_decimal_entry_reads_every_spelling_and_writes_one() {
    let mapping = decimal_entry(2);
    let step =
        |direction, body: Value| mapping.translate(direction, &json!({ "body": body })).map(|mut it| it["body"].take());
    for (spellings, cents) in [
        (&["10.50", "10.5", "+010.500000"][..], "1050"),
        (&["0.00", "-0", ".0", "0."], "0"),
        (&["-0.07", "-.07"], "-7"),
        (&["12345678901234567890123.45"], "1.234567890123456789012345e+24"),
    ] {
        let cents: Value = cents.parse().unwrap();
        spellings.iter().for_each(|text| assert_eq!(step(Up, json!(text)).as_ref(), Ok(&cents), "{text}"));
        assert_eq!(step(Down, cents), Ok(json!(spellings[0])));
    }
    for text in ["10.505", "", ".", "-", "1e2", "1,50", " 1", "1.2.3", "--1", "١٠", "NaN"] {
        assert_eq!(step(Up, json!(text)), Err("/body".into()), "{text}");
    }
    for (direction, other) in [(Up, json!(10.5)), (Down, json!(10.5)), (Down, json!("1050"))] {
        assert_eq!(step(direction, other), Err("/body".into()));
    }
    assert_eq!(step(Up, Value::Null), Ok(Value::Null));
}

#[test]
fn a_decimal_entry_agrees_with_integer_arithmetic() {
    for places in [0, 2, 18] {
        let mapping = decimal_entry(places);
        proptest!(inputs::seeded(), |(units in any::<i64>(), shift in 0..64)| {
            let (units, one) = (i128::from(units >> shift), 10_i128.pow(places));
            let (sign, width) = (if units < 0 { "-" } else { "" }, places as usize);
            let fraction = if places > 0 { format!(".{:0width$}", units.abs() % one) } else { String::new() };
            let (old, new) = (json!({ "body": format!("{sign}{}{fraction}", units.abs() / one) }), json!({ "body": units }));
            prop_assert_eq!(mapping.translate(Up, &old), Ok(new.clone()));
            prop_assert_eq!(mapping.translate(Down, &new), Ok(old));
        });
    }
}

#[test]
fn an_amount_gets_the_fewest_places_that_its_schema_allows() {
    let matching = |pattern: &str| json!({ "type": "string", "pattern": pattern });
    let none_or_two = matching(r"^\d+(\.\d{2})?$");
    for (field, sent, canonical) in [
        (text(), "+010.500", "10.5"),
        (text(), "100", "100"),
        (text(), "-0.00", "0"),
        (text(), "9007199254740993.10", "9007199254740993.1"),
        (text(), "ten", "ten"),
        (none_or_two.clone(), "10.00", "10"),
        (json!({ "anyOf": [none_or_two, { "type": "null" }] }), "010.50", "10.50"),
        (json!({ "type": "string", "minLength": 6 }), "0010.5", "10.500"),
        (json!({ "enum": ["5.00", "5.000"] }), "5.000", "5.00"),
        (matching(r"^\d{4}\.\d{2}$"), "0010.50", "0010.50"),
    ] {
        assert_eq!(respeller("decimal", field)(sent), canonical);
    }
}

#[test]
fn a_timestamp_moves_to_utc_and_keeps_every_digit() {
    let respell = respeller("timestamp", text());
    for (sent, canonical) in [
        ("2028-03-01t00:10:00.500+00:30", "2028-02-29T23:40:00.5Z"),
        ("2100-02-28 23:59:59.000-00:01", "2100-03-01T00:00:59Z"),
        ("2030-01-01T00:00:00.123456789012z", "2030-01-01T00:00:00.123456789012Z"),
        ("2017-01-01T00:59:60+01:00", "2016-12-31T23:59:60Z"),
    ] {
        assert_eq!(respell(sent), canonical);
    }
    for no_instant in [
        "2030-01-01T00:00:00",
        "2030-01-01",
        "2030-02-29T00:00:00+01:00",
        "2030-01-01T24:00:00+01:00",
        "2030-01-01T00:00:00.+01:00",
        "2030-01-01T00:00:00+24:00",
        "0000-01-01T00:00:00+01:00",
        "2030-01-0éT00:00:00Z",
    ] {
        assert_eq!(respell(no_instant), no_instant);
    }
    let in_milliseconds = respeller("timestamp", json!({ "type": "string", "pattern": r"\.\d{3}[+-]\d\d:\d\d$" }));
    assert_eq!(in_milliseconds("2030-01-01T01:00:00.500+01:00"), "2030-01-01T00:00:00.500+00:00");

    proptest!(inputs::seeded(), |(month in 0..4800_i16, minutes in -1500..1500_i64, offset in -1439..=1439)| {
        let first = jiff::civil::date(1900 + month / 12, (1 + month % 12) as i8, 1).at(0, 0, 7, 250_000_000);
        let instant: Timestamp = Offset::UTC.to_timestamp(first).unwrap() + jiff::SignedDuration::from_mins(minutes);
        let local = instant.display_with_offset(Offset::from_seconds(offset * 60).unwrap());
        prop_assert_eq!(respell(&local.to_string()), instant.to_string());
    });
}

#[test]
fn only_ascii_letters_are_folded() {
    assert_eq!(respeller("ignore_case", text())("Ann ÉßİK\u{212a}"), "ann Éßİk\u{212a}");
    assert_eq!(respeller("ignore_case", json!({ "type": "string", "pattern": "^[A-Z][A-Za-z]+$" }))("Eur"), "EUR");
}

#[test]
fn text_is_respelled_before_a_list_is_sorted_and_a_volatile_value_is_left_alone() {
    let schema = json!({ "properties": { "tags": { "type": "array", "items": text() }, "trace": text() } });
    let options = json!({ "unordered": ["/body/tags"], "ignore_case": ["/body/tags/*", "/body/trace"] });
    let plugin = Canonicalizer::with("form@1.1.0", &schema, &options, &[("trace", "/body/trace")]).unwrap();
    let request = super::components::request_with_body(super::components::FORM, "tags=B&tags=a&trace=Xy");
    let canonical = plugin.call(&request).unwrap();
    assert_eq!(canonical.document, r#"{"body":{"tags":["a","b"]}}"#);
    assert_eq!(canonical.volatile, [("trace".into(), "\"Xy\"".into())]);
}
