//! What a middleware must know without asking: which requests may have a key, and how the API words its errors.

use std::collections::BTreeSet;

use canonhost_mapping::Segment;
use serde::Serialize;
use serde_json::{Value, json};

use super::Snapshot;
use crate::protocol::{Code, Problem};
use crate::release::api::KeyLocation;
use crate::service::problem_answer;

/// A reason to ask the host about a request.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct KeyRule {
    /// `None` for every route.
    route: Option<String>,
    #[serde(rename = "in")]
    place: String,
    names: Vec<String>,
}

impl KeyRule {
    fn always(route: Option<String>) -> Self {
        Self { route, place: "always".into(), names: Vec::new() }
    }

    fn at(location: &KeyLocation<'_>, route: Option<String>) -> Self {
        let name = |segment: &Segment| match segment {
            Segment::Key(name) => name.clone(),
            Segment::Each => "*".into(),
        };
        let mut names: Vec<_> = match location {
            KeyLocation::Header(name) => vec!["header".into(), (*name).into()],
            KeyLocation::Field(field) => field.0.iter().map(name).collect(),
        };
        Self { route, place: names.drain(..1.min(names.len())).collect(), names }
    }
}

/// `None` without a service. A gateway has rules too, since middleware is deployed behind it before it takes over.
pub fn of(catalog: &Snapshot) -> Option<Value> {
    let (api, service) = catalog.api_settings().zip(catalog.service())?;
    let mut keys = BTreeSet::from([KeyRule::at(&api.key_location(), None)]);
    keys.extend(api.requires_key().then(|| KeyRule::always(None)));
    for listed in catalog.operations.values().flat_map(|served| &served.operation.releases) {
        let definition = &listed.release.definition;
        let is_readable = !listed.load_error.as_ref().is_some_and(|error| error.is_unreadable());
        let route = is_readable.then(|| definition.route.to_string());
        if listed.may_run_on_host() || listed.settings.key_required == Some(true) {
            keys.insert(KeyRule::always(route));
        } else if let Some(location) = definition.key_location().filter(|own| *own != api.key_location()) {
            keys.insert(KeyRule::at(&location, route));
        }
    }
    let problems =
        [Problem::unavailable(""), Problem::in_progress(), Problem::new(Code::TooLarge, "Send a smaller body.")];
    let answer = |problem: &Problem| {
        let answer = problem_answer(problem, None, Some(&api.errors));
        let body = String::from_utf8_lossy(&answer.body);
        (problem.code.name(), json!({ "status": answer.status, "headers": answer.headers, "body": body }))
    };
    let problems: Value = problems.iter().map(answer).collect();
    Some(json!({ "keys": keys, "unprotected": service.unprotected, "problems": problems }))
}
