//! Takes a request from its headers to its reply, in stages: identify, route, key, fingerprint, decide, execute and
//! render. [`Pipeline::run_stages`] is the place to start reading.

mod context;
mod decide;
mod execute;
mod identify;
mod keys;
mod plugin_threads;
mod tickets;

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use self::context::RequestContext;
pub use self::decide::Decider;
use self::execute::Execution;
pub use self::execute::Executor;
pub use self::identify::Authenticator;
pub use self::plugin_threads::PluginThreads;
pub use self::tickets::{Ticket, TicketSigner};
use super::catalog::{Catalog, ServedOperation, Snapshot};
use super::head::Head;
use super::interruption::{Executed, Interruption, RetryReason};
use super::metrics::Trace;
use crate::protocol::{IdempotencyKey, Outcome, Problem, RecordKey, ReleaseId, representation};
use crate::release::{Listed, LoadError, RawBody};

const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);

/// A request may always start over this often, however short `duplicate_wait` is.
const MIN_RETRIES: u32 = 3;

pub enum Reply {
    Executed(Outcome),
    Replayed(Outcome),
    /// A provider's own refusal. Nothing ran, and nothing is stored.
    NotExecuted(Outcome),
    Ticket(Ticket),
}

pub struct Pipeline {
    pub(super) catalog: Arc<Catalog>,
    pub(super) authenticator: Authenticator,
    pub(super) decider: Decider,
    pub(super) executor: Executor,
    pub(super) duplicate_wait: Duration,
}

impl Pipeline {
    /// Runs the stages, and starts over for as long as the request is in a race that it may yet win.
    pub async fn handle(&self, head: &Head<'_>, body: &RawBody, trace: &mut Trace) -> Result<Reply, Problem> {
        let deadline = Instant::now() + self.duplicate_wait;
        let (mut pause, mut retries) = (FIRST_PAUSE, 0);
        loop {
            let catalog = self.catalog.cached();
            let reason = match self.run_stages(&catalog, head, body, deadline, trace).await {
                Ok(reply) => return Ok(reply),
                Err(Interruption::Problem(problem)) => return Err(problem),
                Err(Interruption::Retry(reason)) => reason,
            };
            retries += 1;
            match (reason, Instant::now() >= deadline) {
                (RetryReason::KeyIsLocked, true) => return Err(Problem::in_progress()),
                (_, true) if retries > MIN_RETRIES => {
                    return Err(Problem::unavailable("the request kept losing races"));
                }
                (RetryReason::StaleCatalog, _) => _ = self.catalog.replace(&catalog).await?,
                (RetryReason::RecordChanged, _) => {}
                (RetryReason::KeyIsLocked | RetryReason::LostConflict, _) => {
                    tokio::time::sleep(pause.mul_f32(rand::random_range(0.5..1.5))).await;
                    pause = LONGEST_PAUSE.min(pause * 2);
                }
            }
        }
    }

    /// Lets the API refuse a stranger before it reads a large body.
    pub async fn check_credentials(&self, head: &Head<'_>) -> Result<(), Problem> {
        self.authenticator.identify(&self.catalog.cached(), head).await.map(drop)
    }

    async fn run_stages(
        &self,
        catalog: &Snapshot,
        head: &Head<'_>,
        body: &RawBody,
        deadline: Instant,
        trace: &mut Trace,
    ) -> Result<Reply, Interruption> {
        let scope = self.authenticator.identify(catalog, head).await?;
        let (served, client) = self.route(catalog, head, trace).await?;
        let listed = &served.operation.releases[client];
        let key = RecordKey { scope, operation: served.operation.name.clone(), key: read_key(head, listed)? };
        let raw = Arc::new(head.raw_request(&listed.release.definition, body.clone())?);
        let request_hash = raw.hash(listed.release.definition.version.major);
        let request = RequestContext { head, generation: catalog.generation, served, client, key, raw, request_hash };
        let (decision, _lock) = self.decider.decide(&request, deadline, trace).await?;
        let execution = self.executor.execute(&request, decision).await?;
        Ok(render(&request, execution)?)
    }

    /// The request's operation, and a release of its major.
    async fn route<'a>(
        &self,
        catalog: &'a Snapshot,
        head: &Head<'_>,
        trace: &mut Trace,
    ) -> Result<(&'a ServedOperation, ReleaseId), Interruption> {
        let major = head.major()?;
        let routed = catalog.router.find(head.method, head.path()).and_then(|served| {
            trace.operation = Some(served.operation.name.clone());
            Ok((&**served, served.operation.lineage.resolve_major(head.method, head.path(), major)?))
        });
        let Err(refusal) = routed else { return Ok(routed?) };
        // Routes and majors are never withdrawn, so if the catalog is current, no attempt can have used these.
        if self.catalog.is_stale(catalog).await? {
            return Err(RetryReason::StaleCatalog.into());
        }
        match catalog.unloaded().find(|(_, error)| matches!(error, LoadError::UnreadableRoute(_))) {
            Some((listed, error)) => {
                Err(Problem::unavailable(format!("{}: {error}", listed.release.definition)).into())
            }
            None => Err(refusal.into()),
        }
    }
}

fn read_key(head: &Head<'_>, listed: &Listed) -> Result<IdempotencyKey, Problem> {
    head.key(&listed.release.definition).map_err(|refusal| match &listed.load_error {
        // The release may keep its key in a place that this host does not know of.
        Some(error) if error.is_unreadable() => Problem::unavailable(error),
        _ => refusal,
    })
}

/// Shows an outcome in the representation of the client's major.
fn render(request: &RequestContext<'_>, execution: Execution) -> Result<Reply, Problem> {
    Ok(match execution {
        Execution::Replayed(outcome) => Reply::Replayed(outcome),
        Execution::Ran { release, result: Executed::Settled(outcome) } => {
            Reply::Executed(representation::render(request.lineage(), release, request.client, outcome)?)
        }
        Execution::Ran { result: Executed::TurnedAway(answer), .. } => Reply::NotExecuted(answer),
        Execution::Ticket(ticket) => Reply::Ticket(ticket),
    })
}
