//! The handle to the database, and the operations that requests use.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use super::attempt::{Attempt, AttemptResult, ImportRow, LookupResult, MemberResult, Settlement, Work};
use super::batching::Batchers;
use super::effect::{ErrorNames, PreparedEffect};
use super::engine::Engine;
use super::error::{EffectError, Result};
use super::query::{FromRow, Priority, Query, from_columns};
use super::settings::Settings;
use crate::protocol::RecordKey;
use crate::sql::Dialect;

/// How many records pin a release, and when the last of them expires.
#[derive(Debug, Clone, Copy, Default)]
pub struct PinCount {
    pub records: i64,
    pub last_expires_at_ms: Option<i64>,
}
from_columns!(PinCount { records, last_expires_at_ms });

pub struct Store {
    pub(super) engine: Engine,
    batchers: Batchers,
    /// Counts that were slow to make, by operation and release, each with the time until which it is used again.
    pub(super) slow_counts: Mutex<HashMap<(String, String), (PinCount, Instant)>>,
    pub settings: Settings,
}

impl Store {
    /// Connects, and brings the host's own tables up to date.
    pub async fn open(url: &str, settings: &Settings) -> Result<Self> {
        let engine = Engine::open(url, settings).await?;
        let batchers = Batchers::new(&engine, settings);
        Ok(Self { engine, batchers, slow_counts: Mutex::default(), settings: settings.clone() })
    }

    pub fn dialect(&self) -> Dialect {
        self.engine.dialect()
    }

    /// The transaction runs to its end even if the caller goes away.
    pub async fn attempt(&self, attempt: Attempt) -> Result<AttemptResult> {
        let (mut attempt, mut may_share) = (Arc::new(attempt), true);
        loop {
            match (self.batchers.attempt(&attempt, may_share).await?, &attempt.work) {
                (MemberResult::RunAlone | MemberResult::SharingBlocked, _) => may_share = false,
                // Under snapshot isolation the probe may have looked before the key's last holder committed.
                (MemberResult::Final(AttemptResult::KeyIsNew), _) if self.dialect() == Dialect::Postgres => {
                    let is_known = self.look_up(&attempt.key).await?.record.is_some();
                    return Ok(if is_known { AttemptResult::KeyIsKnown } else { AttemptResult::KeyIsNew });
                }
                (MemberResult::Final(result), _) => return Ok(result),
                (MemberResult::Error { names, .. }, Work::Sql { record, effect, .. })
                    if let Some(outcome) = effect.rejection(&names) =>
                {
                    // A duplicate may slip in first. It then settles the key, and no one has been told otherwise.
                    let work = Work::Outcome { record: record.clone(), outcome: outcome.clone() };
                    attempt = Arc::new(Attempt { key: attempt.key.clone(), generation: attempt.generation, work });
                }
                (MemberResult::Error { message, .. }, _) => return Ok(AttemptResult::Failed(message)),
            }
        }
    }

    /// Gives only a record that a failover would keep. Look-ups that wait at the same moment travel together.
    pub async fn look_up(&self, key: &RecordKey) -> Result<LookupResult> {
        let found = self.batchers.look_up(key.clone()).await?;
        if let (Engine::Postgres(postgres), Some(transaction)) = (&self.engine, found.written_by) {
            // Boxed, or every look-up would carry the room for this rare step.
            Box::pin(postgres.wait_until_replicated(transaction)).await?;
        }
        Ok(found)
    }

    /// Stores a call's answer. False if the record was no longer open. Settlements that wait at the same moment share a
    /// transaction.
    pub async fn settle(&self, settlement: Arc<Settlement>) -> Result<bool> {
        self.batchers.settle(settlement).await
    }

    /// Inserts the rows whose keys are free, and gives those keys.
    pub async fn import(&self, rows: Arc<[ImportRow]>) -> Result<Vec<RecordKey>> {
        self.engine.import(rows).await
    }

    /// Runs a user's own set-up SQL.
    pub async fn run_script(&self, sql: String) -> Result<()> {
        self.engine.run_script(sql).await
    }

    /// Prepares the effect's statements against the database's tables, and changes nothing.
    pub async fn check_effect(&self, effect: Arc<PreparedEffect>) -> Result<(), EffectError> {
        self.engine.check_effect(effect).await
    }

    pub async fn error_names(&self) -> Result<ErrorNames> {
        self.engine.error_names().await
    }

    /// Removes what the host and the database keep for any other effect than these, and for tickets that have expired.
    /// Hosts of format 1 name their functions otherwise, so theirs stay while any is alive.
    pub async fn clean_up(&self, effects: &[Arc<PreparedEffect>], has_format_1_hosts: bool) -> Result<()> {
        let hashes: HashSet<_> = effects.iter().map(|effect| &effect.hash).collect();
        self.batchers.retain_effects(|hash| hashes.contains(hash));
        match &self.engine {
            Engine::Postgres(postgres) => postgres.clean_up(&hashes, has_format_1_hosts).await,
            Engine::Sqlite(_) => Ok(()),
        }
    }

    /// The secret that signs tickets. Only PostgreSQL has one.
    pub async fn ticket_secret(&self) -> Result<Option<Vec<u8>>> {
        match &self.engine {
            Engine::Postgres(postgres) => postgres.ticket_secret().await.map(Some),
            Engine::Sqlite(_) => Ok(None),
        }
    }

    /// Connections that are in use, and that are open.
    pub fn connections(&self) -> (usize, usize) {
        self.engine.connections()
    }

    /// Waits for the transactions that are under way.
    pub async fn drain(&self) {
        self.batchers.drain().await;
        // The request threads are ending, and a query on a connection that one of them opened would end with it.
        if let Engine::Postgres(postgres) = &self.engine {
            postgres.close_idle_connections();
        }
    }

    pub(super) async fn read<T: FromRow>(&self, query: Query<T>) -> Result<Vec<T>> {
        self.engine.read(Priority::Background, query).await
    }

    pub(super) async fn read_for_request<T: FromRow>(&self, query: Query<T>) -> Result<Vec<T>> {
        self.engine.read(Priority::Request, query).await
    }

    /// Whether the transaction committed, which it does unless a required query returns no row.
    pub(super) async fn write(&self, priority: Priority, queries: impl IntoIterator<Item = Query>) -> Result<bool> {
        let (first, rest) = {
            let mut queries = queries.into_iter();
            (queries.next(), queries.collect())
        };
        let Some(first) = first else { return Ok(true) };
        Ok(self.engine.write(priority, first, rest).await?.is_some())
    }

    /// Runs the queries in one transaction, and gives the first one's rows.
    pub(super) async fn write_returning<T: FromRow>(&self, first: Query<T>, rest: Vec<Query>) -> Result<Vec<T>> {
        Ok(self.engine.write(Priority::Background, first, rest).await?.unwrap_or_default())
    }
}
