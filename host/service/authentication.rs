//! Finds out whose request this is.

use super::catalogue::Catalogue;
use super::{Head, Service};
use crate::protocol::{Code, Digest, Problem, Scope};
use crate::store::{Token, TokenRole};

const SCOPE_HEADER: &str = "canonhost-scope";

#[derive(Clone)]
pub enum Principal {
    Client(Scope),
    Delegate,
}

fn invalid_token() -> Problem {
    Problem::new(Code::Unauthenticated, "This token is unknown or revoked. Send a valid one.")
}

impl Service {
    /// Lets the API refuse a stranger before it reads a large body.
    pub async fn check_credentials(&self, head: &Head<'_>) -> Result<(), Problem> {
        self.authenticate(&self.catalogue.load_full(), head).await.map(drop)
    }

    pub(super) async fn authenticate(&self, catalogue: &Catalogue, head: &Head<'_>) -> Result<Scope, Problem> {
        let principal = self.principal(catalogue, head.bearer()?).await?;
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

    async fn principal(&self, catalogue: &Catalogue, token: &str) -> Result<Principal, Problem> {
        // The host's own tokens have no dots.
        if token.contains('.') {
            return self.issuers.scope_of(token).await.map(Principal::Client);
        }
        let hash = Digest::of(token);
        if let Some(known) = catalogue.tokens.read().get(&hash) {
            return Ok(known.clone());
        }
        let principal = match self.store.find_token(&hash).await? {
            Some(Token { role: TokenRole::Client, name, .. }) => {
                Principal::Client(name.try_into().map_err(|_| invalid_token())?)
            }
            Some(Token { role: TokenRole::Delegate, .. }) => Principal::Delegate,
            _ => return Err(invalid_token()),
        };
        catalogue.tokens.write().insert(hash, principal.clone());
        Ok(principal)
    }

    /// A named admin token. These are never cached, so a revocation holds at once.
    pub async fn find_admin(&self, token: &str) -> Result<Token, Problem> {
        let found = self.store.find_token(&Digest::of(token)).await?;
        found.filter(|token| matches!(token.role, TokenRole::Admin | TokenRole::ReadOnly)).ok_or_else(invalid_token)
    }
}
