//! What an observing gateway would have answered, counted by route, verdict and reason.

use serde::{Deserialize, Serialize};

use super::error::Result;
use super::ledger::Store;
use super::query::{Priority, from_columns, queries};

queries! {
    "observations";
    fn add(route: &str, verdict: &str, reason: &str, count: i64);
    fn list() -> Observation;
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Observation {
    pub route: String,
    /// `executed`, `replayed`, `not-executed`, `in-doubt`, or a problem's code.
    pub verdict: String,
    pub reason: String,
    pub count: i64,
    pub last_at_ms: i64,
}
from_columns!(Observation { route, verdict, reason, count, last_at_ms });

impl Store {
    /// Each count is for a route, a verdict and a reason. Hosts must give them in one order, or two could deadlock.
    pub async fn add_observations(&self, counts: &[([&str; 3], i64)]) -> Result<()> {
        let queries: Vec<_> =
            counts.iter().map(|&([route, verdict, reason], count)| add(route, verdict, reason, count)).collect();
        self.write(Priority::Background, queries).await.map(drop)
    }

    pub async fn observations(&self) -> Result<Vec<Observation>> {
        self.read(list()).await
    }
}
