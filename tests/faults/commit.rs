//! A connection or a server that breaks around the commit of one first attempt.

use super::proxy::{Moment, Proxy};
use super::replication::{ATTEMPTS_AWAITING_STANDBY, crash, primary, world_at};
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

#[test]
fn a_connection_dropped_during_commit_gives_unavailable_and_the_retry_replays() {
    let Some(cluster) = primary(&[]) else { return };
    let proxy = Proxy::to(cluster.port);
    let world = world_at(&proxy.url(), &[]);
    world.pay("{}").key("earlier").gets("executed");
    world.database.script("delete from calls");
    // A commit stays in its last step for as long as it waits for a standby that does not exist.
    let await_standby = |name: &str| {
        world.database.script(&format!("alter system set synchronous_standby_names = '{name}'"));
        world.database.script("select pg_reload_conf()");
    };
    await_standby("absent");
    let waiting = || world.database.count("pg_stat_activity where wait_event = 'SyncRep'");
    eventually("the host's heartbeat waits for the standby", || (waiting() > 0).then_some(()));
    let request = world.pay("{}");

    proxy.watch();
    std::thread::scope(|scope| {
        scope.spawn(|| request.gets("unavailable"));
        eventually("the commit is under way", || (world.database.count(ATTEMPTS_AWAITING_STANDBY) == 1).then_some(()));
        proxy.cut_watched();
    });
    // The server notices the lost client, but must not show the record before the standby has it.
    request.gets("in-progress");
    assert_eq!(world.calls(), 0);
    await_standby("");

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
