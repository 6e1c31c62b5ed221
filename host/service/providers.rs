//! Sees a provider's call through. The record commits first, and no try is made unless it is known to be safe.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Service;
use super::course::Halt;
use crate::delivery::provider::{Call, Ending};
use crate::protocol::{Outcome, Problem, RecordKey};
use crate::store::{Attempt, Entry, Work};

/// Added to a call's own timeout, for the commits before and after it.
const LEASE_MARGIN: Duration = Duration::from_secs(5);

/// An answer is worth waiting for the database, since the call cannot always be repeated.
const SETTLE_TRIES: u32 = 30;
const SETTLE_PAUSE: Duration = Duration::from_secs(1);

/// One try, which this host alone may make until its lease ends.
struct Try {
    key: RecordKey,
    call: Call,
    number: i64,
    /// Taken before the database granted the lease, so the lease outlasts this host's idea of it.
    started: Instant,
    /// An earlier try may have been executed, this long before `started`.
    doubtful_for: Option<Duration>,
}

impl Service {
    fn lease(&self) -> Duration {
        self.settings.store.effect_timeout + LEASE_MARGIN
    }

    /// Runs apart from the request, whose connection may be reset at any moment.
    async fn detached<F>(self: &Arc<Self>, work: impl FnOnce(Arc<Self>) -> F) -> Result<Outcome, Halt>
    where
        F: Future<Output = Result<Outcome, Halt>> + Send + 'static,
    {
        self.tasks.spawn_on(work(self.clone()), &self.runtime).await.map_err(Problem::unavailable)?
    }

    pub(super) async fn begin_call(
        self: &Arc<Self>,
        key: RecordKey,
        generation: i64,
        entry: Entry,
        call: Call,
    ) -> Result<Outcome, Halt> {
        self.detached(move |this| async move {
            let started = Instant::now();
            let work = Work::Call { entry, call: serde_json::json!(call).to_string(), lease: this.lease() };
            this.attempt(Attempt { key: key.clone(), generation, work }).await?;
            this.make(Try { key, call, number: 1, started, doubtful_for: None }).await
        })
        .await
    }

    /// Takes a pending record's call further, if nobody else is.
    pub(super) async fn resume_call(self: &Arc<Self>, key: RecordKey) -> Result<Outcome, Halt> {
        self.detached(|this| async move {
            let started = Instant::now();
            let stored = this.store.call(&key).await?.filter(|stored| !stored.is_leased).ok_or(Halt::Busy)?;
            let call: Call = serde_json::from_str(&stored.call).map_err(Problem::unavailable)?;
            let doubtful_for = stored.doubtful_for_ms.map(|elapsed| Duration::from_millis(elapsed.max(0) as u64));
            if doubtful_for.is_some_and(|elapsed| !call.may_repeat(elapsed, this.settings.store.effect_timeout)) {
                this.store.give_up_call(&key, stored.tries, "no answer came, and the call cannot be repeated").await?;
                return Err(Halt::LookAgain);
            }
            if !this.store.take_call(&key, stored.tries, this.lease()).await? {
                return Err(Halt::Busy);
            }
            this.make(Try { key, call, number: stored.tries + 1, started, doubtful_for }).await
        })
        .await
    }

    async fn make(&self, Try { key, call, number, started, doubtful_for }: Try) -> Result<Outcome, Halt> {
        let timeout = self.settings.store.effect_timeout;
        // A host that was paused must not send what another may have given up or repeated since.
        let is_late = started.elapsed() > LEASE_MARGIN
            || doubtful_for.is_some_and(|elapsed| !call.may_repeat(elapsed + started.elapsed(), timeout));
        let ending = match is_late {
            true => Ending::NotExecuted { cause: "the host was held up before the call".into(), retry_after: None },
            false => call.send(timeout, self.settings.store.max_outcome_bytes).await,
        };
        let delay = Call::delay(number);
        let (problem, delay, is_doubtful) = match ending {
            Ending::Answered(outcome) => return self.settle(&key, &call, outcome).await,
            Ending::NotExecuted { cause, retry_after } => {
                (Problem::unavailable(cause), delay.max(retry_after.unwrap_or_default()), doubtful_for.is_some())
            }
            Ending::NotYet => (Problem::in_progress(), delay, true),
            Ending::Ambiguous(cause) if call.deduplicates_for_ms.is_some() => {
                (Problem::unavailable(cause), delay, true)
            }
            Ending::Ambiguous(cause) | Ending::Unstorable(cause) => {
                let gave_up = self.store.give_up_call(&key, number, &cause).await?;
                return Err(if gave_up { Problem::ambiguous_call().because(cause).into() } else { Halt::LookAgain });
            }
        };
        if started.elapsed() < self.lease() {
            self.store.put_call_back(&key, number, delay, is_doubtful).await?;
        }
        Err(problem.into())
    }

    async fn settle(&self, key: &RecordKey, call: &Call, outcome: Outcome) -> Result<Outcome, Halt> {
        let mut tries = 1;
        loop {
            match self.store.settle(key, &call.request_hash, &outcome, call.retention_ms, None).await {
                Ok(true) => return Ok(outcome),
                Ok(false) => return Err(Halt::LookAgain),
                Err(error) if tries == SETTLE_TRIES => return Err(error.into()),
                Err(_) => tokio::time::sleep(SETTLE_PAUSE).await,
            }
            tries += 1;
        }
    }
}
