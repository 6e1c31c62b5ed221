//! One connection, which may lead through a pooler.

use sqlx::postgres::{PgArguments, PgConnectOptions, PgConnection, PgRow};
use sqlx::query::Query;
use sqlx::{AssertSqlSafe, Column, Connection, Executor, Row as _, TypeInfo};

use super::QUERIES;
use super::errors::blame;
use crate::store::sql::{Cell, FromRow, Row, Statement, damaged, query};
use crate::store::{Result, StoreError};

pub type PgQuery = Query<'static, sqlx::Postgres, PgArguments>;

pub struct Session {
    pub connection: PgConnection,
    /// A pooler may give each transaction another server connection, where a prepared statement's name means nothing
    /// or, worse, another effect. So nothing is kept from one transaction to the next.
    is_pooled: bool,
    /// What begins an attempt's transaction behind a pooler.
    begin: String,
}

impl Session {
    pub async fn open(options: &PgConnectOptions) -> Result<Self> {
        let mut connection = PgConnection::connect_with(options).await?;
        let fitness = connection.fetch_all(AssertSqlSafe(query!("fitness").text)).await?;
        let (is_replica, (is_utf8, is_pooled)): (bool, (bool, bool)) = first(rows(&fitness)?)?;
        if is_replica {
            return Err(StoreError::new("the database is a replica, which may lack records; use the primary"));
        } else if !is_utf8 {
            return Err(StoreError::new("the database's encoding must be UTF8"));
        }
        let mut session = Self { connection, is_pooled, begin: query!("begin_attempt").text.into() };
        // An effect whose host has died would otherwise run on, and hold its key. Not every server can check.
        let check = format!("select set_config('client_connection_check_interval', '100ms', {is_pooled})");
        if blame(session.command(&check).await)?.is_ok() {
            session.begin += &format!("; {check}");
        }
        Ok(session)
    }

    /// Runs text without parameters, which may be several statements.
    pub async fn command(&mut self, text: impl Into<String>) -> sqlx::Result<()> {
        self.connection.execute(AssertSqlSafe(text.into())).await.map(drop)
    }

    /// Runs a statement inside a transaction that the caller has begun.
    pub async fn run(&mut self, statement: Statement) -> sqlx::Result<Vec<Row>> {
        rows(&bound(statement).persistent(!self.is_pooled).fetch_all(&mut self.connection).await?)
    }

    /// Runs a query as a transaction of its own, in one round trip unless a pooler is in the way. It reads every row,
    /// since an error at commit arrives after them.
    pub async fn run_alone(&mut self, query: PgQuery) -> sqlx::Result<Vec<PgRow>> {
        if !self.is_pooled {
            return query.fetch_all(&mut self.connection).await;
        }
        self.command(self.begin.clone()).await?;
        let rows = query.persistent(false).fetch_all(&mut self.connection).await;
        let ended = self.command(if rows.is_ok() { "commit" } else { "rollback" }).await;
        ended.and(rows)
    }
}

pub fn bound(statement: Statement) -> PgQuery {
    statement.parameters.into_iter().fold(sqlx::query(AssertSqlSafe(statement.text)), |query, cell| match cell {
        Cell::Integer(value) => query.bind(value),
        Cell::Flag(value) => query.bind(value),
        Cell::Text(value) => query.bind(value),
        Cell::Bytes(value) => query.bind(value),
    })
}

pub fn rows(rows: &[PgRow]) -> sqlx::Result<Vec<Row>> {
    let cell = |row: &PgRow, column: &sqlx::postgres::PgColumn| {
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
    let cells = |row: &PgRow| row.columns().iter().map(|column| cell(row, column)).collect::<sqlx::Result<Vec<_>>>();
    rows.iter().map(|row| Ok(Row(cells(row)?.into_iter()))).collect()
}

pub fn first<T: FromRow>(rows: Vec<Row>) -> Result<T> {
    rows.into_iter().next().ok_or_else(|| damaged("a table without its one row"))?.take()
}
