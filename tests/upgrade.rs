//! What the migration does to a ledger of format 1, and how hosts of that format fare during a rolling upgrade.

use serde_json::json;

use crate::durability::restore;
use crate::postgres::databases::{PUBLISH_EVERYTHING, assert_works_under_publication};
use crate::postgres::privileges::{GENEROUS_DEFAULTS, WRITE_MESSAGE, assert_delivers, assert_is_shut_out};
use crate::providers::calling;
use crate::providers::server::{CREATED, Server};
use crate::requests::first;
use crate::support::cluster::Cluster;
use crate::support::{Database, Engine, Host, Printed, Request, World, canonhost, eventually, repository};

crate::on_both_engines!(a_host_refuses_a_database_whose_migration_differs_from_its_own);

/// The ledger's record of [`recorded_payment`]. It follows `from`.
const RECORDED: &str = "canonhost.records where operation = 'pay' and key = 'k'";

/// A host of format 1 reports itself so. This one never falls silent, and has loaded every generation.
const ADD_OLD_HOST: &str =
    "insert into canonhost.hosts (id, generation, seen_at_ms) values ('old-host', 1000, 9000000000000)";

fn restore_format_1(database: &Database) {
    restore(&repository().join("tests/ledgers/format-1"), database);
}

/// `None` if the test has been reported as skipped.
fn format_1(engine: Engine) -> Option<Database> {
    Database::new(engine).inspect(restore_format_1)
}

fn upgrade(database: Database) -> World {
    World::with_host(Host::start_with(&database, &[("CANONHOST_SWEEP_INTERVAL", "20ms")]), database)
}

fn recorded_payment(world: &World) -> Request {
    world.pay("amount=1").header("content-type", "application/x-www-form-urlencoded").major(1)
}

/// Stores a call of [`recorded_payment`] that is due, as a host of format 1 would have left it.
fn add_pending_call(database: &Database, provider: &Server, key: &str, is_in_doubt: bool, window_ms: Option<u64>) {
    let request_hash = database.value(&format!("select request_hash from {RECORDED}"));
    let call = json!({
        "method": "POST", "url": format!("{}/{key}", provider.url), "headers": [["idempotency-key", key]],
        "secret_headers": {}, "body": "amount=1", "deduplicates_for_ms": window_ms, "retention_ms": 86_400_000,
        "request_hash": request_hash.trim_start_matches("\\x"),
    });
    let now_ms = jiff::Timestamp::now().as_millisecond();
    let in_doubt_since_ms = json!(is_in_doubt.then_some(now_ms));
    let copied = "scope, operation, release, reader, canonicalizer, response_version, digest, request_hash";
    for insert in [
        format!(
            "insert into canonhost.records (key, state, created_at_ms, {copied})
             select '{key}', 'pending', {now_ms}, {copied} from {RECORDED}"
        ),
        format!(
            "insert into canonhost.calls values ('alice', 'pay', '{key}', '{call}', 1, 0, false, {in_doubt_since_ms})"
        ),
    ] {
        database.try_query(&insert).unwrap();
    }
}

#[test]
fn pending_calls_that_never_ran_are_freed_and_those_in_doubt_are_kept() {
    for database in [Engine::Sqlite, Engine::Postgres].into_iter().filter_map(format_1) {
        let (provider, a_day_ms) = (Server::start(), Some(86_400_000));
        add_pending_call(&database, &provider, "never-ran", false, a_day_ms);
        add_pending_call(&database, &provider, "repeatable", true, a_day_ms);
        add_pending_call(&database, &provider, "ambiguous", true, None);
        let world = upgrade(database);
        eventually("no call is pending", || (world.database.count("canonhost.calls") == 0).then_some(()));
        assert_eq!(provider.calls().iter().map(|call| &call.target).collect::<Vec<_>>(), ["/repeatable"]);

        let request = recorded_payment(&world);
        request.key("never-ran").body("amount=2").gets("executed");
        assert_eq!(request.key("repeatable").gets("replayed").text(), CREATED);
        request.key("ambiguous").gets("needs-reconciliation");
    }
}

#[test]
fn the_outbox_keeps_its_messages_effects_and_applications_and_shuts_other_roles_out() {
    let Some(cluster) = Cluster::private(&[]) else { return };
    let database = cluster.database_as("postgres");
    database.script(GENEROUS_DEFAULTS);
    restore_format_1(&database);
    database.script(&format!(
        "create role application login; call canonhost.grant_application('application');
         create role self_granted login; grant insert (topic, payload) on canonhost_outbox to self_granted;
         update canonhost.revisions set terms = replace(terms, 'insert into calls', $${WRITE_MESSAGE}; insert into calls$$)"
    ));
    for role in ["application", "self_granted", "anon"] {
        cluster.database_as(role).script(WRITE_MESSAGE);
    }

    let world = upgrade(database);
    for role in ["anon", "self_granted"] {
        assert_is_shut_out(&cluster, role);
    }
    let mut application = cluster.database_as("application").session();
    application.run(WRITE_MESSAGE);
    application.fails("select payload from canonhost_outbox", "42501");
    application.fails("select canonhost.claim('no ticket')", "CH001");
    application.fails("select canonhost.complete_bytes('no ticket', 201, '')", "CH004");
    application.fails("select canonhost.middleware_rules()", "CH005");
    recorded_payment(&world).key("new").gets("executed");
    assert_delivers(&world, 5);
}

/// A role named `canonhost` had the host's schema first on its search path, so format 1 made the outbox there.
#[test]
fn an_outbox_that_lay_in_the_hosts_schema_already_is_kept() {
    let Some(cluster) = Cluster::private(&[]) else { return };
    let (superuser, database) = (cluster.database_as("postgres"), cluster.database_as("canonhost"));
    superuser.script("create role canonhost login; create role application login");
    superuser.script("alter database postgres owner to canonhost");
    restore_format_1(&database);
    database.script(&format!("alter table public.canonhost_outbox set schema canonhost; {WRITE_MESSAGE}"));

    let world = upgrade(database);
    recorded_payment(&world).key("new").gets("executed");
    assert_eq!(world.database.count("public.calls where key = 'new'"), 1);
    superuser.script("call canonhost.grant_application('application')");
    cluster.database_as("application").script(WRITE_MESSAGE);
    assert_delivers(&world, 2);
}

#[test]
fn a_ledger_is_upgraded_under_a_publication_for_all_tables() {
    let Some(database) = format_1(Engine::Postgres) else { return };
    database.script(PUBLISH_EVERYTHING);
    let world = upgrade(database);
    recorded_payment(&world).gets("replayed");
    assert_works_under_publication(&world);
}

#[test]
fn free_pages_that_hold_what_an_earlier_host_redacted_are_overwritten() {
    const OUTCOME: &str = "<redacted-earlier>";
    let database = format_1(Engine::Sqlite).unwrap();
    database.script(&format!(
        "pragma secure_delete = off;
         insert into canonhost_records (scope, operation, key, state, release, created_at_ms, status, body)
         values ('alice', 'pay', 'large', 'settled', '', 0, 200, cast('{}' as blob));
         update canonhost_records set state = 'redacted', status = null, body = null where key = 'large'",
        // A row's start stays on a page that is still in use.
        " ".repeat(5000) + &OUTCOME.repeat(20_000)
    ));
    assert!(database.files_contain(OUTCOME));
    assert!(!upgrade(database).database.files_contain(OUTCOME));
}

fn a_host_refuses_a_database_whose_migration_differs_from_its_own(world: World) {
    let swap = "update canonhost.migrations set sha256 = (select sha256 from canonhost.migrations where version = 1)";
    world.database.try_query(swap).unwrap();
    let mut serve = canonhost();
    serve.args(["serve", "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"]).env("CANONHOST_ADMIN_TOKEN", "t");
    Printed::by(serve.args(["--database-url", &world.database.url])).refusal(&["migration 2"]);
}

#[test]
fn a_release_that_a_live_host_of_format_1_could_not_read_is_refused() {
    for database in [Engine::Sqlite, Engine::Postgres].into_iter().filter_map(format_1) {
        let (world, provider) = (upgrade(database), Server::closed());
        world.database.try_query(ADD_OLD_HOST).unwrap();
        let charge = |options| calling(first().operation("charge"), &provider.url, options);
        world.release(charge(""));
        charge("not_executed = [404]").write(world.project.path());
        world.host.cli_with("apply", &[&world.project.path()]).refusal(&["charge 1.0.0", "old-host"]);

        world.database.try_query("update canonhost.hosts set seen_at_ms = 0 where id = 'old-host'").unwrap();
        world.host.cli_with("apply", &[&world.project.path()]).success();
    }
}

#[test]
fn effects_of_a_host_of_format_1_work_until_it_has_gone() {
    let Some(database) = format_1(Engine::Postgres) else { return };
    database.script(ADD_OLD_HOST);
    let old_functions = "pg_proc where pronamespace = 'canonhost'::regnamespace and proname ~ '^attempt_[0-9a-f]{32}'";
    let (installed, world) = (database.count(old_functions), upgrade(database));
    let database = &world.database;

    // The end of an expired record shows that a sweep has run.
    database.script("update canonhost.records set expires_at_ms = 0 where key = 'imported'");
    eventually("a sweep runs", || (database.count("canonhost.records where key = 'imported'") == 0).then_some(()));
    assert_eq!(database.count(old_functions), installed);
    let function = database.value(&format!("select min(proname) from {old_functions} and prosrc like '%into calls%'"));
    database.script(&format!(
        "select canonhost.{function}('{{}}', scope, 'from-old-host', '{{}}', 1000, (select generation from canonhost.catalogue),
           operation, release, canonicalizer, response_version, hash_key, 86400000, reader, digest, request_hash)
         from {RECORDED}"
    ));
    recorded_payment(&world).key("from-old-host").gets("replayed");

    database.script("delete from canonhost.hosts where id = 'old-host'");
    eventually("the old functions are dropped", || (database.count(old_functions) == 0).then_some(()));
    recorded_payment(&world).key("new").gets("executed");
}
