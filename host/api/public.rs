//! The listener that clients use. Every path on it belongs to the user's own API.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Instant;

use actix_web::http::header::{HeaderName, HeaderValue};
use actix_web::{HttpRequest, HttpResponse, web};
use futures_util::FutureExt;

use super::body::{self, ReadError, Reader};
use super::body_budget::{BodyBudget, Holder};
use super::{proxy, response};
use crate::protocol::{Code, Problem};
use crate::release::RawBody;
use crate::service::{Head, Relayed, Reply, Service, Trace, Triage, Upstream};

const ANONYMOUS: &str = "A key belongs to its caller, so send this request with valid credentials.";

const PASSED_ON: &str = "passed-on";

/// A verdict, and the response that says it.
type Answered = (&'static str, HttpResponse);

pub struct Public {
    service: Arc<Service>,
    body_budget: BodyBudget,
}

impl Public {
    pub fn new(service: Arc<Service>) -> Self {
        Self { service, body_budget: BodyBudget::default() }
    }

    fn reader(&self, head: &Head<'_>, payload: web::Payload) -> Reader {
        let reservation = self.body_budget.reserve_for(Holder::Address(head.peer));
        Reader::new(payload, declared_bytes(head), self.service.settings.max_body_bytes, reservation)
    }

    fn problem(&self, problem: &Problem, request_id: &str) -> HttpResponse {
        response::of_problem(problem, request_id, self.service.pipeline.api().as_ref().map(|api| &api.settings.errors))
    }

    async fn answer(
        &self,
        request: &HttpRequest,
        head: &Head<'_>,
        payload: web::Payload,
        trace: &mut Trace,
    ) -> Result<Answered, Problem> {
        if head.method == "CONNECT" {
            return Err(Problem::new(Code::MethodUnknown, "This host opens no tunnels."));
        }
        let response = match self.service.pipeline.triage(head) {
            Triage::Handle => return self.protect(head, payload, trace).await,
            Triage::Observe(upstream) => Box::pin(self.observe(request, head, &upstream, payload)).await,
            Triage::PassOn(upstream)
                if head.method == "GET" && head.all("upgrade").any(|it| it.eq_ignore_ascii_case(b"websocket")) =>
            {
                Box::pin(proxy::pass_on_websocket(&upstream, head, proxy::chunks(payload))).await
            }
            Triage::PassOn(upstream) => {
                // HTTP/2 needs no header to announce a body.
                let is_unsized = head.all("transfer-encoding").next().is_some() || (head.is_http2 && !head.is_read());
                let has_body = declared_bytes(head).map_or(is_unsized, |bytes| bytes > 0);
                Box::pin(proxy::pass_on(&upstream, head, has_body.then(|| proxy::chunks(payload)))).await
            }
        };
        Ok((PASSED_ON, response?))
    }

    /// Forwards the request at once. Whatever the host makes of it on the side, its client gets the service's answer.
    async fn observe(
        &self,
        request: &HttpRequest,
        head: &Head<'_>,
        upstream: &Upstream,
        payload: web::Payload,
    ) -> Result<HttpResponse, Problem> {
        let (service, request, mut reader) = (self.service.clone(), request.clone(), self.reader(head, payload));
        let Some(body) = reader.read_if_it_fits().await? else {
            let body = RawBody::unreadable(reader.too_large());
            actix_web::rt::spawn(async move { service.pipeline.observe(&super::head(&request), &body, None).await });
            return proxy::pass_on(upstream, head, Some(reader.into_chunks())).await;
        };
        let observed = upstream.call(head, body.clone(), service.settings.store.max_outcome_bytes)?.shared();
        let for_record = observed.clone();
        actix_web::rt::spawn(async move {
            let _counted_in_budget = reader;
            service.pipeline.observe(&super::head(&request), &RawBody::Whole(body), Some(&for_record)).await;
        });
        let reply = tokio::time::timeout(Upstream::MAX_SILENCE, observed).await.map_err(Problem::unavailable)?;
        proxy::relay(reply.map_err(proxy::unreachable)?)
    }

    async fn protect(&self, head: &Head<'_>, payload: web::Payload, trace: &mut Trace) -> Result<Answered, Problem> {
        let (mut reader, mut whole) = (self.reader(head, payload), None);
        let reply = self.read_and_handle(head, &mut reader, &mut whole, trace).await?;
        let (verdict, action) = (reply.verdict(), reply.middleware_action());
        let mut response = match reply {
            Reply::Executed(outcome) | Reply::NotExecuted(outcome) => response::of_outcome(outcome, false),
            Reply::Replayed(outcome) => response::of_outcome(outcome, true),
            Reply::Ticket(ticket) => {
                let mut response = HttpResponse::Accepted();
                ticket.header.into_iter().for_each(|token| _ = response.insert_header(("canonhost-ticket", token)));
                response.content_type("application/json").body(ticket.body)
            }
            Reply::Unprotected => HttpResponse::NoContent().finish(),
            Reply::Anonymous => {
                self.problem(&Problem::new(Code::Unauthenticated, ANONYMOUS), &response::new_request_id())
            }
            Reply::Relayed(Relayed::Executed(answer) | Relayed::NotExecuted(answer) | Relayed::InDoubt(answer))
            | Reply::CallerRefused(answer) => proxy::relay(answer)?,
            Reply::PassOn(upstream) => {
                let body = whole.ok_or_else(|| Problem::unavailable("api.toml changed while the body was read"))?;
                Box::pin(proxy::pass_on_whole(&upstream, head, body)).await?
            }
        };
        tell_middleware(head, &mut response, action);
        Ok((verdict, response))
    }

    /// `whole` gets the body, if all of it was read.
    async fn read_and_handle(
        &self,
        head: &Head<'_>,
        reader: &mut Reader,
        whole: &mut Option<web::Bytes>,
        trace: &mut Trace,
    ) -> Result<Reply, Problem> {
        let pipeline = &self.service.pipeline;
        if declared_bytes(head).is_none_or(|declared| declared > body::SMALL_BYTES) {
            match Box::pin(pipeline.identify_early(head)).await {
                ControlFlow::Continue(None) => {}
                ControlFlow::Continue(Some(scope)) => {
                    reader.reservation = self.body_budget.reserve_for(Holder::Scope(scope))
                }
                ControlFlow::Break(refusal) => {
                    reader.discard().await;
                    return refusal;
                }
            }
        }
        // A body that cannot be read still goes down the pipeline, since its key may have a record or an attempt.
        match reader.read().await {
            Ok(body) => {
                if let RawBody::Whole(bytes) = &body {
                    *whole = Some(bytes.clone());
                }
                let answer = pipeline.handle(head, &body, trace).await;
                // The limit may have been higher when this key was recorded, and the same bytes must still replay.
                if trace.key_is_known
                    && answer.is_err()
                    && let Some(hashed) = reader.finish().await
                {
                    return Box::pin(pipeline.handle(head, &hashed, trace)).await;
                }
                answer
            }
            Err(ReadError::NoMemory) => Err(Problem::unavailable("too many large bodies are in memory")),
            Err(ReadError::Incomplete(refusal)) => {
                match Box::pin(pipeline.handle(head, &RawBody::unreadable(refusal), trace)).await {
                    // The whole body may well be the recorded one, so there is nothing for the client to correct.
                    Err(problem) if trace.key_is_known && problem.code == Code::RequestInvalid => Err(Problem::new(
                        Code::Unavailable,
                        "The body did not arrive whole. An earlier request with this key stands. Retry with the same key.",
                    )),
                    answer => answer,
                }
            }
        }
    }
}

pub async fn handle(request: HttpRequest, payload: web::Payload, public: web::Data<Public>) -> HttpResponse {
    let (started, head, mut trace) = (Instant::now(), super::head(&request), Trace::default());
    let answer = public.answer(&request, &head, payload, &mut trace).await;
    let verdict = answer.as_ref().map_or_else(|problem| problem.code.name(), |(verdict, _)| *verdict);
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
        Ok((_, response)) => response,
        Err(problem) => {
            let mut response = public.problem(&problem, &request_id);
            tell_middleware(&head, &mut response, "relay");
            response
        }
    }
}

/// It replaces any header of this name that an outcome or an API's error has, so neither can pass for a ticket.
fn tell_middleware(head: &Head<'_>, response: &mut HttpResponse, action: &'static str) {
    if head.is_from_middleware() {
        response.headers_mut().insert(HeaderName::from_static("canonhost-action"), HeaderValue::from_static(action));
    }
}

fn declared_bytes(head: &Head<'_>) -> Option<usize> {
    str::from_utf8(head.all("content-length").next()?).ok()?.trim().parse().ok()
}

fn is_traceparent(value: &[u8]) -> bool {
    value.len() == 55 && value.iter().all(|byte| byte.is_ascii_hexdigit() || *byte == b'-')
}
