//! A first attempt: in one transaction, make sure that the key is new, run the effect, and store the record.

use std::sync::Arc;
use std::time::Duration;

use super::lanes::SharedLane;
use super::{Dialect, Result, Sighting, Store, sql};
use crate::protocol::{Digest, Outcome, Pin, RecordKey};
use crate::release::SqlEffect;

/// One revision's SQL, with what the engines have learnt about running it.
pub struct Program {
    pub(super) sql: String,
    /// Only if its author allows shared transactions.
    shared_lane: Option<SharedLane>,
    rejections: Vec<(String, Outcome)>,
    pub(super) installation: super::postgres::Installation,
    /// Its statements on SQLite, once they are split.
    pub(super) statements: std::sync::OnceLock<Result<Vec<String>, String>>,
}

impl Program {
    /// `None` if the effect has no SQL for this engine.
    pub fn new(effect: &SqlEffect, dialect: Dialect) -> Option<Arc<Self>> {
        let outcome =
            |rejection: &crate::release::Rejection| Some((rejection.error.clone(), rejection.outcome().ok()?));
        Some(Arc::new(Self {
            sql: effect.text(dialect)?.to_owned(),
            shared_lane: effect.shared_transaction.then(SharedLane::default),
            rejections: effect.reject.iter().filter_map(outcome).collect(),
            installation: Default::default(),
            statements: std::sync::OnceLock::new(),
        }))
    }
}

/// A record, but for its outcome.
#[derive(Debug, Clone)]
pub struct Entry {
    pub pin: Pin,
    pub digest: Digest,
    pub request_hash: Digest,
    pub hash_key: Option<String>,
    pub retention_ms: i64,
}

/// Eight parameters.
impl sql::Bind for &Entry {
    fn bind_to(self, parameters: &mut Vec<sql::Cell>) {
        (&self.pin.release).bind_to(parameters);
        (&self.pin.reader).bind_to(parameters);
        (&self.pin.canonicalizer).bind_to(parameters);
        i64::from(self.pin.response_version).bind_to(parameters);
        (&self.digest).bind_to(parameters);
        (&self.request_hash).bind_to(parameters);
        self.hash_key.as_deref().bind_to(parameters);
        self.retention_ms.bind_to(parameters);
    }
}

/// Three parameters.
impl sql::Bind for Option<&Outcome> {
    fn bind_to(self, parameters: &mut Vec<sql::Cell>) {
        self.map(|outcome| i64::from(outcome.status)).bind_to(parameters);
        self.and_then(Outcome::headers_json).bind_to(parameters);
        self.map(|outcome| &*outcome.body).bind_to(parameters);
    }
}

pub enum Work {
    Sql {
        entry: Entry,
        program: Arc<Program>,
        request: String,
        volatile: String,
    },
    /// An outcome with no effect.
    Outcome {
        entry: Entry,
        outcome: Outcome,
    },
    /// A pending record, and a call to a provider that this host may make for the length of the lease.
    Call {
        entry: Entry,
        call: String,
        lease: Duration,
    },
    /// Stores nothing. It finds out whether an attempt with this key is recorded or in flight.
    Probe,
}

pub struct Attempt {
    pub key: RecordKey,
    /// Of the catalogue that the attempt was planned by.
    pub generation: i64,
    pub work: Work,
}

#[derive(Debug)]
pub enum Attempted {
    /// Committed and durable, with this outcome unless the work had none.
    Done(Option<Outcome>),
    /// The key has a record. Nothing ran.
    Known,
    /// Another attempt holds the key. Nothing ran.
    Busy,
    /// The catalogue has changed. Nothing ran.
    Stale,
    /// The database chose this transaction to lose a conflict. It rolled back, and may be tried again.
    Contended,
    /// The effect rolled back, and nothing was stored.
    Failed(String),
}

/// What an engine says about one member of a batch.
#[derive(Debug)]
pub(super) enum Answer {
    Final(Attempted),
    /// The effect rolled back with an error that goes by these names.
    Error {
        names: Vec<String>,
        message: String,
    },
    /// It was not run, or its shared transaction rolled back.
    RunAlone,
}

impl Attempt {
    pub(super) fn shared_lane(&self) -> Option<&SharedLane> {
        match &self.work {
            Work::Sql { program, .. } => program.shared_lane.as_ref(),
            _ => None,
        }
    }
}

impl Store {
    /// The transaction runs to its end even if the caller goes away.
    pub async fn attempt(&self, attempt: Attempt) -> Result<Attempted> {
        let mut attempt = Arc::new(attempt);
        let mut may_share = true;
        loop {
            match (self.lanes.attempt(&attempt, may_share).await?, &attempt.work) {
                (Answer::RunAlone, _) => may_share = false,
                // Under snapshot isolation the probe may have looked before the key's last holder committed.
                (Answer::Final(Attempted::Done(_)), Work::Probe) if self.dialect == Dialect::Postgres => {
                    let is_known = self.look_up(&attempt.key).await?.record.is_some();
                    return Ok(if is_known { Attempted::Known } else { Attempted::Done(None) });
                }
                (Answer::Final(attempted), _) => return Ok(attempted),
                (Answer::Error { names, .. }, Work::Sql { entry, program, .. })
                    if let Some((_, outcome)) = program.rejections.iter().find(|(name, _)| names.contains(name)) =>
                {
                    // A duplicate may slip in first. It then settles the key, and no one has been told otherwise.
                    let work = Work::Outcome { entry: entry.clone(), outcome: outcome.clone() };
                    attempt = Arc::new(Attempt { key: attempt.key.clone(), generation: attempt.generation, work });
                }
                (Answer::Error { message, .. }, _) => return Ok(Attempted::Failed(message)),
            }
        }
    }

    /// Look-ups that are waiting at the same moment travel together.
    pub async fn look_up(&self, key: &RecordKey) -> Result<Sighting> {
        let mut row = self.lanes.look_up(key.clone()).await?;
        let generation = row.take()?;
        Ok(Sighting {
            generation,
            record: if row.next_is_null() { None } else { Some(sql::FromRow::from_row(&mut row)?) },
        })
    }

    /// Waits for the transactions that are under way, and closes the idle connections.
    pub async fn drain(&self) {
        self.lanes.drain().await;
        self.engine.close_idle();
    }
}
