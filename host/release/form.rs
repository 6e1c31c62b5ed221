//! Writes JSON as a form, with the bracket nesting that the stock plugins read.

use canonhost_mapping::form::Pair;
use serde_json::Value;

use super::FormLists;

pub fn encode(body: &Value, lists: FormLists) -> String {
    encode_pairs(pairs("", body, lists))
}

pub fn encode_pairs(pairs: Vec<Pair>) -> String {
    url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}

pub fn pairs(name: &str, value: &Value, lists: FormLists) -> Vec<Pair> {
    let below = |key: &str| if name.is_empty() { key.to_owned() } else { format!("{name}[{key}]") };
    let text = match value {
        Value::Object(members) if !members.is_empty() || name.is_empty() => {
            return members.iter().flat_map(|(key, member)| pairs(&below(key), member, lists)).collect();
        }
        Value::Array(elements) if !elements.is_empty() => {
            let is_flat = elements.iter().all(|element| !element.is_object() && !element.is_array());
            let name_of = |index: usize| match lists {
                FormLists::Repeated if is_flat => name.to_owned(),
                FormLists::Brackets if is_flat => below(""),
                _ => below(&index.to_string()),
            };
            return elements.iter().enumerate().flat_map(|(at, element)| pairs(&name_of(at), element, lists)).collect();
        }
        Value::String(text) => text.clone(),
        Value::Bool(_) | Value::Number(_) => value.to_string(),
        _ => String::new(),
    };
    vec![(name.to_owned(), text)]
}
