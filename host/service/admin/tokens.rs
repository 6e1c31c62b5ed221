//! Creating, listing and revoking tokens.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Access, Administration, Changed, Command};
use crate::protocol::{Code, Digest, Problem, Scope};
use crate::store::{Audit, Token, TokenRole};

/// Create a token. It is shown this once, since only its hash is stored.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CreateToken {
    pub role: TokenRole,
    /// A client's scope, or else who will hold the token.
    pub name: Scope,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct CreatedToken {
    pub id: String,
    pub token: String,
}

pub fn new_token() -> String {
    format!("ch_{}", hex::encode(rand::random::<[u8; 24]>()))
}

impl Command for CreateToken {
    type Output = CreatedToken;
    const ACCESS: Access = Access::Change;
    const PATH: &str = "/tokens/create";

    async fn run(self, admin: &Administration, actor: &str) -> Result<CreatedToken, Problem> {
        let Self { role, name } = self;
        let (id, token) = (format!("tok_{}", hex::encode(rand::random::<[u8; 6]>())), new_token());
        let audit = Audit::new(actor, "create token", format!("{id} ({} {name})", role.name()));
        admin.store.add_token(&id, &Digest::of(&token), role, name.as_str(), &audit).await?;
        Ok(CreatedToken { id, token })
    }
}

/// List tokens, without their secrets.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ListTokens {}

impl Command for ListTokens {
    type Output = Vec<Token>;
    const ACCESS: Access = Access::Read;
    const PATH: &str = "/tokens";

    async fn run(self, admin: &Administration, _: &str) -> Result<Vec<Token>, Problem> {
        Ok(admin.store.tokens().await?)
    }
}

/// Revoke a token on every host at once.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RevokeToken {
    /// The token's id, or the token itself
    pub token: String,
}

impl Command for RevokeToken {
    type Output = Changed;
    const ACCESS: Access = Access::Change;
    const PATH: &str = "/tokens/revoke";

    async fn run(self, admin: &Administration, actor: &str) -> Result<Changed, Problem> {
        let Self { token } = self;
        let id = admin.store.find_token(&Digest::of(&token)).await?.map_or(token, |found| found.id);
        if !admin.store.revoke_token(&id, &Audit::new(actor, "revoke token", &id)).await? {
            return Err(Problem::new(Code::NotFound, "there is no such token; `canonhost token list` shows their ids"));
        }
        admin.catalog.current().await?;
        Ok(Changed { changed: true })
    }
}
