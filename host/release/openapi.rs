//! Describes one major of the user's API in OpenAPI 3.1.

use canonhost_mapping::{Pointer, form, json};
use serde_json::{Map, Value, json};

use super::schema::{dialect, make_plain};
use super::{ReadingRule, Release};
use crate::protocol::{Code, Problem};

/// The host's own errors.
pub fn problem_response() -> Value {
    let text = json!({ "type": "string" });
    let errors =
        json!({ "type": "array", "items": { "type": "object", "properties": { "pointer": text, "detail": text } } });
    let schema = json!({
        "type": "object",
        "required": ["status", "code", "detail", "request_id"],
        "properties": {
            "status": { "type": "integer" }, "code": text, "detail": text, "pointer": text, "errors": errors, "request_id": text,
        },
    });
    json!({ "description": "A problem", "content": { "application/problem+json": { "schema": schema } } })
}

/// `readers` are the releases that read the major's new keys, one for each operation.
pub fn describe<'a>(major: u64, readers: impl Iterator<Item = &'a Release>) -> Result<Value, Problem> {
    let (mut paths, mut schemas) = (json!({}), Map::new());
    for release in readers {
        let definition = &release.definition;
        let mut operation = json!({
            "operationId": definition.operation,
            "parameters": parameters(major, release),
            "responses": {
                "2XX": { "description": "The outcome. A replay also has the header `Idempotent-Replayed: true`." },
                "default": problem_response(),
            },
        });
        let mut add_schema = |name: String, text: &str| {
            let mut schema = json::parse(text.as_bytes()).unwrap_or_default();
            if definition.has_rule(ReadingRule::HeedOlderDraft) {
                schema = dialect::upgraded(&schema).unwrap_or(schema);
            }
            make_plain(&mut schema, &format!("/components/schemas/{name}"));
            schemas.insert(name.clone(), schema.clone());
            (json!({ "$ref": format!("#/components/schemas/{name}") }), schema)
        };
        if let Some(text) = &definition.schema {
            let (reference, _) = add_schema(definition.operation.clone(), text);
            let media_types = release.media_types()?.into_iter();
            let content: Value = media_types.map(|name| (name, json!({ "schema": reference }))).collect();
            operation["requestBody"] = json!({ "required": !definition.body_optional, "content": content });
        }
        if let (Some(text), Some(parameters)) = (&definition.query_schema, operation["parameters"].as_array_mut()) {
            // No operation's name starts with a dot.
            parameters.extend(typed_query(&add_schema(format!(".{}.query", definition.operation), text).1));
        }
        paths[definition.route.path()][definition.route.method().to_ascii_lowercase()] = operation;
    }
    if paths == json!({}) {
        return Err(Problem::new(Code::NotFound, format!("no operation has an active release of major {major}")));
    }
    Ok(json!({
        "openapi": "3.1.0",
        "info": { "title": format!("Version {major}"), "version": major.to_string() },
        "security": [{ "bearer": [] }],
        "paths": paths,
        "components": { "schemas": schemas, "securitySchemes": { "bearer": { "type": "http", "scheme": "bearer" } } },
    }))
}

fn typed_query(query: &Value) -> impl Iterator<Item = Value> {
    query["properties"].as_object().into_iter().flatten().map(|(name, schema)| {
        let required = query["required"].as_array().is_some_and(|names| names.contains(&name.as_str().into()));
        let style = match schema[form::DELIMITER].as_str() {
            Some(" ") => "spaceDelimited",
            Some("|") => "pipeDelimited",
            _ if schema["type"] == "object" => "deepObject",
            _ => "form",
        };
        let explode = schema.get(form::DELIMITER).is_none();
        json!({ "name": name, "in": "query", "required": required, "style": style, "explode": explode, "schema": schema })
    })
}

fn parameters(major: u64, release: &Release) -> Vec<Value> {
    let definition = &release.definition;
    let parameter = |place: &str, part: &str, name: &str, required: bool| {
        let mut schema = json!({ "type": "string" });
        if let Some(default) = release.parameter_defaults.get(&Pointer::default().key(part).key(name)) {
            schema["default"] = default.clone();
        }
        json!({ "name": name, "in": place, "required": required, "schema": schema })
    };
    let version =
        json!({ "name": "Schema-Version", "in": "header", "required": true, "schema": { "const": major.to_string() } });
    let key = parameter("header", "headers", definition.key_header_as_shown(), true);
    let path = definition.route.parameters().map(|name| parameter("path", "path", name, true));
    let query = definition.query.iter().map(|name| parameter("query", "query", name, false));
    let headers = definition.headers.iter().map(|name| parameter("header", "headers", name, false));
    [key, version].into_iter().chain(path).chain(query).chain(headers).collect()
}
