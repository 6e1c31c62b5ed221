//! Tickets for an application's own transaction. Issuing one writes nothing: the database checks its signature.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use hmac::{Hmac, KeyInit, Mac};
use parking_lot::Mutex;
use serde_json::{Value, json};
use sha2::Sha256;

use super::NO_HASH_KEYS;
use super::context::RequestContext;
use crate::protocol::new_key::Plan;
use crate::protocol::{Keyring, OutcomeCipher, Problem};
use crate::service::settings::Settings;
use crate::store::NewRecord;

/// How far a ticket may be dated back to spare a look at the database's clock.
const MAX_BACKDATING: Duration = Duration::from_secs(1);

/// The key seems to be new, and the application is to run the mutation.
pub struct Ticket {
    /// What `canonhost.claim` takes. A middleware finds it in the body instead.
    pub header: Option<String>,
    /// As JSON.
    pub body: String,
}

pub struct TicketSigner {
    key: ArcSwapOption<Hmac<Sha256>>,
    pub lifetime: Duration,
    duplicate_wait: Duration,
    max_outcome_bytes: usize,
    keyring: Arc<Keyring>,
    /// The database's clock in microseconds, and when this host learned of it.
    database_time: Mutex<Option<(i64, Instant)>>,
}

impl TicketSigner {
    pub fn new(settings: &Settings) -> Self {
        Self {
            key: ArcSwapOption::empty(),
            lifetime: settings.ticket_lifetime,
            duplicate_wait: settings.duplicate_wait,
            max_outcome_bytes: settings.store.max_outcome_bytes,
            keyring: settings.hash_keys.clone(),
            database_time: Mutex::default(),
        }
    }

    pub fn set_secret(&self, secret: &[u8]) {
        self.key.store(Hmac::new_from_slice(secret).ok().map(Into::into));
    }

    pub(super) fn note_database_time(&self, at_us: i64) {
        *self.database_time.lock() = Some((at_us, Instant::now()));
    }

    /// A moment that has passed by the database's clock. A ticket that is dated back to it is only ended sooner, by its
    /// expiry or by a refusal.
    pub(super) fn recent_database_time(&self) -> Option<i64> {
        let (at_us, noted) = (*self.database_time.lock())?;
        (noted.elapsed() < MAX_BACKDATING.min(self.lifetime / 4)).then_some(at_us)
    }

    /// `issued_at_us` is by the database's clock, and no later than now. Only a middleware's request can lack a plan.
    pub(super) fn issue(
        &self,
        request: &RequestContext<'_>,
        record: &NewRecord,
        plan: Option<&Plan>,
        issued_at_us: i64,
    ) -> Result<Ticket, Problem> {
        let (routed, pin) = (&request.routed, record.pin.as_ref());
        let revision = routed.operation().zip(plan).map(|(operation, plan)| operation.releases[plan.release].revision);
        let mut claims = json!({
            "scope": request.key.scope,
            "operation": request.key.operation,
            "key": request.key.key,
            "release": record.release(),
            "revision": revision,
            "generation": request.generation(),
            "reader": pin.map(|pin| &pin.reader),
            "canonicalizer": record.canonicalizer(),
            "response_version": pin.map(|pin| pin.response_version),
            "digest": record.digest,
            "request_hash": record.request_hash,
            "hash_key": record.hash_key,
            "pin_details": record.details_json(),
            "retention_ms": record.retention_ms,
            "max_outcome_bytes": self.max_outcome_bytes,
            "issued_at_us": issued_at_us,
            "expires_at_ms": issued_at_us / 1000 + self.lifetime.as_millis() as i64,
        });
        let canonical = pin.zip(plan).map(|(pin, Plan { request, .. })| {
            json!({
                "release": pin.release,
                "major": pin.release.major,
                "request": request.document,
                "volatile": request.volatile,
            })
        });
        let (scope, key) = (&request.key.scope, &request.key.key);
        let same_major = pin.is_none_or(|pin| Some(pin.release.major) == routed.major());

        let Some(service) = routed.catalog.application().filter(|_| routed.head.is_from_middleware()) else {
            let mut body = canonical.ok_or_else(Problem::route_unknown)?;
            (body["scope"], body["key"], body["same_major"]) = (json!(scope), json!(key), same_major.into());
            return Ok(Ticket { header: Some(self.sign(&claims)?), body: body.to_string() });
        };
        let cipher = OutcomeCipher { keyring: &self.keyring, key_id: record.hash_key.as_deref(), record: &request.key };
        let outcome_key = cipher.new_key().ok_or_else(|| Problem::unavailable(NO_HASH_KEYS))?;
        claims["outcome_salt"] = hex::encode(outcome_key.salt).into();
        claims["outcome_headers"] = (!routed.is_forwarded).then(|| json!(OutcomeCipher::mark()).to_string()).into();
        // To PostgreSQL, a limit of 0 is none.
        claims["wait_ms"] = (self.duplicate_wait.as_millis().clamp(1, i32::MAX as u128) as i64).into();
        let body = json!({
            "ticket": self.sign(&claims)?,
            "outcome_key": outcome_key.key,
            "outcome_aad": outcome_key.associated_data,
            "max_outcome_bytes": self.max_outcome_bytes,
            "not_executed": service.not_executed,
            "scope": scope,
            "key": key,
            "same_major": same_major,
            "canonical": canonical,
        });
        Ok(Ticket { header: None, body: body.to_string() })
    }

    fn sign(&self, claims: &Value) -> Result<String, Problem> {
        let key = self.key.load_full().ok_or_else(|| Problem::unavailable("tickets need PostgreSQL"))?;
        let claims = claims.to_string();
        let signature = Hmac::clone(&key).chain_update(&claims).finalize().into_bytes();
        Ok(format!("{}.{}", hex::encode(claims), hex::encode(signature)))
    }
}
