//! The SQLite engine. It has one writer, so every waiting attempt shares its commit.

mod attempt;
mod connection;
mod effect;

use std::sync::Arc;

use rusqlite::{Connection, TransactionBehavior};
use tokio::sync::Mutex;

use self::connection::{connect, connect_as_writer, migrate, run};
use self::effect::Writer;
use super::attempt::{Attempt, ImportRow, LookupResult, MemberResult, Settlement};
use super::effect::{ErrorNames, PreparedEffect};
use super::error::{EffectError, Result, StoreError};
use super::query::{FromRow, Priority, Query, only_row, queries};
use super::settings::Settings;
use crate::protocol::RecordKey;
use crate::sql::{self, Dialect};

queries! {
    only "queries/engine.sql";
    fn look_up(key: &RecordKey) -> LookupResult;
    fn schema_sql() -> String;
    fn error_names() -> String;
    fn empty_log() -> bool;
}

pub struct Sqlite {
    writer: Arc<Mutex<Writer>>,
    request_reader: Arc<Mutex<Connection>>,
    background_reader: Arc<Mutex<Connection>>,
}

/// Waits for its turn at a connection, and then works where blocking is allowed.
async fn with<C: Send + 'static, T: Send + 'static, E: From<StoreError> + Send + 'static>(
    connection: &Arc<Mutex<C>>,
    work: impl FnOnce(&mut C) -> Result<T, E> + Send + 'static,
) -> Result<T, E> {
    let mut connection = connection.clone().lock_owned().await;
    tokio::task::spawn_blocking(move || work(&mut connection)).await.map_err(StoreError::new)?
}

impl Sqlite {
    pub async fn open(path: &str, settings: &Settings) -> Result<Self> {
        let (path, settings) = (path.to_owned(), settings.clone());
        let open = move || {
            let mut connection = connect_as_writer(&path)?;
            migrate(&mut connection)?;
            let reader = || connect(&path).map(|connection| Arc::new(Mutex::new(connection)));
            let writer = Arc::new(Mutex::new(Writer::new(connection, settings)?));
            Ok(Self { writer, request_reader: reader()?, background_reader: reader()? })
        };
        tokio::task::spawn_blocking(open).await.map_err(StoreError::new)?
    }

    pub async fn read<T: FromRow>(&self, priority: Priority, query: Query<T>) -> Result<Vec<T>> {
        let reader = if priority == Priority::Request { &self.request_reader } else { &self.background_reader };
        with(reader, move |connection| run(connection, &query)).await
    }

    pub async fn read_each<T: FromRow>(&self, queries: Vec<Query<T>>) -> Result<Vec<Vec<T>>> {
        with(&self.background_reader, move |connection| queries.iter().map(|query| run(connection, query)).collect())
            .await
    }

    pub async fn write<T: FromRow>(&self, _: Priority, first: Query<T>, rest: Vec<Query>) -> Result<Option<Vec<T>>> {
        with(&self.writer, move |writer| {
            let transaction = writer.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let rows = run(&transaction, &first)?;
            if rows.is_empty() && first.is_required {
                return Ok(None);
            }
            for query in &rest {
                if run(&transaction, query)?.is_empty() && query.is_required {
                    return Ok(None);
                }
            }
            transaction.commit()?;
            Ok(Some(rows))
        })
        .await
    }

    pub async fn look_up(&self, keys: Vec<RecordKey>) -> Result<Vec<Result<LookupResult>>> {
        with(&self.request_reader, move |connection| {
            let snapshot = connection.transaction()?;
            Ok(keys.iter().map(|key| only_row(run(&snapshot, &look_up(key))?)).collect())
        })
        .await
    }

    pub(super) async fn attempt(&self, batch: Vec<Arc<Attempt>>) -> Result<Vec<MemberResult>> {
        with(&self.writer, move |writer| attempt::attempt(writer, &batch)).await
    }

    pub async fn settle(&self, batch: Vec<Arc<Settlement>>, then: Vec<Query>) -> Result<Vec<bool>> {
        with(&self.writer, move |writer| {
            let transaction = writer.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let settled: Vec<_> =
                batch.iter().map(|it| attempt::settle_record(&transaction, it)).collect::<Result<_>>()?;
            for query in then.iter().filter(|_| settled.contains(&true)) {
                run(&transaction, query)?;
            }
            transaction.commit()?;
            Ok(settled)
        })
        .await
    }

    pub async fn import(&self, rows: Arc<[ImportRow]>) -> Result<Vec<RecordKey>> {
        with(&self.writer, move |writer| attempt::import(&mut writer.connection, &rows)).await
    }

    pub async fn check_effect(&self, effect: Arc<PreparedEffect>) -> Result<(), EffectError> {
        with(&self.writer, move |writer| writer.check_effect(&effect)).await
    }

    pub async fn error_names(&self) -> Result<ErrorNames> {
        with(&self.background_reader, |connection| read_error_names(connection)).await
    }

    pub async fn run_script(&self, sql: String) -> Result<()> {
        with(&self.writer, move |writer| Ok(writer.connection.execute_batch(&sql)?)).await
    }

    /// Copies the write-ahead log into the file and empties it, so that neither holds an earlier version of any page.
    pub async fn empty_log(&self) -> Result<()> {
        let was_blocked = only_row(with(&self.writer, |writer| run(&writer.connection, &empty_log())).await?)?;
        match was_blocked {
            false => Ok(()),
            true => Err(StoreError::new(
                "the records are redacted, but a reader of the database keeps their old contents in its files; \
                 run the command again when that reader has finished",
            )),
        }
    }

    pub fn connections(&self) -> (usize, usize) {
        let [request, background] = [&self.request_reader, &self.background_reader].map(|it| it.try_lock().is_err());
        let busy = [self.writer.try_lock().is_err(), request, background];
        (busy.into_iter().filter(|busy| *busy).count(), busy.len())
    }
}

fn read_error_names(connection: &Connection) -> Result<ErrorNames> {
    // SQLite keeps the names of constraints, and the messages of triggers, only in the text of the schema.
    let schema = run(connection, &schema_sql())?;
    let in_schema = schema.iter().flat_map(|text| sql::error_names(text, Dialect::Sqlite));
    Ok(in_schema.chain(run(connection, &error_names())?).collect())
}

/// An empty ledger in memory with the user's tables, on which effects can be checked without a host.
pub struct ScratchDatabase(Writer);

impl ScratchDatabase {
    pub fn new(setup_sql: &str, settings: &Settings) -> Result<Self> {
        let mut connection = connect(":memory:")?;
        migrate(&mut connection)?;
        connection.execute_batch(setup_sql)?;
        Writer::new(connection, settings.clone()).map(Self)
    }

    pub fn check_effect(&self, effect: &PreparedEffect) -> Result<(), EffectError> {
        self.0.check_effect(effect)
    }

    pub fn error_names(&self) -> Result<ErrorNames> {
        read_error_names(&self.0.connection)
    }
}
