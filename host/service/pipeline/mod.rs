//! Takes a request from its headers to its reply, in stages: route, key, identify, fingerprint, decide, execute and
//! render. [`Pipeline::run_stages`] is the place to start reading.

mod context;
mod decide;
mod execute;
mod forward;
mod identify;
mod keys;
mod middleware;
mod plugin_threads;
mod tickets;
mod triage;

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use self::context::RequestContext;
pub use self::decide::Decider;
use self::execute::Execution;
pub use self::execute::Executor;
pub use self::forward::NO_HASH_KEYS;
pub use self::identify::Authenticator;
pub use self::plugin_threads::PluginThreads;
pub use self::tickets::{Ticket, TicketSigner};
pub use self::triage::Triage;
use super::catalog::{Catalog, Snapshot};
use super::gateway::{Observations, Observed, Upstream};
use super::head::Head;
use super::interruption::{Executed, Interruption, Relayed, RetryReason};
use super::metrics::Trace;
use super::request::{Rendering, RoutedRequest, SentKey};
use crate::delivery::http::Answer;
use crate::protocol::representation::Conversion;
use crate::protocol::{IdempotencyKey, Outcome, Problem, Scope};
use crate::release::{LoadError, RawBody};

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
    Relayed(Relayed),
    /// The answer of `[caller] ask` to credentials that it does not accept.
    CallerRefused(Answer),
    /// The request needs no protection, which its head alone did not show.
    PassOn(Upstream),
    /// The middleware that asked is to run the request as if it were not there.
    Unprotected,
    /// The middleware that asked knows no caller whose key this could be.
    Anonymous,
}

impl Reply {
    /// As metrics and logs name it.
    pub fn verdict(&self) -> &'static str {
        match self {
            Self::Executed(_) | Self::Relayed(Relayed::Executed(_)) => "executed",
            Self::Replayed(_) => "replayed",
            Self::NotExecuted(_) | Self::Relayed(Relayed::NotExecuted(_)) => "not-executed",
            Self::Relayed(Relayed::InDoubt(_)) => "in-doubt",
            Self::Ticket(_) => "ticket",
            Self::CallerRefused(_) | Self::Anonymous => "unauthenticated",
            Self::PassOn(_) | Self::Unprotected => "passed-on",
        }
    }

    /// What a middleware is to do with it.
    pub fn middleware_action(&self) -> &'static str {
        match self {
            Self::Ticket(_) => "run",
            Self::Unprotected => "pass",
            Self::Anonymous => "anonymous",
            _ => "relay",
        }
    }
}

pub struct Pipeline {
    pub(super) catalog: Arc<Catalog>,
    pub(super) authenticator: Authenticator,
    pub(super) decider: Decider,
    pub(super) executor: Executor,
    pub(super) duplicate_wait: Duration,
    pub(super) observations: Arc<Observations>,
    /// Bounds the requests that an observing gateway judges at once.
    pub(super) observing: tokio::sync::Semaphore,
}

impl Pipeline {
    pub async fn handle(&self, head: &Head<'_>, body: &RawBody, trace: &mut Trace) -> Result<Reply, Problem> {
        self.run(head, body, None, trace).await
    }

    /// Runs the stages, and starts over for as long as the request is in a race that it may yet win.
    async fn run(
        &self,
        head: &Head<'_>,
        body: &RawBody,
        observed: Option<&Observed>,
        trace: &mut Trace,
    ) -> Result<Reply, Problem> {
        let deadline = Instant::now() + self.duplicate_wait;
        let (mut pause, mut retries) = (FIRST_PAUSE, 0);
        loop {
            let catalog = self.catalog.cached();
            let reason = match self.run_stages(&catalog, (head, body, observed), deadline, trace).await {
                Ok(reply) => return Ok(reply),
                Err(Interruption::Problem(problem)) => return Err(problem),
                Err(Interruption::CallerRefused(answer)) => return Ok(Reply::CallerRefused(*answer)),
                Err(Interruption::Retry(reason)) => reason,
            };
            // Waiting for duplicates on this host is no race that was lost.
            retries += u32::from(!matches!(reason, RetryReason::WaitedForKey));
            match (reason, Instant::now() >= deadline) {
                (RetryReason::KeyIsLocked, true) => return Err(Problem::in_progress()),
                (_, true) if retries > MIN_RETRIES => {
                    return Err(Problem::unavailable("the request kept losing races"));
                }
                (RetryReason::StaleCatalog, _) => _ = self.catalog.replace(&catalog).await?,
                (RetryReason::RecordChanged | RetryReason::WaitedForKey, _) => {}
                (RetryReason::KeyIsLocked | RetryReason::LostConflict, _) => {
                    tokio::time::sleep(pause.mul_f32(rand::random_range(0.5..1.5))).await;
                    pause = LONGEST_PAUSE.min(pause * 2);
                }
            }
        }
    }

    /// Lets the API refuse a stranger before it reads a large body, and count that body against its scope.
    pub async fn identify_early(&self, head: &Head<'_>) -> ControlFlow<Result<Reply, Problem>, Option<Scope>> {
        let catalog = self.catalog.cached();
        if head.is_from_middleware() {
            let scope = self.authenticator.identify_for_middleware(&catalog, head).await;
            return scope.map_or_else(|problem| ControlFlow::Break(Err(problem)), ControlFlow::Continue);
        }
        // Only its body can tell whether such a request has a key, and one without is none of the host's business.
        let may_be_keyless = |routed: RoutedRequest<'_>| routed.is_forwarded && routed.may_have_key_in_body();
        if catalog.gateway().is_some() && RoutedRequest::new(&catalog, head).is_ok_and(may_be_keyless) {
            return ControlFlow::Continue(None);
        }
        match self.authenticator.identify(&catalog, head).await {
            Ok(scope) => ControlFlow::Continue(Some(scope)),
            Err(Interruption::Problem(problem)) => ControlFlow::Break(Err(problem)),
            Err(Interruption::CallerRefused(answer)) => ControlFlow::Break(Ok(Reply::CallerRefused(*answer))),
            Err(Interruption::Retry(_)) => ControlFlow::Continue(None),
        }
    }

    async fn run_stages(
        &self,
        catalog: &Snapshot,
        (head, body, observed): (&Head<'_>, &RawBody, Option<&Observed>),
        deadline: Instant,
        trace: &mut Trace,
    ) -> Result<Reply, Interruption> {
        if let Some(cause) = &catalog.api_error {
            return Err(Problem::unavailable(cause).into());
        }
        let routed = RoutedRequest::new(catalog, head);
        let sent_key = routed.as_ref().map(|routed| routed.read_key(body)).unwrap_or(SentKey::Absent);
        let scope = match self.admit(catalog, head, routed.as_ref().ok(), &sent_key).await? {
            ControlFlow::Continue(scope) => scope,
            ControlFlow::Break(reply) => return Ok(reply),
        };
        trace.operation = match &routed {
            Ok(routed) => routed.operation().map(|operation| operation.name.clone()),
            Err(_) => catalog.router.find(head.method, head.path()).ok().map(|served| served.operation.name.clone()),
        };
        let routed = match routed.and_then(|routed| routed.check_key_space().map(|()| routed)) {
            Ok(routed) => routed,
            Err(refusal) => return Err(self.refuse_route(catalog, refusal).await),
        };
        let with_key = |key, has_key| {
            let operation = routed.operation().map(|operation| &operation.name);
            let key = catalog.key_space().record_key(scope.clone(), key, operation, (head.method, head.path()));
            RequestContext { routed: routed.clone(), body, key, has_key, observed }
        };
        let request = match sent_key {
            SentKey::One(key) => with_key(key, true),
            SentKey::Absent => with_key(IdempotencyKey::random(), false),
            SentKey::Refused { problem, usable } => {
                Box::pin(self.find_recorded(usable.into_iter().map(|key| with_key(key, true)))).await?.ok_or(problem)?
            }
        };
        let (decision, _lock) = self.decider.decide(&request, deadline, trace).await?;
        let execution = self.executor.execute(&request, decision).await?;
        Ok(render(&self.decider, &request, execution).await?)
    }

    /// The request's scope, or else the reply that it gets without a look at its key's record.
    async fn admit(
        &self,
        catalog: &Snapshot,
        head: &Head<'_>,
        routed: Option<&RoutedRequest<'_>>,
        key: &SentKey,
    ) -> Result<ControlFlow<Reply, Scope>, Interruption> {
        if head.is_from_middleware() {
            return Box::pin(self.admit_middleware(catalog, head, routed, key)).await;
        }
        let upstream = match catalog.gateway() {
            Some((_, upstream)) => routed.is_some_and(|it| triage::is_unprotected(it, key)).then_some(upstream),
            None => triage::former_upstream(catalog, head),
        };
        if let Some(upstream) = upstream {
            return Ok(ControlFlow::Break(Reply::PassOn(upstream.clone())));
        }
        if catalog.application().is_some() && routed.is_some_and(|routed| routed.is_forwarded) {
            return Err(middleware::misconfigured("This request belongs at the application's own address.").into());
        }
        self.authenticator.identify(catalog, head).await.map(ControlFlow::Continue)
    }

    /// A byte-identical retry replays even if a release has since added a key location that makes its keys unusable.
    async fn find_recorded<'a>(
        &self,
        candidates: impl Iterator<Item = RequestContext<'a>>,
    ) -> Result<Option<RequestContext<'a>>, Interruption> {
        for request in candidates {
            if self.decider.is_recorded(&request).await? {
                return Ok(Some(request));
            }
        }
        Ok(None)
    }

    /// Routes and majors are never withdrawn, so if the catalog is current, no attempt can have used those that it lacks.
    async fn refuse_route(&self, catalog: &Snapshot, refusal: Problem) -> Interruption {
        let unreadable = catalog.unloaded().find(|(_, error)| matches!(error, LoadError::UnreadableRoute(_)));
        match (self.catalog.is_stale(catalog).await, unreadable) {
            (Err(problem), _) => problem.into(),
            (Ok(true), _) => RetryReason::StaleCatalog.into(),
            (_, Some((listed, error))) => {
                Problem::unavailable(format!("{}: {error}", listed.release.definition)).into()
            }
            (_, None) => refusal.into(),
        }
    }
}

/// Shows an outcome in the representation of the client's major.
async fn render(decider: &Decider, request: &RequestContext<'_>, execution: Execution) -> Result<Reply, Problem> {
    Ok(match execution {
        Execution::Replayed(outcome) => Reply::Replayed(outcome),
        Execution::Ran { release, result: Executed::Settled(outcome) } => {
            let (served, client) = request.routed.described()?;
            let conversion = Conversion::new(&served.operation.lineage, release, client)?;
            Reply::Executed(decider.render(request, Rendering::new(&served.operation, conversion, outcome)).await?)
        }
        Execution::Ran { result: Executed::TurnedAway(answer), .. } => Reply::NotExecuted(answer),
        Execution::Ticket(ticket) => Reply::Ticket(ticket),
        Execution::Relayed(answer) => Reply::Relayed(answer),
    })
}
