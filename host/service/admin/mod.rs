//! What operators can ask of a host. Each command is a type: the admin API, its OpenAPI document and the CLI all
//! take their routes and bodies from it.

pub mod api_file;
pub mod apply;
pub mod explain;
pub mod import;
pub mod lifecycle;
pub mod listing;
pub mod records;
pub mod redact;
mod replacement;
pub mod resolve;
mod routes;
pub mod sample;
pub mod search;
pub mod subscribers;
pub mod tokens;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::catalog::Catalog;
use super::metrics::Metrics;
use super::settings::Settings;
use super::tasks::Tasks;
use crate::protocol::{Digest, Keyring, Problem};
use crate::sandbox::Sandbox;
use crate::store::Store;
pub use crate::store::{AuditEntry, DeadLetter, Observation, PluginInfo, Reconciliation, Token, TokenRole};

/// What operators' commands work with.
pub struct Administration {
    pub(super) host_id: String,
    pub(super) settings: Arc<Settings>,
    pub(super) store: Arc<Store>,
    pub(super) catalog: Arc<Catalog>,
    pub(super) sandbox: Arc<Sandbox>,
    pub(super) keyring: Arc<Keyring>,
    pub(super) metrics: Arc<Metrics>,
    pub(super) tasks: Tasks,
    /// Held by a command that publishes or runs plugins, so that commands take few of the sandbox's instances.
    pub(super) exclusive: tokio::sync::Mutex<()>,
}

impl Administration {
    /// A named admin token. These are never cached, so a revocation holds at once.
    pub async fn find_admin(&self, token: &str) -> Result<Token, Problem> {
        let found = self.store.find_token(&Digest::of(token)).await?;
        let is_admin = |token: &Token| matches!(token.role, TokenRole::Admin | TokenRole::ReadOnly);
        found.filter(is_admin).ok_or_else(Problem::invalid_token)
    }

    /// The metrics, as OpenMetrics text.
    pub async fn scrape(&self) -> String {
        self.metrics.scrape(&self.store, self.catalog.cached().unloaded().count()).await
    }

    pub async fn run_setup_sql(&self, sql: String) -> anyhow::Result<()> {
        Ok(self.store.run_script(sql).await?)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// A GET with its fields in the query.
    Read,
    /// A POST that changes nothing.
    Ask,
    /// A POST that needs a full admin token.
    Change,
}

pub trait Command: Serialize + DeserializeOwned + JsonSchema + 'static {
    type Output: Serialize + DeserializeOwned + JsonSchema;
    const ACCESS: Access;
    const PATH: &'static str;

    /// `actor` is the name that the audit log gives.
    fn run(self, admin: &Administration, actor: &str) -> impl Future<Output = Result<Self::Output, Problem>>;
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Changed {
    /// False if things already stood so.
    pub changed: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Counted {
    pub count: usize,
}

fn page_size(limit: Option<u16>) -> i64 {
    limit.unwrap_or(100).clamp(1, 1000).into()
}
