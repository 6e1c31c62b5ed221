//! Streams requests to the service and its answers back.

use std::io;

use actix_web::body::{BodyStream, SizedStream};
use actix_web::http::StatusCode;
use actix_web::web::{Bytes, Payload};
use actix_web::{HttpResponse, HttpResponseBuilder};
use futures_util::stream::{self, LocalBoxStream};
use futures_util::{Stream, StreamExt, TryStreamExt};
use http_body_util::{BodyExt, StreamBody};
use hyper::HeaderMap;
use hyper::body::{Frame, Incoming};
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc;

use crate::protocol::{Code, Problem};
use crate::service::{Answer, BodyEnd, Head, OutgoingBody, SendError, Upstream, end_to_end, whole_body};

pub type Chunks = LocalBoxStream<'static, io::Result<Bytes>>;

pub fn chunks(payload: Payload) -> Chunks {
    payload.map_err(|error| io::Error::other(error.to_string())).boxed_local()
}

pub fn unreachable(error: SendError) -> Problem {
    let detail = match error {
        SendError::NotSent(_) => "The service cannot be reached, and did not get this request.",
        SendError::Broken(_) => "The service did not answer. It may or may not have carried this request out.",
    };
    Problem::new(Code::Unavailable, detail).because(error)
}

/// Ends a stream with an error once it has been silent for too long.
fn until_silent(chunks: impl Stream<Item = io::Result<Bytes>> + Unpin) -> impl Stream<Item = io::Result<Bytes>> {
    stream::unfold(Some(chunks), async |chunks| {
        let mut chunks = chunks?;
        match tokio::time::timeout(Upstream::MAX_SILENCE, chunks.next()).await {
            Ok(chunk) => Some((chunk?, Some(chunks))),
            Err(_) => Some((Err(io::ErrorKind::TimedOut.into()), None)),
        }
    })
}

/// `body` is absent if the request has none.
pub async fn pass_on(upstream: &Upstream, head: &Head<'_>, body: Option<Chunks>) -> Result<HttpResponse, Problem> {
    let silent = |_| SendError::Broken("the service is silent".into());
    let sent = match body {
        None => {
            let send =
                async || tokio::time::timeout(Upstream::MAX_SILENCE, upstream.pass_on(head, whole_body(""), &[])).await;
            match send().await {
                // The service may have closed an idle connection just as it was used.
                Ok(Err(SendError::Broken(_))) if head.is_read() => send().await,
                sent => sent,
            }
            .map_err(silent)
        }
        Some(chunks) => {
            let (body, uploading) = upload(chunks);
            let is_chunked = head.all("content-length").next().is_none();
            let framing: &[_] = if is_chunked { &[("transfer-encoding", "chunked")] } else { &[] };
            let silence = async {
                _ = uploading.await;
                tokio::time::timeout(Upstream::MAX_SILENCE, std::future::pending()).await
            };
            tokio::select! {
                sent = upstream.pass_on(head, body, framing) => Ok(sent),
                elapsed = silence => elapsed.map_err(silent),
            }
        }
    };
    Ok(stream_back(sent.flatten().map_err(unreachable)?))
}

pub async fn pass_on_whole(upstream: &Upstream, head: &Head<'_>, body: Bytes) -> Result<HttpResponse, Problem> {
    pass_on(upstream, head, (!body.is_empty()).then(|| stream::iter([Ok(body)]).boxed_local())).await
}

/// A request's payload cannot leave its thread, so a task there hands it over, as fast as the service takes it.
fn upload(chunks: Chunks) -> (OutgoingBody, tokio::task::JoinHandle<()>) {
    let (sender, mut receiver) = mpsc::channel(1);
    let uploading = actix_web::rt::spawn(async move {
        let mut chunks = std::pin::pin!(until_silent(chunks));
        loop {
            let chunk = chunks.next().await;
            let is_last = !matches!(chunk, Some(Ok(_)));
            if sender.send(chunk).await.is_err() || is_last {
                break;
            }
        }
    });
    // The end is sent as a message, so that a task that is cut short cannot pass for the end of a whole body.
    let cut_short = || Some(Err(io::ErrorKind::UnexpectedEof.into()));
    let mut has_ended = false;
    let frames = stream::poll_fn(move |context| {
        if has_ended {
            return None.into();
        }
        let chunk = std::task::ready!(receiver.poll_recv(context)).unwrap_or_else(cut_short);
        has_ended = !matches!(chunk, Some(Ok(_)));
        chunk.into()
    });
    (StreamBody::new(frames.map_ok(Frame::data)).boxed_unsync(), uploading)
}

/// Joins a client's WebSocket to the service's, if the service accepts it.
pub async fn pass_on_websocket(
    upstream: &Upstream,
    head: &Head<'_>,
    mut from_client: Chunks,
) -> Result<HttpResponse, Problem> {
    let upgrade = [("connection", "upgrade"), ("upgrade", "websocket")];
    let mut response = upstream.pass_on(head, whole_body(""), &upgrade).await.map_err(unreachable)?;
    if response.status() != hyper::StatusCode::SWITCHING_PROTOCOLS {
        let mut refusal = stream_back(response);
        refusal.head_mut().set_connection_type(actix_web::http::ConnectionType::Close);
        return Ok(refusal);
    }
    let socket = hyper::upgrade::on(&mut response).await.map_err(Problem::unavailable)?;
    let (from_service, mut to_service) = tokio::io::split(hyper_util::rt::TokioIo::new(socket));
    actix_web::rt::spawn(async move {
        while let Some(Ok(chunk)) = from_client.next().await
            && to_service.write_all(&chunk).await.is_ok()
            && to_service.flush().await.is_ok()
        {}
        _ = to_service.shutdown().await;
    });
    let mut switching = start_response(response.status().as_u16(), response.headers());
    Ok(switching.upgrade("websocket").body(BodyStream::new(tokio_util::io::ReaderStream::new(from_service))))
}

fn start_response(status: u16, headers: &HeaderMap) -> HttpResponseBuilder {
    let mut response = HttpResponse::build(StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY));
    let is_end_to_end = end_to_end(headers.get_all("connection").iter().map(|value| value.as_bytes()));
    for (name, value) in headers.iter().filter(|(name, _)| is_end_to_end(name.as_str())) {
        response.append_header((name.as_str(), value.as_bytes()));
    }
    response
}

fn stream_back(response: hyper::Response<Incoming>) -> HttpResponse {
    let (head, rest) = response.into_parts();
    with_streamed_body(head.status.as_u16(), &head.headers, Bytes::new(), rest)
}

fn with_streamed_body(status: u16, headers: &HeaderMap, start: Bytes, rest: Incoming) -> HttpResponse {
    let mut response = start_response(status, headers);
    if status == 204 || status == 304 {
        return response.body(actix_web::body::None::new());
    }
    let body = stream::iter([Ok(start)]).chain(until_silent(rest.into_data_stream().map_err(io::Error::other)));
    let length = headers.get("content-length").filter(|_| !headers.contains_key("transfer-encoding"));
    match length.and_then(|length| length.to_str().ok()?.parse().ok()) {
        Some(length) => response.body(SizedStream::new(length, body)),
        None => response.body(BodyStream::new(body)),
    }
}

/// An answer that the host has read, wholly or in part.
pub fn relay(Answer { status, headers, body, end }: Answer) -> Result<HttpResponse, Problem> {
    match end {
        BodyEnd::Complete => Ok(start_response(status, &headers).body(body)),
        BodyEnd::TooLarge { rest, .. } => {
            let rest = rest.lock().take().ok_or_else(|| Problem::unavailable("the answer has been relayed already"))?;
            Ok(with_streamed_body(status, &headers, body, rest))
        }
        BodyEnd::Broken(cause) => Err(unreachable(SendError::Broken(cause))),
    }
}
