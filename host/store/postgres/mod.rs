//! The PostgreSQL engine. Any number of hosts may share one database.

mod attempt;
#[expect(dead_code)]
mod connect;
mod errors;
mod function;
mod pool;
mod session;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

pub use self::function::Installation;
use self::pool::{Pool, Purpose};
use self::session::{Session, bound, first, rows};
use super::attempt::Answer;
use super::sql::{Row, Statement, query};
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

async fn migrate(session: &mut Session) -> Result<()> {
    // The lock belongs to the transaction, so it works through a pooler and goes if the host dies.
    session.command(query!("begin_migration").text).await?;
    let has_format: bool = first(session.run(query!("has_format")).await?)?;
    if !has_format {
        session.command(query!("create_format").text).await?;
    }
    for (number, sql) in pending_migrations(MIGRATIONS, first(session.run(query!("format")).await?)?)? {
        session.command(sql).await?;
        session.run(query!("set_format", number)).await?;
    }
    session.command("select canonhost.insist_on_durability(); commit").await?;
    Ok(())
}

async fn transact(session: &mut Session, statements: Vec<Statement>) -> Result<Option<Vec<Vec<Row>>>> {
    session.command(query!("begin").text).await?;
    let mut results = Vec::new();
    for statement in statements {
        let is_guard = statement.is_guard;
        let rows = session.run(statement).await?;
        if is_guard && rows.is_empty() {
            session.command("rollback").await?;
            return Ok(None);
        }
        results.push(rows);
    }
    session.command("commit").await?;
    Ok(Some(results))
}

#[async_trait]
impl Engine for Postgres {
    async fn read(&self, statement: Statement) -> Result<Vec<Row>> {
        if !statement.is_for_request {
            return Ok(self.write(vec![statement]).await?.into_iter().flatten().next().unwrap_or_default());
        }
        let mut lease = self.pool.lease(Purpose::Admin).await?;
        let found = pool::within(ADMIN_TIMEOUT, lease.run_alone(bound(statement))).await;
        Ok(rows(&lease.finish(found)?)?)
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
        let found = pool::within(LOOK_UP_TIMEOUT, lease.run_alone(query)).await;
        Ok(rows(&lease.finish(found)?)?)
    }

    async fn attempt(&self, batch: Vec<Arc<Attempt>>) -> Result<Vec<Answer>> {
        self.run_attempts(&batch).await
    }

    async fn prepare(&self, program: Arc<Program>) -> Result<Result<(), String>> {
        self.install(&program, false).await.map(|installed| installed.map(drop))
    }

    async fn script(&self, sql: String) -> Result<()> {
        let mut lease = self.pool.lease(Purpose::Admin).await?;
        let done = pool::within(ADMIN_TIMEOUT, lease.command(sql)).await;
        lease.finish(done)
    }

    fn close_idle(&self) {
        self.pool.close_idle();
    }

    fn connections(&self) -> (usize, usize) {
        self.pool.counts()
    }
}
