//! A connection or a server that breaks around the commit of one first attempt.

use rustix::process::Signal;

use super::pooler::Pooler;
use super::proxy::{Moment, Proxy};
use super::replication::{crash, primary, world_at};
use super::site::UNUSUAL_DEFAULTS;
use crate::support::{Database, Host, eventually};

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
    let waiting = |query: &str| {
        world.database.count(&format!("pg_stat_activity where wait_event = 'SyncRep' and query like '{query}'"))
    };
    await_standby("absent");
    eventually("the host's heartbeat waits for the standby", || (waiting("%") > 0).then_some(()));
    let request = world.pay("{}");

    proxy.watch();
    std::thread::scope(|scope| {
        scope.spawn(|| request.gets("unavailable"));
        eventually("the commit is under way", || (waiting("%attempt%") == 1).then_some(()));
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

/// Behind a pooler the host itself says when to commit, so a host that never says it must lose its hold on the key.
#[test]
fn a_host_that_freezes_or_dies_behind_a_pooler_leaves_its_key_to_others() {
    let Some(cluster) = primary(&[]) else { return };
    let Some(pooler) = Pooler::before(&cluster) else { return };
    let world = world_at(&cluster.url(), &[]);
    let pooled = Database::at(&format!("postgres://postgres@127.0.0.1:{}/postgres", pooler.port));
    let await_held_keys = |count| {
        let held = || world.database.count("pg_locks where locktype = 'advisory'");
        eventually("so many keys are held", || (held() == count).then_some(()));
    };
    for (index, signal) in [Signal::STOP, Signal::KILL].into_iter().enumerate() {
        let (victim, request) = (Host::start(&pooled), world.pay("{}").key(&format!("k{index}")));
        request.key(&format!("earlier{index}")).via(&victim).gets("executed");
        let mut lock = Some(world.database.hold("begin; lock table calls"));
        let doomed = request.via(&victim);
        std::thread::spawn(move || doomed.try_send().is_ok());
        await_held_keys(1);
        victim.signal(signal);
        // The frozen host's effect finishes, and then waits for a commit. The dead host's is still blocked.
        lock.take_if(|_| signal == Signal::STOP);
        await_held_keys(0);
        drop(lock);
        request.gets("executed");
    }
    assert_eq!(world.calls(), 4);
}
