//! Decides what a request is to do, from its key's record or the lack of one.

use std::sync::Arc;

use tokio::time::Instant;

use super::context::RequestContext;
use super::keys::{KeyLock, KeysInFlight, RecentKeys};
use super::plugin_threads::PluginThreads;
use crate::protocol::known_key::{self, NextStep, Verdict};
use crate::protocol::new_key::{self, Plan};
use crate::protocol::{Keyring, Outcome, Problem, Record, ReleaseId};
use crate::release::Reading;
use crate::service::interruption::{Interruption, RetryReason};
use crate::service::metrics::Trace;
use crate::store::Store;

pub enum Decision {
    /// The request is the recorded one, and this is its outcome in the client's representation.
    Replay(Outcome),
    /// The request is the recorded one, and its provider has yet to answer.
    ResumeCall { release: ReleaseId, created_at_ms: i64 },
    /// The key seems to be new. The database has the last word on that, and on the next.
    Run(Plan),
    /// The key seems to be new, and no release takes the request.
    Refuse(Problem),
}

pub struct Decider {
    store: Arc<Store>,
    keyring: Arc<Keyring>,
    plugins: PluginThreads,
    recent: RecentKeys,
    in_flight: KeysInFlight,
}

impl Decider {
    pub fn new(store: Arc<Store>, keyring: Arc<Keyring>, plugins: PluginThreads) -> Self {
        Self { store, keyring, plugins, recent: RecentKeys::new(), in_flight: KeysInFlight::default() }
    }

    /// For a new key, duplicates on this host wait until the lock that comes with the decision is dropped.
    pub async fn decide<'a>(
        &'a self,
        request: &'a RequestContext<'_>,
        deadline: Instant,
        trace: &mut Trace,
    ) -> Result<(Decision, Option<KeyLock<'a>>), Interruption> {
        if self.recent.note(&request.key)
            && let Some(record) = request.look_up(&self.store).await?.record
        {
            return Ok((self.known_key(request, record, trace).await?, None));
        }
        let lock = self.in_flight.lock(&request.key, deadline).await.ok_or(RetryReason::KeyIsLocked)?;
        if lock.has_waited
            && let Some(record) = request.look_up(&self.store).await?.record
        {
            drop(lock);
            return Ok((self.known_key(request, record, trace).await?, None));
        }
        Ok((self.new_key(request, trace).await, Some(lock)))
    }

    async fn new_key(&self, request: &RequestContext<'_>, trace: &mut Trace) -> Decision {
        let major = request.major();
        let plan = move |reading: &mut Reading<'_>| new_key::plan(&reading.operation.lineage, major, reading);
        match self.plugins.run(request, plan).await.and_then(new_key::Decision::into_result) {
            Ok(plan) => {
                trace.release = Some(request.lineage()[plan.release].version.clone());
                Decision::Run(plan)
            }
            Err(refusal) => Decision::Refuse(refusal),
        }
    }

    async fn known_key(
        &self,
        request: &RequestContext<'_>,
        record: Record,
        trace: &mut Trace,
    ) -> Result<Decision, Problem> {
        (trace.key_is_known, trace.release) = (true, record.pin.as_ref().map(|pin| pin.release.clone()));
        let verdict = match known_key::verdict_by_hash(&record, &request.request_hash, &self.keyring) {
            Some(verdict) => verdict,
            None => self.compare_by_meaning(request, record.clone()).await?,
        };
        // The client's answer does not depend on the operator's list, so a failure to write that is ignored.
        if let Verdict::NeedsReconciliation(reason) = &verdict {
            _ = self.store.open_reconciliation(&request.key, &reason.to_string()).await;
        }
        let created_at_ms = record.created_at_ms;
        Ok(match known_key::next_step(verdict, record, request.lineage(), request.client)? {
            NextStep::Replay(outcome) => Decision::Replay(outcome),
            NextStep::AwaitProvider { release } => Decision::ResumeCall { release, created_at_ms },
        })
    }

    async fn compare_by_meaning(&self, request: &RequestContext<'_>, record: Record) -> Result<Verdict, Problem> {
        let (major, keyring) = (request.major(), self.keyring.clone());
        let judge = move |reading: &mut Reading<'_>| {
            known_key::judge(&reading.operation.lineage, major, &record, &keyring, reading)
        };
        self.plugins.run(request, judge).await
    }
}
