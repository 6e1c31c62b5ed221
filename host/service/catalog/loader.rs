//! Builds a snapshot from the database. A release that does not load gets a stand-in, and stops no other.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;

use super::snapshot::{ServedApi, ServedOperation, Snapshot, prepare_effect};
use crate::protocol::{Digest, Problem, State};
use crate::release::api::ApiSettings;
use crate::release::normalizing::{Declaration, REFERENCE_SHA256};
use crate::release::{Configured, Definition, Listed, LoadError, Operation, Release, ResponseAdapter, unloaded};
use crate::sandbox::{Plugin, PluginId, PluginKind, Sandbox, stock};
use crate::service::tasks::blocking;
use crate::store::{ConfiguredPlugin, Store, StoredListing, StoredRelease};

pub struct Loader {
    store: Arc<Store>,
    sandbox: Arc<Sandbox>,
    upstream: Option<String>,
    /// Why each plugin failed to load. Failing can take long, so only [`Loader::retry_failed_plugins`] tries again.
    failed_plugins: Mutex<HashMap<Digest, String>>,
}

pub enum LoadedPlugin {
    Ready(Arc<Plugin>),
    Failed(String),
}

impl LoadedPlugin {
    pub fn into_result(self) -> Result<Arc<Plugin>, String> {
        match self {
            Self::Ready(plugin) => Ok(plugin),
            Self::Failed(cause) => Err(cause),
        }
    }
}

impl Loader {
    pub fn new(store: Arc<Store>, sandbox: Arc<Sandbox>, upstream: Option<String>) -> Self {
        Self { store, sandbox, upstream, failed_plugins: Mutex::default() }
    }

    /// Whatever `previous` has loaded of a release that has not changed is used again.
    pub async fn load(&self, previous: &Snapshot) -> Result<Snapshot, Problem> {
        // The generation is read first. If the rest is newer, the database will call this copy stale.
        let generation = self.store.generation().await?;
        let (store, known_tokens) = (&self.store, Vec::from_iter(previous.tokens.read().keys().cloned()));
        let (mut listings, plugins, api_settings, valid_tokens) = tokio::try_join!(
            store.listings(),
            store.plugins(),
            store.api_settings(),
            store.valid_tokens(&known_tokens)
        )?;
        listings.sort_by(|one, other| (&one.operation, &one.version).cmp(&(&other.operation, &other.version)));
        let known = |stored: &StoredListing| {
            let served = previous.operations.get(stored.operation.as_str())?;
            let id = served.operation.lineage.find(&stored.version)?;
            Some((&served.operation.releases[id], &served.effects[id]))
        };
        let reusable = |stored: &StoredListing| known(stored).filter(|(known, _)| known.load_error.is_none());
        let unknown: Vec<_> = listings.iter().filter(|stored| reusable(stored).is_none()).collect();
        let mut fetched = store.releases(&unknown).await?.into_iter();
        let mut grouped: BTreeMap<String, (Vec<Listed>, Vec<_>)> = BTreeMap::new();
        for stored in listings {
            let (releases, effects) = grouped.entry(stored.operation.clone()).or_default();
            let (known, reusable) = (known(&stored), reusable(&stored));
            let release = match reusable {
                Some((known, _)) => (known.release.clone(), None),
                None => {
                    let fetched = fetched.next().ok_or_else(|| Problem::unavailable("a release was not read"))?;
                    self.load_release(&stored, fetched, releases).await?
                }
            };
            let listed = self.load_listed(stored, release).await?;
            if let Some(error) = listed.load_error.as_ref().filter(|_| known.is_none() || reusable.is_some()) {
                tracing::error!(release = %listed.release.definition, %error, "a release cannot be loaded");
            }
            effects.push(match reusable {
                Some((known, effect)) if known.revision == listed.revision => effect.clone(),
                _ => prepare_effect(&listed, self.store.dialect()),
            });
            releases.push(listed);
        }
        let operations = grouped.into_iter().map(|(name, (releases, effects))| {
            let operation = Arc::new(Operation::new(&name, releases));
            (operation.name.clone(), Arc::new(ServedOperation { operation, effects, slow_until: Mutex::new(None) }))
        });
        let mut snapshot = Snapshot::new(generation, operations.collect(), plugins);
        let still_valid = |hash: Digest| previous.tokens.read().get(&hash).cloned().map(|principal| (hash, principal));
        snapshot.tokens.get_mut().extend(valid_tokens.into_iter().filter_map(still_valid));
        match serde_json::from_str::<Option<ApiSettings>>(api_settings.as_deref().unwrap_or("null")) {
            Ok(None) => {}
            Ok(Some(settings)) if previous.api_settings() == Some(&settings) => snapshot.api = previous.api.clone(),
            Ok(Some(settings)) => {
                let plain = self.try_plugin(&Digest::of(stock::PLAIN)).await?.into_result();
                let plain =
                    plain.map_err(|cause| Problem::unavailable(format!("the plugin plain does not load: {cause}")))?;
                snapshot.api = Some(Arc::new(ServedApi::new(settings, self.upstream.as_deref(), plain)));
            }
            Err(error) => {
                snapshot.api_error = Some(format!("this host cannot read the applied api.toml, so upgrade it: {error}"))
            }
        }
        Ok(snapshot)
    }

    async fn load_listed(
        &self,
        stored: StoredListing,
        (mut release, mut load_error): (Arc<Release>, Option<LoadError>),
    ) -> Result<Listed, Problem> {
        let mut note =
            |error: serde_json::Error| _ = load_error.get_or_insert(LoadError::Unreadable(error.to_string()));
        let settings = serde_json::from_str(&stored.settings).map_err(&mut note).unwrap_or_default();
        let state = serde_json::from_value(stored.state.into()).map_err(note).unwrap_or(State::Active);
        if !release.is_held_to(&settings) {
            match self.plugin(&REFERENCE_SHA256).await?.into_result() {
                Ok(reference) => release = Arc::new(release.held_to(Declaration::of(&settings, reference))),
                Err(cause) => {
                    _ = load_error.get_or_insert(LoadError::Plugin(format!("the stock plugin does not load: {cause}")))
                }
            }
        }
        let StoredListing { revision, first_activated, .. } = stored;
        Ok(Listed { release, settings: Arc::new(settings), revision, state, first_activated, load_error })
    }

    /// `earlier` are the operation's lower versions.
    async fn load_release(
        &self,
        listing: &StoredListing,
        stored: StoredRelease,
        earlier: &[Listed],
    ) -> Result<(Arc<Release>, Option<LoadError>), Problem> {
        let (definition, mut load_error) = match serde_json::from_str::<Definition>(&stored.definition) {
            Ok(definition) => (definition, None),
            Err(cause) => {
                let previous = earlier.last().map(|listed| &listed.release.definition.version);
                let stand_in =
                    unloaded::definition(&stored.definition, &cause, (&listing.operation, &listing.version), previous);
                stand_in.map(|(definition, error)| (definition, Some(error))).map_err(Problem::unavailable)?
            }
        };
        let canonicalizer = self.configure(stored.canonicalizer, &definition.canonicalizer, &mut load_error).await?;
        let adapter = match stored.adapter.zip(definition.adapter_plugin()) {
            Some((adapter, id)) => Some(self.configure(adapter, id, &mut load_error).await?),
            None => None,
        };
        let from = definition.adapter.as_ref().map(|adapter| &adapter.from);
        let parent = earlier.iter().find(|listed| Some(&listed.release.definition.version) == from);
        // A release inherits defaults through its ancestors' maps, so it cannot be read correctly without them.
        if let Some(parent) = parent.filter(|parent| parent.load_error.is_some()) {
            load_error.get_or_insert(LoadError::Ancestor(parent.release.definition.version.clone()));
        }
        let mut release = Release::new(definition, parent.map(|parent| &*parent.release), canonicalizer, adapter);
        match self.load_response_adapter(&release.definition).await? {
            Ok(adapter) => release.response_adapter = adapter,
            Err(cause) => _ = load_error.get_or_insert(LoadError::Plugin(cause)),
        }
        Ok((Arc::new(release), load_error))
    }

    /// A name and version belong to one component for ever, so they pin it as its hash would.
    async fn load_response_adapter(
        &self,
        definition: &Definition,
    ) -> Result<Result<Option<ResponseAdapter>, String>, Problem> {
        let Some((id, response)) = definition.response_plugin().and_then(|id| Some((id, definition.response.clone()?)))
        else {
            return Ok(Ok(None));
        };
        let uploaded =
            self.store.plugins().await?.into_iter().find(|it| it.name == id.name && it.version == id.version);
        let Some(uploaded) = uploaded else { return Ok(Err(format!("the plugin {id} is not in the database"))) };
        match self.plugin(&uploaded.sha256).await? {
            LoadedPlugin::Ready(plugin) => blocking(move || ResponseAdapter::new(plugin, &response).map(Some)).await,
            LoadedPlugin::Failed(cause) => Ok(Err(format!("the plugin {id} does not load: {cause}"))),
        }
    }

    async fn configure(
        &self,
        ConfiguredPlugin { sha256, configuration }: ConfiguredPlugin,
        id: &PluginId,
        load_error: &mut Option<LoadError>,
    ) -> Result<Configured, Problem> {
        let plugin = match self.plugin(&sha256).await? {
            LoadedPlugin::Ready(plugin) => plugin,
            LoadedPlugin::Failed(cause) => {
                load_error.get_or_insert(LoadError::Plugin(format!("the plugin {id} does not load: {cause}")));
                Arc::new(Plugin { id: id.clone(), sha256, kind: PluginKind::Unloaded })
            }
        };
        Ok(Configured { plugin, configuration })
    }

    pub async fn plugin(&self, sha256: &Digest) -> Result<LoadedPlugin, Problem> {
        let failure = self.failed_plugins.lock().get(sha256).cloned();
        match failure {
            Some(cause) => Ok(LoadedPlugin::Failed(cause)),
            None => self.try_plugin(sha256).await,
        }
    }

    /// Gives the plugins that load now. They stay in memory only while something holds them.
    pub async fn retry_failed_plugins(&self) -> Result<Vec<LoadedPlugin>, Problem> {
        let failed: Vec<_> = self.failed_plugins.lock().keys().cloned().collect();
        let mut results = Vec::new();
        for sha256 in &failed {
            results.push(self.try_plugin(sha256).await?);
        }
        Ok(results)
    }

    async fn try_plugin(&self, sha256: &Digest) -> Result<LoadedPlugin, Problem> {
        let (sandbox, wanted) = (self.sandbox.clone(), sha256.clone());
        let loaded = match blocking(move || sandbox.recall(&wanted)).await? {
            Some(plugin) => Ok(plugin),
            None => {
                let sandbox = self.sandbox.clone();
                let component = match stock::component(sha256) {
                    Some(component) => component.to_vec(),
                    None => self.store.component(sha256).await?,
                };
                match Digest::of(&component) == *sha256 {
                    true => blocking(move || sandbox.load(&component)).await?.map_err(|error| error.to_string()),
                    false => Err("the database holds other bytes than were uploaded".into()),
                }
            }
        };
        let mut failed_plugins = self.failed_plugins.lock();
        Ok(match loaded {
            Ok(plugin) => {
                failed_plugins.remove(sha256);
                LoadedPlugin::Ready(plugin)
            }
            Err(cause) => {
                failed_plugins.insert(sha256.clone(), cause.clone());
                LoadedPlugin::Failed(cause)
            }
        })
    }
}
