//! PgBouncer in transaction mode.

use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use rustix::process::Signal;

use super::replication::{primary, world_at};
use crate::requests::{TEN, first};
use crate::support::cluster::{Cluster, unprivileged};
use crate::support::{Database, Host, World, eventually, free_port, skip};

pub struct Pooler {
    pub port: u16,
    process: Child,
}

impl Pooler {
    /// `None` if the test has been reported as skipped.
    pub fn before(cluster: &Cluster) -> Option<Self> {
        Self::with_database_options(cluster, "")
    }

    fn with_database_options(cluster: &Cluster, options: &str) -> Option<Self> {
        let is_installed = |program: &&str| Command::new(program).arg("--version").output().is_ok();
        let program = ["pgbouncer", "/usr/sbin/pgbouncer"]
            .into_iter()
            .find(is_installed)
            .or_else(|| skip("install PgBouncer"))?;
        let (port, file) = (free_port(), cluster.folder.join("pgbouncer.ini"));
        // The pool is smaller than the hosts' own, so that their transactions move between server connections.
        let settings = format!(
            "[databases]\npostgres = host=127.0.0.1 port={} user=postgres {options}\n\
             [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n\
             pool_mode = transaction\ndefault_pool_size = 8\nmax_client_conn = 200\n\
             server_login_retry = 0.1\n",
            cluster.port
        );
        std::fs::write(&file, settings).unwrap();
        let process = unprivileged(program).arg(file).stderr(Stdio::null()).spawn().unwrap();
        let mut pooler = Self { port, process };
        eventually("PgBouncer listens", || {
            assert!(pooler.process.try_wait().unwrap().is_none(), "PgBouncer exited");
            TcpStream::connect(("127.0.0.1", port)).ok()
        });
        Some(pooler)
    }

    fn database(&self) -> Database {
        Database::at(&format!("postgres://postgres@127.0.0.1:{}/postgres", self.port))
    }
}

impl Drop for Pooler {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

/// Such a pooler looks like a direct connection, yet a prepared statement's name may mean another host's statement.
#[test]
fn each_operation_runs_its_own_effect_behind_a_pooler_that_sets_the_application_name() {
    const OPERATIONS: [&str; 2] = ["pay", "refund"];
    const CLIENTS: usize = 12;
    const REQUESTS_PER_CLIENT: usize = 40;
    let Some(cluster) = primary(&[]) else { return };
    let Some(pooler) = Pooler::with_database_options(&cluster, "application_name=canonhost") else { return };
    let world = World::on(pooler.database(), &[]);
    for name in OPERATIONS {
        let effect = format!(
            "insert into calls (scope, key) values ('{name}', $3) returning 201 as status, to_jsonb(scope) as body"
        );
        world.release(first().operation(name).effect(&effect));
    }
    let other = Host::start(&pooler.database());

    let send = |client: usize, number: usize| {
        let (host, name) = ([&world.host, &other][client % 2], OPERATIONS[(client / 2 + number) % 2]);
        let request = world.pay(TEN).via(host).target(&format!("/{name}")).key(&format!("{name}-{client}-{number}"));
        assert_eq!(request.gets("executed").json(), name);
        assert_eq!(request.gets("replayed").json(), name);
    };
    std::thread::scope(|scope| {
        for client in 0..CLIENTS {
            scope.spawn(move || (0..REQUESTS_PER_CLIENT).for_each(|number| send(client, number)));
        }
    });
    let with_own_effect = world.database.count("calls where key like scope || '-%'");
    assert_eq!([world.calls(), with_own_effect], [CLIENTS * REQUESTS_PER_CLIENT; 2]);
}

/// An attempt is one statement that commits by itself, so it needs nothing more from its host.
#[test]
fn a_host_that_freezes_or_dies_behind_a_pooler_holds_no_key() {
    let Some(cluster) = primary(&[]) else { return };
    let Some(pooler) = Pooler::before(&cluster) else { return };
    let world = world_at(&cluster.url(), &[]);
    let await_held_keys = |count| {
        let held = || world.database.count("pg_locks where locktype = 'advisory'");
        eventually("so many keys are held", || (held() == count).then_some(()));
    };
    // Whether a dead host's attempt commits depends on when the server notices the closed connection.
    let cases = [(Signal::STOP, &["replayed"][..]), (Signal::KILL, &["replayed", "executed"])];
    for (index, (signal, verdicts)) in cases.into_iter().enumerate() {
        let (victim, request) = (Host::start(&pooler.database()), world.pay("{}").key(&format!("k{index}")));
        request.key(&format!("earlier{index}")).via(&victim).gets("executed");
        let lock = world.database.hold("begin; lock table calls");
        let doomed = request.via(&victim);
        std::thread::spawn(move || doomed.try_send().is_ok());
        let blocked = "pg_locks where relation = 'calls'::regclass and not granted";
        eventually("the effect waits for the table", || (world.database.count(blocked) == 1).then_some(()));
        await_held_keys(1);
        victim.signal(signal);
        drop(lock);
        await_held_keys(0);
        let verdict = request.send().verdict();
        assert!(verdicts.contains(&verdict.as_str()), "{verdict} after {signal:?}");
    }
    assert_eq!(world.calls(), 4);
}
