//! The entries of a declared mapping, as authors write them.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::json::{self, Decimal};
use crate::{Pointer, Segment};

/// One change from the old release to the new. Only a well-formed entry can be read from text.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "EntryText", into = "EntryText")]
pub enum Entry {
    Added { at: Pointer, legacy_default: Option<Value> },
    Removed { at: Pointer, legacy_default: Option<Value> },
    Moved { from: Pointer, to: Pointer },
    Values { at: Pointer, pairs: Vec<(Value, Value)> },
    Scaled { at: Pointer, exponent: i64 },
    Retyped { at: Pointer, to: Retype },
    Decimal { at: Pointer, places: u8 },
    Custom { from: Vec<Pointer>, to: Vec<Pointer> },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Retype {
    String,
    Number,
    List,
}

/// Every key that an entry may have.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct EntryText {
    #[serde(skip_serializing_if = "Option::is_none")]
    added: Option<Pointer>,
    #[serde(skip_serializing_if = "Option::is_none")]
    removed: Option<Pointer>,
    #[serde(skip_serializing_if = "Option::is_none")]
    moved: Option<Pointer>,
    #[serde(skip_serializing_if = "Option::is_none")]
    values: Option<Pointer>,
    #[serde(skip_serializing_if = "Option::is_none")]
    scaled: Option<Pointer>,
    #[serde(skip_serializing_if = "Option::is_none")]
    retyped: Option<Pointer>,
    #[serde(skip_serializing_if = "Option::is_none")]
    decimal: Option<Pointer>,
    #[serde(skip_serializing_if = "Option::is_none")]
    custom: Option<Vec<Pointer>>,
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "even_null")]
    legacy_default: Option<Value>,
    /// The value as JSON text, because TOML has no `null` and rounds long numbers.
    #[serde(skip_serializing_if = "Option::is_none")]
    legacy_default_json: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    to: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pairs: Option<Vec<(Value, Value)>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pairs_json: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    by: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    r#as: Option<Retype>,
    #[serde(skip_serializing_if = "Option::is_none")]
    places: Option<Value>,
}

fn even_null<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

impl EntryText {
    fn take_legacy_default(&mut self) -> Result<Option<Value>, String> {
        let written = self.legacy_default.take().map(|value| value.to_string());
        let text = written.or_else(|| self.legacy_default_json.take());
        text.map(|text| json::parse(text.as_bytes()).map_err(|fault| format!("legacy_default: {fault}"))).transpose()
    }

    fn take_to<T: serde::de::DeserializeOwned>(&mut self, usage: &str) -> Result<T, String> {
        let to = self.to.take().ok_or(usage)?;
        serde_json::from_value(to).map_err(|error| format!("{usage}: {error}"))
    }

    fn take_pairs(&mut self) -> Result<Vec<(Value, Value)>, String> {
        let written = self.pairs.take().map(|pairs| serde_json::json!(pairs).to_string());
        let text = written.or_else(|| self.pairs_json.take()).ok_or("`values` needs `pairs = [[old, new], …]`")?;
        let table = json::parse(text.as_bytes()).map_err(|fault| format!("pairs: {fault}"))?;
        let pair = |row: &Value| match row.as_array()?.as_slice() {
            [old, new] => Some((old.clone(), new.clone())),
            _ => None,
        };
        let pairs = table.as_array().and_then(|rows| rows.iter().map(pair).collect());
        pairs.ok_or_else(|| "`pairs` is a list of `[old, new]`".into())
    }

    fn take_entry(&mut self) -> Result<Entry, String> {
        Ok(if let Some(at) = self.added.take() {
            Entry::Added { at, legacy_default: self.take_legacy_default()? }
        } else if let Some(at) = self.removed.take() {
            Entry::Removed { at, legacy_default: self.take_legacy_default()? }
        } else if let Some(from) = self.moved.take() {
            Entry::Moved { from, to: self.take_to("`moved` needs `to = \"/a/pointer\"`")? }
        } else if let Some(at) = self.values.take() {
            Entry::Values { at, pairs: self.take_pairs()? }
        } else if let Some(at) = self.scaled.take() {
            let exponent = self.by.take().and_then(|by| Decimal::of(&by)?.power_of_ten());
            let usage = || format!("{at}: `scaled` needs `by` to be a power of ten, such as 100 or 0.01");
            Entry::Scaled { exponent: exponent.ok_or_else(usage)?, at }
        } else if let Some(at) = self.retyped.take() {
            let to = self.r#as.take().ok_or("`retyped` needs `as = \"string\"`, \"number\" or \"list\"")?;
            Entry::Retyped { at, to }
        } else if let Some(at) = self.decimal.take() {
            let places = self.places.take().and_then(|places| u8::try_from(places.as_u64()?).ok());
            let usage = || format!("{at}: `decimal` needs `places` from 0 to 255, such as 2 for cents");
            Entry::Decimal { places: places.ok_or_else(usage)?, at }
        } else if let Some(from) = self.custom.take() {
            Entry::Custom { from, to: self.take_to("`custom` needs `to = [\"/a/pointer\", …]`")? }
        } else {
            return Err(
                "an entry needs one of added, removed, moved, values, scaled, retyped, decimal or custom".into()
            );
        })
    }
}

impl TryFrom<EntryText> for Entry {
    type Error = String;

    fn try_from(mut text: EntryText) -> Result<Self, String> {
        let entry = text.take_entry()?;
        if text != EntryText::default() {
            return Err(format!("{} does not belong in this entry", serde_json::json!(text)));
        }
        entry.check()?;
        Ok(entry)
    }
}

impl Entry {
    pub fn pointers(&self) -> Vec<&Pointer> {
        match self {
            Self::Added { at, .. }
            | Self::Removed { at, .. }
            | Self::Values { at, .. }
            | Self::Scaled { at, .. }
            | Self::Retyped { at, .. }
            | Self::Decimal { at, .. } => vec![at],
            Self::Moved { from, to } => vec![from, to],
            Self::Custom { from, to } => from.iter().chain(to).collect(),
        }
    }

    /// The same entry for a body that lies at `place` in another request.
    #[must_use]
    pub fn within(mut self, place: &Pointer) -> Self {
        let pointers = match &mut self {
            Self::Added { at, .. }
            | Self::Removed { at, .. }
            | Self::Values { at, .. }
            | Self::Scaled { at, .. }
            | Self::Retyped { at, .. }
            | Self::Decimal { at, .. } => vec![at],
            Self::Moved { from, to } => vec![from, to],
            Self::Custom { from, to } => from.iter_mut().chain(to).collect(),
        };
        for pointer in pointers.into_iter().filter(|it| it.0.first() == Some(&Segment::Key("body".into()))) {
            pointer.0.splice(..1, place.0.iter().cloned());
        }
        self
    }

    /// Refuses what is wrong whatever the schemas say.
    fn check(&self) -> Result<(), String> {
        for pointer in self.pointers() {
            let parts = ["body", "headers", "path", "query"];
            if !matches!(pointer.0.first(), Some(Segment::Key(part)) if parts.contains(&part.as_str())) {
                return Err(format!("`{pointer}` must start with /body, /headers, /path or /query"));
            }
            let needs_field = matches!(self, Self::Added { .. } | Self::Removed { .. } | Self::Custom { .. });
            if needs_field && pointer.field().is_none() {
                return Err(format!("{pointer}: this entry takes a field, so its pointer cannot end in `*`"));
            }
            if matches!(self, Self::Custom { .. }) && pointer.0.len() < 2 {
                return Err(format!("`custom` cannot take {pointer} as a whole; name the fields that change"));
            }
        }
        match self {
            Self::Moved { from, to } if from.split_at_holder().0 != to.split_at_holder().0 => Err(format!(
                "{from} and {to} must agree up to their last `*`; move the list or map in an entry of its own"
            )),
            Self::Values { at, pairs } => {
                let (mut olds, mut news) = (BTreeSet::new(), BTreeSet::new());
                for (old, new) in pairs {
                    if !olds.insert(json::canonical(old)) {
                        return Err(format!("{at}: the old value {old} has two pairs; keep one"));
                    }
                    if !news.insert(json::canonical(new)) {
                        return Err(format!("{at}: two old values merge into {new}; give each a new value of its own"));
                    }
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }
}

impl From<Entry> for EntryText {
    fn from(entry: Entry) -> Self {
        let none = Self::default();
        match entry {
            Entry::Added { at, legacy_default } => Self { added: Some(at), legacy_default, ..none },
            Entry::Removed { at, legacy_default } => Self { removed: Some(at), legacy_default, ..none },
            Entry::Moved { from, to } => Self { moved: Some(from), to: Some(serde_json::json!(to)), ..none },
            Entry::Values { at, pairs } => Self { values: Some(at), pairs: Some(pairs), ..none },
            Entry::Scaled { at, exponent } => {
                let by = Decimal::parse(&format!("1e{exponent}")).ok().map(|by| by.to_value());
                Self { scaled: Some(at), by, ..none }
            }
            Entry::Retyped { at, to } => Self { retyped: Some(at), r#as: Some(to), ..none },
            Entry::Decimal { at, places } => Self { decimal: Some(at), places: Some(places.into()), ..none },
            Entry::Custom { from, to } => Self { custom: Some(from), to: Some(serde_json::json!(to)), ..none },
        }
    }
}
