//! A running host, put together from its parts: the request [`Pipeline`], the catalog, the dispatcher of calls to
//! providers, the gateway, [`Administration`], and the work in the background.

pub mod admin;
mod background;
mod calls;
mod candidate;
mod catalog;
mod dispatcher;
mod gateway;
mod head;
mod interruption;
mod issuers;
mod metrics;
pub mod offline;
mod pipeline;
mod problems;
mod request;
mod settings;
mod tasks;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Context;

use self::admin::Administration;
use self::background::Background;
use self::calls::Calls;
use self::catalog::Catalog;
use self::dispatcher::Dispatcher;
use self::gateway::{Forwarder, Observations};
pub use self::gateway::{Upstream, end_to_end};
pub use self::head::Head;
pub use self::interruption::Relayed;
use self::issuers::Issuers;
pub use self::metrics::{Metrics, Trace};
use self::pipeline::{Authenticator, Decider, Executor, PluginThreads, TicketSigner};
pub use self::pipeline::{Pipeline, Reply, Triage};
pub use self::problems::problem_answer;
pub use self::settings::{Settings, StoreSettings};
use self::tasks::Tasks;
pub use crate::delivery::http::{Answer, Body as OutgoingBody, BodyEnd, SendError, whole_body};
use crate::delivery::outbox::Outbox;
use crate::protocol::Problem;
use crate::sandbox::Sandbox;
use crate::store::Store;

/// Plugin calls that operators' commands may make at once, beside those of requests.
const ADMIN_CALLS: usize = 12;

const MAX_OBSERVED_REQUESTS: usize = 4096;

pub struct Service {
    pub settings: Arc<Settings>,
    pub metrics: Arc<Metrics>,
    pub pipeline: Pipeline,
    pub admin: Arc<Administration>,
    background: Arc<Background>,
    tasks: Tasks,
    is_draining: AtomicBool,
}

impl Service {
    /// Connects, migrates, uploads the stock plugins, loads the catalog and starts the background work.
    pub async fn start(database_url: &str, settings: Settings) -> anyhow::Result<Arc<Self>> {
        let keyring = settings.hash_keys.clone();
        let issuers = Issuers::read(settings.issuers.as_deref())?;
        let store = Arc::new(Store::open(database_url, &settings.store).await.context("the database cannot be used")?);
        let plugin_threads = PluginThreads::count(settings.workers);
        let sandbox = Arc::new(Sandbox::new(&settings.sandbox, settings.workers + plugin_threads + ADMIN_CALLS)?);

        let (settings, metrics, tasks) = (Arc::new(settings), Arc::new(Metrics::new()), Tasks::new());
        let host_id = format!("host_{}", hex::encode(rand::random::<[u8; 6]>()));
        let catalog = Arc::new(Catalog::new(store.clone(), sandbox.clone(), settings.upstream.clone()));
        let calls = Arc::new(Calls::new(store.clone(), tasks.clone(), settings.max_calls));
        let dispatcher = Arc::new(Dispatcher::new(calls.clone()));
        let forwarder = Arc::new(Forwarder { calls, catalog: catalog.clone(), keyring: keyring.clone() });
        let observations = Arc::new(Observations::default());
        let tickets = Arc::new(TicketSigner::new(&settings));
        let plugins = PluginThreads::new(plugin_threads, metrics.clone());
        let pipeline = Pipeline {
            catalog: catalog.clone(),
            authenticator: Authenticator { store: store.clone(), issuers },
            decider: Decider::new(store.clone(), keyring.clone(), plugins, settings.max_depth),
            executor: Executor {
                store: store.clone(),
                forwarder: forwarder.clone(),
                dispatcher: dispatcher.clone(),
                tickets: tickets.clone(),
            },
            duplicate_wait: settings.duplicate_wait,
            observations: observations.clone(),
            observing: tokio::sync::Semaphore::new(MAX_OBSERVED_REQUESTS),
        };
        let background = Arc::new(Background {
            host_id: host_id.clone(),
            hash_keys: keyring.ids().map(str::to_owned).collect(),
            store: store.clone(),
            catalog: catalog.clone(),
            tickets,
            forwarder,
            observations,
            has_database: AtomicBool::new(false),
            reported_generation: Default::default(),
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
        let has_service = admin.catalog.cached().service().is_some();
        anyhow::ensure!(!has_service || admin.keyring.current_id().is_some(), pipeline::NO_HASH_KEYS);
        background.report_alive().await.map_err(Problem::for_operator)?;
        background.start(&tasks, settings.sweep_interval, &dispatcher, &metrics);
        let outbox = Outbox { store, max_tries: settings.webhook_tries.into() };
        tasks.spawn(outbox.run(tasks.stop.clone()));
        Ok(Arc::new(Self {
            settings,
            metrics,
            pipeline,
            admin,
            background,
            tasks,
            is_draining: AtomicBool::new(false),
        }))
    }

    /// Whether the host should be sent requests. A gateway passes most of them on without the database.
    pub fn is_ready(&self) -> bool {
        let catalog = self.background.catalog.peek();
        let can_answer = self.background.has_database.load(Ordering::Relaxed) || catalog.upstream().is_some();
        can_answer && catalog.api_error.is_none() && !self.is_draining.load(Ordering::Relaxed)
    }

    /// Tells load balancers to send no more requests. Those that still come are served as usual.
    pub fn begin_draining(&self) {
        self.is_draining.store(true, Ordering::Relaxed);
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
        _ = self.background.observations.write(&self.background.store).await;
        // Otherwise activations would wait a moment for this host.
        _ = self.background.store.forget_host(&self.background.host_id).await;
    }
}
