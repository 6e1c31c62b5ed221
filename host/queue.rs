//! A bounded queue that serves its parties in turn, so that one party's flood delays only itself.
//!
//! Workers are tasks that start on the thread that brings work, and end when none is left. Waking another thread
//! would cost more than all else that the queue does.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, Hash, RandomState};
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
}

pub struct FairQueue<W: Worker> {
    worker: W,
    state: Mutex<State<W>>,
    hasher: RandomState,
    max_workers: usize,
    max_workers_per_party: usize,
    tasks: TaskTracker,
}

/// One worker's place in the counts, which it gives up however it ends.
struct Shift<W: Worker> {
    queue: Arc<FairQueue<W>>,
    party: Option<u64>,
    is_over: bool,
}

impl<W: Worker> FairQueue<W> {
    pub fn new(worker: W, max_workers: usize, max_workers_per_party: usize, tasks: TaskTracker) -> Arc<Self> {
        let state = Mutex::new(State { parties: HashMap::new(), turns: VecDeque::new(), waiting: 0, workers: 0 });
        Arc::new(Self { worker, state, hasher: RandomState::new(), max_workers, max_workers_per_party, tasks })
    }

    pub fn party(&self, name: impl Hash) -> u64 {
        self.hasher.hash_one(name)
    }

    /// A task that has started runs to its end even if the caller goes away.
    pub async fn submit(self: &Arc<Self>, party: u64, task: W::Task) -> Result<W::Reply, Overloaded> {
        let (reply, mut answer) = oneshot::channel();
        let started = Arc::new(AtomicBool::new(false));
        if self.push(party, Waiting { job: Job { task, reply }, since: Instant::now(), started: started.clone() })? {
            let mut shift = Shift { queue: self.clone(), party: None, is_over: false };
            self.tasks.spawn(async move {
                while let Some(batch) = shift.next_batch() {
                    shift.queue.worker.serve(batch).await;
                }
            });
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
        state.waiting += 1;
        let has_room = state.workers < self.max_workers && party.workers < self.max_workers_per_party;
        state.workers += usize::from(has_room);
        Ok(has_room)
    }
}

impl<W: Worker> Shift<W> {
    fn next_batch(&mut self) -> Option<Vec<Job<W>>> {
        let (queue, mut batch, mut passed_over) = (&*self.queue, Vec::new(), 0);
        let state = &mut *queue.state.lock();
        state.release(self.party.take());
        while passed_over < state.turns.len() && (batch.is_empty() || passed_over < MAX_PASSED_OVER) {
            let Some(id) = state.turns.pop_front() else { break };
            let Some(party) = state.parties.get_mut(&id) else { continue };
            let is_due = |next: &mut Waiting<W>| match batch.as_slice() {
                [] => party.workers < queue.max_workers_per_party,
                batch => queue.worker.joins(batch, &next.job.task),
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
                    (self.party, party.workers) = (Some(id), party.workers + 1);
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
        // Under the same lock, so that a job that arrives now starts a worker of its own.
        self.is_over = batch.is_empty();
        state.workers -= usize::from(self.is_over);
        (!self.is_over).then_some(batch)
    }
}

impl<W: Worker> State<W> {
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
            state.workers -= 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;
    use tokio::sync::Semaphore;

    use super::*;

    /// Notes each batch, and finishes it only when the gate lets it.
    struct Gated {
        gate: Semaphore,
        batches: Mutex<Vec<Vec<&'static str>>>,
        batch_size: usize,
    }

    impl Worker for Gated {
        type Task = &'static str;
        type Reply = ();

        fn joins(&self, batch: &[Job<Self>], _: &&'static str) -> bool {
            batch.len() < self.batch_size
        }

        async fn serve(&self, batch: Vec<Job<Self>>) {
            self.batches.lock().push(batch.iter().map(|job| job.task).collect());
            if batch[0].task.starts_with("stuck") {
                drop(self.gate.acquire().await);
            }
            batch.into_iter().for_each(|job| _ = job.reply.send(()));
        }
    }

    fn queue(workers: usize, per_party: usize, batch_size: usize) -> Arc<FairQueue<Gated>> {
        let worker = Gated { gate: Semaphore::new(0), batches: Mutex::default(), batch_size };
        FairQueue::new(worker, workers, per_party, TaskTracker::new())
    }

    #[tokio::test]
    async fn a_batch_takes_from_each_party_in_turn() {
        let queue = queue(1, 1, 3);
        join_all(
            [(1, "a1"), (1, "a2"), (1, "a3"), (1, "a4"), (2, "b1")].map(|(party, task)| queue.submit(party, task)),
        )
        .await;
        assert_eq!(*queue.worker.batches.lock(), [vec!["a1", "b1", "a2"], vec!["a3", "a4"]]);
        assert!(queue.state.lock().parties.is_empty());
    }

    #[tokio::test]
    async fn a_flood_is_refused_past_its_bound_and_leaves_a_worker_for_others() {
        let queue = queue(3, 2, 1);
        // Without the cooperative budget, every submission is made before any worker runs.
        let flood = tokio::task::unconstrained(join_all((0..=MAX_WAITING_PER_PARTY).map(|_| queue.submit(1, "stuck"))));
        let other = async {
            queue.submit(2, "other").await.unwrap();
            assert_eq!(queue.worker.batches.lock().len(), 3);
            queue.worker.gate.add_permits(1);
        };
        let (answers, ()) = tokio::join!(flood, other);
        assert_eq!(answers.iter().filter(|answer| answer.is_err()).count(), 1);
    }
}
