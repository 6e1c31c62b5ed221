//! The SQLite engine. It has one writer, so every waiting attempt shares its commit.

mod attempt;
mod effect;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rusqlite::types::{Assign, ValueRef};
use rusqlite::{Connection, ToSql, TransactionBehavior, params_from_iter};
use tokio::sync::Mutex;

use self::effect::Guard;
use super::attempt::Answer;
use super::sql::{Cell, Row, Statement, decode, query};
use super::{Attempt, Engine, Program, Result, Settings, StoreError, pending_migrations};
use crate::protocol::RecordKey;

const MIGRATIONS: &[&str] = &[include_str!("../../../migrations/sqlite/0001_ledger.sql")];
const QUERIES: &str = include_str!("queries.sql");

/// How long another program may hold the file's lock.
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);
const CACHED_STATEMENTS: usize = 512;

const SETTINGS: &str = "pragma synchronous = full; pragma fullfsync = on; pragma foreign_keys = on;
    pragma temp_store = memory; pragma secure_delete = fast; pragma journal_size_limit = 67108864";

/// Longer runs between checkpoints let more writes to one page be copied once.
const WRITER_SETTINGS: &str = "pragma cache_size = -32768; pragma wal_autocheckpoint = 8000";

pub struct Sqlite {
    writer: Arc<Mutex<Writer>>,
    look_ups: Arc<Mutex<Connection>>,
    reader: Arc<Mutex<Connection>>,
}

struct Writer {
    connection: Connection,
    guard: Guard,
    settings: Settings,
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        Self::new(error)
    }
}

impl ToSql for Cell {
    fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Integer(value) => value.to_sql(parameter),
            Self::Flag(value) => value.to_sql(parameter),
            Self::Text(value) => value.to_sql(parameter),
            Self::Bytes(value) => value.to_sql(parameter),
        }
    }
}

impl Sqlite {
    pub async fn open(path: &str, settings: &Settings) -> Result<Self> {
        let (path, settings) = (path.to_owned(), settings.clone());
        let open = move || {
            let mut connection = connect(&path)?;
            use_write_ahead_log(&connection)?;
            connection.execute_batch(WRITER_SETTINGS)?;
            migrate(&mut connection)?;
            let writer = Writer { guard: Guard::install(&mut connection)?, connection, settings };
            let shared = |connection| Arc::new(Mutex::new(connection));
            Ok(Self {
                writer: Arc::new(Mutex::new(writer)),
                look_ups: shared(connect(&path)?),
                reader: shared(connect(&path)?),
            })
        };
        tokio::task::spawn_blocking(open).await.map_err(StoreError::new)?
    }
}

fn connect(path: &str) -> Result<Connection> {
    let connection = Connection::open(path)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    connection.execute_batch(SETTINGS)?;
    Ok(connection)
}

fn use_write_ahead_log(connection: &Connection) -> Result<()> {
    let started = std::time::Instant::now();
    loop {
        match connection.query_row("pragma journal_mode = wal", [], |row| row.get::<_, String>(0)) {
            Ok(mode) if mode == "wal" => return Ok(()),
            Ok(_) => return Err(StoreError::new("the ledger must be a file that can have a write-ahead log")),
            // Changing the mode does not wait for another host that is doing the same.
            Err(error)
                if error.sqlite_error_code() == Some(rusqlite::ErrorCode::DatabaseBusy)
                    && started.elapsed() < BUSY_TIMEOUT =>
            {
                std::thread::sleep(Duration::from_millis(10));
            }
            Err(error) => return Err(error.into()),
        }
    }
}

fn migrate(connection: &mut Connection) -> Result<()> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    run(&transaction, &query!("create_format"))?;
    let applied = decode(run(&transaction, &query!("format"))?)?.pop().unwrap_or(0);
    for (number, sql) in pending_migrations(MIGRATIONS, applied)? {
        transaction.execute_batch(sql)?;
        run(&transaction, &query!("set_format", number))?;
    }
    Ok(transaction.commit()?)
}

/// A shared query in SQLite's spelling.
fn respell(mut statement: Statement) -> Statement {
    let text = statement.text.replace("canonhost.now_ms()", "cast(unixepoch('subsec') * 1000 as integer)");
    let text = text.replace("canonhost.each(", "json_each(").replace("canonhost.", "canonhost_");
    statement.text = text
        .replace(" for update skip locked", "")
        .replace(" collate \"POSIX\"", "")
        .replace("ctid", "rowid")
        .replace('$', "?")
        .into();
    statement
}

fn run(connection: &Connection, statement: &Statement) -> rusqlite::Result<Vec<Row>> {
    let mut prepared = connection.prepare_cached(&statement.text)?;
    let columns = prepared.column_count();
    let cell = |value: ValueRef<'_>| match value {
        ValueRef::Null | ValueRef::Real(_) => Cell::Integer(None),
        ValueRef::Integer(number) => Cell::Integer(Some(number)),
        ValueRef::Text(text) => Cell::Text(Some(String::from_utf8_lossy(text).into_owned())),
        ValueRef::Blob(bytes) => Cell::Bytes(Some(bytes.to_vec())),
    };
    let row = |row: &rusqlite::Row<'_>| {
        Ok(Row((0..columns).map(|at| row.get_ref(at).map(cell)).collect::<rusqlite::Result<Vec<_>>>()?.into_iter()))
    };
    prepared.query_map(params_from_iter(&statement.parameters), row)?.collect()
}

/// Waits for its turn at a connection, and then works where blocking is allowed.
async fn with<C: Send + 'static, T: Send + 'static>(
    connection: &Arc<Mutex<C>>,
    work: impl FnOnce(&mut C) -> Result<T> + Send + 'static,
) -> Result<T> {
    let mut connection = connection.clone().lock_owned().await;
    tokio::task::spawn_blocking(move || work(&mut connection)).await.map_err(StoreError::new)?
}

#[async_trait]
impl Engine for Sqlite {
    async fn read(&self, statement: Statement) -> Result<Vec<Row>> {
        let connection = if statement.is_for_request { &self.look_ups } else { &self.reader };
        with(connection, |connection| Ok(run(connection, &respell(statement))?)).await
    }

    async fn write(&self, statements: Vec<Statement>) -> Result<Option<Vec<Vec<Row>>>> {
        with(&self.writer, |writer| {
            let transaction = writer.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let mut results = Vec::new();
            for statement in statements.into_iter().map(respell) {
                results.push(run(&transaction, &statement)?);
                if statement.is_guard && results.last().is_some_and(Vec::is_empty) {
                    return Ok(None);
                }
            }
            transaction.commit()?;
            Ok(Some(results))
        })
        .await
    }

    async fn look_up(&self, keys: Vec<RecordKey>) -> Result<Vec<Row>> {
        with(&self.look_ups, move |connection| {
            let snapshot = connection.transaction()?;
            let rows = keys.iter().map(|key| run(&snapshot, &query!("look_up", key)));
            Ok(rows.collect::<rusqlite::Result<Vec<_>>>()?.into_iter().flatten().collect())
        })
        .await
    }

    async fn attempt(&self, batch: Vec<Arc<Attempt>>) -> Result<Vec<Answer>> {
        with(&self.writer, move |writer| writer.attempt(&batch)).await
    }

    async fn prepare(&self, program: Arc<Program>) -> Result<Result<(), String>> {
        with(&self.writer, move |writer| writer.prepare(&program)).await
    }

    async fn script(&self, sql: String) -> Result<()> {
        with(&self.writer, move |writer| Ok(writer.connection.execute_batch(&sql)?)).await
    }

    fn connections(&self) -> (usize, usize) {
        let busy =
            [self.writer.try_lock().is_err(), self.look_ups.try_lock().is_err(), self.reader.try_lock().is_err()];
        (busy.into_iter().filter(|busy| *busy).count(), busy.len())
    }
}
