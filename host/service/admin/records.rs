//! Showing, listing and erasing records.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jiff::Timestamp;
use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::command;
use super::listing::page_size;
use crate::protocol::{Code, Digest, IdempotencyKey, Problem, Progress, Record, RecordKey, Scope, Vouch};
use crate::service::Service;
use crate::service::catalogue::Catalogue;
use crate::store::{Audit, Doubt, RecordFilter, RecordSummary};

/// Show one record.
#[derive(Clone, Serialize, Deserialize, JsonSchema, clap::Args)]
pub struct ShowRecord {
    #[arg(long)]
    pub scope: Scope,
    pub operation: String,
    #[arg(allow_hyphen_values = true)]
    pub key: IdempotencyKey,
}

impl From<ShowRecord> for RecordKey {
    fn from(ShowRecord { scope, operation, key }: ShowRecord) -> Self {
        Self { scope, operation: operation.into(), key }
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct RecordInfo {
    pub scope: Scope,
    pub operation: String,
    pub key: IdempotencyKey,
    /// `settled`, `pending`, `ambiguous` or `redacted`.
    pub state: String,
    /// Null where the provenance is unknown.
    pub release: Option<Version>,
    pub reader: Option<Version>,
    pub canonicalizer: Option<Canonicalizer>,
    pub digest: Option<Digest>,
    pub hash_key: Option<String>,
    pub response_version: Option<u32>,
    pub imported: bool,
    pub vouches: Vec<Vouch>,
    pub created_at_ms: i64,
    pub expires_at_ms: Option<i64>,
    pub status: Option<u16>,
    pub headers: BTreeMap<String, String>,
    /// As a string where it is not JSON.
    pub body: Value,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Canonicalizer {
    pub name: String,
    pub version: Version,
    pub sha256: Digest,
}

impl RecordInfo {
    pub(super) fn new(key: RecordKey, record: Record, catalogue: &Catalogue) -> Self {
        let pin = record.pin.as_ref();
        let plugin = catalogue.plugins.iter().find(|plugin| pin.is_some_and(|pin| pin.canonicalizer == plugin.sha256));
        let outcome = match &record.progress {
            Progress::Settled(outcome) => Some(outcome),
            _ => None,
        };
        let body = outcome.map(|outcome| &outcome.body).filter(|body| !body.is_empty());
        Self {
            scope: key.scope,
            operation: key.operation.to_string(),
            key: key.key,
            state: record.progress.name().into(),
            release: pin.map(|pin| pin.release.clone()),
            reader: pin.map(|pin| pin.reader.clone()),
            canonicalizer: plugin.cloned().map(|it| Canonicalizer {
                name: it.name,
                version: it.version,
                sha256: it.sha256,
            }),
            response_version: pin.map(|pin| pin.response_version),
            status: outcome.map(|outcome| outcome.status),
            headers: outcome.map(|outcome| outcome.headers.clone()).unwrap_or_default(),
            body: body.map_or(Value::Null, |body| {
                canonhost_mapping::json::parse_to_depth(body, 100)
                    .unwrap_or_else(|_| String::from_utf8_lossy(body).into())
            }),
            digest: record.digest,
            hash_key: record.hash_key,
            imported: record.imported,
            vouches: record.vouches,
            created_at_ms: record.created_at_ms,
            expires_at_ms: record.expires_at_ms,
        }
    }
}

pub(super) fn subject(key: &RecordKey) -> String {
    format!("{} {:?} of {:?}", key.operation, key.key.as_str(), key.scope.as_str())
}

impl Service {
    pub(super) async fn existing_record(&self, key: &RecordKey) -> Result<Record, Problem> {
        let missing =
            || Problem::new(Code::NotFound, format!("there is no record {}; it may have been swept", subject(key)));
        self.store.look_up(key).await?.record.ok_or_else(missing)
    }
}

command!(ShowRecord: Read "/records/show" -> RecordInfo, |show, service, _| {
    let key = RecordKey::from(show);
    let record = service.existing_record(&key).await?;
    Ok(RecordInfo::new(key, record, &*service.current_catalogue().await?))
});

/// List records, newest first.
#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
pub struct ListRecords {
    #[arg(long)]
    pub operation: Option<String>,
    #[arg(long, value_parser = STATES)]
    pub state: Option<String>,
    /// Created at or after this time, as in 2027-01-31T08:00:00Z
    #[arg(long)]
    #[schemars(with = "Option<String>")]
    pub since: Option<Timestamp>,
    /// Created before this time
    #[arg(long)]
    #[schemars(with = "Option<String>")]
    pub until: Option<Timestamp>,
    /// At most this many, up to 1000 [default: 100]
    #[arg(long)]
    pub limit: Option<u16>,
    /// Go on from the page that gave this as `next`
    #[arg(long, allow_hyphen_values = true)]
    pub after: Option<String>,
}

const STATES: [&str; 4] = ["settled", "pending", "ambiguous", "redacted"];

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

command!(ListRecords: Read "/records" -> RecordPage, |list, service, _| {
    if list.state.as_deref().is_some_and(|state| !STATES.contains(&state)) {
        return Err(Problem::refused(format!("`state` is one of {}", STATES.join(", "))));
    }
    let catalogue = service.current_catalogue().await?;
    let operations = match &list.operation {
        Some(operation) => vec![&catalogue.served(operation)?.operation.name],
        None => catalogue.operations.keys().collect(),
    };
    let (time, last_operation, scope, key): Position = match &list.after {
        None => (list.until.map_or(i64::MAX, Timestamp::as_millisecond), String::new(), String::new(), String::new()),
        Some(after) => (BASE64_URL_SAFE_NO_PAD.decode(after).ok().and_then(|json| serde_json::from_slice(&json).ok()))
            .ok_or_else(|| Problem::refused("`after` must be the `next` of an earlier page"))?,
    };
    let (most, since_ms) = (page_size(list.limit), list.since.map_or(0, Timestamp::as_millisecond));
    let mut records = Vec::new();
    for operation in operations {
        let before = match (**operation).cmp(&last_operation) {
            std::cmp::Ordering::Less => (time.saturating_add(1), "", ""),
            std::cmp::Ordering::Equal => (time, scope.as_str(), key.as_str()),
            std::cmp::Ordering::Greater => (time, "", ""),
        };
        for state in STATES.into_iter().filter(|state| list.state.as_ref().is_none_or(|wanted| wanted == state)) {
            records.extend(service.store.records(&RecordFilter { operation, state, since_ms, before, most: most + 1 }).await?);
        }
    }
    records.sort_by_cached_key(|summary| std::cmp::Reverse(position(summary)));
    let has_more = records.len() > most as usize;
    records.truncate(most as usize);
    let last = records.last().filter(|_| has_more);
    Ok(RecordPage { next: last.map(|last| BASE64_URL_SAFE_NO_PAD.encode(serde_json::json!(position(last)).to_string())), records })
});

/// List the records that wait for an operator, oldest first.
#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
pub struct ListDoubts {
    /// At most this many, up to 1000 [default: 100]
    #[arg(long)]
    pub limit: Option<u16>,
}

command!(ListDoubts: Read "/records/reconciliations" -> Vec<Doubt>, |ListDoubts { limit }, service, _| {
    Ok(service.store.doubts(page_size(limit)).await?)
});

/// Erase outcomes and digests. A tombstone stays, so that a retry never executes.
#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct Redact {
    #[arg(long)]
    pub scope: Scope,
    /// With a key, erase one record; without both, all of the scope's
    #[arg(requires = "key")]
    pub operation: Option<String>,
    #[arg(allow_hyphen_values = true)]
    pub key: Option<IdempotencyKey>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Counted {
    pub count: usize,
}

command!(Redact: Change "/records/redact" -> Counted, |Redact { scope, operation, key }, service, actor| {
    let catalogue = service.current_catalogue().await?;
    let (what, operations) = match (&operation, &key) {
        (None, None) => (format!("every record of {:?}", scope.as_str()), catalogue.operations.keys().cloned().collect()),
        (Some(operation), Some(key)) => {
            let key = RecordKey { scope: scope.clone(), operation: operation.as_str().into(), key: key.clone() };
            service.existing_record(&key).await?;
            (subject(&key), vec![key.operation])
        }
        _ => return Err(Problem::refused("give both an operation and a key, or neither")),
    };
    // A large scope takes many transactions, so the entry goes first.
    service.store.audit(&Audit::new(actor, "redact", what)).await?;
    let mut count = 0;
    for operation in operations {
        count += service.store.redact(&scope, &operation, key.as_ref().map(IdempotencyKey::as_str)).await?;
    }
    Ok(Counted { count })
});
