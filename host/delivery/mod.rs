//! Outgoing HTTP: calls to providers, and webhooks from the outbox.

pub mod form;
pub mod outbox;
pub mod provider;
pub mod signature;

use std::sync::OnceLock;
use std::time::Duration;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Shorter than any common server's keep-alive. A connection that the server closes just as a call is written
/// would make that call ambiguous.
const MAX_IDLE: Duration = Duration::from_secs(1);

/// Calls go exactly where the operator said, once: no proxy, no redirect and no retry of the library's own.
pub fn client() -> Result<&'static reqwest::Client, String> {
    static CLIENT: OnceLock<Result<reqwest::Client, String>> = OnceLock::new();
    let builder = || {
        reqwest::Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(MAX_IDLE)
            .user_agent(concat!("canonhost/", env!("CARGO_PKG_VERSION")))
    };
    // A machine without certificate authorities can still speak plain HTTP.
    let build = || builder().build().or_else(|_| builder().tls_certs_only([]).build()).map_err(explain);
    CLIENT.get_or_init(build).as_ref().map_err(String::clone)
}

/// An error with its causes, and without the URL, whose path and query come from a request.
pub fn explain(error: reqwest::Error) -> String {
    format!("{:#}", anyhow::Error::from(error.without_url()))
}

/// Reads a body unless it is longer than `limit`.
pub async fn read_body(mut response: reqwest::Response, limit: usize) -> Result<Option<Vec<u8>>, String> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(explain)? {
        if body.len() + chunk.len() > limit {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}

/// Doubles from one second up to `most`, and is spread by half either way so that failures do not retry in step.
fn backoff(tries: i64, most: Duration) -> Duration {
    Duration::from_secs(1 << (tries - 1).clamp(0, 30)).min(most).mul_f64(rand::random_range(0.5..1.5))
}

/// `Retry-After`, as seconds or as a date, up to a day.
fn retry_after(response: &reqwest::Response) -> Option<Duration> {
    let text = response.headers().get("retry-after")?.to_str().ok()?.trim();
    let until_date = || {
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
        jiff::Timestamp::now().duration_until(date).try_into().ok()
    };
    text.parse().ok().map(Duration::from_secs).or_else(until_date).map(|wait| wait.min(Duration::from_secs(86_400)))
}
