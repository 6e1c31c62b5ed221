//! The gateway and the rest of `api.toml`, as clients, services and operators see them.

mod callers;
mod changes;
mod comparing;
mod deployment;
mod endings;
mod errors;
mod faults;
mod keys;
mod observing;
mod own_effects;
mod passing_on;
mod projects;
mod protecting;
mod records;
mod service;
mod setup;
mod versions;

/// Makes a test for each engine out of each named function, which takes an empty database. A gateway needs settings of
/// its own, so the test starts the host.
macro_rules! on_both_databases {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            use $crate::support::{Database, Engine};

            #[test]
            fn sqlite() {
                Database::new(Engine::Sqlite).map(super::$name);
            }

            #[test]
            fn postgres() {
                Database::new(Engine::Postgres).map(super::$name);
            }
        }
    )*};
}
use on_both_databases;
