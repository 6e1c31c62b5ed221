//! The list of records that wait for an operator.

use serde::{Deserialize, Serialize};

use super::error::Result;
use super::ledger::Store;
use super::query::{Priority, from_columns, only_row, queries};
use crate::protocol::RecordKey;

queries! {
    "reconciliations";
    pub(super) fn open(key: &RecordKey, reason: &str);
    fn open_if_ambiguous(key: &RecordKey, reason: &str);
    pub(super) fn close_unless_ambiguous(key: &RecordKey);
    pub(super) fn close(key: &RecordKey);
    pub(super) fn close_range(scope: &str, operation: &str, first_key: &str, last_key: &str);
    pub(super) fn close_swept();
    fn close_for_hash_key(reason: &str, hash_key: &str);
    fn list(limit: i64) -> Reconciliation;
    fn count() -> i64;
}

/// A record that waits for an operator.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename = "Doubt")]
pub struct Reconciliation {
    pub record: RecordKey,
    /// Tells this use of the key from any later one.
    pub try_id: String,
    pub reason: String,
    pub raised_at_ms: i64,
}
from_columns!(Reconciliation { record, try_id, reason, raised_at_ms });

impl Store {
    /// An entry that the record already has stays as it is.
    pub async fn open_reconciliation(&self, key: &RecordKey, reason: &str) -> Result<()> {
        self.write(Priority::Request, [open(key, reason)]).await.map(drop)
    }

    /// Opens an entry for each of these records that is ambiguous and has none.
    pub async fn list_ambiguous_records(&self, keys: &[&RecordKey], reason: &str) -> Result<()> {
        let queries: Vec<_> = keys.iter().map(|key| open_if_ambiguous(key, reason)).collect();
        self.write(Priority::Background, queries).await.map(drop)
    }

    /// Closes the entries with this reason whose records were sealed with one of these hash keys.
    pub async fn close_reconciliations(&self, reason: &str, hash_keys: &[&String]) -> Result<()> {
        let queries: Vec<_> = hash_keys.iter().map(|id| close_for_hash_key(reason, id)).collect();
        self.write(Priority::Background, queries).await.map(drop)
    }

    /// Oldest first.
    pub async fn reconciliations(&self, limit: i64) -> Result<Vec<Reconciliation>> {
        self.read(list(limit)).await
    }

    pub async fn count_reconciliations(&self) -> Result<i64> {
        only_row(self.read(count()).await?)
    }
}
