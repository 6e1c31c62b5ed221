//! A request as it was received, cut down to what a major declares.

use std::borrow::Cow;

use bytes::Bytes;
use canonhost_mapping::Pointer;

use crate::protocol::{Digest, Problem};

#[derive(Debug, Clone)]
pub struct RawRequest {
    pub method: String,
    /// The path and query, still encoded.
    pub target: String,
    pub media_type: String,
    /// Any but `identity`. Only the gateway takes such a body.
    pub content_encoding: Option<String>,
    /// Every value of each declared header, in order of name.
    pub headers: Vec<(String, Vec<u8>)>,
    pub body: RawBody,
    /// Where the API has its key or its version. A release need not declare these in its query.
    pub unfingerprinted_fields: Vec<Pointer>,
}

#[derive(Debug, Clone)]
pub enum RawBody {
    Whole(Bytes),
    /// The host will not read this body, but keeps its hash: a record may have been made from the same bytes under
    /// other limits.
    Refused {
        hash: Digest,
        problem: Problem,
    },
}

impl RawBody {
    /// A body whose bytes are unknown, and so are not those of any record.
    pub fn unreadable(problem: Problem) -> Self {
        Self::Refused { hash: Vec::new().into(), problem }
    }

    pub fn size_bytes(&self) -> usize {
        match self {
            Self::Whole(bytes) => bytes.len(),
            Self::Refused { .. } => 0,
        }
    }
}

impl RawRequest {
    /// The hash by which a byte-identical retry is recognized. Records store it, so its inputs must never change.
    pub fn hash(&self, major: u64) -> Digest {
        self.hash_with(&major.to_be_bytes())
    }

    /// The same under an `api.toml`, where what a version stands for may change with the releases.
    pub fn hash_in_version(&self, version: Option<&str>) -> Digest {
        self.hash_with(serde_json::json!(["version", version, self.content_encoding]).to_string().as_bytes())
    }

    fn hash_with(&self, version: &[u8]) -> Digest {
        let body = match &self.body {
            RawBody::Whole(bytes) => Cow::Owned(Digest::of(bytes)),
            RawBody::Refused { hash, .. } => Cow::Borrowed(hash),
        };
        let fixed =
            [version, self.method.as_bytes(), self.target.as_bytes(), self.media_type.as_bytes(), body.as_bytes()];
        let headers = self.headers.iter().flat_map(|(name, value)| [name.as_bytes(), value]);
        Digest::of_parts(fixed.into_iter().chain(headers))
    }
}
