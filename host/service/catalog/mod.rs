//! This host's copy of the catalog. It may be behind at any moment, so the database checks its generation.

mod eviction;
mod loader;
mod middleware_rules;
mod snapshot;

use std::sync::Arc;

use arc_swap::ArcSwap;

pub use self::loader::LoadedPlugin;
use self::loader::Loader;
pub use self::snapshot::{Principal, ServedApi, ServedOperation, Snapshot, prepare_effect};
use super::tasks::blocking;
use crate::protocol::{Digest, Problem};
use crate::sandbox::Sandbox;
use crate::store::{CatalogChange, Store};

pub struct Catalog {
    store: Arc<Store>,
    loader: Loader,
    snapshot: ArcSwap<Snapshot>,
    reloading: tokio::sync::Mutex<()>,
}

impl Catalog {
    pub fn new(store: Arc<Store>, sandbox: Arc<Sandbox>, upstream: Option<String>) -> Self {
        let (loader, snapshot) =
            (Loader::new(store.clone(), sandbox, upstream), ArcSwap::from_pointee(Snapshot::empty()));
        Self { store, loader, snapshot, reloading: tokio::sync::Mutex::default() }
    }

    /// The catalog as it was last loaded.
    pub fn cached(&self) -> Arc<Snapshot> {
        self.snapshot.load_full()
    }

    /// The same for a moment, without the cost of keeping it.
    pub fn peek(&self) -> arc_swap::Guard<Arc<Snapshot>> {
        self.snapshot.load()
    }

    /// The catalog as the database has it now.
    pub async fn current(&self) -> Result<Arc<Snapshot>, Problem> {
        let (generation, cached) = (self.store.generation().await?, self.cached());
        if generation == cached.generation {
            return Ok(cached);
        }
        let _reloading = self.reloading.lock().await;
        let cached = self.cached();
        if generation == cached.generation { Ok(cached) } else { self.load(&cached).await }
    }

    pub async fn is_stale(&self, snapshot: &Snapshot) -> Result<bool, Problem> {
        Ok(self.store.generation().await? != snapshot.generation)
    }

    /// Loads the catalog anew, unless another task has done so since `stale` was current. That one may be stale too, which
    /// the request's next query will show. Asking here would make all waiting requests take a round trip in turn.
    pub async fn replace(&self, stale: &Arc<Snapshot>) -> Result<Arc<Snapshot>, Problem> {
        let _reloading = self.reloading.lock().await;
        let cached = self.cached();
        if cached.generation == stale.generation { self.load(&cached).await } else { Ok(cached) }
    }

    /// Whether the change committed, in which case this host acts on it from now on. With `replaces_releases`, a version
    /// may now stand for another release than before.
    pub async fn commit(&self, change: CatalogChange, replaces_releases: bool) -> Result<bool, Problem> {
        let _reloading = self.reloading.lock().await;
        let committed = self.store.change_catalog(change).await?;
        let reusable = if replaces_releases { Arc::new(Snapshot::empty()) } else { self.cached() };
        self.load(&reusable).await?;
        Ok(committed)
    }

    /// Tries again to load whatever did not load.
    pub async fn retry_unloaded(&self) -> Result<(), Problem> {
        let _kept_in_memory = self.loader.retry_failed_plugins().await?;
        if self.cached().unloaded().next().is_some() {
            let _reloading = self.reloading.lock().await;
            self.load(&self.cached()).await?;
        }
        Ok(())
    }

    pub async fn evict_schemas(&self) -> Result<(), Problem> {
        let _reloading = self.reloading.lock().await;
        let cached = self.cached();
        if let Some(lighter) = blocking(move || eviction::evict(&cached)).await? {
            tracing::info!("compiled schemas were evicted, to stay within their memory");
            let previous = self.snapshot.swap(lighter.into());
            blocking(move || drop(previous)).await?;
        }
        Ok(())
    }

    pub async fn plugin(&self, sha256: &Digest) -> Result<LoadedPlugin, Problem> {
        self.loader.plugin(sha256).await
    }

    /// The caller must hold `reloading`.
    async fn load(&self, previous: &Snapshot) -> Result<Arc<Snapshot>, Problem> {
        let snapshot = Arc::new(self.loader.load(previous).await?);
        if let Some(rules) = middleware_rules::of(&snapshot) {
            self.store.set_middleware_rules(snapshot.generation, &rules.to_string()).await?;
        }
        self.snapshot.store(snapshot.clone());
        Ok(snapshot)
    }
}
