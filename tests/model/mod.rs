//! Random release trees, lifecycle commands and retries on real hosts, judged by an oracle that knows only intents.
//! `CANONHOST_MODEL_SEEDS` sets how many trees are grown.

mod changes;
mod clients;
mod dialect;
mod gateway;
mod operator;
mod oracle;

use std::collections::BTreeMap;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use self::changes::Change;
use crate::gallery::guests::Guest;
use crate::on_both_engines;
use crate::support::{Engine, Host, World};

const DEFAULT_SEEDS: u64 = 6;
const RELEASES_PER_TREE: usize = 8;
const REPLACEMENTS_PER_TREE: usize = 2;
const ACTIONS_PER_RELEASE: usize = 40;

/// What a run must have met, besides every kind of change. Otherwise finding no violation would prove little.
const MUST_BE_SEEN: [&str; 22] = [
    "Minor",
    "Upgrade",
    "UpgradeOrKeep",
    "Keep",
    "Incompatible",
    "Deactivated",
    "Retired",
    "revision",
    "both orders",
    "replayed across majors",
    "key-reused across majors",
    "needs-reconciliation across majors",
    "the same intent replayed across an inexact step",
    "the same intent needs-reconciliation across an inexact step",
    "a first release replaced",
    "a later release replaced",
    "replayed in a replaced release",
    "key-reused in a replaced release",
    "needs-reconciliation in a replaced release",
    "release-not-active",
    "request-invalid",
    "version-retired",
];

on_both_engines!(every_answer_is_the_one_that_the_intents_call_for);

#[derive(Default)]
struct Report {
    counts: BTreeMap<String, usize>,
    /// The first violation of each kind.
    violations: BTreeMap<&'static str, String>,
}

impl Report {
    fn seen(&mut self, event: impl Into<String>) {
        *self.counts.entry(event.into()).or_default() += 1;
    }
}

/// One operation's random history of releases, commands and requests.
struct Run<'a> {
    operation: String,
    random: ChaCha8Rng,
    hosts: &'a [&'a Host],
    token: &'a str,
    /// What a major may change.
    changes: &'a [Change],
    tree: oracle::Tree,
    known: BTreeMap<String, clients::Known>,
    /// The operator's commands so far.
    history: Vec<String>,
    report: &'a mut Report,
}

impl<'a> Run<'a> {
    fn any_host(&mut self) -> &'a Host {
        self.hosts.choose(&mut self.random).unwrap()
    }

    fn violation(&mut self, kind: &'static str, detail: String) {
        let described = || format!("{kind} in {}: {detail}\n  {}", self.operation, self.history.join("\n  "));
        self.report.violations.entry(kind).or_insert_with(described);
    }

    fn grow(&mut self) {
        for _ in 0..RELEASES_PER_TREE {
            self.publish_next();
            self.act();
        }
        for _ in 0..REPLACEMENTS_PER_TREE {
            self.replace_a_release();
            self.act();
        }
    }

    fn act(&mut self) {
        for _ in 0..ACTIONS_PER_RELEASE {
            match self.random.random_range(0..40) {
                0 => self.run_a_lifecycle_command(),
                1..5 => self.race(),
                5..15 => self.send_in_both_orders(),
                _ => self.retry(),
            }
        }
    }
}

fn every_answer_is_the_one_that_the_intents_call_for(world: World) {
    let seeds = std::env::var("CANONHOST_MODEL_SEEDS").map_or(DEFAULT_SEEDS, |count| count.parse().unwrap());
    let second = (world.database.engine == Engine::Postgres).then(|| Host::start(&world.database));
    let hosts: Vec<_> = [&world.host].into_iter().chain(&second).collect();
    let has_own_adapter = Guest::Adapter.upload(&world).is_some();
    let changes: Vec<_> = changes::ALL.into_iter().filter(|it| has_own_adapter || *it != Change::Custom).collect();
    let mut report = Report::default();
    for seed in 0..seeds {
        let mut run = Run {
            operation: format!("seed{seed}"),
            random: ChaCha8Rng::seed_from_u64(seed),
            hosts: &hosts,
            token: &world.token,
            changes: &changes,
            tree: oracle::Tree::default(),
            known: BTreeMap::new(),
            history: Vec::new(),
            report: &mut report,
        };
        run.grow();
        run.audit(
            &world
                .database
                .try_query(&format!("select key, request from calls where key like 'seed{seed}-%'"))
                .unwrap(),
        );
    }
    println!("{:?}", report.counts);
    assert!(report.violations.is_empty(), "{}", Vec::from_iter(report.violations.into_values()).join("\n\n"));
    let expected = changes.iter().map(|change| format!("{change:?}")).chain(MUST_BE_SEEN.map(String::from));
    let unseen: Vec<_> = expected.filter(|event| !report.counts.contains_key(event)).collect();
    assert!(seeds < DEFAULT_SEEDS || unseen.is_empty(), "the run never met {unseen:?}");
}
