//! Work that outlives the request that started it.

use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::protocol::Problem;

#[derive(Clone)]
pub struct Tasks {
    /// The main runtime, which runs on after the request threads have stopped.
    runtime: tokio::runtime::Handle,
    /// A shutdown waits for all that this tracks.
    pub tracker: TaskTracker,
    /// Cancelled when a shutdown begins.
    pub stop: CancellationToken,
}

impl Tasks {
    pub fn new() -> Self {
        Self { runtime: tokio::runtime::Handle::current(), tracker: TaskTracker::new(), stop: CancellationToken::new() }
    }

    /// A shutdown waits for the work to end.
    pub fn spawn<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
        self.tracker.spawn_on(work, &self.runtime)
    }

    /// A shutdown cuts the work short.
    pub fn spawn_until_stopped(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.spawn(self.stop.clone().run_until_cancelled_owned(work));
    }

    /// A shutdown neither waits for the work nor cuts it short before the process ends.
    pub fn spawn_untracked(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.runtime.spawn(work);
    }
}

pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Problem> {
    tokio::task::spawn_blocking(work).await.map_err(Problem::unavailable)
}
