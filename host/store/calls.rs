//! Calls to providers, from a record's commit until it is settled.

use std::time::Duration;

use super::records::{forget_doubt, raise_doubt};
use super::sql::{from_columns, query};
use super::{Audit, Result, Store};
use crate::protocol::{Digest, Outcome, RecordKey};

const QUERIES: &str = include_str!("queries/calls.sql");

pub struct StoredCall {
    pub call: String,
    /// Names the latest try, so that only its own host reports on it.
    pub tries: i64,
    /// Some host is making it now.
    pub is_leased: bool,
    /// How long ago the first try began that the provider may have executed.
    pub doubtful_for_ms: Option<i64>,
}
from_columns!(StoredCall { call, tries, is_leased, doubtful_for_ms });

impl Store {
    pub async fn call(&self, key: &RecordKey) -> Result<Option<StoredCall>> {
        self.read_one(query!("find", key).for_request()).await
    }

    pub async fn due_calls(&self, most: i64) -> Result<Vec<RecordKey>> {
        self.read(query!("due", most)).await
    }

    /// Starts the try after `tries`, unless another host has.
    pub async fn take_call(&self, key: &RecordKey, tries: i64, lease: Duration) -> Result<bool> {
        self.write([query!("take", key, lease, tries).into_guard().for_request()]).await
    }

    /// Ends a try that settled nothing.
    pub async fn put_call_back(&self, key: &RecordKey, tries: i64, delay: Duration, is_doubtful: bool) -> Result<()> {
        self.write([query!("put_back", key, tries, delay, is_doubtful).for_request()]).await.map(drop)
    }

    /// Leaves the record to an operator, unless a later try has begun. Says whether it did.
    pub async fn give_up_call(&self, key: &RecordKey, tries: i64, reason: &str) -> Result<bool> {
        let erase = query!("erase_try", key, tries).into_guard().for_request();
        // Every transaction locks the record before its call, so that no two of them deadlock.
        self.write([query!("mark_ambiguous", key).into_guard(), erase, raise_doubt(key, reason)]).await
    }

    /// Stores a provider's answer, or with `audit` an operator's word on an ambiguous call. The hash keeps a late
    /// answer from settling a later use of the key. Says whether the record was still open.
    pub async fn settle(
        &self,
        key: &RecordKey,
        request_hash: &Digest,
        outcome: &Outcome,
        retention_ms: i64,
        audit: Option<&Audit>,
    ) -> Result<bool> {
        let also_open = if audit.is_some() { "ambiguous" } else { "pending" };
        let settle =
            query!("settle", key, Some(outcome), retention_ms, also_open, request_hash).into_guard().for_request();
        let statements = [settle, query!("erase", key), forget_doubt(key)];
        self.write(statements.into_iter().chain(audit.map(Audit::statement)).collect::<Vec<_>>()).await
    }

    /// Deletes an ambiguous record, so that its key can execute again. Says whether there was one.
    pub async fn free_key(&self, key: &RecordKey, audit: &Audit) -> Result<bool> {
        self.write([query!("free", key).into_guard(), forget_doubt(key), audit.statement()]).await
    }
}
