//! A semaphore that serves its tenants in turn.

use std::hash::Hash;
use std::sync::Arc;

use tokio::sync::oneshot;
use tokio_util::task::TaskTracker;

use super::{ConcurrencyLimits, FairQueue, Job, Overloaded, Worker};

pub struct FairSemaphore(Arc<FairQueue<Holder>>);

/// Gives its place back when it is dropped.
pub struct Permit(#[expect(dead_code, reason = "dropping it ends the worker's wait")] oneshot::Sender<()>);

/// Keeps one of the queue's workers busy for as long as a permit lives.
struct Holder;

impl Worker for Holder {
    type Task = ();
    type Reply = Permit;

    async fn serve(&self, batch: Vec<Job<Self>>) {
        for job in batch {
            let (permit, dropped) = oneshot::channel();
            _ = job.reply.send(Permit(permit));
            _ = dropped.await;
        }
    }
}

impl FairSemaphore {
    pub fn new(permits: usize, per_tenant: usize, per_operation: usize) -> Self {
        let limits = ConcurrencyLimits { soft: permits, per_operation, per_tenant, hard: permits };
        Self(FairQueue::new(Holder, limits, TaskTracker::new()))
    }

    pub async fn acquire(&self, tenant: impl Hash, operation: impl Hash) -> Result<Permit, Overloaded> {
        self.0.submit(self.0.owner(tenant, operation), ()).await
    }
}
