//! One call of an adapter, held to its declaration. Requests and responses both go through it.

use canonhost_mapping::{Direction, Entry, Fault, Program, json};
use serde_json::{Map, Value};

use super::stock_options::with_adapter_cure;
use super::{Configured, PluginError};
use crate::protocol::InterpretError;
use crate::sandbox::{Adapter, AdapterSetup, Meter, PluginKind};

/// What an adapter answered: a document, or the field that has no equivalent.
pub enum AdapterOutput {
    Document(String),
    NoEquivalent(Fault),
}

impl Configured {
    /// Runs the `configure` of this plugin, which is `adapter`, with the old and the new schema.
    pub(super) fn configure_adapter(
        &self,
        adapter: &Adapter,
        [old_schema, new_schema]: [String; 2],
        entries: &[Entry],
        options: &Map<String, Value>,
    ) -> Result<Vec<u8>, String> {
        let (entries, options) = (serde_json::json!(entries).to_string(), json::canonical(&options.clone().into()));
        let id = &self.plugin.id;
        adapter.configure(&AdapterSetup { old_schema, new_schema, entries, options }).map_err(|error| match error {
            InterpretError::Refused(reason) => format!("{id} cannot be configured: {}", with_adapter_cure(id, reason)),
            InterpretError::Failed(error) => PluginError::Call(id.clone(), error).to_string(),
        })
    }

    pub(super) fn adapt(
        &self,
        meter: &mut Meter,
        direction: Direction,
        text: &str,
    ) -> Result<AdapterOutput, PluginError> {
        let PluginKind::Adapter(adapter) = &self.plugin.kind else {
            return Err(PluginError::Misbehaved(self.plugin.id.clone(), "is no adapter".into()));
        };
        match adapter.translate(meter, &self.configuration, direction, text) {
            Err(InterpretError::Failed(error)) => Err(PluginError::Call(self.plugin.id.clone(), error)),
            Err(InterpretError::Refused(fault)) => Ok(AdapterOutput::NoEquivalent(fault)),
            Ok(document) => Ok(AdapterOutput::Document(document)),
        }
    }

    /// Compares the adapter's output with what its entries predict for `input`. A difference is a failure of the plugin,
    /// and never a refusal of the document.
    pub(super) fn check_against_declaration(
        &self,
        program: &Program,
        direction: Direction,
        input: Value,
        output: AdapterOutput,
    ) -> Result<Value, InterpretError<Fault, PluginError>> {
        let departs = |at: &str, how: &str| {
            let call = if direction == Direction::Up { "upgrade" } else { "downgrade" };
            let cure = "make the adapter do as its entries say, or declare what it does";
            let how = format!("departs from its declaration at {at}: `{call}` {how}; {cure}");
            Err(PluginError::Misbehaved(self.plugin.id.clone(), how).into())
        };
        match (program.predict(input), output) {
            (Err(_), AdapterOutput::NoEquivalent(fault)) => Err(InterpretError::Refused(fault)),
            (Ok(_), AdapterOutput::NoEquivalent(fault)) if program.has_custom() => Err(InterpretError::Refused(fault)),
            (Ok(_), AdapterOutput::NoEquivalent(fault)) => {
                departs(&fault.pointer, "finds no equivalent where the entries give one")
            }
            (Err(fault), AdapterOutput::Document(_)) => {
                departs(&fault.pointer, "translates what the entries give no equivalent")
            }
            (Ok(predicted), AdapterOutput::Document(text)) => match json::parse(text.as_bytes()) {
                Err(fault) => departs(&fault.pointer, "writes what is not JSON"),
                Ok(actual) => match program.departure(predicted, &actual) {
                    Some(at) => departs(&at, "drops, adds or changes a value there"),
                    None => Ok(actual),
                },
            },
        }
    }

    /// Calls the adapter on a document, and holds it to its declaration.
    pub(super) fn adapt_as_declared(
        &self,
        meter: &mut Meter,
        program: &Program,
        direction: Direction,
        input: Value,
    ) -> Result<Value, InterpretError<Fault, PluginError>> {
        let output = self.adapt(meter, direction, &json::canonical(&input))?;
        self.check_against_declaration(program, direction, input, output)
    }
}
