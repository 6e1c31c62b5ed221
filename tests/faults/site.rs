//! A profile's servers and hosts.

use parking_lot::{Mutex, RwLock};

use super::disk::Disk;
use super::history::SCOPES;
use super::pooler::Pooler;
use super::proxy::Proxy;
use super::replication::{primary, synchronous_standby};
use super::subscriber::Subscriber;
use super::workload::PAYMENTS_TABLE;
use crate::support::cluster::Cluster;
use crate::support::{Database, Engine, Host};

const HOST_SETTINGS: [(&str, &str); 2] = [("CANONHOST_SWEEP_INTERVAL", "200ms"), ("CANONHOST_CONNECTIONS", "8")];

/// The long delay leaves a commit that was not waited for in memory, where a crash finds it.
pub const UNUSUAL_DEFAULTS: [&str; 4] = [
    "default_transaction_isolation = serializable",
    "synchronous_commit = off",
    "wal_writer_delay = 10s",
    "timezone = 'Pacific/Chatham'",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Profile {
    Sqlite,
    Standby,
    Pooler,
    UnusualDefaults,
}

/// Its parts stop in the order that they are declared.
pub struct Site {
    /// A slot is empty while its host is dead.
    pub hosts: Vec<RwLock<Option<Host>>>,
    pub subscriber: Subscriber,
    /// One for each of [`SCOPES`].
    pub tokens: [String; 2],
    pub storage: Storage,
}

#[derive(Default)]
pub struct Storage {
    pub proxy: Option<Proxy>,
    pooler: Option<Pooler>,
    /// The primary, and then its standby if it has one.
    pub servers: Mutex<Vec<Cluster>>,
    sqlite: Option<Database>,
    pub disk: Option<Disk>,
}

impl Storage {
    fn sqlite() -> Option<Self> {
        let disk = Disk::mount();
        let sqlite = match &disk {
            Some(disk) => Database::at(&format!("sqlite://{}/ledger.db", disk.path().display())),
            None => Database::new(Engine::Sqlite)?,
        };
        Some(Self { sqlite: Some(sqlite), disk, ..Self::default() })
    }

    fn postgres(profile: Profile) -> Option<Self> {
        let mut storage = Self::default();
        let cluster = primary(if profile == Profile::UnusualDefaults { &UNUSUAL_DEFAULTS } else { &[] })?;
        let standby = (profile == Profile::Standby).then(|| synchronous_standby(&cluster));
        if profile == Profile::Pooler {
            storage.pooler = Some(Pooler::before(&cluster)?);
        } else if profile == Profile::UnusualDefaults {
            storage.disk = Disk::mount().inspect(|disk| keep_tables_on(disk, &cluster));
        }
        storage.proxy = Some(Proxy::to(storage.pooler.as_ref().map_or(cluster.port, |pooler| pooler.port)));
        storage.servers = Mutex::new([cluster].into_iter().chain(standby).collect());
        Some(storage)
    }

    /// The database itself, past the proxy and the pooler.
    pub fn database(&self) -> Database {
        Database::at(&self.sqlite.as_ref().map_or_else(|| self.servers.lock()[0].url(), |sqlite| sqlite.url.clone()))
    }

    pub fn start_host(&self, environment: &[(&str, &str)]) -> Host {
        let database = self.proxy.as_ref().map_or_else(|| self.database(), |proxy| Database::at(&proxy.url()));
        Host::start_with(&database, &[&HOST_SETTINGS, environment].concat())
    }
}

/// The write-ahead log stays where it is. A server that cannot write that crashes, which is a fault of its own.
fn keep_tables_on(disk: &Disk, cluster: &Cluster) {
    use std::os::unix::fs::MetadataExt;
    let (folder, database) = (disk.path().join("tables"), Database::at(&cluster.url()));
    std::fs::create_dir(&folder).unwrap();
    std::os::unix::fs::chown(&folder, Some(cluster.folder.metadata().unwrap().uid()), None).unwrap();
    database.script(&format!("create tablespace small location '{}'", folder.display()));
    database.script("alter database postgres set default_tablespace = small");
}

impl Site {
    /// `None` if the test has been reported as skipped.
    pub fn start(profile: Profile) -> Option<Self> {
        let (storage, hosts) =
            if profile == Profile::Sqlite { (Storage::sqlite()?, 1) } else { (Storage::postgres(profile)?, 3) };
        storage.database().script(PAYMENTS_TABLE);
        let hosts: Vec<_> = (0..hosts).map(|_| storage.start_host(&[])).collect();
        Some(Self {
            subscriber: Subscriber::of(&hosts[0]),
            tokens: SCOPES.map(|scope| hosts[0].token(scope)),
            hosts: hosts.into_iter().map(|host| RwLock::new(Some(host))).collect(),
            storage,
        })
    }

    /// `None` while that host is dead.
    pub fn with_host<T>(&self, index: usize, look: impl FnOnce(&Host) -> T) -> Option<T> {
        self.hosts[index].read().as_ref().map(look)
    }
}
