//! The API's own shape for the host's problems, so that its SDKs recognize them.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::protocol::{Code, Outcome};

const PLACEHOLDERS: [&str; 4] = ["{code}", "{detail}", "{pointer}", "{request_id}"];

/// The host sets these itself. An API may still name its own `Content-Type`.
const OWN_HEADERS: [&str; 1] = ["canonhost-problem"];

/// `body` and `headers` for every problem, and a table for any problem code that differs.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(with = "ErrorsSchema")]
pub struct Errors(Map<String, Value>);

/// `body` and `headers` for every problem, and a table for any problem code that differs.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "it only describes the table to editors")]
struct ErrorsSchema {
    body: Option<Value>,
    headers: Option<BTreeMap<String, String>>,
    #[serde(flatten)]
    by_code: BTreeMap<String, ErrorShape>,
}

/// `{code}`, `{detail}`, `{pointer}` and `{request_id}` are filled in inside strings.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct ErrorShape {
    /// From 400 to 599.
    pub status: Option<u16>,
    pub body: Option<Value>,
    pub headers: BTreeMap<String, String>,
}

impl Errors {
    fn common(&self) -> Value {
        self.0
            .iter()
            .filter(|(key, _)| ["body", "headers"].contains(&key.as_str()))
            .map(|(key, it)| (key, it.clone()))
            .collect()
    }

    /// The shape for one problem. `values` are those of the placeholders, in their order.
    pub fn shape(&self, code: Code, values: [&str; 4]) -> ErrorShape {
        let read = |table: &Value| ErrorShape::deserialize(table).unwrap_or_default();
        let (common, own) = (read(&self.common()), self.0.get(code.name()).map(read).unwrap_or_default());
        let headers = common.headers.into_iter().chain(own.headers);
        let mut body = own.body.or(common.body);
        body.iter_mut().for_each(|body| fill_strings(body, &values));
        // A detail can quote what a client sent, and must not end a header.
        let header_text = |text: &str| fill(text, &values).replace(char::is_control, " ");
        ErrorShape {
            status: own.status,
            body,
            headers: headers.map(|(name, value)| (name.to_ascii_lowercase(), header_text(&value))).collect(),
        }
    }

    /// The key under `[errors]` that is wrong, and why.
    pub(super) fn check(&self) -> Result<(), (&str, String)> {
        for (key, value) in &self.0 {
            let table = match key.as_str() {
                "body" | "headers" => serde_json::json!({ key: value }),
                code if Code::public_names().any(|name| name == code) => value.clone(),
                "status" => {
                    return Err((key, "`status` belongs under one problem code, as in [errors.key-reused]".into()));
                }
                other => {
                    let nearest = crate::release::nearest(other, Code::public_names().chain(["body", "headers"]));
                    return Err((
                        key,
                        format!("there is no problem code `{other}`; the nearest is `{}`", nearest.unwrap_or_default()),
                    ));
                }
            };
            check_shape(&table).map_err(|reason| (key.as_str(), reason))?;
        }
        Ok(())
    }
}

fn check_shape(table: &Value) -> Result<(), String> {
    let shape: ErrorShape = serde_json::from_str(&table.to_string()).map_err(|error| {
        let message = error.to_string();
        crate::release::manifest::with_nearest_key(message.split(" at line ").next().unwrap_or_default())
    })?;
    if shape.status.is_some_and(|status| !(400..600).contains(&status)) {
        return Err("`status` must be from 400 to 599, or clients would take a problem for a success".into());
    }
    for (name, value) in &shape.headers {
        let lower = name.to_ascii_lowercase();
        let is_own = Outcome::UNSTORED_HEADERS.iter().chain(&OWN_HEADERS).any(|own| *own == lower);
        if is_own || !Outcome::is_header_name(name) || value.contains(char::is_control) {
            return Err(format!("the header {name:?} is reserved or malformed"));
        }
    }
    Ok(())
}

fn fill_strings(value: &mut Value, values: &[&str; 4]) {
    match value {
        Value::String(text) => *text = fill(text, values),
        Value::Array(elements) => elements.iter_mut().for_each(|element| fill_strings(element, values)),
        Value::Object(members) => members.values_mut().for_each(|member| fill_strings(member, values)),
        _ => {}
    }
}

/// In one pass, so that a placeholder inside a value stays text.
fn fill(template: &str, values: &[&str; 4]) -> String {
    let (mut filled, mut rest) = (String::new(), template);
    while let Some(at) = rest.find('{') {
        let found = PLACEHOLDERS.iter().zip(values).find(|(name, _)| rest[at..].starts_with(**name));
        let (written, value) = found.map_or(("{", "{"), |(name, value)| (*name, *value));
        filled.extend([&rest[..at], value]);
        rest = &rest[at + written.len()..];
    }
    filled + rest
}
