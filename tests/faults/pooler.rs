//! PgBouncer in transaction mode.

use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use crate::support::cluster::{Cluster, unprivileged};
use crate::support::{eventually, free_port, skip};

/// The first that keeps track of prepared statements.
const OLDEST: semver::Version = semver::Version::new(1, 21, 0);

pub struct Pooler {
    pub port: u16,
    process: Child,
}

fn version(program: &str) -> Option<semver::Version> {
    let printed = Command::new(program).arg("--version").output().ok()?.stdout;
    String::from_utf8_lossy(&printed).split_whitespace().nth(1)?.parse().ok()
}

impl Pooler {
    /// `None` if the test has been reported as skipped.
    pub fn before(cluster: &Cluster) -> Option<Self> {
        let program = std::env::var("CANONHOST_TEST_PGBOUNCER").unwrap_or("pgbouncer".into());
        if version(&program).is_none_or(|version| version < OLDEST) {
            return skip(&format!("set CANONHOST_TEST_PGBOUNCER to the path of PgBouncer {OLDEST} or later"));
        }
        let (port, file) = (free_port(), cluster.folder.join("pgbouncer.ini"));
        // The pool is smaller than the hosts' own, so that their transactions move between server connections.
        let settings = format!(
            "[databases]\npostgres = host=127.0.0.1 port={} user=postgres\n\
             [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n\
             pool_mode = transaction\nmax_prepared_statements = 200\ndefault_pool_size = 8\nmax_client_conn = 200\n\
             server_login_retry = 0.1\n",
            cluster.port
        );
        std::fs::write(&file, settings).unwrap();
        let process = unprivileged(program).arg(file).stderr(Stdio::null()).spawn().unwrap();
        let mut pooler = Self { port, process };
        eventually("PgBouncer listens", || {
            assert!(pooler.process.try_wait().unwrap().is_none(), "PgBouncer exited");
            TcpStream::connect(("127.0.0.1", port)).ok()
        });
        Some(pooler)
    }
}

impl Drop for Pooler {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
