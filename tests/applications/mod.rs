//! Applications that keep their own transaction, and a service that stays as it is behind nginx.

mod examples;
pub mod install;
mod nginx;
pub mod session;
pub mod tickets;

use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use tempfile::NamedTempFile;

use crate::support::eventually;

/// A server process that ends with the test.
struct Process {
    child: Child,
    url: String,
    log: NamedTempFile,
}

impl Process {
    fn listening(command: &mut Command, port: u16) -> Self {
        let log = NamedTempFile::new().unwrap();
        let child = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log.reopen().unwrap()).spawn().unwrap();
        let mut process = Self { child, url: format!("http://127.0.0.1:{port}"), log };
        eventually("the server listens", || {
            assert!(process.child.try_wait().unwrap().is_none(), "{command:?} exited");
            TcpStream::connect(("127.0.0.1", port)).ok()
        });
        process
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("the server's log:\n{}", std::fs::read_to_string(self.log.path()).unwrap_or_default());
        }
    }
}
