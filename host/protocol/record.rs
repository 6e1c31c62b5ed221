//! One entry of the ledger.

use semver::Version;
use serde::{Deserialize, Serialize};

use super::encryption::IMPORT_MARK;
use super::{Digest, Outcome, RequestDetails};

/// What the ledger files a record under in place of a release, if no release read its request.
pub const PLAIN: &str = "plain";

#[derive(Debug, Clone, PartialEq)]
pub struct Record {
    pub progress: Progress,
    /// Absent where the provenance is unknown, or no release read the request.
    pub pin: Option<Pin>,
    /// The SHA-256 of the `plain` component, if that fingerprinted the request.
    pub plain_canonicalizer: Option<Digest>,
    /// Present if the API had an `api.toml` when the record was made.
    pub details: Option<RequestDetails>,
    /// Of the canonical request. Absent once redacted, or if an earlier system kept none.
    pub digest: Option<Digest>,
    /// Of the request as it was received. An imported record has none.
    pub request_hash: Option<Digest>,
    /// The id of the key that sealed this record's hashes.
    pub hash_key: Option<String>,
    pub overrides: Vec<OperatorOverride>,
    pub imported: bool,
    pub created_at_ms: i64,
    /// Absent while a provider has yet to answer.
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
    /// The release's operation, where the record's key does not name it.
    pub operation: Option<std::sync::Arc<str>>,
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

impl Pin {
    /// What the ledger files a release's records under.
    pub fn filed_under(operation: Option<&str>, release: &Version) -> String {
        operation.map_or_else(|| release.to_string(), |operation| format!("{operation} {release}"))
    }
}

impl Record {
    pub fn has_encrypted_outcome(&self) -> bool {
        matches!(&self.progress, Progress::Settled(stored) if self.is_forwarded() || stored.headers.contains_key(IMPORT_MARK))
    }

    /// Whether its request went to the service behind the gateway.
    pub fn is_forwarded(&self) -> bool {
        self.details.as_ref().is_some_and(|details| details.forwarded)
    }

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
