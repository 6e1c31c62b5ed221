//! The ledger as operators and the sweeper see it.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::sql::{FromRow, Json, Row, damaged, from_columns, query};
use super::{Audit, Result, Store};
use crate::protocol::{OperatorOverride, Outcome, Pin, Progress, Record, RecordKey, Scope};

const QUERIES: &str = include_str!("queries/records.sql");

/// Small enough that requests hardly notice the transaction.
const BATCH: i64 = 500;

const MAX_CHEAP_COUNT: i64 = 200_000;
const MAX_COUNT_AGE: Duration = Duration::from_secs(60);

impl FromRow for Record {
    fn from_row(row: &mut Row) -> Result<Self> {
        let (state, release): (String, String) = row.take()?;
        let (reader, (canonicalizer, response_version)): (Option<_>, (Option<_>, Option<i64>)) = row.take()?;
        let pin = match (reader, canonicalizer, response_version) {
            (Some(reader), Some(canonicalizer), Some(version)) => Some(Pin {
                release: release.parse().map_err(damaged)?,
                reader,
                canonicalizer,
                response_version: version as u32,
            }),
            _ => None,
        };
        Ok(Self {
            pin,
            digest: row.take()?,
            request_hash: row.take()?,
            hash_key: row.take()?,
            overrides: row.take::<Option<Json<_>>>()?.map(|Json(overrides)| overrides).unwrap_or_default(),
            imported: row.take()?,
            created_at_ms: row.take()?,
            expires_at_ms: row.take()?,
            progress: match state.as_str() {
                "settled" => Progress::Settled(Outcome {
                    status: row.take::<i64>()? as u16,
                    headers: row.take::<Option<Json<_>>>()?.map(|Json(headers)| headers).unwrap_or_default(),
                    body: row.take::<Vec<u8>>()?.into(),
                }),
                "pending" => Progress::Pending,
                "ambiguous" => Progress::Ambiguous,
                "redacted" => Progress::Redacted,
                other => return Err(damaged(format!("the state {other:?}"))),
            },
        })
    }
}

/// How many records pin a release, and when the last of them expires.
#[derive(Debug, Clone, Copy, Default)]
pub struct Pinned {
    pub records: i64,
    pub last_expires_at_ms: Option<i64>,
}
from_columns!(Pinned { records, last_expires_at_ms });

/// A record that waits for an operator.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename = "Doubt")]
pub struct Reconciliation {
    pub record: RecordKey,
    pub reason: String,
    pub raised_at_ms: i64,
}
from_columns!(Reconciliation { record, reason, raised_at_ms });

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct RecordSummary {
    pub record: RecordKey,
    pub state: String,
    /// Empty where the provenance is unknown.
    pub release: String,
    pub status: Option<i64>,
    pub created_at_ms: i64,
}
from_columns!(RecordSummary { record, state, release, status, created_at_ms });

pub struct RecordFilter<'a> {
    pub operation: &'a str,
    pub state: &'a str,
    pub since_ms: i64,
    /// The time, scope and key that every listed record comes before.
    pub before: (i64, &'a str, &'a str),
    pub most: i64,
}

impl Store {
    /// Deletes one batch of a release's expired records, and says whether more may be left.
    pub async fn sweep(&self, operation: &str, release: &str) -> Result<bool> {
        if self.read_one::<i64>(query!("any_expired", operation, release)).await?.is_none() {
            return Ok(false);
        }
        let swept = self.write_returning::<i64>([query!("sweep", operation, release, BATCH)]).await?.len() as i64;
        if swept < BATCH {
            self.write([query!("forget_swept_doubts")]).await?;
        }
        Ok(swept == BATCH)
    }

    /// A count that was slow to make is used again for a while, so that a page that polls costs requests nothing.
    pub async fn pinned(&self, operation: &str, release: &semver::Version) -> Result<Pinned> {
        let (name, started) = ((operation.to_owned(), release.clone()), Instant::now());
        if let Some((pinned, _)) = self.slow_counts.lock().get(&name).filter(|(_, until)| started < *until) {
            return Ok(*pinned);
        }
        let pinned: Pinned = self.read_one(query!("pinned", operation, release)).await?.unwrap_or_default();
        if pinned.records > MAX_CHEAP_COUNT {
            self.slow_counts.lock().insert(name, (pinned, started + (started.elapsed() * 200).min(MAX_COUNT_AGE)));
        }
        Ok(pinned)
    }

    /// Newest first.
    pub async fn records(&self, filter: &RecordFilter<'_>) -> Result<Vec<RecordSummary>> {
        let RecordFilter { operation, state, since_ms, before: (time, scope, key), most } = *filter;
        self.read(query!("list", operation, state, since_ms, time, scope, key, most)).await
    }

    pub async fn raise_doubt(&self, key: &RecordKey, reason: &str) -> Result<()> {
        self.write([raise_doubt(key, reason).for_request()]).await.map(drop)
    }

    /// Oldest first.
    pub async fn doubts(&self, most: i64) -> Result<Vec<Reconciliation>> {
        self.read(query!("doubts", most)).await
    }

    pub async fn count_doubts(&self) -> Result<i64> {
        Ok(self.read_one(query!("count_doubts")).await?.unwrap_or(0))
    }

    /// Gives a record of unknown provenance its pin. Says whether there was such a record.
    pub async fn pin(&self, key: &RecordKey, pin: &Pin, audit: &Audit) -> Result<bool> {
        let update = query!("pin", key, &pin.release, &pin.canonicalizer, i64::from(pin.response_version));
        self.write([update.into_guard(), forget_doubt(key), audit.statement()]).await
    }

    /// Says whether the record still had the overrides that `earlier` lists.
    pub async fn vouch(
        &self,
        key: &RecordKey,
        earlier: &[OperatorOverride],
        vouch: OperatorOverride,
        audit: &Audit,
    ) -> Result<bool> {
        let update = query!("vouch", key, Json(earlier), Json([earlier, &[vouch]].concat()));
        self.write([update.into_guard(), forget_doubt(key), audit.statement()]).await
    }

    /// Erases a scope's records of one operation, or only the one with `key`, and counts them.
    pub async fn redact(&self, scope: &Scope, operation: &str, key: Option<&str>) -> Result<usize> {
        let scope = scope.as_str();
        let redact = async |first: &str, last: &str| {
            let statements = [query!("redact"), query!("redact_calls"), query!("redact_doubts")];
            let statements = statements.map(|statement| statement.bind(scope).bind(operation).bind(first).bind(last));
            self.write_returning::<i64>(statements).await.map(|rows| rows.len())
        };
        if let Some(key) = key {
            return redact(key, key).await;
        }
        let (mut count, mut after) = (0, String::new());
        loop {
            let keys: Vec<String> = self.read(query!("keys_after", scope, operation, after, BATCH)).await?;
            let (Some(first), Some(last)) = (keys.first(), keys.last()) else { return Ok(count) };
            count += redact(first, last).await?;
            after = last.clone();
        }
    }
}

pub(super) fn raise_doubt(key: &RecordKey, reason: &str) -> super::Statement {
    query!("raise_doubt", key, reason)
}

pub(super) fn forget_doubt(key: &RecordKey) -> super::Statement {
    query!("forget_doubt", key)
}
