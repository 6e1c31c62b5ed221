//! One generation of the catalog, as this host has loaded it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::{Mutex, RwLock};

use crate::protocol::{Code, Digest, Problem, Scope};
use crate::release::{Effect, Listed, LoadError, Operation, Router};
use crate::sql::Dialect;
use crate::store::{PluginInfo, PreparedEffect, RejectionRule};

pub struct Snapshot {
    pub generation: i64,
    pub operations: BTreeMap<Arc<str>, Arc<ServedOperation>>,
    pub router: Router<Arc<ServedOperation>>,
    pub plugins: Vec<PluginInfo>,
    /// The tokens seen so far, by hash. A revocation raises the generation, and so empties this.
    pub tokens: RwLock<HashMap<Digest, Principal>>,
}

/// Whom one of the host's own tokens stands for.
#[derive(Clone)]
pub enum Principal {
    Client(Scope),
    Delegate,
}

/// An operation with what this host needs to run it.
pub struct ServedOperation {
    pub operation: Arc<Operation>,
    /// For each release that has SQL for this engine.
    pub effects: Vec<Option<Arc<PreparedEffect>>>,
    /// Until then its plugins are taken to be too slow for a request thread.
    pub slow_until: Mutex<Option<Instant>>,
}

impl Snapshot {
    /// No generation of a database's catalog is this one.
    pub fn empty() -> Self {
        Self::new(-1, BTreeMap::new(), Vec::new())
    }

    pub fn new(
        generation: i64,
        operations: BTreeMap<Arc<str>, Arc<ServedOperation>>,
        plugins: Vec<PluginInfo>,
    ) -> Self {
        let router = Router::new(operations.values().map(|served| (&*served.operation, served.clone())));
        Self { generation, operations, router, plugins, tokens: RwLock::default() }
    }

    pub fn served(&self, operation: &str) -> Result<&Arc<ServedOperation>, Problem> {
        self.operations.get(operation).ok_or_else(|| {
            let near = crate::release::nearest(operation, self.operations.keys().map(|name| &**name));
            let hint = near.map(|near| format!("; the nearest is {near}")).unwrap_or_default();
            Problem::new(Code::NotFound, format!("there is no operation {operation:?}{hint}"))
        })
    }

    pub fn listed(&self, operation: &str, version: &semver::Version) -> Result<&Listed, Problem> {
        let missing = || Problem::new(Code::NotFound, format!("{operation} {version} is not published"));
        self.served(operation)?.operation.get(version).ok_or_else(missing)
    }

    /// The releases that this host could not load.
    pub fn unloaded(&self) -> impl Iterator<Item = (&Listed, &LoadError)> {
        let releases = self.operations.values().flat_map(|served| &served.operation.releases);
        releases.filter_map(|listed| Some((listed, listed.load_error.as_ref()?)))
    }
}

/// `None` unless the release has SQL for this engine.
pub fn prepare_effect(listed: &Listed, dialect: Dialect) -> Option<Arc<PreparedEffect>> {
    let Some(Effect::Sql(sql)) = &listed.settings.effect else { return None };
    let rule =
        |it: &crate::release::Rejection| Some(RejectionRule { error: it.error.clone(), outcome: it.outcome().ok()? });
    let rejections = sql.reject.iter().filter_map(rule).collect();
    Some(Arc::new(PreparedEffect::new(sql.text(dialect)?, dialect, sql.shared_transaction, rejections)))
}
