//! A release with its plugins loaded and configured.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use canonhost_mapping::{Direction, Entry, Pointer, Program};
use serde_json::{Value, json};

use super::schema::RequestSchema;
use super::{Definition, PluginError, Relation};
use crate::protocol::Pin;
use crate::sandbox::{Mappings, Plugin, PluginKind};

/// A plugin, and what its `configure` returned at publish.
#[derive(Clone)]
pub struct Configured {
    pub plugin: Arc<Plugin>,
    pub configuration: Vec<u8>,
}

pub struct Release {
    pub definition: Definition,
    pub canonicalizer: Configured,
    pub adapter: Option<Configured>,
    /// The mapping from the parent that is in force: the adapter's own, or else the manifest's.
    pub entries: Option<Arc<[Entry]>>,
    /// The `legacy_default` of each query parameter and header that has one, here or in an ancestor.
    pub parameter_defaults: BTreeMap<Pointer, Value>,
    pub response_version: u32,
    /// Built on first use, since most of a catalogue's releases see no traffic.
    schema: OnceLock<Result<RequestSchema, String>>,
    pub(super) programs: OnceLock<[Program; 2]>,
}

impl Release {
    pub fn new(
        definition: Definition,
        parent: Option<&Self>,
        canonicalizer: Configured,
        adapter: Option<Configured>,
    ) -> Self {
        let declared = adapter.as_ref().and_then(|adapter| match &adapter.plugin.kind {
            PluginKind::Adapter(crate::sandbox::Adapter { mappings: Mappings::Declared(entries), .. }) => Some(entries),
            _ => None,
        });
        let entries: Option<Arc<[Entry]>> = match definition.adapter.as_ref().map(|adapter| &adapter.relation) {
            Some(Relation::Mapped { map, .. }) => Some(declared.unwrap_or(map).as_slice().into()),
            _ => None,
        };
        let inherited_version = parent.map_or(1, |parent| parent.response_version);
        Self {
            parameter_defaults: parent.zip(entries.as_deref()).map(parameter_defaults).unwrap_or_default(),
            response_version: definition.response.as_ref().map_or(inherited_version, |response| response.version),
            definition,
            canonicalizer,
            adapter,
            entries,
            schema: OnceLock::new(),
            programs: OnceLock::new(),
        }
    }

    /// What a record of this release pins, if `reader` read its request.
    pub fn pin(&self, reader: &semver::Version) -> Pin {
        Pin {
            release: self.definition.version.clone(),
            reader: reader.clone(),
            canonicalizer: self.canonicalizer.plugin.sha256.clone(),
            response_version: self.response_version,
        }
    }

    pub fn schema(&self) -> Result<&RequestSchema, PluginError> {
        let built = self.schema.get_or_init(|| RequestSchema::new(&self.definition, &self.parameter_defaults));
        built.as_ref().map_err(|reason| PluginError::Schema(reason.clone()))
    }
}

/// Sends each of the parent's defaults through the map, and an empty request for those that the map adds.
fn parameter_defaults((parent, entries): (&Release, &[Entry])) -> BTreeMap<Pointer, Value> {
    let program = Program::without_schema(entries, Direction::Up);
    let inherited = parent.parameter_defaults.iter().filter_map(|(at, value)| {
        let mut document = json!({});
        at.put(&mut document, value.clone()).ok().map(|()| document)
    });
    let mut defaults = BTreeMap::new();
    for document in inherited.chain([json!({})]).filter_map(|document| program.predict(document).ok()) {
        for part in ["headers", "query"] {
            for (name, value) in document[part].as_object().into_iter().flatten() {
                defaults.insert(Pointer::default().key(part).key(name), value.clone());
            }
        }
    }
    defaults
}
