//! A bounded queue that serves its parties in turn, so that one party's flood delays only itself.
//!
//! Workers are tasks that start on the thread that brings work, and end when none is left. Waking another thread
//! would cost more than all else that the queue does.
//!
//! Few workers run while batches are brisk: more would only make the batches smaller, and crowd the database's
//! processors. A worker whose batch drags no longer counts among those few, so slow work holds up nothing behind it.
//! Where no batch is ever quick, the time goes on the way and not on a processor, and all workers may run.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, Hash, RandomState};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio_util::task::TaskTracker;

const MAX_WAITING: usize = 16_384;
const MAX_WAITING_PER_PARTY: usize = 4_096;

/// A party whose oldest job has waited this long is past capacity, and its new jobs are refused at once.
const MAX_BACKLOG: Duration = Duration::from_secs(1);

/// A job that has not started by now never will.
const MAX_WAIT: Duration = Duration::from_secs(5);

/// How far a batch looks down the line for more members.
const MAX_PASSED_OVER: usize = 8;

/// A batch that takes longer is waiting for something other than a processor: a lock, a disk or a distant server.
const BRISK_TIME: Duration = Duration::from_millis(3);

/// About the most that one small transaction takes on a database that is close by.
const QUICK_TIME: Duration = Duration::from_millis(1);
const QUICK_BATCH_COUNTS_FOR: Duration = Duration::from_secs(1);

/// How many workers a queue may have.
#[derive(Clone, Copy)]
pub struct Staffing {
    pub brisk: usize,
    pub per_party: usize,
    pub total: usize,
}

#[derive(Debug, thiserror::Error)]
#[error("the host is past its capacity")]
pub struct Overloaded;

pub trait Worker: Sized + Send + Sync + 'static {
    type Task: Send;
    type Reply: Send;

    /// Whether a waiting task may join a batch. A batch never waits to fill.
    fn joins(&self, _batch: &[Job<Self>], _task: &Self::Task) -> bool {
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

struct Party<W: Worker> {
    waiting: VecDeque<Waiting<W>>,
    /// Those whose batch began with one of its jobs.
    workers: usize,
}

struct State<W: Worker> {
    parties: HashMap<u64, Party<W>>,
    /// The parties that have jobs waiting.
    turns: VecDeque<u64>,
    waiting: usize,
    workers: usize,
    brisk_workers: usize,
    quick_until: Instant,
}

pub struct FairQueue<W: Worker> {
    worker: W,
    state: Mutex<State<W>>,
    hasher: RandomState,
    staffing: Staffing,
    tasks: TaskTracker,
}

/// One worker's place in the counts, which it gives up however it ends.
struct Shift<W: Worker> {
    queue: Arc<FairQueue<W>>,
    party: Option<u64>,
    is_brisk: bool,
    is_over: bool,
}

impl<W: Worker> FairQueue<W> {
    pub fn new(worker: W, staffing: Staffing, tasks: TaskTracker) -> Arc<Self> {
        let state = State {
            parties: HashMap::new(),
            turns: VecDeque::new(),
            waiting: 0,
            workers: 0,
            brisk_workers: 0,
            quick_until: Instant::now(),
        };
        Arc::new(Self { worker, state: Mutex::new(state), hasher: RandomState::new(), staffing, tasks })
    }

    pub fn party(&self, name: impl Hash) -> u64 {
        self.hasher.hash_one(name)
    }

    /// A task that has started runs to its end even if the caller goes away.
    pub async fn submit(self: &Arc<Self>, party: u64, task: W::Task) -> Result<W::Reply, Overloaded> {
        let (reply, mut answer) = oneshot::channel();
        let started = Arc::new(AtomicBool::new(false));
        if self.push(party, Waiting { job: Job { task, reply }, since: Instant::now(), started: started.clone() })? {
            self.start_worker();
        }
        match tokio::time::timeout(MAX_WAIT, &mut answer).await {
            Ok(answer) => answer.map_err(|_| Overloaded),
            Err(_) if started.load(Ordering::Relaxed) => answer.await.map_err(|_| Overloaded),
            Err(_) => Err(Overloaded),
        }
    }

    /// Says whether the caller is to start a worker.
    fn push(&self, id: u64, job: Waiting<W>) -> Result<bool, Overloaded> {
        let state = &mut *self.state.lock();
        if state.waiting >= MAX_WAITING {
            return Err(Overloaded);
        }
        let party = state.parties.entry(id).or_insert_with(|| Party { waiting: VecDeque::new(), workers: 0 });
        match party.waiting.front() {
            None => state.turns.push_back(id),
            Some(oldest) if job.since.saturating_duration_since(oldest.since) > MAX_BACKLOG => return Err(Overloaded),
            Some(_) if party.waiting.len() >= MAX_WAITING_PER_PARTY => return Err(Overloaded),
            Some(_) => {}
        }
        party.waiting.push_back(job);
        let may_start = party.workers < self.staffing.per_party;
        state.waiting += 1;
        Ok(may_start && state.hire(self.staffing))
    }

    /// The caller has hired it.
    fn start_worker(self: &Arc<Self>) {
        let mut shift = Shift { queue: self.clone(), party: None, is_brisk: true, is_over: false };
        self.tasks.spawn(async move {
            let queue = shift.queue.clone();
            let mut was_quick = false;
            while let Some(batch) = shift.next_batch(was_quick) {
                let (started, mut serving) = (Instant::now(), pin!(queue.worker.serve(batch)));
                if tokio::time::timeout(BRISK_TIME, &mut serving).await.is_err() {
                    shift.make_way();
                    serving.await;
                }
                was_quick = started.elapsed() < QUICK_TIME;
            }
        });
    }

    /// Sets `leader` to the party whose job comes first.
    fn take_batch(&self, state: &mut State<W>, leader: &mut Option<u64>) -> Vec<Job<W>> {
        let (mut batch, mut passed_over) = (Vec::new(), 0);
        while passed_over < state.turns.len() && (batch.is_empty() || passed_over < MAX_PASSED_OVER) {
            let Some(id) = state.turns.pop_front() else { break };
            let Some(party) = state.parties.get_mut(&id) else { continue };
            let is_due = |next: &mut Waiting<W>| match batch.as_slice() {
                [] => party.workers < self.staffing.per_party,
                batch => self.worker.joins(batch, &next.job.task),
            };
            let Some(next) = party.waiting.pop_front_if(is_due) else {
                state.turns.push_back(id);
                passed_over += 1;
                continue;
            };
            // Those that were passed over keep their place in line.
            state.turns.rotate_right(std::mem::take(&mut passed_over));
            state.waiting -= 1;
            if !next.job.reply.is_closed() {
                next.started.store(true, Ordering::Relaxed);
                if batch.is_empty() {
                    (*leader, party.workers) = (Some(id), party.workers + 1);
                }
                batch.push(next.job);
            }
            if !party.waiting.is_empty() {
                state.turns.push_back(id);
            } else if party.workers == 0 {
                state.parties.remove(&id);
            }
        }
        state.turns.rotate_right(passed_over);
        batch
    }
}

impl<W: Worker> Shift<W> {
    fn make_way(&mut self) {
        let mut state = self.queue.state.lock();
        state.brisk_workers -= usize::from(std::mem::take(&mut self.is_brisk));
        if state.waiting > 0 && state.hire(self.queue.staffing) {
            drop(state);
            self.queue.start_worker();
        }
    }

    fn next_batch(&mut self, was_quick: bool) -> Option<Vec<Job<W>>> {
        let state = &mut *self.queue.state.lock();
        state.release(self.party.take());
        if was_quick {
            state.quick_until = Instant::now() + QUICK_BATCH_COUNTS_FOR;
        }
        state.brisk_workers -= usize::from(self.is_brisk);
        self.is_brisk = state.wants_brisk_worker(self.queue.staffing);
        state.brisk_workers += usize::from(self.is_brisk);
        let batch = if self.is_brisk { self.queue.take_batch(state, &mut self.party) } else { Vec::new() };
        if batch.is_empty() {
            // Under the same lock, so that a job that arrives now starts a worker of its own.
            state.dismiss(self.is_brisk);
            self.is_over = true;
        }
        (!self.is_over).then_some(batch)
    }
}

impl<W: Worker> State<W> {
    fn wants_brisk_worker(&self, staffing: Staffing) -> bool {
        self.brisk_workers < staffing.brisk || self.quick_until <= Instant::now()
    }

    /// Counts one more worker, if there is room for it.
    fn hire(&mut self, staffing: Staffing) -> bool {
        let has_room = self.workers < staffing.total && self.wants_brisk_worker(staffing);
        self.workers += usize::from(has_room);
        self.brisk_workers += usize::from(has_room);
        has_room
    }

    fn dismiss(&mut self, is_brisk: bool) {
        self.workers -= 1;
        self.brisk_workers -= usize::from(is_brisk);
    }

    fn release(&mut self, id: Option<u64>) {
        if let Some((id, party)) = id.and_then(|id| Some((id, self.parties.get_mut(&id)?))) {
            party.workers -= 1;
            if party.workers == 0 && party.waiting.is_empty() {
                self.parties.remove(&id);
            }
        }
    }
}

impl<W: Worker> Drop for Shift<W> {
    fn drop(&mut self) {
        if !self.is_over {
            let mut state = self.queue.state.lock();
            state.release(self.party);
            state.dismiss(self.is_brisk);
        }
    }
}

#[cfg(test)]
mod tests;
