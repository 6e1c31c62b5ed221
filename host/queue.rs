//! A bounded queue that serves its parties in turn, so that one party's flood delays only itself.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

const MAX_WAITING: usize = 16_384;
const MAX_WAITING_PER_PARTY: usize = 4_096;

/// A party whose oldest job has waited this long is past capacity, and its new jobs are refused at once.
const MAX_BACKLOG: Duration = Duration::from_secs(1);

/// A job that has not started by now never will.
const MAX_WAIT: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
#[error("the host is past its capacity")]
pub struct Overloaded;

pub struct Job<T, R> {
    pub task: T,
    pub reply: oneshot::Sender<R>,
}

struct Waiting<T, R> {
    job: Job<T, R>,
    since: Instant,
    started: Arc<AtomicBool>,
}

struct Party<T, R> {
    waiting: VecDeque<Waiting<T, R>>,
    workers: usize,
}

struct State<T, R> {
    parties: HashMap<u64, Party<T, R>>,
    /// The parties that have jobs waiting.
    turns: VecDeque<u64>,
    waiting: usize,
    closed: bool,
}

pub struct FairQueue<T, R> {
    state: Mutex<State<T, R>>,
    arrived: Notify,
    hasher: RandomState,
    max_workers_per_party: usize,
}

/// Counts a worker against the party that its batch began with, until it is dropped.
pub struct Turn<'a, T, R>(&'a FairQueue<T, R>, u64);

impl<T, R> FairQueue<T, R> {
    pub fn new(max_workers_per_party: usize) -> Arc<Self> {
        let state = State { parties: HashMap::new(), turns: VecDeque::new(), waiting: 0, closed: false };
        Arc::new(Self {
            state: Mutex::new(state),
            arrived: Notify::new(),
            hasher: RandomState::new(),
            max_workers_per_party,
        })
    }

    pub fn party(&self, name: impl Hash) -> u64 {
        self.hasher.hash_one(name)
    }

    pub async fn submit(&self, party: u64, task: T) -> Result<R, Overloaded> {
        let (reply, mut answer) = oneshot::channel();
        let started = Arc::new(AtomicBool::new(false));
        self.push(party, Waiting { job: Job { task, reply }, since: Instant::now(), started: started.clone() })?;
        match tokio::time::timeout(MAX_WAIT, &mut answer).await {
            Ok(answer) => answer.map_err(|_| Overloaded),
            Err(_) if started.load(Ordering::Relaxed) => answer.await.map_err(|_| Overloaded),
            Err(_) => Err(Overloaded),
        }
    }

    fn push(&self, id: u64, job: Waiting<T, R>) -> Result<(), Overloaded> {
        let state = &mut *self.state.lock();
        if state.closed || state.waiting >= MAX_WAITING {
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
        self.arrived.notify_one();
        Ok(())
    }

    /// Waits for one job, and adds those already waiting that `fit` with it. It never waits for more.
    /// `None` once the queue is closed and has nothing for this worker.
    pub async fn take(&self, most: usize, fit: impl Fn(&T, &T) -> bool) -> Option<(Vec<Job<T, R>>, Turn<'_, T, R>)> {
        loop {
            let mut arrived = std::pin::pin!(self.arrived.notified());
            arrived.as_mut().enable();
            {
                let mut state = self.state.lock();
                let (jobs, party) = state.take(most, self.max_workers_per_party, &fit);
                if !jobs.is_empty() {
                    return Some((jobs, Turn(self, party)));
                } else if state.closed {
                    return None;
                }
            }
            arrived.await;
        }
    }

    pub fn close(&self) {
        self.state.lock().closed = true;
        self.arrived.notify_waiters();
    }
}

impl<T, R> State<T, R> {
    fn take(&mut self, most: usize, max_workers: usize, fit: impl Fn(&T, &T) -> bool) -> (Vec<Job<T, R>>, u64) {
        let (mut jobs, mut leader, mut passed_over): (Vec<Job<T, R>>, _, _) = (Vec::new(), 0, 0);
        while jobs.len() < most && passed_over < self.turns.len() {
            let Some(id) = self.turns.pop_front() else { break };
            let Some(party) = self.parties.get_mut(&id) else { continue };
            let is_due = |next: &mut Waiting<T, R>| match jobs.first() {
                None => party.workers < max_workers,
                Some(first) => fit(&first.task, &next.job.task),
            };
            passed_over += 1;
            if let Some(next) = party.waiting.pop_front_if(is_due) {
                (passed_over, self.waiting) = (0, self.waiting - 1);
                // Nobody is waiting for the answer of a job that was given up.
                if !next.job.reply.is_closed() {
                    next.started.store(true, Ordering::Relaxed);
                    if jobs.is_empty() {
                        (leader, party.workers) = (id, party.workers + 1);
                    }
                    jobs.push(next.job);
                }
            }
            if !party.waiting.is_empty() {
                self.turns.push_back(id);
            } else if party.workers == 0 {
                self.parties.remove(&id);
            }
        }
        (jobs, leader)
    }
}

impl<T, R> Drop for Turn<'_, T, R> {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        if let Some(party) = state.parties.get_mut(&self.1) {
            party.workers -= 1;
            if party.workers == 0 && party.waiting.is_empty() {
                state.parties.remove(&self.1);
            }
        }
    }
}
