//! Calls into the `canonicalizer` world.

use wasmtime::Store;
use wasmtime::component::InstancePre;

use self::bindings::exports::canonhost::plugin::canonicalization::Guest;
pub use self::bindings::exports::canonhost::plugin::canonicalization::{
    Body, Canonical, Payload, Refusal, Request, Setup,
};
use super::call::{Runtime, Usage};
use super::{CallError, LoadError, Meter, PluginKind, wrong_world};
use crate::protocol::InterpretError;

mod bindings {
    wasmtime::component::bindgen!({ world: "canonicalizer", path: "wit" });
}

pub struct Canonicalizer {
    runtime: Runtime,
    component: bindings::CanonicalizerPre<Usage>,
}

impl Canonicalizer {
    pub(super) fn describe(runtime: Runtime, instance: InstancePre<Usage>) -> Result<(String, PluginKind), LoadError> {
        let this = Self { runtime, component: bindings::CanonicalizerPre::new(instance).map_err(wrong_world)? };
        let description = this.call(&mut Meter::default(), 0, |guest, store| guest.call_describe(store))?;
        Ok((format!("{}@{}", description.name, description.version), PluginKind::Canonicalizer(this)))
    }

    pub fn configure(&self, setup: &Setup) -> Result<Vec<u8>, InterpretError<String, CallError>> {
        self.call(&mut Meter::default(), setup.schema.len(), |guest, store| guest.call_configure(store, setup))?
            .map_err(InterpretError::Refused)
    }

    pub fn canonicalize(
        &self,
        meter: &mut Meter,
        configuration: &[u8],
        request: &Request,
    ) -> Result<Canonical, InterpretError<Refusal, CallError>> {
        let body_bytes = match &request.body {
            Body::Absent => 0,
            Body::Sent(payload) => payload.bytes.len(),
            Body::Translated(text) => text.len(),
        };
        self.call(meter, body_bytes, |guest, store| guest.call_canonicalize(store, configuration, request))?
            .map_err(InterpretError::Refused)
    }

    fn call<T>(
        &self,
        meter: &mut Meter,
        input_bytes: usize,
        call: impl FnOnce(&Guest, &mut Store<Usage>) -> wasmtime::Result<T>,
    ) -> Result<T, CallError> {
        self.runtime.call(meter, input_bytes, |store| {
            call(self.component.instantiate(&mut *store)?.canonhost_plugin_canonicalization(), store)
        })
    }
}
