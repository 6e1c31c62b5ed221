//! The engine's settings: deterministic, metered, and pooled where the address space allows.

use wasmtime::{Config, Enabled, Engine, InstanceAllocationStrategy, PoolingAllocationConfig};

/// Components from JavaScript and Python are made of many core modules.
pub const MAX_INSTANCES: usize = 128;
pub const MAX_MEMORIES: usize = 2;
pub const MAX_TABLES: usize = 8;
pub const MAX_TABLE_ELEMENTS: usize = 100_000;

/// Up to this much of a used memory is reset in place, which is cheaper than faulting it in again.
const KEEP_RESIDENT_BYTES: usize = 2 << 20;

/// How memories lie in the address space. Compiled code depends on it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    /// 4 GiB of addresses each, so that code needs no bounds checks.
    Reserved,
    /// Only what they use, for hosts under `ulimit -v`.
    Compact,
}

impl Layout {
    pub fn name(self) -> &'static str {
        match self {
            Self::Reserved => "reserved",
            Self::Compact => "compact",
        }
    }
}

impl std::str::FromStr for Layout {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        [Self::Reserved, Self::Compact]
            .into_iter()
            .find(|layout| layout.name() == name)
            .ok_or("there is no such layout")
    }
}

pub fn config(layout: Layout) -> Config {
    let mut config = Config::new();
    config
        .consume_fuel(true)
        .cranelift_nan_canonicalization(true)
        .relaxed_simd_deterministic(true)
        .wasm_memory64(false)
        .generate_address_map(false);
    if layout == Layout::Compact {
        config.memory_reservation(0).memory_reservation_for_growth(16 << 20).memory_guard_size(64 << 10);
    }
    config
}

pub fn for_running(concurrency: usize, memory_bytes: usize) -> wasmtime::Result<(Engine, Layout)> {
    let total = |each: usize| u32::try_from(concurrency * each).unwrap_or(u32::MAX);
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(total(1))
        .total_core_instances(total(MAX_INSTANCES))
        .total_memories(total(MAX_MEMORIES))
        .total_tables(total(MAX_TABLES))
        .max_memories_per_module(MAX_MEMORIES as u32)
        .max_tables_per_module(MAX_TABLES as u32)
        .max_core_instance_size(16 << 20)
        .max_component_instance_size(64 << 20)
        .max_memory_size(memory_bytes)
        .table_elements(MAX_TABLE_ELEMENTS)
        .linear_memory_keep_resident(KEEP_RESIDENT_BYTES)
        .table_keep_resident(64 << 10)
        .pagemap_scan(Enabled::Auto);
    match Engine::new(config(Layout::Reserved).allocation_strategy(InstanceAllocationStrategy::Pooling(pool))) {
        Ok(engine) => Ok((engine, Layout::Reserved)),
        Err(error) => {
            tracing::warn!("plugins run without a pool, which is slower: {error:#}");
            Ok((Engine::new(&config(Layout::Compact))?, Layout::Compact))
        }
    }
}
