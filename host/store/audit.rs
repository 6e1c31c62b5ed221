//! Who changed what. Each entry commits with the change that it tells of.

use serde::{Deserialize, Serialize};

use super::error::Result;
use super::ledger::Store;
use super::query::{Priority, Query, from_columns, queries};

queries! {
    "audit";
    fn add_entry(actor: &str, action: &str, subject: &str);
    fn entries(before_id: i64, limit: i64) -> AuditEntry;
    fn find_entry(action: &str, subject: &str) -> i64;
}

pub struct Audit {
    actor: String,
    action: &'static str,
    subject: String,
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct AuditEntry {
    pub id: i64,
    pub at_ms: i64,
    pub actor: String,
    pub action: String,
    pub subject: String,
}
from_columns!(AuditEntry { id, at_ms, actor, action, subject });

impl Audit {
    pub fn new(actor: &str, action: &'static str, subject: impl ToString) -> Self {
        Self { actor: actor.to_owned(), action, subject: subject.to_string() }
    }

    pub(super) fn query(&self) -> Query {
        add_entry(&self.actor, self.action, &self.subject)
    }
}

impl Store {
    pub async fn audit(&self, audit: &Audit) -> Result<()> {
        self.write(Priority::Background, [audit.query()]).await.map(drop)
    }

    /// Whether anyone has done the same to the same subject before.
    pub async fn has_audit_entry(&self, audit: &Audit) -> Result<bool> {
        Ok(!self.read(find_entry(audit.action, &audit.subject)).await?.is_empty())
    }

    /// Newest first.
    pub async fn audit_entries(&self, before_id: i64, limit: i64) -> Result<Vec<AuditEntry>> {
        self.read(entries(before_id, limit)).await
    }
}
