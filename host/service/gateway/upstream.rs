//! The service behind the gateway, and the little that a proxy changes in a request to it.

use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use hyper::body::Incoming;
use hyper::header::{HeaderMap, HeaderName, HeaderValue};
use hyper::http::uri::{Authority, Scheme};
use hyper::{Request, Response, Uri};

use crate::delivery::http::{self, Body, Reply, SendError};
use crate::protocol::{Code, Problem};
use crate::service::head::Head;

/// The host has answered `Expect` itself.
const HOP_BY_HOP: [&str; 10] = [
    "connection",
    "expect",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

#[derive(Clone)]
pub struct Upstream {
    scheme: Scheme,
    authority: Authority,
}

/// The reply to a request that an observing gateway has forwarded. Both its client and its record wait for it.
pub type Observed = Shared<BoxFuture<'static, Reply>>;

/// Whether a header goes past a proxy, given the values of `Connection`.
pub fn end_to_end<'a>(connection: impl Iterator<Item = &'a [u8]>) -> impl Fn(&str) -> bool {
    let named: Vec<_> =
        connection.flat_map(|value| value.split(|byte| *byte == b',')).map(<[u8]>::trim_ascii).collect();
    move |name| !HOP_BY_HOP.contains(&name) && !named.iter().any(|hop| hop.eq_ignore_ascii_case(name.as_bytes()))
}

impl Upstream {
    /// Long enough for any long poll, and yet a dead service cannot hold connections for ever.
    pub const MAX_SILENCE: Duration = Duration::from_secs(15 * 60);

    /// `origin` has been checked.
    pub fn new(origin: &str) -> Option<Self> {
        let parts = crate::release::api::origin(origin).ok()?.parse::<Uri>().ok()?.into_parts();
        Some(Self { scheme: parts.scheme?, authority: parts.authority? })
    }

    pub(super) fn url(&self, target: &str) -> hyper::http::Result<Uri> {
        Uri::builder().scheme(self.scheme.clone()).authority(self.authority.clone()).path_and_query(target).build()
    }

    fn request(&self, head: &Head<'_>, body: Body) -> hyper::http::Result<Request<Body>> {
        let is_end_to_end = end_to_end(head.all("connection"));
        let mut headers = HeaderMap::with_capacity(head.headers.len() + 2);
        for &(name, value) in &head.headers {
            let is_for_host =
                name.starts_with("canonhost-") || (name == "authorization" && Head::holds_host_token(value));
            // Were a client able to name these in `Connection`, the service would read another request than the host did.
            let is_framing = name == "host" || name == "content-length";
            if (is_end_to_end(name) || is_framing) && !is_for_host && name != "x-forwarded-for" {
                headers.append(HeaderName::try_from(name)?, HeaderValue::from_bytes(value)?);
            }
        }
        // HTTP/2 clients send each cookie apart, and HTTP/1.1 allows only one line.
        if headers.get_all("cookie").iter().nth(1).is_some() && head.is_http2 {
            headers
                .insert("cookie", HeaderValue::from_bytes(&head.all("cookie").collect::<Vec<_>>().join(&b"; "[..]))?);
        }
        let peer = head.peer.map(|peer| peer.to_canonical().to_string());
        let chain: Vec<_> = head.all("x-forwarded-for").chain(peer.as_deref().map(str::as_bytes)).collect();
        if !chain.is_empty() {
            headers.insert("x-forwarded-for", HeaderValue::from_bytes(&chain.join(&b", "[..]))?);
        }
        headers.entry("x-forwarded-proto").or_insert(HeaderValue::from_static(head.scheme()));
        let mut request = Request::builder().method(head.method).uri(self.url(head.target)?).body(body)?;
        *request.headers_mut() = headers;
        Ok(request)
    }

    /// Sends a request whose body is still arriving. `extra` are the hop-by-hop headers of this hop.
    pub async fn pass_on(
        &self,
        head: &Head<'_>,
        body: Body,
        extra: &[(&'static str, &'static str)],
    ) -> Result<Response<Incoming>, SendError> {
        let mut request = self.request(head, body).map_err(|error| SendError::NotSent(error.to_string()))?;
        request
            .headers_mut()
            .extend(extra.iter().map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value))));
        http::send(request).await
    }

    /// A keyed mutation as the service gets it. Nothing is sent until the future is polled.
    pub fn call(
        &self,
        head: &Head<'_>,
        body: Bytes,
        max_outcome_bytes: usize,
    ) -> Result<BoxFuture<'static, Reply>, Problem> {
        let unsendable =
            |error| Problem::new(Code::RequestInvalid, format!("This request cannot be forwarded: {error}."));
        let length = (!body.is_empty() || head.all("transfer-encoding").next().is_some()).then_some(body.len());
        let mut request = self.request(head, http::whole_body(body)).map_err(unsendable)?;
        // A retry may accept other encodings than the first request did.
        request.headers_mut().remove("accept-encoding");
        if let Some(length) = length {
            request.headers_mut().insert(hyper::header::CONTENT_LENGTH, length.into());
        }
        Ok(http::call(request, max_outcome_bytes).boxed())
    }
}
