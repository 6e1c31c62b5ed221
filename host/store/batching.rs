//! The queues that carry requests' work to the database in batches. A reset connection drops its handler, so no
//! transaction runs in a handler's own task.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};
use tokio_util::task::TaskTracker;

use super::attempt::{Attempt, LookupResult, MemberResult, Settlement, Work};
use super::engine::Engine;
use super::error::{Result, StoreError};
use super::settings::{LOOK_UP_CONNECTIONS, Settings};
use crate::protocol::{Digest, RecordKey};
use crate::queue::{ConcurrencyLimits, FairQueue, Job, Worker};
use crate::sql::Dialect;

const LOOK_UPS: ConcurrencyLimits = ConcurrencyLimits::unshared(1, LOOK_UP_CONNECTIONS);
const MAX_LOOK_UP_BATCH: usize = 128;

/// For each effect. While batches are quick, one at a time makes them as large as they can be, and keeps them from
/// meeting each other's locks.
const SHARED: ConcurrencyLimits = ConcurrencyLimits::unshared(1, 4);
const ONE_WRITER: ConcurrencyLimits = ConcurrencyLimits::unshared(1, 1);
const MAX_SHARED_BATCH: usize = 64;

/// A shared transaction that lasts longer than this holds up requests that would be better off alone.
const MAX_SHARED_TIME: Duration = Duration::from_millis(250);
const PAUSE_IN_SHARING: Duration = Duration::from_secs(2);

type AttemptQueue = Arc<FairQueue<Attempts>>;

pub struct Batchers {
    engine: Engine,
    alone: AttemptQueue,
    shared: SharedQueues,
    look_ups: Arc<FairQueue<LookUps>>,
    settlements: Arc<FairQueue<Settlements>>,
    tasks: TaskTracker,
}

enum SharedQueues {
    /// SQLite has one writer, so any attempts may share a transaction.
    ForAll(AttemptQueue),
    /// On PostgreSQL only the attempts at one effect may, and only if its author allows it. Requests that are
    /// forwarded run no SQL of the user's, so they always may.
    ByEffect { effects: RwLock<HashMap<Digest, AttemptQueue>>, forwarded: AttemptQueue },
}

struct Attempts {
    engine: Engine,
    sharing: Sharing,
    tasks: TaskTracker,
}

enum Sharing {
    Never,
    Always,
    Forwarded,
    /// Sharing pauses for a while after it has gone badly.
    OneEffect {
        paused_until: Mutex<Option<Instant>>,
    },
}

struct LookUps(Engine);

struct Settlements(Engine);

impl Batchers {
    pub fn new(engine: &Engine, settings: &Settings) -> Self {
        let (total, tasks) = (usize::from(settings.connections), TaskTracker::new());
        let settling = if engine.dialect() == Dialect::Sqlite { ONE_WRITER } else { SHARED };
        let (alone, shared) = match engine.dialect() {
            Dialect::Sqlite => {
                (ONE_WRITER, SharedQueues::ForAll(Attempts::queue(engine, Sharing::Always, ONE_WRITER, &tasks)))
            }
            // Some connections are always left for a scope's other operations, and some for the other scopes.
            Dialect::Postgres => (
                ConcurrencyLimits {
                    soft: total / 2,
                    per_operation: total - total / 4,
                    per_tenant: total - total.div_ceil(8).min(total / 4),
                    hard: total,
                },
                SharedQueues::ByEffect {
                    effects: RwLock::default(),
                    forwarded: Attempts::queue(engine, Sharing::Forwarded, SHARED, &tasks),
                },
            ),
        };
        Self {
            engine: engine.clone(),
            alone: Attempts::queue(engine, Sharing::Never, alone, &tasks),
            shared,
            look_ups: FairQueue::new(LookUps(engine.clone()), LOOK_UPS, tasks.clone()),
            settlements: FairQueue::new(Settlements(engine.clone()), settling, tasks.clone()),
            tasks,
        }
    }

    pub async fn attempt(&self, attempt: &Arc<Attempt>, may_share: bool) -> Result<MemberResult> {
        let shared = may_share.then(|| self.shared_queue(attempt)).flatten();
        let queue = shared.as_ref().unwrap_or(&self.alone);
        // In a shared key space every key has the same operation, so the effect tells them apart.
        let operation = (&attempt.key.operation, attempt.effect().map(|effect| &effect.hash));
        queue.submit(queue.owner(&attempt.key.scope, operation), attempt.clone()).await.map_err(StoreError::new)?
    }

    fn shared_queue(&self, attempt: &Attempt) -> Option<AttemptQueue> {
        let queues = match &self.shared {
            SharedQueues::ForAll(queue) => return Some(queue.clone()),
            SharedQueues::ByEffect { forwarded, .. } if matches!(attempt.work, Work::Forward { .. }) => {
                return Some(forwarded.clone());
            }
            SharedQueues::ByEffect { effects, .. } => effects,
        };
        let hash = &attempt.effect().filter(|effect| effect.may_share_transaction)?.hash;
        let known = queues.read().get(hash).cloned();
        let queue = known.unwrap_or_else(|| {
            let sharing = Sharing::OneEffect { paused_until: Mutex::new(None) };
            let new = || Attempts::queue(&self.engine, sharing, SHARED, &self.tasks);
            queues.write().entry(hash.clone()).or_insert_with(new).clone()
        });
        (!queue.worker().is_paused()).then_some(queue)
    }

    pub fn retain_effects(&self, is_in_use: impl Fn(&Digest) -> bool) {
        if let SharedQueues::ByEffect { effects: queues, .. } = &self.shared {
            queues.write().retain(|hash, _| is_in_use(hash));
        }
    }

    pub async fn look_up(&self, key: RecordKey) -> Result<LookupResult> {
        self.look_ups.submit(self.look_ups.owner(&key.scope, ()), key).await.map_err(StoreError::new)?
    }

    pub async fn settle(&self, settlement: Arc<Settlement>) -> Result<bool> {
        self.settlements
            .submit(self.settlements.owner(&settlement.key.scope, ()), settlement)
            .await
            .map_err(StoreError::new)?
    }

    pub async fn drain(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }
}

fn tasks_of<W: Worker<Task: Clone>>(batch: &[Job<W>]) -> Vec<W::Task> {
    batch.iter().map(|job| job.task.clone()).collect()
}

fn reply<R, W: Worker<Reply = Result<R>>>(batch: Vec<Job<W>>, results: Result<impl IntoIterator<Item = Result<R>>>) {
    match results {
        Ok(results) => batch.into_iter().zip(results).for_each(|(job, result)| _ = job.reply.send(result)),
        Err(error) => batch.into_iter().for_each(|job| _ = job.reply.send(Err(error.clone()))),
    }
}

impl Worker for LookUps {
    type Task = RecordKey;
    type Reply = Result<LookupResult>;

    fn can_join(&self, batch: &[Job<Self>], _: &RecordKey) -> bool {
        batch.len() < MAX_LOOK_UP_BATCH
    }

    async fn serve(&self, batch: Vec<Job<Self>>) {
        let results = self.0.look_up(tasks_of(&batch)).await;
        reply(batch, results);
    }
}

impl Worker for Settlements {
    type Task = Arc<Settlement>;
    type Reply = Result<bool>;

    fn can_join(&self, batch: &[Job<Self>], next: &Arc<Settlement>) -> bool {
        batch.len() < MAX_SHARED_BATCH && batch.iter().all(|job| job.task.key != next.key)
    }

    async fn serve(&self, batch: Vec<Job<Self>>) {
        let results = self.0.settle(tasks_of(&batch), Vec::new()).await;
        reply(batch, results.map(|results| results.into_iter().map(Ok)));
    }
}

impl Attempts {
    fn queue(engine: &Engine, sharing: Sharing, limits: ConcurrencyLimits, tasks: &TaskTracker) -> AttemptQueue {
        FairQueue::new(Self { engine: engine.clone(), sharing, tasks: tasks.clone() }, limits, tasks.clone())
    }

    fn is_paused(&self) -> bool {
        let Sharing::OneEffect { paused_until } = &self.sharing else { return false };
        paused_until.lock().is_some_and(|until| Instant::now() < until)
    }
}

impl Worker for Attempts {
    type Task = Arc<Attempt>;
    type Reply = Result<MemberResult>;

    fn can_join(&self, batch: &[Job<Self>], next: &Arc<Attempt>) -> bool {
        match self.sharing {
            _ if batch.len() >= MAX_SHARED_BATCH => false,
            Sharing::Never => false,
            Sharing::Always => true,
            // Records are inserted at the end of the batch, so a duplicate would not see the first one's.
            Sharing::Forwarded | Sharing::OneEffect { .. } => {
                batch.iter().all(|job| job.task.generation == next.generation && job.task.key != next.key)
            }
        }
    }

    async fn serve(&self, batch: Vec<Job<Self>>) {
        if self.is_paused() {
            return batch.into_iter().for_each(|job| _ = job.reply.send(Ok(MemberResult::RunAlone)));
        }
        let engine = self.engine.clone();
        let running = async move {
            let results = engine.attempt(tasks_of(&batch)).await;
            let met_a_lock = matches!(results.as_deref(), Ok([MemberResult::SharingBlocked, ..]));
            reply(batch, results.map(|results| results.into_iter().map(Ok)));
            met_a_lock
        };
        let Sharing::OneEffect { paused_until } = &self.sharing else {
            running.await;
            return;
        };
        let mut running = Box::pin(running);
        let went_badly = tokio::time::timeout(MAX_SHARED_TIME, &mut running).await.unwrap_or_else(|_| {
            self.tasks.spawn(running);
            true
        });
        if went_badly {
            *paused_until.lock() = Some(Instant::now() + PAUSE_IN_SHARING);
        }
    }
}
