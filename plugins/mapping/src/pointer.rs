//! JSON Pointers to fields, in which `*` stands for each element or map value.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::Fault;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Segment {
    Key(String),
    Each,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pointer(pub Vec<Segment>);

/// One key as it is written in a JSON Pointer.
pub fn escape(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

type Visitor<'a> = dyn FnMut(&mut Value) -> Result<(), Fault> + 'a;

impl Pointer {
    #[must_use]
    pub fn child(&self, segment: Segment) -> Self {
        Self([self.0.as_slice(), &[segment]].concat())
    }

    #[must_use]
    pub fn key(&self, key: &str) -> Self {
        self.child(Segment::Key(key.to_owned()))
    }

    #[must_use]
    pub fn prefix(&self, length: usize) -> Self {
        Self(self.0[..length].to_vec())
    }

    /// The parent and name of the field that this points to, unless it ends in `*`.
    pub fn field(&self) -> Option<(Self, &str)> {
        match self.0.split_last()? {
            (Segment::Key(name), parent) => Some((Self(parent.to_vec()), name)),
            (Segment::Each, _) => None,
        }
    }

    /// Splits after the last `*`: the values that hold the field, and the keys that lead to it inside each.
    pub fn split_at_holder(&self) -> (Self, Vec<&str>) {
        let holder = self.0.iter().rposition(|segment| *segment == Segment::Each).map_or(0, |at| at + 1);
        let keys = self.0[holder..].iter().filter_map(|segment| match segment {
            Segment::Key(key) => Some(key.as_str()),
            Segment::Each => None,
        });
        (self.prefix(holder), keys.collect())
    }

    pub fn starts_with(&self, ancestor: &Self) -> bool {
        self.0.starts_with(&ancestor.0)
    }

    /// Whether this is a query parameter, header or path parameter. Their parent is left out when it is empty.
    pub fn is_parameter(&self) -> bool {
        matches!(self.0.as_slice(), [Segment::Key(part), _] if part != "body")
    }

    /// Calls `visitor` on each value that this points to. A fault comes back with the pointer to its value.
    pub fn visit(&self, document: &mut Value, visitor: &mut Visitor<'_>) -> Result<(), Fault> {
        visit(&self.0, document, visitor)
    }

    /// Replaces each text that this points to, unless `change` gives none for it.
    pub fn rewrite_text(&self, document: &mut Value, change: impl Fn(&str) -> Option<String>) {
        _ = self.visit(document, &mut |value| {
            if let Some(text) = value.as_str().and_then(&change) {
                *value = text.into();
            }
            Ok(())
        });
    }

    /// Takes out the value at a pointer without `*`, leaving its parents in place.
    pub fn take(&self, document: &mut Value) -> Option<Value> {
        take(document, &self.split_at_holder().1, 0)
    }

    /// Puts a value at a pointer without `*`, making parents as needed.
    pub fn put(&self, document: &mut Value, value: Value) -> Result<(), Fault> {
        put(document, &self.split_at_holder().1, value)
    }
}

fn visit(way: &[Segment], value: &mut Value, visitor: &mut Visitor<'_>) -> Result<(), Fault> {
    let Some((first, rest)) = way.split_first() else { return visitor(value) };
    match (first, value) {
        (Segment::Key(key), Value::Object(members)) => match members.get_mut(key) {
            Some(member) => visit(rest, member, visitor).map_err(|fault| fault.within(key)),
            None => Ok(()),
        },
        (Segment::Each, Value::Object(members)) => (members.iter_mut())
            .try_for_each(|(key, member)| visit(rest, member, visitor).map_err(|fault| fault.within(key))),
        (Segment::Each, Value::Array(elements)) => elements.iter_mut().enumerate().try_for_each(|(index, element)| {
            visit(rest, element, visitor).map_err(|fault| fault.within(&index.to_string()))
        }),
        _ => Ok(()),
    }
}

/// Takes the value at `keys`, and drops up to `droppable` of its nearest parents if that empties them.
pub(crate) fn take(holder: &mut Value, keys: &[&str], droppable: usize) -> Option<Value> {
    let (first, rest) = keys.split_first()?;
    let members = holder.as_object_mut()?;
    if rest.is_empty() {
        return members.remove(*first);
    }
    let child = members.get_mut(*first)?;
    let taken = take(child, rest, droppable)?;
    if rest.len() <= droppable && child.as_object().is_some_and(Map::is_empty) {
        members.remove(*first);
    }
    Some(taken)
}

pub(crate) fn put(holder: &mut Value, keys: &[&str], value: Value) -> Result<(), Fault> {
    let (Some((first, rest)), Some(members)) = (keys.split_first(), holder.as_object_mut()) else {
        return Err(Fault::here("a value that moves would overwrite this one"));
    };
    if rest.is_empty() && !members.contains_key(*first) {
        members.insert((*first).to_owned(), value);
        return Ok(());
    }
    let child = members.entry(*first).or_insert_with(|| Map::new().into());
    put(child, rest, value).map_err(|fault| fault.within(first))
}

impl FromStr for Pointer {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let bad_escape = text.split('~').skip(1).any(|rest| !rest.starts_with(['0', '1', '2']));
        if bad_escape || !(text.is_empty() || text.starts_with('/')) {
            return Err(format!("`{text}` is not a JSON Pointer, such as \"/body/items/*/sku\""));
        }
        let segments = text.split('/').skip(1).map(|token| match token {
            "*" => Segment::Each,
            _ => Segment::Key(token.replace("~2", "*").replace("~1", "/").replace("~0", "~")),
        });
        Ok(Self(segments.collect()))
    }
}

impl fmt::Display for Pointer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|segment| match segment {
            Segment::Each => f.write_str("/*"),
            Segment::Key(key) if key == "*" => f.write_str("/~2"),
            Segment::Key(key) => write!(f, "/{}", escape(key)),
        })
    }
}

impl TryFrom<String> for Pointer {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Pointer> for String {
    fn from(pointer: Pointer) -> Self {
        pointer.to_string()
    }
}
