//! Builds the schema of a whole canonical request around the schema of its body.

use std::collections::BTreeMap;

use canonhost_mapping::Pointer;
use serde_json::{Map, Value, json};

use super::references;
use crate::release::Definition;

pub const BODY_LOCATION: &str = "/$defs/body";

pub fn around(body: Option<Value>, definition: &Definition, defaults: &BTreeMap<Pointer, Value>) -> Value {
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
    if let Some(mut body) = body {
        references::make_plain(&mut body, BODY_LOCATION);
        envelope["$defs"]["body"] = body;
        envelope["properties"]["body"] = json!({ "$ref": format!("#{BODY_LOCATION}") });
        required.push("body");
    }
    envelope["required"] = required.into();
    envelope
}
