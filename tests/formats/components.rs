//! Calls the released components directly. If [`REBUILT`] names a folder, its files must answer every call alike.

use std::collections::HashMap;
use std::fmt::Debug;
use std::path::PathBuf;
use std::sync::{LazyLock, Mutex};

use canonhost_mapping::Direction;
use serde_json::{Value, json};
use wasmtime::component::{Component, Linker};
use wasmtime::{Engine, Store};

use self::adapter::exports::canonhost::plugin::adaptation;
pub use self::canonicalizer::exports::canonhost::plugin::canonicalization::{
    Body, Canonical, Payload, Refusal, Request, Setup,
};
use super::request_schema;
use crate::support::repository;

pub mod canonicalizer {
    wasmtime::component::bindgen!({ world: "canonicalizer", path: "wit" });
}

mod adapter {
    wasmtime::component::bindgen!({ world: "adapter", path: "wit" });
}

pub const REBUILT: &str = "CANONHOST_TEST_REBUILT_PLUGINS";
pub const FORM: &str = "application/x-www-form-urlencoded";

static ENGINE: LazyLock<Engine> = LazyLock::new(Engine::default);

/// The released build of a plugin, and then the rebuilt one, if any. A bare name stands for version 1.0.0. The sources
/// are those of a plugin's latest version, which must still answer as the earlier ones do.
fn builds(plugin: &str) -> Vec<Component> {
    static COMPILED: LazyLock<Mutex<HashMap<PathBuf, Component>>> = LazyLock::new(Mutex::default);
    let (name, version) = plugin.split_once('@').unwrap_or((plugin, "1.0.0"));
    let released = repository().join(format!("plugins/released/{name}-{version}.wasm"));
    let rebuilt = std::env::var_os(REBUILT).map(|folder| {
        let mut files = std::fs::read_dir(folder).unwrap().flatten();
        files.find(|file| file.file_name().to_string_lossy().starts_with(&format!("{name}-"))).unwrap().path()
    });
    let compile = |path: &PathBuf| {
        eprintln!("running {}", path.display());
        Component::from_file(&ENGINE, path).unwrap()
    };
    let mut compiled = COMPILED.lock().unwrap();
    [released].into_iter().chain(rebuilt).map(|path| compiled.entry(path).or_insert_with_key(compile).clone()).collect()
}

fn unanimous<T: Debug>(mut answers: impl Iterator<Item = T>) -> T {
    let released = answers.next().unwrap();
    for rebuilt in answers {
        assert_eq!(format!("{rebuilt:?}"), format!("{released:?}"), "the sources depart from the released file");
    }
    released
}

/// Each build with the configuration that it made for itself.
type Configured = Vec<(Component, Vec<u8>)>;

fn configured(name: &str, configure: impl Fn(&Component) -> Result<Vec<u8>, String>) -> Result<Configured, String> {
    let results: Vec<_> = builds(name).into_iter().map(|build| configure(&build).map(|made| (build, made))).collect();
    // A later version expects more options.
    unanimous(results.iter().map(|result| result.as_ref().err().map(|reason| reason.split(", expected").next())));
    results.into_iter().collect()
}

fn schema_text(body: &Value) -> String {
    request_schema(body).unwrap().text().to_owned()
}

pub fn request_with_body(media_type: &str, bytes: impl AsRef<[u8]>) -> Request {
    let body = Body::Sent(Payload { media_type: media_type.into(), bytes: bytes.as_ref().to_vec() });
    Request { body, headers: Vec::new(), path: Vec::new(), query: Vec::new() }
}

pub struct Canonicalizer(Configured);

impl Canonicalizer {
    pub fn new(name: &str, body_schema: &Value) -> Self {
        Self::with(name, body_schema, &json!({}), &[]).unwrap()
    }

    pub fn with(name: &str, body_schema: &Value, options: &Value, volatile: &[(&str, &str)]) -> Result<Self, String> {
        let volatile = volatile.iter().map(|&(name, pointer)| (name.into(), pointer.into())).collect();
        let setup = Setup { schema: schema_text(body_schema), options: options.to_string(), volatile };
        let configure = |build: &Component| {
            let (store, guest) = Self::instance(build);
            guest.canonhost_plugin_canonicalization().call_configure(store, &setup).unwrap()
        };
        configured(name, configure).map(Self)
    }

    /// For a plugin that the host calls with an empty configuration.
    pub fn unconfigured(name: &str) -> Self {
        Self(builds(name).into_iter().map(|build| (build, Vec::new())).collect())
    }

    fn instance(build: &Component) -> (Store<()>, canonicalizer::Canonicalizer) {
        let mut store = Store::new(&ENGINE, ());
        let guest = canonicalizer::Canonicalizer::instantiate(&mut store, build, &Linker::new(&ENGINE)).unwrap();
        (store, guest)
    }

    /// Panics if the plugin traps.
    pub fn call(&self, request: &Request) -> Result<Canonical, Refusal> {
        unanimous(self.0.iter().map(|(build, configuration)| {
            let (store, guest) = Self::instance(build);
            guest.canonhost_plugin_canonicalization().call_canonicalize(store, configuration, request).unwrap()
        }))
    }

    /// The canonical text of a body, or the pointer and the reason for which it is refused.
    pub fn body(&self, media_type: &str, bytes: impl AsRef<[u8]>) -> Result<String, String> {
        match self.call(&request_with_body(media_type, bytes)) {
            Ok(Canonical { document, .. }) => {
                Ok(document.strip_prefix("{\"body\":").unwrap().strip_suffix('}').unwrap().to_owned())
            }
            Err(Refusal::Invalid(fault)) => Err(format!("{}: {}", fault.pointer, fault.reason)),
            Err(Refusal::UnsupportedMediaType(wanted)) => Err(format!("takes {wanted}")),
        }
    }

    pub fn json(&self, bytes: impl AsRef<[u8]>) -> Result<String, String> {
        self.body("application/json", bytes)
    }

    pub fn form(&self, bytes: impl AsRef<[u8]>) -> Result<String, String> {
        self.body(FORM, bytes)
    }
}

/// What `json@1.0.0` makes of a body whose schema says nothing.
pub fn canonical_json(bytes: impl AsRef<[u8]>) -> Result<String, String> {
    static PLAIN: LazyLock<Canonicalizer> = LazyLock::new(|| Canonicalizer::new("json", &json!({})));
    PLAIN.json(bytes)
}

pub struct Mapping(Configured);

impl Mapping {
    pub fn new(entries: &Value) -> Result<Self, String> {
        Self::between(&json!({}), &json!({}), entries)
    }

    pub fn between(old: &Value, new: &Value, entries: &Value) -> Result<Self, String> {
        Self::of("mapping", old, new, entries)
    }

    pub fn of(plugin: &str, old: &Value, new: &Value, entries: &Value) -> Result<Self, String> {
        let (old_schema, new_schema) = (schema_text(old), schema_text(new));
        let setup = adaptation::Setup { old_schema, new_schema, entries: entries.to_string(), options: "{}".into() };
        let configure = |build: &Component| {
            let (store, guest) = Self::instance(build);
            guest.canonhost_plugin_adaptation().call_configure(store, &setup).unwrap()
        };
        configured(plugin, configure).map(Self)
    }

    fn instance(build: &Component) -> (Store<()>, adapter::Adapter) {
        let mut store = Store::new(&ENGINE, ());
        let guest = adapter::Adapter::instantiate(&mut store, build, &Linker::new(&ENGINE)).unwrap();
        (store, guest)
    }

    /// The translated document, or the pointer that has no equivalent.
    pub fn translate(&self, direction: Direction, document: &Value) -> Result<Value, String> {
        let text = document.to_string();
        let answer = unanimous(self.0.iter().map(|(build, configuration)| {
            let (store, guest) = Self::instance(build);
            match direction {
                Direction::Up => guest.canonhost_plugin_adaptation().call_upgrade(store, configuration, &text),
                Direction::Down => guest.canonhost_plugin_adaptation().call_downgrade(store, configuration, &text),
            }
            .unwrap()
        }));
        answer.map(|text| serde_json::from_str(&text).unwrap()).map_err(|refusal| refusal.pointer)
    }
}
