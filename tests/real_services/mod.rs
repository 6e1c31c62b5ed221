//! The gateway among other people's software: Stripe's SDKs as its clients, Django as its service, and the examples.

mod agentic_commerce;
mod django;
mod examples;
mod stripe;

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::applications::install::{has_program, installed};
use crate::support::{Database, Engine, Host, Printed, Reply, repository};

/// A host with one project applied, in front of one service.
struct Gateway {
    host: Host,
    _database: Database,
}

impl Gateway {
    fn start(project: &Path, service_url: &str) -> Self {
        let database = Database::new(Engine::Sqlite).unwrap();
        let hash_keys = format!("test:{}", "k".repeat(32));
        let environment = [
            ("CANONHOST_HASH_KEYS", hash_keys.as_str()),
            ("CANONHOST_UPSTREAM", service_url),
            ("CANONHOST_DUPLICATE_WAIT", "100ms"),
        ];
        let host = Host::start_with(&database, &environment);
        host.cli_with("apply", &[&project]).success();
        Self { host, _database: database }
    }

    fn example(name: &str, service_url: &str) -> Self {
        Self::start(&repository().join("examples/gateway").join(name), service_url)
    }
}

fn fixture(inside: &str) -> PathBuf {
    repository().join("tests/real_services").join(inside)
}

/// A folder in which `script` has installed what a fixture's manifest pins.
fn packages(name: &str, manifest: &Path, script: &str) -> PathBuf {
    let pins = std::fs::read(manifest).unwrap();
    installed(name, &pins, |folder| {
        std::fs::write(folder.join(manifest.file_name().unwrap()), &pins).unwrap();
        Printed::by(Command::new("sh").current_dir(folder).args(["-ec", script])).success();
    })
}

/// Python with a fixture's requirements. `None` if the test has been reported as skipped.
fn python_for(name: &str) -> Option<Command> {
    has_program("python3")?;
    let script = "python3 -m venv venv; venv/bin/pip install -r requirements.txt";
    let folder = packages(&format!("{name}-python"), &fixture(name).join("requirements.txt"), script);
    Some(Command::new(folder.join("venv/bin/python")))
}

fn is_replay(reply: &Reply) -> bool {
    reply.header("idempotent-replayed") == Some("true")
}
