//! What the stock canonicalizers do beyond reading and writing: defaults, unordered lists and volatile values.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::components::{Body, Canonicalizer, FORM, Request, request_with_body};
use super::inputs;

fn pairs(pairs: &[(&str, &str)]) -> Vec<(String, String)> {
    pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect()
}

#[test]
fn a_document_holds_only_the_parts_that_were_sent() {
    let plugin = Canonicalizer::new("json", &json!({}));
    let empty = Request { body: Body::Absent, ..request_with_body("", "") };
    assert_eq!(plugin.call(&empty).unwrap().document, "{}");
    let (query, headers) = (pairs(&[("z", "1"), ("q", "")]), pairs(&[("x-h", "\"")]));
    let full = Request { query, headers, ..request_with_body("application/json", "{}") };
    assert_eq!(plugin.call(&full).unwrap().document, r#"{"body":{},"headers":{"x-h":"\""},"query":{"q":"","z":"1"}}"#);
    assert!(plugin.call(&Request { query: pairs(&[("q", "\0")]), ..empty }).is_err());
}

#[test]
fn defaults_fill_absent_properties_of_present_objects() {
    let counted = json!({ "properties": { "count": { "default": 1.0 } } });
    let schema = json!({
        "$defs": { "counted": counted, "flag": { "default": false } },
        "allOf": [{ "properties": { "wrap": { "$ref": "#/$defs/flag" } } }],
        "properties": {
            "optional": { "$ref": "#/$defs/counted" },
            "made": { "$ref": "#/$defs/counted", "default": {} },
            "list": { "prefixItems": [{}], "items": counted },
            "map": { "properties": { "named": {} }, "patternProperties": { "^x": {} }, "additionalProperties": counted },
        },
    });
    let plugin = Canonicalizer::new("json", &schema);
    assert_eq!(plugin.json("{}").unwrap(), r#"{"made":{"count":1},"wrap":false}"#);
    assert_eq!(plugin.json(r#"{"made":null,"wrap":null}"#).unwrap(), r#"{"made":null,"wrap":null}"#);
    assert_eq!(
        plugin.json(r#"{"list":[{},{}],"made":{"count":2},"map":{"k":{},"named":{},"x":{}},"optional":{}}"#).unwrap(),
        concat!(
            r#"{"list":[{},{"count":1}],"made":{"count":2},"map":{"k":{"count":1},"named":{},"x":{}},"#,
            r#""optional":{"count":1},"wrap":false}"#
        )
    );
}

#[test]
fn defaults_under_a_branch_or_a_condition_are_not_filled() {
    let branch = json!({ "properties": { "count": { "default": 1 } } });
    for schema in [json!({ "oneOf": [branch] }), json!({ "anyOf": [branch] }), json!({ "if": branch, "then": branch })]
    {
        assert_eq!(Canonicalizer::new("json", &schema).json("{}").unwrap(), "{}", "{schema}");
    }
}

#[test]
fn recursive_defaults_reach_every_depth_and_endless_ones_are_refused() {
    let tree = json!({ "properties": { "size": { "default": 0 }, "child": { "$ref": "#" } } });
    let filled = Canonicalizer::new("json", &tree).json(r#"{"child":{"child":{}}}"#);
    assert_eq!(filled.unwrap(), r#"{"child":{"child":{"size":0},"size":0},"size":0}"#);
    let endless = json!({ "properties": { "child": { "$ref": "#", "default": {} } } });
    assert!(Canonicalizer::new("json", &endless).json("{}").unwrap_err().contains("without end"));
}

fn unordered(pointers: &[&str]) -> Result<Canonicalizer, String> {
    let schema = json!({ "properties": { "tags": { "type": "array" }, "name": { "type": "string" } } });
    Canonicalizer::with("json", &schema, &json!({ "unordered": pointers }), &[])
}

#[test]
fn unordered_lists_sort_by_canonical_bytes_inner_ones_first_and_keep_duplicates() {
    let sorted = unordered(&["/body/tags"]).unwrap().json(r#"{"tags":[9,"b",1e1,[2,1],"b"],"rest":[2,1]}"#);
    assert_eq!(sorted.unwrap(), r#"{"rest":[2,1],"tags":["b","b",10,9,[2,1]]}"#);
    let nested = unordered(&["/body/tags", "/body/tags/*"]).unwrap().json(r#"{"tags":[[2,3],[4,1]]}"#);
    assert_eq!(nested.unwrap(), r#"{"tags":[[1,4],[2,3]]}"#);
}

#[test]
fn options_that_cannot_apply_are_refused() {
    assert!(unordered(&["/body/name"]).err().unwrap().contains("/body/name, which is not a list"));
    assert!(unordered(&["/body/tag"]).err().unwrap().contains("/body/tag,"));
    assert!(Canonicalizer::with("json", &json!({}), &json!({ "sorted": [] }), &[]).err().unwrap().contains("sorted"));
}

#[test]
fn volatile_values_are_set_aside_by_name() {
    let volatile = [("ip", "/body/device/ip"), ("trace", "/query/q"), ("absent", "/body/time")];
    let plugin = Canonicalizer::with("json", &json!({}), &json!({}), &volatile).unwrap();
    let request = Request {
        query: pairs(&[("q", "7")]),
        ..request_with_body("application/json", r#"{"device":{"ip":"a","os":1}}"#)
    };
    let canonical = plugin.call(&request).unwrap();
    assert_eq!(canonical.document, r#"{"body":{"device":{"os":1}}}"#);
    assert_eq!(canonical.volatile, pairs(&[("ip", "\"a\""), ("trace", "\"7\"")]));
}

#[test]
fn each_plugin_takes_its_own_media_types_in_utf8() {
    let plugins = ["json", "form", "raw-body"].map(|name| Canonicalizer::new(name, &json!({})));
    for (media_type, taken) in [
        ("application/json", [true, false, true]),
        ("Application/JSON ; Charset=\"UTF-8\"", [true, false, true]),
        ("application/merge-patch+json;profile=a", [true, false, true]),
        (FORM, [false, true, true]),
        ("application/x-www-form-urlencoded; charset=utf-8", [false, true, true]),
        ("application/x-www-form-urlencoded; charset=latin1", [false; 3]),
        ("application/json; charset=utf-16", [false; 3]),
        ("application/jsonl", [false; 3]),
        ("text/plain", [false; 3]),
        ("", [false; 3]),
    ] {
        assert_eq!(plugins.each_ref().map(|plugin| plugin.body(media_type, "1").is_ok()), taken, "{media_type}");
    }
}

proptest! {
    #![proptest_config(inputs::seeded())]

    #[test]
    fn the_order_of_an_unordered_list_never_counts(
        (tags, shuffled) in prop::collection::vec(inputs::json(), 0..5)
            .prop_flat_map(|tags| (Just(tags.clone()), Just(tags).prop_shuffle()))
    ) {
        let plugin = unordered(&["/body/tags"]).unwrap();
        let text = plugin.json(json!({ "tags": tags }).to_string()).unwrap();
        prop_assert_eq!(&plugin.json(json!({ "tags": shuffled }).to_string()).unwrap(), &text);
        prop_assert_eq!(serde_json::from_str::<Value>(&text).unwrap()["tags"].as_array().unwrap().len(), tags.len());
    }

    #[test]
    fn raw_body_hashes_the_bytes_as_sent_and_writes_what_json_does(value in inputs::json()) {
        let request = request_with_body("application/json", format!("{value:#}"));
        let [raw, json] = ["raw-body", "json"].map(|name| Canonicalizer::new(name, &json!({})).call(&request).unwrap());
        prop_assert_eq!(raw.document, json.document);
        prop_assert_eq!(raw.legacy.unwrap().bytes, format!("{value:#}").into_bytes());
        prop_assert!(json.legacy.is_none());
    }
}
