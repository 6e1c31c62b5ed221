//! What a mutation answered.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use bytes::Bytes;
use serde_json::Value;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Outcome {
    pub status: u16,
    /// Lower-case names, none of them in [`Outcome::UNSTORED_HEADERS`].
    pub headers: BTreeMap<String, String>,
    /// JSON, unless the headers give another type.
    pub body: Bytes,
}

impl Outcome {
    /// Any other status is a failure, which leaves the key free.
    pub const STATUSES: RangeInclusive<i64> = 200..=499;

    /// Cookies, what belongs to one connection, and what the host itself says.
    pub const UNSTORED_HEADERS: [&str; 16] = [
        "canonhost-request-id",
        "canonhost-ticket",
        "connection",
        "content-length",
        "date",
        "idempotent-replayed",
        "keep-alive",
        "proxy-authenticate",
        "proxy-authorization",
        "proxy-connection",
        "set-cookie",
        "set-cookie2",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
    ];

    /// Refuses whatever could be stored but not sent again.
    pub fn new(status: i64, headers: impl IntoIterator<Item = (String, String)>, body: Bytes) -> Result<Self, String> {
        if !Self::STATUSES.contains(&status) {
            return Err(format!("the status {status} is not from 200 to 499"));
        }
        let mut stored: BTreeMap<_, _> = headers.into_iter().map(|(name, v)| (name.to_ascii_lowercase(), v)).collect();
        let hop_by_hop = stored.get("connection").map(|names| names.to_ascii_lowercase()).unwrap_or_default();
        stored.retain(|name, _| {
            !Self::UNSTORED_HEADERS.contains(&name.as_str()) && !hop_by_hop.split(',').any(|hop| hop.trim() == name)
        });
        let unsendable = |value: &str| value.bytes().any(|byte| byte.is_ascii_control() && byte != b'\t');
        match stored.iter().find(|(name, value)| !Self::is_header_name(name) || unsendable(value)) {
            Some((name, _)) => Err(format!("the header {name:?} cannot be sent over HTTP")),
            None => Ok(Self { status: status as u16, headers: stored, body }),
        }
    }

    pub fn is_header_name(name: &str) -> bool {
        let in_token = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
        (1..=255).contains(&name.len()) && name.bytes().all(in_token)
    }

    /// Reads a JSON object of headers. A `null` is no header, and a number or boolean stands for its text.
    pub fn headers_from(json: &Value) -> Result<Vec<(String, String)>, String> {
        let header = |(name, value): (&String, &Value)| match value {
            Value::Null => None,
            Value::String(text) => Some(Ok((name.clone(), text.clone()))),
            Value::Bool(_) | Value::Number(_) => Some(Ok((name.clone(), value.to_string()))),
            _ => Some(Err(format!("the header {name:?} is not a string"))),
        };
        match json {
            Value::Null => Ok(Vec::new()),
            Value::Object(headers) => headers.iter().filter_map(header).collect(),
            _ => Err("`headers` is not a JSON object".into()),
        }
    }

    /// The headers as the ledger holds them.
    pub fn headers_json(&self) -> Option<String> {
        (!self.headers.is_empty()).then(|| serde_json::json!(self.headers).to_string())
    }
}
