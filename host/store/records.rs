//! The ledger as operators and the sweeper see it.

use std::time::{Duration, Instant};

use semver::Version;
use serde::{Deserialize, Serialize};

use super::audit::Audit;
use super::engine::Engine;
use super::error::Result;
use super::ledger::{PinCount, Store};
use super::query::{Json, Priority, from_columns, only_row, queries};
use super::reconciliations;
use crate::protocol::{Digest, OperatorOverride, Pin, RecordKey, Scope};

queries! {
    "records";
    fn any_expired(operation: &str, release: &str);
    fn sweep(operation: &str, release: &str, limit: i64);
    fn pinned(operation: &str, release: &str) -> PinCount;
    fn list(operation: &str, state: &str, since_ms: i64, until_ms: i64, scope: &str, key: &str, limit: i64)
        -> RecordSummary;
    fn set_pin(key: &RecordKey, release: &str, reader: &Version, canonicalizer: &Digest, response_version: i64);
    fn set_overrides(key: &RecordKey, old: Json<&[OperatorOverride]>, new: Json<&[OperatorOverride]>);
    fn redact(scope: &str, operation: &str, first_key: &str, last_key: &str);
    fn redact_calls(scope: &str, operation: &str, first_key: &str, last_key: &str);
    fn keys_after(scope: &str, operation: &str, key: &str, limit: i64) -> String;
}

/// Small enough that requests hardly notice the transaction.
const BATCH: i64 = 500;

const MAX_CHEAP_COUNT: i64 = 200_000;
const MAX_COUNT_AGE: Duration = Duration::from_secs(60);

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct RecordSummary {
    pub record: RecordKey,
    pub state: String,
    /// `plain` if no release read the request, and empty where the provenance is unknown. In a key space that operations
    /// share, the operation comes first.
    pub release: String,
    pub status: Option<i16>,
    pub created_at_ms: i64,
}
from_columns!(RecordSummary { record, state, release, status, created_at_ms });

pub struct RecordFilter<'a> {
    pub operation: &'a str,
    pub state: &'a str,
    pub since_ms: i64,
    /// The time, scope and key that every listed record comes before.
    pub before: (i64, &'a str, &'a str),
    pub limit: i64,
}

impl Store {
    /// Deletes one batch of a release's expired records, and says whether more may be left.
    pub async fn sweep(&self, operation: &str, release: &str) -> Result<bool> {
        if self.read(any_expired(operation, release)).await?.is_empty() {
            return Ok(false);
        }
        let swept = self.write_returning(sweep(operation, release, BATCH), Vec::new()).await?.len() as i64;
        if swept < BATCH {
            self.write(Priority::Background, [reconciliations::close_swept()]).await?;
        }
        Ok(swept == BATCH)
    }

    /// One count for each operation and release, in order. One that was slow to make is used again for a while, so that a
    /// page that polls costs requests nothing.
    pub async fn count_pins(&self, releases: Vec<(String, String)>) -> Result<Vec<PinCount>> {
        let started = Instant::now();
        let mut counts = self.slow_counts.lock().clone();
        counts.retain(|_, (_, until)| started < *until);
        let unknown: Vec<_> = releases.iter().filter(|name| !counts.contains_key(*name)).collect();
        let queries = unknown.iter().map(|(operation, release)| pinned(operation, release)).collect();
        let made = self.engine.read_each(queries).await?;
        let until = started + (started.elapsed() * 200).min(MAX_COUNT_AGE);
        for (name, rows) in unknown.into_iter().zip(made) {
            let count: PinCount = only_row(rows)?;
            if count.records > MAX_CHEAP_COUNT {
                self.slow_counts.lock().insert(name.clone(), (count, until));
            }
            counts.insert(name.clone(), (count, until));
        }
        Ok(releases.iter().filter_map(|name| counts.get(name)).map(|(count, _)| *count).collect())
    }

    /// Newest first.
    pub async fn records(&self, filter: &RecordFilter<'_>) -> Result<Vec<RecordSummary>> {
        let RecordFilter { operation, state, since_ms, before: (until_ms, scope, key), limit } = *filter;
        self.read(list(operation, state, since_ms, until_ms, scope, key, limit)).await
    }

    /// Gives a record of unknown provenance its pin. False if there is no such record.
    pub async fn pin(&self, key: &RecordKey, pin: &Pin, audit: &Audit) -> Result<bool> {
        let release = Pin::filed_under(pin.operation.as_deref(), &pin.release);
        let update = set_pin(key, &release, &pin.reader, &pin.canonicalizer, pin.response_version.into());
        self.write(
            Priority::Background,
            [update.required(), reconciliations::close_unless_ambiguous(key), audit.query()],
        )
        .await
    }

    /// False if the record's overrides are no longer those in `earlier`.
    pub async fn add_override(
        &self,
        key: &RecordKey,
        earlier: &[OperatorOverride],
        new: OperatorOverride,
        audit: &Audit,
    ) -> Result<bool> {
        let update = set_overrides(key, Json(earlier), Json(&[earlier, &[new]].concat()));
        self.write(
            Priority::Background,
            [update.required(), reconciliations::close_unless_ambiguous(key), audit.query()],
        )
        .await
    }

    /// Erases a scope's records of one operation, or only the one with `key`, and counts them.
    pub async fn redact(&self, scope: &Scope, operation: &str, key: Option<&str>) -> Result<usize> {
        let scope = scope.as_str();
        let redact_range = async |first: &str, last: &str| {
            let rest = [redact_calls, reconciliations::close_range].map(|query| query(scope, operation, first, last));
            self.write_returning(redact(scope, operation, first, last), rest.into()).await.map(|rows| rows.len())
        };
        if let Some(key) = key {
            return redact_range(key, key).await;
        }
        let (mut count, mut after) = (0, String::new());
        loop {
            let keys = self.read(keys_after(scope, operation, &after, BATCH)).await?;
            let (Some(first), Some(last)) = (keys.first(), keys.last()) else { return Ok(count) };
            count += redact_range(first, last).await?;
            after = last.clone();
        }
    }

    /// Removes the old copies of redacted records from SQLite's files. PostgreSQL reuses its dead rows by itself.
    pub async fn purge_redacted(&self) -> Result<()> {
        match &self.engine {
            Engine::Sqlite(sqlite) => sqlite.empty_log().await,
            Engine::Postgres(_) => Ok(()),
        }
    }
}
