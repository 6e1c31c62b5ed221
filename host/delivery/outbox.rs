//! Delivers the outbox. Each subscriber has tasks of its own, so a dead one delays no other.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use super::{http, signature};
use crate::release::Endpoint;
use crate::store::{Delivery, Postponement, Store, StoreError, Subscriber};

const TIMEOUT: Duration = Duration::from_secs(15);
const LEASE: Duration = Duration::from_secs(20);
const MAX_BACKOFF: Duration = Duration::from_secs(3600);

const FAN_OUT_BATCH: usize = 1_000;
const DELIVERY_BATCH: usize = 64;
/// One batch can be sent while another is taken or acknowledged.
const WORKERS_PER_SUBSCRIBER: usize = 3;

const SUBSCRIBER_POLL: Duration = Duration::from_millis(500);
const IDLE_POLL: Duration = Duration::from_millis(200);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Outbox {
    pub store: Arc<Store>,
    pub max_tries: i64,
    pub tasks: TaskTracker,
}

impl Outbox {
    pub async fn run(self, stop: CancellationToken) {
        let mut running: HashMap<String, (Subscriber, DropGuard)> = HashMap::new();
        while !stop.is_cancelled() {
            if let Ok(subscribers) = self.store.subscribers().await {
                running.retain(|_, (known, _)| subscribers.contains(known));
                for subscriber in subscribers {
                    running
                        .entry(subscriber.name.clone())
                        .or_insert_with(|| self.start(subscriber, stop.child_token()));
                }
            }
            stop.run_until_cancelled(tokio::time::sleep(SUBSCRIBER_POLL)).await;
        }
    }

    fn start(&self, subscriber: Subscriber, stop: CancellationToken) -> (Subscriber, DropGuard) {
        for worker in 0..=WORKERS_PER_SUBSCRIBER {
            let (this, subscriber, stop) = (self.clone(), subscriber.clone(), stop.clone());
            self.tasks.spawn(async move {
                while !stop.is_cancelled() {
                    let pause = if worker == 0 {
                        this.fan_out(&subscriber).await
                    } else {
                        this.deliver(&subscriber.name).await
                    };
                    let pause = pause.unwrap_or_else(|error| {
                        tracing::warn!(subscriber = subscriber.name, %error, "the outbox waits for the database");
                        PAUSE_AFTER_FAILURE
                    });
                    if !pause.is_zero() {
                        stop.run_until_cancelled(tokio::time::sleep(pause)).await;
                    }
                }
            });
        }
        (subscriber, stop.drop_guard())
    }

    /// Gives the pause before the next round.
    async fn fan_out(&self, subscriber: &Subscriber) -> Result<Duration, StoreError> {
        let count = self.store.fan_out(&subscriber.topic, FAN_OUT_BATCH).await?;
        Ok(if count == FAN_OUT_BATCH { Duration::ZERO } else { IDLE_POLL / 2 })
    }

    /// Gives the pause before the next round.
    async fn deliver(&self, name: &str) -> Result<Duration, StoreError> {
        // Read for each batch, so that a new secret or URL holds as soon as its command returns.
        let Some(subscriber) = &self.store.subscriber_with_work(name).await? else { return Ok(IDLE_POLL) };
        let deliveries = self.store.take_deliveries(name, DELIVERY_BATCH, LEASE).await?;
        if deliveries.is_empty() {
            return Ok(IDLE_POLL);
        }
        let (mut delivered, mut failed) = (Vec::new(), Vec::new());
        let results = join_all(deliveries.iter().map(|delivery| send(subscriber, delivery))).await;
        for (delivery, result) in deliveries.iter().zip(results) {
            match result {
                Ok(()) => delivered.push(delivery.id),
                Err(Failure { error, retry_after, is_final }) => {
                    let delay = super::backoff(delivery.tries, MAX_BACKOFF).max(retry_after.unwrap_or_default());
                    let delay = (!is_final && delivery.tries < self.max_tries).then_some(delay);
                    failed.push(Postponement { id: delivery.id, delay, error });
                }
            }
        }
        if let Some(first) = failed.first() {
            tracing::warn!(subscriber = subscriber.name, count = failed.len(), error = first.error, "webhooks failed");
        }
        self.store.report_deliveries(&delivered, failed).await?;
        Ok(if delivered.is_empty() { PAUSE_AFTER_FAILURE } else { Duration::ZERO })
    }
}

struct Failure {
    error: String,
    retry_after: Option<Duration>,
    is_final: bool,
}

impl From<String> for Failure {
    fn from(error: String) -> Self {
        Self { error, retry_after: None, is_final: false }
    }
}

async fn send(subscriber: &Subscriber, delivery: &Delivery) -> Result<(), Failure> {
    let timestamp = jiff::Timestamp::now().as_second();
    let secrets = [&subscriber.secret].into_iter().chain(&subscriber.old_secret);
    let signatures =
        secrets.filter_map(|secret| signature::sign(secret, &delivery.message_id, timestamp, &delivery.payload));
    let request = http::own_request("POST", Endpoint::parse(&subscriber.url)?.as_str())
        .header("content-type", "application/json")
        .header("webhook-id", &delivery.message_id)
        .header("webhook-timestamp", timestamp)
        .header("webhook-signature", signatures.collect::<Vec<_>>().join(" "));
    let answer = http::call_within(TIMEOUT, request.body(http::whole_body(delivery.payload.clone())), 64 << 10).await?;
    let (status, retry_after) = (answer.status, answer.retry_after());
    match answer.is_success() {
        true => Ok(()),
        false => {
            Err(Failure { error: format!("the subscriber answered {status}"), retry_after, is_final: status == 410 })
        }
    }
}
