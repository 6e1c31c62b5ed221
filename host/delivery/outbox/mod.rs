//! Delivers the outbox. A host has two loops, however many subscribers there are: one looks for work and hands new
//! messages out, and the other sends them. Each of their statements serves all subscribers at once.

mod allowances;
mod sender;
mod webhook;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use self::sender::Sender;
use crate::store::{Store, StoreError};

const POLL: Duration = Duration::from_millis(200);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

/// One transaction makes about this many deliveries, in equal shares for the subscribers that have messages waiting.
const FAN_OUT_DELIVERIES: usize = 4_000;
const MIN_FAN_OUT_MESSAGES: usize = 10;
const MAX_FAN_OUT_MESSAGES: usize = 1_000;

/// The names of subscribers that have deliveries due.
type Due = Vec<String>;

pub struct Outbox {
    pub store: Arc<Store>,
    pub max_tries: i64,
}

impl Outbox {
    /// Once stopped, it still waits for the calls that are in flight, and stores their results.
    pub async fn run(self, stop: CancellationToken) {
        let (due, receiver) = mpsc::channel(2);
        tokio::join!(self.watch(due, &stop), Sender::new(&self.store, self.max_tries, receiver, &stop).run());
    }

    async fn watch(&self, due: mpsc::Sender<Due>, stop: &CancellationToken) {
        while !stop.is_cancelled() {
            match self.find_work(&due).await {
                Ok(true) => {}
                Ok(false) => _ = stop.run_until_cancelled(tokio::time::sleep(POLL)).await,
                Err(error) => wait_for_database(&error, stop).await,
            }
        }
    }

    /// Says whether more messages may be waiting already.
    async fn find_work(&self, due: &mpsc::Sender<Due>) -> Result<bool, StoreError> {
        let backlogs = self.store.outbox_backlogs().await?;
        _ = due.send(backlogs.iter().filter(|it| it.has_due).map(|it| it.subscriber.clone()).collect()).await;

        let waiting = || backlogs.iter().filter(|it| it.has_waiting);
        let Some(share) = FAN_OUT_DELIVERIES.checked_div(waiting().count()) else { return Ok(false) };
        let limit = share.clamp(MIN_FAN_OUT_MESSAGES, MAX_FAN_OUT_MESSAGES);
        let topics: BTreeSet<_> = waiting().map(|it| it.topic.as_str()).collect();
        let fan_out = self.store.fan_out(&topics, limit).await?;
        _ = due.send(fan_out.subscribers).await;
        Ok(fan_out.reached_a_limit)
    }
}

async fn wait_for_database(error: &StoreError, stop: &CancellationToken) {
    tracing::warn!(%error, "the outbox waits for the database");
    stop.run_until_cancelled(tokio::time::sleep(PAUSE_AFTER_FAILURE)).await;
}
