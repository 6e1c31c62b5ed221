//! Closing objects, against the JSON Schema test suite.

use canonhost_mapping::json;
use serde_json::{Value, json};

use super::{request_schema, vector_files};
use crate::support::public_data;

/// Whether the schema itself, apart from its subschemas, names a field.
fn is_named_at_top(schema: &Value, name: &str) -> bool {
    schema["properties"].get(name).is_some()
        || schema["required"].as_array().is_some_and(|it| it.contains(&name.into()))
}

#[test]
fn closing_objects_refuses_only_unknown_fields_and_admits_nothing_invalid() {
    let Some(folder) = public_data("vectors/json-schema-test-suite/draft2020-12") else { return };
    let (mut unloadable, mut closed, mut agreed) = (Vec::new(), 0, 0);
    // Those of `vocabulary` name a metaschema elsewhere. It is never fetched, and every schema is read as 2020-12.
    for (file, content) in vector_files(&folder).into_iter().filter(|(file, _)| file != "vocabulary") {
        for group in serde_json::from_slice::<Vec<Value>>(&content).unwrap() {
            let Ok(schema) = request_schema(&group["schema"]) else {
                unloadable.push(format!("{file}: {}", group["description"].as_str().unwrap()));
                continue;
            };
            for case in group["tests"].as_array().unwrap() {
                let label = format!("{file}: {}: {}", group["description"], case["description"]);
                let Ok(body) = json::parse(case["data"].to_string().as_bytes()) else {
                    assert!(case["data"].to_string().contains("\\u0000"), "{label}");
                    continue;
                };
                match (schema.check_body(&body), case["valid"] == true) {
                    (Ok(()), false) => panic!("{label} became valid"),
                    (Err(fault), true) => {
                        assert_eq!(fault.reason, "the schema does not have this field", "{label}");
                        let at = fault.pointer.strip_prefix("/body").unwrap();
                        assert!(body.pointer(at).is_some() && !is_named_at_top(&group["schema"], &at[1..]), "{label}");
                        closed += 1;
                    }
                    _ => agreed += 1,
                }
            }
        }
    }
    // A schema cannot be published if it fetches another, or holds a NUL.
    let tally = format!("{agreed} agree, {closed} have an unknown field; unloadable:\n{}", unloadable.join("\n"));
    insta::assert_snapshot!(tally);
}

#[test]
fn a_field_is_known_only_through_a_subschema_that_applies() {
    let named = |name: &str| json!({ "properties": { name: {} } });
    let schema = json!({
        "properties": { "kind": {}, "map": { "type": "object" }, "trigger": {} },
        "patternProperties": { "^x-": {} },
        "allOf": [named("always")],
        "anyOf": [{ "properties": { "kind": { "const": "card" }, "pan": {} } }, {}],
        "if": { "properties": { "kind": { "const": "card" } } },
        "then": named("cvc"),
        "else": named("iban"),
        "dependentSchemas": { "trigger": named("dependent") },
    });
    let schema = request_schema(&schema).unwrap();
    let unknown = |body: Value| schema.check_body(&body).err().map(|fault| fault.pointer);
    assert_eq!(unknown(json!({ "kind": "card", "pan": 1, "cvc": 1, "always": 1, "x-a": 1, "map": { "k": 1 } })), None);
    assert_eq!(unknown(json!({ "kind": "bank", "iban": 1, "trigger": 1, "dependent": 1 })), None);
    for name in ["pan", "cvc", "dependent", "other"] {
        assert_eq!(unknown(json!({ "kind": "bank", name: 1 })), Some(format!("/body/{name}")));
    }
}
