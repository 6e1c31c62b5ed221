//! Chooses where a request's plugins run. Most finish in microseconds, inline on the thread that has the request. Any
//! that do not are started again on threads of their own, so that a slow plugin stalls no other request.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::context::RequestContext;
use crate::protocol::{Code, Problem};
use crate::queue::FairSemaphore;
use crate::release::{PluginError, Reading};
use crate::sandbox::{CallError, Meter};
use crate::service::metrics::Metrics;
use crate::service::tasks::blocking;

const MAX_INLINE_BODY_BYTES: usize = 8 << 10;

/// An operation that cannot read a body this small inline is slow by nature.
const SMALL_BODY_BYTES: usize = 1 << 10;
/// Fuel does not count the time that a schema takes.
const MAX_INLINE_TIME: Duration = Duration::from_millis(50);
const SLOW_FOR: Duration = Duration::from_secs(1);

impl From<PluginError> for Problem {
    fn from(error: PluginError) -> Self {
        match error {
            PluginError::Call(_, CallError::Busy) | PluginError::Unloaded(_) => Self::unavailable(error),
            _ => Self::new(
                Code::PluginFailed,
                "A plugin failed, and this attempt stored nothing. Retry with the same key.",
            )
            .because(error),
        }
    }
}

pub struct PluginThreads {
    threads: FairSemaphore,
    max_depth: usize,
    metrics: Arc<Metrics>,
}

impl PluginThreads {
    pub fn new(threads: usize, max_depth: usize, metrics: Arc<Metrics>) -> Self {
        // One thread is always left for the other tenants.
        Self { threads: FairSemaphore::new(threads, (threads - 1).max(1)), max_depth, metrics }
    }

    /// `decide` must have no effects, since it may be run twice.
    pub async fn run<T: Send + 'static>(
        &self,
        RequestContext { served, key, raw, .. }: &RequestContext<'_>,
        decide: impl Fn(&mut Reading<'_>) -> Result<T, PluginError> + Send + 'static,
    ) -> Result<T, Problem> {
        let (max_depth, started) = (self.max_depth, Instant::now());
        let is_slow = served.slow_until.lock().is_some_and(|until| started < until);
        if !is_slow && raw.size_bytes() <= MAX_INLINE_BODY_BYTES {
            let mut reading = Reading { operation: &served.operation, request: raw, max_depth, meter: Meter::inline() };
            let decision = decide(&mut reading);
            self.metrics.count_fuel(&key.operation, reading.meter.fuel);
            let ran_out = matches!(decision, Err(PluginError::Call(_, CallError::InlineFuelExhausted)));
            if (ran_out && raw.size_bytes() <= SMALL_BODY_BYTES) || started.elapsed() > MAX_INLINE_TIME {
                *served.slow_until.lock() = Some(Instant::now() + SLOW_FOR);
            }
            if !ran_out {
                return Ok(decision?);
            }
        }
        let (operation, raw) = (served.operation.clone(), raw.clone());
        let permit = self.threads.acquire((&key.scope, &key.operation)).await.map_err(Problem::unavailable)?;
        let (decision, fuel) = blocking(move || {
            // The thread is taken until the plugins end, even if the request has gone by then.
            let _permit = permit;
            let mut reading = Reading { operation: &operation, request: &raw, max_depth, meter: Meter::default() };
            (decide(&mut reading), reading.meter.fuel)
        })
        .await?;
        self.metrics.count_fuel(&key.operation, fuel);
        Ok(decision?)
    }
}
