//! One step of translation between a release and its parent, checked as it is made.

use canonhost_mapping::{Direction, Fault, Program, json};
use serde_json::Value;

use super::{PluginError, Release, Unread};
use crate::protocol::{CanonicalRequest, Problem};
use crate::sandbox::{Meter, PluginKind};

pub enum Crossing {
    Equivalent(CanonicalRequest),
    NoEquivalent(Fault),
    /// The adapter gave a valid request, but its way back does not lead to the original.
    Lossy {
        at: String,
        returned: Option<Value>,
    },
}

impl Crossing {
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
    pub fn cross(
        &self,
        meter: &mut Meter,
        parent: &Self,
        direction: Direction,
        request: &CanonicalRequest,
    ) -> Result<Crossing, PluginError> {
        let (source, target) = if direction == Direction::Up { (parent, self) } else { (self, parent) };
        let output = self.call_adapter(meter, direction, request)?;
        let adapted = match self.hold_to_declaration(parent, direction, request, output)? {
            Ok(adapted) => adapted,
            Err(fault) => return Ok(Crossing::NoEquivalent(fault)),
        };
        let mut equivalent = match target.adopt(meter, &adapted)? {
            Ok(equivalent) => equivalent,
            Err(unread) => return Ok(Crossing::NoEquivalent(fault_of(unread))),
        };

        let output = self.call_adapter(meter, direction.reverse(), &equivalent)?;
        // The very bytes again leave nothing for the declaration or the source's canonicalizer to add.
        if output.as_ref() != Ok(&request.text) {
            // What the target's canonicalizer changed is no fault of the adapter's.
            let faithful = equivalent.document == adapted;
            let loss = |at: String, returned| match faithful {
                true => Crossing::Lossy { at, returned },
                false => Crossing::NoEquivalent(Fault::new(at, "the other release reads this differently")),
            };
            let returned = match self.hold_to_declaration(parent, direction.reverse(), &equivalent, output)? {
                Ok(returned) => returned,
                Err(fault) => return Ok(loss(fault.pointer, None)),
            };
            let restored = source.adopt(meter, &returned)?.ok();
            if restored.as_ref().is_none_or(|restored| restored.text != request.text) {
                let returned = restored.map_or(returned, |restored| restored.document);
                return Ok(loss(json::difference(&request.document, &returned).unwrap_or_default(), Some(returned)));
            }
        }
        equivalent.volatile = request.volatile.clone();
        equivalent.volatile.retain(|name, _| target.definition.volatile.contains_key(name));
        Ok(Crossing::Equivalent(equivalent))
    }

    /// What the declaration says of this step, in one direction.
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
    ) -> Result<Result<String, Fault>, PluginError> {
        let Some((configured, PluginKind::Adapter(adapter))) = self.adapter.as_ref().map(|it| (it, &it.plugin.kind))
        else {
            return Err(PluginError::Schema(format!("{} has no adapter", self.definition)));
        };
        (adapter.translate(meter, &configured.configuration, direction, &request.text))
            .map_err(|error| PluginError::Call(configured.plugin.id.clone(), error))
    }

    /// An adapter that departs from its declaration has failed. That is never a verdict on the request.
    fn hold_to_declaration(
        &self,
        parent: &Self,
        direction: Direction,
        request: &CanonicalRequest,
        output: Result<String, Fault>,
    ) -> Result<Result<Value, Fault>, PluginError> {
        let program = self.program(parent, direction)?;
        let departs = |at: &str, how: &str| {
            let plugin = self.adapter.as_ref().unwrap_or(&self.canonicalizer).plugin.id.clone();
            let call = if direction == Direction::Up { "upgrade" } else { "downgrade" };
            let cure = "make the adapter do as its entries say, or declare what it does";
            Err(PluginError::Misbehaved(
                plugin,
                format!("departs from its declaration at {at}: `{call}` {how}; {cure}"),
            ))
        };
        match (program.predict(request.document.clone()), output) {
            (Err(_), Err(fault)) => Ok(Err(fault)),
            (Ok(_), Err(fault)) if program.has_custom() => Ok(Err(fault)),
            (Ok(_), Err(fault)) => departs(&fault.pointer, "finds no equivalent where the entries give one"),
            (Err(fault), Ok(_)) => departs(&fault.pointer, "translates what the entries give no equivalent"),
            (Ok(predicted), Ok(text)) => match json::parse(text.as_bytes()) {
                Err(fault) => departs(&fault.pointer, "writes what is not JSON"),
                Ok(actual) => match program.departure(predicted, &actual) {
                    Some(at) => departs(&at, "drops, adds or changes a value there"),
                    None => Ok(Ok(actual)),
                },
            },
        }
    }
}

fn fault_of(unread: Unread) -> Fault {
    match unread {
        Unread::CanonicalFormInvalid(fault) | Unread::Invalid(fault) => fault,
        Unread::Refused(Problem { pointer, detail, .. }) => Fault::new(pointer.unwrap_or_default(), detail),
    }
}
