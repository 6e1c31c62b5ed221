//! Why one pass over a request gave no reply.

use crate::delivery::http::Answer;
use crate::protocol::{Code, Outcome, Problem};
use crate::store::AttemptResult;

pub enum Interruption {
    /// The client gets this.
    Problem(Problem),
    /// The client gets this answer of `[caller] ask`.
    CallerRefused(Box<Answer>),
    /// The request starts over.
    Retry(RetryReason),
}

pub enum RetryReason {
    StaleCatalog,
    /// Another attempt or call has the key.
    KeyIsLocked,
    /// The database rolled the attempt back in favour of another.
    LostConflict,
    /// A duplicate on this host had the key, and is done.
    WaitedForKey,
    /// The record has come, gone or changed.
    RecordChanged,
}

impl<E: Into<Problem>> From<E> for Interruption {
    fn from(error: E) -> Self {
        Self::Problem(error.into())
    }
}

impl From<RetryReason> for Interruption {
    fn from(reason: RetryReason) -> Self {
        Self::Retry(reason)
    }
}

impl Interruption {
    /// For any result but the one that the caller's work was to give.
    pub fn of(result: AttemptResult) -> Self {
        match result {
            AttemptResult::KeyIsLocked => RetryReason::KeyIsLocked.into(),
            AttemptResult::CatalogIsStale => RetryReason::StaleCatalog.into(),
            AttemptResult::LostConflict => RetryReason::LostConflict.into(),
            AttemptResult::Failed(cause) => effect_failed(cause).into(),
            AttemptResult::KeyIsKnown
            | AttemptResult::KeyIsNew
            | AttemptResult::Settled(_)
            | AttemptResult::Pending { .. } => RetryReason::RecordChanged.into(),
        }
    }
}

pub fn effect_failed(cause: impl ToString) -> Problem {
    Problem::new(Code::EffectFailed, "The mutation failed and was rolled back. Retry with the same key.").because(cause)
}

/// What running an effect gave.
pub enum Executed {
    /// The record holds this outcome.
    Settled(Outcome),
    /// A provider turned the request away with this answer, and the key is new again.
    TurnedAway(Outcome),
}

/// An answer of the service that its client gets as it is.
pub enum Relayed {
    /// It settles the record.
    Executed(Answer),
    /// The key is new again.
    NotExecuted(Answer),
    InDoubt(Answer),
}
