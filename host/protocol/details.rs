//! What a record keeps of its request beside the digest, once an API has settings of its own, and what follows from it
//! when a retry is not the recorded request by the record's own canonicalizer.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Digest;
use super::known_key::{Difference, ReconciliationReason, Verdict};

/// It is stored as JSON, and never changes. Its hashes are sealed as the record's others are.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RequestDetails {
    /// The operation whose route the request had, if one did at the time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operation: Option<Arc<str>>,
    /// The major that the request was in, if that could be told.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub major: Option<u64>,
    /// The names of the headers that it was fingerprinted with.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub headers: Vec<String>,
    /// Of those headers that a release which read the request does not declare, and so its digest does not cover.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub other_headers: Option<Digest>,
    /// Of the version that it named.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<Digest>,
    /// Of its method and path.
    pub path: Digest,
    /// The same without escaping, empty segments and version segments.
    pub unversioned_path: Digest,
    /// It went to the service behind the gateway, so its outcome is encrypted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub forwarded: bool,
}

impl RequestDetails {
    /// Whether the two name one version at one address, so that they are in one major whatever was published since.
    pub fn has_same_address(&self, other: &Self) -> bool {
        self.path == other.path && self.version == other.version
    }

    pub fn has_same_version(&self, other: &Self) -> bool {
        let majors_agree = self.major.zip(other.major).is_none_or(|(one, other)| one == other);
        self.has_same_address(other) || (self.version == other.version && majors_agree)
    }
}

/// What else may make two requests one intent although their fingerprints differ.
#[derive(Default)]
pub struct Leeway {
    /// Only one of them was read by a release, and that release takes several requests for one.
    pub release_merges_requests: bool,
    /// The recorded request had no operation, and may have been on another route of the retry's.
    pub may_share_operation: bool,
}

/// `key-reused` sends the client off to take a new key, so it is given only where nothing else could explain the
/// difference.
pub fn judge_mismatch(recorded: &RequestDetails, retry: &RequestDetails, leeway: &Leeway) -> Verdict {
    let same_operation = recorded.operation.is_some() && recorded.operation == retry.operation;
    let same_path = recorded.path == retry.path;
    let is_related = same_operation || same_path;
    Verdict::NeedsReconciliation(if is_related && !recorded.has_same_version(retry) {
        ReconciliationReason::OtherVersion
    } else if !same_path && (recorded.unversioned_path == retry.unversioned_path || leeway.may_share_operation) {
        ReconciliationReason::SimilarPath
    } else if is_related && leeway.release_merges_requests {
        ReconciliationReason::ReadDifferently
    } else {
        return Verdict::KeyReused(if is_related { Difference::Digest } else { Difference::Route });
    })
}
