//! Runs plugins. This is the only code that knows wasmtime.

mod adapter;
mod cache;
mod call;
mod canonicalizer;
pub mod compiler;
mod engine;
mod output;
pub mod stock;
mod wasi;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use wasmtime::component::Component;

pub use self::adapter::{Adapter, AdapterSetup, Mappings};
pub use self::call::{CallError, Meter};
pub use self::canonicalizer::{Body, Canonical, Canonicalizer, Payload, Refusal, Request, Setup};
use self::compiler::Compiler;
use crate::protocol::Digest;

#[derive(Debug, Clone)]
pub struct Settings {
    /// For one call.
    pub plugin_memory_mib: u32,
    pub max_component_bytes: usize,
    /// Where compiled plugins are kept, if not in the user's own cache folder.
    pub cache_dir: Option<std::path::PathBuf>,
}

/// Why some bytes are not a plugin.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("the component has {0} bytes, and the limit is {1}")]
    TooLarge(usize, usize),
    #[error("this is a core WebAssembly module, not a component; `canonhost plugin build` makes one")]
    CoreModule,
    #[error("this is not a WebAssembly component")]
    NotWasm,
    #[error("the component does not compile: {0}")]
    Compile(String),
    #[error("a plugin may import only WASI 0.2, but this one imports {0}")]
    Imports(String),
    #[error("the component's imports do not have the types of WASI 0.2: {0}")]
    ImportTypes(String),
    #[error("the component is of neither the `canonicalizer` nor the `adapter` world of canonhost:plugin@1.0.0: {0}")]
    WrongWorld(String),
    #[error("the plugin cannot describe itself: {0}")]
    Describe(#[from] CallError),
    #[error("{0}")]
    Description(String),
}

/// A plugin's name and exact version, as in `json@1.0.0`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String")]
pub struct PluginId {
    pub name: String,
    pub version: semver::Version,
}

impl TryFrom<String> for PluginId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let id = text
            .rsplit_once('@')
            .and_then(|(name, version)| Some(Self { name: name.to_owned(), version: version.parse().ok()? }));
        id.filter(|id| !id.name.is_empty() && text.len() <= 128 && !text.contains(char::is_control))
            .ok_or_else(|| format!("{text:?} is not a plugin's name and exact version, such as \"json@1.0.0\""))
    }
}

impl std::fmt::Display for PluginId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}@{}", self.name, self.version)
    }
}

impl From<PluginId> for String {
    fn from(id: PluginId) -> Self {
        id.to_string()
    }
}

/// A compiled component that has described itself.
pub struct Plugin {
    pub id: PluginId,
    pub sha256: Digest,
    pub kind: PluginKind,
}

pub enum PluginKind {
    Canonicalizer(Canonicalizer),
    Adapter(Adapter),
    /// Stands in for a stored plugin that this host cannot load. Nothing ever calls it.
    Unloaded,
}

impl PluginKind {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Canonicalizer(_) => "canonicalizer",
            Self::Adapter(_) => "adapter",
            Self::Unloaded => "unloaded",
        }
    }
}

pub struct Sandbox {
    runtime: call::Runtime,
    compiler: Compiler,
    max_component_bytes: usize,
    /// Plugins stay loaded only while a release uses them.
    loaded: Mutex<HashMap<Digest, std::sync::Weak<Plugin>>>,
}

impl Sandbox {
    /// `concurrency` is the most calls that will ever run at once.
    pub fn new(settings: &Settings, concurrency: usize) -> anyhow::Result<Self> {
        let memory_bytes = (settings.plugin_memory_mib as usize) << 20;
        let (engine, layout) =
            engine::for_running(concurrency, memory_bytes).map_err(|error| anyhow::anyhow!("{error:#}"))?;
        Ok(Self {
            compiler: Compiler::new(engine.clone(), layout, settings.cache_dir.clone()),
            runtime: call::Runtime { engine, memory_bytes, output: None },
            max_component_bytes: settings.max_component_bytes,
            loaded: Mutex::default(),
        })
    }

    /// Keeps what plugins print: a failed call's in its error, and the rest for [`Self::take_output`]. A serving host
    /// must not, since a plugin may print its users' requests.
    pub fn keeping_output(mut self) -> Self {
        self.runtime.output = Some(Arc::default());
        self
    }

    /// What plugins have printed since this was last called.
    pub fn take_output(&self) -> Option<String> {
        std::mem::take(&mut *self.runtime.output.as_ref()?.lock()).into_text()
    }

    /// Loads a component that the host has not accepted yet. Blocks while it compiles.
    pub fn admit(&self, bytes: &[u8]) -> Result<Arc<Plugin>, LoadError> {
        if bytes.len() > self.max_component_bytes {
            return Err(LoadError::TooLarge(bytes.len(), self.max_component_bytes));
        }
        self.load(bytes)
    }

    /// Blocks while the component compiles.
    pub fn load(&self, bytes: &[u8]) -> Result<Arc<Plugin>, LoadError> {
        match bytes {
            [0, b'a', b's', b'm', _, _, 1, 0, ..] => {}
            [0, b'a', b's', b'm', ..] => return Err(LoadError::CoreModule),
            _ => return Err(LoadError::NotWasm),
        }
        let sha256 = Digest::of(bytes);
        match self.recall(&sha256) {
            Some(plugin) => Ok(plugin),
            None => self.instate(&self.compiler.compile(&sha256, bytes).map_err(LoadError::Compile)?, sha256),
        }
    }

    /// The plugin with this hash, if it is in memory or compiled on disk.
    pub fn recall(&self, sha256: &Digest) -> Option<Arc<Plugin>> {
        let loaded = self.loaded.lock().get(sha256).and_then(std::sync::Weak::upgrade);
        loaded.or_else(|| self.instate(&self.compiler.cached(sha256)?, sha256.clone()).ok())
    }

    fn instate(&self, component: &Component, sha256: Digest) -> Result<Arc<Plugin>, LoadError> {
        let engine = &self.runtime.engine;
        let (shape, instance) = (component.component_type(), wasi::link(engine, component)?);
        let exports: Vec<_> = shape.exports(engine).map(|(name, _)| name).collect();
        let has = |interface: &str| exports.iter().any(|name| name.starts_with(interface));
        let (id, kind) = match (has("canonhost:plugin/canonicalization@"), has("canonhost:plugin/adaptation@")) {
            (true, false) => Canonicalizer::describe(self.runtime.clone(), instance)?,
            (false, true) => Adapter::describe(self.runtime.clone(), instance)?,
            _ => return Err(LoadError::WrongWorld(format!("it exports [{}]", exports.join(", ")))),
        };
        let plugin = Arc::new(Plugin { id: id.try_into().map_err(LoadError::Description)?, sha256, kind });
        self.loaded.lock().insert(plugin.sha256.clone(), Arc::downgrade(&plugin));
        Ok(plugin)
    }
}

fn wrong_world(error: wasmtime::Error) -> LoadError {
    LoadError::WrongWorld(format!("{error:#}"))
}
