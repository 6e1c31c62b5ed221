//! PostgreSQL as an application sees it: a role of its own, and sessions that wait for one another.

use crate::support::{Database, Session, eventually};

/// Holds only what `canonhost.grant_application` gives, and the use of some of the user's tables.
pub struct ApplicationRole {
    pub name: String,
    database: Database,
}

impl ApplicationRole {
    pub fn new(database: &Database, tables: &str) -> Self {
        let name = format!("application_{:016x}", rand::random::<u64>());
        database.script(&format!(
            "create role {name} login password '{name}'; call canonhost.grant_application('{name}');
             grant select, insert, update on {tables} to {name}"
        ));
        Self { name, database: Database::at(&database.url) }
    }

    /// For an application that signs in as this role.
    pub fn url(&self) -> String {
        let mut url: url::Url = self.database.url.parse().unwrap();
        url.set_username(&self.name).and(url.set_password(Some(&self.name))).unwrap();
        url.into()
    }

    pub fn session(&self) -> Session {
        let mut session = self.database.session();
        session.run(&format!("set role {}", self.name));
        session
    }
}

impl Drop for ApplicationRole {
    /// Roles belong to the server, which may outlive the test.
    fn drop(&mut self) {
        _ = self.database.try_query(&format!("drop owned by {0}; drop role {0}", self.name));
    }
}

#[track_caller]
pub fn await_blocked(database: &Database, sessions: usize) {
    let blocked = "pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'";
    eventually("the sessions wait for a lock", || (database.count(blocked) == sessions).then_some(()));
}
