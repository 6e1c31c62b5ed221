//! Shows a stored outcome to a client of any major.

use canonhost_mapping::{Fault, json};
use serde_json::Value;

use super::{Code, InterpretError, Lineage, Outcome, Problem, ReleaseId, Step};

/// The way from the representation of a record's release to that of a client.
#[derive(Clone)]
pub struct Conversion {
    stored_by: ReleaseId,
    /// Only those that change the representation.
    steps: Vec<Step>,
}

impl Conversion {
    /// `stored_by` is the record's release, and `client` any release of the client's major.
    pub fn new(lineage: &Lineage, stored_by: ReleaseId, client: ReleaseId) -> Result<Self, Problem> {
        let mut steps = path_to_client(lineage, stored_by, client)?;
        let changes_major = |step: &Step| lineage[step.child].version.major != lineage[step.parent].version.major;
        if steps.iter().any(|step| changes_major(step) && !lineage[step.child].is_readable) {
            return Err(Problem::unavailable("this host cannot read a release between the record's and the client's"));
        }
        steps.retain(|step| !lineage[step.child].response_map.is_empty() || lineage[step.child].has_response_adapter);
        Ok(Self { stored_by, steps })
    }

    /// For an outcome of a service. That writes each major's answers itself, so nothing is known about how two majors'
    /// answers relate unless a release says so.
    pub fn of_forwarded(lineage: &Lineage, stored_by: ReleaseId, client: ReleaseId) -> Result<Self, Problem> {
        let is_undeclared = |step: &Step| {
            let (child, parent) = (&lineage[step.child], &lineage[step.parent]);
            child.version.major != parent.version.major && child.is_readable && !child.declares_response
        };
        if path_to_client(lineage, stored_by, client)?.iter().any(is_undeclared) {
            let detail = "The mutation stands, but nothing says how this version shows its outcome. Retry in the \
                          version of the first request.";
            return Err(Problem::new(Code::RepresentationUnavailable, detail));
        }
        Self::new(lineage, stored_by, client)
    }

    /// Any other outcome is sent as it is stored.
    pub fn changes(&self, outcome: &Outcome) -> bool {
        !self.steps.is_empty() && (200..300).contains(&outcome.status)
    }

    pub fn needs_adapter(&self, lineage: &Lineage) -> bool {
        self.steps.iter().any(|step| lineage[step.child].has_response_adapter)
    }

    /// `take_step` carries the outcome, as `{"body": …, "headers": {…}}`, across one step.
    pub fn apply<F>(
        &self,
        lineage: &Lineage,
        outcome: &Outcome,
        mut take_step: impl FnMut(Step, &mut Value) -> Result<(), InterpretError<Fault, F>>,
    ) -> Result<Outcome, InterpretError<Problem, F>> {
        let unavailable = |fault: Fault| {
            let detail = format!(
                "The mutation stands, but this version cannot show its outcome ({fault}). Retry as version {}.",
                lineage[self.stored_by].version.major
            );
            Problem::new(Code::RepresentationUnavailable, detail)
        };
        let refused = |fault| InterpretError::Refused(unavailable(fault));
        let mut document = to_document(outcome).map_err(refused)?;
        for &step in &self.steps {
            take_step(step, &mut document).map_err(|error| error.map_refusal(unavailable))?;
        }
        from_document(outcome.status, &document).map_err(refused)
    }
}

fn path_to_client(lineage: &Lineage, stored_by: ReleaseId, client: ReleaseId) -> Result<Vec<Step>, Problem> {
    let detail = "The mutation stands, but its release has been replaced, and this version cannot show its outcome. \
                  Retry in the version of the first request.";
    let client = lineage.counterpart(stored_by, client);
    Ok(lineage.path(stored_by, client.ok_or_else(|| Problem::new(Code::RepresentationUnavailable, detail))?))
}

fn to_document(outcome: &Outcome) -> Result<Value, Fault> {
    let mut document = serde_json::json!({ "headers": outcome.headers });
    if !outcome.body.is_empty() {
        document["body"] = json::parse(&outcome.body).map_err(|fault| fault.within("body"))?;
    }
    Ok(document)
}

fn from_document(status: u16, document: &Value) -> Result<Outcome, Fault> {
    let body = document.get("body").map(json::canonical).unwrap_or_default();
    let headers = Outcome::headers_from(document.get("headers").unwrap_or(&Value::Null)).map_err(Fault::here)?;
    Outcome::new(status.into(), headers, body.into()).map_err(Fault::here)
}
