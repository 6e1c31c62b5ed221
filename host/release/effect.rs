//! What a release does with a new key.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::protocol::Outcome;
use crate::sql::Dialect;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    Sql(SqlEffect),
    /// The application mutates in its own transaction, under a ticket.
    Application,
    Http(HttpEffect),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SqlEffect {
    pub sqlite: Option<String>,
    pub postgres: Option<String>,
    #[serde(default)]
    pub shared_transaction: bool,
    #[serde(default)]
    pub reject: Vec<Rejection>,
}

/// An error that is a definite "no": the effect rolls back, and this outcome is recorded.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rejection {
    /// A constraint's name, `table.column` for a UNIQUE constraint on SQLite, or a raised message.
    pub error: String,
    pub status: u16,
    pub body: Option<Value>,
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
}

/// An unchanged HTTP service that carries the mutation out.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HttpEffect {
    /// Its path may hold the route's `{parameters}`.
    pub url: String,
    /// How long the provider itself enforces `Idempotency-Key`. Without it, no call is ever repeated.
    #[serde(with = "humantime_serde", default)]
    #[schemars(with = "Option<String>")]
    pub deduplicates_for: Option<Duration>,
    /// JSON or form encoding. By default it is what the client sent, or JSON for a client of another major.
    pub media_type: Option<String>,
    /// A header in which the provider gets the scope.
    pub scope_header: Option<String>,
    /// Headers, each with the host's environment variable that holds its value.
    #[serde(default)]
    pub secret_headers: BTreeMap<String, String>,
    /// Request headers that are passed on, but not fingerprinted.
    #[serde(default)]
    pub tracing_headers: Vec<String>,
}

impl Effect {
    pub(super) fn normalized(&self) -> Self {
        let Self::Sql(sql) = self else { return self.clone() };
        let normalized = |dialect| sql.text(dialect).map(|text| crate::sql::normalized(text, dialect));
        Self::Sql(SqlEffect {
            sqlite: normalized(Dialect::Sqlite),
            postgres: normalized(Dialect::Postgres),
            ..sql.clone()
        })
    }
}

impl SqlEffect {
    pub fn text(&self, dialect: Dialect) -> Option<&str> {
        match dialect {
            Dialect::Sqlite => self.sqlite.as_deref(),
            Dialect::Postgres => self.postgres.as_deref(),
        }
    }
}

impl Rejection {
    pub fn outcome(&self) -> Result<Outcome, String> {
        let body = self.body.as_ref().map(Value::to_string).unwrap_or_default();
        Outcome::new(self.status.into(), self.headers.clone(), body.into())
    }
}
