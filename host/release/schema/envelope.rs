//! Builds the schema of a whole canonical request around the schemas that its author wrote.

use std::collections::BTreeMap;

use canonhost_mapping::schema::Schema;
use canonhost_mapping::{Pointer, json};
use serde_json::{Map, Value, json};

use super::{dialect, optional, references};
use crate::release::{Definition, ReadingRule};

pub const BODY_LOCATION: &str = "/$defs/body";
pub const QUERY_LOCATION: &str = "/$defs/query";

const MAX_SCHEMA_DEPTH: usize = 128;

/// A release's own schemas, as 2020-12.
pub struct Written {
    pub body: Option<Value>,
    pub query: Option<Value>,
}

impl Written {
    pub fn of(definition: &Definition) -> Result<Self, String> {
        let parse = |key: &str, text: &Option<String>| {
            let parsed = text.as_ref().map(|text| json::parse_to_depth(text.as_bytes(), MAX_SCHEMA_DEPTH));
            let schema = parsed.transpose().map_err(|fault| format!("{key}: {fault}"))?;
            let heeded = schema.as_ref().filter(|_| definition.has_rule(ReadingRule::HeedOlderDraft));
            Ok::<_, String>(heeded.and_then(dialect::upgraded).or(schema))
        };
        Ok(Self { body: parse("schema", &definition.schema)?, query: parse("query_schema", &definition.query_schema)? })
    }

    /// The schema of the whole request and its graph, which is safe to walk. `defaults` are those that mapping entries
    /// give to parameters without a schema.
    pub fn envelope(
        &self,
        definition: &Definition,
        defaults: &BTreeMap<Pointer, Value>,
    ) -> Result<(Value, Schema), String> {
        let mut envelope = self.around(definition, defaults);
        let mut graph = Schema::new(&envelope);
        references::check_expansion(&graph).map_err(|fault| format!("schema: {fault}"))?;
        let mut is_edited = definition.has_rule(ReadingRule::FillDefaultsInOptionalModels)
            && optional::expose_defaults(&mut envelope, &graph);
        if definition.route.method() == "PATCH" {
            for node in graph.nodes().iter().filter(|node| node.location.starts_with(QUERY_LOCATION)) {
                let keywords = envelope.pointer_mut(&node.location).and_then(Value::as_object_mut);
                is_edited |= keywords.and_then(|keywords| keywords.remove("default")).is_some();
            }
        }
        if is_edited {
            graph = Schema::new(&envelope);
        }
        Ok((envelope, graph))
    }

    fn around(&self, definition: &Definition, defaults: &BTreeMap<Pointer, Value>) -> Value {
        let part = |part: &str, names: Vec<&str>| {
            let parameter = |name: &str| match defaults.get(&Pointer::default().key(part).key(name)) {
                Some(default) => json!({ "type": "string", "default": default }),
                None => json!({ "type": "string" }),
            };
            let properties: Map<_, _> = names.iter().map(|&name| (name.to_owned(), parameter(name))).collect();
            json!({ "type": "object", "properties": properties, "required": if part == "path" { names } else { Vec::new() } })
        };
        let mut envelope = json!({
            "type": "object",
            "properties": {
                "headers": part("headers", definition.headers.iter().map(String::as_str).collect()),
                "path": part("path", definition.route.parameters().collect()),
                "query": part("query", definition.query.iter().map(String::as_str).collect()),
            },
        });
        let mut required = Vec::from_iter(definition.route.parameters().next().map(|_| "path"));
        let needs_query = |query: &Value| query["required"].as_array().is_some_and(|names| !names.is_empty());
        for (name, location, schema, is_required) in [
            ("body", BODY_LOCATION, &self.body, !definition.body_optional),
            ("query", QUERY_LOCATION, &self.query, self.query.as_ref().is_some_and(needs_query)),
        ] {
            let Some(mut schema) = schema.clone() else { continue };
            references::make_plain(&mut schema, location);
            envelope["$defs"][name] = schema;
            envelope["properties"][name] = json!({ "$ref": format!("#{location}") });
            required.extend(is_required.then_some(name));
        }
        envelope["required"] = required.into();
        envelope
    }
}

/// Whether the release, as its rules stand, would read requests in another way with this rule too.
pub fn is_changed_by(definition: &Definition, rule: ReadingRule) -> bool {
    let Some(written) = Written::of(definition).ok().filter(|_| !definition.has_rule(rule)) else { return false };
    match rule {
        ReadingRule::HeedOlderDraft => {
            written.body.iter().chain(&written.query).any(|it| dialect::upgraded(it).is_some())
        }
        _ if !definition.schema.as_ref().is_some_and(|text| text.contains("\"default\"")) => false,
        ReadingRule::FillDefaultsInOptionalModels if definition.route.method() == "PATCH" => false,
        ReadingRule::FillDefaultsInOptionalModels => {
            let envelope = written.envelope(definition, &BTreeMap::new());
            envelope.is_ok_and(|(mut envelope, graph)| optional::expose_defaults(&mut envelope, &graph))
        }
        ReadingRule::SkipPatchAndReadOnlyDefaults => !super::ExcludedDefaults::of(definition).pointers().is_empty(),
    }
}
