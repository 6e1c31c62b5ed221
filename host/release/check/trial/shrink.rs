//! Cuts a counterexample down to what it needs.

use canonhost_mapping::escape;
use serde_json::Value;

const MAX_TRIES: usize = 500;

pub fn shrink(mut document: Value, still_fails: impl Fn(&Value) -> bool) -> Value {
    let mut pending = vec![String::new()];
    let mut tries = 0..MAX_TRIES;
    while let Some(at) = pending.pop() {
        // From the end, so that taking an element does not renumber those still to be tried.
        for key in keys(document.pointer(&at)).into_iter().rev() {
            let mut smaller = document.clone();
            match smaller.pointer_mut(&at) {
                Some(Value::Object(members)) => _ = members.remove(&key),
                Some(Value::Array(elements)) => _ = key.parse().map(|index| elements.remove(index)),
                _ => {}
            }
            if tries.next().is_none() {
                return document;
            }
            if still_fails(&smaller) {
                document = smaller;
            }
        }
        pending.extend(keys(document.pointer(&at)).iter().map(|key| format!("{at}/{}", escape(key))));
    }
    document
}

fn keys(value: Option<&Value>) -> Vec<String> {
    match value {
        Some(Value::Object(members)) => members.keys().cloned().collect(),
        Some(Value::Array(elements)) => (0..elements.len()).map(|index| index.to_string()).collect(),
        _ => Vec::new(),
    }
}
