//! A release with its plugins loaded and configured.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use canonhost_mapping::media::Accepted;
use canonhost_mapping::{Direction, Entry, Pointer, Program, json};
use serde_json::{Value, json};

use super::normalizing::Declaration;
use super::schema::{ExcludedDefaults, RequestSchema};
use super::stock_options::has_decimal_entry;
use super::{Definition, PluginError, Relation, ResponseAdapter};
use crate::protocol::{InterpretError, KeySpace, Pin};
use crate::sandbox::{Adapter, Mappings, Plugin, PluginKind, Setup, stock};

/// A plugin, and what its `configure` returned at publish.
#[derive(Clone)]
pub struct Configured {
    pub plugin: Arc<Plugin>,
    pub configuration: Vec<u8>,
}

#[derive(Clone)]
pub struct Release {
    pub definition: Definition,
    pub canonicalizer: Configured,
    pub adapter: Option<Configured>,
    /// The mapping from the parent that is in force: the adapter's own, or else the manifest's.
    pub entries: Option<Arc<[Entry]>>,
    /// The `legacy_default` of each query parameter and header that has one, here or in an ancestor.
    pub parameter_defaults: BTreeMap<Pointer, Value>,
    pub response_version: u32,
    /// Whoever builds the release sets this, if its `[response]` names a plugin.
    pub response_adapter: Option<ResponseAdapter>,
    /// See [`Definition::listed_media_types`].
    pub(super) listed_media_types: Option<Accepted>,
    /// What its canonicalizer is held to, which a revision may change.
    pub(super) declaration: Option<Arc<Declaration>>,
    /// Built on first use, since most of a catalog's releases see no traffic.
    pub(super) compiled: Arc<Compiled>,
}

#[derive(Default)]
pub(super) struct Compiled {
    schema: OnceLock<Result<RequestSchema, String>>,
    excluded_defaults: OnceLock<ExcludedDefaults>,
    pub programs: OnceLock<[Program; 2]>,
    was_used: AtomicBool,
}

impl Release {
    pub fn new(
        definition: Definition,
        parent: Option<&Self>,
        canonicalizer: Configured,
        adapter: Option<Configured>,
    ) -> Self {
        let inherited_version = parent.map_or(1, |parent| parent.response_version);
        let mut release = Self {
            response_version: definition.response.as_ref().map_or(inherited_version, |response| response.version),
            listed_media_types: definition.listed_media_types(),
            definition,
            canonicalizer,
            adapter,
            entries: None,
            response_adapter: None,
            parameter_defaults: BTreeMap::new(),
            declaration: None,
            compiled: Arc::default(),
        };
        release.entries = release.entries_in_force(parent);
        release.parameter_defaults = parent.zip(release.entries.as_deref()).map(parameter_defaults).unwrap_or_default();
        if release.definition.query_schema.is_some() {
            // That schema alone says which parameters have defaults, as the body's does.
            release.parameter_defaults.retain(|at, _| !at.starts_with(&Pointer::default().key("query")));
        }
        release
    }

    fn entries_in_force(&self, parent: Option<&Self>) -> Option<Arc<[Entry]>> {
        let Relation::Mapped { map, .. } = &self.definition.adapter.as_ref()?.relation else { return None };
        Some(match self.adapter.as_ref().map(|adapter| &adapter.plugin.kind) {
            Some(PluginKind::Adapter(Adapter { mappings: Mappings::Declared(entries), .. })) => {
                entries.as_slice().into()
            }
            _ => self.map_in_force(parent, map).into(),
        })
    }

    /// Configures a canonicalizer for this release's schema and volatile values. A refusal is the plugin's own reason.
    pub(super) fn configure_canonicalizer(
        &self,
        plugin: &Plugin,
        options: &Value,
    ) -> Result<Vec<u8>, InterpretError<String, PluginError>> {
        let PluginKind::Canonicalizer(canonicalizer) = &plugin.kind else {
            return Err(PluginError::Schema(format!("`canonicalizer` names {}, which is an adapter", plugin.id)).into());
        };
        let setup = Setup {
            schema: self.schema()?.text().to_owned(),
            options: json::canonical(options),
            volatile: self.definition.volatile.iter().map(|(name, at)| (name.clone(), at.to_string())).collect(),
        };
        canonicalizer
            .configure(&setup)
            .map_err(|error| error.map_failure(|it| PluginError::Call(plugin.id.clone(), it)))
    }

    /// Whether a host of ledger format 1 would reject its definition, or the entries that its adapter declares.
    pub fn needs_format_2(&self) -> bool {
        self.definition.needs_format_2() || self.entries.as_deref().is_some_and(has_decimal_entry)
    }

    pub fn excluded_defaults(&self) -> &ExcludedDefaults {
        self.compiled.excluded_defaults.get_or_init(|| ExcludedDefaults::of(&self.definition))
    }

    /// What a record of this release pins, if `reader` read its request.
    pub fn pin(&self, reader: &semver::Version, key_space: KeySpace) -> Pin {
        Pin {
            operation: (key_space != KeySpace::Operation).then(|| self.definition.operation.as_str().into()),
            release: self.definition.version.clone(),
            reader: reader.clone(),
            canonicalizer: self.canonicalizer.plugin.sha256.clone(),
            response_version: self.response_version,
        }
    }

    /// Whether it may take two requests for one that `plain` tells apart.
    pub fn merges_requests(&self) -> Result<bool, PluginError> {
        let definition = &self.definition;
        let has_defaults = self.schema()?.graph().nodes().iter().any(|node| node.keywords.contains_key("default"));
        let is_stock_json = definition.canonicalizer.name == "json" && stock::is_stock(&self.canonicalizer.plugin);
        Ok(has_defaults
            || !is_stock_json
            || !definition.canonicalizer_options.is_empty()
            || !definition.volatile.is_empty()
            || definition.query_schema.is_some()
            || definition.key_field.is_some())
    }

    pub fn schema(&self) -> Result<&RequestSchema, PluginError> {
        let Compiled { schema, was_used, .. } = &*self.compiled;
        // Writing it each time would make the request threads contend for it.
        if !was_used.load(Ordering::Relaxed) {
            was_used.store(true, Ordering::Relaxed);
        }
        let built = schema.get_or_init(|| RequestSchema::new(&self.definition, &self.parameter_defaults));
        built.as_ref().map_err(|reason| PluginError::Schema(reason.clone()))
    }

    /// The length of its schema's text, if that is compiled.
    pub fn compiled_text_bytes(&self) -> Option<usize> {
        Some(self.compiled.schema.get()?.as_ref().ok()?.text().len())
    }

    /// Whether its schema was used since this was last asked.
    pub fn take_was_used(&self) -> bool {
        self.compiled.was_used.swap(false, Ordering::Relaxed)
    }

    #[must_use]
    pub fn uncompiled(&self) -> Self {
        Self { compiled: Arc::default(), ..self.clone() }
    }
}

/// Finds the defaults of a release's query parameters and headers. Each default of the parent is translated through
/// the map, which may rename it, and translating an empty request yields those that the map adds.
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
