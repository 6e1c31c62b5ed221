//! Knows which transactions a synchronous standby has.
//!
//! A commit is hidden while it waits for its standby. If the server restarts or the wait is cancelled, it becomes
//! visible all the same, and a failover would lose it. But once a later commit of the host's own has been acknowledged,
//! the standby has everything before that too.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::pool::Pool;
use super::transaction;
use crate::store::error::{Result, StoreError};
use crate::store::query::queries;

queries! {
    only "queries/engine.sql";
    fn replication_horizon() -> i64;
}

const MAX_WAIT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Replication {
    /// Every transaction with a lower id is on a standby.
    horizon: Mutex<Option<u32>>,
    /// When the last acknowledged commit began. It is locked while one is under way.
    confirmed_as_of: Arc<tokio::sync::Mutex<Option<Instant>>>,
}

impl Replication {
    /// Waits until a transaction that this host has just seen committed is on a standby.
    pub async fn wait_for(self: &Arc<Self>, pool: &Arc<Pool>, transaction_id: i64) -> Result<()> {
        // Ids have 32 bits and wrap around.
        let is_before = |horizon: u32| horizon.wrapping_sub(transaction_id as u32).cast_signed() > 0;
        if self.horizon.lock().is_some_and(is_before) { Ok(()) } else { self.confirm(pool).await }
    }

    /// Waits until all that is committed now is on a standby. Callers that wait at the same time share one commit.
    pub async fn confirm(self: &Arc<Self>, pool: &Arc<Pool>) -> Result<()> {
        let asked_at = Instant::now();
        let confirming = async {
            let mut confirmed_as_of = self.confirmed_as_of.clone().lock_owned().await;
            if confirmed_as_of.is_some_and(|moment| moment > asked_at) {
                return Ok(());
            }
            // In a task of its own, since each commit that a caller abandoned would leave a server process waiting.
            let (this, pool) = (self.clone(), pool.clone());
            let committing = tokio::spawn(async move {
                let started = Instant::now();
                let horizon = transaction::run_one(&pool, replication_horizon()).await?.pop();
                *this.horizon.lock() = horizon.map(|id| id as u32);
                *confirmed_as_of = Some(started);
                Ok(())
            });
            committing.await.map_err(StoreError::new)?
        };
        let late = |_| StoreError::new("no synchronous standby has confirmed that it has the record");
        tokio::time::timeout(MAX_WAIT, confirming).await.map_err(late)?
    }
}
