//! The rules that an application's middleware reads from the database, so that it needs no host to find a key.

use super::engine::Engine;
use super::error::Result;
use super::ledger::Store;
use super::query::{Priority, queries};

queries! {
    only "postgres/queries/middleware.sql";
    fn set_rules(generation: i64, rules: &str);
}

impl Store {
    /// Those of a later generation stay.
    pub async fn set_middleware_rules(&self, generation: i64, rules: &str) -> Result<()> {
        match &self.engine {
            Engine::Postgres(_) => self.write(Priority::Request, [set_rules(generation, rules)]).await.map(drop),
            Engine::Sqlite(_) => Ok(()),
        }
    }
}
