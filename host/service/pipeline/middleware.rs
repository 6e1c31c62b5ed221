//! Admits a request that an application's middleware asks about.

use std::ops::ControlFlow;

use super::triage::is_unprotected;
use super::{Pipeline, Reply};
use crate::protocol::{Code, Problem, Scope};
use crate::service::catalog::Snapshot;
use crate::service::head::Head;
use crate::service::interruption::{Interruption, RetryReason};
use crate::service::request::{RoutedRequest, SentKey};

/// The client can only wait for the operator, who finds the same words in the log.
pub(super) fn misconfigured(cause: &str) -> Problem {
    Problem::new(Code::Unavailable, format!("{cause} Retry with the same key.")).because(cause)
}

impl Pipeline {
    /// The request's scope, or else the reply that it gets without a look at its key's record.
    pub(super) async fn admit_middleware(
        &self,
        catalog: &Snapshot,
        head: &Head<'_>,
        routed: Option<&RoutedRequest<'_>>,
        key: &SentKey,
    ) -> Result<ControlFlow<Reply, Scope>, Interruption> {
        if head.one(Head::MIDDLEWARE_HEADER, Code::Unavailable)? != Some("1") {
            return Err(misconfigured("The middleware speaks a protocol that this host does not know.").into());
        }
        let scope = self.authenticator.identify_for_middleware(catalog, head).await?;
        let reply = match (catalog.service(), scope) {
            (None, _) => Err(misconfigured("Middleware needs `application = true` under [service] in api.toml.")),
            // While the host is still a gateway, it has recorded the request on its way in.
            (Some(service), _) if !service.application || routed.is_some_and(|it| is_unprotected(it, key)) => {
                Ok(Reply::Unprotected)
            }
            (_, Some(scope)) => return Ok(ControlFlow::Continue(scope)),
            (_, None) if routed.is_some_and(|routed| routed.is_forwarded) => Ok(Reply::Anonymous),
            (_, None) => Err(Problem::new(Code::Unauthenticated, "Send this request with valid credentials.")),
        };
        // No claim follows that would notice a later catalog, by which the request might need a record.
        if self.catalog.is_stale(catalog).await? {
            return Err(RetryReason::StaleCatalog.into());
        }
        Ok(ControlFlow::Break(reply?))
    }
}
