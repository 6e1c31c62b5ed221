//! PostgreSQL as an application sees it: a role of its own, and a connection that can hold a transaction open.

use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection, Row};
use tokio::runtime::{Builder, Runtime};

use crate::support::{Database, eventually};

/// Holds only what `canonhost.grant_application` gives, and the use of some of the user's tables.
pub struct Role {
    pub name: String,
    database: Database,
}

impl Role {
    pub fn new(database: &Database, tables: &str) -> Self {
        let name = format!("application_{:016x}", rand::random::<u64>());
        database.script(&format!(
            "create role {name}; call canonhost.grant_application('{name}');
             grant select, insert, update on {tables} to {name}"
        ));
        Self { name, database: Database::at(&database.url) }
    }

    pub fn session(&self) -> Session {
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let connection = runtime.block_on(PgConnection::connect(&self.database.url)).unwrap();
        let mut session = Session { connection, runtime };
        session.run(&format!("set role {}", self.name));
        session
    }
}

impl Drop for Role {
    /// Roles belong to the server, which may outlive the test.
    fn drop(&mut self) {
        _ = self.database.try_query(&format!("drop owned by {0}; drop role {0}", self.name));
    }
}

pub struct Session {
    connection: PgConnection,
    runtime: Runtime,
}

impl Session {
    /// The last row's first value, or an error's SQLSTATE and message.
    fn try_run(&mut self, sql: &str) -> Result<String, String> {
        let rows = self.runtime.block_on(self.connection.fetch_all(AssertSqlSafe(sql))).map_err(|error| {
            format!("{} {error}", error.as_database_error().and_then(|it| it.code()).unwrap_or_default())
        })?;
        Ok(rows.last().and_then(|row| row.get_unchecked::<Option<String>, _>(0)).unwrap_or_default())
    }

    #[track_caller]
    pub fn run(&mut self, sql: &str) -> String {
        self.try_run(sql).unwrap()
    }

    /// Asserts that the SQL fails for this cause, and rolls back.
    #[track_caller]
    pub fn fails(&mut self, sql: &str, cause: &str) {
        let error = self.try_run(sql).expect_err(sql);
        assert!(error.contains(cause), "{cause} is not in: {error}");
        self.run("rollback");
    }
}

#[track_caller]
pub fn await_blocked(database: &Database, sessions: usize) {
    let blocked = "pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'";
    eventually("the sessions wait for a lock", || (database.count(blocked) == sessions).then_some(()));
}
