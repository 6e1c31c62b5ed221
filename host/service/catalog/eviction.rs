//! Bounds the memory of compiled schemas. A release compiles its schema on first use, and again after an eviction.

use std::collections::HashSet;
use std::sync::Arc;

use super::snapshot::{ServedOperation, Snapshot};
use crate::release::{Listed, Operation};

/// A compiled schema takes some tens of times the memory of its text.
const MAX_TEXT_BYTES: usize = 8 << 20;

/// What even the smallest compiled schema takes, counted as text.
const BASE_TEXT_BYTES: usize = 512;

/// The same catalog with fewer compiled schemas, if it has too many. Those that were not used since the last call go first.
pub fn evict(snapshot: &Snapshot) -> Option<Snapshot> {
    let mut compiled = Vec::new();
    for listed in snapshot.operations.values().flat_map(|served| &served.operation.releases) {
        if let Some(bytes) = listed.release.compiled_text_bytes() {
            compiled.push((listed.release.take_was_used(), bytes + BASE_TEXT_BYTES, Arc::as_ptr(&listed.release)));
        }
    }
    let mut total: usize = compiled.iter().map(|(_, bytes, _)| bytes).sum();
    if total <= MAX_TEXT_BYTES {
        return None;
    }
    compiled.sort_by_key(|(was_used, ..)| *was_used);
    let mut evicted = HashSet::new();
    for (_, bytes, release) in compiled {
        // Going a quarter below the limit keeps the next first use from starting another round.
        if total > MAX_TEXT_BYTES / 4 * 3 {
            total -= bytes;
            evicted.insert(release);
        }
    }
    let is_evicted = |listed: &Listed| evicted.contains(&Arc::as_ptr(&listed.release));
    let kept = |listed: &Listed| match is_evicted(listed) {
        true => Listed { release: listed.release.uncompiled().into(), ..listed.clone() },
        false => listed.clone(),
    };
    let mut operations = snapshot.operations.clone();
    for (name, served) in operations.iter_mut().filter(|(_, it)| it.operation.releases.iter().any(is_evicted)) {
        let operation = Operation::new(name, served.operation.releases.iter().map(kept).collect()).into();
        *served =
            Arc::new(ServedOperation { operation, effects: served.effects.clone(), slow_until: Default::default() });
    }
    Some(Snapshot {
        api: snapshot.api.clone(),
        api_error: snapshot.api_error.clone(),
        tokens: snapshot.tokens.read().clone().into(),
        ..Snapshot::new(snapshot.generation, operations, snapshot.plugins.clone())
    })
}
