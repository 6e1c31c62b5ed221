//! One call in one fresh instance, within its fuel and memory.

use std::sync::Arc;

use parking_lot::Mutex;
use rustix::io::Errno;
use wasmtime::{Engine, PoolConcurrencyLimitError, ResourceLimiter, Store, Trap};

use super::engine::{MAX_INSTANCES, MAX_MEMORIES, MAX_TABLE_ELEMENTS, MAX_TABLES};
use super::output::Output;
use super::wasi;

/// Hundreds of times what the stock plugins use: an interpreted plugin needs that, and so may a later wasmtime
/// that prices instructions differently.
const BASE_FUEL: u64 = 2_000_000_000;
const FUEL_PER_INPUT_BYTE: u64 = 20_000;

/// The fuel for all calls that one request makes on its own thread. It lasts about a millisecond.
const INLINE_FUEL: u64 = 4_000_000;

const MAX_RESULT_BYTES: usize = 64 << 20;

#[derive(Debug, Clone, thiserror::Error)]
pub enum CallError {
    /// This happens only under [`Meter::inline`]. Calls have no effects, so the work can start again on another thread.
    #[error("it needs longer than a request thread can spare")]
    InlineFuelExhausted,
    #[error("the host has no plugin instance or memory to spare")]
    Busy,
    /// It passed its memory limit, or failed with so much in use that its result may have passed its own.
    #[error("{0}")]
    OutOfMemory(String),
    #[error("{0}")]
    Failed(String),
}

/// Counts what a series of calls used.
#[derive(Debug, Default, Clone)]
pub struct Meter {
    inline: bool,
    pub fuel: u64,
    pub peak_memory_bytes: usize,
}

impl Meter {
    /// A meter with little fuel, for calls on a thread that other requests are waiting for.
    pub fn inline() -> Self {
        Self { inline: true, ..Self::default() }
    }
}

#[derive(Clone)]
pub struct Runtime {
    pub engine: Engine,
    pub memory_bytes: usize,
    /// What calls that did not fail have printed. `None` where output is discarded.
    pub output: Option<Arc<Mutex<Output>>>,
}

impl Runtime {
    pub fn call<T>(
        &self,
        meter: &mut Meter,
        input_bytes: usize,
        call: impl FnOnce(&mut Store<Usage>) -> wasmtime::Result<T>,
    ) -> Result<T, CallError> {
        let fuel = match meter.inline {
            true => INLINE_FUEL.saturating_sub(meter.fuel),
            false => BASE_FUEL + FUEL_PER_INPUT_BYTE * input_bytes as u64,
        };
        let wasi = wasi::State::new(self.output.is_some());
        let usage = Usage { memory_bytes: 0, max_memory_bytes: self.memory_bytes, host_has_no_memory: false, wasi };
        let mut store = Store::new(&self.engine, usage);
        store.limiter(|usage| usage);
        store.set_hostcall_fuel(MAX_RESULT_BYTES);
        let result = store.set_fuel(fuel).and_then(|()| call(&mut store));
        meter.fuel += fuel - store.get_fuel().unwrap_or(0);
        let Usage { memory_bytes, host_has_no_memory, .. } = *store.data();
        meter.peak_memory_bytes = meter.peak_memory_bytes.max(memory_bytes.min(self.memory_bytes));
        let failed = match memory_bytes > self.memory_bytes.min(MAX_RESULT_BYTES) {
            true => CallError::OutOfMemory,
            false => CallError::Failed,
        };
        let result = result.map_err(|error| match error.downcast_ref() {
            Some(Trap::OutOfFuel) if meter.inline => CallError::InlineFuelExhausted,
            Some(Trap::OutOfFuel) => CallError::Failed("it ran out of fuel, so it may be looping".into()),
            _ if host_has_no_memory || cannot_make_instance(&error) => CallError::Busy,
            // The chain is reversed, so that the cause comes before the plugin's backtrace.
            _ => failed(error.chain().map(ToString::to_string).fold(String::new(), |outer, inner| {
                if outer.is_empty() { inner } else { format!("{inner}\n{outer}") }
            })),
        });
        let Some((output, kept)) = store.data_mut().wasi.output.take().zip(self.output.as_ref()) else { return result };
        if let Err(CallError::Failed(cause) | CallError::OutOfMemory(cause)) = result {
            let printed = output.into_text().map(|text| format!("\nit printed:\n{text}"));
            return Err(CallError::Failed(cause + &printed.unwrap_or_default()));
        }
        kept.lock().append(output);
        result
    }
}

fn cannot_make_instance(error: &wasmtime::Error) -> bool {
    error.is::<PoolConcurrencyLimitError>() || error.downcast_ref() == Some(&Errno::NOMEM)
}

pub struct Usage {
    /// The total size that the instance's memories have asked for.
    memory_bytes: usize,
    max_memory_bytes: usize,
    host_has_no_memory: bool,
    pub(super) wasi: wasi::State,
}

impl ResourceLimiter for Usage {
    /// Traps past the limit. A plugin that saw its allocation fail might report that as a verdict.
    fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        self.memory_bytes = self.memory_bytes.saturating_add(desired - current);
        if self.memory_bytes > self.max_memory_bytes {
            wasmtime::bail!("it asked for more than {} MiB of memory", self.max_memory_bytes >> 20);
        }
        wasmtime::ensure!(
            maximum.is_none_or(|maximum| desired <= maximum),
            "it asked for more memory than it declares"
        );
        Ok(true)
    }

    fn memory_grow_failed(&mut self, error: wasmtime::Error) -> wasmtime::Result<()> {
        self.host_has_no_memory = true;
        Err(error)
    }

    fn table_growing(&mut self, _current: usize, desired: usize, _maximum: Option<usize>) -> wasmtime::Result<bool> {
        wasmtime::ensure!(desired <= MAX_TABLE_ELEMENTS, "it asked for a table of {desired} elements");
        Ok(true)
    }

    fn instances(&self) -> usize {
        MAX_INSTANCES
    }

    fn tables(&self) -> usize {
        MAX_TABLES
    }

    fn memories(&self) -> usize {
        MAX_MEMORIES
    }
}
