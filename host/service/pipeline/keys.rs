//! What this host remembers about keys. It only saves work: the database decides every answer.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;
use tokio::time::Instant;

use crate::protocol::RecordKey;

const RECENT_SLOTS: usize = 1 << 20;

/// A guess at whether a key has a record. A likely retry is looked up before any plugin runs, and a likely first
/// attempt goes straight to its one round trip.
pub struct RecentKeys {
    slots: Box<[AtomicU32]>,
    hasher: RandomState,
}

impl RecentKeys {
    pub fn new() -> Self {
        Self { slots: (0..RECENT_SLOTS).map(|_| AtomicU32::new(0)).collect(), hasher: RandomState::new() }
    }

    /// Notes the key, and says whether it seems to have been noted before.
    pub fn note(&self, key: &RecordKey) -> bool {
        let hash = self.hasher.hash_one(key);
        let tag = (hash >> 32) as u32;
        self.slots[hash as usize % RECENT_SLOTS].swap(tag, Ordering::Relaxed) == tag
    }
}

/// Lets duplicates on one host wait for each other without holding a connection.
#[derive(Default)]
pub struct KeysInFlight(Mutex<HashMap<RecordKey, Arc<tokio::sync::Mutex<()>>>>);

pub struct KeyLock<'a> {
    keys: &'a KeysInFlight,
    key: &'a RecordKey,
    lock: Option<Arc<tokio::sync::Mutex<()>>>,
    guard: Option<OwnedMutexGuard<()>>,
    pub has_waited: bool,
}

impl KeysInFlight {
    /// `None` if another request still holds the key at the deadline.
    pub async fn lock<'a>(&'a self, key: &'a RecordKey, deadline: Instant) -> Option<KeyLock<'a>> {
        let lock = self.0.lock().entry(key.clone()).or_default().clone();
        let guard = lock.clone().try_lock_owned().ok();
        let mut key_lock = KeyLock { keys: self, key, has_waited: guard.is_none(), guard, lock: Some(lock.clone()) };
        if key_lock.has_waited {
            key_lock.guard = Some(tokio::time::timeout_at(deadline, lock.lock_owned()).await.ok()?);
        } else {
            drop(lock);
        }
        Some(key_lock)
    }
}

impl Drop for KeyLock<'_> {
    fn drop(&mut self) {
        let mut keys = self.keys.0.lock();
        (self.guard, self.lock) = (None, None);
        if keys.get(self.key).is_some_and(|lock| Arc::strong_count(lock) == 1) {
            keys.remove(self.key);
        }
    }
}
