//! Accepts JWTs from the issuers that the operator names.

mod file;
mod key_set;
mod signatures;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jsonwebtoken::{Algorithm, Validation};
use serde_json::Value;

use self::file::IssuerSettings;
use self::key_set::KeySet;
use crate::protocol::{Code, Problem, Scope};

const REFRESH_AFTER: Duration = Duration::from_secs(300);
/// A withdrawn key is trusted no longer than this, even if the issuer cannot be reached.
const DISCARD_AFTER: Duration = Duration::from_secs(3600);
/// Tokens that name unknown keys cannot make the host fetch more often than this.
const MIN_FETCH_INTERVAL: Duration = Duration::from_secs(2);
/// An issuer's clock may be this far ahead, or its newest tokens would be refused.
const CLOCK_SKEW: Duration = Duration::from_secs(5);

struct Issuer {
    settings: IssuerSettings,
    keys: ArcSwapOption<KeySet>,
    last_fetch: tokio::sync::Mutex<Option<Instant>>,
}

pub struct Issuers(Vec<Issuer>);

fn refuse(reason: impl std::fmt::Display) -> Problem {
    Problem::new(Code::Unauthenticated, format!("This JWT is not accepted ({reason}). Send a valid one."))
}

impl Issuers {
    pub fn read(path: Option<&Path>) -> anyhow::Result<Self> {
        signatures::install();
        let Some(path) = path else { return Ok(Self(Vec::new())) };
        let mut issuers = Vec::new();
        for settings in file::read(path)? {
            let keys = settings.key_file.as_deref().map(KeySet::from_file).transpose()?;
            issuers.push(Issuer { settings, keys: ArcSwapOption::from_pointee(keys), last_fetch: Default::default() });
        }
        Ok(Self(issuers))
    }

    pub async fn scope_of(&self, token: &str) -> Result<Scope, Problem> {
        let header = jsonwebtoken::decode_header(token).map_err(|_| refuse("it is malformed or unsigned"))?;
        if matches!(header.alg, Algorithm::HS256 | Algorithm::HS384 | Algorithm::HS512) {
            return Err(refuse("it is not signed with a public-key algorithm"));
        }
        // Unverified, and used only to choose whose keys must verify it.
        let payload = token.split('.').nth(1).and_then(|payload| BASE64_URL_SAFE_NO_PAD.decode(payload).ok());
        let claims = payload.and_then(|payload| canonhost_mapping::json::parse(&payload).ok()).unwrap_or_default();
        let issuer = self.0.iter().find(|issuer| issuer.settings.spellings.iter().any(|iss| claims["iss"] == *iss));
        let issuer = issuer.ok_or_else(|| refuse("its issuer is unknown"))?;

        // The library checks only the header and the signature. It has one leeway for both ends of a token's life,
        // cannot read a fraction of a second here, and looks for the audience only in `aud`.
        let mut validation = Validation::new(header.alg);
        validation.required_spec_claims.clear();
        (validation.validate_exp, validation.validate_aud) = (false, false);
        let keys = issuer.keys_for(header.kid.as_deref()).await?;
        let mut verdict = Err(refuse("its key is unknown"));
        for key in keys.named(header.kid.as_deref()) {
            verdict = verdict
                .or_else(|_| jsonwebtoken::decode::<serde::de::IgnoredAny>(token, key, &validation).map_err(refuse));
        }
        verdict?;
        check_audience(&claims, &issuer.settings).map_err(refuse)?;
        check_lifetime(&claims).map_err(refuse)?;

        let IssuerSettings { name, scope_claim, .. } = &issuer.settings;
        let subject = match &claims[scope_claim] {
            Value::String(text) if !text.is_empty() => text.clone(),
            Value::Number(number) => number.to_string(),
            _ => return Err(refuse(format!("it has no claim `{scope_claim}`"))),
        };
        format!("{name}:{subject}").try_into().map_err(refuse)
    }
}

fn check_audience(claims: &Value, settings: &IssuerSettings) -> Result<(), String> {
    let names_this_service = |claim: &Value| {
        let named = claim.as_array().map_or(std::slice::from_ref(claim), Vec::as_slice);
        settings.audiences.iter().any(|audience| named.iter().any(|name| name == audience))
    };
    // A token that names its audience is for that audience alone, whichever client it was given to.
    if !claims["aud"].is_null() && !names_this_service(&claims["aud"]) {
        Err("its `aud` names another audience".into())
    } else if settings.audience_claims.iter().any(|claim| names_this_service(&claims[claim])) {
        Ok(())
    } else {
        Err(format!("it has no `{}` that names this audience", settings.audience_claims.join("` or `")))
    }
}

fn check_lifetime(claims: &Value) -> Result<(), &'static str> {
    let now = jiff::Timestamp::now().as_duration().as_secs_f64();
    if claims["exp"].as_f64().ok_or("it has no numeric claim `exp`")? <= now {
        return Err("it has expired");
    }
    let has_begun = |start: &Value| start.as_f64().is_some_and(|start| start <= now + CLOCK_SKEW.as_secs_f64());
    if claims.get("nbf").is_none_or(has_begun) { Ok(()) } else { Err("it is not valid yet") }
}

impl Issuer {
    async fn keys_for(&self, id: Option<&str>) -> Result<Arc<KeySet>, Problem> {
        let younger_than =
            |age| self.keys.load_full().filter(|set| self.settings.jwks_url.is_none() || set.fetched.elapsed() < age);
        let with_key = |age| younger_than(age).filter(|set| set.named(id).next().is_some());
        let fresh = || with_key(REFRESH_AFTER);
        if let Some(url) = self.settings.jwks_url.as_ref().filter(|_| fresh().is_none()) {
            let mut last_fetch = match (self.last_fetch.try_lock(), with_key(DISCARD_AFTER)) {
                (Ok(turn), _) => turn,
                // An issuer that hangs holds up only the request that is fetching.
                (Err(_), Some(usable)) => return Ok(usable),
                (Err(_), None) => self.last_fetch.lock().await,
            };
            if fresh().is_none() && last_fetch.is_none_or(|at| at.elapsed() > MIN_FETCH_INTERVAL) {
                match KeySet::fetch(url).await {
                    Ok(set) => self.keys.store(Some(Arc::new(set))),
                    Err(error) => {
                        tracing::warn!(issuer = self.settings.name, error, "the issuer's keys were not fetched")
                    }
                }
                *last_fetch = Some(Instant::now());
            }
        }
        younger_than(DISCARD_AFTER).ok_or_else(|| Problem::unavailable("the issuer's keys cannot be fetched"))
    }
}
