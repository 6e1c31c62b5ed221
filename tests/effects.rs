//! Sharing a transaction never changes an answer. These tests put attempts in one batch through the store itself,
//! since over HTTP it would be a matter of timing.

use std::sync::Arc;

use canonhost::protocol::{Digest, Outcome, Pin, RecordKey};
use canonhost::store::{Attempt, AttemptResult, NewRecord, PreparedEffect, RejectionRule, Settings, Store, Work};
use futures_util::future::join_all;

use crate::support::{Database, Engine};

const TABLES: &str = "
    create table done (key text, transaction_id text);
    create table stock (key text constraint in_stock check (key <> 'rejected') constraint sane check (key <> 'failing'));
    create table parents (name text primary key);
    create table children (parent text references parents deferrable initially deferred);
    create table accounts (key text, n integer); insert into accounts values ('locked', 0);";

const EFFECT: &str = "
    insert into done values ($3, {transaction});
    insert into stock values ($3);
    insert into children select 'late' where $3 = 'orphan';
    insert into parents select 'late' where $3 = 'mender';
    update accounts set n = n + 1 where key = $3;
    select 201 as status, '\"' || $3 || '\"' as body";

struct Bench {
    database: Database,
    runtime: tokio::runtime::Runtime,
    store: Store,
    effect: Arc<PreparedEffect>,
}

impl Bench {
    fn new(engine: Engine, shared_transaction: bool) -> Option<Self> {
        let database = Database::new(engine)?;
        database.script(TABLES);
        // With one thread, every attempt is queued before any worker takes one.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let settings =
            Settings { connections: 8, effect_timeout: std::time::Duration::from_secs(60), max_outcome_bytes: 1000 };
        let store = runtime.block_on(Store::open(&database.url, &settings)).unwrap();
        let sql = EFFECT.replace("{transaction}", database.either("''", "txid_current()"));
        let outcome = Outcome::new(409, [], Default::default()).unwrap();
        let rejections = vec![RejectionRule { error: "in_stock".into(), outcome }];
        let effect = Arc::new(PreparedEffect::new(&sql, store.dialect(), shared_transaction, rejections));
        Some(Self { database, runtime, store, effect })
    }

    async fn attempt(&self, name: &str) -> String {
        let (version, digest) = (semver::Version::new(1, 0, 0), Digest::of(name));
        let pin = Pin {
            operation: None,
            release: version.clone(),
            reader: version,
            canonicalizer: digest.clone(),
            response_version: 1,
        };
        let record = NewRecord {
            pin: Some(pin),
            plain_canonicalizer: None,
            details: None,
            digest: Some(digest.clone()),
            request_hash: Some(digest),
            hash_key: None,
            retention_ms: Some(60_000),
        };
        let work = Work::Sql { record, effect: self.effect.clone(), request: "{}".into(), volatile: "{}".into() };
        let key = RecordKey { scope: "alice".parse().unwrap(), operation: "pay".into(), key: name.parse().unwrap() };
        match self.store.attempt(Attempt { key, generation: 0, work }).await.unwrap() {
            AttemptResult::Settled(outcome) => format!("{} {}", outcome.status, String::from_utf8_lossy(&outcome.body)),
            AttemptResult::Failed(_) => "failed".into(),
            AttemptResult::KeyIsKnown => "duplicate".into(),
            // As the service does. A batch that failed may hold its keys for a moment more.
            AttemptResult::KeyIsLocked => Box::pin(self.attempt(name)).await,
            other => panic!("{other:?}"),
        }
    }

    fn together(&self, keys: &[&str]) -> Vec<String> {
        self.runtime.block_on(join_all(keys.iter().map(|key| self.attempt(key))))
    }
}

fn on_both(test: impl Fn(Bench)) {
    [Engine::Sqlite, Engine::Postgres].into_iter().filter_map(|engine| Bench::new(engine, true)).for_each(test);
}

#[test]
fn requests_share_a_transaction_only_where_the_author_allows_it() {
    for shared in [true, false] {
        let Some(bench) = Bench::new(Engine::Postgres, shared) else { return };
        // A connection's first batch is slow while it compiles the function, and is cut short.
        let shares = (0..20).any(|round| {
            bench.together(&["a", "b", "c"].map(|key| format!("{key}{round}")).each_ref().map(String::as_str));
            bench.database.count("(select distinct transaction_id from done) t") < bench.database.count("done")
        });
        assert_eq!(shares, shared);
    }
}

#[test]
fn a_failing_or_rejected_member_changes_no_other_answer() {
    on_both(|bench| {
        assert_eq!(
            bench.together(&["a", "failing", "b", "rejected", "c"]),
            ["201 \"a\"", "failed", "201 \"b\"", "409 ", "201 \"c\""]
        );
        assert_eq!((bench.database.count("done"), bench.database.count("canonhost.records")), (3, 4));
    });
}

#[test]
fn a_duplicate_member_executes_once() {
    on_both(|bench| {
        let mut answers = bench.together(&["a", "a", "b"]);
        answers.sort();
        assert_eq!(answers, ["201 \"a\"", "201 \"b\"", "duplicate"]);
        assert_eq!(bench.database.count("done"), 2);
    });
}

#[test]
fn a_later_member_cannot_mend_a_deferred_constraint() {
    on_both(|bench| {
        assert_eq!(bench.together(&["a", "orphan", "b"]), ["201 \"a\"", "failed", "201 \"b\""]);
        // Run alone, the two may go in either order. They must not succeed as one transaction.
        let answers = bench.together(&["orphan", "mender"]);
        assert_eq!(answers[1], "201 \"mender\"");
        let transactions =
            bench.database.count("(select distinct transaction_id from done where key in ('orphan', 'mender')) t");
        assert!(answers[0] == "failed" || transactions == 2, "{answers:?}");
    });
}

#[test]
fn a_member_that_waits_for_a_lock_holds_up_no_other() {
    let Some(bench) = Bench::new(Engine::Postgres, true) else { return };
    let lock = bench.database.hold("begin; update accounts set n = 5 where key = 'locked'");
    let others = async {
        let answers = join_all(["a", "b"].map(|key| bench.attempt(key))).await;
        drop(lock);
        answers
    };
    let (others, locked) = bench.runtime.block_on(async { tokio::join!(others, bench.attempt("locked")) });
    assert_eq!((others, locked.as_str()), (vec!["201 \"a\"".into(), "201 \"b\"".into()], "201 \"locked\""));
    assert_eq!(bench.database.value("select n from accounts where key = 'locked'"), "1");
}
