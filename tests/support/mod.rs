//! Drives the real binary from outside: throwaway databases, host processes and an HTTP client.

pub mod cluster;
mod database;
mod host;
mod http;
pub mod project;
mod session;
mod world;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use database::{Database, Engine};
pub use host::{Host, Printed, canonhost};
pub use http::{Reply, Request};
pub use session::Session;
pub use world::World;

/// Makes a test for each engine out of each named function, which takes a [`World`]. With `Database:` before the
/// names, each takes an empty [`Database`] and starts its own host.
#[macro_export]
macro_rules! on_both_engines {
    ($($name:ident),* $(,)?) => {
        $crate::on_both_engines!(World: $($name),*);
    };
    ($fixture:ident: $($name:ident),* $(,)?) => {$(
        mod $name {
            use $crate::support::{Engine, $fixture};

            #[test]
            fn sqlite() {
                $fixture::new(Engine::Sqlite).map(super::$name);
            }

            #[test]
            fn postgres() {
                $fixture::new(Engine::Postgres).map(super::$name);
            }
        }
    )*};
}

/// Says that the running test cannot run here, past the harness's capture of output. In CI that is a failure.
pub fn skip<T>(reason: &str) -> Option<T> {
    assert!(std::env::var_os("CI").is_none(), "a test may not be skipped in CI: {reason}");
    let test = std::thread::current();
    _ = writeln!(std::io::stderr(), "SKIPPED {}: {reason}", test.name().unwrap_or_default());
    None
}

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Other people's test data, which is not part of this repository.
pub fn public_data(inside: &str) -> Option<PathBuf> {
    let folder = std::env::var_os("CANONHOST_TEST_DATA").map(|data| Path::new(&data).join(inside));
    folder.or_else(|| skip("CANONHOST_TEST_DATA names no folder of public test data"))
}

/// Polls for a condition that another process brings about.
#[track_caller]
pub fn eventually<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(120);
    loop {
        if let Some(value) = check() {
            return value;
        }
        assert!(Instant::now() < deadline, "it never happened that {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}
