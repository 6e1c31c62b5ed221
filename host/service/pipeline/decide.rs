//! Decides what a request is to do, from its key's record or the lack of one.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::context::RequestContext;
use super::keys::{KeyLock, KeysInFlight, RecentKeys};
use super::plugin_threads::PluginThreads;
use crate::protocol::known_key::Verdict;
use crate::protocol::new_key::Plan;
use crate::protocol::{Code, Keyring, Outcome, Problem, Progress, Record, ReleaseId};
use crate::sandbox::Meter;
use crate::service::interruption::{Interruption, RetryReason};
use crate::service::metrics::Trace;
use crate::service::request::{Fingerprint, FirstAttempt, KnownKey, Rendering};
use crate::store::{LookupResult, NewRecord, Store};

pub enum Decision {
    /// The request is the recorded one, and this is its outcome in the client's representation.
    Replay(Outcome),
    /// The request is the recorded one, and its provider has yet to answer.
    ResumeCall { release: ReleaseId, created_at_ms: i64 },
    /// The request is the recorded one, which was forwarded and is not settled.
    ResumeForward(UnsettledForward),
    /// The key seems to be new. The database has the last word on that, and on the next two.
    Run(Plan, NewRecord),
    /// The service runs it. There is a plan if a release has read it.
    Forward(Option<Plan>, NewRecord),
    /// The key seems to be new, and the request cannot be taken.
    Refuse(Problem),
}

pub struct UnsettledForward {
    pub record: Record,
    pub is_byte_identical: bool,
    /// By the database's clock.
    pub age: Duration,
    /// From before the record was read.
    pub read_at: Instant,
}

pub struct Decider {
    store: Arc<Store>,
    keyring: Arc<Keyring>,
    plugins: PluginThreads,
    max_depth: usize,
    recent: RecentKeys,
    in_flight: KeysInFlight,
}

impl Decider {
    pub fn new(store: Arc<Store>, keyring: Arc<Keyring>, plugins: PluginThreads, max_depth: usize) -> Self {
        Self { store, keyring, plugins, max_depth, recent: RecentKeys::new(), in_flight: KeysInFlight::default() }
    }

    /// Where the request may reach an effect, duplicates on this host wait until the lock that comes with the decision is
    /// dropped.
    pub async fn decide<'a>(
        &'a self,
        request: &'a RequestContext<'_>,
        deadline: Instant,
        trace: &mut Trace,
    ) -> Result<(Decision, Option<KeyLock<'a>>), Interruption> {
        if !request.has_key {
            return Ok((self.new_key(request, trace).await, None));
        }
        let is_likely_known = self.recent.note(&request.key);
        let known = if is_likely_known { self.known_key(request, trace).await? } else { None };
        let known = match known {
            Some(decision) if !matches!(decision, Decision::ResumeForward(_)) => return Ok((decision, None)),
            unsettled => unsettled,
        };
        let lock = self.in_flight.lock(&request.key, deadline).await.ok_or(RetryReason::KeyIsLocked)?;
        match known {
            // Starting over lets go of the lock, so that those who waited together replay together.
            None if lock.has_waited && request.look_up(&self.store).await?.record.is_some() => {
                Err(RetryReason::WaitedForKey.into())
            }
            Some(_) if lock.has_waited => Err(RetryReason::WaitedForKey.into()),
            Some(decision) => Ok((decision, Some(lock))),
            None => Ok((self.new_key(request, trace).await, Some(lock))),
        }
    }

    /// Whether the key has a record of this very request.
    pub async fn is_recorded(&self, request: &RequestContext<'_>) -> Result<bool, Interruption> {
        let Some(record) = request.look_up(&self.store).await?.record else { return Ok(false) };
        let known = KnownKey::new(&request.routed, request.body, &request.key, &record, &self.keyring);
        Ok(known.verdict_by_hash()? == Some(Verdict::Same))
    }

    pub async fn render(&self, request: &RequestContext<'_>, rendering: Rendering) -> Result<Outcome, Problem> {
        match rendering.runs_plugins() {
            true => Box::pin(self.plugins.run(request, move |meter: &mut Meter| rendering.clone().run(meter))).await?,
            false => rendering.run(&mut Meter::default())?,
        }
    }

    async fn new_key(&self, request: &RequestContext<'_>, trace: &mut Trace) -> Decision {
        let fingerprinting = async {
            let attempt = Arc::new(FirstAttempt::new(&request.routed, request.body, self.max_depth)?);
            let for_plugins = attempt.clone();
            let fingerprint =
                self.plugins.run(request, move |meter: &mut Meter| for_plugins.fingerprint(meter)).await?;
            Ok((attempt.record(&request.routed, &fingerprint, &self.keyring), fingerprint))
        };
        let (mut record, plan) = match fingerprinting.await {
            Ok((record, Fingerprint::ByRelease(plan))) => (record, Some(plan)),
            Ok((record, Fingerprint::Plain(_))) => (record, None),
            Ok((_, Fingerprint::Refused(refusal))) | Err(refusal) => return Decision::Refuse(refusal),
        };
        trace.release = record.pin.as_ref().map(|pin| pin.release.clone());
        record.retention_ms = record.retention_ms.filter(|_| request.has_key);
        match plan {
            Some(plan) if !request.routed.is_forwarded => Decision::Run(plan, record),
            plan => Decision::Forward(plan, record),
        }
    }

    /// `None` if the key has no record.
    async fn known_key(
        &self,
        request: &RequestContext<'_>,
        trace: &mut Trace,
    ) -> Result<Option<Decision>, Interruption> {
        let read_at = Instant::now();
        let LookupResult { record: Some(record), at_us, .. } = request.look_up(&self.store).await? else {
            return Ok(None);
        };
        (trace.key_is_known, trace.release) = (true, record.pin.as_ref().map(|pin| pin.release.clone()));
        let known = KnownKey::new(&request.routed, request.body, &request.key, &record, &self.keyring);
        let by_hash = known.verdict_by_hash()?;
        let is_byte_identical = by_hash.is_some();
        let verdict = match by_hash {
            Some(verdict) => verdict,
            None => {
                let comparison = Box::new(known.comparison(self.max_depth)?);
                match self.plugins.run(request, move |meter: &mut Meter| comparison.judge(meter)).await {
                    // Its client must not take this for a refusal of the mutation, and send that again in parts.
                    Err(problem) if problem.code == Code::TooLarge => Verdict::Unreadable(problem),
                    judged => judged?,
                }
            }
        };
        trace.reason = verdict.reason();
        // The client's answer does not depend on the operator's list, so a failure to write that is ignored.
        if let Verdict::NeedsReconciliation(reason) = &verdict {
            _ = self.store.open_reconciliation(&request.key, &reason.to_string()).await;
        }
        verdict.into_result()?;
        let created_at_ms = record.created_at_ms;
        Ok(Some(match &record.progress {
            Progress::Settled(outcome) => Decision::Replay(self.render(request, known.replay(outcome)?).await?),
            Progress::Pending | Progress::Ambiguous if record.is_forwarded() => {
                trace.reason = "the first call is not settled";
                let age = Duration::from_millis((at_us / 1000 - created_at_ms).max(0) as u64);
                Decision::ResumeForward(UnsettledForward { record, is_byte_identical, age, read_at })
            }
            Progress::Pending => {
                let release = known.release().or(request.routed.client).ok_or(RetryReason::KeyIsLocked)?;
                Decision::ResumeCall { release, created_at_ms }
            }
            Progress::Ambiguous | Progress::Redacted => return Err(Problem::ambiguous_call().into()),
        }))
    }
}
