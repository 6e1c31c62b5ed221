//! Honest mistakes that merge two requests. Each changes one field of the body.

use canonhost_sdk::{Value, json};

pub fn make(mistake: &str, body: &mut Value) {
    let Some(body) = body.as_object_mut() else { return };
    let mut text = |change: fn(&str) -> String| {
        if let Some(Value::String(id)) = body.get_mut("id") {
            *id = change(id);
        }
    };
    match mistake {
        "lower-cases" => text(str::to_lowercase),
        "truncates" => text(|id| id.chars().take(32).collect()),
        "trims" => text(|id| id.trim().into()),
        "drops-non-ascii" => text(|id| id.chars().filter(char::is_ascii).collect()),
        "drops-nulls" => body.retain(|_, value| !value.is_null()),
        "uses-a-float" | "rounds" => {
            if let Some(amount) = body.get_mut("amount") {
                let float = amount.as_f64().unwrap_or_default();
                *amount = if mistake == "rounds" { format!("{float:.2}") } else { float.to_string() }.parse().unwrap();
            }
        }
        "sorts" | "deduplicates" => {
            if let Some(Value::Array(stops)) = body.get_mut("stops") {
                if mistake == "sorts" { stops.sort_by_key(json::canonical) } else { stops.dedup() }
            }
        }
        "lower-cases-keys" => {
            if let Some(Value::Object(labels)) = body.get_mut("labels") {
                *labels = labels.iter().map(|(key, value)| (key.to_lowercase(), value.clone())).collect();
            }
        }
        _ => {}
    }
}
