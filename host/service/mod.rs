//! Carries the protocol's decisions out: a request's course, the catalogue, and the work in the background.

pub mod admin;
mod authentication;
mod background;
mod catalogue;
mod course;
mod effects;
mod head;
mod interpretation;
mod issuers;
mod keys;
pub mod metrics;
mod providers;
mod settings;
mod tickets;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Context;
use arc_swap::ArcSwap;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::catalogue::Catalogue;
pub use self::course::{Reply, Trace};
pub use self::head::Head;
pub use self::settings::Settings;
use crate::protocol::{Keyring, Problem};
use crate::sandbox::Sandbox;
use crate::store::{self, Store};

/// Plugin calls that operators' commands may make at once, beside those of requests.
const ADMIN_CALLS: usize = 8;

pub struct Service {
    pub settings: Settings,
    pub metrics: metrics::Metrics,
    store: Arc<Store>,
    sandbox: Arc<Sandbox>,
    keyring: Arc<Keyring>,
    issuers: issuers::Issuers,
    catalogue: ArcSwap<Catalogue>,
    reloading: tokio::sync::Mutex<()>,
    /// Held by an operator's command that changes the catalogue, or runs plugins.
    administering: tokio::sync::Mutex<()>,
    recent: keys::RecentKeys,
    in_flight: keys::KeysInFlight,
    patient: Arc<crate::queue::FairQueue<interpretation::Patient>>,
    signer: tickets::Signer,
    background_calls: Arc<tokio::sync::Semaphore>,
    host_id: String,
    is_ready: AtomicBool,
    runtime: tokio::runtime::Handle,
    tasks: TaskTracker,
    stop: CancellationToken,
}

impl Service {
    /// Connects, migrates, uploads the stock plugins, loads the catalogue and starts the background work.
    pub async fn start(database_url: &str, settings: Settings) -> anyhow::Result<Arc<Self>> {
        let hash_keys = std::env::var("CANONHOST_HASH_KEYS").unwrap_or_default();
        let keyring = hash_keys.parse().map_err(anyhow::Error::msg).context("CANONHOST_HASH_KEYS")?;
        let issuers = issuers::Issuers::read(settings.issuers.as_deref())?;
        let store = Store::open(database_url, &settings.store).await.context("the database cannot be used")?;
        let patient_lanes = settings.workers() + 1;
        let service = Arc::new(Self {
            metrics: metrics::Metrics::new(),
            store: Arc::new(store),
            sandbox: Arc::new(Sandbox::new(&settings.sandbox, settings.workers() + patient_lanes + ADMIN_CALLS)?),
            keyring: Arc::new(keyring),
            issuers,
            catalogue: ArcSwap::from_pointee(Catalogue::unloaded()),
            reloading: tokio::sync::Mutex::default(),
            administering: tokio::sync::Mutex::default(),
            recent: keys::RecentKeys::new(),
            in_flight: keys::KeysInFlight::default(),
            patient: interpretation::Patient::pool(patient_lanes),
            signer: tickets::Signer::default(),
            background_calls: Arc::new(tokio::sync::Semaphore::new(background::CALLS_AT_ONCE)),
            host_id: format!("host_{}", hex::encode(rand::random::<[u8; 6]>())),
            is_ready: AtomicBool::new(false),
            runtime: tokio::runtime::Handle::current(),
            tasks: TaskTracker::new(),
            stop: CancellationToken::new(),
            settings,
        });
        service.upload_stock_plugins().await.map_err(Problem::for_operator)?;
        service.report_alive().await.map_err(Problem::for_operator)?;
        service.start_background_work();
        Ok(service)
    }

    /// Whether the database answered a moment ago, and the host is not stopping.
    pub fn is_ready(&self) -> bool {
        self.is_ready.load(Ordering::Relaxed) && !self.stop.is_cancelled()
    }

    pub async fn run_setup_sql(&self, sql: String) -> Result<(), store::StoreError> {
        self.store.run_script(sql).await
    }

    /// Stops taking on background work. Requests are still served.
    pub fn begin_shutdown(&self) {
        self.stop.cancel();
    }

    /// Waits for the calls and transactions that are under way.
    pub async fn finish_shutdown(&self) {
        self.stop.cancel();
        // The request threads have stopped, and the connections that they opened would fail the work that is left.
        self.store.drain().await;
        self.tasks.close();
        self.tasks.wait().await;
        self.store.drain().await;
        // Otherwise activations would wait a moment for this host.
        _ = self.store.forget_host(&self.host_id).await;
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Problem> {
    tokio::task::spawn_blocking(work).await.map_err(Problem::unavailable)
}
