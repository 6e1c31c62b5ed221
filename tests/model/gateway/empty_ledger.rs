//! `apply` may change how keys are found only while the ledger is empty, and a first attempt that is under way is about
//! to make it not so. Either the change is refused, or every key that executed is still found afterwards.

use std::time::{Duration, Instant};

use serde_json::json;

use super::service::Service;
use super::{Deployment, send_at_once, verdict};
use crate::support::project::{Spec, calls_table, object};
use crate::support::{Database, Engine, Printed, Reply, Request, eventually};

const KEYS_PER_ROUND: usize = 4;
const UNPAUSED_ROUNDS: u32 = 4;

/// How long to leave one side paused if the other neither ends nor is seen to wait for it.
const MAX_PAUSE: Duration = Duration::from_secs(3);

/// Lets a test stop a transaction at its insert into a table, by holding the advisory lock that the trigger names.
const PAUSING_TRIGGERS: &str = "
    create function pause() returns trigger language plpgsql as $$
    begin perform pg_advisory_xact_lock_shared(tg_argv[0]::bigint); return new; end $$;
    create trigger pause before insert on canonhost.records for each row execute function pause(7001);
    create trigger pause before insert on canonhost.audit for each row execute function pause(7002);";
const RECORD_LOCK: u32 = 7001;
const AUDIT_LOCK: u32 = 7002;

#[derive(Debug, Clone, Copy)]
enum Timing {
    /// The attempts have been admitted and have not committed when `apply` starts.
    AttemptsPaused,
    /// `apply` has made its change and has not committed when the attempts start.
    ApplyPaused,
    /// The attempts start this long after `apply`.
    Unpaused(Duration),
}

struct Race {
    deployment: Deployment,
    /// `None` if the effect is SQL.
    service: Option<Service>,
    token: String,
}

impl Race {
    fn at_the_gateway(database: Database) -> Self {
        Self { deployment: Deployment::on(database), service: Some(Service::start()), token: "alice.0".into() }
    }

    fn with_a_sql_effect(database: Database) -> Self {
        database.script(calls_table(database.engine));
        let deployment = Deployment::on(database);
        Spec::new("1.0.0", &object(&[], json!({ "amount": { "type": "integer" } }))).write(deployment.project.path());
        Self { token: deployment.host(0).token("alice"), deployment, service: None }
    }

    fn write_api(&self, setting: &str) {
        let tables = self
            .service
            .as_ref()
            .map(|service| format!("[service]\nurl = \"{}\"\n[caller]\nask = \"/me\"\nscope = \"/id\"\n", service.url));
        // A request whose key header is no longer read must be refused. Otherwise it would rightly run each time.
        self.deployment.write_api(&format!("key_required = true\n{setting}\n{}", tables.unwrap_or_default()));
    }

    /// The key of each execution since this was last called.
    fn take_executions(&self) -> Vec<String> {
        match &self.service {
            Some(service) => service.take_calls().iter().map(|call| call.headers["idempotency-key"].clone()).collect(),
            None => self.deployment.database.try_query("delete from calls returning key").unwrap().concat(),
        }
    }

    fn run(&self) {
        let is_postgres = self.deployment.database.engine == Engine::Postgres;
        if is_postgres {
            self.deployment.database.script(PAUSING_TRIGGERS);
        }
        let key_space = if self.service.is_some() { "key_space = \"path\"" } else { "key_space = \"api\"" };
        for change in [key_space, "key_header = \"Request-Key\""] {
            if is_postgres {
                self.round(change, Timing::AttemptsPaused);
                self.round(change, Timing::ApplyPaused);
            }
            // The delays close in on the moment at which the change stops being refused.
            let (mut early, mut late) = (Duration::ZERO, self.empty_the_ledger());
            for _ in 0..UNPAUSED_ROUNDS {
                let delay = (early + late) / 2;
                *(if self.round(change, Timing::Unpaused(delay)) { &mut late } else { &mut early }) = delay;
            }
        }
    }

    /// Also restores the first `api.toml`, and gives the time that `apply` took.
    fn empty_the_ledger(&self) -> Duration {
        self.deployment.database.try_query("delete from canonhost.records").unwrap();
        self.write_api("");
        let started = Instant::now();
        self.deployment.apply(self.deployment.host(0)).success();
        started.elapsed()
    }

    /// Gives whether the change was accepted.
    fn round(&self, change: &str, timing: Timing) -> bool {
        self.empty_the_ledger();
        self.write_api(change);
        let request = |index: usize| {
            let key = format!("key-{index}");
            let request = Request::new("POST", &self.deployment.host(index).url, "/pay").token(&self.token).key(&key);
            // Half of the clients are ready for the new key header.
            if index < KEYS_PER_ROUND / 2 { request } else { request.header("request-key", &key) }.body("{}")
        };
        let requests: Vec<_> = (0..KEYS_PER_ROUND).map(request).collect();
        let (applied, replies) = self.race(&requests, timing);
        let context = format!("{change}, {timing:?}: {applied:?}");
        assert!(applied.succeeded || applied.stderr.contains("record"), "{context}");

        let mut answered = Vec::new();
        for (index, (request, first)) in requests.iter().zip(&replies).enumerate() {
            let retries = [index + 1, index].map(|host| request.via(self.deployment.host(host)).send());
            let verdicts = [first, &retries[0], &retries[1]].map(verdict);
            match verdicts.each_ref().map(String::as_str) {
                ["executed", "replayed", "replayed"] | ["unavailable", "executed", "replayed"] => {
                    answered.push(format!("key-{index}"));
                }
                ["key-missing" | "unavailable", "key-missing", "key-missing"] if applied.succeeded => {}
                _ => panic!("key-{index} got {verdicts:?}, at first with {}, in {context}", first.text()),
            }
        }
        let mut executed = self.take_executions();
        executed.sort();
        assert_eq!(executed, answered, "{context}");
        applied.succeeded
    }

    fn race(&self, requests: &[Request], timing: Timing) -> (Printed, Vec<Reply>) {
        let (apply, attempts) = (|| self.deployment.apply(self.deployment.host(0)), || send_at_once(requests));
        match timing {
            Timing::AttemptsPaused => {
                let (replies, applied) = self.overtake(RECORD_LOCK, attempts, apply);
                (applied, replies)
            }
            Timing::ApplyPaused => self.overtake(AUDIT_LOCK, apply, attempts),
            Timing::Unpaused(delay) => std::thread::scope(|scope| {
                let applying = scope.spawn(apply);
                std::thread::sleep(delay);
                let replies = attempts();
                (applying.join().unwrap(), replies)
            }),
        }
    }

    /// Stops `first` at a trigger, and lets it go on once `second` has ended or waits for it.
    fn overtake<A: Send, B: Send>(
        &self,
        lock: u32,
        first: impl FnOnce() -> A + Send,
        second: impl FnOnce() -> B + Send,
    ) -> (A, B) {
        let mut session = self.deployment.database.session();
        session.run(&format!("select pg_advisory_lock({lock})"));
        std::thread::scope(|scope| {
            let mut is_waiting = |condition: &str| {
                let locks = "pg_locks join pg_stat_activity using (pid) where datname = current_database()";
                session.run(&format!("select count(*) from {locks} and not granted and objid {condition}")) != "0"
            };
            let first = scope.spawn(first);
            eventually("the first side reaches its insert", || {
                assert!(!first.is_finished(), "the first side ended without an insert");
                is_waiting(&format!("= {lock}")).then_some(())
            });
            let (second, started) = (scope.spawn(second), Instant::now());
            eventually("the second side ends or waits", || {
                let is_stuck = is_waiting(&format!("is distinct from {lock}")) || started.elapsed() > MAX_PAUSE;
                (is_stuck || second.is_finished()).then_some(())
            });
            drop(session);
            (first.join().unwrap(), second.join().unwrap())
        })
    }
}

fn with_repeatable_read() -> Option<Database> {
    let database = Database::new(Engine::Postgres)?;
    let name = database.value("select current_database()");
    database.script(&format!("alter database {name} set default_transaction_isolation = 'repeatable read'"));
    Some(database)
}

macro_rules! no_key_is_lost {
    ($($name:ident: $race:ident($database:expr);)*) => {$(
        #[test]
        fn $name() {
            if let Some(database) = $database {
                Race::$race(database).run();
            }
        }
    )*};
}

no_key_is_lost! {
    the_gateway_loses_no_key_on_sqlite: at_the_gateway(Database::new(Engine::Sqlite));
    the_gateway_loses_no_key_on_postgres: at_the_gateway(Database::new(Engine::Postgres));
    the_gateway_loses_no_key_under_repeatable_read: at_the_gateway(with_repeatable_read());
    a_sql_effect_loses_no_key_on_sqlite: with_a_sql_effect(Database::new(Engine::Sqlite));
    a_sql_effect_loses_no_key_on_postgres: with_a_sql_effect(Database::new(Engine::Postgres));
    a_sql_effect_loses_no_key_under_repeatable_read: with_a_sql_effect(with_repeatable_read());
}
