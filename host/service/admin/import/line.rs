//! One line of an import, as an export of the earlier system's table writes it.

use std::ops::RangeInclusive;

use jiff::tz::Offset;
use jiff::{Timestamp, civil};
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::protocol::{Digest, IdempotencyKey, Outcome, Scope};

const SERVER_ERRORS: RangeInclusive<i64> = 500..=599;

pub struct Line {
    pub scope: Scope,
    pub operation: String,
    pub key: IdempotencyKey,
    /// `None` for a stored server error, which does not say whether the mutation happened.
    pub outcome: Option<Outcome>,
    pub digest: Option<Digest>,
    pub created_at_ms: Option<i64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Fields<'a> {
    scope: Scope,
    operation: String,
    key: IdempotencyKey,
    status: Value,
    #[serde(borrow, default, deserialize_with = "present")]
    body: Option<Option<&'a RawValue>>,
    #[serde(default, deserialize_with = "present")]
    body_text: Option<Option<String>>,
    digest: Option<String>,
    #[serde(default)]
    headers: Value,
    #[serde(default)]
    created_at: Value,
}

/// Tells a field that is `null` from one that is missing, so that an export that forgot the body is refused.
fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

impl Line {
    pub fn parse(text: &str) -> Result<Self, String> {
        if !text.starts_with('{') {
            return Err("it is not a JSON object; write one record on each line, with no array around them".into());
        }
        let fields: Fields<'_> =
            serde_json::from_str(text).map_err(|error| error.to_string().replace(" line 1 ", " "))?;
        Ok(Self {
            outcome: fields.outcome()?,
            digest: fields.digest.as_deref().map(digest).transpose()?.filter(|digest| !digest.as_bytes().is_empty()),
            created_at_ms: (!fields.created_at.is_null()).then(|| milliseconds(&fields.created_at)).transpose()?,
            scope: fields.scope,
            operation: fields.operation,
            key: fields.key,
        })
    }
}

impl Fields<'_> {
    fn outcome(&self) -> Result<Option<Outcome>, String> {
        let status = match self.status.as_i64() {
            Some(status) if Outcome::STATUSES.contains(&status) => status,
            Some(status) if SERVER_ERRORS.contains(&status) => return Ok(None),
            _ => return Err(format!("`status` is {}, but must be a whole number from 200 to 599", self.status)),
        };
        let body = self.body()?;
        let mut outcome = Outcome::new(status, Outcome::headers_from(&self.headers)?, body.to_owned().into())?;
        // An outcome without a Content-Type is replayed as JSON.
        let is_text = matches!(self.body_text, Some(Some(_)));
        if is_text && !body.is_empty() && serde_json::from_str::<IgnoredAny>(body).is_err() {
            outcome.headers.entry("content-type".into()).or_insert_with(|| "text/plain; charset=utf-8".into());
        }
        Ok(Some(outcome))
    }

    fn body(&self) -> Result<&str, &'static str> {
        if self.body.is_none() && self.body_text.is_none() {
            return Err("it needs `body` (JSON) or `body_text` (the text that was sent); null means an empty body");
        }
        match (self.body.flatten().map(RawValue::get), self.body_text.as_ref().and_then(Option::as_deref)) {
            (Some(_), Some(_)) => Err("it has both `body` and `body_text`; give one"),
            // A text column is exported so, and a JSON column that holds a string too.
            (Some(json), None) if json.starts_with('"') => Err(
                "`body` is a string, which may or may not have been sent in quotes; give the exact text that was sent \
                 as `body_text` instead",
            ),
            (None, Some(text)) if text.strip_prefix("\\x").is_some_and(|digits| hex::decode(digits).is_ok()) => {
                Err("`body_text` is a bytea in hex; export it as convert_from(COLUMN, 'UTF8')")
            }
            (json, text) => Ok(json.or(text).unwrap_or_default()),
        }
    }
}

/// PostgreSQL writes `\x` before the digits of a bytea.
fn digest(text: &str) -> Result<Digest, &'static str> {
    let bytes = hex::decode(text.strip_prefix("\\x").unwrap_or(text));
    bytes.map(Digest::from).map_err(|_| "`digest` must be pairs of hexadecimal digits, with or without \\x before them")
}

fn milliseconds(created_at: &Value) -> Result<i64, &'static str> {
    let time = match created_at {
        Value::String(time) => time.parse().ok().or_else(|| without_zone(time)),
        seconds => seconds.as_f64().and_then(|seconds| Timestamp::from_millisecond((seconds * 1e3) as i64).ok()),
    };
    let usage = "`created_at` must be like \"2027-01-31T08:00:00Z\" or \"2027-01-31 08:00:00\", or seconds since 1970";
    time.map(Timestamp::as_millisecond).filter(|time| *time >= 0).ok_or(usage)
}

/// Takes it as UTC. A wrong guess changes only what is shown, since retention counts from the import.
fn without_zone(time: &str) -> Option<Timestamp> {
    // jiff would pass over the name of a zone in brackets.
    let time: civil::DateTime = time.trim_end_matches(" UTC").parse().ok().filter(|_| !time.contains('['))?;
    Offset::UTC.to_timestamp(time).ok()
}
