//! A request that has been identified, routed and fingerprinted.

use std::sync::Arc;

use crate::protocol::{Digest, Lineage, RecordKey, ReleaseId};
use crate::release::RawRequest;
use crate::service::catalog::ServedOperation;
use crate::service::head::Head;
use crate::service::interruption::{Interruption, RetryReason};
use crate::store::{Attempt, AttemptResult, LookupResult, Store, StoreError, Work};

/// A request, as one generation of the catalog sees it.
pub struct RequestContext<'a> {
    pub head: &'a Head<'a>,
    pub generation: i64,
    pub served: &'a ServedOperation,
    /// A release of the client's major.
    pub client: ReleaseId,
    pub key: RecordKey,
    pub raw: Arc<RawRequest>,
    /// Of the request's very bytes.
    pub request_hash: Digest,
}

impl RequestContext<'_> {
    pub fn lineage(&self) -> &Lineage {
        &self.served.operation.lineage
    }

    pub fn major(&self) -> u64 {
        self.lineage()[self.client].version.major
    }

    pub async fn look_up(&self, store: &Store) -> Result<LookupResult, Interruption> {
        let found = store.look_up(&self.key).await?;
        if found.generation == self.generation { Ok(found) } else { Err(RetryReason::StaleCatalog.into()) }
    }

    pub async fn attempt(&self, store: &Store, work: Work) -> Result<AttemptResult, StoreError> {
        store.attempt(Attempt { key: self.key.clone(), generation: self.generation, work }).await
    }
}
