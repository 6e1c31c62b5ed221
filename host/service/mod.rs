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
mod tickets;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Context;
use arc_swap::ArcSwap;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::catalogue::Catalogue;
pub use self::course::{Reply, Trace};
pub use self::head::Head;
use crate::protocol::Keyring;
use crate::sandbox::{self, Sandbox};
use crate::store::{self, Store};

#[derive(Debug, Clone, clap::Args)]
#[group(id = "service")]
pub struct Settings {
    /// The largest request body, in bytes
    #[arg(long, env = "CANONHOST_MAX_BODY_BYTES", default_value_t = 1 << 20, value_parser = clap::value_parser!(u32).range(1..=Self::BODY_CEILING_BYTES as i64))]
    pub max_body_bytes: u32,
    /// How deep a request's arrays and objects may nest
    #[arg(long, env = "CANONHOST_MAX_DEPTH", default_value_t = 64, value_parser = clap::value_parser!(u8).range(1..=200))]
    pub max_depth: u8,
    /// How long a duplicate waits for the first attempt before it is told `in-progress`
    #[arg(long, env = "CANONHOST_DUPLICATE_WAIT", default_value = "5s", value_parser = humantime::parse_duration)]
    pub duplicate_wait: Duration,
    /// How often expired records are deleted
    #[arg(long, env = "CANONHOST_SWEEP_INTERVAL", default_value = "5s", value_parser = humantime::parse_duration)]
    pub sweep_interval: Duration,
    /// How long an application has to claim a ticket
    #[arg(long, env = "CANONHOST_TICKET_LIFETIME", default_value = "60s", value_parser = humantime::parse_duration)]
    pub ticket_lifetime: Duration,
    /// How often a webhook is tried before it becomes a dead letter
    #[arg(long, env = "CANONHOST_WEBHOOK_TRIES", default_value_t = 84)]
    pub webhook_tries: u32,
    /// A TOML file of the issuers whose JWTs are accepted
    #[arg(long, env = "CANONHOST_ISSUERS")]
    pub issuers: Option<std::path::PathBuf>,
    /// Threads that serve requests [default: one for each core]
    #[arg(long, env = "CANONHOST_WORKERS")]
    workers: Option<std::num::NonZeroUsize>,
    #[command(flatten)]
    pub store: store::Settings,
    #[command(flatten)]
    pub sandbox: sandbox::Settings,
}

impl Settings {
    /// No host ever took a larger body, so none past this can be a byte-identical retry.
    pub const BODY_CEILING_BYTES: usize = 64 << 20;

    pub fn workers(&self) -> usize {
        self.workers.or(std::thread::available_parallelism().ok()).map_or(1, usize::from)
    }
}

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
        service.upload_stock_plugins().await.map_err(admin::with_cause)?;
        service.report_alive().await.map_err(admin::with_cause)?;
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
