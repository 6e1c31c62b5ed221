//! One step between two representations of an outcome, and the adapter that carries out its `custom` entries.
//!
//! The plugin interface knows only requests, which may lose nothing, whereas a response may drop a fact. So the host
//! runs a response's entries itself, and hands the adapter only the run of entries that it is needed for.

use std::ops::Range;
use std::sync::Arc;

use canonhost_mapping::{Direction, Entry, Fault, Program, Segment};
use serde_json::{Map, Value};

use super::{Configured, PluginError, Release, Response};
use crate::protocol::InterpretError;
use crate::sandbox::{Mappings, Meter, Plugin, PluginKind};

/// Outcomes have no schema.
const ANY_DOCUMENT: &str = "{}";

#[derive(Clone)]
pub struct ResponseAdapter {
    configured: Configured,
    /// The whole map in force.
    map: Vec<Entry>,
    /// The entries that the plugin carries out.
    own: Range<usize>,
}

/// Whether an entry names only what an outcome has.
pub fn is_in_outcome(entry: &Entry) -> bool {
    let is_part = |first: &Segment| matches!(first, Segment::Key(part) if part == "body" || part == "headers");
    entry.pointers().iter().all(|at| at.0.first().is_some_and(is_part))
}

pub fn is_custom(entry: &Entry) -> bool {
    matches!(entry, Entry::Custom { .. })
}

impl ResponseAdapter {
    /// Blocks while the plugin is configured. That call is pure, so each host makes it when it loads the release.
    pub fn new(plugin: Arc<Plugin>, response: &Response) -> Result<Self, String> {
        let (id, mut configured) = (&plugin.id, Configured { plugin: plugin.clone(), configuration: Vec::new() });
        let PluginKind::Adapter(adapter) = &plugin.kind else {
            return Err(format!("[response] `plugin` names {id}, which is a canonicalizer"));
        };
        let (map, own) = match &adapter.mappings {
            Mappings::Declared(declared) if response.map.is_empty() => (declared.clone(), 0..declared.len()),
            Mappings::Declared(declared) => {
                let start = (0..response.map.len()).find(|&start| response.map[start..].starts_with(declared));
                let start = start.ok_or_else(|| {
                    format!("{id} carries its own declaration, and [response] `map` lacks it; delete `map`, or repeat its entries there")
                })?;
                (response.map.clone(), start..start + declared.len())
            }
            Mappings::FromRelease => {
                let (first, last) = (response.map.iter().position(is_custom), response.map.iter().rposition(is_custom));
                (response.map.clone(), first.zip(last).map_or(0..0, |(first, last)| first..last + 1))
            }
        };
        if !map.iter().all(is_in_outcome) {
            return Err(format!(
                "{id} declares an entry for requests; those of [response] start with /body or /headers"
            ));
        }
        if map[own.clone()].iter().any(|entry| matches!(entry, Entry::Added { .. } | Entry::Removed { .. })) {
            return Err(format!(
                "[response] leaves an `added` or `removed` entry to {id}, but only the host may drop a fact from an \
                 outcome; put that entry in `map`, before or after those of the adapter"
            ));
        }
        if map[..own.start].iter().chain(&map[own.end..]).any(is_custom) {
            return Err(format!("[response] `map` has a `custom` entry that {id} does not declare"));
        }
        let schemas = [ANY_DOCUMENT; 2].map(str::to_owned);
        configured.configuration =
            configured.configure_adapter(adapter, schemas, &map[own.clone()], &response.options)?;
        Ok(Self { configured, map, own })
    }

    fn render(&self, meter: &mut Meter, direction: Direction, outcome: &mut Value) -> Rendered {
        let (before, after) = (&self.map[..self.own.start], &self.map[self.own.end..]);
        let (first, last) = if direction == Direction::Up { (before, after) } else { (after, before) };
        render_by_host(first, direction, outcome)?;
        if !self.own.is_empty() {
            // An adapter is written for documents that leave an empty part out.
            if let Some(parts) = outcome.as_object_mut() {
                parts.retain(|name, part| name == "body" || !part.as_object().is_some_and(Map::is_empty));
            }
            let program = Program::without_schema(&self.map[self.own.clone()], direction);
            *outcome = self.configured.adapt_as_declared(meter, &program, direction, outcome.take())?;
        }
        render_by_host(last, direction, outcome)
    }
}

type Rendered = Result<(), InterpretError<Fault, PluginError>>;

fn render_by_host(entries: &[Entry], direction: Direction, outcome: &mut Value) -> Rendered {
    Program::without_schema(entries, direction).render(outcome).map_err(InterpretError::Refused)
}

impl Release {
    /// The entries of its `[response]` that are in force.
    pub fn response_map(&self) -> &[Entry] {
        let written = self.definition.response.as_ref().map(|response| response.map.as_slice());
        self.response_adapter.as_ref().map(|adapter| adapter.map.as_slice()).or(written).unwrap_or_default()
    }

    /// Takes an outcome, given as `{"body": …, "headers": {…}}`, across the step from the parent's representation.
    pub fn render(&self, meter: &mut Meter, direction: Direction, outcome: &mut Value) -> Rendered {
        match (&self.response_adapter, self.definition.response_plugin()) {
            (Some(adapter), _) => adapter.render(meter, direction, outcome),
            (None, Some(id)) => Err(PluginError::Unloaded(format!("{id}, which {} needs", self.definition)).into()),
            (None, None) => render_by_host(self.response_map(), direction, outcome),
        }
    }
}
