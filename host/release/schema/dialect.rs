//! Rewrites a JSON Schema of an older draft into 2020-12, which is all that the host and its plugins read.

use jsonschema::Draft;
use serde_json::{Map, Value, json};

pub const HOLD_ONE: [&str; 11] = [
    "additionalProperties",
    "contains",
    "contentSchema",
    "else",
    "if",
    "items",
    "not",
    "propertyNames",
    "then",
    "unevaluatedItems",
    "unevaluatedProperties",
];
pub const HOLD_LISTS: [&str; 4] = ["allOf", "anyOf", "oneOf", "prefixItems"];
pub const HOLD_NAMED: [&str; 5] = ["$defs", "definitions", "dependentSchemas", "patternProperties", "properties"];

/// The schemas directly inside a 2020-12 schema.
pub fn subschemas(keywords: &mut Map<String, Value>) -> Vec<&mut Value> {
    let mut found = Vec::new();
    for (keyword, value) in keywords {
        match value {
            value if HOLD_ONE.contains(&keyword.as_str()) => found.push(value),
            Value::Array(schemas) if HOLD_LISTS.contains(&keyword.as_str()) => {
                found.extend(schemas);
            }
            Value::Object(schemas) if HOLD_NAMED.contains(&keyword.as_str()) => {
                found.extend(schemas.values_mut());
            }
            _ => {}
        }
    }
    found
}

/// Gives the schema in 2020-12, if it names an older draft and would mean something else as it stands.
pub fn upgraded(schema: &Value) -> Option<Value> {
    let draft = Draft::Draft202012.detect(schema);
    let mut upgraded =
        [Draft::Draft4, Draft::Draft6, Draft::Draft7, Draft::Draft201909].contains(&draft).then(|| schema.clone())?;
    upgrade(&mut upgraded, draft, schema["$recursiveAnchor"] == true);
    (upgraded != *schema).then(|| {
        upgraded.as_object_mut().map(|keywords| keywords.remove("$schema"));
        upgraded
    })
}

/// `is_anchored` says whether the enclosing resource has `$recursiveAnchor`.
fn upgrade(schema: &mut Value, draft: Draft, mut is_anchored: bool) {
    let Value::Object(keywords) = schema else { return };
    let only_refers = draft <= Draft::Draft7 && keywords.contains_key("$ref");
    keywords.retain(|keyword, _| match keyword.as_str() {
        "$defs" | "$ref" | "$schema" | "definitions" => true,
        _ if draft.is_known_keyword(keyword) => !only_refers,
        _ => !Draft::Draft202012.is_known_keyword(keyword),
    });
    if draft == Draft::Draft201909 {
        keywords.remove("dependencies");
    }
    if let Some(Value::String(id)) = keywords.remove(if draft == Draft::Draft4 { "id" } else { "$id" }) {
        match id.split_once('#').filter(|(_, anchor)| !anchor.is_empty()) {
            Some((_, anchor)) => keywords.insert("$anchor".into(), anchor.into()),
            None => {
                is_anchored = keywords.get("$recursiveAnchor") == Some(&true.into());
                keywords.insert("$id".into(), id.into())
            }
        };
    }
    if keywords.remove("$recursiveAnchor") == Some(true.into()) {
        keywords.insert("$dynamicAnchor".into(), "recursive".into());
    }
    if keywords.remove("$recursiveRef").is_some() {
        keywords.insert("$dynamicRef".into(), if is_anchored { "#recursive" } else { "#" }.into());
    }
    if let Some(Value::String(reference)) = keywords.get_mut("$ref") {
        *reference = after_renaming(reference);
    }
    rename_older_keywords(keywords);
    subschemas(keywords).into_iter().for_each(|schema| upgrade(schema, draft, is_anchored));
}

/// Rewrites those keywords of one schema that 2020-12 spells in another way.
pub fn rename_older_keywords(keywords: &mut Map<String, Value>) {
    for (flag, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if keywords.get(flag).is_some_and(Value::is_boolean) && keywords.remove(flag) == Some(true.into()) {
            let limit = keywords.remove(bound);
            keywords.extend(limit.map(|limit| (flag.to_owned(), limit)));
        }
    }
    let further_items = keywords.remove("additionalItems");
    if keywords.get("items").is_some_and(Value::is_array) {
        let first_items = keywords.remove("items");
        keywords.extend(first_items.map(|schemas| ("prefixItems".to_owned(), schemas)));
        keywords.extend(further_items.map(|schema| ("items".to_owned(), schema)));
    }
    if let Some(Value::Object(dependencies)) = keywords.remove("dependencies") {
        for (name, needed) in dependencies {
            let keyword = if needed.is_array() { "dependentRequired" } else { "dependentSchemas" };
            if let Value::Object(by_name) = keywords.entry(keyword).or_insert_with(|| json!({})) {
                by_name.insert(name, needed);
            }
        }
    }
}

/// The reference to the same schema once [`rename_older_keywords`] has moved it.
fn after_renaming(reference: &str) -> String {
    let Some((resource, pointer)) = reference.split_once("#/") else { return reference.to_owned() };
    let (mut keys, mut is_name): (Vec<_>, _) = (pointer.split('/').collect(), false);
    for index in 0..keys.len() {
        let is_numbered = keys.get(index + 1).is_some_and(|next| next.parse::<usize>().is_ok());
        keys[index] = match keys[index] {
            "items" if !is_name && is_numbered => "prefixItems",
            "additionalItems" if !is_name => "items",
            "dependencies" if !is_name => "dependentSchemas",
            other => other,
        };
        is_name = !is_name && HOLD_NAMED.contains(&keys[index]);
    }
    format!("{resource}#/{}", keys.join("/"))
}
