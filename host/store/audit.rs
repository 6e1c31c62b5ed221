//! Who changed what. Each entry commits with the change that it tells of.

use serde::{Deserialize, Serialize};

use super::sql::{Statement, from_columns};
use super::{Result, Store};

const ADD: &str = "insert into canonhost.audit (at_ms, actor, action, subject) values (canonhost.now_ms(), $1, $2, $3)";
const LIST: &str =
    "select id, at_ms, actor, action, subject from canonhost.audit where id < $1 order by id desc limit $2";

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

    pub(super) fn statement(&self) -> Statement {
        Statement::new(ADD).bind(self.actor.as_str()).bind(self.action).bind(self.subject.as_str())
    }
}

impl Store {
    pub async fn audit(&self, audit: &Audit) -> Result<()> {
        self.write([audit.statement()]).await.map(drop)
    }

    /// Newest first.
    pub async fn audit_entries(&self, before_id: i64, most: i64) -> Result<Vec<AuditEntry>> {
        self.read(Statement::new(LIST).bind(before_id).bind(most)).await
    }
}
