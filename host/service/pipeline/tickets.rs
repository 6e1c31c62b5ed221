//! Tickets for an application's own transaction. Issuing one writes nothing: the database checks its signature.

use std::time::Duration;

use arc_swap::ArcSwapOption;
use hmac::{Hmac, KeyInit, Mac};
use serde_json::json;
use sha2::Sha256;

use super::context::RequestContext;
use crate::protocol::new_key::Plan;
use crate::protocol::{Pin, Problem};
use crate::store::NewRecord;

/// The key is new, and the application is to run the mutation.
pub struct Ticket {
    /// What `canonhost.claim` takes.
    pub token: String,
    /// The request to run, as JSON.
    pub body: String,
}

pub struct TicketSigner {
    key: ArcSwapOption<Hmac<Sha256>>,
    pub lifetime: Duration,
    max_outcome_bytes: usize,
}

impl TicketSigner {
    pub fn new(lifetime: Duration, max_outcome_bytes: usize) -> Self {
        Self { key: ArcSwapOption::empty(), lifetime, max_outcome_bytes }
    }

    pub fn set_secret(&self, secret: &[u8]) {
        self.key.store(Hmac::new_from_slice(secret).ok().map(Into::into));
    }

    /// `issued_at_us` is when the database last saw the key unused, by its own clock.
    pub(super) fn issue(
        &self,
        request: &RequestContext<'_>,
        record: &NewRecord,
        plan: &Plan,
        issued_at_us: i64,
    ) -> Result<Ticket, Problem> {
        let (Some(key), Some(pin)) = (self.key.load_full(), &record.pin) else {
            return Err(Problem::unavailable("tickets need PostgreSQL"));
        };
        let (served, _) = request.routed.described()?;
        let claims = json!({
            "scope": request.key.scope,
            "operation": request.key.operation,
            "key": request.key.key,
            "release": Pin::filed_under(pin.operation.as_deref(), &pin.release),
            "revision": served.operation.releases[plan.release].revision,
            "generation": request.generation(),
            "reader": pin.reader,
            "canonicalizer": pin.canonicalizer,
            "response_version": pin.response_version,
            "digest": record.digest,
            "request_hash": record.request_hash,
            "hash_key": record.hash_key,
            "pin_details": record.details.as_ref().map(|details| json!(details).to_string()),
            "retention_ms": record.retention_ms,
            "max_outcome_bytes": self.max_outcome_bytes,
            "issued_at_us": issued_at_us,
            "expires_at_ms": issued_at_us / 1000 + self.lifetime.as_millis() as i64,
        })
        .to_string();
        let signature = Hmac::clone(&key).chain_update(&claims).finalize().into_bytes();
        let body = json!({
            "release": pin.release,
            "request": plan.request.document,
            "volatile": plan.request.volatile,
            "scope": request.key.scope,
            "key": request.key.key,
            "same_major": Some(pin.release.major) == request.routed.major(),
        });
        Ok(Ticket { token: format!("{}.{}", hex::encode(claims), hex::encode(signature)), body: body.to_string() })
    }
}
