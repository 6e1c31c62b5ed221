//! What a release does with a new key.

use std::collections::{BTreeMap, BTreeSet};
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
    /// The service behind the gateway gets the request as it was sent.
    Service,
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
    /// Publish although the database does not know `error`, as for a message that is built at run time.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unchecked: bool,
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
    /// The statuses with which the provider says that it did nothing, so that the key is new again. By default they are
    /// 401, 403, 425 and 429.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_executed: Option<BTreeSet<u16>>,
    /// The header in which the provider gets its key, if not `Idempotency-Key`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_header: Option<String>,
    /// JSON or form encoding. By default it is what the client sent, or for a translated request what the release reads.
    pub media_type: Option<String>,
    /// How a list is written when the host encodes a form.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub form_lists: Option<FormLists>,
    /// A header in which the provider gets the scope.
    pub scope_header: Option<String>,
    /// Headers, each with the host's environment variable that holds its value.
    #[serde(default)]
    pub secret_headers: BTreeMap<String, String>,
    /// Request headers that are passed on, but not fingerprinted.
    #[serde(default)]
    pub tracing_headers: Vec<String>,
}

/// Services differ in this, and each misreads the others' spellings. A list of objects or lists is always indexed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum FormLists {
    /// `a=1&a=2`
    Repeated,
    /// `a[]=1&a[]=2`
    Brackets,
    /// `a[0]=1&a[1]=2`
    #[default]
    Indexed,
}

impl Effect {
    /// Whether its stored JSON has a field that a host of ledger format 1 would refuse.
    pub fn needs_format_2(&self) -> bool {
        match self {
            Self::Sql(sql) => sql.reject.iter().any(|rejection| rejection.unchecked),
            Self::Application => false,
            Self::Service => true,
            Self::Http(http) => http.not_executed.is_some() || http.key_header.is_some() || http.form_lists.is_some(),
        }
    }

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

    /// Refuses a rejection that names no error which the database could raise, since it would never match.
    pub fn check_rejections(&self, dialect: Dialect, mut known: BTreeSet<String>) -> Result<(), String> {
        const POSTGRES_ENDINGS: [&str; 6] = ["_key", "_pkey", "_fkey", "_check", "_excl", "_not_null"];
        known.extend(crate::sql::error_names(self.text(dialect).unwrap_or_default(), dialect));
        for Rejection { error, .. } in self.reject.iter().filter(|rejection| !rejection.unchecked) {
            let is_for_postgres = dialect == Dialect::Sqlite
                && self.postgres.is_some()
                && POSTGRES_ENDINGS.iter().any(|ending| error.ends_with(ending));
            if crate::sql::is_one_word(error) && !known.contains(error) && !is_for_postgres {
                let nearest = super::nearest(error, known.iter().map(String::as_str));
                return Err(format!(
                    "[[effect.reject]] {error:?}: the database has no such constraint, column or message{}. Correct it, \
                     or if it is built at run time or meant for the other engine, add `unchecked = true`",
                    nearest.map(|name| format!("; the nearest is {name:?}")).unwrap_or_default()
                ));
            }
        }
        Ok(())
    }
}

impl Rejection {
    pub fn outcome(&self) -> Result<Outcome, String> {
        let body = self.body.as_ref().map(Value::to_string).unwrap_or_default();
        Outcome::new(self.status.into(), self.headers.clone(), body.into())
    }
}
