//! One call in one fresh instance, within its fuel and memory.

use wasmtime::{Engine, PoolConcurrencyLimitError, ResourceLimiter, Store, Trap};

use super::engine::{MAX_INSTANCES, MAX_MEMORIES, MAX_TABLE_ELEMENTS, MAX_TABLES};

/// Hundreds of times what the stock plugins use: an interpreted plugin needs that, and so may a later wasmtime
/// that prices instructions differently.
const BASE_FUEL: u64 = 2_000_000_000;
const FUEL_PER_INPUT_BYTE: u64 = 20_000;

/// The fuel for all calls that one request makes on its own thread. It lasts about a millisecond.
const INLINE_FUEL: u64 = 4_000_000;

const MAX_RESULT_BYTES: usize = 64 << 20;

/// A plugin has no imports through which to say why it is about to trap. So a request for this many pages and up to
/// 255 more, which is about 3 GiB, stands for one byte of that message.
const PANIC_MESSAGE_PAGES: usize = 0xc100;
const MAX_PANIC_MESSAGE_BYTES: usize = 1024;
const PAGE_BYTES: usize = 64 << 10;

#[derive(Debug, Clone, thiserror::Error)]
pub enum CallError {
    /// This happens only under [`Meter::inline`]. Calls have no effects, so the work can start again on another thread.
    #[error("it needs longer than a request thread can spare")]
    InlineFuelExhausted,
    #[error("every plugin instance is in use")]
    Busy,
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
        let usage = Usage { memory_bytes: 0, max_memory_bytes: self.memory_bytes, panic_message: Vec::new() };
        let mut store = Store::new(&self.engine, usage);
        store.limiter(|usage| usage);
        store.set_hostcall_fuel(MAX_RESULT_BYTES);
        let result = store.set_fuel(fuel).and_then(|()| call(&mut store));
        meter.fuel += fuel - store.get_fuel().unwrap_or(0);
        meter.peak_memory_bytes = meter.peak_memory_bytes.max(store.data().memory_bytes);
        let result = result.map_err(|error| match error.downcast_ref() {
            Some(Trap::OutOfFuel) if meter.inline => CallError::InlineFuelExhausted,
            Some(Trap::OutOfFuel) => CallError::Failed("it ran out of fuel, so it may be looping".into()),
            _ if error.is::<PoolConcurrencyLimitError>() => CallError::Busy,
            // The chain is reversed, so that the cause comes before the plugin's backtrace.
            _ => CallError::Failed(error.chain().map(ToString::to_string).fold(String::new(), |outer, inner| {
                if outer.is_empty() { inner } else { format!("{inner}\n{outer}") }
            })),
        });
        let panic_message = String::from_utf8_lossy(&store.data().panic_message);
        match result {
            result if panic_message.is_empty() => result,
            Err(CallError::Failed(cause)) => Err(CallError::Failed(format!("{panic_message}\n{cause}"))),
            Err(error) => Err(error),
            // The plugin was denied memory, so its answer may reflect that instead of the request.
            Ok(_) => Err(CallError::Failed(format!("it asked for 3 GiB of memory, or said: {panic_message}"))),
        }
    }
}

pub struct Usage {
    /// The total size of all of the instance's memories.
    memory_bytes: usize,
    max_memory_bytes: usize,
    panic_message: Vec<u8>,
}

impl ResourceLimiter for Usage {
    /// Traps past the limit. A plugin that saw its allocation fail might report that as a verdict.
    fn memory_growing(&mut self, current: usize, desired: usize, _maximum: Option<usize>) -> wasmtime::Result<bool> {
        let pages = (desired - current) / PAGE_BYTES;
        if let Some(byte) = pages.checked_sub(PANIC_MESSAGE_PAGES).and_then(|byte| u8::try_from(byte).ok()) {
            wasmtime::ensure!(self.panic_message.len() < MAX_PANIC_MESSAGE_BYTES, "its message is too long to show");
            self.panic_message.push(byte);
            return Ok(false);
        }
        let total = self.memory_bytes.saturating_add(desired - current);
        if total > self.max_memory_bytes {
            wasmtime::bail!("it asked for more than {} MiB of memory", self.max_memory_bytes >> 20);
        }
        self.memory_bytes = total;
        Ok(true)
    }

    fn memory_grow_failed(&mut self, error: wasmtime::Error) -> wasmtime::Result<()> {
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
