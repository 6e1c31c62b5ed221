//! Messages that effects have committed. Each waits in the outbox until its topic has a subscriber, and then
//! becomes one delivery for each.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::audit::Audit;
use super::error::Result;
use super::ledger::Store;
use super::query::{Priority, from_columns, queries};

queries! {
    "outbox";
    fn subscribers() -> Subscriber;
    fn add_subscriber(name: &str, topic: &str, url: &str, secret: &str);
    fn rotate_secret(name: &str, secret: &str, overlap: Duration);
    fn remove_subscriber(name: &str);
    fn remove_deliveries(subscriber: &str);
    fn waiting(topic: &str, limit: i64) -> i64;
    fn lock_topic(topic: &str);
    fn fan_out(topic: &str, message_ids: &[i64]);
    fn remove_waiting(topic: &str, message_ids: &[i64]);
    fn subscriber_with_work(name: &str) -> Subscriber;
    fn take(subscriber: &str, limit: i64, lease: Duration) -> Delivery;
    fn acknowledge(delivery_ids: &[i64]);
    fn postpone(delivery_id: i64, delay: Option<Duration>, error: &str);
    fn dead_letters(subscriber: &str, limit: i64) -> DeadLetter;
    fn redeliver(subscriber: &str, message_id_or_empty: &str);
    fn oldest_undelivered(subscriber: &str, topic: &str) -> Option<i64>;
}

#[derive(Debug, Clone, PartialEq)]
pub struct Subscriber {
    pub name: String,
    pub topic: String,
    pub url: String,
    pub secret: String,
    /// Still signs, for a while after a rotation.
    pub old_secret: Option<String>,
}
from_columns!(Subscriber { name, topic, url, secret, old_secret });

pub struct Delivery {
    pub id: i64,
    pub message_id: String,
    /// Counting this one.
    pub tries: i64,
    pub payload: String,
}
from_columns!(Delivery { id, message_id, tries, payload });

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct DeadLetter {
    pub id: i64,
    pub subscriber: String,
    pub message_id: String,
    pub created_at_ms: i64,
    pub tries: i64,
    pub last_error: Option<String>,
}
from_columns!(DeadLetter { id, subscriber, message_id, created_at_ms, tries, last_error });

/// A delivery that failed, and when to try again. With no delay it becomes a dead letter.
pub struct Postponement {
    pub id: i64,
    pub delay: Option<Duration>,
    pub error: String,
}

impl Store {
    pub async fn subscribers(&self) -> Result<Vec<Subscriber>> {
        self.read(subscribers()).await
    }

    /// Says whether the name was free.
    pub async fn add_subscriber(&self, new: &Subscriber, audit: &Audit) -> Result<bool> {
        let add = add_subscriber(&new.name, &new.topic, &new.url, &new.secret);
        self.write(Priority::Background, [add.required(), audit.query()]).await
    }

    pub async fn rotate_secret(&self, name: &str, secret: &str, overlap: Duration, audit: &Audit) -> Result<bool> {
        self.write(Priority::Background, [rotate_secret(name, secret, overlap).required(), audit.query()]).await
    }

    pub async fn remove_subscriber(&self, name: &str, audit: &Audit) -> Result<bool> {
        self.write(Priority::Background, [remove_subscriber(name).required(), remove_deliveries(name), audit.query()])
            .await
    }

    /// Hands up to `limit` of a topic's messages to its subscribers, and counts them.
    pub async fn fan_out(&self, topic: &str, limit: usize) -> Result<usize> {
        let ids: Vec<i64> = self.read(waiting(topic, limit as i64)).await?;
        if !ids.is_empty() {
            let (lock, ids) = (lock_topic(topic).required(), ids.as_slice());
            self.write(Priority::Background, [lock, fan_out(topic, ids), remove_waiting(topic, ids)]).await?;
        }
        Ok(ids.len())
    }

    /// A subscriber as it is now, if any of its deliveries is due.
    pub async fn subscriber_with_work(&self, name: &str) -> Result<Option<Subscriber>> {
        Ok(self.read(subscriber_with_work(name)).await?.pop())
    }

    /// Deliveries that are due. No other host takes them during the lease.
    pub async fn take_deliveries(&self, subscriber: &str, limit: usize, lease: Duration) -> Result<Vec<Delivery>> {
        self.write_returning(take(subscriber, limit as i64, lease), Vec::new()).await
    }

    pub async fn report_deliveries(&self, delivered: &[i64], failed: Vec<Postponement>) -> Result<()> {
        let postponements = failed.into_iter().map(|failed| postpone(failed.id, failed.delay, &failed.error));
        self.write(Priority::Background, postponements.chain([acknowledge(delivered)]).collect::<Vec<_>>())
            .await
            .map(drop)
    }

    pub async fn dead_letters(&self, subscriber: &str, limit: i64) -> Result<Vec<DeadLetter>> {
        self.read(dead_letters(subscriber, limit)).await
    }

    /// Makes one of a subscriber's dead letters due again, or all of them, and counts them.
    pub async fn redeliver(&self, subscriber: &str, message_id: Option<&str>, audit: &Audit) -> Result<usize> {
        let redeliver = redeliver(subscriber, message_id.unwrap_or_default()).required();
        Ok(self.write_returning(redeliver, vec![audit.query()]).await?.len())
    }

    /// The age of the message that is next in line for a subscriber.
    pub async fn outbox_lag_ms(&self, subscriber: &Subscriber) -> Result<i64> {
        let lag = self.read(oldest_undelivered(&subscriber.name, &subscriber.topic)).await?.pop();
        Ok(lag.flatten().unwrap_or(0))
    }
}
