//! Chooses where a request's plugins run. Most finish in microseconds, inline on the thread that has the request. Any
//! that do not are started again on threads of their own, so that a slow plugin stalls no other request.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Semaphore;

use super::context::RequestContext;
use crate::protocol::{Code, Problem};
use crate::queue::FairSemaphore;
use crate::release::{ParsedSize, PluginError, RawBody};
use crate::sandbox::{CallError, Meter, stock};
use crate::service::metrics::Metrics;
use crate::service::tasks::blocking;

const MAX_INLINE_BODY_BYTES: usize = 8 << 10;

const LARGE_BODY_BYTES: usize = 64 << 10;

/// An operation that cannot read a body this small inline is slow by nature.
const SMALL_BODY_BYTES: usize = 1 << 10;
/// Fuel does not count the time that a schema takes.
const MAX_INLINE_TIME: Duration = Duration::from_millis(50);
const SLOW_FOR: Duration = Duration::from_secs(1);

/// What the bodies that are being read may take together once they are parsed. Reading one makes a few copies of that.
const PARSED_MIB: usize = 192;
/// A lighter body never waits behind a heavy one.
const MIN_COUNTED_MIB: usize = 4;

impl From<PluginError> for Problem {
    fn from(error: PluginError) -> Self {
        match error {
            PluginError::Call(_, CallError::Busy) | PluginError::Unloaded(_) => Self::unavailable(error),
            PluginError::TooLarge(problem) => problem,
            _ => Self::new(
                Code::PluginFailed,
                "A plugin failed, and this attempt stored nothing. Retry with the same key.",
            )
            .because(error),
        }
    }
}

/// A retry cannot help a request that is too large for a plugin's memory. An author's plugin that runs out of it on a small
/// body is simply faulty, but a stock one does so only if the request's defaults make it large.
fn problem_of(error: PluginError, body: &RawBody) -> Problem {
    match &error {
        PluginError::Call(plugin, CallError::OutOfMemory(_))
            if body.size_bytes() > LARGE_BODY_BYTES || stock::IDS.contains(&plugin.to_string().as_str()) =>
        {
            let detail = "Send a smaller request: with its defaults filled in, this one is too large to read.";
            Problem::new(Code::TooLarge, detail).because(error)
        }
        _ => error.into(),
    }
}

pub struct PluginThreads {
    threads: FairSemaphore,
    /// One permit for each MiB of [`PARSED_MIB`].
    memory: Arc<Semaphore>,
    metrics: Arc<Metrics>,
}

impl PluginThreads {
    /// The threads that a host with this many request threads needs.
    pub fn count(workers: usize) -> usize {
        workers + 2
    }

    pub fn new(threads: usize, metrics: Arc<Metrics>) -> Self {
        // One thread is always left for a scope's other operations, and one for the other scopes.
        let threads = FairSemaphore::new(threads, threads - 1, threads - 2);
        Self { threads, memory: Semaphore::new(PARSED_MIB).into(), metrics }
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
                return decision.map_err(|error| problem_of(error, body));
            }
        }
        let thread = self.threads.acquire(&key.scope, operation).await.map_err(Problem::unavailable)?;
        let memory = match body {
            RawBody::Whole(bytes) if routed.served.is_some() => ParsedSize::of(bytes).memory_bytes() >> 20,
            _ => 0,
        };
        let memory = match memory < MIN_COUNTED_MIB {
            true => None,
            false => Some(self.memory.clone().acquire_many_owned(memory.min(PARSED_MIB) as u32).await),
        };
        let (decision, fuel) = blocking(move || {
            // The thread is taken until the plugins end, even if the request has gone by then.
            let (_permits, mut meter) = ((thread, memory), Meter::default());
            (decide(&mut meter), meter.fuel)
        })
        .await?;
        self.metrics.count_fuel(operation, fuel);
        decision.map_err(|error| problem_of(error, body))
    }
}
