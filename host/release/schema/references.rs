//! Turns every kind of reference into a plain JSON Pointer, so that no plugin has to resolve URIs.

use std::collections::HashMap;

use canonhost_mapping::schema::{NodeId, Schema};
use canonhost_mapping::{Fault, escape};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::Value;
use url::Url;

/// How many subschemas may apply to one value. References can double that at each level.
const MAX_EXPANSION: usize = 10_000;
const MAX_REFERENCE_CHAIN: usize = 128;

const DATA_KEYWORDS: [&str; 5] = ["const", "default", "enum", "example", "examples"];
const NAMING_KEYWORDS: [&str; 5] = ["$defs", "definitions", "dependentSchemas", "patternProperties", "properties"];

#[derive(Default)]
struct Index {
    /// Each resource and anchor by its absolute URI.
    locations: HashMap<Url, String>,
    /// Each reference's own location, and its target.
    references: Vec<(String, Url)>,
}

/// Rewrites `schema` to stand at `new_root` in a larger one. A `$dynamicRef` is resolved as a `$ref` would be.
pub fn make_plain(schema: &mut Value, new_root: &str) {
    let Ok(base) = Url::parse("json-schema:///") else { return };
    let mut index = Index::default();
    index.locations.insert(base.clone(), String::new());
    index.scan(schema, &base, String::new());
    for (location, target) in &index.references {
        if let (Some(Value::Object(keywords)), Some(target)) = (schema.pointer_mut(location), index.resolve(target)) {
            keywords.insert("$ref".into(), format!("#{new_root}{target}").into());
        }
    }
}

impl Index {
    fn scan(&mut self, schema: &mut Value, base: &Url, location: String) {
        let keywords = match schema {
            Value::Object(keywords) => keywords,
            Value::Array(schemas) => {
                let elements = schemas.iter_mut().enumerate();
                return elements.for_each(|(index, schema)| self.scan(schema, base, format!("{location}/{index}")));
            }
            _ => return,
        };
        let mut take = |keyword: &str| keywords.remove(keyword).and_then(|value| value.as_str().map(str::to_owned));
        let mut id = take("$id").and_then(|id| base.join(&id).ok());
        if let Some(id) = &mut id {
            id.set_fragment(None);
            self.locations.insert(id.clone(), location.clone());
        }
        let base = id.as_ref().unwrap_or(base);
        take("$schema");
        let anchors = [take("$anchor"), take("$dynamicAnchor")].into_iter().flatten();
        let anchors = anchors.filter_map(|anchor| base.join(&format!("#{anchor}")).ok());
        self.locations.extend(anchors.map(|anchor| (anchor, location.clone())));
        let target = take("$ref").or(take("$dynamicRef")).and_then(|target| base.join(&target).ok());
        self.references.extend(target.map(|target| (location.clone(), target)));

        for (keyword, value) in keywords.iter_mut().filter(|(keyword, _)| !DATA_KEYWORDS.contains(&keyword.as_str())) {
            let below = format!("{location}/{}", escape(keyword));
            match value {
                Value::Object(named) if NAMING_KEYWORDS.contains(&keyword.as_str()) => {
                    named
                        .iter_mut()
                        .for_each(|(name, schema)| self.scan(schema, base, format!("{below}/{}", escape(name))));
                }
                _ => self.scan(value, base, below),
            }
        }
    }

    fn resolve(&self, target: &Url) -> Option<String> {
        self.locations.get(target).cloned().or_else(|| {
            let pointer = percent_decode_str(target.fragment()?).decode_utf8().ok()?;
            let mut resource = target.clone();
            resource.set_fragment(None);
            Some(format!("{}{pointer}", self.locations.get(&resource)?))
        })
    }
}

pub fn encode(pointer: &str) -> String {
    const KEPT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'~').remove(b'$');
    utf8_percent_encode(pointer, KEPT).to_string()
}

/// A validator reads references as URIs, where some characters of a pointer need escaping.
pub fn encode_for_uris(envelope: &mut Value, graph: &Schema) {
    for node in graph.nodes() {
        if let Some(Value::String(target)) = envelope.pointer_mut(&format!("{}/$ref", node.location)) {
            *target = format!("#{}", encode(target.trim_start_matches('#')));
        }
    }
}

/// Refuses a schema whose validation of a single value would never end, or take exponential time.
pub fn check_expansion(graph: &Schema) -> Result<(), Fault> {
    let mut known = vec![None; graph.nodes().len()];
    (0..known.len()).try_for_each(|id| expansion(graph, id, &mut known, 0).map(drop))
}

fn expansion(graph: &Schema, id: NodeId, known: &mut [Option<usize>], chain: usize) -> Result<usize, Fault> {
    if let Some(size) = known[id] {
        return Ok(size);
    }
    let node = &graph[id];
    let fault = |reason| Fault::new(node.location.trim_start_matches("/$defs/body"), reason);
    if chain > MAX_REFERENCE_CHAIN {
        return Err(fault(
            "references here run in a circle, or through more than 128 others, without entering a field",
        ));
    }
    let mut size = 1;
    for part in node.all.iter().copied().chain(node.alternatives()).chain(node.condition.as_ref().map(|it| it.test)) {
        size += expansion(graph, part, known, chain + 1)?;
    }
    if size > MAX_EXPANSION {
        return Err(fault("more than 10,000 subschemas apply to one value here"));
    }
    known[id] = Some(size);
    Ok(size)
}
