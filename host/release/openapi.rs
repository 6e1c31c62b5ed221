//! Describes one major of the user's API in OpenAPI 3.1.

use canonhost_mapping::{Pointer, json};
use serde_json::{Map, Value, json};

use super::Release;
use super::schema::make_plain;
use crate::protocol::{Code, Problem};

/// The host's own errors.
pub fn problem_response() -> Value {
    let text = json!({ "type": "string" });
    let schema = json!({
        "type": "object",
        "required": ["status", "code", "detail", "request_id"],
        "properties": { "status": { "type": "integer" }, "code": text, "detail": text, "pointer": text, "request_id": text },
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
        if let Some(mut schema) = definition.schema.as_ref().and_then(|text| json::parse(text.as_bytes()).ok()) {
            let location = format!("/components/schemas/{}", definition.operation);
            make_plain(&mut schema, &location);
            schemas.insert(definition.operation.clone(), schema);
            let content = json!({ release.media_type()?: { "schema": { "$ref": format!("#{location}") } } });
            operation["requestBody"] = json!({ "required": true, "content": content });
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
