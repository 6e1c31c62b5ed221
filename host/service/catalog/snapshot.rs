//! One generation of the catalog, as this host has loaded it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::{Mutex, RwLock};

use crate::protocol::{Code, Digest, KeySpace, Problem, Record, RecordKey, Scope};
use crate::release::api::{ApiSettings, ServiceSettings};
use crate::release::{Effect, Listed, LoadError, Operation, RevisionSettings, Router};
use crate::sandbox::Plugin;
use crate::service::gateway::{Callers, Upstream};
use crate::sql::Dialect;
use crate::store::{PluginInfo, PreparedEffect, RejectionRule};

pub struct Snapshot {
    pub generation: i64,
    pub operations: BTreeMap<Arc<str>, Arc<ServedOperation>>,
    pub router: Router<Arc<ServedOperation>>,
    pub plugins: Vec<PluginInfo>,
    pub api: Option<Arc<ServedApi>>,
    /// Set if there is an api.toml that this host cannot read. It then answers no request.
    pub api_error: Option<String>,
    /// The tokens seen so far, by hash. A revocation raises the generation, and the next snapshot keeps only those that are still valid.
    pub tokens: RwLock<HashMap<Digest, Principal>>,
}

/// Whom one of the host's own tokens stands for.
#[derive(Clone)]
pub enum Principal {
    Client(Scope),
    Delegate,
}

/// `api.toml` with what this host needs to follow it.
pub struct ServedApi {
    pub settings: ApiSettings,
    pub upstream: Option<Upstream>,
    pub callers: Option<Callers>,
    pub plain: Arc<Plugin>,
}

impl ServedApi {
    /// `upstream` stands in for the service's `url`.
    pub fn new(settings: ApiSettings, upstream: Option<&str>, plain: Arc<Plugin>) -> Self {
        let upstream =
            settings.service.as_ref().and_then(|service| Upstream::new(upstream.or(service.url.as_deref())?));
        let callers = settings.caller.clone().map(|caller| Callers::new(caller, upstream.clone()));
        Self { settings, upstream, callers, plain }
    }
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
        Self { generation, operations, router, plugins, api: None, api_error: None, tokens: RwLock::default() }
    }

    pub fn api_settings(&self) -> Option<&ApiSettings> {
        self.api.as_ref().map(|api| &api.settings)
    }

    pub fn service(&self) -> Option<&ServiceSettings> {
        self.api_settings()?.service.as_ref()
    }

    /// The service, if its middleware asks the host.
    pub fn application(&self) -> Option<&ServiceSettings> {
        self.api_settings()?.application()
    }

    pub fn upstream(&self) -> Option<&Upstream> {
        self.api.as_ref()?.upstream.as_ref()
    }

    /// The service, if the host is its gateway.
    pub fn gateway(&self) -> Option<(&ServiceSettings, &Upstream)> {
        self.service().filter(|service| !service.application).zip(self.upstream())
    }

    pub fn key_space(&self) -> KeySpace {
        self.api_settings().map_or(KeySpace::Operation, ApiSettings::key_space)
    }

    /// Every name under which records are filed in place of an operation.
    pub fn key_space_names(&self) -> Vec<Arc<str>> {
        match self.key_space() {
            KeySpace::Operation => self.operations.keys().cloned().collect(),
            KeySpace::Api | KeySpace::Path => vec![KeySpace::SHARED.into()],
        }
    }

    /// The release that a record pins.
    pub fn pinned_release(&self, key: &RecordKey, record: &Record) -> Option<&Listed> {
        let pin = record.pin.as_ref()?;
        self.listed(pin.operation.as_ref().unwrap_or(&key.operation), &pin.release).ok()
    }

    /// Of the records of a release, or of those that pin none.
    pub fn retention_ms(&self, release: Option<&Listed>) -> i64 {
        let of_service = self.api_settings().and_then(|api| api.service.as_ref()).map(|service| service.retention);
        let retention = release.map(|listed| listed.settings.retention).or(of_service);
        retention.unwrap_or_else(RevisionSettings::default_retention).as_millis() as i64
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
