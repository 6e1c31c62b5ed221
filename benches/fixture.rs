//! A durable database with the orders table, and a host on it.

use std::fs::read_to_string;

use tempfile::TempDir;

use crate::load::Load;
use crate::support::cluster::Cluster;
use crate::support::project::Spec;
use crate::support::{Database, Engine, Host, World, repository};

pub struct Fixture {
    pub world: World,
    _cluster: Option<Cluster>,
}

impl std::ops::Deref for Fixture {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

fn example(file: &str) -> String {
    read_to_string(repository().join("examples/orders").join(file)).unwrap()
}

impl Fixture {
    pub fn new(engine: Engine) -> Self {
        Self::with_settings(engine, &[])
    }

    pub fn with_settings(engine: Engine, environment: &[(&str, &str)]) -> Self {
        let cluster = (engine == Engine::Postgres).then(|| Cluster::start(&[]).expect("PostgreSQL's server programs"));
        let database =
            cluster.as_ref().map_or_else(|| Database::new(engine).unwrap(), |cluster| Database::at(&cluster.url()));
        database.script(&example(database.either("setup.sqlite.sql", "setup.postgres.sql")));
        let host = Host::start_with(&database, environment);
        Self {
            world: World { token: host.token("bench"), host, database, project: TempDir::new().unwrap() },
            _cluster: cluster,
        }
    }

    /// The first release of the orders example, under another name.
    pub fn orders(&self, name: &str) -> Spec {
        let file = |name: &str| example(&format!("releases/create-order/1.0.0/{name}"));
        let schema = serde_json::from_str(&file("request.schema.json")).unwrap();
        Spec::new("1.0.0", &schema)
            .operation(name)
            .effect(&file(self.database.either("effect.sqlite.sql", "effect.postgres.sql")))
    }

    pub fn serve(&self, spec: Spec) -> Load {
        let url = format!("{}/{}", self.host.url, spec.operation);
        self.release(spec);
        Load::new(url, &self.token)
    }

    /// `VmRSS` now, or `VmHWM` at its peak.
    pub fn memory_mib(&self, figure: &str) -> u64 {
        let status = read_to_string(format!("/proc/{}/status", self.host.process.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with(figure)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() / 1024
    }
}

pub const SHARED: &str = "shared_transaction = true";
