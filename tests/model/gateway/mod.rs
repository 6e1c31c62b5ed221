//! The gateway on real hosts, in front of a service that changes and is described bit by bit. An oracle that knows each
//! request's intent judges every answer and every call. `CANONHOST_MODEL_SEEDS` sets how many APIs are tried.

mod clients;
mod empty_ledger;
mod judge;
mod operator;
mod oracle;
mod service;

use std::collections::{BTreeMap, BTreeSet};

use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tempfile::TempDir;

use self::clients::Key;
use self::judge::{Record, RecordId};
use self::operator::Rollout::{self, *};
use self::oracle::{Api, Attempt};
use self::service::Service;
use super::Report;
use crate::support::{Database, Engine, Host, Printed, Reply, Request};

const DEFAULT_SEEDS: u64 = 2;
const ROUTES: usize = 4;
const REQUESTS_PER_ROLLOUT: usize = 70;

/// Each seed takes these in an order of its own.
const ROLLOUTS: [Rollout; 10] = [
    DescribeRoute,
    DescribeRoute,
    DescribeRoute,
    DescribeRoute,
    AppendLabel,
    AppendLabel,
    AppendLabel,
    AddMinor,
    ListHeader,
    ListHeader,
];

/// What a run must have met. Otherwise finding no violation would prove little.
const MUST_BE_SEEN: [&str; 16] = [
    "Identical replayed on a route described later",
    "Identical replayed after a header was listed",
    "Identical needs-reconciliation in doubt",
    "SameIntent replayed on a route described later",
    "SameIntent replayed after a header was listed",
    "SameIntent replayed across labels",
    "SameIntent representation-unavailable across labels",
    "SameIntent needs-reconciliation across labels",
    "SameIntent needs-reconciliation on a route described later",
    "AnotherIntent key-reused across labels",
    "AnotherIntent key-reused on a route described later",
    "AnotherIntent needs-reconciliation across labels",
    "a freed key executed",
    "a first attempt raced apply",
    "activate",
    "deactivate",
];

/// A project folder, and its hosts: two on PostgreSQL, and one on SQLite.
struct Deployment {
    hosts: Vec<Host>,
    database: Database,
    project: TempDir,
}

impl Deployment {
    fn on(database: Database) -> Self {
        let environment = [("CANONHOST_HASH_KEYS", "model:0123456789abcdef0123456789abcdef")];
        let count = if database.engine == Engine::Postgres { 2 } else { 1 };
        let hosts = (0..count).map(|_| Host::start_with(&database, &environment)).collect();
        Self { hosts, database, project: TempDir::new().unwrap() }
    }

    /// Any number names a host.
    fn host(&self, index: usize) -> &Host {
        &self.hosts[index % self.hosts.len()]
    }

    fn write_api(&self, text: &str) {
        std::fs::write(self.project.path().join("api.toml"), text).unwrap();
    }

    fn apply(&self, host: &Host) -> Printed {
        host.cli_with("apply", &[&self.project.path()])
    }
}

/// `executed` for whatever the service answered, `replayed`, or a problem's code.
fn verdict(reply: &Reply) -> String {
    reply.header("canonhost-problem").map_or_else(|| reply.verdict(), String::from)
}

fn send_at_once(requests: &[Request]) -> Vec<Reply> {
    std::thread::scope(|scope| {
        let threads: Vec<_> = requests.iter().map(|request| scope.spawn(|| request.send())).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

fn fork(random: &mut ChaCha8Rng) -> ChaCha8Rng {
    ChaCha8Rng::seed_from_u64(random.random())
}

/// One API's random history of rollouts and requests.
struct Run<'a> {
    seed: u64,
    random: ChaCha8Rng,
    deployment: &'a Deployment,
    service: &'a Service,
    key_space: &'static str,
    api: Api,
    /// The first attempts that later steps may retry.
    sent: Vec<(Key, Attempt)>,
    records: BTreeMap<RecordId, Record>,
    freed: BTreeSet<RecordId>,
    /// The operator's commands so far.
    history: Vec<String>,
    report: &'a mut Report,
}

impl<'a> Run<'a> {
    fn any_host(&mut self) -> &'a Host {
        self.deployment.host(self.random.random_range(0..2))
    }

    fn violation(&mut self, kind: &'static str, detail: String) {
        let described = || format!("{kind} with seed {}: {detail}\n  {}", self.seed, self.history.join("\n  "));
        self.report.violations.entry(kind).or_insert_with(described);
    }

    fn send_requests(&mut self) {
        for _ in 0..REQUESTS_PER_ROLLOUT {
            match self.random.random_range(0..70) {
                0 => self.activate_or_deactivate(),
                1..15 => self.first_attempt(),
                _ => self.retry(),
            }
        }
    }

    fn run(&mut self) {
        self.write_project();
        self.deployment.apply(self.any_host()).success();
        self.send_requests();
        let mut rollouts = ROLLOUTS;
        rollouts.shuffle(&mut self.random);
        // Routes that are described from early on have records in every later state.
        for rollout in [DescribeRoute].into_iter().chain(rollouts) {
            self.race(rollout);
            self.send_requests();
        }
        self.audit();
    }
}

fn every_answer_and_call_is_the_one_that_the_intents_call_for(engine: Engine) {
    let seeds = std::env::var("CANONHOST_MODEL_SEEDS").map_or(DEFAULT_SEEDS, |count| count.parse().unwrap());
    let mut report = Report::default();
    for seed in 0..seeds {
        let Some(database) = Database::new(engine) else { return };
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        Run {
            seed,
            api: Api::undescribed(ROUTES, &mut random),
            random,
            deployment: &Deployment::on(database),
            service: &Service::start(),
            key_space: if seed.is_multiple_of(2) { "api" } else { "path" },
            sent: Vec::new(),
            records: BTreeMap::new(),
            freed: BTreeSet::new(),
            history: Vec::new(),
            report: &mut report,
        }
        .run();
    }
    println!("{:#?}", report.counts);
    assert!(report.violations.is_empty(), "{}", Vec::from_iter(report.violations.into_values()).join("\n\n"));
    let unseen: Vec<_> = MUST_BE_SEEN.into_iter().filter(|event| !report.counts.contains_key(*event)).collect();
    assert!(seeds < DEFAULT_SEEDS || unseen.is_empty(), "the run never met {unseen:?}");
}

#[test]
fn intents_decide_on_sqlite() {
    every_answer_and_call_is_the_one_that_the_intents_call_for(Engine::Sqlite);
}

#[test]
fn intents_decide_on_postgres() {
    every_answer_and_call_is_the_one_that_the_intents_call_for(Engine::Postgres);
}
