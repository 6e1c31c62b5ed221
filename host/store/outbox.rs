//! Messages that effects have committed. Each waits in the outbox until its topic has a subscriber, and then
//! becomes one delivery for each.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::audit::Audit;
use super::error::Result;
use super::ledger::Store;
use super::query::{Columns, FromRow, Json, Priority, from_columns, milliseconds, queries};
use crate::sql::Dialect;

/// Subscribers share transactions, so each one's part ends with the payload that reaches this total.
pub const OUTBOX_BATCH_BYTES: usize = 4 << 20;

queries! {
    "outbox";
    fn subscribers() -> Subscriber;
    fn add_subscriber(name: &str, topic: &str, url: &str, secret: &str);
    fn rotate_secret(name: &str, secret: &str, overlap: Duration);
    fn remove_subscriber(name: &str);
    fn remove_deliveries(subscriber: &str);
    fn backlogs() -> Backlog;
    fn fan_out(topics: Json<&BTreeSet<&str>>, limit: i64, bytes: i64) -> (String, i64);
    fn take(limits: Json<&BTreeMap<String, usize>>, lease: Duration, largest_limit: i64, bytes: i64) -> Delivery;
    fn acknowledge(delivery_ids: &[i64]);
    fn postpone(postponements: Json<Vec<PostponementRow<'_>>>);
    fn dead_letters(subscriber: &str, limit: i64) -> DeadLetter;
    fn redeliver(subscriber: &str, message_id_or_empty: &str);
    fn oldest_undelivered(subscriber: &str, topic: &str) -> Option<i64>;
}

queries! {
    only "sqlite/queries/outbox.sql";
    fn remove_handed_out(topics: Json<&BTreeSet<&str>>, limit: i64, bytes: i64);
}

pub struct Subscriber {
    pub name: String,
    pub topic: String,
    pub url: String,
    pub secret: String,
}
from_columns!(Subscriber { name, topic, url, secret });

/// The work that a subscriber has.
pub struct Backlog {
    pub subscriber: String,
    pub topic: String,
    /// Its topic has messages that have not been handed out.
    pub has_waiting: bool,
    pub has_due: bool,
}
from_columns!(Backlog { subscriber, topic, has_waiting, has_due });

pub struct FanOut {
    /// Those that got deliveries.
    pub subscribers: Vec<String>,
    pub reached_a_limit: bool,
}

/// It carries its subscriber's URL and secrets, so that new ones hold as soon as their command returns.
pub struct Delivery {
    pub id: i64,
    pub message_id: String,
    /// Counting this one.
    pub tries: i64,
    pub payload: String,
    pub subscriber: String,
    pub url: String,
    pub secret: String,
    /// Still signs, for a while after a rotation.
    pub old_secret: Option<String>,
}

impl FromRow for Delivery {
    fn from_row(row: &mut impl Columns) -> Result<Self> {
        // SQLite lets an application store text that is not UTF-8. An error here would stop every subscriber's webhooks.
        let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
        Ok(Self {
            id: row.read()?,
            message_id: text(row.read()?),
            tries: row.read()?,
            payload: text(row.read()?),
            subscriber: row.read()?,
            url: row.read()?,
            secret: row.read()?,
            old_secret: row.read()?,
        })
    }
}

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
    /// Which try failed.
    pub tries: i64,
    pub delay: Option<Duration>,
    pub error: String,
}

/// The id, the try, the delay in milliseconds and the error.
type PostponementRow<'a> = (i64, i64, Option<i64>, &'a str);

#[derive(Default)]
pub struct DeliveryResults {
    pub delivered: Vec<i64>,
    pub failed: Vec<Postponement>,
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

    /// Those of the subscribers that have work.
    pub async fn outbox_backlogs(&self) -> Result<Vec<Backlog>> {
        self.read(backlogs()).await
    }

    /// Hands up to `limit` of each topic's messages to its subscribers.
    pub async fn fan_out(&self, topics: &BTreeSet<&str>, limit: usize) -> Result<FanOut> {
        let (limit, max_bytes) = (limit as i64, OUTBOX_BATCH_BYTES as i64);
        // Only PostgreSQL can delete and insert in one statement.
        let removal = (self.dialect() == Dialect::Sqlite).then(|| remove_handed_out(Json(topics), limit, max_bytes));
        let deliveries = self.write_returning(fan_out(Json(topics), limit, max_bytes), removal.into_iter().collect());
        let mut totals: BTreeMap<String, (i64, i64)> = BTreeMap::new();
        for (subscriber, size) in deliveries.await? {
            let (count, bytes) = totals.entry(subscriber).or_default();
            (*count, *bytes) = (*count + 1, *bytes + size);
        }
        let reached_a_limit = totals.values().any(|(count, bytes)| *count >= limit || *bytes >= max_bytes);
        Ok(FanOut { subscribers: totals.into_keys().collect(), reached_a_limit })
    }

    /// Stores the results, and takes up to so many due deliveries of each subscriber. No other host takes those during
    /// the lease.
    pub async fn exchange_deliveries(
        &self,
        results: &DeliveryResults,
        limits: &BTreeMap<String, usize>,
        lease: Duration,
    ) -> Result<Vec<Delivery>> {
        let mut reports = Vec::new();
        if !results.delivered.is_empty() {
            reports.push(acknowledge(&results.delivered));
        }
        if !results.failed.is_empty() {
            let rows = results.failed.iter().map(|it| (it.id, it.tries, it.delay.map(milliseconds), it.error.as_str()));
            reports.push(postpone(Json(rows.collect())));
        }
        match limits.values().max() {
            Some(largest) => {
                self.write_returning(take(Json(limits), lease, *largest as i64, OUTBOX_BATCH_BYTES as i64), reports)
                    .await
            }
            None => self.write(Priority::Background, reports).await.map(|_| Vec::new()),
        }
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
