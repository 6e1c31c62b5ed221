//! Finds the scope from a client's own credentials, as `[caller]` says. Credentials are never stored or logged.

use std::sync::Arc;
use std::time::Duration;

use moka::future::Cache;
use serde_json::Value;

use super::Upstream;
use crate::delivery::http::{self, Answer};
use crate::protocol::{Code, Digest, Problem, Scope};
use crate::release::api::CallerSettings;
use crate::service::head::Head;
use crate::service::interruption::Interruption;

const MAX_CACHED_CALLERS: u64 = 100_000;
const ASK_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: usize = 1 << 20;
const HASHED: &str = "sha256:";

/// What tells a service which site was asked for, and how.
const SITE_HEADERS: [&str; 2] = ["host", "x-forwarded-host"];

pub struct Callers {
    settings: CallerSettings,
    upstream: Option<Upstream>,
    /// Callers' ids, by a hash of all that was sent to find them.
    ids: Cache<Digest, Arc<str>>,
}

enum NoCaller {
    Refused(Box<Answer>),
    Failed(String),
}

impl Callers {
    pub fn new(settings: CallerSettings, upstream: Option<Upstream>) -> Self {
        let lifetime = settings.cache_for.min(Duration::from_secs(365 * 86_400));
        Self {
            ids: Cache::builder().max_capacity(MAX_CACHED_CALLERS).time_to_live(lifetime).build(),
            settings,
            upstream,
        }
    }

    pub async fn scope_of(&self, head: &Head<'_>) -> Result<Scope, Interruption> {
        let id = match &self.settings.ask {
            Some(ask) => self.id_by_asking(ask, head).await?,
            None => self.id_by_api_key(head)?.into(),
        };
        let tenant = self.settings.scope_headers.iter().map(|name| format!("{}:", tenant_part(name, head)));
        Ok(scope_named(tenant.collect::<String>() + &id)?)
    }

    /// The hash is not keyed, so that a caller keeps its scope when hash keys are rotated.
    fn id_by_api_key(&self, head: &Head<'_>) -> Result<String, Problem> {
        let sent = self.settings.credentials.iter().filter_map(|name| {
            let value = head.joined_bytes(name).filter(|value| !value.is_empty())?;
            let scheme_end =
                value.iter().position(|byte| *byte == b' ').filter(|_| name == "authorization").unwrap_or(0);
            Some([
                name.as_bytes().to_vec(),
                value[..scheme_end].to_ascii_lowercase(),
                value[scheme_end..].trim_ascii().to_vec(),
            ])
        });
        match sent.flatten().collect::<Vec<_>>() {
            none if none.is_empty() => {
                let names: Vec<_> = self.settings.credentials.iter().map(String::as_str).collect();
                Err(Problem::new(
                    Code::Unauthenticated,
                    format!("Send your API key in the {} header.", names.join(" or ")),
                ))
            }
            parts => Ok(format!("key:{}", Digest::of_parts(parts.iter().map(Vec::as_slice)))),
        }
    }

    async fn id_by_asking(&self, ask: &str, head: &Head<'_>) -> Result<Arc<str>, Interruption> {
        let service = self.upstream.as_ref().filter(|_| ask.starts_with('/'));
        let CallerSettings { credentials, scope_headers, .. } = &self.settings;
        let own = credentials
            .iter()
            .chain(scope_headers)
            .map(String::as_str)
            .filter(|name| !SITE_HEADERS.contains(name) || service.is_none() && *name != "host");
        let names = own.chain(SITE_HEADERS.into_iter().filter(|_| service.is_some()));
        let mut sent: Vec<_> = names.flat_map(|name| head.all(name).map(move |value| (name, value))).collect();
        sent.extend(
            service.map(|_| {
                ("x-forwarded-proto", head.all("x-forwarded-proto").next().unwrap_or(head.scheme().as_bytes()))
            }),
        );

        let cache_key = Digest::of_parts(sent.iter().flat_map(|(name, value)| [name.as_bytes(), value]));
        if let Some(id) = self.ids.get(&cache_key).await {
            return Ok(id);
        }
        let asking = async {
            let url = service.map_or_else(|| Ok(ask.to_owned()), |service| service.url(ask).map(|url| url.to_string()));
            let mut request = http::own_request("GET", &url.map_err(|error| NoCaller::Failed(error.to_string()))?);
            request.headers_mut().map(|headers| {
                headers.insert("accept", hyper::header::HeaderValue::from_static("application/json, */*;q=0.1"))
            });
            let request = sent.iter().fold(request, |request, (name, value)| request.header(*name, *value));
            self.read_id(
                http::call_within(ASK_TIMEOUT, request.body(http::whole_body("")), MAX_ANSWER_BYTES)
                    .await
                    .map_err(NoCaller::Failed)?,
            )
        };
        // Boxed, or every request would carry the room for this rare step.
        Box::pin(self.ids.try_get_with(cache_key, asking)).await.map_err(|failure| match &*failure {
            NoCaller::Refused(answer) => Interruption::CallerRefused(answer.clone()),
            NoCaller::Failed(cause) => Problem::unavailable(format!("[caller] ask: {cause}")).into(),
        })
    }

    fn read_id(&self, mut answer: Answer) -> Result<Arc<str>, NoCaller> {
        let (status, place) = (answer.status, self.settings.scope.as_deref().unwrap_or_default());
        let body = answer.whole_body().map_err(NoCaller::Failed)?;
        if status == 401 || status == 403 {
            // Strangers without credentials share a look-up, and must not share a session.
            answer.headers.remove("set-cookie");
            return Err(NoCaller::Refused(answer.into()));
        } else if !answer.is_success() {
            return Err(NoCaller::Failed(format!("the answer is a {status}")));
        }
        let id = if place.starts_with('/') {
            let json: Value =
                serde_json::from_slice(body).map_err(|_| NoCaller::Failed("the answer is not JSON".into()))?;
            json.pointer(place)
                .and_then(|id| id.as_str().map(str::to_owned).or_else(|| id.as_number().map(ToString::to_string)))
        } else {
            match answer.headers.get_all(place).iter().collect::<Vec<_>>()[..] {
                [only] => str::from_utf8(only.as_bytes()).ok().map(str::to_owned),
                _ => None,
            }
        };
        id.filter(|id| !id.is_empty())
            .map(Into::into)
            .ok_or_else(|| NoCaller::Failed(format!("the answer has no text or number at {place}")))
    }
}

/// The scope of a caller that the service names, which is the name's hash if the name could not be one itself.
pub fn scope_named(name: String) -> Result<Scope, Problem> {
    let usable = Scope::try_from(name.clone()).ok().filter(|_| !name.starts_with(HASHED));
    usable.map_or_else(|| format!("{HASHED}{}", Digest::of(name)).try_into(), Ok).map_err(Problem::unavailable)
}

/// A header's value without colons, so that no two tenants and ids join into one scope.
fn tenant_part(name: &str, head: &Head<'_>) -> String {
    const ESCAPED: &percent_encoding::AsciiSet = &percent_encoding::CONTROLS.add(b':').add(b'%');
    let mut value = head.joined_bytes(name).unwrap_or_default();
    if SITE_HEADERS.contains(&name) {
        // Every spelling of one site must find the same keys.
        let host = value.strip_suffix(b":443").or(value.strip_suffix(b":80")).unwrap_or(&value);
        value = host.strip_suffix(b".").unwrap_or(host).to_ascii_lowercase();
    }
    percent_encoding::percent_encode(&value, ESCAPED).to_string()
}
