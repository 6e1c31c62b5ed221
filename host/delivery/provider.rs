//! One call to an HTTP provider.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use canonhost_mapping::{Fault, json, media};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::form;
use crate::protocol::call_ending::{self, DEFAULT_NOT_EXECUTED, Proof};
use crate::protocol::{Digest, Outcome, Problem, RecordKey};
use crate::release::{Endpoint, HttpEffect};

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
    pub body: Option<BodySource<'a>>,
    pub tracing: Vec<(String, String)>,
    pub retention_ms: i64,
    pub request_hash: Digest,
}

/// What came back from one try.
pub enum Reply {
    Answer(Answer),
    /// No byte of the request left this host.
    NotSent(String),
    /// The request may have arrived, but no answer did.
    Broken(String),
}

pub struct Answer {
    pub status: u16,
    headers: HeaderMap,
    pub retry_after: Option<Duration>,
    pub outcome: Result<Outcome, BodyError>,
}

pub enum BodyError {
    Broken(String),
    /// The provider would only give the same answer again.
    Unstorable(String),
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
            url: Endpoint::expand(&effect.url, document).map_err(Problem::invalid)?,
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
        let window = self.deduplicates_for_ms.map(Duration::from_millis);
        window.is_some_and(|window| doubtful_for + timeout.min(window / 2) < window)
    }

    /// How long the host waits before it repeats a doubtful call by itself.
    pub fn delay(tries: i64) -> Duration {
        super::backoff(tries, MAX_BACKOFF)
    }

    pub fn judge(&self, answer: &Answer, is_in_doubt: bool) -> Proof {
        let not_executed = self.not_executed.clone().unwrap_or_else(|| DEFAULT_NOT_EXECUTED.into());
        let header = |name: &str| answer.headers.get(name)?.to_str().ok();
        call_ending::judge_answer(answer.status, header, &not_executed, is_in_doubt)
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

    fn request(&self) -> Result<reqwest::RequestBuilder, String> {
        let method = self.method.parse().map_err(|_| "the method is malformed")?;
        let request = super::client()?.request(method, self.url.clone()).headers(self.header_map()?);
        Ok(match &self.body {
            Some(StoredBody::Text(text)) => request.body(text.clone()),
            Some(StoredBody::Binary { base64 }) => {
                request.body(BASE64_STANDARD.decode(base64).map_err(|error| error.to_string())?)
            }
            None => request.header("content-length", 0),
        })
    }

    /// Waits for as long as the provider takes.
    pub async fn send(&self, max_outcome_bytes: usize) -> Reply {
        let sent = match self.request() {
            Ok(request) => request.send().await,
            Err(cause) => return Reply::NotSent(cause),
        };
        match sent {
            Ok(response) => Reply::Answer(Answer {
                status: response.status().as_u16(),
                headers: response.headers().clone(),
                retry_after: super::retry_after(&response),
                outcome: read_outcome(response, max_outcome_bytes).await,
            }),
            Err(error) if error.is_connect() => Reply::NotSent(super::explain(error)),
            Err(error) => Reply::Broken(super::explain(error)),
        }
    }
}

impl StoredBody {
    fn new(bytes: &[u8]) -> Self {
        let binary = |_| Self::Binary { base64: BASE64_STANDARD.encode(bytes) };
        str::from_utf8(bytes).map_or_else(binary, |text| Self::Text(text.to_owned()))
    }
}

async fn read_outcome(response: reqwest::Response, max_bytes: usize) -> Result<Outcome, BodyError> {
    let status = response.status();
    let joined = |name: &HeaderName| {
        let values = response.headers().get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
        (name.to_string(), values.collect::<Vec<_>>().join(", "))
    };
    let mut headers: BTreeMap<_, _> = response.headers().keys().map(joined).collect();
    let header_bytes: usize = headers.iter().map(|(name, value)| name.len() + value.len()).sum();
    let body = super::read_body(response, max_bytes.saturating_sub(header_bytes)).await.map_err(BodyError::Broken)?;
    let too_large =
        || BodyError::Unstorable(format!("the provider answered {status}, with more than {max_bytes} bytes"));
    let body = body.ok_or_else(too_large)?;
    // Otherwise the body would be replayed as JSON.
    if !body.is_empty() {
        headers.entry("content-type".into()).or_insert_with(|| "application/octet-stream".into());
    }
    Outcome::new(status.as_u16().into(), headers, body.into()).map_err(BodyError::Unstorable)
}

pub fn secret(variable: &str) -> Result<HeaderValue, String> {
    let value = std::env::var(variable).ok().and_then(|value| HeaderValue::from_str(value.trim()).ok());
    let mut value = value.ok_or_else(|| format!("the host's environment has no header value in {variable}"))?;
    value.set_sensitive(true);
    Ok(value)
}
