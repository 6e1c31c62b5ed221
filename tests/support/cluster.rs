//! A throwaway PostgreSQL server, made with the installed server programs.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use super::Database;

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

pub struct Cluster {
    pub folder: PathBuf,
    pub port: u16,
    /// Stops the server and deletes its files once its input closes, even if this process is killed.
    janitor: Child,
}

/// The folder that `CANONHOST_TEST_POSTGRES_BIN` names, or else the one where `initdb` is installed.
fn programs() -> Option<PathBuf> {
    if let Some(folder) = std::env::var_os("CANONHOST_TEST_POSTGRES_BIN") {
        return Some(std::path::absolute(folder).unwrap());
    }
    let debian =
        Path::new("/usr/lib/postgresql").read_dir().into_iter().flatten().flatten().map(|it| it.path().join("bin"));
    let on_path = std::env::split_paths(&std::env::var_os("PATH")?).collect::<Vec<_>>();
    let initdb = on_path.into_iter().chain(debian).find_map(|folder| folder.join("initdb").canonicalize().ok())?;
    initdb.parent().map(Path::to_owned)
}

/// A command that runs as the user who owns the clusters.
pub fn unprivileged(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    if rustix::process::geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command.current_dir("/");
    command
}

impl Cluster {
    /// A running server with these lines in its configuration, unless the server programs are not installed.
    pub fn start(settings: &[&str]) -> Option<Self> {
        let cluster = Self::empty()?;
        cluster.run("initdb", &["-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]);
        cluster.configure(settings);
        cluster.resume();
        Some(cluster)
    }

    /// For a test that makes roles or changes the server's settings. `None` if it has been reported as skipped.
    pub fn private(settings: &[&str]) -> Option<Self> {
        Self::start(&[&["fsync = off"], settings].concat())
            .or_else(|| super::skip("install PostgreSQL's server programs"))
    }

    /// A folder and a port, with no server yet.
    pub fn empty() -> Option<Self> {
        let made = unprivileged("mktemp").arg("-d").output().unwrap();
        let folder = PathBuf::from(String::from_utf8(made.stdout).unwrap().trim());
        let janitor = unprivileged("sh")
            .args(["-c", r#"read _; "$0/pg_ctl" -D "$1" -m immediate stop >/dev/null 2>&1; rm -rf "$1""#])
            .args([&programs()?, &folder])
            .stdin(Stdio::piped())
            .process_group(0)
            .spawn()
            .unwrap();
        Some(Self { folder, port: super::free_port(), janitor })
    }

    pub fn configure(&self, settings: &[&str]) {
        let path = self.folder.join("postgresql.conf");
        let own = format!("port = {}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''", self.port);
        std::fs::write(&path, [&std::fs::read_to_string(&path).unwrap(), &own, &settings.join("\n"), ""].join("\n"))
            .unwrap();
    }

    /// Runs one of the server programs on this cluster.
    #[track_caller]
    pub fn run(&self, program: &str, arguments: &[&str]) {
        let output = unprivileged(programs().unwrap().join(program))
            .arg("-D")
            .arg(&self.folder)
            .args(arguments)
            .output()
            .unwrap();
        assert!(output.status.success(), "{program}: {}", String::from_utf8_lossy(&output.stderr));
    }

    pub fn resume(&self) {
        self.run("pg_ctl", &["-w", "-l", self.folder.join("log").to_str().unwrap(), "start"]);
    }

    pub fn url(&self) -> String {
        self.database_as("postgres").url.clone()
    }

    pub fn database_as(&self, role: &str) -> Database {
        Database::at(&format!("postgres://{role}@127.0.0.1:{}/postgres", self.port))
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        _ = self.janitor.wait();
    }
}
