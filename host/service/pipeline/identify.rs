//! Finds out whose request this is.

use super::middleware::misconfigured;
use crate::protocol::{Code, Digest, Problem, Scope};
use crate::service::catalog::{Principal, Snapshot};
use crate::service::gateway::scope_named;
use crate::service::head::Head;
use crate::service::interruption::Interruption;
use crate::service::issuers::Issuers;
use crate::store::{Store, Token, TokenRole};

const SCOPE_HEADER: &str = "canonhost-scope";

pub struct Authenticator {
    pub store: std::sync::Arc<Store>,
    pub issuers: Issuers,
}

impl Authenticator {
    pub async fn identify(&self, catalog: &Snapshot, head: &Head<'_>) -> Result<Scope, Interruption> {
        match catalog.api.as_ref().and_then(|api| api.callers.as_ref()) {
            Some(callers) if !head.all("authorization").any(Head::holds_host_token) => callers.scope_of(head).await,
            _ => Ok(self.scope_of_token(catalog, head).await?),
        }
    }

    /// The caller that a middleware names, if it knows one. Its own token is nothing that its client could correct.
    pub async fn identify_for_middleware(&self, catalog: &Snapshot, head: &Head<'_>) -> Result<Option<Scope>, Problem> {
        match async { self.principal(catalog, head.bearer()?).await }.await {
            Ok(Principal::Delegate) => {}
            Err(problem) if problem.code != Code::Unauthenticated => return Err(problem),
            _ => return Err(misconfigured("The middleware has no valid delegating token.")),
        }
        let name = head.one(SCOPE_HEADER, Code::Unavailable)?.filter(|name| !name.is_empty());
        name.map(|name| scope_named(name.to_owned())).transpose()
    }

    async fn scope_of_token(&self, catalog: &Snapshot, head: &Head<'_>) -> Result<Scope, Problem> {
        let principal = self.principal(catalog, head.bearer()?).await?;
        let refuse = |detail: &str| Problem::new(Code::Unauthenticated, detail);
        match (principal, head.one(SCOPE_HEADER, Code::Unauthenticated)?) {
            (Principal::Client(scope), None) => Ok(scope),
            (Principal::Client(_), Some(_)) => {
                Err(refuse("Only a delegating token may send Canonhost-Scope. Leave it out."))
            }
            (Principal::Delegate, None) => Err(refuse("A delegating token must name the scope in Canonhost-Scope.")),
            (Principal::Delegate, Some(name)) => {
                name.parse().map_err(|reason| refuse(&format!("Correct Canonhost-Scope: {reason}.")))
            }
        }
    }

    async fn principal(&self, catalog: &Snapshot, token: &str) -> Result<Principal, Problem> {
        // The host's own tokens have no dots.
        if token.contains('.') {
            return self.issuers.scope_of(token).await.map(Principal::Client);
        }
        let hash = Digest::of(token);
        if let Some(known) = catalog.tokens.read().get(&hash) {
            return Ok(known.clone());
        }
        let principal = match self.store.find_token(&hash).await? {
            Some(Token { role: TokenRole::Client, name, .. }) => {
                Principal::Client(name.try_into().map_err(|_| Problem::invalid_token())?)
            }
            Some(Token { role: TokenRole::Delegate, .. }) => Principal::Delegate,
            _ => return Err(Problem::invalid_token()),
        };
        catalog.tokens.write().insert(hash, principal.clone());
        Ok(principal)
    }
}
