//! Chooses where a request's plugins run. Most finish in microseconds, on the thread that has the request. Any that
//! do not are started again on threads of their own, so that a slow plugin stalls no other request.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio_util::task::TaskTracker;

use super::Service;
use super::catalogue::Served;
use crate::protocol::{Code, Problem, RecordKey};
use crate::queue::{FairQueue, Job, Staffing, Worker};
use crate::release::{PluginError, RawRequest, Reading};
use crate::sandbox::{CallError, Meter};

const MAX_INLINE_BODY_BYTES: usize = 8 << 10;

/// An operation that needs patience for a body this small is slow by nature.
const SMALL_BODY_BYTES: usize = 1 << 10;
/// Fuel does not count the time that a schema takes.
const MAX_INLINE_TIME: Duration = Duration::from_millis(50);
const SLOW_FOR: Duration = Duration::from_secs(1);

/// Runs each task on a thread that may block.
pub struct Patient;

impl Patient {
    pub fn pool(threads: usize) -> Arc<FairQueue<Self>> {
        let staffing = Staffing { brisk: threads, per_party: (threads - 1).max(1), total: threads };
        FairQueue::new(Self, staffing, TaskTracker::new())
    }
}

impl Worker for Patient {
    type Task = Box<dyn FnOnce() + Send>;
    type Reply = ();

    async fn serve(&self, batch: Vec<Job<Self>>) {
        for job in batch {
            _ = tokio::task::spawn_blocking(job.task).await;
            _ = job.reply.send(());
        }
    }
}

impl From<PluginError> for Problem {
    fn from(error: PluginError) -> Self {
        match error {
            PluginError::Call(_, CallError::Busy) => Self::unavailable(error),
            _ => Self::new(
                Code::PluginFailed,
                "A plugin failed, and this attempt stored nothing. Retry with the same key.",
            )
            .because(error),
        }
    }
}

impl Service {
    /// `decide` has no effects, so it may be run twice.
    pub(super) async fn interpret<T: Send + 'static>(
        &self,
        served: &Served,
        key: &RecordKey,
        sent: &Arc<RawRequest>,
        decide: impl Fn(&mut Reading<'_>) -> Result<T, PluginError> + Send + 'static,
    ) -> Result<T, Problem> {
        let (max_depth, started) = (usize::from(self.settings.max_depth), Instant::now());
        let is_slow = served.slow_until.lock().is_some_and(|until| started < until);
        if !is_slow && sent.size_bytes() <= MAX_INLINE_BODY_BYTES {
            let mut reading =
                Reading { operation: &served.operation, request: sent, max_depth, meter: Meter::inline() };
            let decision = decide(&mut reading);
            self.metrics.count_fuel(&key.operation, reading.meter.fuel);
            let needs_patience = matches!(decision, Err(PluginError::Call(_, CallError::InlineFuelExhausted)));
            if (needs_patience && sent.size_bytes() <= SMALL_BODY_BYTES) || started.elapsed() > MAX_INLINE_TIME {
                *served.slow_until.lock() = Some(Instant::now() + SLOW_FOR);
            }
            if !needs_patience {
                return Ok(decision?);
            }
        }
        let (operation, sent) = (served.operation.clone(), sent.clone());
        let (reply, answer) = tokio::sync::oneshot::channel();
        let task = Box::new(move || {
            let mut reading = Reading { operation: &operation, request: &sent, max_depth, meter: Meter::default() };
            _ = reply.send((decide(&mut reading), reading.meter.fuel));
        });
        let queue = &self.patient;
        queue.submit(queue.party((&key.scope, &key.operation)), task).await.map_err(Problem::unavailable)?;
        let (decision, fuel) = answer.await.map_err(Problem::unavailable)?;
        self.metrics.count_fuel(&key.operation, fuel);
        Ok(decision?)
    }
}
