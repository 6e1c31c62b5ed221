//! What most tests start from: a database with a `calls` table, a host, a token and an empty project folder.

use std::path::PathBuf;

use tempfile::TempDir;

use super::project::{Spec, calls_table};
use super::{Database, Engine, Host, Printed, Request};

pub struct World {
    pub host: Host,
    pub database: Database,
    /// Of the scope `alice`.
    pub token: String,
    pub project: TempDir,
}

impl World {
    /// `None` if the test has been reported as skipped.
    pub fn new(engine: Engine) -> Option<Self> {
        Some(Self::on(Database::new(engine)?, &[]))
    }

    /// On a database that the test has prepared, with these settings of the host.
    pub fn on(database: Database, environment: &[(&str, &str)]) -> Self {
        database.script(calls_table(database.engine));
        Self::with_host(Host::start_with(&database, environment), database)
    }

    /// For a database that has its tables already.
    pub fn with_host(host: Host, database: Database) -> Self {
        Self { token: host.token("alice"), host, database, project: TempDir::new().unwrap() }
    }

    /// For tests in which the engine plays no part.
    pub fn on_sqlite() -> Self {
        Self::new(Engine::Sqlite).unwrap()
    }

    /// Kills the host, and starts another with these settings.
    pub fn restart(&mut self, environment: &[(&str, &str)]) {
        self.host.process.kill().unwrap();
        // Spares each activation the wait for the dead host.
        _ = self.host.process.wait();
        self.database.try_query("delete from canonhost.hosts").unwrap();
        self.host = Host::start_with(&self.database, environment);
    }

    pub fn publish(&self, spec: Spec) -> Printed {
        let elsewhere = TempDir::new().unwrap();
        self.host.cli_with("release publish", &[&spec.write(elsewhere.path())])
    }

    /// Adds a release to the project folder, and applies the folder.
    #[track_caller]
    pub fn release(&self, spec: Spec) -> String {
        spec.write(self.project.path());
        self.host.cli_with("apply", &[&self.project.path()]).success()
    }

    /// Writes a file in the project folder.
    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.project.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    /// `POST /pay` as `alice`, with the key `k`.
    pub fn pay(&self, body: impl ToString) -> Request {
        Request::new("POST", &self.host.url, "/pay").token(&self.token).key("k").body(body)
    }

    /// Sends two requests under one key, in both orders, and expects the same verdict for the second of each.
    #[track_caller]
    pub fn either_order(&self, one: &Request, other: &Request, verdict: &str) {
        for (first, retry) in [(one, other), (other, one)] {
            let key = format!("{:016x}", rand::random::<u64>());
            first.key(&key).gets("executed");
            retry.key(&key).gets(verdict);
        }
    }

    pub fn calls(&self) -> usize {
        self.database.count("calls")
    }
}
