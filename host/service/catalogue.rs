//! This host's copy of the catalogue. It may be behind at any moment, so the database checks its generation.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::{Mutex, RwLock};

use super::authentication::Principal;
use super::{Service, blocking};
use crate::protocol::{Code, Digest, Problem, Route};
use crate::release::{Configured, Effect, Listed, Operation, Release};
use crate::sandbox::Plugin;
use crate::store::{Dialect, PluginInfo, Program, StoredListing};

pub struct Catalogue {
    pub generation: i64,
    pub operations: BTreeMap<Arc<str>, Arc<Served>>,
    pub plugins: Vec<PluginInfo>,
    /// A revocation raises the generation, which empties this.
    pub tokens: RwLock<HashMap<Digest, Principal>>,
    routes: Vec<(Route, Arc<Served>)>,
}

/// An operation with what this host needs to run it.
pub struct Served {
    pub operation: Arc<Operation>,
    /// For each release that has SQL for this engine.
    pub programs: Vec<Option<Arc<Program>>>,
    /// Until then its plugins are taken to be too slow for a request thread.
    pub slow_until: Mutex<Option<Instant>>,
}

impl Catalogue {
    pub fn unloaded() -> Self {
        Self::new(-1, BTreeMap::new(), Vec::new())
    }

    fn new(generation: i64, operations: BTreeMap<Arc<str>, Arc<Served>>, plugins: Vec<PluginInfo>) -> Self {
        let mut routes = Vec::new();
        for served in operations.values() {
            routes.extend(served.operation.lineage.0.iter().map(|node| (node.route.clone(), served.clone())));
        }
        routes.dedup_by(|one, other| one.0 == other.0);
        Self { generation, operations, plugins, tokens: RwLock::default(), routes }
    }

    pub fn route(&self, method: &str, path: &str) -> Result<&Arc<Served>, Problem> {
        let on_path = || self.routes.iter().filter(|(route, _)| route.matches_path(path));
        on_path().find(|(route, _)| route.method() == method).map(|(_, served)| served).ok_or_else(|| {
            let mut methods: Vec<_> = on_path().map(|(route, _)| route.method()).collect();
            methods.sort_unstable();
            methods.dedup();
            match methods.join(", ") {
                none if none.is_empty() => {
                    Problem::new(Code::RouteUnknown, "No operation has this path. Check the URL.")
                }
                allowed => Problem {
                    allow: Some(allowed.as_str().into()),
                    ..Problem::new(Code::MethodUnknown, format!("Use {allowed}."))
                },
            }
        })
    }

    pub fn served(&self, operation: &str) -> Result<&Arc<Served>, Problem> {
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

    /// Whatever was built for a release that has not changed is used again.
    fn reuse(&self, stored: &StoredListing) -> Option<(&Listed, &Option<Arc<Program>>)> {
        let served = self.operations.get(stored.operation.as_str())?;
        let id = served.operation.lineage.find(&stored.version)?;
        Some((&served.operation.releases[id], &served.programs[id]))
    }
}

pub fn program_of(listed: &Listed, dialect: Dialect) -> Option<Arc<Program>> {
    match &listed.settings.effect {
        Some(Effect::Sql(sql)) => Program::new(sql, dialect),
        _ => None,
    }
}

impl Service {
    /// The catalogue as the database has it now.
    pub(super) async fn current_catalogue(&self) -> Result<Arc<Catalogue>, Problem> {
        let (generation, known) = (self.store.generation().await?, self.catalogue.load_full());
        if generation == known.generation { Ok(known) } else { self.replace_catalogue(&known).await }
    }

    /// Loads the catalogue anew, unless another task has done so since `stale` was current.
    pub(super) async fn replace_catalogue(&self, stale: &Arc<Catalogue>) -> Result<Arc<Catalogue>, Problem> {
        let _turn = self.reloading.lock().await;
        let known = self.catalogue.load_full();
        if !Arc::ptr_eq(&known, stale) && known.generation == self.store.generation().await? {
            return Ok(known);
        }
        self.load_catalogue(&known).await
    }

    /// The caller holds `reloading`.
    pub(super) async fn load_catalogue(&self, previous: &Catalogue) -> Result<Arc<Catalogue>, Problem> {
        // The generation is read first. If the rest is newer, the database will call this copy stale.
        let generation = self.store.generation().await?;
        let mut listings = self.store.listings().await?;
        listings.sort_by(|one, other| (&one.operation, &one.version).cmp(&(&other.operation, &other.version)));
        let mut grouped: BTreeMap<String, (Vec<Listed>, Vec<_>)> = BTreeMap::new();
        for stored in listings {
            let (releases, programs) = grouped.entry(stored.operation.clone()).or_default();
            let known = previous.reuse(&stored);
            let release = match known {
                Some((known, _)) => known.release.clone(),
                None => Arc::new(self.load_release(&stored, releases).await?),
            };
            let StoredListing { state, first_activated, revision, settings, .. } = stored;
            let listed = Listed { release, settings: Arc::new(settings.0), revision, state: state.0, first_activated };
            programs.push(match known {
                Some((known, program)) if known.revision == revision => program.clone(),
                _ => program_of(&listed, self.store.dialect),
            });
            releases.push(listed);
        }
        let operations = grouped.into_iter().map(|(name, (releases, programs))| {
            let operation = Arc::new(Operation::new(&name, releases));
            (operation.name.clone(), Arc::new(Served { operation, programs, slow_until: Mutex::new(None) }))
        });
        let catalogue = Arc::new(Catalogue::new(generation, operations.collect(), self.store.plugins().await?));
        self.catalogue.store(catalogue.clone());
        Ok(catalogue)
    }

    async fn load_release(&self, listing: &StoredListing, earlier: &[Listed]) -> Result<Release, Problem> {
        let stored = self.store.release(&listing.operation, &listing.version).await?;
        let configured = async |(sha256, configuration): (Digest, Vec<u8>)| {
            Ok::<_, Problem>(Configured { plugin: self.load_plugin(sha256).await?, configuration })
        };
        let adapter = match stored.adapter {
            Some(adapter) => Some(configured(adapter).await?),
            None => None,
        };
        let from = stored.definition.adapter.as_ref().map(|adapter| &adapter.from);
        let parent = earlier.iter().map(|listed| &*listed.release).find(|it| Some(&it.definition.version) == from);
        Ok(Release::new(stored.definition, parent, configured(stored.canonicalizer).await?, adapter))
    }

    pub(super) async fn load_plugin(&self, sha256: Digest) -> Result<Arc<Plugin>, Problem> {
        let (sandbox, wanted) = (self.sandbox.clone(), sha256.clone());
        if let Some(plugin) = blocking(move || sandbox.recall(&wanted)).await? {
            return Ok(plugin);
        }
        let (sandbox, component) = (self.sandbox.clone(), self.store.component(&sha256).await?);
        let loaded = blocking(move || sandbox.load(&component)).await?;
        loaded.map_err(|error| Problem::unavailable(format!("the plugin {sha256} does not load: {error}")))
    }
}
