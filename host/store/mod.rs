//! The database. This is the only code that knows SQL: one interface, [`Store`], over two engines.
//!
//! What is the same on both is written once, in `queries/`. An engine supplies only the running of a statement,
//! and the two paths that every request takes: the attempt and the look-up.

mod attempt;
mod audit;
mod calls;
mod catalogue;
mod import;
mod lanes;
mod outbox;
mod postgres;
mod records;
mod sql;
mod sqlite;
mod tokens;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;

pub use self::attempt::{Attempt, Attempted, Entry, Program, Work};
pub use self::audit::{Audit, AuditEntry};
pub use self::calls::StoredCall;
pub use self::catalogue::{CatalogueChange, PluginInfo, StoredListing};
pub use self::import::{ImportRow, MAX_IMPORT_BATCH};
pub use self::outbox::{DeadLetter, Delivery, Postponement, Subscriber};
pub use self::records::{Pinned, Reconciliation, RecordFilter, RecordSummary};
use self::sql::{Row, Statement};
pub use self::tokens::{Token, TokenRole};
use crate::protocol::{Problem, Record, RecordKey};
pub use crate::sql::{self as statements, Dialect};

#[derive(Debug, Clone, clap::Args)]
#[group(id = "store")]
pub struct Settings {
    /// How many effects may run at once on PostgreSQL; the host opens up to 8 connections more
    #[arg(long, env = "CANONHOST_CONNECTIONS", default_value_t = 24, value_parser = clap::value_parser!(u16).range(2..))]
    pub connections: u16,
    /// How long an effect may take
    #[arg(long, env = "CANONHOST_EFFECT_TIMEOUT", default_value = "30s", value_parser = humantime::parse_duration)]
    pub effect_timeout: Duration,
    /// The largest outcome, in bytes
    #[arg(long, env = "CANONHOST_MAX_OUTCOME_BYTES", default_value_t = 1 << 20)]
    pub max_outcome_bytes: usize,
}

/// The database could not be asked, or did not answer. What was being written may or may not have committed.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct StoreError(String);

impl StoreError {
    fn new(cause: impl ToString) -> Self {
        Self(cause.to_string())
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        Self::unavailable(error)
    }
}

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

/// What the database says about a key, and the generation of its catalogue at that moment.
#[derive(Debug)]
pub struct Sighting {
    pub generation: i64,
    pub record: Option<Record>,
}

#[async_trait]
trait Engine: Send + Sync {
    async fn read(&self, statement: Statement) -> Result<Vec<Row>>;

    /// Runs the statements in one durable transaction, and gives each one's rows. If a guard among them returns no
    /// row, the transaction rolls back and the answer is `None`.
    async fn write(&self, statements: Vec<Statement>) -> Result<Option<Vec<Vec<Row>>>>;

    /// For each key a row of the generation and then the record's columns, which are null if there is none.
    async fn look_up(&self, keys: Vec<RecordKey>) -> Result<Vec<Row>>;

    /// Runs the attempts in one transaction, and answers once it is durable.
    async fn attempt(&self, batch: Vec<Arc<Attempt>>) -> Result<Vec<attempt::Answer>>;

    /// Says why an effect cannot run here, if it cannot.
    async fn prepare(&self, program: Arc<Program>) -> Result<Result<(), String>>;

    async fn script(&self, sql: String) -> Result<()>;

    /// Closes idle connections, some of which may belong to threads that have stopped.
    fn close_idle(&self) {}

    /// Connections that are in use, and that are open.
    fn connections(&self) -> (usize, usize);
}

pub struct Store {
    engine: Arc<dyn Engine>,
    lanes: lanes::Lanes,
    slow_counts: parking_lot::Mutex<HashMap<(String, semver::Version), (Pinned, Instant)>>,
    pub dialect: Dialect,
    pub settings: Settings,
}

impl Store {
    /// Connects, and brings the host's own tables up to date.
    pub async fn open(url: &str, settings: &Settings) -> Result<Self> {
        let (engine, dialect): (Arc<dyn Engine>, _) = match url.split_once("://") {
            Some(("sqlite", path)) => (Arc::new(sqlite::Sqlite::open(path, settings).await?), Dialect::Sqlite),
            Some(("postgres" | "postgresql", _)) => {
                (Arc::new(postgres::Postgres::open(url, settings).await?), Dialect::Postgres)
            }
            _ => return Err(StoreError::new("the database URL must be sqlite://PATH or postgres://…")),
        };
        Ok(Self {
            lanes: lanes::Lanes::new(&engine, dialect, settings),
            engine,
            dialect,
            slow_counts: Default::default(),
            settings: settings.clone(),
        })
    }

    /// Runs a user's own set-up SQL.
    pub async fn run_script(&self, sql: String) -> Result<()> {
        self.engine.script(sql).await
    }

    pub async fn prepare(&self, program: Arc<Program>) -> Result<Result<(), String>> {
        self.engine.prepare(program).await
    }

    /// Connections that are in use, and that are open.
    pub fn connections(&self) -> (usize, usize) {
        self.engine.connections()
    }

    async fn read<T: sql::FromRow>(&self, statement: Statement) -> Result<Vec<T>> {
        sql::decode(self.engine.read(statement).await?)
    }

    async fn read_one<T: sql::FromRow>(&self, statement: Statement) -> Result<Option<T>> {
        Ok(self.read(statement).await?.pop())
    }

    /// Whether the transaction committed, which it does unless a guard stops it.
    async fn write(&self, statements: impl Into<Vec<Statement>>) -> Result<bool> {
        Ok(self.engine.write(statements.into()).await?.is_some())
    }

    /// The rows that the first statement returns.
    async fn write_returning<T: sql::FromRow>(&self, statements: impl Into<Vec<Statement>>) -> Result<Vec<T>> {
        let results = self.engine.write(statements.into()).await?;
        sql::decode(results.into_iter().flatten().next().unwrap_or_default())
    }
}

/// The migrations that a database still needs, each with its number.
fn pending_migrations(all: &'static [&'static str], applied: i64) -> Result<impl Iterator<Item = (i64, &'static str)>> {
    if applied > all.len() as i64 {
        let known = all.len();
        return Err(StoreError::new(format!(
            "a newer canonhost wrote this database: its format is {applied}, not {known}"
        )));
    }
    Ok((1..).zip(all.iter().copied()).filter(move |(number, _)| *number > applied))
}
