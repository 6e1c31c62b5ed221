//! One call to an HTTP provider.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use canonhost_mapping::{Fault, json, media};
use hyper::header::{HeaderMap, HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::http::{self, Answer, Body, Reply, SendError};
use crate::protocol::call_ending::{self, DEFAULT_NOT_EXECUTED, Proof};
use crate::protocol::{Digest, Problem, RecordKey};
use crate::release::{Endpoint, HttpEffect, form};

const MAX_BACKOFF: Duration = Duration::from_secs(300);

/// All that any host needs to make the call, whatever has been published since. It holds no secret. A host that does
/// not know one of its fields leaves the call to those that do.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Call {
    method: String,
    url: url::Url,
    headers: Vec<(String, String)>,
    secret_headers: BTreeMap<String, String>,
    body: Option<StoredBody>,
    #[serde(skip_serializing_if = "Option::is_none")]
    not_executed: Option<BTreeSet<u16>>,
    pub deduplicates_for_ms: Option<u64>,
    pub retention_ms: i64,
    pub request_hash: Digest,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged)]
enum StoredBody {
    Text(String),
    Binary { base64: String },
}

/// Where a call's body comes from.
pub enum BodySource<'a> {
    /// The client's own bytes.
    AsSent { media_type: &'a str, bytes: &'a [u8] },
    /// The canonical body, encoded as JSON or as a form.
    Canonical { media_type: &'a str },
}

/// What a call is made from.
pub struct Source<'a> {
    pub key: &'a RecordKey,
    pub method: &'a str,
    /// With its volatile values in place.
    pub document: &'a Value,
    pub query: Vec<(String, String)>,
    pub body: Option<BodySource<'a>>,
    pub tracing: Vec<(String, String)>,
    pub retention_ms: i64,
    pub request_hash: Digest,
}

impl Call {
    pub fn new(effect: &HttpEffect, source: Source<'_>) -> Result<Self, Problem> {
        let Source { key, document, mut tracing, .. } = source;
        let key_header = effect.key_header.as_deref().unwrap_or("idempotency-key");
        let mut headers = vec![(key_header.to_owned(), key.downstream_key())];
        headers.extend(effect.scope_header.clone().map(|name| (name, key.scope.to_string())));
        for (name, value) in document["headers"].as_object().into_iter().flatten() {
            let value = value.as_str().filter(|value| HeaderValue::from_str(value).is_ok() && value.trim() == *value);
            let unsendable = || Problem::invalid(Fault::here("this cannot be a header").within(name).within("headers"));
            headers.push((name.clone(), value.ok_or_else(unsendable)?.to_owned()));
        }
        headers.append(&mut tracing);
        let body = source.body.map(|body| {
            let (BodySource::AsSent { media_type, .. } | BodySource::Canonical { media_type }) = body;
            headers.extend((!media_type.is_empty()).then(|| ("content-type".into(), media_type.to_owned())));
            match body {
                BodySource::AsSent { bytes, .. } => StoredBody::new(bytes),
                _ if media::is_form(media_type) => {
                    StoredBody::Text(form::encode(&document["body"], effect.form_lists.unwrap_or_default()))
                }
                _ => StoredBody::Text(json::canonical(&document["body"])),
            }
        });
        let call = Self {
            method: source.method.to_owned(),
            url: Endpoint::expand(&effect.url, &document["path"], &source.query).map_err(Problem::invalid)?,
            headers,
            secret_headers: effect.secret_headers.clone(),
            body,
            not_executed: effect.not_executed.clone(),
            deduplicates_for_ms: effect.deduplicates_for.map(|window| window.as_millis() as u64),
            retention_ms: source.retention_ms,
            request_hash: source.request_hash,
        };
        call.header_map().map_err(Problem::unavailable)?;
        Ok(call)
    }

    /// Whether a try that starts now ends while the provider still remembers one from `doubtful_for` ago.
    pub fn may_repeat(&self, doubtful_for: Duration, timeout: Duration) -> bool {
        call_ending::may_repeat(self.deduplicates_for_ms.map(Duration::from_millis), doubtful_for, timeout)
    }

    /// How long the host waits before it repeats a doubtful call by itself.
    pub fn delay(tries: i64) -> Duration {
        super::backoff(tries, MAX_BACKOFF)
    }

    pub fn judge(&self, answer: &Answer, is_in_doubt: bool) -> Proof {
        let not_executed = self.not_executed.clone().unwrap_or_else(|| DEFAULT_NOT_EXECUTED.into());
        call_ending::judge_answer(answer.status, |name| answer.header(name), &not_executed, is_in_doubt)
    }

    fn header_map(&self) -> Result<HeaderMap, String> {
        let name = |name: &String| HeaderName::try_from(name).map_err(|error| error.to_string());
        let mut map = HeaderMap::new();
        for (header, value) in &self.headers {
            map.append(name(header)?, value.parse().map_err(|_| format!("the header {header} cannot be sent"))?);
        }
        for (header, variable) in &self.secret_headers {
            map.insert(name(header)?, secret(variable)?);
        }
        Ok(map)
    }

    fn request(&self) -> Result<hyper::Request<Body>, String> {
        let body = match &self.body {
            Some(StoredBody::Text(text)) => text.clone().into_bytes(),
            Some(StoredBody::Binary { base64 }) => BASE64_STANDARD.decode(base64).map_err(http::explain)?,
            None => Vec::new(),
        };
        let request = http::own_request(&self.method, self.url.as_str()).header("content-length", body.len());
        let mut request = request.body(http::whole_body(body)).map_err(http::explain)?;
        request.headers_mut().extend(self.header_map()?);
        Ok(request)
    }

    /// Waits for as long as the provider takes.
    pub async fn send(&self, max_outcome_bytes: usize) -> Reply {
        http::call(self.request().map_err(SendError::NotSent)?, max_outcome_bytes).await
    }
}

impl StoredBody {
    fn new(bytes: &[u8]) -> Self {
        let binary = |_| Self::Binary { base64: BASE64_STANDARD.encode(bytes) };
        str::from_utf8(bytes).map_or_else(binary, |text| Self::Text(text.to_owned()))
    }
}

pub fn secret(variable: &str) -> Result<HeaderValue, String> {
    let value = std::env::var(variable).ok().and_then(|value| HeaderValue::from_str(value.trim()).ok());
    let mut value = value.ok_or_else(|| format!("the host's environment has no header value in {variable}"))?;
    value.set_sensitive(true);
    Ok(value)
}
