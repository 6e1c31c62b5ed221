//! Chooses where a request's plugins run. Most finish in microseconds, inline on the thread that has the request. Any
//! that do not are started again on threads of their own, so that a slow plugin stalls no other request.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::context::RequestContext;
use crate::protocol::{Code, Problem};
use crate::queue::FairSemaphore;
use crate::release::PluginError;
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
    metrics: Arc<Metrics>,
}

impl PluginThreads {
    pub fn new(threads: usize, metrics: Arc<Metrics>) -> Self {
        // One thread is always left for the other tenants.
        Self { threads: FairSemaphore::new(threads, (threads - 1).max(1)), metrics }
    }

    /// `decide` must have no effects, since it may be run twice.
    pub async fn run<T: Send + 'static>(
        &self,
        RequestContext { routed, key, body, .. }: &RequestContext<'_>,
        decide: impl Fn(&mut Meter) -> Result<T, PluginError> + Send + 'static,
    ) -> Result<T, Problem> {
        let operation = routed.operation().map_or(&key.operation, |operation| &operation.name);
        let (slow_until, started) = (routed.served.map(|served| &served.slow_until), Instant::now());
        let is_slow = slow_until.and_then(|until| *until.lock()).is_some_and(|until| started < until);
        if !is_slow && body.size_bytes() <= MAX_INLINE_BODY_BYTES {
            let mut meter = Meter::inline();
            let decision = decide(&mut meter);
            self.metrics.count_fuel(operation, meter.fuel);
            let ran_out = matches!(decision, Err(PluginError::Call(_, CallError::InlineFuelExhausted)));
            let was_slow = (ran_out && body.size_bytes() <= SMALL_BODY_BYTES) || started.elapsed() > MAX_INLINE_TIME;
            if let Some(slow_until) = slow_until.filter(|_| was_slow) {
                *slow_until.lock() = Some(Instant::now() + SLOW_FOR);
            }
            if !ran_out {
                return Ok(decision?);
            }
        }
        let permit = self.threads.acquire((&key.scope, operation)).await.map_err(Problem::unavailable)?;
        let (decision, fuel) = blocking(move || {
            // The thread is taken until the plugins end, even if the request has gone by then.
            let (_permit, mut meter) = (permit, Meter::default());
            (decide(&mut meter), meter.fuel)
        })
        .await?;
        self.metrics.count_fuel(operation, fuel);
        Ok(decision?)
    }
}
