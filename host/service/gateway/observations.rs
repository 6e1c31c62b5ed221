//! Counts what an observing gateway would have answered, and writes the counts to the database in the background.

use std::collections::{BTreeMap, HashSet};

use parking_lot::Mutex;

use crate::protocol::paths;
use crate::service::request::RoutedRequest;
use crate::store::{Store, StoreError};

/// Clients choose their paths, so only this many routes without a release are told apart.
const MAX_UNDESCRIBED_ROUTES: usize = 500;
const MAX_SEGMENTS: usize = 8;
const MAX_WORD_BYTES: usize = 24;

#[derive(Default)]
pub struct Observations {
    /// By route, verdict and reason, since the last write.
    counts: Mutex<BTreeMap<(String, &'static str, &'static str), i64>>,
    undescribed_routes: Mutex<HashSet<String>>,
}

impl Observations {
    /// The route as a release declares it, or else as it seems to be.
    pub fn route_of(&self, request: &RoutedRequest<'_>) -> String {
        let (method, path) = (request.head.method, request.head.path());
        let lineage = request.operation().map(|operation| &operation.lineage);
        if let Some(route) = lineage.and_then(|lineage| Some(&lineage[lineage.on_route(method, path).next()?].route)) {
            return route.to_string();
        }
        let is_word = |text: &str| {
            text.len() <= MAX_WORD_BYTES && text.bytes().all(|byte| byte.is_ascii_lowercase() || b"-_".contains(&byte))
        };
        let segments = path.split('/').take(MAX_SEGMENTS + 1);
        let is_version = |text: &str| text.starts_with('v') && paths::is_version(text.as_bytes());
        let shown: Vec<_> = segments.map(|it| if is_word(it) || is_version(it) { it } else { "{id}" }).collect();
        let (route, mut known) = (format!("{method:.16} {}", shown.join("/")), self.undescribed_routes.lock());
        if known.len() >= MAX_UNDESCRIBED_ROUTES && !known.contains(&route) {
            return "other routes".into();
        }
        known.insert(route.clone());
        route
    }

    pub fn count(&self, route: String, verdict: &'static str, reason: &'static str) {
        *self.counts.lock().entry((route, verdict, reason)).or_default() += 1;
    }

    /// Counts that cannot be written are kept for the next time.
    pub async fn write(&self, store: &Store) -> Result<(), StoreError> {
        let counts = std::mem::take(&mut *self.counts.lock());
        let rows: Vec<_> = counts
            .iter()
            .map(|((route, verdict, reason), count)| ([route.as_str(), verdict, reason], *count))
            .collect();
        let written = store.add_observations(&rows).await;
        if written.is_err() {
            let mut current = self.counts.lock();
            counts.into_iter().for_each(|(what, count)| *current.entry(what).or_default() += count);
        }
        written
    }
}
