//! A request that has been identified and routed, and whose key has been read.

use crate::protocol::RecordKey;
use crate::release::RawBody;
use crate::service::gateway::Observed;
use crate::service::interruption::{Interruption, RetryReason};
use crate::service::request::RoutedRequest;
use crate::store::{Attempt, AttemptResult, LookupResult, Store, StoreError, Work};

pub struct RequestContext<'a> {
    pub routed: RoutedRequest<'a>,
    pub body: &'a RawBody,
    pub key: RecordKey,
    /// False if the host made the key up for a request without one, which leaves no record.
    pub has_key: bool,
    /// Set if an observing gateway has forwarded the request already.
    pub observed: Option<&'a Observed>,
}

impl RequestContext<'_> {
    pub fn generation(&self) -> i64 {
        self.routed.catalog.generation
    }

    pub async fn look_up(&self, store: &Store) -> Result<LookupResult, Interruption> {
        let found = store.look_up(&self.key).await?;
        if found.generation == self.generation() { Ok(found) } else { Err(RetryReason::StaleCatalog.into()) }
    }

    pub async fn attempt(&self, store: &Store, work: Work) -> Result<AttemptResult, StoreError> {
        store.attempt(Attempt { key: self.key.clone(), generation: self.generation(), work }).await
    }
}
