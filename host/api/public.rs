//! The listener that clients use. Every path on it belongs to the user's own API.

use std::sync::Arc;
use std::time::Instant;

use actix_web::{HttpRequest, HttpResponse, web};
use tokio::sync::Semaphore;

use super::body::{self, ReadError, Reader};
use super::response;
use crate::protocol::{Code, Problem};
use crate::service::{Head, Reply, Service, Trace};

/// For all large bodies together.
const BODY_BUDGET_BYTES: usize = 256 << 20;

pub struct Public {
    service: Arc<Service>,
    body_budget: Semaphore,
}

impl Public {
    pub fn new(service: Arc<Service>) -> Self {
        Self { service, body_budget: Semaphore::new(BODY_BUDGET_BYTES) }
    }

    async fn answer(&self, head: &Head<'_>, payload: web::Payload, trace: &mut Trace) -> Result<Reply, Problem> {
        let declared = head.one("content-length", Code::RequestInvalid)?.and_then(|length| length.parse().ok());
        let pipeline = &self.service.pipeline;
        let mut reader = Reader::new(payload, declared, self.service.settings.max_body_bytes, &self.body_budget);
        if declared.is_none_or(|declared| declared > body::SMALL_BYTES)
            && let Err(stranger) = pipeline.check_credentials(head).await
        {
            reader.discard().await;
            return Err(stranger);
        }
        // A body that cannot be read still goes down the pipeline, since its key may have a record or an attempt.
        if head.all("content-encoding").any(|coding| !coding.eq_ignore_ascii_case(b"identity")) {
            reader.discard().await;
            let refusal = Problem::new(Code::MediaTypeUnsupported, "Send the body without a Content-Encoding.");
            return pipeline.handle(head, &body::unreadable(refusal), trace).await;
        }
        match reader.read().await {
            Ok(body) => {
                let answer = pipeline.handle(head, &body, trace).await;
                // The limit may have been higher when this key was recorded, and the same bytes must still replay.
                if trace.key_is_known
                    && answer.is_err()
                    && let Some(whole) = reader.finish().await
                {
                    return pipeline.handle(head, &whole, trace).await;
                }
                answer
            }
            Err(ReadError::NoMemory) => Err(Problem::unavailable("too many large bodies are in memory")),
            Err(ReadError::Incomplete(refusal)) => match pipeline.handle(head, &body::unreadable(refusal), trace).await
            {
                // The whole body may well be the recorded one, so there is nothing for the client to correct.
                Err(problem) if trace.key_is_known && problem.code == Code::RequestInvalid => Err(Problem::new(
                    Code::Unavailable,
                    "The body did not arrive whole. An earlier request with this key stands. Retry with the same key.",
                )),
                answer => answer,
            },
        }
    }
}

pub async fn handle(request: HttpRequest, payload: web::Payload, public: web::Data<Public>) -> HttpResponse {
    let (started, head, mut trace) = (Instant::now(), super::head(&request), Trace::default());
    let answer = public.answer(&head, payload, &mut trace).await;
    let verdict = match &answer {
        Ok(Reply::Executed(_)) => "executed",
        Ok(Reply::Replayed(_)) => "replayed",
        Ok(Reply::NotExecuted(_)) => "not-executed",
        Ok(Reply::Ticket(_)) => "ticket",
        Err(problem) => problem.code.name(),
    };
    public.service.metrics.count_answer(&trace, verdict, started.elapsed());

    let traceparent =
        head.all("traceparent").next().filter(|value| is_traceparent(value)).and_then(|it| str::from_utf8(it).ok());
    let is_logged = answer.is_err() || traceparent.is_some() || tracing::enabled!(tracing::Level::DEBUG);
    let request_id = if is_logged { response::new_request_id() } else { String::new() };
    if is_logged {
        let (operation, release) = (trace.operation.as_deref(), trace.release.as_ref().map(tracing::field::display));
        let took_ms = started.elapsed().as_micros() as f64 / 1000.0;
        match answer.as_ref().err().and_then(|problem| problem.cause.as_deref()) {
            Some(cause) => {
                tracing::warn!(request_id, traceparent, operation, release, verdict, took_ms, cause, "request")
            }
            None => tracing::info!(request_id, traceparent, operation, release, verdict, took_ms, "request"),
        }
    }
    match answer {
        Ok(Reply::Executed(outcome) | Reply::NotExecuted(outcome)) => response::of_outcome(outcome, false),
        Ok(Reply::Replayed(outcome)) => response::of_outcome(outcome, true),
        Ok(Reply::Ticket(ticket)) => HttpResponse::Accepted()
            .insert_header(("canonhost-ticket", ticket.token))
            .content_type("application/json")
            .body(ticket.body),
        Err(problem) => response::of_problem(&problem, &request_id),
    }
}

fn is_traceparent(value: &[u8]) -> bool {
    value.len() == 55 && value.iter().all(|byte| byte.is_ascii_hexdigit() || *byte == b'-')
}
