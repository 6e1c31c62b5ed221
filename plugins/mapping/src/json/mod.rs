//! JSON that loses nothing between reading and writing.
//!
//! Values from [`parse`] hold each number in its canonical text, so `==` on them compares meaning.

mod decimal;
mod parse;
mod write;

pub use decimal::Decimal;
pub use parse::{MAX_DEPTH, parse, parse_to_depth};
pub use write::canonical;

use serde_json::Value;

/// Pointers to the places where two documents differ.
pub fn differences(one: &Value, other: &Value) -> Vec<String> {
    let below = |key: &str, one: Option<&Value>, other: Option<&Value>| {
        let places = one.zip(other).map_or_else(|| vec![String::new()], |(one, other)| differences(one, other));
        places.into_iter().map(|rest| format!("/{}{rest}", crate::escape(key))).collect::<Vec<_>>()
    };
    match (one, other) {
        (Value::Object(one), Value::Object(other)) => {
            let keys = one.keys().chain(other.keys().filter(|key| !one.contains_key(*key)));
            keys.flat_map(|key| below(key, one.get(key), other.get(key))).collect()
        }
        (Value::Array(one), Value::Array(other)) => {
            (0..one.len().max(other.len())).flat_map(|at| below(&at.to_string(), one.get(at), other.get(at))).collect()
        }
        _ => Vec::from_iter((one != other).then(String::new)),
    }
}

/// A pointer to the first of the [`differences`].
pub fn difference(one: &Value, other: &Value) -> Option<String> {
    if one == other { None } else { differences(one, other).into_iter().next() }
}
