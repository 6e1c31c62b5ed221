//! One connection to PostgreSQL, which can hold a transaction open.

use std::sync::LazyLock;

use anyhow::anyhow;
use tokio::runtime::Runtime;
use tokio_postgres::{Client, NoTls, SimpleQueryMessage};

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

pub struct Session(Client);

/// Gives a server's error as its SQLSTATE and message.
fn describe(error: tokio_postgres::Error) -> anyhow::Error {
    match error.as_db_error() {
        Some(cause) => anyhow!("{} {cause}", cause.code().code()),
        None => error.into(),
    }
}

impl Session {
    pub fn open(url: &str) -> anyhow::Result<Self> {
        let (client, connection) = RUNTIME.block_on(tokio_postgres::connect(url, NoTls)).map_err(describe)?;
        RUNTIME.spawn(connection);
        Ok(Self(client))
    }

    /// The rows of all the statements, with every value as text and a null as the empty string.
    pub fn try_query(&mut self, sql: &str) -> anyhow::Result<Vec<Vec<String>>> {
        let messages = RUNTIME.block_on(self.0.simple_query(sql)).map_err(describe)?;
        let values = |message| match message {
            SimpleQueryMessage::Row(row) => {
                Some((0..row.len()).map(|at| row.get(at).unwrap_or_default().to_owned()).collect())
            }
            _ => None,
        };
        Ok(messages.into_iter().filter_map(values).collect())
    }

    /// Gives the last row's first value.
    #[track_caller]
    pub fn run(&mut self, sql: &str) -> String {
        self.try_query(sql).unwrap().pop().and_then(|row| row.into_iter().next()).unwrap_or_default()
    }

    /// Asserts that the SQL fails with this SQLSTATE or message, and rolls back.
    #[track_caller]
    pub fn fails(&mut self, sql: &str, cause: &str) {
        let error = self.try_query(sql).expect_err(sql).to_string();
        assert!(error.contains(cause), "{cause} is not in: {error}");
        self.run("rollback");
    }
}
