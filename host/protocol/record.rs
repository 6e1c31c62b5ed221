//! One entry of the ledger.

use semver::Version;
use serde::{Deserialize, Serialize};

use super::{Digest, Outcome};

#[derive(Debug, Clone, PartialEq)]
pub struct Record {
    pub progress: Progress,
    /// Absent where the provenance is unknown.
    pub pin: Option<Pin>,
    /// Of the canonical request. Absent once redacted, or if an earlier system kept none.
    pub digest: Option<Digest>,
    /// Of the request as it was received. An imported record has none.
    pub request_hash: Option<Digest>,
    /// The id of the key that sealed this record's hashes.
    pub hash_key: Option<String>,
    pub overrides: Vec<OperatorOverride>,
    pub imported: bool,
    pub created_at_ms: i64,
    /// Absent until the record is settled.
    pub expires_at_ms: Option<i64>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Progress {
    Settled(Outcome),
    /// A provider has yet to answer.
    Pending,
    /// A provider may or may not have executed the call, and cannot be asked again.
    Ambiguous,
    Redacted,
}

/// What fingerprinted a record. It never changes.
#[derive(Debug, Clone, PartialEq)]
pub struct Pin {
    pub release: Version,
    /// The release that read the request as it was sent.
    pub reader: Version,
    /// The SHA-256 of the component, which stands for one name and version for ever.
    pub canonicalizer: Digest,
    pub response_version: u32,
}

/// An operator's word on one request, where the host could not compare it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename = "Vouch")]
pub struct OperatorOverride {
    pub release: Version,
    pub digest: Digest,
    pub same: bool,
}

impl Record {
    /// Tells this use of a key from any later one, after the key has been freed.
    pub fn try_id(&self) -> String {
        self.created_at_ms.to_string()
    }
}

impl Progress {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Settled(_) => "settled",
            Self::Pending => "pending",
            Self::Ambiguous => "ambiguous",
            Self::Redacted => "redacted",
        }
    }
}
