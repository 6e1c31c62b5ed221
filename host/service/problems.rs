//! A problem as its client gets it.

use std::collections::BTreeMap;

use canonhost_mapping::Fault;
use hyper::StatusCode;

use crate::protocol::{Code, Outcome, Problem};
use crate::release::api::Errors;

/// A pointer or a detail can quote a client's own key, which may be as long as its body.
const MAX_TEXT_BYTES: usize = 2_000;

/// `errors` are the API's own shapes for problems. A problem that a middleware sends by itself has no `request_id`.
pub fn problem_answer(problem: &Problem, request_id: Option<&str>, errors: Option<&Errors>) -> Outcome {
    let limit = if problem.code == Code::Refused { usize::MAX } else { MAX_TEXT_BYTES };
    let cut = |text: &str| text[..text.floor_char_boundary(limit)].to_owned();
    let (code, detail, pointer) = (problem.code.name(), cut(&problem.detail), problem.pointer.as_deref().map(cut));
    let values = [code, &detail, pointer.as_deref().unwrap_or_default(), request_id.unwrap_or_default()];
    let shape = errors.map(|errors| errors.shape(problem.code, values)).unwrap_or_default();
    let status = StatusCode::from_u16(shape.status.unwrap_or(problem.code.status()))
        .unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let advice = match problem.code {
        Code::InProgress | Code::ReleaseNotActive | Code::Unavailable => Some(("retry-after", "1")),
        Code::Unauthenticated => Some(("www-authenticate", "Bearer")),
        _ => problem.allow.as_deref().map(|methods| ("allow", methods)),
    };
    let media_type = if shape.body.is_some() { "application/json" } else { "application/problem+json" };
    let own = [("canonhost-problem", code), ("content-type", media_type)].into_iter().chain(advice);
    let own = own.chain(request_id.map(|id| ("canonhost-request-id", id)));
    let headers: BTreeMap<_, _> = own.map(|(name, value)| (name.into(), value.into())).chain(shape.headers).collect();
    let body = shape.body.unwrap_or_else(|| {
        let mut body = serde_json::json!({
            "type": "about:blank",
            "title": status.canonical_reason(),
            "status": status.as_u16(),
            "code": code,
            "detail": detail,
        });
        request_id.into_iter().for_each(|id| body["request_id"] = id.into());
        pointer.into_iter().for_each(|pointer| body["pointer"] = pointer.into());
        if !problem.faults.is_empty() {
            let error = |it: &Fault| serde_json::json!({ "pointer": cut(&it.pointer), "detail": cut(&it.reason) });
            body["errors"] = problem.faults.iter().map(error).collect();
        }
        body
    });
    Outcome { status: status.as_u16(), headers, body: body.to_string().into() }
}
