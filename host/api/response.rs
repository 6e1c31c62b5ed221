//! Outcomes and problems as HTTP responses.

use actix_web::HttpResponse;
use actix_web::http::StatusCode;
use actix_web::http::header::{self, HeaderName, HeaderValue};
use canonhost_mapping::Fault;

use crate::protocol::{Code, Outcome, Problem};
use crate::release::api::Errors;

/// A pointer or a detail can quote a client's own key, which may be as long as its body.
const MAX_TEXT_BYTES: usize = 2_000;

pub fn new_request_id() -> String {
    format!("req_{:016x}", rand::random::<u64>())
}

pub fn of_outcome(outcome: Outcome, is_replay: bool) -> HttpResponse {
    let mut response = HttpResponse::build(StatusCode::from_u16(outcome.status).unwrap_or(StatusCode::OK));
    if !outcome.body.is_empty() {
        response.insert_header((header::CONTENT_TYPE, HeaderValue::from_static("application/json")));
    }
    for (name, value) in &outcome.headers {
        response.insert_header((name.as_str(), value.as_bytes()));
    }
    if is_replay {
        response.insert_header((HeaderName::from_static("idempotent-replayed"), HeaderValue::from_static("true")));
    }
    response.body(outcome.body)
}

/// `errors` are the API's own shapes for problems.
pub fn of_problem(problem: &Problem, request_id: &str, errors: Option<&Errors>) -> HttpResponse {
    let limit = if problem.code == Code::Refused { usize::MAX } else { MAX_TEXT_BYTES };
    let cut = |text: &str| text[..text.floor_char_boundary(limit)].to_owned();
    let (code, detail, pointer) = (problem.code.name(), cut(&problem.detail), problem.pointer.as_deref().map(cut));
    let values = [code, &detail, pointer.as_deref().unwrap_or_default(), request_id];
    let shape = errors.map(|errors| errors.shape(problem.code, values)).unwrap_or_default();
    let status = StatusCode::from_u16(shape.status.unwrap_or(problem.code.status()))
        .unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let mut response = HttpResponse::build(status);
    match (problem.code, &problem.allow) {
        (Code::InProgress | Code::ReleaseNotActive | Code::Unavailable, _) => {
            response.insert_header((header::RETRY_AFTER, 1))
        }
        (Code::Unauthenticated, _) => response.insert_header((header::WWW_AUTHENTICATE, "Bearer")),
        (_, Some(methods)) => response.insert_header((header::ALLOW, &**methods)),
        _ => &mut response,
    };
    response
        .insert_header(("canonhost-problem", code))
        .insert_header(("canonhost-request-id", request_id))
        .content_type(if shape.body.is_some() { "application/json" } else { "application/problem+json" });
    for (name, value) in &shape.headers {
        response.insert_header((name.as_str(), value.as_bytes()));
    }
    let body = shape.body.unwrap_or_else(|| {
        let mut body = serde_json::json!({
            "type": "about:blank",
            "title": status.canonical_reason(),
            "status": status.as_u16(),
            "code": code,
            "detail": detail,
            "request_id": request_id,
        });
        pointer.into_iter().for_each(|pointer| body["pointer"] = pointer.into());
        if !problem.faults.is_empty() {
            let error = |it: &Fault| serde_json::json!({ "pointer": cut(&it.pointer), "detail": cut(&it.reason) });
            body["errors"] = problem.faults.iter().map(error).collect();
        }
        body
    });
    response.body(body.to_string())
}
