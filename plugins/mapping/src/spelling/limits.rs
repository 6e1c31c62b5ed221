//! What a schema asks of the text at one place, in a form that a plugin can store and test without a validator.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::schema::{Kinds, Node, Place};

/// `P` is a compiled `pattern`. Conditions and `not` are left out, since the host validates the result anyway.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Limits<P> {
    All(Vec<Self>),
    Any(Vec<Self>),
    Pattern(P),
    MinLength(u64),
    MaxLength(u64),
    Listed(Vec<String>),
}

impl<P: Clone> Limits<P> {
    /// A pattern that `compile` cannot read limits nothing.
    pub fn at(place: &Place<'_>, compile: impl Fn(&str) -> Option<P>) -> Self {
        let own = |node: &Node| {
            if !Kinds::allowed_by(node).has(Kinds::STRING) {
                return Self::Any(Vec::new());
            }
            let keyword = |name: &str| node.keywords.get(name);
            let listed = |values: &[Value]| values.iter().filter_map(Value::as_str).map(str::to_owned).collect();
            let limits = [
                keyword("minLength").and_then(Value::as_u64).map(Self::MinLength),
                keyword("maxLength").and_then(Value::as_u64).map(Self::MaxLength),
                keyword("const").map(|value| Self::Listed(listed(std::slice::from_ref(value)))),
                keyword("enum").and_then(Value::as_array).map(|values| Self::Listed(listed(values))),
                keyword("pattern").and_then(Value::as_str).and_then(&compile).map(Self::Pattern),
            ];
            Self::All(limits.into_iter().flatten().collect())
        };
        place.fold(&own, &Self::both, &Self::either)
    }

    /// Drops a side that says nothing, so that a `$ref` or a `null` branch makes no difference to the result.
    fn both(self, other: Self) -> Self {
        match (self, other) {
            (Self::All(none), only) | (only, Self::All(none)) if none.is_empty() => only,
            (one, other) => Self::All(vec![one, other]),
        }
    }

    fn either(self, other: Self) -> Self {
        match (self, other) {
            (Self::Any(none), only) | (only, Self::Any(none)) if none.is_empty() => only,
            (one, other) => Self::Any(vec![one, other]),
        }
    }

    pub fn allow(&self, text: &str, matches: fn(&P, &str) -> bool) -> bool {
        match self {
            Self::All(limits) => limits.iter().all(|it| it.allow(text, matches)),
            Self::Any(limits) => limits.iter().any(|it| it.allow(text, matches)),
            Self::Pattern(pattern) => matches(pattern, text),
            Self::MinLength(least) => text.chars().count() as u64 >= *least,
            Self::MaxLength(most) => text.chars().count() as u64 <= *most,
            Self::Listed(texts) => texts.iter().any(|listed| listed == text),
        }
    }
}
