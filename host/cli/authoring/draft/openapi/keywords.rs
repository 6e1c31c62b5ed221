//! The keywords of a schema that hold no other schema, and the slips that real documents make in them.

use canonhost_mapping::json::Decimal;
use serde_json::{Map, Value, json};

use super::yaml::is_text_schema;

const NUMERIC: [&str; 13] = [
    "exclusiveMaximum",
    "exclusiveMinimum",
    "maxContains",
    "maxItems",
    "maxLength",
    "maxProperties",
    "maximum",
    "minContains",
    "minItems",
    "minLength",
    "minProperties",
    "minimum",
    "multipleOf",
];

/// All else is prose or a hint for other tools. A release never changes, so that would only go stale in it.
const OTHERS: [&str; 9] =
    ["const", "default", "dependentRequired", "enum", "format", "pattern", "readOnly", "type", "uniqueItems"];

pub fn is_kept(keyword: &str) -> bool {
    NUMERIC.contains(&keyword) || OTHERS.contains(&keyword)
}

pub fn requires(schema: &Value, name: &str) -> bool {
    schema["required"].as_array().is_some_and(|names| names.iter().any(|it| it == name))
}

fn as_text(value: &mut Value) {
    if value.is_number() || value.is_boolean() {
        *value = value.to_string().into();
    }
}

fn as_number(value: &mut Value) {
    if let Some(number) = value.as_str().and_then(|text| Decimal::parse(text).ok()) {
        *value = number.to_value();
    }
}

/// Corrects what can only have one meaning. Any other mistake stays, so that compiling the schema reports it.
pub fn mend(keywords: &mut Map<String, Value>) {
    keywords.retain(|keyword, value| match keyword.as_str() {
        "allOf" | "anyOf" | "enum" | "oneOf" | "required" => value.as_array().is_none_or(|list| !list.is_empty()),
        "readOnly" => *value == true,
        // Generators write this for an object that takes any field, and the host would close it.
        "properties" => *value != json!({}),
        _ => true,
    });
    keywords.iter_mut().filter(|(keyword, _)| NUMERIC.contains(&keyword.as_str())).for_each(|(_, it)| as_number(it));
    if let Some(Value::Array(names)) = keywords.get_mut("required") {
        names.iter_mut().for_each(as_text);
        let mut seen = std::collections::HashSet::new();
        names.retain(|name| seen.insert(name.to_string()));
    }
    if let Some(Value::Array(kinds)) = keywords.get_mut("type") {
        kinds.iter_mut().filter(|kind| kind.is_null()).for_each(|kind| *kind = "null".into());
    }
    let kind = keywords.get("type").cloned().unwrap_or_default();
    if kind == "file" {
        keywords.extend([("type".to_owned(), json!("string")), ("format".to_owned(), json!("binary"))]);
    }
    if keywords.get("format").is_some_and(|format| format == "binary") {
        // They count a file's bytes, and the canonical request holds it as a longer text.
        keywords.retain(|keyword, _| keyword != "minLength" && keyword != "maxLength");
    }
    let Some(Value::Array(values)) = keywords.get_mut("enum") else { return };
    if is_text_schema(&json!({ "type": kind })) {
        values.iter_mut().for_each(as_text);
    } else if kind == "integer" || kind == "number" {
        values.iter_mut().for_each(as_number);
    } else if kind == "array" && !values.iter().any(Value::is_array) {
        // NestJS and Grape list the values of a list's elements beside `items`.
        let values = keywords.remove("enum");
        if let Value::Object(items) = keywords.entry("items").or_insert_with(|| json!({})) {
            items.entry("enum").or_insert(values.unwrap_or_default());
        }
    }
}

pub fn allow_null(mut keywords: Map<String, Value>) -> Value {
    if ["$ref", "allOf", "anyOf", "const", "oneOf"].iter().any(|keyword| keywords.contains_key(*keyword)) {
        // A default inside a branch would never be filled in.
        let default = keywords.remove("default").map(|default| ("default".to_owned(), default));
        return default.into_iter().chain([("anyOf".to_owned(), json!([keywords, { "type": "null" }]))]).collect();
    }
    if let Some(kind @ Value::String(_)) = keywords.get_mut("type").filter(|kind| *kind != "null") {
        *kind = json!([kind, "null"]);
    }
    if let Some(Value::Array(values)) = keywords.get_mut("enum") {
        values.extend((!values.contains(&Value::Null)).then_some(Value::Null));
    }
    keywords.into()
}
