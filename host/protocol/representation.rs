//! Shows a stored outcome to a client of any major.

use canonhost_mapping::{Fault, Program, json};
use serde_json::Value;

use super::{Code, Lineage, Outcome, Problem, ReleaseId, Step};

/// `stored_by` is the record's release, and `client` any release of the client's major.
pub fn render(
    lineage: &Lineage,
    stored_by: ReleaseId,
    client: ReleaseId,
    outcome: Outcome,
) -> Result<Outcome, Problem> {
    let mut path = path_to_client(lineage, stored_by, client)?;
    let changes_major = |step: &Step| lineage[step.child].version.major != lineage[step.parent].version.major;
    if path.iter().any(|step| changes_major(step) && !lineage[step.child].is_readable) {
        return Err(Problem::unavailable("this host cannot read a release between the record's and the client's"));
    }
    path.retain(|step| !lineage[step.child].response_map.is_empty());
    if path.is_empty() || !(200..300).contains(&outcome.status) {
        return Ok(outcome);
    }
    translate(lineage, &path, &outcome).map_err(|fault| {
        let detail = format!(
            "The mutation stands, but this version cannot show its outcome ({fault}). Retry as version {}.",
            lineage[stored_by].version.major
        );
        Problem::new(Code::RepresentationUnavailable, detail)
    })
}

/// As [`render`] does, for an outcome of a service. That writes each major's answers itself, so nothing is known about
/// how two majors' answers relate unless a release says so.
pub fn render_forwarded(
    lineage: &Lineage,
    stored_by: ReleaseId,
    client: ReleaseId,
    outcome: Outcome,
) -> Result<Outcome, Problem> {
    let is_undeclared = |step: &Step| {
        let (child, parent) = (&lineage[step.child], &lineage[step.parent]);
        child.version.major != parent.version.major && child.is_readable && !child.declares_response
    };
    if path_to_client(lineage, stored_by, client)?.iter().any(is_undeclared) {
        let detail = "The mutation stands, but nothing says how this version shows its outcome. Retry in the version of \
                      the first request.";
        return Err(Problem::new(Code::RepresentationUnavailable, detail));
    }
    render(lineage, stored_by, client, outcome)
}

fn path_to_client(lineage: &Lineage, stored_by: ReleaseId, client: ReleaseId) -> Result<Vec<Step>, Problem> {
    let detail = "The mutation stands, but its release has been replaced, and this version cannot show its outcome. \
                  Retry in the version of the first request.";
    let client = lineage.counterpart(stored_by, client);
    Ok(lineage.path(stored_by, client.ok_or_else(|| Problem::new(Code::RepresentationUnavailable, detail))?))
}

fn translate(lineage: &Lineage, path: &[Step], outcome: &Outcome) -> Result<Outcome, Fault> {
    let mut document = serde_json::json!({ "headers": outcome.headers });
    if !outcome.body.is_empty() {
        document["body"] = json::parse(&outcome.body).map_err(|fault| fault.within("body"))?;
    }
    for step in path {
        Program::without_schema(&lineage[step.child].response_map, step.direction).render(&mut document)?;
    }
    let body = document.get("body").map(json::canonical).unwrap_or_default();
    let headers = Outcome::headers_from(document.get("headers").unwrap_or(&Value::Null)).map_err(Fault::here)?;
    Outcome::new(outcome.status.into(), headers, body.into()).map_err(Fault::here)
}
