//! Sees calls to providers through. The record commits first, and no try is made unless it is known to be safe.

use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Semaphore;

use super::interruption::{Executed, Interruption, RetryReason};
use super::tasks::Tasks;
use crate::delivery::provider::{BodyError, Call, Reply};
use crate::protocol::call_ending::Proof;
use crate::protocol::{Outcome, Problem, RecordKey};
use crate::queue::{FairSemaphore, Permit};
use crate::store::{Attempt, AttemptResult, CallTry, NewRecord, Settlement, Store, StoreError, StoredCall, Work};

/// Added to a call's own timeout, for the commits before and after it.
const LEASE_MARGIN: Duration = Duration::from_secs(5);

/// A call's end is worth waiting for the database, since the call cannot always be repeated.
const WRITE_TRIES: u32 = 30;
const PAUSE_BETWEEN_WRITES: Duration = Duration::from_secs(1);

/// An answer that comes after the timeout spares an operator the work of finding it out.
const LISTEN_AFTER_TIMEOUT: Duration = Duration::from_secs(300);
const MAX_LATE_CALLS: usize = 1024;

const MAX_BACKGROUND_CALLS: usize = 128;

pub struct Dispatcher {
    store: Arc<Store>,
    tasks: Tasks,
    calls: FairSemaphore,
    late_calls: Arc<Semaphore>,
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

type Sending = Pin<Box<dyn Future<Output = Reply> + Send>>;

impl Dispatcher {
    pub fn new(store: Arc<Store>, tasks: Tasks, max_calls: usize) -> Self {
        Self {
            store,
            tasks,
            // Some calls are always left for the other scopes.
            calls: FairSemaphore::new(max_calls, max_calls - max_calls.div_ceil(4)),
            late_calls: Arc::new(Semaphore::new(MAX_LATE_CALLS)),
            background_calls: Arc::new(Semaphore::new(MAX_BACKGROUND_CALLS)),
        }
    }

    fn timeout(&self) -> Duration {
        self.store.settings.effect_timeout
    }

    fn lease(&self) -> Duration {
        self.timeout() + LEASE_MARGIN
    }

    /// Records a new key as pending, and makes its first try.
    pub async fn start(
        self: &Arc<Self>,
        key: RecordKey,
        generation: i64,
        record: NewRecord,
        call: Call,
    ) -> Result<Executed, Interruption> {
        let (this, permit) = (self.clone(), self.calls.acquire(&key.scope).await.map_err(Problem::unavailable)?);
        // The client's connection may be reset at any moment, and that must not cancel the call.
        let calling = self.tasks.spawn(async move {
            let started = Instant::now();
            let work = Work::Call { record, call: serde_json::json!(call).to_string(), lease: this.lease() };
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
        let calling = self.tasks.spawn(async move {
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
            self.tasks.spawn(async move {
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
        if !call.may_repeat(doubtful_for, self.timeout()) {
            self.store.mark_ambiguous(&last, "no answer came, and the call cannot be repeated").await?;
            return Err(RetryReason::RecordChanged.into());
        }
        let permit = self.calls.acquire(&last.key.scope).await.map_err(Problem::unavailable)?;
        let (started, doubtful_for) = (Instant::now(), Some(doubtful_for + read_at.elapsed()));
        if !self.store.start_next_try(&last, self.lease()).await? {
            return Err(RetryReason::KeyIsLocked.into());
        }
        let id = CallTry { number: last.number + 1, ..last };
        self.make(Try { id, call: call.into(), started, doubtful_for, _permit: permit }).await
    }

    async fn make(self: &Arc<Self>, current: Try) -> Result<Executed, Interruption> {
        let Try { call, started, doubtful_for, .. } = &current;
        // A host that was paused must not send what another may have given up or repeated since.
        let is_held_up = started.elapsed() > LEASE_MARGIN
            || doubtful_for.is_some_and(|earlier| !call.may_repeat(earlier + started.elapsed(), self.timeout()));
        if is_held_up {
            return self.end(&current, Reply::NotSent("the host was held up before the call".into())).await;
        }
        let (call, max_bytes) = (call.clone(), self.store.settings.max_outcome_bytes);
        let mut sending: Sending = Box::pin(async move { call.send(max_bytes).await });
        match tokio::time::timeout(self.timeout(), &mut sending).await {
            Ok(reply) => self.end(&current, reply).await,
            Err(_) => {
                self.listen_on(&current, sending);
                let cause =
                    format!("the provider did not answer within {}", humantime::format_duration(self.timeout()));
                self.end(&current, Reply::Broken(cause)).await
            }
        }
    }

    /// Acts on what a try proves.
    async fn end(&self, current: &Try, reply: Reply) -> Result<Executed, Interruption> {
        let is_in_doubt = current.doubtful_for.is_some();
        let answer = match reply {
            Reply::Answer(answer) => answer,
            Reply::NotSent(cause) if !is_in_doubt => return self.free(current, Err(cause)).await,
            Reply::NotSent(cause) | Reply::Broken(cause) => {
                return Err(self.leave_in_doubt(current, cause, None).await);
            }
        };
        let answered = format!("the provider answered {}", answer.status);
        match (current.call.judge(&answer, is_in_doubt), answer.outcome) {
            (Proof::Settled, Ok(outcome)) => match self.settle(&current.id, &current.call, &outcome).await? {
                true => Ok(Executed::Settled(outcome)),
                false => Err(RetryReason::RecordChanged.into()),
            },
            (Proof::Settled, Err(BodyError::Unstorable(cause))) => Err(self.give_up(current, cause).await),
            (Proof::Settled, Err(BodyError::Broken(cause))) => Err(self.leave_in_doubt(current, cause, None).await),
            (Proof::InDoubt, _) => Err(self.leave_in_doubt(current, answered, answer.retry_after).await),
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

    /// False if the record has been settled, freed or redacted meanwhile.
    async fn settle(&self, id: &CallTry, call: &Call, outcome: &Outcome) -> Result<bool, StoreError> {
        let (request_hash, retention_ms) = (Some(&call.request_hash), call.retention_ms);
        let settlement =
            Settlement { key: &id.key, created_at_ms: id.created_at_ms, request_hash, outcome, retention_ms };
        insistently(|| self.store.settle(&settlement, None)).await
    }

    /// Settles the record if a definite answer still comes. The try is in doubt by then, so nothing frees its key.
    fn listen_on(self: &Arc<Self>, current: &Try, sending: Sending) {
        let Ok(permit) = self.late_calls.clone().try_acquire_owned() else { return };
        let (this, id, call) = (self.clone(), current.id.clone(), current.call.clone());
        self.tasks.spawn_until_stopped(async move {
            if let Ok(Reply::Answer(answer)) = tokio::time::timeout(LISTEN_AFTER_TIMEOUT, sending).await
                && let (Proof::Settled, Ok(outcome)) = (call.judge(&answer, true), &answer.outcome)
                && let Err(error) = this.settle(&id, &call, outcome).await
            {
                tracing::warn!(%error, "a provider's late answer was not stored");
            }
            drop(permit);
        });
    }
}

/// Repeats a write while the database is away.
async fn insistently<T, F: Future<Output = Result<T, StoreError>>>(write: impl Fn() -> F) -> Result<T, StoreError> {
    for _ in 1..WRITE_TRIES {
        match write().await {
            Ok(written) => return Ok(written),
            Err(_) => tokio::time::sleep(PAUSE_BETWEEN_WRITES).await,
        }
    }
    write().await
}
