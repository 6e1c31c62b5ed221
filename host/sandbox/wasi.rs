//! Fixed stand-ins for WASI 0.2, which standard tools make a component import whether or not its code needs it.
//!
//! Each gives the same answers in every call on every host, so calls stay pure. A stored fingerprint may depend on those
//! answers, so they never change. A function with no stand-in traps.

use wasmtime::component::types::ComponentItem;
use wasmtime::component::{
    Component, ComponentNamedList, ComponentType, InstancePre, Lift, Linker, LinkerInstance, Lower, Resource,
    ResourceType, WasmList,
};
use wasmtime::{Engine, Result, StoreContextMut, Trap, bail, ensure};

use super::LoadError;
use super::call::Usage;
use super::output::{MAX_OUTPUT_BYTES, Output};

/// The packages of WASI 0.2, each with its interfaces.
const PACKAGES: [(&str, &[&str]); 8] = [
    ("wasi:cli", &["environment", "exit", "stderr", "stdin", "stdout"]),
    ("wasi:cli", &["terminal-input", "terminal-output", "terminal-stderr", "terminal-stdin", "terminal-stdout"]),
    ("wasi:clocks", &["monotonic-clock", "wall-clock"]),
    ("wasi:filesystem", &["preopens", "types"]),
    ("wasi:http", &["outgoing-handler", "types"]),
    ("wasi:io", &["error", "poll", "streams"]),
    ("wasi:random", &["insecure", "insecure-seed", "random"]),
    (
        "wasi:sockets",
        &["instance-network", "ip-name-lookup", "network", "tcp", "tcp-create-socket", "udp", "udp-create-socket"],
    ),
];

/// The host's work takes no fuel by itself. Without these prices a loop of calls would run for far longer than any other.
const FUEL_PER_CALL: u64 = 2_000;
const FUEL_PER_RANDOM_BYTE: u64 = 10;
const FUEL_PER_POLLABLE: u64 = 200;

/// Handles and random bytes take the host's memory, which the plugin's own limit does not cover.
const MAX_HANDLES: usize = 1_000;
const MAX_RANDOM_BYTES: u64 = 1 << 20;

/// What `check-write` permits.
const WRITE_PERMIT_BYTES: u64 = 64 << 10;

/// All that the stand-ins remember during one call.
pub struct State {
    /// `None` where output is discarded.
    pub output: Option<Output>,
    handles: usize,
    random_words: u64,
}

impl State {
    pub fn new(keeps_output: bool) -> Self {
        Self { output: keeps_output.then(Output::default), handles: 0, random_words: 0 }
    }
}

/// Every stream and pollable acts alike, so one type stands for all resources.
struct Stateless;
type Handle = Resource<Stateless>;
type Context<'a> = StoreContextMut<'a, Usage>;

#[derive(ComponentType, Lower)]
#[component(variant)]
enum StreamError {
    #[component(name = "last-operation-failed")]
    #[expect(dead_code, reason = "no stand-in fails, but the type must have WASI's cases")]
    LastOperationFailed(Handle),
    #[component(name = "closed")]
    Closed,
}

#[derive(ComponentType, Lower)]
#[component(record)]
struct Datetime {
    seconds: u64,
    nanoseconds: u32,
}

/// Gives a component a stand-in for each function that it imports, and so none to one that imports nothing.
pub fn link(engine: &Engine, component: &Component) -> Result<InstancePre<Usage>, LoadError> {
    let (shape, mut linker, mut refused) = (component.component_type(), Linker::new(engine), Vec::new());
    let mistyped = |error: wasmtime::Error| LoadError::ImportTypes(format!("{error:#}"));
    for (import, item) in shape.imports(engine) {
        let (Some(interface), ComponentItem::ComponentInstance(items)) = (wasi_interface(import), item.ty) else {
            refused.push(import);
            continue;
        };
        let mut instance = linker.instance(import).map_err(mistyped)?;
        for (name, item) in items.exports(engine) {
            match item.ty {
                ComponentItem::ComponentFunc(_) => Function { instance: &mut instance, name }.stand_in(interface),
                ComponentItem::Resource(_) => instance.resource(name, ResourceType::host::<Stateless>(), close),
                _ => Ok(()),
            }
            .map_err(mistyped)?;
        }
    }
    if !refused.is_empty() {
        return Err(LoadError::Imports(refused.join(", ")));
    }
    linker.instantiate_pre(component).map_err(mistyped)
}

/// An import's name without its version, if it belongs to any release of WASI 0.2.
fn wasi_interface(import: &str) -> Option<&str> {
    let (interface, patch) = import.split_once("@0.2.")?;
    let (package, name) = interface.split_once('/')?;
    let is_known = PACKAGES.iter().any(|(known, names)| *known == package && names.contains(&name));
    (is_known && patch.parse::<u64>().is_ok()).then_some(interface)
}

struct Function<'a, 'b> {
    instance: &'a mut LinkerInstance<'b, Usage>,
    name: &'a str,
}

impl Function<'_, '_> {
    fn stand_in(self, interface: &str) -> Result<()> {
        type Stream<T> = std::result::Result<T, StreamError>;
        match (interface, self.name.trim_start_matches("[method]")) {
            ("wasi:cli/environment", "get-environment") => self.gives::<(), Vec<(String, String)>>(Vec::new),
            ("wasi:cli/environment", "get-arguments") => self.gives::<(), Vec<String>>(Vec::new),
            ("wasi:cli/environment", "initial-cwd") => self.gives::<(), Option<String>>(|| None),
            ("wasi:cli/exit", _) => self.traps("it exited instead of answering".into()),
            ("wasi:cli/stdin", "get-stdin") | ("wasi:cli/stdout", "get-stdout") | ("wasi:cli/stderr", "get-stderr") => {
                self.runs(open::<()>)
            }
            ("wasi:cli/terminal-stdin" | "wasi:cli/terminal-stdout" | "wasi:cli/terminal-stderr", _) => {
                self.gives::<(), Option<Handle>>(|| None)
            }
            ("wasi:filesystem/preopens", "get-directories") => self.gives::<(), Vec<(Handle, String)>>(Vec::new),

            ("wasi:clocks/monotonic-clock", "now") => self.gives::<(), u64>(|| 0),
            ("wasi:clocks/monotonic-clock", "resolution") => self.gives::<(), u64>(|| 1),
            ("wasi:clocks/monotonic-clock", "subscribe-instant" | "subscribe-duration") => self.runs(open::<(u64,)>),
            ("wasi:clocks/wall-clock", "now") => self.gives::<(), _>(|| Datetime { seconds: 0, nanoseconds: 0 }),
            ("wasi:clocks/wall-clock", "resolution") => self.gives::<(), _>(|| Datetime { seconds: 0, nanoseconds: 1 }),

            ("wasi:random/random", "get-random-bytes") | ("wasi:random/insecure", "get-insecure-random-bytes") => {
                self.runs(random_bytes)
            }
            ("wasi:random/random", "get-random-u64") | ("wasi:random/insecure", "get-insecure-random-u64") => {
                self.runs(|store, ()| Ok((random_word(store),)))
            }
            ("wasi:random/insecure-seed", "insecure-seed") => {
                self.runs(|store, ()| Ok(((random_word(store), random_word(store)),)))
            }

            ("wasi:io/poll", "pollable.ready") => self.gives::<(Handle,), _>(|| true),
            ("wasi:io/poll", "pollable.block") => self.runs(|_, _: (Handle,)| Ok(())),
            ("wasi:io/poll", "poll") => self.runs(poll),
            ("wasi:io/streams", "input-stream.subscribe" | "output-stream.subscribe") => self.runs(open::<(Handle,)>),
            ("wasi:io/streams", "input-stream.read" | "input-stream.blocking-read") => {
                self.gives::<(Handle, u64), Stream<Vec<u8>>>(|| Err(StreamError::Closed))
            }
            ("wasi:io/streams", "output-stream.check-write") => {
                self.gives::<(Handle,), Stream<u64>>(|| Ok(WRITE_PERMIT_BYTES))
            }
            ("wasi:io/streams", "output-stream.write" | "output-stream.blocking-write-and-flush") => self.runs(write),
            ("wasi:io/streams", "output-stream.flush" | "output-stream.blocking-flush") => {
                self.gives::<(Handle,), Stream<()>>(|| Ok(()))
            }

            (_, name) => self.traps(format!("it called {name} of {interface}, but a plugin has no network or files")),
        }
    }

    fn runs<Params, Results>(
        self,
        body: impl Fn(&mut Context, Params) -> Result<Results> + Send + Sync + 'static,
    ) -> Result<()>
    where
        Params: ComponentNamedList + Lift + 'static,
        Results: ComponentNamedList + Lower + 'static,
    {
        self.instance.func_wrap(self.name, move |mut store, params| {
            charge(&mut store, FUEL_PER_CALL)?;
            body(&mut store, params)
        })
    }

    fn gives<Params: ComponentNamedList + Lift + 'static, T: Lower + 'static>(self, answer: fn() -> T) -> Result<()> {
        self.runs(move |_, _: Params| Ok((answer(),)))
    }

    fn traps(self, reason: String) -> Result<()> {
        self.instance.func_new(self.name, move |_, _, _, _| bail!("{reason}"))
    }
}

fn charge(store: &mut Context, fuel: u64) -> Result<()> {
    let left = store.get_fuel()?.checked_sub(fuel);
    store.set_fuel(left.unwrap_or(0))?;
    left.map(drop).ok_or_else(|| Trap::OutOfFuel.into())
}

fn open<Params>(store: &mut Context, _: Params) -> Result<(Handle,)> {
    let handles = &mut store.data_mut().wasi.handles;
    ensure!(*handles < MAX_HANDLES, "it holds more than {MAX_HANDLES} streams and pollables");
    *handles += 1;
    Ok((Handle::new_own(0),))
}

fn close(mut store: Context, _: u32) -> Result<()> {
    let handles = &mut store.data_mut().wasi.handles;
    *handles = handles.saturating_sub(1);
    charge(&mut store, FUEL_PER_CALL)
}

/// Nothing ever has to wait, so every pollable is ready.
fn poll(store: &mut Context, (pollables,): (Vec<Handle>,)) -> Result<(Vec<u32>,)> {
    charge(store, FUEL_PER_POLLABLE * pollables.len() as u64)?;
    Ok(((0..).take(pollables.len()).collect(),))
}

fn write(store: &mut Context, (_, bytes): (Handle, WasmList<u8>)) -> Result<(std::result::Result<(), StreamError>,)> {
    // The price is the same where output is discarded, so that `plugin run` shows what a host will charge.
    charge(store, bytes.len().min(MAX_OUTPUT_BYTES) as u64)?;
    if let Some(mut output) = store.data_mut().wasi.output.take() {
        output.write(bytes.as_le_slice(&*store));
        store.data_mut().wasi.output = Some(output);
    }
    Ok((Ok(()),))
}

/// SplitMix64 from a seed of zero. A constant would not do, since libraries draw again until they like the value.
fn random_word(store: &mut Context) -> u64 {
    let drawn = &mut store.data_mut().wasi.random_words;
    *drawn += 1;
    let word = drawn.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let word = (word ^ (word >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let word = (word ^ (word >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    word ^ (word >> 31)
}

fn random_bytes(store: &mut Context, (count,): (u64,)) -> Result<(Vec<u8>,)> {
    ensure!(count <= MAX_RANDOM_BYTES, "it asked for more than {MAX_RANDOM_BYTES} random bytes at once");
    charge(store, FUEL_PER_RANDOM_BYTE * count)?;
    Ok((std::iter::repeat_with(|| random_word(store).to_le_bytes()).flatten().take(count as usize).collect(),))
}
