//! An empty database for one test.

use std::sync::OnceLock;

use rusqlite::types::Value;
use tempfile::TempDir;

use super::Session;
use super::cluster::Cluster;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Engine {
    Sqlite,
    Postgres,
}

pub struct Database {
    pub engine: Engine,
    pub url: String,
    /// What to drop at the end: a folder, or a database by its server's URL and its name.
    owned: (Option<TempDir>, Option<(String, String)>),
}

fn shared_server() -> Option<String> {
    static CLUSTER: OnceLock<Option<Cluster>> = OnceLock::new();
    let own =
        || CLUSTER.get_or_init(|| Cluster::start(&["fsync = off", "max_connections = 500"])).as_ref().map(Cluster::url);
    std::env::var("CANONHOST_TEST_POSTGRES_URL").ok().or_else(own)
}

impl Database {
    /// `None` if the test has been reported as skipped.
    pub fn new(engine: Engine) -> Option<Self> {
        if engine == Engine::Sqlite {
            let folder = TempDir::new().unwrap();
            return Some(Self {
                engine,
                url: format!("sqlite://{}/ledger.db", folder.path().display()),
                owned: (Some(folder), None),
            });
        }
        Self::on_postgres("")
    }

    /// `options` are those of `create database`. `None` if the test has been reported as skipped.
    pub fn on_postgres(options: &str) -> Option<Self> {
        let missing = || super::skip("install PostgreSQL's server programs, or set CANONHOST_TEST_POSTGRES_URL");
        let (server, name) = (shared_server().or_else(missing)?, format!("test_{:016x}", rand::random::<u64>()));
        Self::at(&server).script(&format!("create database {name} {options}"));
        let mut url: url::Url = server.parse().unwrap();
        url.set_path(&name);
        Some(Self { engine: Engine::Postgres, url: url.into(), owned: (None, Some((server, name))) })
    }

    /// A database that something else made, and will remove.
    pub fn at(url: &str) -> Self {
        let engine = if url.starts_with("sqlite") { Engine::Sqlite } else { Engine::Postgres };
        Self { engine, url: url.to_owned(), owned: (None, None) }
    }

    fn sqlite(&self) -> rusqlite::Result<rusqlite::Connection> {
        let connection = rusqlite::Connection::open(self.url.trim_start_matches("sqlite://"))?;
        connection.busy_timeout(std::time::Duration::from_secs(30))?;
        Ok(connection)
    }

    /// Whether these bytes are anywhere in SQLite's file or its write-ahead log. Closing a file drops all of this
    /// process's locks on it, so nothing may be held meanwhile.
    pub fn files_contain(&self, text: &str) -> bool {
        let path = self.url.trim_start_matches("sqlite://");
        let files = [std::fs::read(path).unwrap(), std::fs::read(format!("{path}-wal")).unwrap_or_default()];
        files.iter().any(|bytes| String::from_utf8_lossy(bytes).contains(text))
    }

    /// Picks the text for this engine.
    pub fn either<'a>(&self, sqlite: &'a str, postgres: &'a str) -> &'a str {
        if self.engine == Engine::Sqlite { sqlite } else { postgres }
    }

    #[track_caller]
    pub fn script(&self, sql: &str) {
        match self.engine {
            Engine::Sqlite => self.sqlite().unwrap().execute_batch(sql).unwrap(),
            Engine::Postgres => _ = self.try_query(sql).unwrap(),
        }
    }

    /// Every value as text, and a null as the empty string. The host's own tables are named as on PostgreSQL.
    pub fn try_query(&self, sql: &str) -> anyhow::Result<Vec<Vec<String>>> {
        if self.engine == Engine::Postgres {
            return Session::open(&self.url)?.try_query(sql);
        }
        let connection = self.sqlite()?;
        let mut statement = connection.prepare(&sql.replace("canonhost.", "canonhost_"))?;
        let columns = statement.column_count();
        let text = |value| match value {
            Value::Null => String::new(),
            Value::Integer(number) => number.to_string(),
            Value::Real(number) => number.to_string(),
            Value::Text(text) => text,
            Value::Blob(bytes) => format!("\\x{}", hex::encode(bytes)),
        };
        let rows = statement.query_map([], |row| (0..columns).map(|at| row.get(at).map(text)).collect())?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    #[track_caller]
    pub fn value(&self, sql: &str) -> String {
        self.try_query(sql).unwrap().remove(0).remove(0)
    }

    /// `rows` is what follows `from`.
    #[track_caller]
    pub fn count(&self, rows: &str) -> usize {
        self.value(&format!("select count(*) from {rows}")).parse().unwrap()
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        if let Some((server, name)) = &self.owned.1 {
            _ = Self::at(server).try_query(&format!("drop database {name} with (force)"));
        }
    }
}

/// A transaction that stays open until this is dropped.
pub enum Held {
    Sqlite(#[expect(dead_code, reason = "it is only kept open")] rusqlite::Connection),
    Postgres(#[expect(dead_code, reason = "it is only kept open")] Session),
}

impl Database {
    /// Only on PostgreSQL.
    #[track_caller]
    pub fn session(&self) -> Session {
        Session::open(&self.url).unwrap()
    }

    pub fn hold(&self, sql: &str) -> Held {
        if self.engine == Engine::Sqlite {
            let connection = self.sqlite().unwrap();
            connection.execute_batch(sql).unwrap();
            return Held::Sqlite(connection);
        }
        let mut session = self.session();
        session.run(sql);
        Held::Postgres(session)
    }
}
