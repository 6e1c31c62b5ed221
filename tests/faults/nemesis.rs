//! Breaks one thing at a time, makes sure that it was felt, and mends it.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rand::RngExt;
use rand::rngs::Xoshiro256PlusPlus;
use rustix::process::Signal;

use super::client::{Client, Traffic};
use super::history::{Answer, Call, PaymentKind, now_ms};
use super::proxy::{Moment, Proxy};
use super::replication::{await_standby, crash, synchronous_standby};
use super::site::Site;
use crate::support::{Engine, eventually, skip};

const CUTS_AT_ONCE: usize = 4;
const RESETS_AT_ONCE: u64 = 30;
const RETRIES_AT_ONCE: usize = 12;
const MOST_CALLS_ON_A_FULL_DISK: usize = 2000;
/// Longer than the others wait for a silent host before they activate a release without it.
const LONG_PAUSE_MS: u64 = 3500;
/// Longer than a host waits for a look-up or a connection, and than the database waits for a pooled commit.
const LONG_PARTITION_MS: u64 = 6000;
/// Longer than the default retention.
const SKEW_DAYS: i64 = 40;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// SIGKILL of a host.
    Kill,
    /// SIGSTOP of a host.
    Pause,
    /// Of PostgreSQL.
    Crash,
    /// The primary crashes, and its synchronous standby takes over.
    Promote,
    /// The proxy drops the connections of first attempts.
    Cut(Moment),
    /// The way to the database falls silent, for some connections or for all.
    Partition,
    /// Clients reset their connections after sending.
    Reset,
    FullDisk,
    /// A host restarts with a wrong clock, and keeps it until it is next killed.
    Skew,
    /// A key is retried in bursts until after its record is swept.
    Sweep,
}

impl Fault {
    pub const ALL: [Self; 12] = [
        Self::Kill,
        Self::Pause,
        Self::Crash,
        Self::Promote,
        Self::Cut(Moment::Before),
        Self::Cut(Moment::During),
        Self::Cut(Moment::After),
        Self::Partition,
        Self::Reset,
        Self::FullDisk,
        Self::Skew,
        Self::Sweep,
    ];

    /// If not, that has been reported as skipped.
    pub fn is_possible(self, site: &Site) -> bool {
        match self {
            Self::FullDisk => site.storage.disk.is_some(),
            Self::Skew => faketime().or_else(|| skip("the skewed clock is left out; install libfaketime")).is_some(),
            _ => true,
        }
    }
}

fn faketime() -> Option<PathBuf> {
    let folders = Path::new("/usr/lib").read_dir().ok()?.flatten().map(|entry| entry.path());
    let libraries = folders.chain(["/usr/lib".into(), "/usr/lib64".into()]);
    libraries.map(|folder| folder.join("faketime/libfaketimeMT.so.1")).find(|library| library.exists())
}

pub struct Nemesis<'a> {
    pub site: &'a Site,
    pub traffic: &'a Traffic,
    pub random: Xoshiro256PlusPlus,
}

impl Nemesis<'_> {
    /// Says whether the fault was felt, once every host executes new keys again.
    pub fn inflict(&mut self, fault: Fault) -> bool {
        let mut was_felt = true;
        let host = self.random.random_range(0..self.site.hosts.len());
        match fault {
            Fault::Kill => self.restart(host, &[]),
            Fault::Pause => self.pause(host),
            Fault::Crash => self.crash_primary(),
            Fault::Promote => self.promote(),
            Fault::Cut(moment) => {
                self.proxy().cut_next(CUTS_AT_ONCE, moment);
                eventually("the proxy cuts first attempts", || self.proxy().has_cut().then_some(()));
            }
            Fault::Partition => {
                let is_long = self.random.random_ratio(1, 4);
                let time_ms = if is_long { LONG_PARTITION_MS } else { self.random.random_range(100..1500) };
                let is_total = self.random.random();
                self.proxy().partition(is_total, Duration::from_millis(time_ms));
            }
            Fault::Reset => {
                self.traffic.resets.store(RESETS_AT_ONCE, Relaxed);
                eventually("clients reset", || (self.traffic.resets.load(Relaxed) == 0).then_some(()));
            }
            Fault::FullDisk => was_felt = self.fill_disk(),
            Fault::Skew => self.skew(host),
            Fault::Sweep => self.retry_through_sweep(),
        }
        let (healed, healed_ms) = (self.traffic.len(), now_ms());
        for host in 0..self.site.hosts.len() {
            let is_progress =
                |call: &Call| call.host == host && call.began_ms > healed_ms && call.answer.is_execution();
            let what = format!("host {host} recovers from {fault:?}");
            eventually(&what, || (self.traffic.count_since(healed, is_progress) > 0).then_some(()));
        }
        was_felt
    }

    fn proxy(&self) -> &Proxy {
        self.site.storage.proxy.as_ref().unwrap()
    }

    fn restart(&self, host: usize, environment: &[(&str, &str)]) {
        let mut doomed = self.site.hosts[host].write().take().unwrap();
        assert!(doomed.process.try_wait().unwrap().is_none(), "a host exited by itself");
        // Dropping a host sends it SIGKILL.
        drop(doomed);
        let successor = self.site.storage.start_host(environment);
        *self.site.hosts[host].write() = Some(successor);
    }

    fn pause(&mut self, host: usize) {
        let pause_ms = if self.random.random_ratio(1, 10) { LONG_PAUSE_MS } else { self.random.random_range(50..400) };
        self.site.with_host(host, |host| host.signal(Signal::STOP));
        std::thread::sleep(Duration::from_millis(pause_ms));
        self.site.with_host(host, |host| host.signal(Signal::CONT));
    }

    fn crash_primary(&self) {
        let servers = self.site.storage.servers.lock();
        crash(&servers[0]);
        servers[0].resume();
        if servers.len() > 1 {
            await_standby(&servers[0]);
        }
    }

    /// The promoted server's commits wait for the new standby.
    fn promote(&self) {
        let mut servers = self.site.storage.servers.lock();
        servers[1].configure(&["synchronous_standby_names = '*'"]);
        servers[1].run("pg_ctl", &["reload"]);
        crash(&servers.remove(0));
        self.proxy().redirect(servers[0].port);
        servers[0].run("pg_ctl", &["-w", "promote"]);
        let standby = synchronous_standby(&servers[0]);
        servers.push(standby);
    }

    /// A host that goes on acknowledging is left to the checker.
    fn fill_disk(&self) -> bool {
        let (disk, database) = (self.site.storage.disk.as_ref().unwrap(), self.site.storage.database());
        if database.engine == Engine::Sqlite {
            // A log that is being written over needs no new space for a long time.
            database.try_query("pragma wal_checkpoint(truncate)").unwrap();
        }
        let start = self.traffic.len();
        let failures = eventually("clients meet the full disk", || {
            disk.fill();
            let failures = self.traffic.count_since(start, |call| call.answer == Answer::Unsettled);
            (failures >= 10 || self.traffic.len() - start > MOST_CALLS_ON_A_FULL_DISK).then_some(failures)
        });
        disk.free();
        failures > 0
    }

    fn skew(&mut self, host: usize) {
        let (days, library) = (if self.random.random() { SKEW_DAYS } else { -SKEW_DAYS }, faketime().unwrap());
        let offset = format!("{days:+}d");
        let real = [("FAKETIME_DONT_FAKE_MONOTONIC", "1"), ("NO_FAKE_STAT", "1")];
        self.restart(host, &[("LD_PRELOAD", library.to_str().unwrap()), ("FAKETIME", &offset), real[0], real[1]]);
        let (log, pid) = self.site.with_host(host, |host| (host.log(), host.process.id())).unwrap();
        // libfaketime removes these only when a process exits by itself.
        for file in ["faketime_shm", "sem.faketime_sem"] {
            _ = std::fs::remove_file(format!("/dev/shm/{file}_{pid}"));
        }
        let line: serde_json::Value = serde_json::from_str(log.lines().next().unwrap()).unwrap();
        let logged: jiff::Timestamp = line["timestamp"].as_str().unwrap().parse().unwrap();
        assert_eq!(((logged.as_millisecond() - now_ms()) as f64 / 86_400_000.0).round() as i64, days);
    }

    fn retry_through_sweep(&mut self) {
        let (mut client, order) = (Client::new(self.site, self.traffic), self.traffic.fresh_order(PaymentKind::Brief));
        let mut executions = 0;
        eventually("an expired key runs again", || {
            for host in (0..self.site.hosts.len()).cycle().take(RETRIES_AT_ONCE) {
                executions += usize::from(client.call(host, order).is_execution());
            }
            (executions >= 2).then_some(())
        });
    }
}
