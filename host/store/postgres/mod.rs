//! The PostgreSQL engine. Any number of hosts may share one database.

mod attempt;
mod function;
mod pool;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use sqlx::postgres::{PgArguments, PgConnection, PgRow};
use sqlx::query::Query;
use sqlx::{AssertSqlSafe, Column, Executor, Row as _, TypeInfo};

pub use self::function::Function;
use self::pool::{Pool, Purpose};
use super::attempt::Answer;
use super::sql::{Cell, Row, Statement, query};
use super::{Attempt, Engine, Program, Result, Settings, StoreError, pending_migrations};
use crate::protocol::RecordKey;

const MIGRATIONS: &[&str] = &[include_str!("../../../migrations/postgres/0001_ledger.sql")];
const QUERIES: &str = include_str!("queries.sql");

const LOOK_UP_TIMEOUT: Duration = Duration::from_secs(5);
const ADMIN_TIMEOUT: Duration = Duration::from_secs(60);
const MIGRATION_TIMEOUT: Duration = Duration::from_secs(3600);

pub struct Postgres {
    pool: Pool,
    settings: Settings,
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        Self::new(error)
    }
}

impl Postgres {
    pub async fn open(url: &str, settings: &Settings) -> Result<Self> {
        let this = Self { pool: Pool::new(url.parse()?, settings.connections.into()), settings: settings.clone() };
        let mut lease = this.pool.lease(Purpose::Admin).await?;
        let migrated = pool::within(MIGRATION_TIMEOUT, migrate(&mut lease)).await;
        lease.finish(migrated)?;
        Ok(this)
    }
}

async fn migrate(connection: &mut PgConnection) -> Result<()> {
    // The lock belongs to the transaction, so it works through a pooler and goes if the host dies.
    connection.execute(AssertSqlSafe(query!("begin_migration").text)).await?;
    let has_format: bool = first(run(connection, query!("has_format")).await?)?;
    if !has_format {
        connection.execute(AssertSqlSafe(query!("create_format").text)).await?;
    }
    for (number, sql) in pending_migrations(MIGRATIONS, first(run(connection, query!("format")).await?)?)? {
        connection.execute(sql).await?;
        run(connection, query!("set_format", number)).await?;
    }
    connection.execute("commit").await?;
    Ok(())
}

fn first<T: super::sql::FromRow>(rows: Vec<Row>) -> Result<T> {
    rows.into_iter().next().ok_or_else(|| super::sql::damaged("a table without its one row"))?.take()
}

fn bound(statement: Statement) -> Query<'static, sqlx::Postgres, PgArguments> {
    statement.parameters.into_iter().fold(sqlx::query(AssertSqlSafe(statement.text)), |query, cell| match cell {
        Cell::Integer(value) => query.bind(value),
        Cell::Flag(value) => query.bind(value),
        Cell::Text(value) => query.bind(value),
        Cell::Bytes(value) => query.bind(value),
    })
}

/// Reads every row. An error at commit arrives after them, and must not be missed.
async fn run(connection: &mut PgConnection, statement: Statement) -> sqlx::Result<Vec<Row>> {
    bound(statement).fetch_all(connection).await?.iter().map(cells).collect()
}

fn cells(row: &PgRow) -> sqlx::Result<Row> {
    let cell = |column: &sqlx::postgres::PgColumn| {
        let at = column.ordinal();
        Ok(match column.type_info().name() {
            "INT8" => Cell::Integer(row.try_get_unchecked(at)?),
            "INT4" => Cell::Integer(row.try_get_unchecked::<Option<i32>, _>(at)?.map(i64::from)),
            "INT2" => Cell::Integer(row.try_get_unchecked::<Option<i16>, _>(at)?.map(i64::from)),
            "BOOL" => Cell::Flag(row.try_get_unchecked(at)?),
            "BYTEA" => Cell::Bytes(row.try_get_unchecked(at)?),
            _ => Cell::Text(row.try_get(at)?),
        })
    };
    Ok(Row(row.columns().iter().map(cell).collect::<sqlx::Result<Vec<_>>>()?.into_iter()))
}

async fn transact(connection: &mut PgConnection, statements: Vec<Statement>) -> Result<Option<Vec<Vec<Row>>>> {
    connection.execute(AssertSqlSafe(query!("begin").text)).await?;
    let mut results = Vec::new();
    for statement in statements {
        let is_guard = statement.is_guard;
        let rows = run(connection, statement).await?;
        if is_guard && rows.is_empty() {
            connection.execute("rollback").await?;
            return Ok(None);
        }
        results.push(rows);
    }
    connection.execute("commit").await?;
    Ok(Some(results))
}

#[async_trait]
impl Engine for Postgres {
    async fn read(&self, statement: Statement) -> Result<Vec<Row>> {
        let mut lease = self.pool.lease(Purpose::Admin).await?;
        let rows = pool::within(ADMIN_TIMEOUT, run(&mut lease, statement)).await;
        lease.finish(rows)
    }

    async fn write(&self, statements: Vec<Statement>) -> Result<Option<Vec<Vec<Row>>>> {
        let purpose = if statements.iter().any(|it| it.is_for_request) { Purpose::Attempt } else { Purpose::Admin };
        let mut lease = self.pool.lease(purpose).await?;
        let results = pool::within(ADMIN_TIMEOUT, transact(&mut lease, statements)).await;
        lease.finish(results)
    }

    async fn look_up(&self, keys: Vec<RecordKey>) -> Result<Vec<Row>> {
        let column = |part: fn(&RecordKey) -> &str| keys.iter().map(part).collect::<Vec<_>>();
        let query = sqlx::query("select * from canonhost.look_up($1, $2, $3)")
            .bind(column(|key| key.scope.as_str()))
            .bind(column(|key| &key.operation))
            .bind(column(|key| key.key.as_str()));
        let mut lease = self.pool.lease(Purpose::LookUp).await?;
        let rows = pool::within(LOOK_UP_TIMEOUT, query.fetch_all(&mut *lease)).await;
        Ok(lease.finish(rows)?.iter().map(cells).collect::<sqlx::Result<_>>()?)
    }

    async fn attempt(&self, batch: Vec<Arc<Attempt>>) -> Result<Vec<Answer>> {
        self.run_attempts(&batch).await
    }

    async fn prepare(&self, program: Arc<Program>) -> Result<Result<(), String>> {
        self.install(&program, false).await.map(|installed| installed.map(drop))
    }

    async fn script(&self, sql: String) -> Result<()> {
        let mut lease = self.pool.lease(Purpose::Admin).await?;
        let done = pool::within(ADMIN_TIMEOUT, lease.execute(AssertSqlSafe(sql))).await;
        lease.finish(done).map(drop)
    }

    fn close_idle(&self) {
        self.pool.close_idle();
    }

    fn connections(&self) -> (usize, usize) {
        self.pool.counts()
    }
}
