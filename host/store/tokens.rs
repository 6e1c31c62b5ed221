//! Bearer tokens. Only their hashes are stored.

use serde::{Deserialize, Serialize};

use super::audit::Audit;
use super::error::{Result, StoreError};
use super::ledger::Store;
use super::query::{Columns, FromRow, Json, Priority, from_columns, queries};
use crate::protocol::Digest;

queries! {
    "tokens";
    fn add(id: &str, hash: &Digest, role: &str, name: &str);
    fn find(hash: &Digest) -> Token;
    fn valid_among(hashes: Json<&[Digest]>) -> Digest;
    fn list() -> Token;
    fn revoke(id: &str);
    fn raise_generation();
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename = "Role", rename_all = "kebab-case")]
pub enum TokenRole {
    /// Stands for one scope.
    Client,
    /// Names the scope on each request.
    Delegate,
    Admin,
    ReadOnly,
}

impl TokenRole {
    pub fn name(self) -> &'static str {
        match self {
            Self::Client => "client",
            Self::Delegate => "delegate",
            Self::Admin => "admin",
            Self::ReadOnly => "read-only",
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Token {
    pub id: String,
    pub role: TokenRole,
    /// A client's scope, or else who holds the token.
    pub name: String,
    pub created_at_ms: i64,
    pub revoked_at_ms: Option<i64>,
}
from_columns!(Token { id, role, name, created_at_ms, revoked_at_ms });

impl FromRow for TokenRole {
    fn from_row(row: &mut impl Columns) -> Result<Self> {
        serde_json::from_value(row.read::<String>()?.into()).map_err(StoreError::damaged)
    }
}

impl Store {
    pub async fn add_token(&self, id: &str, hash: &Digest, role: TokenRole, name: &str, audit: &Audit) -> Result<()> {
        self.write(Priority::Background, [add(id, hash, role.name(), name), audit.query()]).await.map(drop)
    }

    /// A token that has not been revoked.
    pub async fn find_token(&self, hash: &Digest) -> Result<Option<Token>> {
        Ok(self.read_for_request(find(hash)).await?.pop())
    }

    /// Those of the hashes whose tokens have not been revoked.
    pub async fn valid_tokens(&self, hashes: &[Digest]) -> Result<Vec<Digest>> {
        if hashes.is_empty() { Ok(Vec::new()) } else { self.read(valid_among(Json(hashes))).await }
    }

    pub async fn tokens(&self) -> Result<Vec<Token>> {
        self.read(list()).await
    }

    /// Raises the generation too, so that no host goes on trusting the token. Says whether there was one.
    pub async fn revoke_token(&self, id: &str, audit: &Audit) -> Result<bool> {
        self.write(Priority::Background, [revoke(id).required(), raise_generation(), audit.query()]).await
    }
}
