//! One seeded run of one profile.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::ScopedJoinHandle;
use std::time::{Duration, Instant};

use rand::seq::SliceRandom;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::checker::check;
use super::client::{Client, Traffic};
use super::history::{History, Order, PaymentKind, now_ms};
use super::nemesis::{Fault, Nemesis};
use super::rollout::Operator;
use super::site::{Profile, Site};
use super::tables;
use super::workload::{VERSIONS, generator};
use crate::support::eventually;

const CLIENTS: usize = 16;
const TIME_TO_SETTLE: Duration = Duration::from_secs(120);
const VIOLATIONS_SHOWN: usize = 3;

fn setting(name: &str, default: usize) -> usize {
    let parse = |text: String| text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number, not {text:?}"));
    std::env::var(name).map_or(default, parse)
}

fn tally<T: Ord>(items: impl IntoIterator<Item = T>) -> BTreeMap<T, usize> {
    let mut counts = BTreeMap::new();
    items.into_iter().for_each(|item| *counts.entry(item).or_default() += 1);
    counts
}

/// Ends the traffic even if the run panics, since its threads are waited for.
struct StopTrafficOnDrop<'a>(&'a Traffic);

impl Drop for StopTrafficOnDrop<'_> {
    fn drop(&mut self) {
        self.0.is_over.store(true, Relaxed);
    }
}

pub fn run(profile: Profile) {
    let seed = setting("CANONHOST_FAULTS_SEED", 1) as u64;
    let requests = setting("CANONHOST_FAULTS_REQUESTS", 3000);
    let count = setting("CANONHOST_FAULTS_COUNT", profile.faults().len());
    // Hosts deliver webhooks over hundreds of connections.
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).unwrap();

    let started = Instant::now();
    let Some(site) = Site::start(profile) else { return };
    let possible: Vec<_> = profile.faults().iter().copied().filter(|fault| fault.is_possible(&site)).collect();
    let (traffic, mut operator) = (Traffic::default(), Operator::new(&site, seed));
    let mut nemesis = Nemesis { site: &site, traffic: &traffic, random: generator(seed, u64::MAX - 1) };
    let mut fired = Vec::new();

    operator.roll_out(VERSIONS[0]);
    let setting_up = started.elapsed();
    std::thread::scope(|scope| {
        let _stop_traffic = StopTrafficOnDrop(&traffic);
        for _ in 0..CLIENTS {
            scope.spawn(|| Client::new(&site, &traffic).work(seed));
        }
        let rollout = scope.spawn(|| {
            VERSIONS[1..].iter().for_each(|version| operator.roll_out(version));
            operator.waver(&traffic);
        });
        let mut deck = Vec::new();
        for index in 1..=count {
            if deck.is_empty() {
                deck = possible.clone();
                deck.shuffle(&mut nemesis.random);
            }
            let fault = deck.pop().unwrap();
            await_calls(&traffic, requests * index / (count + 1), &rollout);
            fired.extend(nemesis.inflict(fault).then_some(fault));
        }
        await_calls(&traffic, requests, &rollout);
        await_whole_rollout(&site);
    });
    let running = started.elapsed() - setting_up;
    let history = settle(&site, traffic);

    let violations = check(&history);
    let (answers, faults) = (tally(history.calls.iter().map(|call| call.answer.label())), tally(fired));
    let settling = started.elapsed() - setting_up - running;
    println!("{profile:?}, seed {seed}: {setting_up:.0?} to set up, {running:.0?} to run, {settling:.0?} to settle");
    println!("  {} requests: {answers:?}", history.calls.len());
    println!("  {} faults: {faults:?}", faults.values().sum::<usize>());
    println!("  {} effects: {:?}", history.payments.len(), tally(history.payments.iter().map(|it| &it.release)));
    println!("  {} webhooks, {} release commands", history.webhooks.len(), operator.commands);
    println!("  {} violations: {:?}", violations.len(), tally(violations.iter().map(|violation| violation.rule)));
    let shown = violations.iter().take(VIOLATIONS_SHOWN).map(|it| format!("{:?}: {}\n", it.rule, it.evidence));
    assert!(violations.is_empty(), "{}", shown.collect::<String>());
    assert_was_eventful(&answers, &faults, if count < possible.len() { &[] } else { &possible });
}

fn await_calls(traffic: &Traffic, count: usize, rollout: &ScopedJoinHandle<()>) {
    while let before = traffic.len()
        && before < count
    {
        assert!(!rollout.is_finished(), "the operator gave up");
        eventually("clients make calls", || (traffic.len() > before).then_some(()));
    }
}

/// A short run could otherwise end before the last release has taken keys, or any has been deactivated.
fn await_whole_rollout(site: &Site) {
    let database = site.storage.database();
    let has = |rows: &str| database.count(&format!("(select 1 from {rows} limit 1) found")) == 1;
    let is_done = || has("canonhost.audit where action = 'deactivate'") && has("payments where release = '2.0.0'");
    eventually("the rollout is done", || is_done().then_some(()));
}

/// With the faults over, retries every order whose result is unknown, and gives each host a new key.
fn settle(site: &Site, traffic: Traffic) -> History {
    let (calm_ms, deadline, hosts) = (now_ms(), Instant::now() + TIME_TO_SETTLE, site.hosts.len());
    let unknown: BTreeMap<_, _> = {
        let calls = traffic.calls.lock();
        calls.iter().filter(|call| call.answer.is_unknown()).map(|call| (call.order.key, call.order)).collect()
    };
    let fresh = (0..hosts).map(|_| traffic.fresh_order(PaymentKind::Plain));
    let orders: Vec<(usize, Order)> = fresh.chain(unknown.into_values()).enumerate().collect();
    std::thread::scope(|scope| {
        for share in orders.chunks(orders.len().div_ceil(CLIENTS)) {
            let mut client = Client::new(site, &traffic);
            scope.spawn(move || {
                for &(index, order) in share {
                    while Instant::now() < deadline && client.call(index % hosts, order).is_unknown() {}
                }
            });
        }
    });
    let tables = tables::read(&site.storage.database());
    History { hosts, calm_ms, calls: traffic.calls.into_inner(), webhooks: site.subscriber.received(), ..tables }
}

/// A run in which nothing happened would break no rule either.
fn assert_was_eventful(answers: &BTreeMap<&str, usize>, fired: &BTreeMap<Fault, usize>, expected: &[Fault]) {
    for label in ["succeeded (executed)", "succeeded (replayed)", "failed (key reused)", "failed (refused)"] {
        assert!(answers.contains_key(label), "no call {label}");
    }
    for fault in expected {
        assert!(fired.contains_key(fault), "{fault:?} never fired");
    }
}
