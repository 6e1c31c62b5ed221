//! Reads YAML as JSON. Where a schema says `type: string`, an unquoted `false`, `08` or `1.10` among its values is that text.

use std::fmt;

use anyhow::anyhow;
use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::{Budget, DuplicateKeyPolicy, NonFiniteFloatPolicy, Options};

const HOLD_VALUES: [&str; 3] = ["const", "default", "enum"];

fn options() -> Options {
    // Room for the largest real documents, while aliases that multiply without end are still stopped.
    let mut budget = Budget::default();
    (budget.max_events, budget.max_nodes, budget.max_depth) = (8_000_000, 4_000_000, 128);
    budget.enforce_alias_anchor_ratio = false;
    // Otherwise the country code NO would be false, and an example id such as 12e3456 an error.
    serde_saphyr::options! {
        strict_booleans: true,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        budget: Some(budget),
    }
}

pub fn parse(text: &str) -> anyhow::Result<Value> {
    let mut document = serde_saphyr::from_str_with_options(text, options()).map_err(|error| anyhow!("{error}"))?;
    // A schema's `type` may follow its values, so only a second reading can know which of them are text.
    if has_unquoted_text(&document) {
        let reread = Reread { value: &mut document, is_text: false };
        serde_saphyr::with_deserializer_from_str_with_options(text, options(), |yaml| reread.deserialize(yaml))
            .map_err(|error| anyhow!("{error}"))?;
    }
    Ok(document)
}

pub fn is_text_schema(schema: &Value) -> bool {
    let is_other = |kind: &Value| kind != "string" && kind != "null" && !kind.is_null();
    schema["type"] == "string"
        || schema["type"].as_array().is_some_and(|all| all.len() > 1 && !all.iter().any(is_other))
}

fn is_unquoted(value: &Value) -> bool {
    // A number past the range of a float is read as `.inf`.
    value.is_boolean() || value.is_number() || value.as_str().is_some_and(|text| text.ends_with(".inf"))
}

fn has_unquoted_text(value: &Value) -> bool {
    let holds_any =
        |values: &Value| is_unquoted(values) || values.as_array().is_some_and(|it| it.iter().any(is_unquoted));
    match value {
        Value::Object(_) if is_text_schema(value) => HOLD_VALUES.iter().any(|keyword| holds_any(&value[keyword])),
        Value::Object(members) => members.values().any(has_unquoted_text),
        Value::Array(elements) => elements.iter().any(has_unquoted_text),
        _ => false,
    }
}

/// A value from the first reading, which the second corrects.
struct Reread<'a> {
    value: &'a mut Value,
    is_text: bool,
}

impl<'de> DeserializeSeed<'de> for Reread<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, yaml: D) -> Result<(), D::Error> {
        match self.value {
            _ if self.is_text && is_unquoted(self.value) => *self.value = String::deserialize(yaml)?.into(),
            Value::Object(_) if has_unquoted_text(self.value) => yaml.deserialize_map(self)?,
            Value::Array(_) if self.is_text || has_unquoted_text(self.value) => yaml.deserialize_seq(self)?,
            _ => _ = IgnoredAny::deserialize(yaml)?,
        }
        Ok(())
    }
}

impl<'de> Visitor<'de> for Reread<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("what the first reading found")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let is_text_schema = is_text_schema(self.value);
        while let Some(key) = map.next_key::<String>()? {
            let is_text = is_text_schema && HOLD_VALUES.contains(&key.as_str());
            map.next_value_seed(Reread { value: self.value.get_mut(&key).unwrap_or(&mut Value::Null), is_text })?;
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<(), A::Error> {
        for value in self.value.as_array_mut().into_iter().flatten() {
            elements.next_element_seed(Reread { value, is_text: self.is_text })?;
        }
        while elements.next_element::<IgnoredAny>()?.is_some() {}
        Ok(())
    }
}
