//! Showing one record.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Access, Administration, Command};
use crate::protocol::{
    Code, Digest, IdempotencyKey, Keyring, OperatorOverride, Outcome, OutcomeCipher, Problem, Progress, Record,
    RecordKey, Scope,
};
use crate::service::catalog::Snapshot;

/// Show one record.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct ShowRecord {
    pub scope: Scope,
    pub operation: String,
    pub key: IdempotencyKey,
}

impl ShowRecord {
    /// In a key space that operations share, any operation's name finds the record.
    pub(super) fn key_in(&self, catalog: &Snapshot) -> RecordKey {
        let operation = catalog.key_space().name_for(&self.operation.as_str().into());
        RecordKey { scope: self.scope.clone(), operation, key: self.key.clone() }
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct RecordInfo {
    pub scope: Scope,
    pub operation: String,
    pub key: IdempotencyKey,
    /// Tells this use of the key from any later one.
    pub try_id: String,
    /// `settled`, `pending`, `ambiguous` or `redacted`.
    pub state: String,
    /// Null where the provenance is unknown, or no release read the request.
    pub release: Option<Version>,
    pub reader: Option<Version>,
    pub canonicalizer: Option<Canonicalizer>,
    pub digest: Option<Digest>,
    pub hash_key: Option<String>,
    pub response_version: Option<u32>,
    pub imported: bool,
    #[serde(rename = "vouches")]
    pub overrides: Vec<OperatorOverride>,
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
    pub(super) fn new(key: RecordKey, record: Record, catalog: &Snapshot, keyring: &Keyring) -> Self {
        let pin = record.pin.as_ref();
        let canonicalizer = pin.map(|pin| &pin.canonicalizer).or(record.plain_canonicalizer.as_ref());
        let plugin = catalog.plugins.iter().find(|plugin| Some(&plugin.sha256) == canonicalizer);
        let cipher = OutcomeCipher { keyring, key_id: record.hash_key.as_deref(), record: &key };
        let outcome = match &record.progress {
            // Only the status is known of an answer that was too large, or whose hash key this host lacks.
            Progress::Settled(stored) if record.has_encrypted_outcome() => {
                Some(cipher.decrypt(stored).unwrap_or_else(|_| Outcome {
                    status: stored.status,
                    headers: BTreeMap::new(),
                    body: Default::default(),
                }))
            }
            Progress::Settled(outcome) => Some(outcome.clone()),
            _ => None,
        };
        let outcome = outcome.as_ref();
        let body = outcome.map(|outcome| &outcome.body).filter(|body| !body.is_empty());
        Self {
            scope: key.scope,
            operation: key.operation.to_string(),
            key: key.key,
            try_id: record.try_id(),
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
            overrides: record.overrides,
            created_at_ms: record.created_at_ms,
            expires_at_ms: record.expires_at_ms,
        }
    }
}

impl Administration {
    pub(super) async fn existing_record(&self, key: &RecordKey) -> Result<Record, Problem> {
        let missing =
            || Problem::new(Code::NotFound, format!("there is no record {}; it may have been swept", key.describe()));
        self.store.look_up(key).await?.record.ok_or_else(missing)
    }
}

impl Command for ShowRecord {
    type Output = RecordInfo;
    const ACCESS: Access = Access::Read;
    const PATH: &str = "/records/show";

    async fn run(self, admin: &Administration, _: &str) -> Result<RecordInfo, Problem> {
        let catalog = admin.catalog.current().await?;
        let key = self.key_in(&catalog);
        let record = admin.existing_record(&key).await?;
        Ok(RecordInfo::new(key, record, &catalog, &admin.keyring))
    }
}
