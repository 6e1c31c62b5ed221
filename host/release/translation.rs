//! One step of translation between a release and its parent, checked as it is made.

use std::collections::BTreeMap;

use canonhost_mapping::{Direction, Fault, Program, json};
use serde_json::Value;

use super::adapter_call::AdapterOutput;
use super::reading::unless_refused;
use super::{Configured, PluginError, ReadRefusal, Release};
use crate::protocol::{CanonicalRequest, Problem};
use crate::sandbox::Meter;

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
    /// same bytes again, which makes the relation one-to-one and the order of arrival irrelevant. The one exception is
    /// the spelling of an amount under a `decimal` entry.
    pub fn translate(
        &self,
        meter: &mut Meter,
        parent: &Self,
        direction: Direction,
        request: &CanonicalRequest,
    ) -> Result<Translation, PluginError> {
        let (source, target) = if direction == Direction::Up { (parent, self) } else { (self, parent) };
        let (adapter, back) = (self.request_adapter()?, direction.reverse());
        let (program, program_back) = (self.program(parent, direction)?, self.program(parent, back)?);
        let output = adapter.adapt(meter, direction, &request.text)?;
        let adapted = match adapter.check_against_declaration(program, direction, request.document.clone(), output) {
            Ok(adapted) => adapted,
            Err(error) => return error.into_refusal().map(Translation::NoEquivalent),
        };
        let mut equivalent = match target.read_translated(meter, &adapted) {
            Ok(equivalent) => equivalent,
            Err(error) => return Ok(Translation::NoEquivalent(fault_of(error.into_refusal()?))),
        };

        let output = adapter.adapt(meter, back, &equivalent.text)?;
        // If the way back gives the original bytes, the round trip is proven and needs no further check.
        if !matches!(&output, AdapterOutput::Document(text) if *text == request.text) {
            // The adapter is to blame for a loss only if the target's canonicalizer left its output unchanged.
            let is_unchanged = equivalent.document == adapted;
            let loss = |at: String, returned| match is_unchanged {
                true => Translation::Lossy { at, returned },
                false => Translation::NoEquivalent(Fault::new(at, "the other release reads this differently")),
            };
            let returned =
                match adapter.check_against_declaration(program_back, back, equivalent.document.clone(), output) {
                    Ok(returned) => returned,
                    Err(error) => return Ok(loss(error.into_refusal()?.pointer, None)),
                };
            let restored = unless_refused(source.read_translated(meter, &returned))?;
            if restored.as_ref().is_none_or(|restored| restored.text != request.text)
                && !source.is_respelled(meter, program, request, &returned)?
            {
                let returned = restored.map_or(returned, |restored| restored.document);
                let expected = program.respell(request.document.clone());
                return Ok(loss(json::difference(&expected, &returned).unwrap_or_default(), Some(returned)));
            }
        }
        equivalent.volatile = request.volatile.clone();
        equivalent.volatile.retain(|name, _| target.definition.volatile.contains_key(name));
        Ok(Translation::Equivalent(equivalent))
    }

    /// Where the declaration alone takes a request: in any spelling, and even if the target's schema refuses it.
    /// Several requests may end up as one, so the result never proves a match.
    pub fn translate_loosely(
        &self,
        meter: &mut Meter,
        parent: &Self,
        direction: Direction,
        request: &CanonicalRequest,
    ) -> Result<Option<CanonicalRequest>, PluginError> {
        let (program, target) =
            (self.program(parent, direction)?, if direction == Direction::Up { self } else { parent });
        let respelled = program.respell(request.document.clone());
        let mut adapt = |program, direction, document| {
            let adapted = self.request_adapter()?.adapt_as_declared(meter, program, direction, document);
            unless_refused(adapted)
        };
        let Some(document) = adapt(program, direction, respelled.clone())? else { return Ok(None) };
        // What a custom adapter loses is no part of its declaration.
        let back = direction.reverse();
        if program.has_custom() && adapt(self.program(parent, back)?, back, document.clone())? != Some(respelled) {
            return Ok(None);
        }
        let read = unless_refused(target.read_translated(meter, &document))?;
        Ok(Some(read.unwrap_or_else(|| CanonicalRequest {
            text: json::canonical(&document),
            document,
            volatile: BTreeMap::new(),
            legacy: None,
            intent: None,
        })))
    }

    /// The declared entries of this step, compiled for one direction.
    pub fn program(&self, parent: &Self, direction: Direction) -> Result<&Program, PluginError> {
        let (old, new) = (parent.schema()?, self.schema()?);
        let entries = self.entries.as_deref().unwrap_or_default();
        let [up, down] = self.compiled.programs.get_or_init(|| {
            [(Direction::Up, new), (Direction::Down, old)]
                .map(|(direction, target)| Program::for_requests(entries, direction, target.graph()))
        });
        Ok(if direction == Direction::Up { up } else { down })
    }

    fn request_adapter(&self) -> Result<&Configured, PluginError> {
        self.adapter.as_ref().ok_or_else(|| PluginError::Schema(format!("{} has no adapter", self.definition)))
    }

    /// Whether `returned` is the original request, but for how it spells the amounts that `program` reads. The schema
    /// need not allow that spelling, since no effect ever gets it.
    fn is_respelled(
        &self,
        meter: &mut Meter,
        program: &Program,
        original: &CanonicalRequest,
        returned: &Value,
    ) -> Result<bool, PluginError> {
        let respelled = program.respell(original.document.clone());
        if respelled == original.document || respelled == *returned {
            return Ok(respelled != original.document);
        }
        // The two may yet differ only in the order of an unordered list.
        let mut canonical = |document| unless_refused(self.canonicalize_translated(meter, document));
        Ok(canonical(&respelled)?.zip(canonical(returned)?).is_some_and(|(one, other)| one.text == other.text))
    }
}

fn fault_of(refusal: ReadRefusal) -> Fault {
    match refusal {
        ReadRefusal::CanonicalFormInvalid(fault) | ReadRefusal::Invalid(fault) => fault,
        ReadRefusal::Unsupported(Problem { pointer, detail, .. }) => Fault::new(pointer.unwrap_or_default(), detail),
    }
}
