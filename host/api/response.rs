//! Outcomes and problems as HTTP responses.

use actix_web::HttpResponse;
use actix_web::http::StatusCode;
use actix_web::http::header::{self, HeaderName, HeaderValue};

use crate::protocol::{Outcome, Problem};
use crate::release::api::Errors;
use crate::service::problem_answer;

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
    of_outcome(problem_answer(problem, Some(request_id), errors), false)
}
