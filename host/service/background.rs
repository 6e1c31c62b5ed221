//! What a host does besides answering: follow the catalogue, show that it is alive, sweep, and resume calls.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::Service;
use super::course::Halt;
use crate::delivery::outbox::Outbox;
use crate::protocol::Problem;
use crate::store::Dialect;

const CATALOGUE_POLL: Duration = Duration::from_millis(200);
const HEARTBEAT: Duration = Duration::from_secs(1);
/// A host that has been silent this long does not hold up an activation. It cannot act on its old catalogue anyway.
pub const LIVENESS: Duration = Duration::from_secs(3);

const CALL_POLL: Duration = Duration::from_millis(500);
pub const CALLS_AT_ONCE: usize = 128;

impl Service {
    pub(super) fn start_background_work(self: &Arc<Self>) {
        self.repeat("follow the catalogue", CATALOGUE_POLL, |this| async move {
            let known = this.catalogue.load().generation;
            if this.current_catalogue().await?.generation == known { Ok(()) } else { this.report_alive().await }
        });
        self.repeat("reach the database", HEARTBEAT, |this| async move { this.report_alive().await });
        self.repeat("sweep", self.settings.sweep_interval, |this| async move { this.sweep().await });
        self.repeat("resume calls", CALL_POLL, Self::resume_due_calls);
        self.repeat("sample", super::metrics::SAMPLE_INTERVAL, |this| async move {
            this.metrics.sample();
            Ok(())
        });
        let outbox = Outbox {
            store: self.store.clone(),
            max_tries: self.settings.webhook_tries.into(),
            tasks: self.tasks.clone(),
        };
        self.tasks.spawn(outbox.run(self.stop.clone()));
    }

    fn repeat<F>(self: &Arc<Self>, task: &'static str, interval: Duration, work: fn(Arc<Self>) -> F)
    where
        F: Future<Output = Result<(), Problem>> + Send + 'static,
    {
        let this = self.clone();
        let forever = async move {
            let mut was_failing = false;
            loop {
                tokio::time::sleep(interval).await;
                let failure = work(this.clone()).await.err();
                if let Some(problem) = failure.clone().filter(|_| !was_failing) {
                    tracing::warn!(error = problem.for_operator().detail, "the host cannot {task}");
                }
                was_failing = failure.is_some();
            }
        };
        self.tasks.spawn(self.stop.clone().run_until_cancelled_owned(forever));
    }

    pub(super) async fn report_alive(&self) -> Result<(), Problem> {
        let generation = self.catalogue.load().generation;
        let reported = self.store.heartbeat(&self.host_id, generation).await;
        self.is_ready.store(reported.is_ok(), Ordering::Relaxed);
        reported?;
        if self.store.dialect == Dialect::Postgres {
            self.signer.update(self.store.ticket_basis().await?);
        }
        Ok(())
    }

    async fn sweep(&self) -> Result<(), Problem> {
        for served in self.catalogue.load_full().operations.values() {
            let versions = served.operation.lineage.0.iter().map(|node| node.version.to_string());
            // Records of unknown provenance are filed under no release.
            for release in versions.chain([String::new()]).collect::<Vec<_>>() {
                let mut started = Instant::now();
                while self.store.sweep(&served.operation.name, &release).await? {
                    // Leaves the database to requests for most of the time.
                    tokio::time::sleep(started.elapsed() * 3).await;
                    started = Instant::now();
                }
            }
        }
        Ok(())
    }

    /// Each call goes on by itself, so that one provider that hangs delays no other.
    async fn resume_due_calls(self: Arc<Self>) -> Result<(), Problem> {
        for key in self.store.due_calls(self.background_calls.available_permits() as i64).await? {
            let (this, Ok(permit)) = (self.clone(), self.background_calls.clone().try_acquire_owned()) else { break };
            self.tasks.spawn(async move {
                if let Err(Halt::Problem(Problem { cause: Some(cause), .. })) = this.resume_call(key).await {
                    tracing::warn!(cause, "a call to a provider is still unsettled");
                }
                drop(permit);
            });
        }
        Ok(())
    }
}
