//! Opens connections, and runs the host's own queries on them.

use std::time::{Duration, Instant};

use rusqlite::{Connection, ErrorCode, ToSql, TransactionBehavior, params_from_iter};

use crate::protocol::Digest;
use crate::store::error::{Result, StoreError};
use crate::store::migrations::{FORMAT, FORMAT_WITH_CHECKSUMS, Migrations};
use crate::store::query::{Cursor, FromRow, Query, only_row, queries};

const MIGRATIONS: Migrations = Migrations([
    include_str!("../../../migrations/sqlite/0001_ledger.sql"),
    include_str!("../../../migrations/sqlite/0002_ledger.sql"),
]);

queries! {
    only "queries/engine.sql";
    fn create_format();
    fn format() -> i64;
    fn set_format(version: i64);
    fn checksums() -> (i64, Digest);
    fn add_checksum(version: i64, sha256: &Digest);
}

/// How long another program may hold the file's lock.
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);
const CACHED_STATEMENTS: usize = 512;

/// With `secure_delete`, what a redaction removes is overwritten instead of staying in the file's free space.
const SETTINGS: &str = "pragma synchronous = full; pragma fullfsync = on; pragma foreign_keys = on;
    pragma temp_store = memory; pragma secure_delete = on; pragma journal_size_limit = 67108864";

/// Longer runs between checkpoints let more writes to one page be copied once.
const WRITER_SETTINGS: &str = "pragma cache_size = -32768; pragma wal_autocheckpoint = 8000";

pub fn connect(path: &str) -> Result<Connection> {
    let connection = Connection::open(path)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    connection.execute_batch(SETTINGS)?;
    Ok(connection)
}

pub fn connect_as_writer(path: &str) -> Result<Connection> {
    let (connection, started) = (connect(path)?, Instant::now());
    loop {
        match connection.query_row("pragma journal_mode = wal", [], |row| row.get::<_, String>(0)) {
            Ok(mode) if mode == "wal" => break,
            Ok(_) => return Err(StoreError::new("the ledger must be a file that can have a write-ahead log")),
            // Changing the mode does not wait for another host that is doing the same.
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) && started.elapsed() < BUSY_TIMEOUT =>
            {
                std::thread::sleep(Duration::from_millis(10));
            }
            Err(error) => return Err(error.into()),
        }
    }
    connection.execute_batch(WRITER_SETTINGS)?;
    Ok(connection)
}

pub fn migrate(connection: &mut Connection) -> Result<()> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    run(&transaction, &create_format())?;
    let applied = only_row(run(&transaction, &format())?)?;
    let stored = if applied >= FORMAT_WITH_CHECKSUMS { run(&transaction, &checksums())? } else { Vec::new() };
    for (version, sql) in MIGRATIONS.pending(applied, &stored)? {
        transaction.execute_batch(sql)?;
        run(&transaction, &set_format(version))?;
    }
    if applied < FORMAT {
        for (version, sha256) in MIGRATIONS.checksums() {
            run(&transaction, &add_checksum(version, &sha256))?;
        }
    }
    transaction.commit()?;
    if applied < FORMAT {
        // Until then, pages that a migration has overwritten stay in the file as they were.
        connection.execute_batch("pragma wal_checkpoint(truncate)")?;
    }
    Ok(())
}

pub fn run<T: FromRow>(connection: &Connection, query: &Query<T>) -> Result<Vec<T>> {
    let mut statement = connection.prepare_cached(query.sqlite)?;
    let parameters = params_from_iter(query.parameters.iter().map(|(value, _)| &**value as &dyn ToSql));
    statement.query_and_then(parameters, |row| T::from_row(&mut Cursor::new(row)))?.collect()
}

/// Runs a statement that has no parameters and no rows.
pub fn command(connection: &Connection, sql: &'static str) -> Result<()> {
    connection.prepare_cached(sql)?.execute([])?;
    Ok(())
}
