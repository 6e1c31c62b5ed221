//! Calls into the `adapter` world.

use canonhost_mapping::{Direction, Entry, Fault};
use wasmtime::Store;
use wasmtime::component::InstancePre;

pub use self::bindings::exports::canonhost::plugin::adaptation::Setup as AdapterSetup;
use self::bindings::exports::canonhost::plugin::adaptation::{self as wit, Guest};
use super::call::{Runtime, Usage};
use super::{CallError, LoadError, Meter, PluginKind, wrong_world};
use crate::protocol::InterpretError;

mod bindings {
    wasmtime::component::bindgen!({ world: "adapter", path: "wit" });
}

pub enum Mappings {
    FromRelease,
    Declared(Vec<Entry>),
}

pub struct Adapter {
    runtime: Runtime,
    component: bindings::AdapterPre<Usage>,
    pub mappings: Mappings,
}

impl Adapter {
    pub(super) fn describe(runtime: Runtime, instance: InstancePre<Usage>) -> Result<(String, PluginKind), LoadError> {
        let component = bindings::AdapterPre::new(instance).map_err(wrong_world)?;
        let mut this = Self { runtime, component, mappings: Mappings::FromRelease };
        let description = this.call(&mut Meter::default(), 0, |guest, store| guest.call_describe(store))?;
        let id = format!("{}@{}", description.name, description.version);
        this.mappings = match description.mappings {
            Some(wit::Mappings::FromRelease) => Ok(Mappings::FromRelease),
            Some(wit::Mappings::Declared(entries)) => serde_json::from_str(&entries)
                .map(Mappings::Declared)
                .map_err(|error| format!("the declaration of the adapter {id} is wrong: {error}")),
            None => Err(format!(
                "the adapter {id} declares no lossless mapping; have `describe` give its entries, or `from-release`"
            )),
        }
        .map_err(LoadError::Description)?;
        Ok((id, PluginKind::Adapter(this)))
    }

    pub fn configure(&self, setup: &AdapterSetup) -> Result<Vec<u8>, InterpretError<String, CallError>> {
        let input_bytes = setup.old_schema.len() + setup.new_schema.len();
        self.call(&mut Meter::default(), input_bytes, |guest, store| guest.call_configure(store, setup))?
            .map_err(InterpretError::Refused)
    }

    pub fn translate(
        &self,
        meter: &mut Meter,
        configuration: &[u8],
        direction: Direction,
        document: &str,
    ) -> Result<String, InterpretError<Fault, CallError>> {
        let translated = self.call(meter, document.len(), |guest, store| match direction {
            Direction::Up => guest.call_upgrade(store, configuration, document),
            Direction::Down => guest.call_downgrade(store, configuration, document),
        })?;
        translated.map_err(|none| InterpretError::Refused(Fault::new(none.pointer, none.reason)))
    }

    fn call<T>(
        &self,
        meter: &mut Meter,
        input_bytes: usize,
        call: impl FnOnce(&Guest, &mut Store<Usage>) -> wasmtime::Result<T>,
    ) -> Result<T, CallError> {
        self.runtime.call(meter, input_bytes, |store| {
            call(self.component.instantiate(&mut *store)?.canonhost_plugin_adaptation(), store)
        })
    }
}
