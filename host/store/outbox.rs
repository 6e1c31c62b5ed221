//! Messages that effects have committed. Each waits in the outbox until its topic has a subscriber, and then
//! becomes one delivery for each.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::sql::{FromRow, Statement, decode, from_columns, query};
use super::{Audit, Dialect, Result, Store};

const QUERIES: &str = include_str!("queries/outbox.sql");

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
    /// One transaction, and its first statement's rows. A queue is mostly empty, and a plan that PostgreSQL kept
    /// from such a time would scan a whole backlog for each batch.
    async fn write_queue<T: FromRow>(&self, statements: impl IntoIterator<Item = Statement>) -> Result<Vec<T>> {
        let setting = (self.dialect == Dialect::Postgres).then(|| query!("plan_afresh"));
        let first = setting.iter().count();
        let results = self.engine.write(setting.into_iter().chain(statements).collect()).await?;
        decode(results.into_iter().flatten().nth(first).unwrap_or_default())
    }

    async fn read_queue<T: FromRow>(&self, statement: Statement) -> Result<Vec<T>> {
        match self.dialect {
            Dialect::Postgres => self.write_queue([statement]).await,
            Dialect::Sqlite => self.read(statement).await,
        }
    }

    pub async fn subscribers(&self) -> Result<Vec<Subscriber>> {
        self.read(query!("subscribers")).await
    }

    /// Says whether the name was free.
    pub async fn add_subscriber(&self, new: &Subscriber, audit: &Audit) -> Result<bool> {
        let add =
            query!("add_subscriber", new.name.as_str(), new.topic.as_str(), new.url.as_str(), new.secret.as_str());
        self.write([add.into_guard(), audit.statement()]).await
    }

    pub async fn rotate_secret(&self, name: &str, secret: &str, overlap: Duration, audit: &Audit) -> Result<bool> {
        self.write([query!("rotate_secret", name, secret, overlap).into_guard(), audit.statement()]).await
    }

    pub async fn remove_subscriber(&self, name: &str, audit: &Audit) -> Result<bool> {
        self.write([
            query!("remove_subscriber", name).into_guard(),
            query!("remove_deliveries", name),
            audit.statement(),
        ])
        .await
    }

    /// Hands up to `most` of a topic's messages to its subscribers, and counts them.
    pub async fn fan_out(&self, topic: &str, most: usize) -> Result<usize> {
        let ids: Vec<i64> = self.read_queue(query!("waiting", topic, most as i64)).await?;
        if !ids.is_empty() {
            let (lock, ids) = (query!("lock_topic", topic).into_guard(), ids.as_slice());
            self.write_queue::<i64>([lock, query!("fan_out", topic, ids), query!("remove_waiting", topic, ids)])
                .await?;
        }
        Ok(ids.len())
    }

    /// A subscriber as it is now, if any of its deliveries is due.
    pub async fn subscriber_with_work(&self, name: &str) -> Result<Option<Subscriber>> {
        Ok(self.read_queue(query!("subscriber_with_work", name)).await?.pop())
    }

    /// Deliveries that are due. No other host takes them during the lease.
    pub async fn take_deliveries(&self, subscriber: &str, most: usize, lease: Duration) -> Result<Vec<Delivery>> {
        self.write_queue([query!("take", subscriber, most as i64, lease)]).await
    }

    pub async fn report_deliveries(&self, delivered: &[i64], failed: Vec<Postponement>) -> Result<()> {
        let postponements = failed.into_iter().map(|failed| query!("postpone", failed.id, failed.delay, failed.error));
        self.write_queue::<i64>(postponements.chain([query!("acknowledge", delivered)])).await.map(drop)
    }

    pub async fn dead_letters(&self, subscriber: &str, most: i64) -> Result<Vec<DeadLetter>> {
        self.read(query!("dead_letters", subscriber, most)).await
    }

    /// Makes one of a subscriber's dead letters due again, or all of them, and counts them.
    pub async fn redeliver(&self, subscriber: &str, message_id: Option<&str>, audit: &Audit) -> Result<usize> {
        let redeliver = query!("redeliver", subscriber, message_id.unwrap_or_default()).into_guard();
        Ok(self.write_returning::<i64>([redeliver, audit.statement()]).await?.len())
    }

    /// The age of the message that is next in line for a subscriber.
    pub async fn outbox_lag_ms(&self, subscriber: &Subscriber) -> Result<i64> {
        let lag =
            self.read_one(query!("oldest_undelivered", subscriber.name.as_str(), subscriber.topic.as_str())).await?;
        Ok(lag.flatten().unwrap_or(0))
    }
}
