//! What a host does besides answering: follow the catalog, show that it is alive, sweep, and resume calls.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::time::{Duration, Instant};

use super::catalog::Catalog;
use super::dispatcher::Dispatcher;
use super::gateway::{Forwarder, Observations};
use super::metrics::{Metrics, SAMPLE_INTERVAL};
use super::pipeline::TicketSigner;
use super::tasks::Tasks;
use crate::protocol::known_key::ReconciliationReason;
use crate::protocol::{PLAIN, Pin, Problem};
use crate::store::{FORMAT, HostStatus, Store};

const CATALOG_POLL: Duration = Duration::from_millis(200);
const RELOAD_AFTER_FAILURE: Duration = Duration::from_secs(10);
const CALL_POLL: Duration = Duration::from_millis(500);
const HEARTBEAT: Duration = Duration::from_secs(1);

/// A host that has been silent this long counts as gone. It cannot act on its old catalog anyway.
pub const LIVENESS: Duration = Duration::from_secs(3);

pub struct Background {
    pub host_id: String,
    pub hash_keys: Vec<String>,
    pub store: Arc<Store>,
    pub catalog: Arc<Catalog>,
    pub tickets: Arc<TicketSigner>,
    pub forwarder: Arc<Forwarder>,
    pub observations: Arc<Observations>,
    /// Whether the last heartbeat reached the database.
    pub has_database: AtomicBool,
    pub reported_generation: AtomicI64,
}

fn repeat<T: Send + Sync + 'static, F: Future<Output = Result<(), Problem>> + Send>(
    tasks: &Tasks,
    (what, interval): (&'static str, Duration),
    owner: &Arc<T>,
    work: impl Fn(Arc<T>) -> F + Send + 'static,
) {
    let owner = owner.clone();
    tasks.spawn_until_stopped(async move {
        let mut was_failing = false;
        loop {
            tokio::time::sleep(interval).await;
            let failure = work(owner.clone()).await.err();
            if let Some(problem) = failure.clone().filter(|_| !was_failing) {
                tracing::warn!(error = problem.for_operator().detail, "the host cannot {what}");
            }
            was_failing = failure.is_some();
        }
    });
}

impl Background {
    pub fn start(
        self: &Arc<Self>,
        tasks: &Tasks,
        sweep_interval: Duration,
        dispatcher: &Arc<Dispatcher>,
        metrics: &Arc<Metrics>,
    ) {
        repeat(tasks, ("follow the catalog", CATALOG_POLL), self, async |this| {
            // A request may have loaded the new generation already, and an activation is waiting to hear of that.
            let generation = this.catalog.current().await?.generation;
            if generation == this.reported_generation.load(Ordering::Relaxed) {
                Ok(())
            } else {
                this.report_alive().await
            }
        });
        repeat(tasks, ("load releases again", RELOAD_AFTER_FAILURE), self, async |this| {
            this.catalog.retry_unloaded().await
        });
        repeat(tasks, ("evict schemas", HEARTBEAT), self, async |this| this.catalog.evict_schemas().await);
        repeat(tasks, ("reach the database", HEARTBEAT), self, async |this| this.report_alive().await);
        repeat(tasks, ("write observations", HEARTBEAT), self, async |this| {
            Ok(this.observations.write(&this.store).await?)
        });
        repeat(tasks, ("sweep", sweep_interval), self, async |this| this.sweep().await);
        repeat(tasks, ("clean up", sweep_interval), self, async |this| this.clean_up().await);
        repeat(tasks, ("resume calls", CALL_POLL), dispatcher, async |dispatcher| dispatcher.resume_due_calls().await);
        repeat(tasks, ("sample", SAMPLE_INTERVAL), metrics, async |metrics| {
            metrics.sample();
            Ok(())
        });
    }

    pub async fn report_alive(&self) -> Result<(), Problem> {
        let catalog = self.catalog.cached();
        let status = HostStatus {
            id: self.host_id.clone(),
            generation: catalog.generation,
            format: FORMAT,
            hash_keys: self.hash_keys.clone(),
            unloaded_releases: catalog.unloaded().map(|(listed, _)| listed.release.definition.to_string()).collect(),
        };
        let reported = self.store.heartbeat(&status).await;
        self.has_database.store(reported.is_ok(), Ordering::Relaxed);
        reported?;
        self.reported_generation.store(status.generation, Ordering::Relaxed);
        // Read each time, since a restore can bring another secret.
        if let Some(secret) = self.store.ticket_secret().await? {
            self.tickets.set_secret(&secret);
        }
        Ok(())
    }

    /// Deletes expired records.
    async fn sweep(&self) -> Result<(), Problem> {
        let catalog = self.catalog.cached();
        for key_space in catalog.key_space_names() {
            // Records of unknown provenance are filed under no release.
            let mut releases = vec![String::new()];
            if catalog.service().is_some() {
                self.forwarder.give_up_abandoned(&key_space).await?;
                releases.push(PLAIN.into());
            }
            for operation in catalog.operations.values().map(|served| &served.operation) {
                let (name, shared) = catalog.key_space().filing_of(&operation.name);
                let nodes = operation.lineage.0.iter().filter(|_| name == &*key_space);
                releases.extend(nodes.map(|node| Pin::filed_under(shared, &node.version)));
            }
            for release in releases {
                let mut started = Instant::now();
                while self.store.sweep(&key_space, &release).await? {
                    // Leaves the database to requests for most of the time.
                    tokio::time::sleep(started.elapsed() * 3).await;
                    started = Instant::now();
                }
            }
        }
        Ok(())
    }

    /// Removes what no live host needs any more.
    async fn clean_up(&self) -> Result<(), Problem> {
        let hosts = self.store.hosts_seen_within(LIVENESS).await?;
        let is_everywhere = |id: &&String| hosts.iter().all(|host| host.hash_keys.contains(id));
        let shared_keys: Vec<_> = self.hash_keys.iter().filter(is_everywhere).collect();
        self.store.close_reconciliations(&ReconciliationReason::HashKeyMissing.to_string(), &shared_keys).await?;

        let catalog = self.catalog.current().await?;
        // Other hosts may be running an effect that this one cannot read.
        if catalog.unloaded().any(|(_, error)| error.is_unreadable()) {
            return Ok(());
        }
        let effects: Vec<_> =
            catalog.operations.values().flat_map(|served| served.effects.iter().flatten()).cloned().collect();
        Ok(self.store.clean_up(&effects, hosts.iter().any(|host| host.format == 1)).await?)
    }
}
