//! The hosts that share a database, as each last reported itself.

use std::time::Duration;

use super::engine::Engine;
use super::error::Result;
use super::ledger::Store;
use super::query::{Columns, FromRow, Json, Priority, from_json, queries};

queries! {
    "hosts";
    fn heartbeat(id: &str, generation: i64, format: i64, hash_keys: Json<&[String]>, unloaded: Json<&[String]>);
    fn forget(id: &str);
    fn live(within: Duration) -> HostStatus;
}

pub struct HostStatus {
    pub id: String,
    /// Of the catalog that it has loaded.
    pub generation: i64,
    /// The ledger format that it writes.
    pub format: i64,
    /// The ids of its hash keys.
    pub hash_keys: Vec<String>,
    /// Each as its operation and version.
    pub unloaded_releases: Vec<String>,
}

impl FromRow for HostStatus {
    fn from_row(row: &mut impl Columns) -> Result<Self> {
        Ok(Self {
            id: row.read()?,
            generation: row.read()?,
            format: row.read()?,
            hash_keys: from_json(&row.read::<String>()?)?,
            unloaded_releases: from_json(&row.read::<String>()?)?,
        })
    }
}

impl Store {
    pub async fn heartbeat(&self, status: &HostStatus) -> Result<()> {
        let HostStatus { id, generation, format, hash_keys, unloaded_releases } = status;
        let heartbeat = heartbeat(id, *generation, *format, Json(hash_keys), Json(unloaded_releases));
        self.write(Priority::Background, [heartbeat]).await?;
        match &self.engine {
            // So that all but the newest records go on replaying if the standby goes away.
            Engine::Postgres(postgres) => postgres.advance_replication_horizon().await,
            Engine::Sqlite(_) => Ok(()),
        }
    }

    /// Removes this host, and any that have been silent for a day.
    pub async fn forget_host(&self, id: &str) -> Result<()> {
        self.write(Priority::Background, [forget(id)]).await.map(drop)
    }

    pub async fn hosts_seen_within(&self, period: Duration) -> Result<Vec<HostStatus>> {
        self.read(live(period)).await
    }
}
