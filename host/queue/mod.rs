//! A bounded queue that serves its tenants in turn, so that one tenant's flood delays only itself.
//!
//! Workers are tasks that start on the thread that brings work, and end when none is left. Waking another thread
//! would cost more than all else that the queue does.
//!
//! The number of workers has a hard limit and a soft one. The soft limit holds while batches are fast, since more
//! workers would only make the batches smaller and crowd the database's processors. A worker whose batch is blocked
//! does not count against it, so slow work holds up nothing behind it. Where no batch is ever fast, the time goes on
//! the network and not on a processor, and only the hard limit holds.
//!
//! Neither limit does as well alone. In first attempts a second with a transaction each, at 32 clients on two cores:
//!
//! | Database | Both | Only the hard limit | Only the soft one |
//! |---|---|---|---|
//! | Close by | 5,237 | 4,765 | 5,168 |
//! | 5 ms away | 2,415 | 2,360 | 1,835 |

mod permits;
mod tenant;

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, Hash, RandomState};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio_util::task::TaskTracker;

pub use self::permits::{FairSemaphore, Permit};
use self::tenant::Tenant;

const MAX_WAITING: usize = 16_384;
const MAX_WAITING_PER_TENANT: usize = 4_096;

/// An operation whose oldest job of a tenant has waited this long is past capacity, and that tenant's new jobs for it are
/// refused at once.
const MAX_BACKLOG: Duration = Duration::from_secs(1);

/// A job that has not started by now never will.
const MAX_WAIT: Duration = Duration::from_secs(5);

/// How far a batch looks down the line for more members.
const MAX_PASSED_OVER: usize = 8;

/// A batch that takes longer is waiting for something other than a processor: a lock, a disk or a distant server.
const BLOCKED_AFTER: Duration = Duration::from_millis(3);

/// About the most that one small transaction takes on a database that is close by.
const FAST_BATCH_TIME: Duration = Duration::from_millis(1);
const FAST_BATCH_COUNTS_FOR: Duration = Duration::from_secs(1);

/// How many workers a queue may have.
#[derive(Clone, Copy)]
pub struct ConcurrencyLimits {
    /// Of those that are not blocked, while batches are fast.
    pub soft: usize,
    /// For one operation of one tenant.
    pub per_operation: usize,
    pub per_tenant: usize,
    pub hard: usize,
}

impl ConcurrencyLimits {
    /// For work of which a tenant may have every worker, since it is quick or travels in batches.
    pub const fn unshared(soft: usize, hard: usize) -> Self {
        Self { soft, per_operation: hard, per_tenant: hard, hard }
    }
}

/// Whom a job is done for, and which of their operations it belongs to.
#[derive(Clone, Copy)]
pub struct Owner {
    tenant: u64,
    operation: u64,
}

#[derive(Debug, thiserror::Error)]
#[error("the host is past its capacity")]
pub struct Overloaded;

pub trait Worker: Sized + Send + Sync + 'static {
    type Task: Send;
    type Reply: Send;

    /// Whether a waiting task may join a batch. A batch never waits to fill.
    fn can_join(&self, _batch: &[Job<Self>], _task: &Self::Task) -> bool {
        false
    }

    fn serve(&self, batch: Vec<Job<Self>>) -> impl Future<Output = ()> + Send;
}

pub struct Job<W: Worker> {
    pub task: W::Task,
    pub reply: oneshot::Sender<W::Reply>,
}

struct Waiting<W: Worker> {
    job: Job<W>,
    since: Instant,
    started: Arc<AtomicBool>,
}

struct State<W: Worker> {
    tenants: HashMap<u64, Tenant<W>>,
    /// The tenants that have jobs waiting.
    turns: VecDeque<u64>,
    waiting: usize,
    workers: usize,
    /// Those that are not blocked.
    active_workers: usize,
    soft_limit_until: Instant,
}

pub struct FairQueue<W: Worker> {
    worker: W,
    state: Mutex<State<W>>,
    hasher: RandomState,
    limits: ConcurrencyLimits,
    tasks: TaskTracker,
}

/// Counts one worker against the limits, until it is returned or dropped.
struct WorkerPermit<W: Worker> {
    queue: Arc<FairQueue<W>>,
    owner: Option<Owner>,
    is_active: bool,
    is_returned: bool,
}

impl<W: Worker> FairQueue<W> {
    pub fn new(worker: W, limits: ConcurrencyLimits, tasks: TaskTracker) -> Arc<Self> {
        let state = State {
            tenants: HashMap::new(),
            turns: VecDeque::new(),
            waiting: 0,
            workers: 0,
            active_workers: 0,
            soft_limit_until: Instant::now(),
        };
        Arc::new(Self { worker, state: Mutex::new(state), hasher: RandomState::new(), limits, tasks })
    }

    pub fn worker(&self) -> &W {
        &self.worker
    }

    /// A tenant is a scope.
    pub fn owner(&self, tenant: impl Hash, operation: impl Hash) -> Owner {
        Owner { tenant: self.hasher.hash_one(tenant), operation: self.hasher.hash_one(operation) }
    }

    /// A task that has started runs to its end even if the caller goes away.
    pub async fn submit(self: &Arc<Self>, owner: Owner, task: W::Task) -> Result<W::Reply, Overloaded> {
        let (reply, mut answer) = oneshot::channel();
        let started = Arc::new(AtomicBool::new(false));
        if self.push(owner, Waiting { job: Job { task, reply }, since: Instant::now(), started: started.clone() })? {
            self.start_worker();
        }
        match tokio::time::timeout(MAX_WAIT, &mut answer).await {
            Ok(answer) => answer.map_err(|_| Overloaded),
            Err(_) if started.load(Ordering::Relaxed) => answer.await.map_err(|_| Overloaded),
            Err(_) => Err(Overloaded),
        }
    }

    /// Says whether the caller is to start a worker.
    fn push(&self, owner: Owner, job: Waiting<W>) -> Result<bool, Overloaded> {
        let state = &mut *self.state.lock();
        if state.waiting >= MAX_WAITING {
            return Err(Overloaded);
        }
        let tenant = state.tenants.entry(owner.tenant).or_insert_with(Tenant::new);
        let may_start = tenant.push(owner.operation, job, self.limits)?;
        if tenant.waiting == 1 {
            state.turns.push_back(owner.tenant);
        }
        state.waiting += 1;
        Ok(may_start && state.try_acquire(self.limits))
    }

    /// The caller must already have counted the worker with `try_acquire`.
    fn start_worker(self: &Arc<Self>) {
        let mut permit = WorkerPermit { queue: self.clone(), owner: None, is_active: true, is_returned: false };
        self.tasks.spawn(async move {
            let queue = permit.queue.clone();
            let mut was_fast = false;
            while let Some(batch) = permit.next_batch(was_fast) {
                let (started, mut serving) = (Instant::now(), pin!(queue.worker.serve(batch)));
                if tokio::time::timeout(BLOCKED_AFTER, &mut serving).await.is_err() {
                    permit.mark_blocked();
                    serving.await;
                }
                was_fast = started.elapsed() < FAST_BATCH_TIME;
            }
        });
    }

    /// Sets `first_owner` to the owner of the job that comes first.
    fn take_batch(&self, state: &mut State<W>, first_owner: &mut Option<Owner>) -> Vec<Job<W>> {
        let (mut batch, mut passed_over) = (Vec::new(), 0);
        while passed_over < state.turns.len() && (batch.is_empty() || passed_over < MAX_PASSED_OVER) {
            let Some(id) = state.turns.pop_front() else { break };
            let Some(tenant) = state.tenants.get_mut(&id) else { continue };
            let next = match batch.as_slice() {
                [] => tenant.begin_batch(self.limits).map(|(operation, next)| (Some(operation), next)),
                batch => tenant.join_batch(|task| self.worker.can_join(batch, task)).map(|next| (None, next)),
            };
            let Some((begun, next)) = next else {
                state.turns.push_back(id);
                passed_over += 1;
                continue;
            };
            // Those that were passed over keep their place in line.
            state.turns.rotate_right(std::mem::take(&mut passed_over));
            state.waiting -= 1;
            if next.job.reply.is_closed() {
                begun.into_iter().for_each(|operation| tenant.end_batch(operation));
            } else {
                next.started.store(true, Ordering::Relaxed);
                *first_owner = begun.map(|operation| Owner { tenant: id, operation }).or(*first_owner);
                batch.push(next.job);
            }
            if tenant.waiting > 0 {
                state.turns.push_back(id);
            } else if tenant.is_idle() {
                state.tenants.remove(&id);
            }
        }
        state.turns.rotate_right(passed_over);
        batch
    }
}

impl<W: Worker> WorkerPermit<W> {
    fn mark_blocked(&mut self) {
        let mut state = self.queue.state.lock();
        state.active_workers -= usize::from(std::mem::take(&mut self.is_active));
        if state.waiting > 0 && state.try_acquire(self.queue.limits) {
            drop(state);
            self.queue.start_worker();
        }
    }

    fn next_batch(&mut self, was_fast: bool) -> Option<Vec<Job<W>>> {
        let state = &mut *self.queue.state.lock();
        state.end_batch(self.owner.take());
        if was_fast {
            state.soft_limit_until = Instant::now() + FAST_BATCH_COUNTS_FOR;
        }
        state.active_workers -= usize::from(self.is_active);
        self.is_active = state.is_below_soft_limit(self.queue.limits);
        state.active_workers += usize::from(self.is_active);
        let batch = if self.is_active { self.queue.take_batch(state, &mut self.owner) } else { Vec::new() };
        if batch.is_empty() {
            // Under the same lock, so that a job that arrives now starts a worker of its own.
            state.remove_worker(self.is_active);
            self.is_returned = true;
        }
        (!self.is_returned).then_some(batch)
    }
}

impl<W: Worker> State<W> {
    fn is_below_soft_limit(&self, limits: ConcurrencyLimits) -> bool {
        self.active_workers < limits.soft || self.soft_limit_until <= Instant::now()
    }

    /// Counts one more worker, if there is room for it.
    fn try_acquire(&mut self, limits: ConcurrencyLimits) -> bool {
        let has_room = self.workers < limits.hard && self.is_below_soft_limit(limits);
        self.workers += usize::from(has_room);
        self.active_workers += usize::from(has_room);
        has_room
    }

    fn remove_worker(&mut self, is_active: bool) {
        self.workers -= 1;
        self.active_workers -= usize::from(is_active);
    }

    fn end_batch(&mut self, owner: Option<Owner>) {
        if let Some((owner, tenant)) = owner.and_then(|owner| Some((owner, self.tenants.get_mut(&owner.tenant)?))) {
            tenant.end_batch(owner.operation);
            if tenant.is_idle() {
                self.tenants.remove(&owner.tenant);
            }
        }
    }
}

impl<W: Worker> Drop for WorkerPermit<W> {
    fn drop(&mut self) {
        if !self.is_returned {
            let mut state = self.queue.state.lock();
            state.end_batch(self.owner);
            state.remove_worker(self.is_active);
        }
    }
}

#[cfg(test)]
mod tests;
