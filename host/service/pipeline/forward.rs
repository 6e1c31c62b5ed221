//! Carries out a decision about a request that the service runs.

use futures_util::FutureExt;

use super::context::RequestContext;
use super::decide::UnsettledForward;
use super::execute::Executor;
use crate::protocol::{Digest, Problem, Progress, call_ending};
use crate::release::RawBody;
use crate::service::gateway::Forward;
use crate::service::interruption::{Interruption, Relayed, RetryReason};
use crate::store::NewRecord;

pub const NO_HASH_KEYS: &str = "with [service] the host encrypts what it stores, so it needs CANONHOST_HASH_KEYS; make one with: \
     export CANONHOST_HASH_KEYS=k1:$(openssl rand -hex 32), and give every host the same";

impl Executor {
    pub(super) async fn forward(
        &self,
        request: &RequestContext<'_>,
        record: NewRecord,
    ) -> Result<Relayed, Interruption> {
        let retention_ms = record.retention_ms.unwrap_or_default();
        match self.prepare(request, record.request_hash.clone(), record.hash_key.clone(), retention_ms) {
            Ok(forward) => self.forwarder.start(request.generation(), record, forward).await,
            Err(refusal) => Err(self.refuse(request, refusal).await),
        }
    }

    pub(super) async fn resume_forward(
        &self,
        request: &RequestContext<'_>,
        unsettled: UnsettledForward,
    ) -> Result<Relayed, Interruption> {
        let UnsettledForward { record, is_byte_identical, age, read_at } = unsettled;
        if record.progress == Progress::Pending {
            if !self.forwarder.is_abandoned(age) {
                return Err(RetryReason::KeyIsLocked.into());
            }
            self.forwarder.give_up(&request.key, record.created_at_ms).await?;
            return Err(RetryReason::RecordChanged.into());
        }
        let catalog = request.routed.catalog;
        let window = catalog.gateway().and_then(|(service, _)| service.deduplicates_for);
        // The service recognizes a repeat by its own rules, which only the very same bytes are sure to meet.
        let is_repeat = is_byte_identical && request.routed.is_forwarded && matches!(request.body, RawBody::Whole(_));
        if !is_repeat || !call_ending::may_repeat(window, age + read_at.elapsed(), self.store.settings.effect_timeout) {
            return Err(Problem::ambiguous_call().into());
        }
        let retention_ms = catalog.retention_ms(catalog.pinned_release(&request.key, &record));
        let forward = self.prepare(request, record.request_hash, record.hash_key, retention_ms)?;
        self.forwarder.repeat(record.created_at_ms, read_at.into_std(), forward).await
    }

    fn prepare(
        &self,
        request: &RequestContext<'_>,
        request_hash: Option<Digest>,
        hash_key: Option<String>,
        retention_ms: i64,
    ) -> Result<Forward, Problem> {
        let gateway = request.routed.catalog.gateway().filter(|_| hash_key.is_some());
        let (service, upstream) = gateway.ok_or_else(|| Problem::unavailable(NO_HASH_KEYS))?;
        let sending = match (request.observed, request.body) {
            (Some(observed), _) => observed.clone().boxed(),
            (None, RawBody::Whole(bytes)) => {
                upstream.call(request.routed.head, bytes.clone(), self.store.settings.max_outcome_bytes)?
            }
            (None, RawBody::Refused { problem, .. }) => return Err(problem.clone()),
        };
        Ok(Forward {
            key: request.key.clone(),
            sending,
            is_under_way: request.observed.is_some(),
            not_executed: service.not_executed.clone(),
            is_deduplicated: service.deduplicates_for.is_some(),
            request_hash,
            hash_key,
            retention_ms,
        })
    }
}
