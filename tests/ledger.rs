//! The conformance suite: what both engines promise about an effect and its record.

use std::thread;

use rustix::process::Signal;
use serde_json::json;

use crate::requests::{TEN, first};
use crate::support::project::LOG_CALL;
use crate::support::{Database, Engine, Host, Printed, World, canonhost, eventually};

crate::on_both_engines!(
    racing_duplicates_execute_once,
    a_failed_effect_leaves_the_key_free,
    an_outcome_that_cannot_be_kept_rolls_its_effect_back,
    a_named_rejection_is_final,
    a_client_error_commits_with_its_effect,
    an_effect_gets_its_volatile_values_and_the_fingerprint_does_not,
    an_effect_that_runs_too_long_is_rolled_back,
    a_duplicate_waits_for_the_first_attempt,
    a_host_that_dies_before_its_commit_leaves_no_lease,
    a_record_replays_until_it_is_swept,
    the_database_refuses_to_change_a_pin,
    sql_that_cannot_work_is_refused_at_publish,
    quotes_and_comments_do_not_split_a_statement,
    shutdown_finishes_what_is_under_way,
    a_database_from_a_newer_host_is_refused,
);

fn racing_duplicates_execute_once(world: World) {
    world.release(first());
    let other = Host::start(&world.database);
    for round in 0..10 {
        let request = world.pay(TEN).key(&format!("k{round}"));
        let requests = [request.clone(), request.via(&other), request.body(r#"{"amount":1e1}"#)];
        let mut verdicts = thread::scope(|scope| {
            let racers: Vec<_> =
                requests.iter().cycle().take(12).map(|request| scope.spawn(|| request.send().verdict())).collect();
            racers.into_iter().map(|racer| racer.join().unwrap()).collect::<Vec<_>>()
        });
        verdicts.sort();
        assert_eq!(verdicts, [&["executed"][..], &["replayed"; 11]].concat());
    }
    assert_eq!(world.calls(), 10);
}

fn a_failed_effect_leaves_the_key_free(world: World) {
    world.database.script("create table answer (status integer); insert into answer values (503)");
    let outcome = "select status, {object}('ok', 1) as body from answer";
    world.release(first().effect(&format!("insert into calls (key) values ($3); {outcome}")));
    let failed = world.pay(TEN).gets("effect-failed");
    assert!(!failed.text().contains("503") && world.host.log().contains("the status 503"), "{}", failed.text());
    for rows in ["delete from answer", "insert into answer values (200), (200)"] {
        world.database.script(rows);
        world.pay(TEN).gets("effect-failed");
    }
    assert_eq!(world.calls(), 0);
    world.database.script("delete from answer; insert into answer values (200)");
    world.pay(r#"{"amount":99}"#).gets("executed");
}

fn an_outcome_that_cannot_be_kept_rolls_its_effect_back(mut world: World) {
    world.restart(&[("CANONHOST_MAX_OUTCOME_BYTES", "200")]);
    let note = world.database.either("$1 ->> '$.body.note'", "$1 #>> '{body,note}'");
    let outcome = format!("select 201 as status, $1 as body, {{object}}('x-note', {note}) as headers");
    world.release(first().effect(&format!("insert into calls (key) values ($3); {outcome}")));
    for note in ["n".repeat(200), "two\r\nlines".into()] {
        world.pay(json!({ "amount": 1, "note": note })).gets("effect-failed");
    }
    assert_eq!(world.calls(), 0);
    assert_eq!(world.pay(json!({ "amount": 1, "note": "fine" })).gets("executed").header("x-note"), Some("fine"));
}

fn a_named_rejection_is_final(world: World) {
    let database = &world.database;
    database.script(
        "create table seats (n integer constraint seats_left check (n >= 0), code integer unique); insert into seats values (0, 1);
         create table parents (id integer primary key); create table closed (n integer);
         create table children (parent integer constraint has_parent references parents deferrable initially deferred);",
    );
    database.script(database.either(
        "create trigger no_entry before insert on closed begin select raise(rollback, 'we are closed'); end",
        "create function no_entry() returns trigger language plpgsql as $$ begin raise 'we are closed'; end $$;
         create trigger no_entry before insert on closed execute function no_entry()",
    ));
    let cases = [
        ("update seats set n = n - 1", "seats_left"),
        ("insert into seats values (1, 1)", database.either("seats.code", "seats_code_key")),
        ("insert into children values (7)", database.either("FOREIGN KEY constraint failed", "has_parent")),
        ("insert into closed values (1)", "we are closed"),
    ];
    for (index, (statement, error)) in cases.into_iter().enumerate() {
        let reject = format!("[[effect.reject]]\nerror = \"{error}\"\nstatus = 409\nbody = {{ error = \"no\" }}");
        let effect = format!("insert into calls (key) values ($3); {statement}; {LOG_CALL}");
        world.release(first().operation(&format!("case{index}")).effect(&effect).tables(&reject));
        assert_eq!(world.pay(TEN).target(&format!("/case{index}")).gets("executed").status, 409, "{error}");
    }
    database.script("update seats set n = 1");
    let replay = world.pay(TEN).target("/case0").gets("replayed");
    assert_eq!((replay.status, replay.json(), world.calls()), (409, json!({ "error": "no" }), 0));
}

fn a_client_error_commits_with_its_effect(world: World) {
    world.release(first().effect(&LOG_CALL.replace("201", "402")));
    assert_eq!(world.pay(TEN).gets("executed").status, 402);
    assert_eq!((world.pay(TEN).gets("replayed").status, world.calls()), (402, 1));
}

fn an_effect_gets_its_volatile_values_and_the_fingerprint_does_not(world: World) {
    let effect = "select 201 as status, {object}('request', JSON($1), 'volatile', JSON($4)) as body";
    let effect = effect.replace("JSON", world.database.either("json", ""));
    world.release(first().effect(&effect).tables("[volatile]\nremark = \"/body/note\""));
    let seen = world.pay(r#"{"amount":10,"note":"first"}"#).gets("executed").json();
    assert_eq!(seen, json!({ "request": { "body": { "amount": 10, "meta": {} } }, "volatile": { "remark": "first" } }));
    world.pay(r#"{"amount":10,"note":"second"}"#).gets("replayed");
    world.pay(TEN).gets("replayed");
    world.pay(r#"{"amount":10,"note":5}"#).key("new").gets("request-invalid");
}

fn an_effect_that_runs_too_long_is_rolled_back(mut world: World) {
    world.restart(&[("CANONHOST_EFFECT_TIMEOUT", "300ms")]);
    let endless = "with recursive n (i) as (select 1 union all select i + 1 from n) select max(i) from n";
    let endless = world.database.either(endless, "select pg_sleep(600)");
    world.release(first().effect(&format!("insert into calls (key) values ($3); {endless}; {LOG_CALL}")));
    world.pay(TEN).gets("effect-failed");
    assert_eq!((world.calls(), world.database.count("canonhost.records")), (0, 0));
}

/// Sends `TEN` while `calls` is locked, runs `meanwhile` once that attempt is under way, and gives its verdict.
/// `meanwhile` gets a function that takes the lock away.
fn during_first_attempt(world: &World, meanwhile: impl FnOnce(&mut dyn FnMut())) -> String {
    let mut lock = Some(world.database.hold(world.database.either("begin immediate", "begin; lock table calls")));
    let fuel = || {
        let metrics = world.host.admin("GET", "/metrics").send().text();
        metrics.lines().find(|line| line.starts_with("canonhost_plugin_fuel_total{")).map(str::to_owned)
    };
    let (request, fuel_before) = (world.pay(TEN), fuel());
    thread::scope(|scope| {
        let attempt = scope.spawn(|| request.try_send().map_or("lost".into(), |reply| reply.verdict()));
        eventually("the attempt is under way", || (fuel() != fuel_before).then_some(()));
        meanwhile(&mut || lock = None);
        attempt.join().unwrap()
    })
}

fn a_duplicate_waits_for_the_first_attempt(mut world: World) {
    world.restart(&[("CANONHOST_DUPLICATE_WAIT", "200ms")]);
    world.release(first());
    // Installing the effect would wait for the lock too.
    world.pay(TEN).key("earlier").gets("executed");
    let long_waiting = Host::start_with(&world.database, &[("CANONHOST_DUPLICATE_WAIT", "60s")]);
    let verdict = during_first_attempt(&world, |unlock| {
        assert_eq!(world.pay(TEN).gets("in-progress").header("retry-after"), Some("1"));
        // Even a refusal waits, or its client would resubmit under a new key.
        world.pay("{}").gets("in-progress");
        world.pay(TEN).header("content-encoding", "gzip").gets("in-progress");
        assert_eq!(world.pay(TEN).send_broken_off().verdict(), "in-progress");
        if world.database.engine == Engine::Postgres {
            eventually("the attempt holds its key", || (world.database.count(OWN_LOCKS) == 1).then_some(()));
            let conflicting = world.pay(r#"{"amount":99}"#).via(&long_waiting);
            let waiting = thread::spawn(move || conflicting.gets("key-reused"));
            unlock();
            waiting.join().unwrap();
        }
        unlock();
    });
    assert_eq!((verdict.as_str(), world.calls()), ("executed", 2));
}

const OWN_LOCKS: &str =
    "pg_locks l join pg_database d on d.oid = l.database where locktype = 'advisory' and datname = current_database()";

fn a_host_that_dies_before_its_commit_leaves_no_lease(mut world: World) {
    world.release(first());
    let await_held_keys = |count| {
        if world.database.engine == Engine::Postgres {
            eventually("so many keys are held", || (world.database.count(OWN_LOCKS) == count).then_some(()));
        }
    };
    // Installing the effect would wait for the lock too.
    world.pay(TEN).key("earlier").gets("executed");
    let verdict = during_first_attempt(&world, |unlock| {
        await_held_keys(1);
        world.host.signal(Signal::KILL);
        await_held_keys(0);
        unlock();
    });
    world.restart(&[]);
    world.pay(TEN).gets("executed");
    assert_eq!((verdict.as_str(), world.calls()), ("lost", 2));
}

fn shutdown_finishes_what_is_under_way(mut world: World) {
    world.release(first());
    let verdict = during_first_attempt(&world, |unlock| {
        world.host.signal(Signal::TERM);
        eventually("the host is stopping", || world.host.log().contains("stopping").then_some(()));
        unlock();
    });
    assert_eq!(verdict, "executed");
    assert!(world.host.process.wait().unwrap().success());
    assert_eq!(world.database.count("canonhost.hosts"), 0);
}

fn a_record_replays_until_it_is_swept(mut world: World) {
    world.restart(&[("CANONHOST_SWEEP_INTERVAL", "1h")]);
    world.release(first());
    world.pay(TEN).key("kept").gets("executed");
    world.release(first().keys("retention = \"1s\""));
    world.pay(TEN).gets("executed");
    let expiry: i64 =
        world.database.value("select expires_at_ms from canonhost.records where key = 'k'").parse().unwrap();
    eventually("the record expires", || (jiff::Timestamp::now().as_millisecond() > expiry).then_some(()));
    world.pay(TEN).gets("replayed");

    world.restart(&[("CANONHOST_SWEEP_INTERVAL", "10ms")]);
    let verdict = eventually("the key is new again", || match world.pay(TEN).send().verdict().as_str() {
        "replayed" => None,
        verdict => Some(verdict.to_owned()),
    });
    assert_eq!(verdict, "executed");
    world.pay(TEN).key("kept").gets("replayed");
}

fn the_database_refuses_to_change_a_pin(world: World) {
    world.release(first());
    world.pay(TEN).gets("executed");
    for change in [
        "records set release = '9.0.0'",
        "records set digest = null",
        "records set status = 200",
        "plugins set name = 'x'",
        "releases set definition = ''",
    ] {
        let error = world.database.try_query(&format!("update canonhost.{change}")).unwrap_err();
        assert!(error.to_string().contains("cannot be changed"), "{change}: {error}");
    }
    let record = world.host.cli("record show --scope alice pay k --json").json();
    assert_eq!(record["digest"], canonhost::protocol::Digest::of(r#"{"body":{"amount":10,"meta":{}}}"#).to_string());
    assert_eq!((&record["release"], &record["canonicalizer"]["name"]), (&json!("1.0.0"), &json!("json")));
}

fn sql_that_cannot_work_is_refused_at_publish(world: World) {
    for (sql, cause) in [
        (format!("select 1;\ninsert into nowhere values (1);\n{LOG_CALL}"), "line 2"),
        (format!("commit; {LOG_CALL}"), "`commit`"),
        (format!("/* first */ ROLLBACK; {LOG_CALL}"), "`rollback`"),
        (format!("set search_path = x; {LOG_CALL}"), "`set`"),
        ("insert into calls (key) values ($3)".into(), "must return the columns"),
        ("select 201 as status, '{}' as body, 1 as header".into(), "must return the columns"),
        ("select 201 as status, cast($5 as text) as body".into(), "$1 to $4"),
        ("select 'open".into(), "never closed"),
        ("-- nothing".into(), "no statement"),
    ] {
        world.publish(first().effect(&sql)).refusal(&["pay 1.0.0", cause]);
    }
    assert_eq!(world.host.cli("release list --json").json(), json!([]));
}

fn quotes_and_comments_do_not_split_a_statement(world: World) {
    let quoted = world.database.either("'it; {name}'", "$q$it; {name}$q$");
    let effect = format!(
        "select 'it''s; commit'; -- ; commit\n/* ; end */ select 200 as status, {{object}}('a;b', {quoted}) as body -- done"
    );
    world.release(first().effect(&effect));
    assert_eq!(world.pay(TEN).gets("executed").json(), json!({ "a;b": "it; {name}" }));
}

fn a_database_from_a_newer_host_is_refused(world: World) {
    let newest = "(select max(version) from canonhost.format)";
    world.database.try_query(&format!("update canonhost.format set version = 999 where version = {newest}")).unwrap();
    let mut serve = canonhost();
    Printed::by(serve.args(["serve", "--database-url", &world.database.url]).env("CANONHOST_ADMIN_TOKEN", "t"))
        .refusal(&["a newer canonhost"]);
}

#[test]
fn an_effect_whose_function_the_database_has_lost_is_installed_again() {
    let Some(world) = World::new(Engine::Postgres) else { return };
    world.release(first());
    world.pay(TEN).key("before").gets("executed");
    let functions = "select string_agg(oid::regproc::text, ', ') from pg_proc where prosrc like '%into calls%'";
    world.database.script(&format!("drop function {}", world.database.value(functions)));
    world.pay(TEN).gets("executed");
    assert_eq!(world.calls(), 2);
}

#[test]
fn hosts_that_start_together_migrate_once() {
    for database in [Engine::Sqlite, Engine::Postgres].into_iter().filter_map(Database::new) {
        let hosts = thread::scope(|scope| {
            [(); 3].map(|()| scope.spawn(|| Host::start(&database))).map(|it| it.join().unwrap())
        });
        for host in hosts {
            assert_eq!(
                host.cli("plugin list --json").json().as_array().unwrap().len(),
                canonhost::sandbox::stock::COMPONENTS.len()
            );
        }
    }
}

#[test]
fn a_record_that_is_swept_between_the_conflict_and_its_reading_starts_over() {
    let Some(mut world) = World::new(Engine::Postgres) else { return };
    world.release(first());
    world.pay(TEN).gets("executed");
    // A fresh host attempts first, and looks the record up only once the attempt has met it.
    world.restart(&[]);
    let columns = world.database.value("select pg_get_function_result('canonhost.look_up_records'::regproc)");
    world.database.script(&format!(
        "alter function canonhost.look_up_records rename to real_look_up;
         create function canonhost.look_up_records(text[], text[], text[]) returns {columns} language sql
         as 'delete from canonhost.records; select * from canonhost.real_look_up($1, $2, $3)'"
    ));
    world.pay(TEN).gets("executed");
    assert_eq!(world.calls(), 2);
}
