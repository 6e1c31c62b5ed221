//! Adds records that an earlier system made.

use std::fmt::Write;

use super::sql::Statement;
use super::{Result, Store};
use crate::protocol::{Digest, Outcome, Pin, RecordKey};

pub const MAX_IMPORT_BATCH: usize = 500;

const INSERT: &str = "insert into canonhost.records (
    scope, operation, key, status, headers, body, canonicalizer, response_version, digest, hash_key, reader,
    release, created_at_ms, expires_at_ms, state, imported
) values ";

/// It looks at the record, since the key may have had one before the import.
const RAISE_DOUBT: &str = "insert into canonhost.doubts (scope, operation, key, reason, raised_at_ms)
    select scope, operation, key, 'the earlier system stored a server error', canonhost.now_ms() from canonhost.records
    where scope = $1 and operation = $2 and key = $3 and state = 'ambiguous' on conflict do nothing";

pub struct ImportRow {
    pub key: RecordKey,
    /// `None` makes an ambiguous record, whose key never executes unless an operator frees it.
    pub outcome: Option<Outcome>,
    pub pin: Option<Pin>,
    pub digest: Option<Digest>,
    pub hash_key: Option<String>,
    pub created_at_ms: Option<i64>,
    /// Counts from the import, so that an old record is not swept the moment it arrives.
    pub retention_ms: i64,
}

impl Store {
    /// Inserts the rows whose keys are free, and gives those keys.
    pub async fn import(&self, rows: &[ImportRow]) -> Result<Vec<RecordKey>> {
        let (mut statement, mut text) = (Statement::new(""), INSERT.to_owned());
        for row in rows {
            let (before, pin) = (statement.parameters.len(), row.pin.as_ref());
            statement = statement
                .bind(&row.key)
                .bind(row.outcome.as_ref())
                .bind(pin.map(|pin| &pin.canonicalizer))
                .bind(pin.map(|pin| i64::from(pin.response_version)))
                .bind(row.digest.as_ref())
                .bind(row.hash_key.as_deref())
                .bind(pin.map(|pin| &pin.release))
                .bind(row.created_at_ms)
                .bind(row.retention_ms);
            let [release, created, retention] = [2, 1, 0].map(|back| statement.parameters.len() - back);
            let state = if row.outcome.is_some() { "settled" } else { "ambiguous" };
            text.push_str(if before == 0 { "(" } else { ", (" });
            (before + 1..=release).for_each(|number| _ = write!(text, "${number}, "));
            _ = write!(
                text,
                "coalesce(${release}, ''), coalesce(${created}, canonhost.now_ms()), canonhost.now_ms() + ${retention}, '{state}', true)"
            );
        }
        statement.text = (text + " on conflict do nothing returning scope, operation, key").into();
        let doubts =
            rows.iter().filter(|row| row.outcome.is_none()).map(|row| Statement::new(RAISE_DOUBT).bind(&row.key));
        self.write_returning([statement].into_iter().chain(doubts).collect::<Vec<_>>()).await
    }
}
