//! The admin API's OpenAPI document, generated from the same types that its routes are.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

use super::admin::{ForEachCommand, IMPORT_PATH, METRICS_PATH, OPENAPI_PATH, UPLOAD_PATH, for_each_command};
use crate::release::openapi::problem_response;
use crate::service::admin::apply::Applied;
use crate::service::admin::import::ImportEvent;
use crate::service::admin::{Access, Command};

struct Builder {
    generator: SchemaGenerator,
    paths: Value,
}

impl Builder {
    fn content<T: JsonSchema>(&mut self, media_type: &str) -> Value {
        json!({ media_type: { "schema": self.generator.subschema_for::<T>() } })
    }

    fn add(&mut self, path: &str, access: Access, summary: &str, answer: Value) -> &mut Value {
        let operation = &mut self.paths[path][if access == Access::Read { "get" } else { "post" }];
        *operation = json!({
            "summary": summary,
            "security": [{ "bearer": [if access == Access::Change { "admin" } else { "read-only" }] }],
            "responses": {
                "200": { "description": "Done", "content": answer },
                "default": { "$ref": "#/components/responses/Problem" },
            },
        });
        operation
    }
}

impl ForEachCommand for Builder {
    fn command<C: Command>(&mut self) {
        let schema = C::json_schema(&mut self.generator).to_value();
        let summary = schema["description"].as_str().unwrap_or_default();
        let answer = self.content::<C::Output>("application/json");
        if C::ACCESS == Access::Read {
            let parameters = schema["properties"].as_object().into_iter().flatten().map(|(name, field)| {
                let required = schema["required"].as_array().is_some_and(|names| names.contains(&name.as_str().into()));
                json!({ "name": name, "in": "query", "required": required, "schema": field })
            });
            self.add(C::PATH, C::ACCESS, summary, answer)["parameters"] = parameters.collect();
        } else {
            let body = json!({ "required": true, "content": self.content::<C>("application/json") });
            self.add(C::PATH, C::ACCESS, summary, answer)["requestBody"] = body;
        }
    }
}

pub fn document() -> Value {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut builder = Builder { generator: settings.into_generator(), paths: json!({}) };
    for_each_command(&mut builder);

    let body = |media_type: &str| json!({ "required": true, "content": { media_type: {} } });
    let applied = builder.content::<Applied>("application/json");
    builder.add(UPLOAD_PATH, Access::Change, "Upload one plugin.", applied)["requestBody"] = body("application/wasm");
    let events = builder.content::<ImportEvent>("application/jsonl");
    let import = builder.add(
        IMPORT_PATH,
        Access::Change,
        "Import records. The last line of the answer says how it ended.",
        events,
    );
    import["requestBody"] = body("application/jsonl");
    import["parameters"] = json!([{ "name": "release", "in": "query", "schema": { "type": "string" } }]);
    builder.add(METRICS_PATH, Access::Read, "Metrics for Prometheus.", json!({ "application/openmetrics-text": {} }));
    builder.add(OPENAPI_PATH, Access::Read, "This document.", json!({ "application/json": {} }));
    for (path, summary) in [("/healthz", "The process is up."), ("/readyz", "The host can serve requests.")] {
        builder.add(path, Access::Read, summary, json!({ "text/plain": {} }))["security"] = json!([]);
    }
    json!({
        "openapi": "3.1.0",
        "info": { "title": "canonhost admin API", "version": env!("CARGO_PKG_VERSION") },
        "paths": builder.paths,
        "components": {
            "schemas": builder.generator.take_definitions(true),
            "responses": { "Problem": problem_response() },
            "securitySchemes": { "bearer": { "type": "http", "scheme": "bearer" } },
        },
    })
}
