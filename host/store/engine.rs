//! The two database engines behind one interface.

use std::sync::Arc;

use super::attempt::{Attempt, ImportRow, LookupResult, MemberResult, Settlement};
use super::effect::{ErrorNames, PreparedEffect};
use super::error::{EffectError, Result, StoreError};
use super::postgres::Postgres;
use super::query::{FromRow, Priority, Query};
use super::settings::Settings;
use super::sqlite::Sqlite;
use crate::protocol::RecordKey;
use crate::sql::Dialect;

#[derive(Clone)]
pub enum Engine {
    Postgres(Arc<Postgres>),
    Sqlite(Arc<Sqlite>),
}

/// Makes a call that both engines have.
macro_rules! on_either {
    ($this:expr, $engine:ident => $call:expr) => {
        match $this {
            Engine::Postgres($engine) => $call,
            Engine::Sqlite($engine) => $call,
        }
    };
}

impl Engine {
    pub async fn open(url: &str, settings: &Settings) -> Result<Self> {
        match url.split_once("://") {
            Some(("sqlite", path)) => Ok(Self::Sqlite(Sqlite::open(path, settings).await?.into())),
            Some(("postgres" | "postgresql", _)) => Ok(Self::Postgres(Postgres::open(url, settings).await?.into())),
            _ => Err(StoreError::new("the database URL must be sqlite://PATH or postgres://…")),
        }
    }

    pub fn dialect(&self) -> Dialect {
        match self {
            Self::Postgres(_) => Dialect::Postgres,
            Self::Sqlite(_) => Dialect::Sqlite,
        }
    }

    pub async fn read<T: FromRow>(&self, priority: Priority, query: Query<T>) -> Result<Vec<T>> {
        on_either!(self, engine => engine.read(priority, query).await)
    }

    /// Gives each query's rows, in far fewer round trips than there are queries.
    pub async fn read_each<T: FromRow>(&self, queries: Vec<Query<T>>) -> Result<Vec<Vec<T>>> {
        on_either!(self, engine => engine.read_each(queries).await)
    }

    /// Runs the queries in one durable transaction, and gives the first one's rows. If a required query returns no
    /// row, the transaction rolls back and the answer is `None`.
    pub async fn write<T: FromRow>(
        &self,
        priority: Priority,
        first: Query<T>,
        rest: Vec<Query>,
    ) -> Result<Option<Vec<T>>> {
        on_either!(self, engine => engine.write(priority, first, rest).await)
    }

    /// One result for each key, in order.
    pub async fn look_up(&self, keys: Vec<RecordKey>) -> Result<Vec<Result<LookupResult>>> {
        on_either!(self, engine => engine.look_up(keys).await)
    }

    /// Runs the attempts in one transaction, and answers once it is durable.
    pub async fn attempt(&self, batch: Vec<Arc<Attempt>>) -> Result<Vec<MemberResult>> {
        on_either!(self, engine => engine.attempt(batch).await)
    }

    /// Says for each record whether it was still open. If any was, `then` runs in the same transaction.
    pub async fn settle(&self, batch: Vec<Arc<Settlement>>, then: Vec<Query>) -> Result<Vec<bool>> {
        on_either!(self, engine => engine.settle(batch, then).await)
    }

    /// Inserts the rows whose keys are free, and gives those keys.
    pub async fn import(&self, rows: Arc<[ImportRow]>) -> Result<Vec<RecordKey>> {
        on_either!(self, engine => engine.import(rows).await)
    }

    /// Prepares the effect's statements against the database's tables, and changes nothing.
    pub async fn check_effect(&self, effect: Arc<PreparedEffect>) -> Result<(), EffectError> {
        on_either!(self, engine => engine.check_effect(effect).await)
    }

    pub async fn error_names(&self) -> Result<ErrorNames> {
        on_either!(self, engine => engine.error_names().await)
    }

    pub async fn run_script(&self, sql: String) -> Result<()> {
        on_either!(self, engine => engine.run_script(sql).await)
    }

    /// Connections that are in use, and that are open.
    pub fn connections(&self) -> (usize, usize) {
        on_either!(self, engine => engine.connections())
    }
}
