//! Compiles components in a child process, since wasmtime bounds neither the time nor the memory that takes.

use std::io::{Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::Context;
use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use wasmtime::Engine;
use wasmtime::component::Component;

use super::cache::Cache;
pub use super::engine::Layout;
use crate::protocol::Digest;

/// The hidden command that runs [`run_child`].
pub const CHILD_COMMAND: &str = "compile-component";

/// Of processor time, so that a busy machine accepts the same components as an idle one.
const BASE_SECONDS: u64 = 15;
const SECONDS_PER_MIB: u64 = 8;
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
        self.cache.as_ref()?.get(sha256)
    }

    pub fn compile(&self, sha256: &Digest, bytes: &[u8]) -> Result<Component, String> {
        let _turn = self.one_at_a_time.lock();
        let code = self.spawn_child(bytes).map_err(|error| format!("{error:#}"))?;
        if let Some(Err(error)) = self.cache.as_ref().map(|cache| cache.put(sha256, &code)) {
            tracing::warn!("a compiled plugin was not cached: {error:#}");
        }
        // SAFETY: this same program has just made the code.
        let from_memory = || unsafe { Component::deserialize(&self.engine, &code) };
        self.cached(sha256).map_or_else(from_memory, Ok).map_err(|error| format!("{error:#}"))
    }

    fn spawn_child(&self, bytes: &[u8]) -> anyhow::Result<Vec<u8>> {
        // On Linux this path still leads to the running program after an upgrade has replaced its file.
        let program = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let mut child = Command::new(program)
            .args([CHILD_COMMAND, self.layout.name()])
            .env_clear()
            .env("RAYON_NUM_THREADS", threads.to_string())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .context("the compiler cannot be started")?;
        // The child reads all of its input before it writes. If it dies first, its status says why.
        _ = child.stdin.take().map(|mut input| input.write_all(bytes));
        let output = child.wait_with_output()?;
        match output.status.code() {
            Some(0) => Ok(output.stdout),
            Some(_) => anyhow::bail!("{}", String::from_utf8_lossy(&output.stderr).trim()),
            None if output.status.signal() == Some(Signal::XCPU.as_raw()) => {
                anyhow::bail!("it takes longer than the {} s allowed for its size", allowed_seconds(bytes))
            }
            None => anyhow::bail!("the compiler was stopped, most likely at its limit of 4 GiB of memory"),
        }
    }
}

fn allowed_seconds(component: &[u8]) -> u64 {
    BASE_SECONDS + SECONDS_PER_MIB * (component.len() >> 20) as u64
}

/// Lowers one of this process's limits, unless it has inherited a lower one.
fn limit(resource: Resource, most: u64) -> rustix::io::Result<()> {
    let inherited = getrlimit(resource);
    setrlimit(resource, Rlimit { current: Some(inherited.current.map_or(most, |it| it.min(most))), ..inherited })
}

/// Reads a component from standard input and writes its machine code to standard output.
pub fn run_child(layout: Layout) -> ! {
    let compile = || -> wasmtime::Result<()> {
        if cfg!(target_os = "linux") {
            limit(Resource::As, MAX_ADDRESS_SPACE_BYTES)?;
        }
        let mut bytes = Vec::new();
        std::io::stdin().read_to_end(&mut bytes)?;
        limit(Resource::Cpu, allowed_seconds(&bytes))?;
        // Reaching a limit would otherwise leave a core file.
        limit(Resource::Core, 0)?;
        let code = Engine::new(&super::engine::config(layout))?.precompile_component(&bytes)?;
        let mut output = std::io::stdout();
        output.write_all(&code)?;
        Ok(output.flush()?)
    };
    if let Err(error) = compile() {
        eprintln!("{error:#}");
        std::process::exit(1)
    }
    std::process::exit(0)
}
