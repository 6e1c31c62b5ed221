//! Sees a keyed mutation through the service: its record commits as pending, it is sent once, and the answer settles
//! the record. The request is never stored, so only its client can have it repeated.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;

use crate::delivery::http::{Answer, BodyEnd, Reply, SendError};
use crate::protocol::call_ending::{self, Proof};
use crate::protocol::{Code, Digest, Keyring, OutcomeCipher, Problem, RecordKey};
use crate::service::calls::{Calls, insistently};
use crate::service::catalog::Catalog;
use crate::service::interruption::{Interruption, Relayed};
use crate::store::{Attempt, AttemptResult, NewRecord, Settlement, StoreError, Work};

pub struct Forwarder {
    pub calls: Arc<Calls>,
    pub catalog: Arc<Catalog>,
    pub keyring: Arc<Keyring>,
}

/// A request that is about to go to the service.
pub struct Forward {
    pub key: RecordKey,
    /// Sends it when polled, unless `is_under_way`.
    pub sending: BoxFuture<'static, Reply>,
    /// An observing gateway has sent it already.
    pub is_under_way: bool,
    pub not_executed: BTreeSet<u16>,
    pub is_deduplicated: bool,
    /// These three are the record's.
    pub request_hash: Option<Digest>,
    pub hash_key: Option<String>,
    pub retention_ms: i64,
}

/// One try of one record's request.
struct Try {
    keyring: Arc<Keyring>,
    key: RecordKey,
    created_at_ms: i64,
    request_hash: Option<Digest>,
    hash_key: Option<String>,
    retention_ms: i64,
    not_executed: BTreeSet<u16>,
}

fn is_problem(answer: &Answer, code: Code) -> bool {
    answer.header("canonhost-problem") == Some(code.name())
}

impl Try {
    fn judge(&self, answer: &Answer, is_in_doubt: bool) -> Proof {
        match call_ending::judge_answer(answer.status, |name| answer.header(name), &self.not_executed, is_in_doubt) {
            Proof::Settled if matches!(answer.end, BodyEnd::Broken(_)) => Proof::InDoubt,
            // Middleware in the service has no outcome to give, whatever status the API gives these problems.
            _ if [Code::Unavailable, Code::InProgress, Code::NeedsReconciliation]
                .iter()
                .any(|it| is_problem(answer, *it)) =>
            {
                Proof::InDoubt
            }
            proof => proof,
        }
    }

    fn settlement(&self, answer: &Answer) -> Result<Settlement, Problem> {
        let cipher = OutcomeCipher { keyring: &self.keyring, key_id: self.hash_key.as_deref(), record: &self.key };
        Ok(Settlement {
            key: self.key.clone(),
            created_at_ms: self.created_at_ms,
            request_hash: self.request_hash.clone(),
            outcome: cipher.encrypt(answer.status, answer.outcome().ok().as_ref())?,
            retention_ms: self.retention_ms,
        })
    }
}

impl Forwarder {
    /// Records a new key as pending, and makes its first try.
    pub async fn start(
        self: &Arc<Self>,
        generation: i64,
        record: NewRecord,
        forward: Forward,
    ) -> Result<Relayed, Interruption> {
        let (this, permit) = (self.clone(), self.calls.permit(&forward.key.scope).await?);
        // The client's connection may be reset at any moment, and that must not cancel the call.
        let calling = self.calls.tasks.spawn(async move {
            let (started, _permit) = (Instant::now(), permit);
            // The record must not expire while its call is under way, however short its retention is.
            let retention_ms = Some(forward.retention_ms + this.calls.lease().as_millis() as i64);
            let work = Work::Forward { record: NewRecord { retention_ms, ..record } };
            match this.calls.store.attempt(Attempt { key: forward.key.clone(), generation, work }).await? {
                AttemptResult::Pending { created_at_ms } => this.make(forward, created_at_ms, started, false).await,
                other => Err(Interruption::of(other)),
            }
        });
        calling.await.map_err(Problem::unavailable)?
    }

    /// Makes another try of an ambiguous record's request, which the service still remembers. `checked_at` is from before
    /// that was found out.
    pub async fn repeat(
        self: &Arc<Self>,
        created_at_ms: i64,
        checked_at: Instant,
        forward: Forward,
    ) -> Result<Relayed, Interruption> {
        let (this, permit) = (self.clone(), self.calls.permit(&forward.key.scope).await?);
        let calling = self.calls.tasks.spawn(async move {
            let _permit = permit;
            this.make(forward, created_at_ms, checked_at, true).await
        });
        calling.await.map_err(Problem::unavailable)?
    }

    /// Whether a call that began this long ago has outlasted its lease, so that its host must be gone.
    pub fn is_abandoned(&self, age: Duration) -> bool {
        age > self.calls.lease()
    }

    pub async fn give_up(&self, key: &RecordKey, created_at_ms: i64) -> Result<(), StoreError> {
        self.calls
            .store
            .mark_forwarded_ambiguous(key, created_at_ms, None, "the host that forwarded it is gone")
            .await
            .map(drop)
    }

    /// Lists the calls of hosts that are gone for an operator, whether or not their clients retry.
    pub async fn give_up_abandoned(&self, key_space: &str) -> Result<(), StoreError> {
        for (key, created_at_ms) in self.calls.store.abandoned_forwards(key_space, self.calls.lease()).await? {
            self.give_up(&key, created_at_ms).await?;
        }
        Ok(())
    }

    async fn make(
        &self,
        forward: Forward,
        created_at_ms: i64,
        started: Instant,
        is_in_doubt: bool,
    ) -> Result<Relayed, Interruption> {
        let Forward { key, sending, is_under_way, not_executed, is_deduplicated, request_hash, hash_key, retention_ms } =
            forward;
        let keyring = self.keyring.clone();
        let current = Arc::new(Try { keyring, key, created_at_ms, request_hash, hash_key, retention_ms, not_executed });
        let late_try = current.clone();
        let late = move |answer: Answer| {
            (late_try.judge(&answer, true) == Proof::Settled).then(|| late_try.settlement(&answer).ok())?
        };
        let reply = if Calls::is_held_up(started) && !is_under_way {
            Calls::held_up()
        } else {
            self.calls.reply(sending, late).await
        };

        let (cause, relayed) = match reply {
            Err(SendError::NotSent(cause)) if !is_in_doubt => {
                return Err(self.free(&current).await.err().unwrap_or_else(|| Problem::unavailable(cause)).into());
            }
            Err(error) => (error.to_string(), None),
            Ok(answer) if !is_in_doubt && self.was_overtaken(&answer).await => {
                return Ok(self.free(&current).await.map(|()| Relayed::NotExecuted(answer))?);
            }
            Ok(answer) => match (current.judge(&answer, is_in_doubt), &answer.end) {
                (Proof::Settled, _) => {
                    self.settle(current.settlement(&answer)?).await;
                    return Ok(Relayed::Executed(answer));
                }
                (Proof::NotExecuted, _) => {
                    return Ok(self.free(&current).await.map(|()| Relayed::NotExecuted(answer))?);
                }
                (Proof::InDoubt, BodyEnd::Broken(cause)) => (cause.clone(), None),
                // Any other status would tell the client that nothing ran.
                (Proof::InDoubt, _) => (
                    format!("the service answered {}", answer.status),
                    Some(answer).filter(|it| call_ending::leaves_doubt(it.status)),
                ),
            },
        };
        // If this fails, the record is given up when its lease ends.
        if !is_in_doubt
            && let Err(error) =
                self.calls.store.mark_forwarded_ambiguous(&current.key, created_at_ms, Some(retention_ms), &cause).await
        {
            tracing::warn!(%error, "a call in doubt was not marked so");
        }
        match relayed {
            Some(answer) => Ok(Relayed::InDoubt(answer)),
            None if is_deduplicated => Err(Problem::unavailable(cause).into()),
            None => Err(Problem::ambiguous_call().because(cause).into()),
        }
    }

    /// Whether the service's middleware took over while this call was on its way. It then found the call's own record
    /// pending, and ran nothing.
    async fn was_overtaken(&self, answer: &Answer) -> bool {
        is_problem(answer, Code::InProgress)
            && Box::pin(self.catalog.current()).await.is_ok_and(|catalog| catalog.application().is_some())
    }

    /// The client hears that nothing ran only once that has committed, so that its next try finds the key new.
    async fn free(&self, current: &Try) -> Result<(), Problem> {
        match insistently(|| self.calls.store.free_forwarded_key(&current.key, current.created_at_ms)).await? {
            true => Ok(()),
            false => Err(Problem::unavailable("the record changed while its call was being made")),
        }
    }

    /// The answer is the truth whether or not it can be stored, so its client does not wait for a database that is away.
    /// The record stays pending meanwhile, which keeps any retry from the service.
    async fn settle(&self, settlement: Settlement) {
        let (settlement, store) = (Arc::new(settlement), self.calls.store.clone());
        if store.settle(settlement.clone()).await.is_err() {
            self.calls.tasks.spawn(async move {
                if let Err(error) = insistently(|| store.settle(settlement.clone())).await {
                    tracing::warn!(%error, "the service's answer was not stored");
                }
            });
        }
    }
}
