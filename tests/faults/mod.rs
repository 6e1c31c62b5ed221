//! Clients retry against real hosts while releases roll out and things break. A checker then holds what they were told
//! against what the database has.
//!
//! Each profile's size comes from `CANONHOST_FAULTS_REQUESTS` and `CANONHOST_FAULTS_COUNT`. `CANONHOST_FAULTS_SEED`
//! fixes the requests and the faults, though not how they interleave. Run with `--nocapture` to see the totals.

mod checker;
mod client;
mod commit;
mod disk;
mod history;
mod nemesis;
mod pooler;
mod proxy;
mod replication;
mod rollout;
mod run;
mod site;
mod subscriber;
mod tables;
mod wire;
mod workload;

use self::nemesis::Fault::{self, *};
use self::proxy::Moment::{After, Before, During};
use self::site::Profile;

impl Profile {
    /// A run goes through all of these before it repeats any. SQLite's clock is the host's, so it is not skewed.
    fn faults(self) -> &'static [Fault] {
        match self {
            Self::Sqlite => &[Kill, Kill, Kill, Kill, Pause, Reset, FullDisk, Sweep],
            Self::Standby => {
                &[Kill, Pause, Crash, Promote, Cut(Before), Cut(During), Cut(After), Partition, Reset, Skew, Sweep]
            }
            Self::Pooler => &[Kill, Pause, Crash, Cut(Before), Cut(During), Cut(After), Partition, Reset, Skew],
            Self::UnusualDefaults => {
                &[Kill, Pause, Crash, Crash, Cut(During), Cut(After), Partition, Reset, FullDisk, Sweep]
            }
        }
    }
}

/// Each run asserts that all of its profile's faults fired.
#[test]
fn every_kind_of_fault_belongs_to_a_profile() {
    let profiles = [Profile::Sqlite, Profile::Standby, Profile::Pooler, Profile::UnusualDefaults];
    for fault in Fault::ALL {
        assert!(profiles.iter().any(|profile| profile.faults().contains(&fault)), "{fault:?}");
    }
}

#[test]
fn guarantees_hold_on_sqlite() {
    run::run(Profile::Sqlite);
}

#[test]
fn guarantees_hold_with_a_synchronous_standby() {
    run::run(Profile::Standby);
}

#[test]
fn guarantees_hold_through_pgbouncer() {
    run::run(Profile::Pooler);
}

#[test]
fn guarantees_hold_under_unusual_database_defaults() {
    run::run(Profile::UnusualDefaults);
}
