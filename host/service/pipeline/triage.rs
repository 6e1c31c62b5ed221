//! Tells from a request's head alone, and without the database, whether the pipeline needs to see it.

use std::sync::Arc;

use super::Pipeline;
use crate::release::RawBody;
use crate::service::catalog::{ServedApi, Snapshot};
use crate::service::gateway::{Observed, Upstream};
use crate::service::head::Head;
use crate::service::metrics::Trace;
use crate::service::request::{RoutedRequest, SentKey};

pub enum Triage {
    /// It goes straight to the service and back.
    PassOn(Upstream),
    /// It goes to the service at once, and is judged on the side.
    Observe(Upstream),
    Handle,
}

/// Whether the service runs the request without a record.
pub(super) fn is_unprotected(routed: &RoutedRequest<'_>, key: &SentKey) -> bool {
    let (service, head) = (routed.catalog.service().filter(|_| routed.is_forwarded), routed.head);
    service.is_some_and(|service| {
        matches!(key, SentKey::Absent) || head.is_read() || service.is_unprotected(head.method, head.path())
    })
}

/// The service, if its middleware has taken over and this client still calls the gateway's address.
pub(super) fn former_upstream<'a>(catalog: &'a Snapshot, head: &Head<'_>) -> Option<&'a Upstream> {
    let is_for_host = || head.all("authorization").any(Head::holds_host_token);
    catalog.application().and(catalog.upstream()).filter(|_| !is_for_host())
}

impl Pipeline {
    pub fn triage(&self, head: &Head<'_>) -> Triage {
        let catalog = self.catalog.peek();
        if head.is_from_middleware() {
            return Triage::Handle;
        }
        let Some((service, upstream)) = catalog.gateway() else {
            return former_upstream(&catalog, head).cloned().map_or(Triage::Handle, Triage::PassOn);
        };
        if head.is_read() {
            return Triage::PassOn(upstream.clone());
        }
        match RoutedRequest::new(&catalog, head).ok().filter(|routed| routed.is_forwarded) {
            Some(routed) if service.is_unprotected(head.method, head.path()) || routed.is_plainly_keyless() => {
                Triage::PassOn(upstream.clone())
            }
            Some(_) if service.observe => Triage::Observe(upstream.clone()),
            _ => Triage::Handle,
        }
    }

    pub fn api(&self) -> Option<Arc<ServedApi>> {
        self.catalog.peek().api.clone()
    }

    /// Records and judges a request that is on its way to the service, and counts what it would have been answered.
    /// `observed` is absent if the body is too large to hold.
    pub async fn observe(&self, head: &Head<'_>, body: &RawBody, observed: Option<&Observed>) {
        let mut trace = Trace::default();
        let verdict = match self.observing.try_acquire() {
            Ok(_permit) => self
                .run(head, body, observed, &mut trace)
                .await
                .map_or_else(|problem| problem.code.name(), |reply| reply.verdict()),
            Err(_) => "not-judged",
        };
        if let Ok(routed) = RoutedRequest::new(&self.catalog.cached(), head) {
            self.observations.count(self.observations.route_of(&routed), verdict, trace.reason);
        }
    }
}
