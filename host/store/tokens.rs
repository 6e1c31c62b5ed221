//! Bearer tokens. Only their hashes are stored.

use serde::{Deserialize, Serialize};

use super::sql::{FromRow, Name, Row, query};
use super::{Audit, Result, Store};
use crate::protocol::Digest;

const QUERIES: &str = include_str!("queries/tokens.sql");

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

impl FromRow for Token {
    fn from_row(row: &mut Row) -> Result<Self> {
        let (id, Name(role)) = row.take()?;
        Ok(Self { id, role, name: row.take()?, created_at_ms: row.take()?, revoked_at_ms: row.take()? })
    }
}

impl Store {
    pub async fn add_token(&self, id: &str, hash: &Digest, role: TokenRole, name: &str, audit: &Audit) -> Result<()> {
        self.write([query!("add", id, hash, Name(role), name), audit.statement()]).await.map(drop)
    }

    /// A token that has not been revoked.
    pub async fn find_token(&self, hash: &Digest) -> Result<Option<Token>> {
        self.read_one(query!("find", hash).for_request()).await
    }

    pub async fn tokens(&self) -> Result<Vec<Token>> {
        self.read(query!("list")).await
    }

    /// Raises the generation too, so that no host goes on trusting the token. Says whether there was one.
    pub async fn revoke_token(&self, id: &str, audit: &Audit) -> Result<bool> {
        self.write([query!("revoke", id).into_guard(), query!("raise_generation"), audit.statement()]).await
    }
}
