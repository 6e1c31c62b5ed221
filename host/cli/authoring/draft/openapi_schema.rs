//! Cuts a schema out of an OpenAPI document, as a JSON Schema 2020-12 that stands alone.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use super::openapi::{Files, Location};

/// Prose and hints for other tools. A release never changes, so they would only go stale in it.
const DROPPED: [&str; 12] = [
    "$id",
    "$schema",
    "deprecated",
    "description",
    "discriminator",
    "example",
    "examples",
    "externalDocs",
    "nullable",
    "title",
    "writeOnly",
    "xml",
];
const HOLD_ONE: [&str; 10] = [
    "additionalProperties",
    "contains",
    "else",
    "if",
    "items",
    "not",
    "propertyNames",
    "then",
    "unevaluatedItems",
    "unevaluatedProperties",
];
const HOLD_LISTS: [&str; 4] = ["allOf", "anyOf", "oneOf", "prefixItems"];
const HOLD_NAMED: [&str; 3] = ["dependentSchemas", "patternProperties", "properties"];

struct Extraction<'a> {
    files: &'a mut Files,
    is_3_0: bool,
    /// Each schema that is referred to, with its name under `$defs`.
    definitions: Vec<(Location, String)>,
}

pub fn extract(files: &mut Files, at: &Location, is_3_0: bool) -> anyhow::Result<Value> {
    let mut extraction = Extraction { files, is_3_0, definitions: Vec::new() };
    let mut schema = extraction.convert_at(at)?;
    let mut converted = Map::new();
    while let Some((location, name)) = extraction.definitions.get(converted.len()).cloned() {
        converted.insert(name, extraction.convert_at(&location)?);
    }
    if let Value::Object(keywords) = &mut schema {
        keywords.insert("$schema".into(), "https://json-schema.org/draft/2020-12/schema".into());
        keywords.extend((!converted.is_empty()).then(|| ("$defs".to_owned(), converted.into())));
    }
    Ok(schema)
}

impl Extraction<'_> {
    fn convert_at(&mut self, at: &Location) -> anyhow::Result<Value> {
        let schema = self.files.get(at)?.unwrap_or_else(|| json!({}));
        self.convert(schema, at)
    }

    fn convert(&mut self, schema: Value, at: &Location) -> anyhow::Result<Value> {
        let Value::Object(mut keywords) = schema else { return Ok(schema) };
        let is_nullable = keywords.get("nullable") == Some(&true.into());
        if self.is_3_0 && keywords.contains_key("$ref") {
            // OpenAPI 3.0 ignores the siblings of a reference, but authors who put `readOnly` there do mean it.
            keywords.retain(|keyword, _| keyword == "$ref" || keyword == "readOnly");
        }
        self.excuse_read_only(&mut keywords, at)?;
        keywords.retain(|keyword, _| {
            !DROPPED.contains(&keyword.as_str()) && !keyword.starts_with("x-") && keyword != "$defs"
        });
        for (keyword, value) in &mut keywords {
            let at = at.below(keyword);
            match (keyword.as_str(), value) {
                ("$ref", Value::String(reference)) => *reference = format!("#/$defs/{}", self.name(&at, reference)?),
                (keyword, value) if HOLD_ONE.contains(&keyword) => *value = self.convert(value.take(), &at)?,
                (keyword, Value::Array(schemas)) if HOLD_LISTS.contains(&keyword) => {
                    for (index, schema) in schemas.iter_mut().enumerate() {
                        *schema = self.convert(schema.take(), &at.below(&index.to_string()))?;
                    }
                }
                (keyword, Value::Object(schemas)) if HOLD_NAMED.contains(&keyword) => {
                    for (name, schema) in schemas {
                        *schema = self.convert(schema.take(), &at.below(name))?;
                    }
                }
                _ => {}
            }
        }
        // OpenAPI 3.0 marks a bound as exclusive with a flag beside it.
        for (flag, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
            if keywords.get(flag).is_some_and(Value::is_boolean) && keywords.remove(flag) == Some(true.into()) {
                let limit = keywords.remove(bound);
                keywords.extend(limit.map(|limit| (flag.to_owned(), limit)));
            }
        }
        Ok(if is_nullable { allow_null(keywords) } else { keywords.into() })
    }

    /// A read-only property is required only in responses.
    fn excuse_read_only(&mut self, keywords: &mut Map<String, Value>, at: &Location) -> anyhow::Result<()> {
        let Some(Value::Array(required)) = keywords.get("required") else { return Ok(()) };
        let mut still_required = Vec::new();
        for name in required {
            let property = name.as_str().and_then(|name| keywords.get("properties")?.get(name));
            if !self.is_read_only(property.cloned().unwrap_or_default(), at)? {
                still_required.push(name.clone());
            }
        }
        keywords.insert("required".into(), still_required.into());
        Ok(())
    }

    /// Whether a schema in the file of `at` says `readOnly`, by itself or through `$ref` and `allOf`.
    fn is_read_only(&mut self, schema: Value, at: &Location) -> anyhow::Result<bool> {
        let (mut pending, mut seen) = (vec![(schema, at.clone())], HashSet::new());
        while let Some((schema, at)) = pending.pop() {
            if schema["readOnly"] == true {
                return Ok(true);
            }
            pending.extend(schema["allOf"].as_array().into_iter().flatten().map(|part| (part.clone(), at.clone())));
            // A broken reference is reported with its exact location when the property itself is converted.
            let target = schema["$ref"].as_str().and_then(|reference| self.files.resolve(&at, reference).ok());
            if let Some(target) = target.filter(|target| seen.insert(target.clone())) {
                pending.push((self.files.get(&target)?.unwrap_or_default(), target));
            }
        }
        Ok(false)
    }

    fn name(&mut self, from: &Location, reference: &str) -> anyhow::Result<String> {
        let target = self.files.resolve(from, reference)?;
        if let Some((_, name)) = self.definitions.iter().find(|(known, _)| *known == target) {
            return Ok(name.clone());
        }
        let last = target.pointer.rsplit('/').next().filter(|last| !last.is_empty()).unwrap_or("schema");
        let mut name =
            last.replace(|character: char| !character.is_ascii_alphanumeric() && !"._-".contains(character), "_");
        while self.definitions.iter().any(|(_, taken)| *taken == name) {
            name.push('_');
        }
        self.definitions.push((target, name.clone()));
        Ok(name)
    }
}

fn allow_null(mut keywords: Map<String, Value>) -> Value {
    if ["$ref", "allOf", "anyOf", "oneOf"].iter().any(|keyword| keywords.contains_key(*keyword)) {
        // A default inside a branch would never be filled in.
        let default = keywords.remove("default").map(|default| ("default".to_owned(), default));
        return default.into_iter().chain([("anyOf".to_owned(), json!([keywords, { "type": "null" }]))]).collect();
    }
    if let Some(kind @ Value::String(_)) = keywords.get_mut("type") {
        *kind = json!([kind, "null"]);
    }
    if let Some(Value::Array(values)) = keywords.get_mut("enum") {
        values.extend((!values.contains(&Value::Null)).then_some(Value::Null));
    }
    keywords.into()
}
