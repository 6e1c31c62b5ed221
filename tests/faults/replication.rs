//! PostgreSQL servers that can be crashed, followed and promoted.

use super::proxy::Proxy;
use crate::support::cluster::Cluster;
use crate::support::project::{Spec, object};
use crate::support::{Database, Printed, Request, World, canonhost, eventually};

const SETTINGS: [&str; 3] = ["max_connections = 200", "max_wal_size = 128MB", "wal_keep_size = 64MB"];

/// The backends whose first attempt has committed locally, and waits for the standby. It follows `from`.
pub const ATTEMPTS_AWAITING_STANDBY: &str =
    "pg_stat_activity where wait_event = 'SyncRep' and pid in (select pid from pg_locks where locktype = 'advisory')";

/// A crash of the server alone loses nothing that it has written, so it needs no `fsync`. `None` if the test has been
/// reported as skipped.
pub fn primary(settings: &[&str]) -> Option<Cluster> {
    Cluster::private(&[&SETTINGS, settings].concat())
}

/// Stops the server without a checkpoint, and without writing what is still in its buffers.
pub fn crash(cluster: &Cluster) {
    cluster.run("pg_ctl", &["-w", "-m", "immediate", "stop"]);
}

/// From now on the primary's commits wait for the new server.
pub fn synchronous_standby(primary: &Cluster) -> Cluster {
    let standby = Cluster::empty().unwrap();
    standby.run("pg_basebackup", &["-d", &primary.url(), "--write-recovery-conf", "--checkpoint=fast", "--no-sync"]);
    standby.configure(&[]);
    standby.resume();
    primary.configure(&["synchronous_standby_names = '*'"]);
    primary.run("pg_ctl", &["reload"]);
    await_standby(primary);
    standby
}

/// A primary that has restarted shows commits that its standby may lack, so the standby is unfit until it has caught up.
pub fn await_standby(primary: &Cluster) {
    let database = Database::at(&primary.url());
    let position = database.value("select pg_current_wal_flush_lsn()");
    let caught_up = format!("pg_stat_replication where sync_state = 'sync' and flush_lsn >= '{position}'");
    eventually("the standby catches up", || (database.count(&caught_up) == 1).then_some(()));
}

/// One host, with `POST /pay` active.
pub fn world_at(url: &str, environment: &[(&str, &str)]) -> World {
    let world = World::on(Database::at(url), environment);
    world.release(Spec::new("1.0.0", &object(&[], serde_json::json!({ "amount": { "type": "integer" } }))));
    world
}

#[test]
fn a_host_does_not_start_on_a_replica() {
    let Some(primary) = primary(&[]) else { return };
    let standby = synchronous_standby(&primary);
    let mut serve = canonhost();
    serve.args(["serve", "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0", "--database-url", &standby.url()]);
    Printed::by(serve.env("CANONHOST_ADMIN_TOKEN", "unused")).refusal(&["replica", "use the primary"]);
}

#[test]
fn a_host_whose_url_comes_to_lead_to_a_replica_answers_nothing_from_it() {
    let Some(primary) = primary(&[]) else { return };
    let (standby, proxy) = (synchronous_standby(&primary), Proxy::to(primary.port));
    let world = world_at(&proxy.url(), &[]);
    world.pay("{}").gets("executed");

    proxy.redirect(standby.port);
    crash(&primary);
    eventually("the host meets the replica", || {
        world.pay("{}").gets("unavailable");
        world.host.log().contains("is a replica").then_some(())
    });
    standby.run("pg_ctl", &["-w", "promote"]);
    world.pay("{}").gets("replayed");
}

/// PostgreSQL takes a cancellation there as leave to report the commit as done.
#[test]
fn the_effect_timeout_does_not_cut_the_wait_for_a_standby_short() {
    let Some(primary) = primary(&[]) else { return };
    let standby = synchronous_standby(&primary);
    let world = world_at(&primary.url(), &[("CANONHOST_EFFECT_TIMEOUT", "2s")]);
    world.pay("{}").key("first").gets("executed");

    crash(&standby);
    world.pay("{}").gets("unavailable");
    standby.resume();
    await_standby(&primary);
    world.pay("{}").gets("replayed");
}

/// Sends a first attempt that must end as `unavailable`, and runs `meanwhile` once its commit waits for the standby.
fn interrupt_wait_for_standby(world: &World, request: &Request, meanwhile: impl FnOnce()) {
    std::thread::scope(|scope| {
        scope.spawn(|| request.gets("unavailable"));
        eventually("the commit waits", || (world.database.count(ATTEMPTS_AWAITING_STANDBY) == 1).then_some(()));
        meanwhile();
    });
}

#[track_caller]
fn first_verdict_once_available(request: &Request) -> String {
    eventually("the host answers", || Some(request.send().verdict()).filter(|verdict| verdict != "unavailable"))
}

/// A primary that restarts shows every commit in its own log, though a promotion would lose those that no standby has.
#[test]
fn a_record_that_no_standby_has_gives_no_answer_after_the_primary_restarts() {
    let Some(primary) = primary(&[]) else { return };
    let standby = synchronous_standby(&primary);
    let world = world_at(&primary.url(), &[]);
    let [replicated, unreplicated] = ["replicated", "unreplicated"].map(|key| world.pay("{}").key(key));
    replicated.gets("executed");
    replicated.gets("replayed");

    crash(&standby);
    interrupt_wait_for_standby(&world, &unreplicated, || {
        replicated.gets("replayed");
        crash(&primary);
    });
    primary.resume();
    assert_eq!(world.database.count("canonhost.records"), 2);
    assert_eq!(first_verdict_once_available(&replicated), "replayed");
    std::thread::scope(|scope| {
        scope.spawn(|| unreplicated.body(r#"{"amount":6}"#).gets("unavailable"));
        unreplicated.gets("unavailable");
    });

    standby.resume();
    assert_eq!(first_verdict_once_available(&unreplicated), "replayed");
    assert_eq!(world.calls(), 2);
}

#[test]
fn a_commit_whose_wait_for_the_standby_is_cancelled_is_no_success() {
    let Some(primary) = primary(&[]) else { return };
    let standby = synchronous_standby(&primary);
    let world = world_at(&primary.url(), &[]);
    let request = world.pay("{}");
    request.key("first").gets("executed");

    crash(&standby);
    interrupt_wait_for_standby(&world, &request, || {
        world.database.script(&format!("select pg_cancel_backend(pid) from {ATTEMPTS_AWAITING_STANDBY}"));
    });
    standby.resume();
    assert_eq!(first_verdict_once_available(&request), "replayed");
    assert_eq!(world.calls(), 2);
}
