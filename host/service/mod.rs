//! A running host, put together from its parts: the request [`Pipeline`], the catalog, the dispatcher of calls to
//! providers, [`Administration`], and the work in the background.

pub mod admin;
mod background;
mod candidate;
mod catalog;
mod dispatcher;
mod head;
mod interruption;
mod issuers;
mod metrics;
pub mod offline;
mod pipeline;
mod settings;
mod tasks;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Context;

use self::admin::Administration;
use self::background::Background;
use self::catalog::Catalog;
use self::dispatcher::Dispatcher;
pub use self::head::Head;
use self::issuers::Issuers;
pub use self::metrics::{Metrics, Trace};
use self::pipeline::{Authenticator, Decider, Executor, PluginThreads, TicketSigner};
pub use self::pipeline::{Pipeline, Reply};
pub use self::settings::{Settings, StoreSettings};
use self::tasks::Tasks;
use crate::delivery::outbox::Outbox;
use crate::protocol::{Keyring, Problem};
use crate::sandbox::Sandbox;
use crate::store::Store;

/// Plugin calls that operators' commands may make at once, beside those of requests.
const ADMIN_CALLS: usize = 8;

pub struct Service {
    pub settings: Arc<Settings>,
    pub metrics: Arc<Metrics>,
    pub pipeline: Pipeline,
    pub admin: Arc<Administration>,
    background: Arc<Background>,
    tasks: Tasks,
}

impl Service {
    /// Connects, migrates, uploads the stock plugins, loads the catalog and starts the background work.
    pub async fn start(database_url: &str, settings: Settings) -> anyhow::Result<Arc<Self>> {
        let hash_keys = std::env::var("CANONHOST_HASH_KEYS").unwrap_or_default();
        let keyring: Arc<Keyring> =
            Arc::new(hash_keys.parse().map_err(anyhow::Error::msg).context("CANONHOST_HASH_KEYS")?);
        let issuers = Issuers::read(settings.issuers.as_deref())?;
        let store = Arc::new(Store::open(database_url, &settings.store).await.context("the database cannot be used")?);
        let plugin_threads = settings.workers + 1;
        let sandbox = Arc::new(Sandbox::new(&settings.sandbox, settings.workers + plugin_threads + ADMIN_CALLS)?);

        let (settings, metrics, tasks) = (Arc::new(settings), Arc::new(Metrics::new()), Tasks::new());
        let host_id = format!("host_{}", hex::encode(rand::random::<[u8; 6]>()));
        let catalog = Arc::new(Catalog::new(store.clone(), sandbox.clone()));
        let dispatcher = Arc::new(Dispatcher::new(store.clone(), tasks.clone(), settings.max_calls));
        let tickets = Arc::new(TicketSigner::new(settings.ticket_lifetime, settings.store.max_outcome_bytes));
        let plugins = PluginThreads::new(plugin_threads, settings.max_depth, metrics.clone());
        let pipeline = Pipeline {
            catalog: catalog.clone(),
            authenticator: Authenticator { store: store.clone(), issuers },
            decider: Decider::new(store.clone(), keyring.clone(), plugins),
            executor: Executor {
                store: store.clone(),
                keyring: keyring.clone(),
                dispatcher: dispatcher.clone(),
                tickets: tickets.clone(),
            },
            duplicate_wait: settings.duplicate_wait,
        };
        let background = Arc::new(Background {
            host_id: host_id.clone(),
            hash_keys: keyring.ids().map(str::to_owned).collect(),
            store: store.clone(),
            catalog: catalog.clone(),
            tickets,
            has_database: AtomicBool::new(false),
        });
        let admin = Arc::new(Administration {
            host_id,
            settings: settings.clone(),
            store: store.clone(),
            catalog,
            sandbox,
            keyring,
            metrics: metrics.clone(),
            tasks: tasks.clone(),
            exclusive: tokio::sync::Mutex::default(),
        });

        admin.upload_stock_plugins().await.map_err(Problem::for_operator)?;
        background.report_alive().await.map_err(Problem::for_operator)?;
        background.start(&tasks, settings.sweep_interval, &dispatcher, &metrics);
        let outbox = Outbox { store, max_tries: settings.webhook_tries.into(), tasks: tasks.tracker.clone() };
        tasks.spawn(outbox.run(tasks.stop.clone()));
        Ok(Arc::new(Self { settings, metrics, pipeline, admin, background, tasks }))
    }

    /// Whether the database answered a moment ago, and the host is not stopping.
    pub fn is_ready(&self) -> bool {
        self.background.has_database.load(Ordering::Relaxed) && !self.tasks.stop.is_cancelled()
    }

    /// Stops taking on background work. Requests are still served.
    pub fn begin_shutdown(&self) {
        self.tasks.stop.cancel();
    }

    /// Waits for the calls and transactions that are under way.
    pub async fn finish_shutdown(&self) {
        self.begin_shutdown();
        self.tasks.tracker.close();
        self.tasks.tracker.wait().await;
        self.background.store.drain().await;
        // Otherwise activations would wait a moment for this host.
        _ = self.background.store.forget_host(&self.background.host_id).await;
    }
}
