//! An application's server.

use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal};
use tempfile::NamedTempFile;

use crate::support::eventually;

/// A server process that ends with the test.
pub struct Process {
    pub child: Child,
    pub url: String,
    log: NamedTempFile,
}

impl Process {
    pub fn listening(command: &mut Command, port: u16) -> Self {
        let log = NamedTempFile::new().unwrap();
        let child = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log.reopen().unwrap()).spawn().unwrap();
        let mut process = Self { child, url: format!("http://127.0.0.1:{port}"), log };
        eventually("the server listens", || {
            assert!(process.child.try_wait().unwrap().is_none(), "{command:?} exited");
            TcpStream::connect(("127.0.0.1", port)).ok()
        });
        process
    }

    /// For a server that picks its own port, and prints `listening on URL`.
    pub fn announcing(command: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let output = log.reopen().unwrap();
        let child = command.stdin(Stdio::null()).stdout(output.try_clone().unwrap()).stderr(output).spawn().unwrap();
        let mut process = Self { child, url: String::new(), log };
        process.url = eventually("the server listens", || {
            assert!(process.child.try_wait().unwrap().is_none(), "{command:?} exited");
            let printed = std::fs::read_to_string(process.log.path()).unwrap();
            Some(printed.split_once("listening on ")?.1.split_once('\n')?.0.to_owned())
        });
        process
    }

    /// For a server with workers, which would outlive a kill.
    pub fn stop(&mut self) {
        _ = rustix::process::kill_process(Pid::from_child(&self.child), Signal::TERM);
        _ = self.child.wait();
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
