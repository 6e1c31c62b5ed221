//! What calls to providers and to the gateway's service have in common: their limit, their timeout and late answers.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use tokio::sync::Semaphore;

use super::tasks::Tasks;
use crate::delivery::http::{Answer, Reply, SendError};
use crate::protocol::{Problem, Scope};
use crate::queue::{FairSemaphore, Permit};
use crate::store::{Settlement, Store, StoreError};

/// Added to a call's own timeout, for the commits before and after it.
const LEASE_MARGIN: Duration = Duration::from_secs(5);

/// A call's end is worth waiting for the database, since the call cannot always be repeated.
const WRITE_TRIES: u32 = 30;
const PAUSE_BETWEEN_WRITES: Duration = Duration::from_secs(1);

/// An answer that comes after the timeout spares an operator the work of finding it out.
const LISTEN_AFTER_TIMEOUT: Duration = Duration::from_secs(300);
const MAX_LATE_CALLS: usize = 1024;

pub struct Calls {
    pub store: Arc<Store>,
    pub tasks: Tasks,
    permits: FairSemaphore,
    late_calls: Arc<Semaphore>,
}

impl Calls {
    pub fn new(store: Arc<Store>, tasks: Tasks, max_calls: usize) -> Self {
        // Some calls are always left for the other scopes.
        let share = max_calls - max_calls.div_ceil(4);
        let permits = FairSemaphore::new(max_calls, share, share);
        Self { store, tasks, permits, late_calls: Arc::new(Semaphore::new(MAX_LATE_CALLS)) }
    }

    pub fn timeout(&self) -> Duration {
        self.store.settings.effect_timeout
    }

    /// How long a try belongs to the host that makes it.
    pub fn lease(&self) -> Duration {
        self.timeout() + LEASE_MARGIN
    }

    pub async fn permit(&self, scope: &Scope) -> Result<Permit, Problem> {
        self.permits.acquire(scope, ()).await.map_err(Problem::unavailable)
    }

    /// A host that was paused must not send what another may have given up or repeated since. `started` is from before
    /// the database granted the lease.
    pub fn is_held_up(started: Instant) -> bool {
        started.elapsed() > LEASE_MARGIN
    }

    pub fn held_up() -> Reply {
        Err(SendError::NotSent("the host was held up before the call".into()))
    }

    /// Waits until the timeout. The try is in doubt from then on, but an answer may still settle it: `late` gives the
    /// settlement, if the answer is a definite one.
    pub async fn reply(
        &self,
        mut sending: BoxFuture<'static, Reply>,
        late: impl FnOnce(Answer) -> Option<Settlement> + Send + 'static,
    ) -> Reply {
        if let Ok(reply) = tokio::time::timeout(self.timeout(), &mut sending).await {
            return reply;
        }
        if let Ok(permit) = self.late_calls.clone().try_acquire_owned() {
            let store = self.store.clone();
            self.tasks.spawn_until_stopped(async move {
                if let Ok(Ok(answer)) = tokio::time::timeout(LISTEN_AFTER_TIMEOUT, sending).await
                    && let Some(settlement) = late(answer).map(Arc::new)
                    && let Err(error) = insistently(|| store.settle(settlement.clone())).await
                {
                    tracing::warn!(%error, "a late answer was not stored");
                }
                drop(permit);
            });
        }
        Err(SendError::Broken(format!("no answer came within {}", humantime::format_duration(self.timeout()))))
    }
}

/// Repeats a write while the database is away.
pub async fn insistently<T, F: Future<Output = Result<T, StoreError>>>(write: impl Fn() -> F) -> Result<T, StoreError> {
    for _ in 1..WRITE_TRIES {
        match write().await {
            Ok(written) => return Ok(written),
            Err(_) => tokio::time::sleep(PAUSE_BETWEEN_WRITES).await,
        }
    }
    write().await
}
