//! PostgreSQL servers that can be crashed, followed and promoted.

use super::proxy::Proxy;
use crate::support::cluster::Cluster;
use crate::support::project::{Spec, calls_table, object};
use crate::support::{Database, Engine, Host, Printed, World, canonhost, eventually, skip};

/// A crash of the server alone loses nothing that it has written, so `fsync` plays no part.
const SETTINGS: [&str; 4] = ["fsync = off", "max_connections = 200", "max_wal_size = 128MB", "wal_keep_size = 64MB"];

/// `None` if the test has been reported as skipped.
pub fn primary(settings: &[&str]) -> Option<Cluster> {
    Cluster::start(&[&SETTINGS, settings].concat()).or_else(|| skip("install PostgreSQL's server programs"))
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
    let database = Database::at(url);
    database.script(calls_table(Engine::Postgres));
    let host = Host::start_with(&database, environment);
    let world = World { token: host.token("alice"), host, database, project: tempfile::TempDir::new().unwrap() };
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
