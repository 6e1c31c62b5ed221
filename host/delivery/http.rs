//! The HTTP client. A request goes exactly where it is sent, once: no proxy, no redirect, and no retry after a byte of
//! it was written. Its target is not normalized.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::header::{ACCEPT, HeaderMap, HeaderName, USER_AGENT};
use hyper::{Request, Response};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use parking_lot::Mutex;

use crate::protocol::Outcome;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Shorter than any common server's keep-alive. A connection that the server closes just as a call is written
/// would make that call ambiguous.
const MAX_IDLE: Duration = Duration::from_secs(1);

pub type Body = UnsyncBoxBody<Bytes, std::io::Error>;

/// A machine without certificate authorities can still speak plain HTTP.
static TLS: LazyLock<rustls::ClientConfig> = LazyLock::new(|| {
    let mut authorities = rustls::RootCertStore::empty();
    authorities.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    rustls::ClientConfig::builder_with_provider(crate::tls::cryptography().into())
        .with_safe_default_protocol_versions()
        .expect("ring supports the default versions of TLS")
        .with_root_certificates(authorities)
        .with_no_client_auth()
});

thread_local! {
    /// A connection is driven by the runtime that opened it, so sharing one would cost each call two thread switches.
    static CLIENT: Client<HttpsConnector<HttpConnector>, Body> = {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        let builder = HttpsConnectorBuilder::new().with_tls_config(TLS.clone()).https_or_http();
        Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(MAX_IDLE)
            .build(builder.enable_http1().wrap_connector(tcp))
    };
}

#[derive(Debug, Clone, thiserror::Error)]
pub enum SendError {
    /// No byte of the request left this host.
    #[error("{0}")]
    NotSent(String),
    /// The request may have arrived, but no answer did.
    #[error("{0}")]
    Broken(String),
}

/// What came back from one try.
pub type Reply = Result<Answer, SendError>;

#[derive(Clone)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    /// As much as was read.
    pub body: Bytes,
    pub end: BodyEnd,
}

#[derive(Clone)]
pub enum BodyEnd {
    Complete,
    /// The answer is over the limit. Whoever relays it takes the rest of its body from `rest`.
    TooLarge {
        max_bytes: usize,
        rest: Arc<Mutex<Option<Incoming>>>,
    },
    Broken(String),
}

pub fn whole_body(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(|never| match never {}).boxed_unsync()
}

/// Starts a request that the host makes in its own name.
pub fn own_request(method: &str, url: &str) -> hyper::http::request::Builder {
    let agent = concat!("canonhost/", env!("CARGO_PKG_VERSION"));
    Request::builder().method(method).uri(url).header(USER_AGENT, agent).header(ACCEPT, "*/*")
}

/// An error with its causes.
pub fn explain(error: impl Into<anyhow::Error>) -> String {
    format!("{:#}", error.into())
}

/// Waits for the answer's head, for as long as the server takes.
pub async fn send(request: Request<Body>) -> Result<Response<Incoming>, SendError> {
    CLIENT.with(|client| client.request(request)).await.map_err(|error| {
        match error.is_connect() || was_never_started(&error) {
            true => SendError::NotSent(explain(error)),
            false => SendError::Broken(explain(error)),
        }
    })
}

/// A server that is shutting down can close a new connection before the request is written to it. Over HTTP/1, hyper
/// calls a request canceled only if it had not begun to write it.
fn was_never_started(error: &hyper_util::client::legacy::Error) -> bool {
    std::error::Error::source(error).and_then(|cause| cause.downcast_ref()).is_some_and(hyper::Error::is_canceled)
}

/// Also reads the answer, up to `max_bytes` of headers and body.
pub async fn call(request: Request<Body>, max_bytes: usize) -> Reply {
    let (head, mut rest) = send(request).await?.into_parts();
    let header_bytes: usize = head.headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum();
    let mut body = BytesMut::new();
    let end = loop {
        if header_bytes + body.len() > max_bytes {
            break BodyEnd::TooLarge { max_bytes, rest: Arc::new(Mutex::new(Some(rest))) };
        }
        match rest.frame().await {
            Some(Ok(frame)) => body.extend_from_slice(frame.data_ref().map_or(&[], |data| data)),
            Some(Err(error)) => break BodyEnd::Broken(explain(error)),
            None => break BodyEnd::Complete,
        }
    };
    Ok(Answer { status: head.status.as_u16(), headers: head.headers, body: body.freeze(), end })
}

/// For a call whose failure only needs reporting.
pub async fn call_within(
    timeout: Duration,
    request: hyper::http::Result<Request<Body>>,
    max_bytes: usize,
) -> Result<Answer, String> {
    let late = |_| format!("no answer came within {}", humantime::format_duration(timeout));
    tokio::time::timeout(timeout, call(request.map_err(explain)?, max_bytes)).await.map_err(late)?.map_err(explain)
}

impl Answer {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    pub fn whole_body(&self) -> Result<&Bytes, String> {
        match &self.end {
            BodyEnd::Complete => Ok(&self.body),
            BodyEnd::TooLarge { max_bytes, .. } => {
                Err(format!("the answer, a {}, has more than {max_bytes} bytes", self.status))
            }
            BodyEnd::Broken(cause) => Err(cause.clone()),
        }
    }

    /// The answer as a record keeps it.
    pub fn outcome(&self) -> Result<Outcome, String> {
        let joined = |name: &HeaderName| {
            let values = self.headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
            (name.to_string(), values.collect::<Vec<_>>().join(", "))
        };
        let (body, mut headers) = (self.whole_body()?, self.headers.keys().map(joined).collect::<BTreeMap<_, _>>());
        // Otherwise the body would be replayed as JSON.
        if !body.is_empty() {
            headers.entry("content-type".into()).or_insert_with(|| "application/octet-stream".into());
        }
        Outcome::new(self.status.into(), headers, body.clone())
    }

    /// `Retry-After`, as seconds or as a date, up to a day.
    pub fn retry_after(&self) -> Option<Duration> {
        let text = self.header("retry-after")?.trim();
        let until_date = || {
            let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
            jiff::Timestamp::now().duration_until(date).try_into().ok()
        };
        text.parse().ok().map(Duration::from_secs).or_else(until_date).map(|wait| wait.min(Duration::from_secs(86_400)))
    }
}
