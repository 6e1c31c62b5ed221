//! One step of translation between a release and its parent, checked as it is made.

use canonhost_mapping::{Direction, Fault, Program, json};
use serde_json::Value;

use super::reading::unless_refused;
use super::{PluginError, ReadRefusal, Release};
use crate::protocol::{CanonicalRequest, InterpretError, Problem};
use crate::sandbox::{Meter, PluginKind};

/// What an adapter answered: a document, or the field that has no equivalent.
enum AdapterOutput {
    Document(String),
    NoEquivalent(Fault),
}

/// What came of translating a request across one step.
pub enum Translation {
    Equivalent(CanonicalRequest),
    NoEquivalent(Fault),
    /// The adapter gave a valid request, but its way back does not lead to the original.
    Lossy {
        at: String,
        returned: Option<Value>,
    },
}

impl Translation {
    pub fn into_result(self) -> Result<CanonicalRequest, Fault> {
        match self {
            Self::Equivalent(request) => Ok(request),
            Self::NoEquivalent(fault) => Err(fault),
            Self::Lossy { at, .. } => {
                Err(Fault::new(at, "this value does not come back the same from the other release"))
            }
        }
    }
}

impl Release {
    /// Translates across the step from `parent` to this release. The result counts only if the step back gives the
    /// same bytes again, which makes the relation one-to-one and the order of arrival irrelevant.
    pub fn translate(
        &self,
        meter: &mut Meter,
        parent: &Self,
        direction: Direction,
        request: &CanonicalRequest,
    ) -> Result<Translation, PluginError> {
        let (source, target) = if direction == Direction::Up { (parent, self) } else { (self, parent) };
        let output = self.call_adapter(meter, direction, request)?;
        let adapted = match self.check_against_declaration(parent, direction, request, output) {
            Ok(adapted) => adapted,
            Err(error) => return error.into_refusal().map(Translation::NoEquivalent),
        };
        let mut equivalent = match target.read_translated(meter, &adapted) {
            Ok(equivalent) => equivalent,
            Err(error) => return Ok(Translation::NoEquivalent(fault_of(error.into_refusal()?))),
        };

        let output = self.call_adapter(meter, direction.reverse(), &equivalent)?;
        // If the way back gives the original bytes, the round trip is proven and needs no further check.
        if !matches!(&output, AdapterOutput::Document(text) if *text == request.text) {
            // The adapter is to blame for a loss only if the target's canonicalizer left its output unchanged.
            let is_unchanged = equivalent.document == adapted;
            let loss = |at: String, returned| match is_unchanged {
                true => Translation::Lossy { at, returned },
                false => Translation::NoEquivalent(Fault::new(at, "the other release reads this differently")),
            };
            let returned = match self.check_against_declaration(parent, direction.reverse(), &equivalent, output) {
                Ok(returned) => returned,
                Err(error) => return Ok(loss(error.into_refusal()?.pointer, None)),
            };
            let restored = unless_refused(source.read_translated(meter, &returned))?;
            if restored.as_ref().is_none_or(|restored| restored.text != request.text) {
                let returned = restored.map_or(returned, |restored| restored.document);
                return Ok(loss(json::difference(&request.document, &returned).unwrap_or_default(), Some(returned)));
            }
        }
        equivalent.volatile = request.volatile.clone();
        equivalent.volatile.retain(|name, _| target.definition.volatile.contains_key(name));
        Ok(Translation::Equivalent(equivalent))
    }

    /// The declared entries of this step, compiled for one direction.
    pub fn program(&self, parent: &Self, direction: Direction) -> Result<&Program, PluginError> {
        let (old, new) = (parent.schema()?, self.schema()?);
        let entries = self.entries.as_deref().unwrap_or_default();
        let [up, down] = self.programs.get_or_init(|| {
            [(Direction::Up, new), (Direction::Down, old)]
                .map(|(direction, target)| Program::for_requests(entries, direction, target.graph()))
        });
        Ok(if direction == Direction::Up { up } else { down })
    }

    fn call_adapter(
        &self,
        meter: &mut Meter,
        direction: Direction,
        request: &CanonicalRequest,
    ) -> Result<AdapterOutput, PluginError> {
        let Some((configured, PluginKind::Adapter(adapter))) = self.adapter.as_ref().map(|it| (it, &it.plugin.kind))
        else {
            return Err(PluginError::Schema(format!("{} has no adapter", self.definition)));
        };
        match adapter.translate(meter, &configured.configuration, direction, &request.text) {
            Err(InterpretError::Failed(error)) => Err(PluginError::Call(configured.plugin.id.clone(), error)),
            Err(InterpretError::Refused(fault)) => Ok(AdapterOutput::NoEquivalent(fault)),
            Ok(document) => Ok(AdapterOutput::Document(document)),
        }
    }

    /// Compares an adapter's output with what its entries predict. A difference is a failure of the plugin, and never
    /// a refusal of the request.
    fn check_against_declaration(
        &self,
        parent: &Self,
        direction: Direction,
        request: &CanonicalRequest,
        output: AdapterOutput,
    ) -> Result<Value, InterpretError<Fault, PluginError>> {
        let program = self.program(parent, direction)?;
        let departs = |at: &str, how: &str| {
            let plugin = self.adapter.as_ref().unwrap_or(&self.canonicalizer).plugin.id.clone();
            let call = if direction == Direction::Up { "upgrade" } else { "downgrade" };
            let cure = "make the adapter do as its entries say, or declare what it does";
            Err(PluginError::Misbehaved(
                plugin,
                format!("departs from its declaration at {at}: `{call}` {how}; {cure}"),
            )
            .into())
        };
        match (program.predict(request.document.clone()), output) {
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
}

fn fault_of(refusal: ReadRefusal) -> Fault {
    match refusal {
        ReadRefusal::CanonicalFormInvalid(fault) | ReadRefusal::Invalid(fault) => fault,
        ReadRefusal::Unsupported(Problem { pointer, detail, .. }) => Fault::new(pointer.unwrap_or_default(), detail),
    }
}
