//! Outgoing HTTP: the client, calls to providers, and webhooks from the outbox.

pub mod http;
pub mod outbox;
pub mod provider;
pub mod signature;

use std::time::Duration;

/// Doubles from one second up to `most`, and is spread by half either way so that failures do not retry in step.
fn backoff(tries: i64, most: Duration) -> Duration {
    Duration::from_secs(1 << (tries - 1).clamp(0, 30)).min(most).mul_f64(rand::random_range(0.5..1.5))
}
