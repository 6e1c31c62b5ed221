//! Finding records: by age, and those that wait for an operator.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Access, Administration, Command, page_size};
use crate::protocol::{KeySpace, Problem, RecordKey};
use crate::store::{Reconciliation, RecordFilter, RecordSummary};

/// List records, newest first.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ListRecords {
    pub operation: Option<String>,
    pub state: Option<String>,
    /// Created at or after this time, as in 2027-01-31T08:00:00Z
    #[schemars(with = "Option<String>")]
    pub since: Option<Timestamp>,
    /// Created before this time
    #[schemars(with = "Option<String>")]
    pub until: Option<Timestamp>,
    /// At most this many, up to 1000; 100 by default
    pub limit: Option<u16>,
    /// Go on from the page that gave this as `next`
    pub after: Option<String>,
}

pub const STATES: [&str; 4] = ["settled", "pending", "ambiguous", "redacted"];

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct RecordPage {
    pub records: Vec<RecordSummary>,
    pub next: Option<String>,
}

/// The order of a listing: time, operation, scope and key.
type Position = (i64, String, String, String);

fn position(summary: &RecordSummary) -> Position {
    let RecordKey { scope, operation, key } = &summary.record;
    (summary.created_at_ms, operation.to_string(), scope.to_string(), key.to_string())
}

impl Command for ListRecords {
    type Output = RecordPage;
    const ACCESS: Access = Access::Read;
    const PATH: &str = "/records";

    async fn run(self, admin: &Administration, _: &str) -> Result<RecordPage, Problem> {
        if self.state.as_deref().is_some_and(|state| !STATES.contains(&state)) {
            return Err(Problem::refused(format!("`state` is one of {}", STATES.join(", "))));
        }
        let catalog = admin.catalog.current().await?;
        let operations = match &self.operation {
            Some(operation) if catalog.key_space() == KeySpace::Operation => {
                vec![catalog.served(operation)?.operation.name.clone()]
            }
            Some(operation) if operation != KeySpace::SHARED => {
                return Err(Problem::refused(
                    "the operations of this API share a key space, so list the records of all",
                ));
            }
            _ => catalog.key_space_names(),
        };
        let (time, last_operation, scope, key): Position = match &self.after {
            None => {
                (self.until.map_or(i64::MAX, Timestamp::as_millisecond), String::new(), String::new(), String::new())
            }
            Some(after) => {
                (BASE64_URL_SAFE_NO_PAD.decode(after).ok().and_then(|json| serde_json::from_slice(&json).ok()))
                    .ok_or_else(|| Problem::refused("`after` must be the `next` of an earlier page"))?
            }
        };
        let (limit, since_ms) = (page_size(self.limit), self.since.map_or(0, Timestamp::as_millisecond));
        let mut records = Vec::new();
        for operation in &operations {
            let before = match (**operation).cmp(&last_operation) {
                std::cmp::Ordering::Less => (time.saturating_add(1), "", ""),
                std::cmp::Ordering::Equal => (time, scope.as_str(), key.as_str()),
                std::cmp::Ordering::Greater => (time, "", ""),
            };
            for state in STATES.into_iter().filter(|state| self.state.as_ref().is_none_or(|wanted| wanted == state)) {
                records.extend(
                    admin.store.records(&RecordFilter { operation, state, since_ms, before, limit: limit + 1 }).await?,
                );
            }
        }
        records.sort_by_cached_key(|summary| std::cmp::Reverse(position(summary)));
        let has_more = records.len() > limit as usize;
        records.truncate(limit as usize);
        let last = records.last().filter(|_| has_more);
        Ok(RecordPage {
            next: last.map(|last| BASE64_URL_SAFE_NO_PAD.encode(serde_json::json!(position(last)).to_string())),
            records,
        })
    }
}

/// List the records that wait for an operator, oldest first.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ListReconciliations {
    /// At most this many, up to 1000; 100 by default
    pub limit: Option<u16>,
}

impl Command for ListReconciliations {
    type Output = Vec<Reconciliation>;
    const ACCESS: Access = Access::Read;
    const PATH: &str = "/records/reconciliations";

    async fn run(self, admin: &Administration, _: &str) -> Result<Vec<Reconciliation>, Problem> {
        let Self { limit } = self;
        Ok(admin.store.reconciliations(page_size(limit)).await?)
    }
}
