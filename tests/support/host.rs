//! One `canonhost serve` process on free loopback ports.

use std::ffi::OsStr;
use std::process::{Child, Command, Output, Stdio};

use rustix::process::{Pid, Signal};
use tempfile::NamedTempFile;

use super::{Database, Request, eventually};

pub const ADMIN_TOKEN: &str = "the-admin-token-of-a-test";

/// The binary under test, or the one that `CANONHOST_TEST_BINARY` names.
pub fn canonhost() -> Command {
    let binary = std::env::var_os("CANONHOST_TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_canonhost").into());
    let mut command = Command::new(binary);
    command.env("CANONHOST_CACHE_DIR", concat!(env!("CARGO_TARGET_TMPDIR"), "/compiled")).stdin(Stdio::null());
    command
}

/// What a finished command printed.
#[derive(Debug)]
pub struct Printed {
    pub succeeded: bool,
    pub stdout: String,
    pub stderr: String,
}

impl Printed {
    pub fn by(command: &mut Command) -> Self {
        let Output { status, stdout, stderr } = command.output().unwrap();
        let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
        Self { succeeded: status.success(), stdout: text(stdout), stderr: text(stderr) }
    }

    #[track_caller]
    pub fn success(self) -> String {
        assert!(self.succeeded, "the command failed: {}{}", self.stdout, self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn json(self) -> serde_json::Value {
        serde_json::from_str(&self.success()).unwrap()
    }

    /// Asserts that the command failed and named each of these.
    #[track_caller]
    pub fn refusal(self, naming: &[&str]) -> String {
        assert!(!self.succeeded, "the command succeeded: {}", self.stdout);
        for expected in naming {
            assert!(self.stderr.contains(expected), "{expected:?} is not in: {}", self.stderr);
        }
        self.stderr
    }
}

pub struct Host {
    pub process: Child,
    pub url: String,
    pub admin_url: String,
    log: NamedTempFile,
}

impl Host {
    pub fn start(database: &Database) -> Self {
        Self::start_with(database, &[])
    }

    /// Every setting of `serve` has an environment variable.
    pub fn start_with(database: &Database, environment: &[(&str, &str)]) -> Self {
        Self::launch(canonhost().arg("serve").env("CANONHOST_DATABASE_URL", &database.url), environment)
    }

    /// Runs a command that ends up as `canonhost serve`, and waits until it listens.
    pub fn launch(command: &mut Command, environment: &[(&str, &str)]) -> Self {
        let log = NamedTempFile::new().unwrap();
        command.envs([("CANONHOST_LISTEN", "127.0.0.1:0"), ("CANONHOST_ADMIN_LISTEN", "127.0.0.1:0")]);
        command.env("CANONHOST_ADMIN_TOKEN", ADMIN_TOKEN).envs(environment.iter().copied());
        let process = command.stderr(log.reopen().unwrap()).spawn().unwrap();
        let mut host = Self { process, url: String::new(), admin_url: String::new(), log };
        let listening: serde_json::Value = eventually("the host listens", || {
            assert!(host.process.try_wait().unwrap().is_none(), "the host exited: {}", host.log());
            serde_json::from_str(host.log().lines().find(|line| line.contains("\"listening\""))?).ok()
        });
        [host.url, host.admin_url] =
            ["public_url", "admin_url"].map(|name| listening[name].as_str().unwrap().to_owned());
        host
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.log.path()).unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    /// A command that talks to this host.
    pub fn command(&self) -> Command {
        let mut command = canonhost();
        command.env("CANONHOST_ADMIN_URL", &self.admin_url).env("CANONHOST_ADMIN_TOKEN", ADMIN_TOKEN);
        command
    }

    /// `words` are split at spaces, and `rest` is passed as it is.
    pub fn cli_with(&self, words: &str, rest: &[&dyn AsRef<OsStr>]) -> Printed {
        Printed::by(self.command().args(words.split_whitespace()).args(rest))
    }

    pub fn cli(&self, words: &str) -> Printed {
        self.cli_with(words, &[])
    }

    pub fn token(&self, scope: &str) -> String {
        self.cli_with("token create --scope", &[&scope]).success().trim().to_owned()
    }

    pub fn admin(&self, method: &str, path: &str) -> Request {
        Request::new(method, &self.admin_url, path).token(ADMIN_TOKEN)
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
        if std::thread::panicking() {
            let log = self.log();
            eprintln!("the end of the host's log:\n{}", &log[log.ceil_char_boundary(log.len().saturating_sub(4000))..]);
        }
    }
}
