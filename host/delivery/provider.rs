//! One call to an HTTP provider, and what its end proves.

use std::collections::BTreeMap;
use std::time::Duration;

use canonhost_mapping::{Fault, json, media};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::protocol::{Digest, Outcome, Problem, RecordKey};
use crate::release::Endpoint;
use crate::release::HttpEffect;

const MAX_BACKOFF: Duration = Duration::from_secs(300);

/// All that any host needs to make the call, whatever has been published since. It holds no secret.
#[derive(Debug, Serialize, Deserialize)]
pub struct Call {
    method: String,
    url: url::Url,
    headers: Vec<(String, String)>,
    secret_headers: BTreeMap<String, String>,
    body: Option<String>,
    pub deduplicates_for_ms: Option<u64>,
    pub retention_ms: i64,
    pub request_hash: Digest,
}

pub enum Ending {
    Answered(Outcome),
    NotExecuted {
        cause: String,
        retry_after: Option<Duration>,
    },
    /// The provider is still working on an earlier try.
    NotYet,
    Ambiguous(String),
    /// The provider answered, and would only give the same answer again.
    Unstorable(String),
}

/// What a call is made from.
pub struct Source<'a> {
    pub key: &'a RecordKey,
    pub method: &'a str,
    /// With its volatile values in place.
    pub document: &'a Value,
    pub media_type: &'a str,
    pub tracing: Vec<(String, String)>,
    pub retention_ms: i64,
    pub request_hash: Digest,
}

impl Call {
    pub fn new(effect: &HttpEffect, source: Source<'_>) -> Result<Self, Problem> {
        let Source { key, document, mut tracing, .. } = source;
        let mut headers = vec![("idempotency-key".to_owned(), key.downstream_key())];
        headers.extend(effect.scope_header.clone().map(|name| (name, key.scope.to_string())));
        for (name, value) in document["headers"].as_object().into_iter().flatten() {
            let value = value.as_str().filter(|value| HeaderValue::from_str(value).is_ok() && value.trim() == *value);
            let unsendable = || Problem::invalid(Fault::here("this cannot be a header").within(name).within("headers"));
            headers.push((name.clone(), value.ok_or_else(unsendable)?.to_owned()));
        }
        headers.append(&mut tracing);
        let body = document.get("body").map(|body| {
            let media_type = effect.media_type.as_deref().unwrap_or(source.media_type);
            headers.push(("content-type".into(), media_type.to_owned()));
            if media::is_form(media_type) { form_of(body) } else { json::canonical(body) }
        });
        let call = Self {
            method: source.method.to_owned(),
            url: Endpoint::expand(&effect.url, document).map_err(Problem::invalid)?,
            headers,
            secret_headers: effect.secret_headers.clone(),
            body,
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

    pub fn delay(tries: i64) -> Duration {
        super::backoff(tries, MAX_BACKOFF)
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

    pub async fn send(&self, timeout: Duration, max_outcome_bytes: usize) -> Ending {
        let not_executed = |cause| Ending::NotExecuted { cause, retry_after: None };
        let build = || -> Result<_, String> {
            let method = self.method.parse().map_err(|_| "the method is malformed")?;
            Ok(super::client()?.request(method, self.url.clone()).headers(self.header_map()?).timeout(timeout))
        };
        let request = match (build(), &self.body) {
            (Err(cause), _) => return not_executed(cause),
            (Ok(request), Some(body)) => request.body(body.clone()),
            (Ok(request), None) => request.header("content-length", 0),
        };
        let response = match request.send().await {
            Ok(response) => response,
            Err(error) if error.is_connect() => return not_executed(super::explain(error)),
            Err(error) => return Ending::Ambiguous(super::explain(error)),
        };
        let (status, cause) = (response.status().as_u16(), format!("the provider answered {}", response.status()));
        match status {
            401 | 403 | 425 | 429 => return Ending::NotExecuted { cause, retry_after: super::retry_after(&response) },
            409 if self.deduplicates_for_ms.is_some() => return Ending::NotYet,
            408 | 500.. => return Ending::Ambiguous(cause),
            _ => {}
        }
        let joined = |name: &HeaderName| {
            let values = response.headers().get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
            (name.to_string(), values.collect::<Vec<_>>().join(", "))
        };
        let mut headers: BTreeMap<_, _> = response.headers().keys().map(joined).collect();
        let header_bytes: usize = headers.iter().map(|(name, value)| name.len() + value.len()).sum();
        match super::read_body(response, max_outcome_bytes.saturating_sub(header_bytes)).await {
            Err(cause) => Ending::Ambiguous(cause),
            Ok(None) => Ending::Unstorable(format!("{cause}, with more than {max_outcome_bytes} bytes")),
            Ok(Some(body)) => {
                // Otherwise the body would be replayed as JSON.
                if !body.is_empty() {
                    headers.entry("content-type".into()).or_insert_with(|| "application/octet-stream".into());
                }
                Outcome::new(status.into(), headers, body.into()).map_or_else(Ending::Unstorable, Ending::Answered)
            }
        }
    }
}

pub fn secret(variable: &str) -> Result<HeaderValue, String> {
    let value = std::env::var(variable).ok().and_then(|value| HeaderValue::from_str(value.trim()).ok());
    let mut value = value.ok_or_else(|| format!("the host's environment has no header value in {variable}"))?;
    value.set_sensitive(true);
    Ok(value)
}

/// The bracket nesting that `form@1.0.0` reads.
pub fn form_of(body: &Value) -> String {
    fn append(form: &mut url::form_urlencoded::Serializer<'_, String>, name: &str, value: &Value) {
        let below = |key: &str| if name.is_empty() { key.to_owned() } else { format!("{name}[{key}]") };
        match value {
            Value::Object(members) if !members.is_empty() || name.is_empty() => {
                members.iter().for_each(|(key, member)| append(form, &below(key), member));
            }
            Value::Array(elements) if !elements.is_empty() => {
                elements
                    .iter()
                    .enumerate()
                    .for_each(|(index, element)| append(form, &below(&index.to_string()), element));
            }
            Value::String(text) => _ = form.append_pair(name, text),
            Value::Bool(_) | Value::Number(_) => _ = form.append_pair(name, &value.to_string()),
            _ => _ = form.append_pair(name, ""),
        }
    }
    let mut form = url::form_urlencoded::Serializer::new(String::new());
    append(&mut form, "", body);
    form.finish()
}
