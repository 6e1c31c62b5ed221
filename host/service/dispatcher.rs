//! Sees calls to providers through. The record commits first, and no try is made unless it is known to be safe.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Semaphore;

use super::calls::{Calls, insistently};
use super::interruption::{Executed, Interruption, RetryReason};
use crate::delivery::http::{Answer, BodyEnd, Reply, SendError};
use crate::delivery::provider::Call;
use crate::protocol::call_ending::Proof;
use crate::protocol::{Code, Outcome, Problem, RecordKey, Scope};
use crate::queue::Permit;
use crate::store::{Attempt, AttemptResult, CallTry, NewRecord, Settlement, Store, StoredCall, Work};

const MAX_BACKGROUND_CALLS: usize = 128;

pub struct Dispatcher {
    store: Arc<Store>,
    calls: Arc<Calls>,
    background_calls: Arc<Semaphore>,
}

/// One try, which this host alone may make until its lease ends.
struct Try {
    id: CallTry,
    call: Arc<Call>,
    /// Taken before the database granted the lease, so the lease outlasts this host's idea of it.
    started: Instant,
    /// An earlier try may have been executed, this long before `started`.
    doubtful_for: Option<Duration>,
    _permit: Permit,
}

impl Dispatcher {
    pub fn new(calls: Arc<Calls>) -> Self {
        Self { store: calls.store.clone(), calls, background_calls: Arc::new(Semaphore::new(MAX_BACKGROUND_CALLS)) }
    }

    /// Makes the one try of a request without a key. Nothing is stored, so nothing is ever repeated.
    pub async fn call_once(self: &Arc<Self>, scope: &Scope, call: Call) -> Result<Executed, Problem> {
        let (this, permit) = (self.clone(), self.calls.permit(scope).await?);
        let calling = self.calls.tasks.spawn(async move {
            let (_permit, call) = (permit, Arc::new(call));
            let in_doubt = |cause| {
                Problem::new(Code::Unavailable, "This mutation may or may not have been carried out.").because(cause)
            };
            let answer =
                this.calls.reply(this.send(&call), |_| None).await.map_err(|error| in_doubt(error.to_string()))?;
            match (call.judge(&answer, false), answer.outcome().map_err(in_doubt)) {
                (Proof::Settled, outcome) => outcome.map(Executed::Settled),
                (Proof::NotExecuted, outcome) if answer.status != 401 => outcome.map(Executed::TurnedAway),
                _ => Err(in_doubt(format!("the provider answered {}", answer.status))),
            }
        });
        calling.await.map_err(Problem::unavailable)?
    }

    fn send(&self, call: &Arc<Call>) -> futures_util::future::BoxFuture<'static, Reply> {
        let (call, max_bytes) = (call.clone(), self.store.settings.max_outcome_bytes);
        Box::pin(async move { call.send(max_bytes).await })
    }

    /// Records a new key as pending, and makes its first try.
    pub async fn start(
        self: &Arc<Self>,
        key: RecordKey,
        generation: i64,
        record: NewRecord,
        call: Call,
    ) -> Result<Executed, Interruption> {
        let (this, permit) = (self.clone(), self.calls.permit(&key.scope).await?);
        // The client's connection may be reset at any moment, and that must not cancel the call.
        let calling = self.calls.tasks.spawn(async move {
            let started = Instant::now();
            let work = Work::Call { record, call: serde_json::json!(call).to_string(), lease: this.calls.lease() };
            let id = match this.store.attempt(Attempt { key: key.clone(), generation, work }).await? {
                AttemptResult::Pending { created_at_ms } => CallTry { key, created_at_ms, number: 1 },
                other => return Err(Interruption::of(other)),
            };
            this.make(Try { id, call: call.into(), started, doubtful_for: None, _permit: permit }).await
        });
        calling.await.map_err(Problem::unavailable)?
    }

    /// Takes the call of the pending record that was created at this time further, if nobody else is.
    pub async fn resume(self: &Arc<Self>, key: RecordKey, created_at_ms: i64) -> Result<Executed, Interruption> {
        let this = self.clone();
        let calling = self.calls.tasks.spawn(async move {
            let started = Instant::now();
            let stored = this.store.call(&key).await?.filter(|stored| stored.created_at_ms == created_at_ms);
            this.repeat(key, stored.ok_or(RetryReason::KeyIsLocked)?, started).await
        });
        calling.await.map_err(Problem::unavailable)?
    }

    /// Each call goes on by itself, so that one provider that hangs delays no other.
    pub async fn resume_due_calls(self: &Arc<Self>) -> Result<(), Problem> {
        for key in self.store.due_calls(self.background_calls.available_permits() as i64).await? {
            let (this, Ok(permit)) = (self.clone(), self.background_calls.clone().try_acquire_owned()) else { break };
            self.calls.tasks.spawn(async move {
                let (started, _permit) = (Instant::now(), permit);
                let Ok(Some(stored)) = this.store.call(&key).await else { return };
                if let Err(Interruption::Problem(Problem { cause: Some(cause), .. })) =
                    this.repeat(key, stored, started).await
                {
                    tracing::warn!(cause, "a call to a provider is still unsettled");
                }
            });
        }
        Ok(())
    }

    /// `read_at` is from before `stored` was read.
    async fn repeat(
        self: &Arc<Self>,
        key: RecordKey,
        stored: StoredCall,
        read_at: Instant,
    ) -> Result<Executed, Interruption> {
        if stored.is_leased {
            return Err(RetryReason::KeyIsLocked.into());
        }
        let last = CallTry { key, created_at_ms: stored.created_at_ms, number: stored.tries };
        let Some(doubtful_for_ms) = stored.doubtful_for_ms else {
            // Only a host of format 1 leaves a call that never ran. It must not run without a client asking for it.
            self.store.free_pending_key(&last).await?;
            return Err(RetryReason::RecordChanged.into());
        };
        let call: Call = serde_json::from_str(&stored.call).map_err(Problem::unavailable)?;
        let doubtful_for = Duration::from_millis(doubtful_for_ms.max(0) as u64);
        if !call.may_repeat(doubtful_for, self.calls.timeout()) {
            self.store.mark_ambiguous(&last, "no answer came, and the call cannot be repeated").await?;
            return Err(RetryReason::RecordChanged.into());
        }
        let permit = self.calls.permit(&last.key.scope).await?;
        let (started, doubtful_for) = (Instant::now(), Some(doubtful_for + read_at.elapsed()));
        if !self.store.start_next_try(&last, self.calls.lease()).await? {
            return Err(RetryReason::KeyIsLocked.into());
        }
        let id = CallTry { number: last.number + 1, ..last };
        self.make(Try { id, call: call.into(), started, doubtful_for, _permit: permit }).await
    }

    async fn make(self: &Arc<Self>, current: Try) -> Result<Executed, Interruption> {
        let Try { call, started, doubtful_for, .. } = &current;
        let is_forgotten = |earlier| !call.may_repeat(earlier + started.elapsed(), self.calls.timeout());
        if Calls::is_held_up(*started) || doubtful_for.is_some_and(is_forgotten) {
            return self.end(&current, Calls::held_up()).await;
        }
        let (id, late_call) = (current.id.clone(), call.clone());
        let late = move |answer: Answer| {
            let outcome = answer.outcome().ok().filter(|_| late_call.judge(&answer, true) == Proof::Settled)?;
            Some(settlement(&id, &late_call, outcome))
        };
        self.end(&current, self.calls.reply(self.send(call), late).await).await
    }

    /// Acts on what a try proves.
    async fn end(&self, current: &Try, reply: Reply) -> Result<Executed, Interruption> {
        let is_in_doubt = current.doubtful_for.is_some();
        let answer = match reply {
            Ok(answer) => answer,
            Err(SendError::NotSent(cause)) if !is_in_doubt => return self.free(current, Err(cause)).await,
            Err(error) => return Err(self.leave_in_doubt(current, error.to_string(), None).await),
        };
        let answered = format!("the provider answered {}", answer.status);
        match (current.call.judge(&answer, is_in_doubt), answer.outcome()) {
            (Proof::Settled, Ok(outcome)) => {
                let settlement = Arc::new(settlement(&current.id, &current.call, outcome.clone()));
                match insistently(|| self.store.settle(settlement.clone())).await? {
                    true => Ok(Executed::Settled(outcome)),
                    false => Err(RetryReason::RecordChanged.into()),
                }
            }
            (Proof::Settled, Err(cause)) if matches!(answer.end, BodyEnd::Broken(_)) => {
                Err(self.leave_in_doubt(current, cause, None).await)
            }
            // The provider would only give the same answer again.
            (Proof::Settled, Err(cause)) => Err(self.give_up(current, cause).await),
            (Proof::InDoubt, _) => Err(self.leave_in_doubt(current, answered, answer.retry_after()).await),
            // A 401 is about the host's own credentials, which the client can do nothing about.
            (Proof::NotExecuted, Ok(outcome)) if answer.status != 401 => self.free(current, Ok(outcome)).await,
            (Proof::NotExecuted, _) => self.free(current, Err(answered)).await,
        }
    }

    /// Makes the key new again. The client hears that nothing ran only once that has committed, since until then
    /// another host may take the call for a doubtful one and repeat it.
    async fn free(&self, current: &Try, answer_or_cause: Result<Outcome, String>) -> Result<Executed, Interruption> {
        match (insistently(|| self.store.free_pending_key(&current.id)).await?, answer_or_cause) {
            (true, Ok(answer)) => Ok(Executed::TurnedAway(answer)),
            (true, Err(cause)) => Err(Problem::unavailable(cause).into()),
            (false, _) => Err(Problem::unavailable("the record changed while its call was being made").into()),
        }
    }

    async fn leave_in_doubt(&self, current: &Try, cause: String, retry_after: Option<Duration>) -> Interruption {
        if current.call.deduplicates_for_ms.is_none() {
            return self.give_up(current, cause).await;
        }
        let delay = Call::delay(current.id.number).max(retry_after.unwrap_or_default());
        match self.store.postpone_call(&current.id, delay).await {
            Ok(()) => Problem::unavailable(cause).into(),
            Err(error) => error.into(),
        }
    }

    async fn give_up(&self, current: &Try, cause: String) -> Interruption {
        match self.store.mark_ambiguous(&current.id, &cause).await {
            Ok(true) => Problem::ambiguous_call().because(cause).into(),
            Ok(false) => RetryReason::RecordChanged.into(),
            Err(error) => error.into(),
        }
    }
}

fn settlement(id: &CallTry, call: &Call, outcome: Outcome) -> Settlement {
    let (request_hash, retention_ms) = (Some(call.request_hash.clone()), call.retention_ms);
    Settlement { key: id.key.clone(), created_at_ms: id.created_at_ms, request_hash, outcome, retention_ms }
}
