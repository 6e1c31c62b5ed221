//! What a request runs if its key is new.

use canonhost_mapping::Fault;

use super::{CanonicalRequest, Code, InterpretError, Interpreter, Lineage, NewKeys, Problem, ReleaseId, State};

#[derive(Debug)]
pub struct Plan {
    /// The release that read the raw request.
    pub reader: ReleaseId,
    /// The release whose effect runs, and which the record pins.
    pub release: ReleaseId,
    pub request: CanonicalRequest,
}

#[derive(Debug)]
pub enum Decision {
    Execute(Plan),
    /// The client may be told this only if the catalog is current and no attempt with this key is recorded or in
    /// flight. Otherwise it might take a new key for a request that has run.
    Refuse(Problem),
}

impl Decision {
    pub fn into_result(self) -> Result<Plan, Problem> {
        match self {
            Self::Execute(plan) => Ok(plan),
            Self::Refuse(problem) => Err(problem),
        }
    }
}

/// Reads the request in the client's major, and upgrades it as far as the releases allow.
pub fn plan<I: Interpreter>(lineage: &Lineage, major: u64, interpreter: &mut I) -> Result<Decision, I::Failure> {
    let Some(reader) = lineage.reader(major) else {
        return refuse(lineage, major, None, interpreter).map(Decision::Refuse);
    };
    match interpreter.read(reader) {
        Ok(request) => upgrade(lineage, reader, request, interpreter),
        Err(error) => refuse(lineage, major, Some(error.into_refusal()?), interpreter).map(Decision::Refuse),
    }
}

fn upgrade<I: Interpreter>(
    lineage: &Lineage,
    reader: ReleaseId,
    request: CanonicalRequest,
    interpreter: &mut I,
) -> Result<Decision, I::Failure> {
    let mut plan = Plan { reader, release: reader, request };
    // An inactive release runs no effect, so the request is kept apart from the plan while it passes through one.
    let mut passing = None;
    for step in lineage.path(reader, lineage.highest_active_descendant(reader)) {
        let node = &lineage[step.child];
        let new_keys = node.link.as_ref().filter(|link| link.map.is_some()).map_or(NewKeys::Keep, |link| link.new_keys);
        if new_keys == NewKeys::Keep {
            break;
        }
        match interpreter.step(step, passing.as_ref().unwrap_or(&plan.request)) {
            Ok(request) if node.state == State::Active => {
                (plan, passing) = (Plan { reader, release: step.child, request }, None);
            }
            Ok(request) => passing = Some(request),
            Err(InterpretError::Refused(fault)) if new_keys == NewKeys::Upgrade => {
                let fault = Fault { pointer: lineage.pointer_in(reader, step.child, &fault.pointer), ..fault };
                let detail = format!("Correct the request: version {} cannot take it. {fault}.", node.version.major);
                return Ok(Decision::Refuse(Problem { detail, ..Problem::invalid(fault) }));
            }
            Err(InterpretError::Refused(_)) => break,
            Err(InterpretError::Failed(failure)) => return Err(failure),
        }
    }
    Ok(Decision::Execute(plan))
}

/// Chooses the refusal for a request that no active release accepts. If a release that awaits its activation would
/// accept it, the client is told to retry instead of to correct the request.
fn refuse<I: Interpreter>(
    lineage: &Lineage,
    major: u64,
    mut refusal: Option<Problem>,
    interpreter: &mut I,
) -> Result<Problem, I::Failure> {
    if lineage.of_major(major).any(|id| lineage[id].state == State::Retired) {
        let detail = format!("Version {major} takes no new keys. Send the request in a later version.");
        return Ok(Problem::new(Code::VersionRetired, detail));
    }
    let not_active =
        || Problem::new(Code::ReleaseNotActive, "No active release takes this request yet. Retry with the same key.");
    let awaiting = |&id: &ReleaseId| lineage[id].state == State::Published && !lineage[id].verify_only;
    for release in lineage.of_major(major).filter(awaiting) {
        match interpreter.read(release) {
            Ok(_) => return Ok(not_active()),
            Err(error) => _ = refusal.get_or_insert(error.into_refusal()?),
        }
    }
    Ok(refusal.unwrap_or_else(not_active))
}
