//! Forms, against the form_urlencoded crate: whatever is accepted must hold exactly the fields that were sent.
#![no_main]

use std::sync::LazyLock;

use canonhost_sdk::canonicalizer::Setup;
use canonhost_sdk::form::Form;
use serde_json::{Value, json};

static UNTYPED: LazyLock<Vec<u8>> = LazyLock::new(|| configured(&json!({})));

static TYPED: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let body = json!({ "$ref": "#/properties/body" });
    configured(&json!({ "type": "object", "properties": {
        "a": { "type": "array", "items": body },
        "b": { "type": ["boolean", "null"] },
        "l": { "type": ["array", "number"], "items": { "type": "integer" } },
        "m": { "type": ["object", "array"], "additionalProperties": body },
    } }))
});

fn configured(body: &Value) -> Vec<u8> {
    let schema = json!({ "properties": { "body": body } }).to_string();
    Form::configure(&Setup { schema, options: "{}".into(), volatile: Vec::new() }).unwrap()
}

fn fields(name: &str, value: &Value) -> Vec<(String, Value)> {
    match value {
        Value::Object(members) if !members.is_empty() || name.is_empty() => {
            let below = |key: &String| if name.is_empty() { key.clone() } else { format!("{name}[{key}]") };
            members.iter().flat_map(|(key, member)| fields(&below(key), member)).collect()
        }
        Value::Array(elements) if !elements.is_empty() => {
            elements.iter().flat_map(|element| fields(&format!("{name}[]"), element)).collect()
        }
        _ => vec![(name.to_owned(), value.clone())],
    }
}

fn by_name(mut fields: Vec<(String, Value)>) -> Vec<(String, Value)> {
    fields.sort_by(|one, other| one.0.cmp(&other.0));
    fields
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut bare = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    while let [rest @ .., b'\r' | b'\n'] = bare {
        bare = rest;
    }
    let sent: Vec<_> = form_urlencoded::parse(bare).map(|(name, value)| (name.into_owned(), value.into())).collect();
    if let Ok(body) = Form::load(&TYPED).decode(bytes) {
        assert_eq!(fields("", &body).len(), sent.len());
    }
    if let Ok(body) = Form::load(&UNTYPED).decode(bytes) {
        assert_eq!(by_name(fields("", &body)), by_name(sent));
    }
});
