//! Erasing records.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Access, Administration, Command, Counted};
use crate::protocol::{IdempotencyKey, Problem, RecordKey, Scope};
use crate::store::Audit;

/// Erase outcomes and digests. A tombstone stays, so that a retry never executes.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Redact {
    pub scope: Scope,
    /// With a key, erase one record; without both, all of the scope's
    pub operation: Option<String>,
    pub key: Option<IdempotencyKey>,
}

impl Command for Redact {
    type Output = Counted;
    const ACCESS: Access = Access::Change;
    const PATH: &str = "/records/redact";

    async fn run(self, admin: &Administration, actor: &str) -> Result<Counted, Problem> {
        let Self { scope, operation, key } = self;
        let catalog = admin.catalog.current().await?;
        let (what, operations) = match (&operation, &key) {
            (None, None) => (format!("every record of {:?}", scope.as_str()), catalog.key_space_names()),
            (Some(operation), Some(key)) => {
                let key = RecordKey {
                    scope: scope.clone(),
                    operation: catalog.key_space().name_for(&operation.as_str().into()),
                    key: key.clone(),
                };
                admin.existing_record(&key).await?;
                (key.describe(), vec![key.operation])
            }
            _ => return Err(Problem::refused("give both an operation and a key, or neither")),
        };
        // A large scope takes many transactions, so the entry goes first.
        admin.store.audit(&Audit::new(actor, "redact", what)).await?;
        let mut count = 0;
        for operation in operations {
            count += admin.store.redact(&scope, &operation, key.as_ref().map(IdempotencyKey::as_str)).await?;
        }
        admin.store.purge_redacted().await?;
        Ok(Counted { count })
    }
}
