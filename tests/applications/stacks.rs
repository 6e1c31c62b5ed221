//! The test applications, each run on its SDK as installed from the built archive. The benchmarks use them too.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use super::install::{has_program, outside_checkout};
use super::process::Process;

/// Each application has the same routes on these tables.
pub const TABLES: &str = "create table orders (id bigserial primary key, customer text not null, item text not null);
    create table calls (id bigserial primary key, item text not null);
    create sequence handler_runs";

#[derive(Clone, Copy)]
pub enum Stack {
    Python(&'static str),
    Node(&'static str),
}

/// An installed application.
pub struct Application {
    pub stack: Stack,
    folder: &'static Path,
}

impl Stack {
    pub fn name(self) -> &'static str {
        let (Self::Python(name) | Self::Node(name)) = self;
        name
    }

    /// `None` if the test has been reported as skipped.
    pub fn install(self) -> Option<Application> {
        static PYTHON: LazyLock<PathBuf> = LazyLock::new(install_python);
        static NODE: LazyLock<PathBuf> = LazyLock::new(install_node);
        let folder: &Path = match self {
            Self::Python(_) => has_program("python3").map(|()| &PYTHON)?,
            Self::Node(_) => has_program("npm").map(|()| &NODE)?,
        };
        Some(Application { stack: self, folder })
    }
}

// The frameworks are slow to install and seldom change, so the SDK and the applications go in a folder inside theirs. The
// SDK's source is gone before anything runs.

fn install_python() -> PathBuf {
    let frameworks = ["python3 -m venv venv", "venv/bin/pip install -r requirements.txt"];
    outside_checkout("python", &[("tests/applications/python/requirements.txt", "requirements.txt")], &frameworks);
    let copies = [("sdk/python", "sdk"), ("sdk/python/tests", "tests"), ("tests/applications/python", "application")];
    let commands = [
        "../venv/bin/pip wheel --no-deps --wheel-dir . ./sdk && rm -r sdk",
        "../venv/bin/pip uninstall -y canonhost && ../venv/bin/pip install ./*.whl",
    ];
    outside_checkout("python/package", &copies, &commands)
}

fn install_node() -> PathBuf {
    let frameworks = ["npm install --no-audit --no-fund"];
    outside_checkout("express", &[("tests/applications/node/package.json", "package.json")], &frameworks);
    let commands = [
        "cd sdk && npm pack --pack-destination .. && cd .. && rm -r sdk",
        // The package must find the applications' own copy of its peer.
        "npm install --prefix . --legacy-peer-deps --no-audit --no-fund ./*.tgz",
        "cd application && npm run build",
    ];
    outside_checkout("express/package", &[("sdk/node", "sdk"), ("tests/applications/node", "application")], &commands)
}

impl Application {
    /// `host` is a host's URL and a delegating token. Without it the application runs as it did before it had middleware.
    pub fn serve(&self, database_url: &str, host: Option<(&str, &str)>) -> Process {
        let script = if matches!(self.stack, Stack::Python(_)) { "serve.py" } else { "serve.js" };
        Process::announcing(self.interpreter(database_url, host).args([script, self.stack.name()]))
    }

    /// Python or Node in the application's folder, with its environment.
    pub fn interpreter(&self, database_url: &str, host: Option<(&str, &str)>) -> Command {
        let mut command = match self.stack {
            Stack::Python(_) => Command::new(self.folder.with_file_name("venv/bin/python")),
            Stack::Node(_) => Command::new("node"),
        };
        command.current_dir(self.folder.join("application"));
        command.env("DATABASE_URL", database_url).env_remove("CANONHOST_URL");
        if let Some((url, token)) = host {
            command.env("CANONHOST_URL", url).env("CANONHOST_TOKEN", token);
        }
        command
    }
}
