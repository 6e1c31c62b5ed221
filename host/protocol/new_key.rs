//! What a request runs if its key is new.

use super::{CanonicalRequest, Code, Interpreter, Lineage, NewKeys, Problem, ReleaseId, State};

#[derive(Debug)]
pub struct Plan {
    pub reader: ReleaseId,
    /// Its effect runs, and the record pins it.
    pub release: ReleaseId,
    pub request: CanonicalRequest,
}

/// The refusal holds only if the catalogue is current and no attempt with this key is recorded or in flight.
pub fn plan<I: Interpreter>(
    lineage: &Lineage,
    major: u64,
    interpreter: &mut I,
) -> Result<Result<Plan, Problem>, I::Failure> {
    let Some(reader) = lineage.reader(major) else {
        return refuse(lineage, major, None, interpreter).map(Err);
    };
    match interpreter.read(reader)? {
        Ok(request) => upgrade(lineage, reader, request, interpreter),
        Err(refusal) => refuse(lineage, major, Some(refusal), interpreter).map(Err),
    }
}

fn upgrade<I: Interpreter>(
    lineage: &Lineage,
    reader: ReleaseId,
    request: CanonicalRequest,
    interpreter: &mut I,
) -> Result<Result<Plan, Problem>, I::Failure> {
    let mut plan = Plan { reader, release: reader, request };
    // The request as it stands in an inactive release on the way.
    let mut passing = None;
    for step in lineage.path(reader, lineage.highest_active_descendant(reader)) {
        let node = &lineage[step.child];
        let new_keys = node.link.as_ref().filter(|link| link.map.is_some()).map_or(NewKeys::Keep, |link| link.new_keys);
        if new_keys == NewKeys::Keep {
            break;
        }
        match interpreter.step(step, passing.as_ref().unwrap_or(&plan.request))? {
            Ok(request) if node.state == State::Active => {
                (plan, passing) = (Plan { reader, release: step.child, request }, None);
            }
            Ok(request) => passing = Some(request),
            Err(fault) if new_keys == NewKeys::Upgrade => {
                let detail = format!("Correct the request: version {} cannot take it. {fault}.", node.version.major);
                return Ok(Err(Problem::new(Code::RequestInvalid, detail).at(fault.pointer)));
            }
            Err(_) => break,
        }
    }
    Ok(Ok(plan))
}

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
        match interpreter.read(release)? {
            Ok(_) => return Ok(not_active()),
            Err(problem) => _ = refusal.get_or_insert(problem),
        }
    }
    Ok(refusal.unwrap_or_else(not_active))
}
