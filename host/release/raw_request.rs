//! A request as it was received, cut down to what a major declares.

use std::borrow::Cow;

use bytes::Bytes;
use canonhost_mapping::{Fault, Pointer};

use super::Definition;
use crate::protocol::{Digest, Problem};

#[derive(Debug, Clone)]
pub struct RawRequest {
    pub method: String,
    /// The path and query, still encoded.
    pub target: String,
    pub media_type: String,
    /// Any but `identity`. Only the gateway takes such a body.
    pub content_encoding: Option<String>,
    /// Every value of each declared header, in order of name.
    pub headers: Vec<(String, Vec<u8>)>,
    pub body: RawBody,
    /// Where the API has its key or its version. A release need not declare these in its query.
    pub unfingerprinted_fields: Vec<Pointer>,
}

#[derive(Debug, Clone)]
pub enum RawBody {
    Whole(Bytes),
    /// The host will not read this body, but keeps its hash: a record may have been made from the same bytes under
    /// other limits.
    Refused {
        hash: Digest,
        problem: Problem,
    },
}

impl RawBody {
    /// A body whose bytes are unknown, and so are not those of any record.
    pub fn unreadable(problem: Problem) -> Self {
        Self::Refused { hash: Vec::new().into(), problem }
    }

    pub fn size_bytes(&self) -> usize {
        match self {
            Self::Whole(bytes) => bytes.len(),
            Self::Refused { .. } => 0,
        }
    }
}

pub type Pairs = Vec<(String, String)>;

impl RawRequest {
    /// The hash by which a byte-identical retry is recognized. Records store it, so its inputs must never change.
    pub fn hash(&self, major: u64) -> Digest {
        self.hash_with(&major.to_be_bytes())
    }

    /// The same under an `api.toml`, where what a version stands for may change with the releases.
    pub fn hash_in_version(&self, version: Option<&str>) -> Digest {
        self.hash_with(serde_json::json!(["version", version, self.content_encoding]).to_string().as_bytes())
    }

    fn hash_with(&self, version: &[u8]) -> Digest {
        let body = match &self.body {
            RawBody::Whole(bytes) => Cow::Owned(Digest::of(bytes)),
            RawBody::Refused { hash, .. } => Cow::Borrowed(hash),
        };
        let fixed =
            [version, self.method.as_bytes(), self.target.as_bytes(), self.media_type.as_bytes(), body.as_bytes()];
        let headers = self.headers.iter().flat_map(|(name, value)| [name.as_bytes(), value]);
        Digest::of_parts(fixed.into_iter().chain(headers))
    }

    /// The decoded headers, path parameters and query parameters.
    pub(super) fn parameters(&self, definition: &Definition) -> Result<[Pairs; 3], Fault> {
        let (path, query) = self.target.split_once('?').unwrap_or((&self.target, ""));
        let percent = |text: &str| percent_encoding::percent_decode_str(text).collect::<Vec<u8>>();
        let form = |text: &str| percent(&text.replace('+', " "));
        let query = query.split('&').filter(|pair| !pair.is_empty()).map(|pair| {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            (String::from_utf8_lossy(&form(name)).into_owned(), form(value))
        });
        let is_for_host = |name: &str| {
            let field = Pointer::default().key("query").key(name);
            self.unfingerprinted_fields.iter().chain(&definition.key_field).any(|it| *it == field)
        };
        let query = query.filter(|(name, _)| definition.query.contains(name) || !is_for_host(name));
        let path = definition.route.captures(path).map(|(name, value)| (name.to_owned(), percent(value)));
        Ok([
            unique_texts("headers", self.headers.iter().cloned(), |_| true)?,
            unique_texts("path", path, |_| true)?,
            unique_texts("query", query, |name| definition.query.contains(name))?,
        ])
    }
}

fn unique_texts(
    part: &str,
    given: impl Iterator<Item = (String, Vec<u8>)>,
    is_declared: impl Fn(&str) -> bool,
) -> Result<Pairs, Fault> {
    let mut pairs = Pairs::new();
    for (name, value) in given {
        let refuse = |reason| Err(Fault::here(reason).within(&name).within(part));
        match String::from_utf8(value) {
            _ if !is_declared(&name) => return refuse("this parameter is unknown"),
            _ if pairs.iter().any(|(earlier, _)| *earlier == name) => return refuse("this is repeated"),
            Ok(text) if !text.contains('\0') => pairs.push((name, text)),
            _ => return refuse("this must be UTF-8 text without a NUL"),
        }
    }
    Ok(pairs)
}
