//! An outcome on its way into the representation of the client's major.

use std::sync::Arc;

use crate::protocol::representation::Conversion;
use crate::protocol::{Code, InterpretError, Outcome, Problem};
use crate::release::{Operation, PluginError};
use crate::sandbox::Meter;

/// Owns all that plugins need, so that they can run on any thread.
#[derive(Clone)]
pub struct Rendering {
    outcome: Outcome,
    /// Absent if the outcome is sent as it is stored.
    conversion: Option<(Arc<Operation>, Conversion)>,
}

impl Rendering {
    pub fn as_stored(outcome: Outcome) -> Self {
        Self { outcome, conversion: None }
    }

    pub fn new(operation: &Arc<Operation>, conversion: Conversion, outcome: Outcome) -> Self {
        let conversion = conversion.changes(&outcome).then(|| (operation.clone(), conversion));
        Self { outcome, conversion }
    }

    pub fn runs_plugins(&self) -> bool {
        self.conversion.as_ref().is_some_and(|(operation, conversion)| conversion.needs_adapter(&operation.lineage))
    }

    /// It fails only where another try may succeed. Any other failure is worded here, since the usual words for a
    /// plugin's failure say that nothing was stored.
    pub fn run(self, meter: &mut Meter) -> Result<Result<Outcome, Problem>, PluginError> {
        let Some((operation, conversion)) = self.conversion else { return Ok(Ok(self.outcome)) };
        let rendered = conversion.apply(&operation.lineage, &self.outcome, |step, document| {
            operation.releases[step.child].release.render(meter, step.direction, document)
        });
        match rendered {
            Ok(outcome) => Ok(Ok(outcome)),
            Err(InterpretError::Refused(problem)) => Ok(Err(problem)),
            Err(InterpretError::Failed(error)) if error.is_transient() || matches!(error, PluginError::Unloaded(_)) => {
                Err(error)
            }
            Err(InterpretError::Failed(error)) => {
                let detail = "The mutation stands, but a plugin failed to show its outcome. Do not use a new key.";
                Ok(Err(Problem::new(Code::PluginFailed, detail).because(error)))
            }
        }
    }
}
