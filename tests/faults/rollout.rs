//! An operator who publishes, activates and deactivates releases, whatever else is going on.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rand::RngExt;
use rand::rngs::Xoshiro256PlusPlus;
use tempfile::TempDir;

use super::client::Traffic;
use super::history::PaymentKind;
use super::site::Site;
use super::workload::{VERSIONS, generator, release};
use crate::support::{Engine, Host, Printed, eventually};

const PAUSE_BETWEEN_CHANGES: Duration = Duration::from_millis(250);

pub struct Operator<'a> {
    site: &'a Site,
    engine: Engine,
    project: TempDir,
    random: Xoshiro256PlusPlus,
    /// How many of its commands succeeded.
    pub commands: usize,
}

impl<'a> Operator<'a> {
    pub fn new(site: &'a Site, seed: u64) -> Self {
        let (engine, project) = (site.storage.database().engine, TempDir::new().unwrap());
        Self { site, engine, project, random: generator(seed, u64::MAX), commands: 0 }
    }

    pub fn roll_out(&mut self, version: &str) {
        for operation in PaymentKind::ALL {
            let folder = release(self.engine, operation, version).write(self.project.path());
            self.insist(&["publish", folder.to_str().unwrap()]);
        }
        for operation in PaymentKind::ALL {
            self.insist(&["activate", operation.name(), version]);
        }
    }

    /// Takes the later releases back and forth until the traffic ends. The first stays active.
    pub fn waver(&mut self, traffic: &Traffic) {
        while !traffic.is_over.load(Relaxed) {
            let operation = PaymentKind::ALL[self.random.random_range(0..PaymentKind::ALL.len())];
            let version = VERSIONS[self.random.random_range(1..VERSIONS.len())];
            for change in ["deactivate", "activate"] {
                self.insist(&[change, operation.name(), version]);
                std::thread::sleep(PAUSE_BETWEEN_CHANGES);
            }
        }
    }

    /// Repeats a command, on one host after another, until it succeeds.
    fn insist(&mut self, arguments: &[&str]) {
        let mut last_error = String::new();
        eventually(&format!("`release {}` succeeds", arguments.join(" ")), || {
            let mut command = self.site.with_host(self.random.random_range(0..self.site.hosts.len()), Host::command)?;
            let printed = Printed::by(command.arg("release").args(arguments));
            if !printed.succeeded && printed.stderr != last_error {
                last_error = printed.stderr;
                eprintln!("`release {}` is tried again: {}", arguments[0], last_error.trim());
            }
            printed.succeeded.then_some(())
        });
        self.commands += 1;
    }
}
