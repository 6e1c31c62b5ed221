//! PgBouncer in transaction mode.

use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use crate::support::cluster::{Cluster, unprivileged};
use crate::support::{eventually, free_port, skip};

pub struct Pooler {
    pub port: u16,
    process: Child,
}

impl Pooler {
    /// `None` if the test has been reported as skipped.
    pub fn before(cluster: &Cluster) -> Option<Self> {
        let is_installed = |program: &&str| Command::new(program).arg("--version").output().is_ok();
        let program = ["pgbouncer", "/usr/sbin/pgbouncer"]
            .into_iter()
            .find(is_installed)
            .or_else(|| skip("install PgBouncer"))?;
        let (port, file) = (free_port(), cluster.folder.join("pgbouncer.ini"));
        // The pool is smaller than the hosts' own, so that their transactions move between server connections.
        let settings = format!(
            "[databases]\npostgres = host=127.0.0.1 port={} user=postgres\n\
             [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n\
             pool_mode = transaction\ndefault_pool_size = 8\nmax_client_conn = 200\n\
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
