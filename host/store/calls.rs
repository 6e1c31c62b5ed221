//! Calls to providers and to the gateway's service, from a record's commit until it is settled or freed.
//!
//! A key that was freed can be used again, so each change names its record by when it was created as well. Every
//! transaction locks the record before its call, so that no two of them deadlock.

use std::time::Duration;

use super::attempt::Settlement;
use super::audit::Audit;
use super::error::Result;
use super::ledger::Store;
use super::query::{Priority, from_columns, queries};
use super::reconciliations;
use crate::protocol::RecordKey;

queries! {
    "calls";
    fn find(key: &RecordKey) -> StoredCall;
    fn due(limit: i64) -> RecordKey;
    fn start_next_try(key: &RecordKey, created_at_ms: i64, tries: i64, lease: Duration);
    fn postpone(key: &RecordKey, created_at_ms: i64, tries: i64, delay: Duration);
    fn abandoned(key_space: &str, lease: Duration) -> (RecordKey, i64);
    fn delete_call_at_try(key: &RecordKey, tries: i64);
    fn mark_ambiguous(key: &RecordKey, created_at_ms: i64, retention_ms: Option<i64>);
    fn delete_record(key: &RecordKey, created_at_ms: i64, state: &str);
}

/// One try of one record's call. Only the host that makes it reports on it.
#[derive(Clone)]
pub struct CallTry {
    pub key: RecordKey,
    pub created_at_ms: i64,
    /// The first is 1.
    pub number: i64,
}

pub struct StoredCall {
    /// Of its record.
    pub created_at_ms: i64,
    pub tries: i64,
    pub call: String,
    /// Some host is making it now.
    pub is_leased: bool,
    /// How long ago the first try began that the provider may have executed.
    pub doubtful_for_ms: Option<i64>,
}
from_columns!(StoredCall { created_at_ms, tries, call, is_leased, doubtful_for_ms });

impl Store {
    pub async fn call(&self, key: &RecordKey) -> Result<Option<StoredCall>> {
        Ok(self.read_for_request(find(key)).await?.pop())
    }

    pub async fn due_calls(&self, limit: i64) -> Result<Vec<RecordKey>> {
        self.read(due(limit)).await
    }

    /// Takes the lease for the try after `last`. False if another host has.
    pub async fn start_next_try(&self, last: &CallTry, lease: Duration) -> Result<bool> {
        let start = start_next_try(&last.key, last.created_at_ms, last.number, lease);
        self.write(Priority::Request, [start.required()]).await
    }

    /// Ends a try that leaves the call in doubt, to be repeated after the delay.
    pub async fn postpone_call(&self, last: &CallTry, delay: Duration) -> Result<()> {
        self.write(Priority::Request, [postpone(&last.key, last.created_at_ms, last.number, delay)]).await.map(drop)
    }

    /// Deletes a pending record whose call provably never ran. False if it has changed, or a later try has begun.
    pub async fn free_pending_key(&self, CallTry { key, created_at_ms, number }: &CallTry) -> Result<bool> {
        let queries = [
            delete_record(key, *created_at_ms, "pending").required(),
            delete_call_at_try(key, *number).required(),
            reconciliations::close(key),
        ];
        self.write(Priority::Request, queries).await
    }

    /// Leaves the record to an operator. False if it has changed, or a later try has begun.
    pub async fn mark_ambiguous(&self, CallTry { key, created_at_ms, number }: &CallTry, reason: &str) -> Result<bool> {
        let queries = [
            mark_ambiguous(key, *created_at_ms, None).required(),
            delete_call_at_try(key, *number).required(),
            // This reason matters more than any that a retry has left.
            reconciliations::close(key),
            reconciliations::open(key, reason),
        ];
        self.write(Priority::Request, queries).await
    }

    /// Deletes the pending record of a forwarded request that provably never ran. False if it has changed.
    pub async fn free_forwarded_key(&self, key: &RecordKey, created_at_ms: i64) -> Result<bool> {
        let queries = [delete_record(key, created_at_ms, "pending").required(), reconciliations::close(key)];
        self.write(Priority::Request, queries).await
    }

    /// Leaves the record of a forwarded request to an operator. False if it was no longer pending. Its retention starts
    /// now if it is given, and otherwise at the end of the call's lease.
    pub async fn mark_forwarded_ambiguous(
        &self,
        key: &RecordKey,
        created_at_ms: i64,
        retention_ms: Option<i64>,
        reason: &str,
    ) -> Result<bool> {
        let mark = mark_ambiguous(key, created_at_ms, retention_ms).required();
        self.write(Priority::Request, [mark, reconciliations::close(key), reconciliations::open(key, reason)]).await
    }

    /// The forwarded requests in a key space that have been pending for longer than a lease, with when each was made.
    pub async fn abandoned_forwards(&self, key_space: &str, lease: Duration) -> Result<Vec<(RecordKey, i64)>> {
        self.read(abandoned(key_space, lease)).await
    }

    /// Stores an operator's decision. False if the record was no longer open.
    pub async fn settle_by_hand(&self, settlement: Settlement, audit: &Audit) -> Result<bool> {
        Ok(self.engine.settle(vec![settlement.into()], vec![audit.query()]).await? == [true])
    }

    /// Deletes an ambiguous record, so that its key can execute again. False if it has changed.
    pub async fn free_ambiguous_key(&self, key: &RecordKey, created_at_ms: i64, audit: &Audit) -> Result<bool> {
        let delete = delete_record(key, created_at_ms, "ambiguous").required();
        self.write(Priority::Background, [delete, reconciliations::close(key), audit.query()]).await
    }
}
