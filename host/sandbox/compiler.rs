//! Compiles components in a child process, since wasmtime bounds neither the time nor the memory that takes.

use std::io::{Read, Seek, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use clap::ValueEnum;
use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use wasmtime::Engine;
use wasmtime::component::Component;

use super::cache::Cache;
pub use super::engine::Layout;
use crate::protocol::Digest;

/// The hidden command that runs [`run_child`].
pub const CHILD_COMMAND: &str = "compile-component";

const BASE_TIME: Duration = Duration::from_secs(15);
const TIME_PER_MIB: Duration = Duration::from_secs(8);
const MAX_ADDRESS_SPACE_BYTES: u64 = 4 << 30;
/// Each thread reserves addresses, which count against the limit above.
const MAX_THREADS: usize = 8;

pub struct Compiler {
    engine: Engine,
    layout: Layout,
    cache: Option<Cache>,
    one_at_a_time: Mutex<()>,
}

impl Compiler {
    pub fn new(engine: Engine, layout: Layout, cache_dir: Option<PathBuf>) -> Self {
        let cache = Cache::open(cache_dir, &engine)
            .inspect_err(|error| tracing::warn!("compiled plugins are not cached: {error:#}"))
            .ok();
        Self { engine, layout, cache, one_at_a_time: Mutex::new(()) }
    }

    pub fn cached(&self, sha256: &Digest) -> Option<Component> {
        // SAFETY: only this user can write to the cache, and its files are replaced whole, never changed.
        unsafe { Component::deserialize_file(&self.engine, self.cache.as_ref()?.path(sha256)) }.ok()
    }

    pub fn compile(&self, sha256: &Digest, bytes: &[u8]) -> Result<Component, String> {
        let _turn = self.one_at_a_time.lock();
        let code = self.spawn_child(bytes).map_err(|error| format!("{error:#}"))?;
        if let Some(Err(error)) = self.cache.as_ref().map(|cache| cache.put(sha256, &code)) {
            tracing::warn!("a compiled plugin was not cached: {error}");
        }
        // SAFETY: this same program has just made the code.
        let from_memory = || unsafe { Component::deserialize(&self.engine, &code) };
        self.cached(sha256).map_or_else(from_memory, Ok).map_err(|error| format!("{error:#}"))
    }

    fn spawn_child(&self, bytes: &[u8]) -> anyhow::Result<Vec<u8>> {
        let mut input = tempfile::tempfile()?;
        input.write_all(bytes)?;
        input.rewind()?;
        let layout = self.layout.to_possible_value().unwrap_or_default();
        // On Linux this path still leads to the running program after an upgrade has replaced its file.
        let program = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let output = Command::new(program)
            .args([CHILD_COMMAND, layout.get_name()])
            .env_clear()
            .env("RAYON_NUM_THREADS", threads.to_string())
            .stdin(Stdio::from(input))
            .output()?;
        match output.status.code() {
            Some(0) => Ok(output.stdout),
            Some(_) => anyhow::bail!("{}", String::from_utf8_lossy(&output.stderr).trim()),
            None => anyhow::bail!("the compiler was stopped, most likely at its limit of 4 GiB of memory"),
        }
    }
}

/// Reads a component from standard input and writes its machine code to standard output.
pub fn run_child(layout: Layout) -> ! {
    let fail = |reason: String| -> ! {
        eprintln!("{reason}");
        std::process::exit(1)
    };
    let compile = || -> wasmtime::Result<()> {
        let inherited = getrlimit(Resource::As).current.unwrap_or(u64::MAX);
        let limit = Some(inherited.min(MAX_ADDRESS_SPACE_BYTES));
        if cfg!(target_os = "linux") {
            setrlimit(Resource::As, Rlimit { current: limit, maximum: limit })?;
        }
        let mut bytes = Vec::new();
        std::io::stdin().read_to_end(&mut bytes)?;
        let allowed = BASE_TIME + TIME_PER_MIB * (bytes.len() >> 20) as u32;
        std::thread::spawn(move || {
            std::thread::sleep(allowed);
            fail(format!("it takes longer than the {} s allowed for its size", allowed.as_secs()))
        });
        let code = Engine::new(&super::engine::config(layout))?.precompile_component(&bytes)?;
        let mut output = std::io::stdout();
        output.write_all(&code)?;
        Ok(output.flush()?)
    };
    match compile() {
        Ok(()) => std::process::exit(0),
        Err(error) => fail(format!("{error:#}")),
    }
}
