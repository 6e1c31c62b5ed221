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

pub struct ImportRow {
    pub key: RecordKey,
    pub outcome: Outcome,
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
                .bind(Some(&row.outcome))
                .bind(pin.map(|pin| &pin.canonicalizer))
                .bind(pin.map(|pin| i64::from(pin.response_version)))
                .bind(row.digest.as_ref())
                .bind(row.hash_key.as_deref())
                .bind(pin.map(|pin| &pin.release))
                .bind(row.created_at_ms)
                .bind(row.retention_ms);
            let [release, created, retention] = [2, 1, 0].map(|back| statement.parameters.len() - back);
            text.push_str(if before == 0 { "(" } else { ", (" });
            (before + 1..=release).for_each(|number| _ = write!(text, "${number}, "));
            _ = write!(
                text,
                "coalesce(${release}, ''), coalesce(${created}, canonhost.now_ms()), canonhost.now_ms() + ${retention}, 'settled', true)"
            );
        }
        statement.text = (text + " on conflict do nothing returning scope, operation, key").into();
        self.write_returning([statement]).await
    }
}
