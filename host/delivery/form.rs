//! Writes JSON as a form, with the bracket nesting that `form@1.0.0` reads.

use serde_json::Value;
use url::form_urlencoded::Serializer;

use crate::release::FormLists;

pub fn encode(body: &Value, lists: FormLists) -> String {
    let mut form = Serializer::new(String::new());
    append(&mut form, "", body, lists);
    form.finish()
}

fn append(form: &mut Serializer<'_, String>, name: &str, value: &Value, lists: FormLists) {
    let below = |key: &str| if name.is_empty() { key.to_owned() } else { format!("{name}[{key}]") };
    match value {
        Value::Object(members) if !members.is_empty() || name.is_empty() => {
            members.iter().for_each(|(key, member)| append(form, &below(key), member, lists));
        }
        Value::Array(elements) if !elements.is_empty() => {
            let is_flat = elements.iter().all(|element| !element.is_object() && !element.is_array());
            for (index, element) in elements.iter().enumerate() {
                let name = match lists {
                    FormLists::Repeated if is_flat => name.to_owned(),
                    FormLists::Brackets if is_flat => below(""),
                    _ => below(&index.to_string()),
                };
                append(form, &name, element, lists);
            }
        }
        Value::String(text) => _ = form.append_pair(name, text),
        Value::Bool(_) | Value::Number(_) => _ = form.append_pair(name, &value.to_string()),
        _ => _ = form.append_pair(name, ""),
    }
}
