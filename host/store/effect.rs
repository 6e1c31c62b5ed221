//! One revision's SQL effect, for the engine in use.

use std::collections::BTreeSet;

use crate::protocol::{Digest, Outcome};
use crate::sql::{self, Dialect, Statement};

/// An error that is a definite "no": the effect rolls back, and the outcome is recorded.
pub struct RejectionRule {
    pub error: String,
    pub outcome: Outcome,
}

pub struct PreparedEffect {
    /// Of the SQL. The engines file what they learn about an effect under it.
    pub(super) hash: Digest,
    /// Or why the SQL cannot be an effect.
    pub(super) statements: Result<Vec<Statement>, String>,
    pub(super) may_share_transaction: bool,
    rejections: Vec<RejectionRule>,
}

impl PreparedEffect {
    pub fn new(text: &str, dialect: Dialect, shared_transaction: bool, rejections: Vec<RejectionRule>) -> Self {
        Self {
            hash: Digest::of(text),
            statements: sql::statements(text, dialect),
            // Its settings would reach the requests that follow it in the transaction.
            may_share_transaction: shared_transaction && !sql::changes_settings(text, dialect),
            rejections,
        }
    }

    /// The outcome for an error that goes by any of these names.
    pub(super) fn rejection(&self, error_names: &[String]) -> Option<&Outcome> {
        self.rejections.iter().find(|rule| error_names.contains(&rule.error)).map(|rule| &rule.outcome)
    }
}

/// The names that errors can have in a database: its constraints, its columns, and the words that its code can raise.
pub type ErrorNames = BTreeSet<String>;
