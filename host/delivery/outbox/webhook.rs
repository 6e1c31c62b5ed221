//! One try at a delivery.

use std::time::Duration;

use crate::delivery::{backoff, http, signature};
use crate::release::Endpoint;
use crate::store::{Delivery, Postponement};

pub const TIMEOUT: Duration = Duration::from_secs(15);
const MAX_BACKOFF: Duration = Duration::from_secs(3600);
const MAX_ANSWER_BYTES: usize = 64 << 10;

/// Gives the id of a delivery that has arrived, or else when to try it again.
pub async fn deliver(delivery: Delivery, max_tries: i64) -> Result<i64, Postponement> {
    let Delivery { id, tries, .. } = delivery;
    let (error, retry_after, is_gone) = match call(delivery).await {
        Ok(answer) if answer.is_success() => return Ok(id),
        Ok(answer) => {
            (format!("the subscriber answered {}", answer.status), answer.retry_after(), answer.status == 410)
        }
        Err(error) => (error, None, false),
    };
    let delay = backoff(tries, MAX_BACKOFF).max(retry_after.unwrap_or_default());
    Err(Postponement { id, tries, delay: (!is_gone && tries < max_tries).then_some(delay), error })
}

async fn call(delivery: Delivery) -> Result<http::Answer, String> {
    let Delivery { message_id, payload, url, secret, old_secret, .. } = delivery;
    let timestamp = jiff::Timestamp::now().as_second();
    let secrets = [secret].into_iter().chain(old_secret);
    let signatures = secrets.filter_map(|secret| signature::sign(&secret, &message_id, timestamp, &payload));
    let request = http::own_request("POST", Endpoint::parse(&url)?.as_str())
        .header("content-type", "application/json")
        .header("webhook-id", &message_id)
        .header("webhook-timestamp", timestamp)
        .header("webhook-signature", signatures.collect::<Vec<_>>().join(" "));
    http::call_within(TIMEOUT, request.body(http::whole_body(payload)), MAX_ANSWER_BYTES).await
}
