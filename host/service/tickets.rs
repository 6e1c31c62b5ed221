//! Tickets for an application's own transaction. Issuing one writes nothing: the database checks its signature.

use std::time::Instant;

use arc_swap::ArcSwapOption;
use serde_json::json;

use super::Reply;
use super::course::Course;
use crate::protocol::new_key::Plan;
use crate::protocol::{Digest, Problem};
use crate::store::Entry;

/// The database's secret and its clock, as of a moment on this host's monotonic one.
#[derive(Default)]
pub struct Signer(ArcSwapOption<(Vec<u8>, i64, Instant)>);

impl Signer {
    pub fn update(&self, (secret, now_ms): (Vec<u8>, i64)) {
        self.0.store(Some((secret, now_ms, Instant::now()).into()));
    }
}

impl Course<'_> {
    pub fn ticket(&self, entry: &Entry, plan: &Plan) -> Result<Reply, Problem> {
        let basis = self.service.signer.0.load();
        let (secret, database_ms, read_at) =
            basis.as_deref().ok_or_else(|| Problem::unavailable("tickets need PostgreSQL"))?;
        let settings = &self.service.settings;
        let settings = json!({
            "scope": self.key.scope,
            "operation": self.key.operation,
            "key": self.key.key,
            "release": entry.pin.release,
            "revision": self.served.operation.releases[plan.release].revision,
            "generation": self.generation,
            "reader": entry.pin.reader,
            "canonicalizer": entry.pin.canonicalizer,
            "response_version": entry.pin.response_version,
            "digest": entry.digest,
            "request_hash": entry.request_hash,
            "hash_key": entry.hash_key,
            "retention_ms": entry.retention_ms,
            "max_outcome_bytes": settings.store.max_outcome_bytes,
            "expires_at_ms": database_ms + (read_at.elapsed() + settings.ticket_lifetime).as_millis() as i64,
        })
        .to_string();
        // As `canonhost.open_ticket` checks it.
        let keyed = |bytes: &[u8]| Digest::of([secret, bytes].concat());
        let signature = keyed(keyed(settings.as_bytes()).as_bytes());
        let body = json!({
            "release": entry.pin.release,
            "request": plan.request.document,
            "volatile": plan.request.volatile,
            "scope": self.key.scope,
            "key": self.key.key,
            "same_major": entry.pin.release.major == self.major(),
        });
        Ok(Reply::Ticket { ticket: format!("{}.{signature}", hex::encode(settings)), body: body.to_string() })
    }
}
