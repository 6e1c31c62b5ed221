//! A connection or a server that breaks around the commit of one first attempt.

use super::proxy::{Moment, Proxy};
use super::replication::{crash, primary, world_at};
use super::site::UNUSUAL_DEFAULTS;
use crate::support::eventually;

#[test]
fn a_connection_dropped_around_an_attempt_gives_unavailable_and_the_retry_settles_it() {
    let Some(cluster) = primary(&[]) else { return };
    let proxy = Proxy::to(cluster.port);
    let world = world_at(&proxy.url(), &[]);
    for (moment, verdict) in [(Moment::Before, "executed"), (Moment::After, "replayed")] {
        let request = world.pay("{}").key(verdict);
        proxy.cut_next(1, moment);
        request.gets("unavailable");
        request.gets(verdict);
    }
    assert_eq!(world.calls(), 2);
}

/// A deferred trigger runs inside COMMIT, and this one stays there until `gate` has a row.
const SLOW_COMMIT: &str = "create table gate ();
    create function await_gate() returns trigger language plpgsql as $$ begin
      while not exists (select from gate) loop perform pg_sleep(0.01); end loop;
      return null;
    end $$;
    create constraint trigger slow after insert on calls initially deferred for each row execute function await_gate()";

#[test]
fn a_connection_dropped_during_commit_gives_unavailable_and_the_retry_replays() {
    let Some(cluster) = primary(&[]) else { return };
    let proxy = Proxy::to(cluster.port);
    let world = world_at(&proxy.url(), &[]);
    world.database.script(SLOW_COMMIT);
    let request = world.pay("{}");

    proxy.watch();
    std::thread::scope(|scope| {
        scope.spawn(|| request.gets("unavailable"));
        let is_committing = || world.database.count("pg_stat_activity where wait_event = 'PgSleep'") == 1;
        eventually("the commit is under way", || is_committing().then_some(()));
        proxy.cut_watched();
    });
    assert_eq!(world.calls(), 0);
    world.database.script("insert into gate default values");

    let replay = request.gets("replayed");
    assert_eq!(replay.json()["id"].to_string(), world.database.value("select id from calls"));
    assert_eq!(world.calls(), 1);
}

/// In a busy run, other commits soon flush one that was not waited for. Here only a heartbeat can, hence the repeats.
#[test]
fn an_acknowledged_outcome_survives_a_crash_where_commits_are_asynchronous() {
    let Some(cluster) = primary(&UNUSUAL_DEFAULTS) else { return };
    let world = world_at(&cluster.url(), &[]);
    world.database.script("checkpoint");
    for key in ["a", "b", "c"] {
        let request = world.pay("{}").key(key);
        request.gets("executed");
        crash(&cluster);
        cluster.resume();
        let verdict =
            eventually("the host reconnects", || Some(request.send().verdict()).filter(|it| it != "unavailable"));
        assert_eq!(verdict, "replayed", "the crash took an acknowledged outcome");
    }
}
