//! Intents, and how one release spells them. Nothing here translates a request: each release reads and writes
//! intents by itself, and the product has to arrive at the same answers through its adapters.

use std::collections::BTreeMap;

use serde_json::{Value, json};

/// Something that a request can say, however its field is later renamed or respelled.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fact {
    /// The release that brought it in. Two branches may use one name for different facts.
    pub origin: usize,
    pub first_name: String,
    /// What a release without the field means. A fact that has none is optional.
    pub implied: Option<u8>,
}

/// The facts whose value is not the implied one.
pub type Intent = BTreeMap<Fact, u8>;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Spelling {
    Number {
        exponent: i32,
    },
    Digits {
        exponent: i32,
    },
    Word {
        table: usize,
    },
    /// Text with two spellings: "2", and the padded "2.00". Only one fact of a tree is ever spelled so.
    Amount {
        merges: bool,
    },
}

#[derive(Debug, Clone)]
pub struct Field {
    /// No other field shares its parents.
    pub path: Vec<String>,
    pub spelling: Spelling,
    pub is_list: bool,
    /// It takes the values from 0 to this.
    pub highest: u8,
    pub default: Option<u8>,
}

impl Field {
    pub fn pointer(&self) -> String {
        format!("/body/{}", self.path.join("/"))
    }

    pub fn scalar(&self, value: u8) -> Value {
        let digits = |exponent| format!("{}e{exponent}", value + 1).parse::<f64>().unwrap().to_string();
        match self.spelling {
            Spelling::Number { exponent } => digits(exponent).parse().unwrap(),
            Spelling::Digits { exponent } => digits(exponent).into(),
            Spelling::Word { table } => format!("word-{table}-{value}").into(),
            Spelling::Amount { .. } => digits(0).into(),
        }
    }

    pub fn is_amount(&self) -> bool {
        matches!(self.spelling, Spelling::Amount { .. })
    }

    pub fn scalar_pointer(&self) -> String {
        self.pointer() + if self.is_list { "/*" } else { "" }
    }

    /// The other spelling of a JSON value that holds an amount.
    fn padded(&self, json: Value, value: u8) -> Value {
        let digits = value + 1;
        let padded =
            || json.to_string().replace(&format!("\"{digits}\""), &format!("\"{digits}.00\"")).parse().unwrap();
        if self.is_amount() { padded() } else { json }
    }

    pub fn spell(&self, value: u8) -> Value {
        if self.is_list { json!([self.scalar(value)]) } else { self.scalar(value) }
    }

    /// What the body holds under the first key of the path.
    fn member(&self, value: u8) -> Value {
        self.path[1..].iter().rev().fold(self.spell(value), |inner, key| json!({ key: inner }))
    }

    fn schema(&self) -> Value {
        let spellings = |value| [self.scalar(value), self.padded(self.scalar(value), value)];
        let mut listed: Vec<_> = (0..=self.highest).flat_map(spellings).collect();
        listed.dedup();
        let mut schema = json!({ "enum": listed });
        if self.is_list {
            schema = json!({ "type": "array", "items": schema, "minItems": 1, "maxItems": 1 });
        }
        if let Some(default) = self.default {
            schema["default"] = self.spell(default);
        }
        let wrap = |inner, key: &String| json!({ "type": "object", "required": [key], "properties": { key: inner } });
        self.path[1..].iter().rev().fold(schema, wrap)
    }
}

#[derive(Debug, Clone, Default)]
pub struct Dialect(pub BTreeMap<Fact, Field>);

impl Dialect {
    pub fn schema(&self) -> Value {
        let required = self.0.iter().filter(|(fact, field)| fact.implied.is_some() && field.default.is_none());
        let required: Value = required.map(|(_, field)| field.path[0].clone()).collect();
        let properties: Value = self.0.values().map(|field| (field.path[0].clone(), field.schema())).collect();
        json!({ "type": "object", "required": required, "properties": properties })
    }

    pub fn has_word_for(&self, fact: &Fact, value: u8) -> bool {
        self.0.get(fact).is_some_and(|field| value <= field.highest)
    }

    pub fn amount(&self) -> Option<(&Fact, &Field)> {
        self.0.iter().find(|(_, field)| field.is_amount())
    }

    /// Whether its canonicalizer takes the two spellings of an amount for one.
    pub fn merges(&self) -> bool {
        self.amount().is_some_and(|(_, field)| field.spelling == Spelling::Amount { merges: true })
    }

    pub fn can_say(&self, intent: &Intent) -> bool {
        intent.iter().all(|(fact, value)| self.has_word_for(fact, *value))
    }

    pub fn write(&self, intent: &Intent, omits_defaults: bool) -> Value {
        self.write_spelled(intent, omits_defaults, false)
    }

    pub fn write_spelled(&self, intent: &Intent, omits_defaults: bool, is_padded: bool) -> Value {
        let members = self.0.iter().filter_map(|(fact, field)| {
            let value = intent.get(fact).copied().or(fact.implied)?;
            let member = if is_padded { field.padded(field.member(value), value) } else { field.member(value) };
            (!omits_defaults || field.default != Some(value)).then(|| (field.path[0].clone(), member))
        });
        members.collect()
    }

    /// `None` if the body is not a request of this release.
    pub fn read(&self, body: &Value) -> Option<Intent> {
        let (mut unread, mut intent) = (body.as_object()?.clone(), Intent::new());
        for (fact, field) in &self.0 {
            let value = match unread.remove(&field.path[0]) {
                Some(member) => (0..=field.highest).find(|&value| {
                    field.member(value) == member || field.padded(field.member(value), value) == member
                })?,
                None if fact.implied.is_none() => continue,
                None => field.default?,
            };
            if Some(value) != fact.implied {
                intent.insert(fact.clone(), value);
            }
        }
        unread.is_empty().then_some(intent)
    }
}
