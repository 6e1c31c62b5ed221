//! The tasks that carry requests' work to the database. A reset connection drops its handler, so no transaction
//! runs in a handler's own task.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio_util::task::TaskTracker;

use super::attempt::Answer;
use super::sql::Row;
use super::{Attempt, Dialect, Engine, Result, Settings, StoreError};
use crate::protocol::RecordKey;
use crate::queue::{FairQueue, Job};

pub const LOOK_UP_LANES: usize = 2;
const MAX_LOOK_UP_BATCH: usize = 128;

/// One batch can run while the other commits.
const SHARED_LANES: usize = 2;
const MAX_SHARED_BATCH: usize = 64;

/// A shared transaction that lasts longer than this holds up requests that would be better off alone.
const MAX_SHARED_TIME: Duration = Duration::from_millis(250);
const PAUSE_IN_SHARING: Duration = Duration::from_secs(2);

type Attempts = FairQueue<Arc<Attempt>, Result<Answer>>;

pub struct Lanes {
    alone: Arc<Attempts>,
    shared: Arc<Attempts>,
    look_ups: Arc<FairQueue<RecordKey, Result<Row>>>,
    dialect: Dialect,
    tasks: TaskTracker,
}

impl Lanes {
    pub fn start(engine: &Arc<dyn Engine>, dialect: Dialect, settings: &Settings) -> Self {
        let (alone_lanes, shared_lanes) = match dialect {
            Dialect::Sqlite => (1, 1),
            Dialect::Postgres => (usize::from(settings.connections), SHARED_LANES),
        };
        let lanes = Self {
            // Some connections are always left for everyone else.
            alone: FairQueue::new((alone_lanes * 3 / 4).max(1)),
            shared: FairQueue::new(shared_lanes),
            look_ups: FairQueue::new(LOOK_UP_LANES),
            dialect,
            tasks: TaskTracker::new(),
        };
        for _ in 0..alone_lanes {
            lanes.tasks.spawn(run_together(engine.clone(), lanes.alone.clone(), 1));
        }
        for _ in 0..shared_lanes {
            match dialect {
                Dialect::Sqlite => {
                    lanes.tasks.spawn(run_together(engine.clone(), lanes.shared.clone(), MAX_SHARED_BATCH))
                }
                Dialect::Postgres => {
                    lanes.tasks.spawn(run_shared(engine.clone(), lanes.shared.clone(), lanes.tasks.clone()))
                }
            };
        }
        for _ in 0..LOOK_UP_LANES {
            lanes.tasks.spawn(run_look_ups(engine.clone(), lanes.look_ups.clone()));
        }
        lanes
    }

    pub async fn attempt(&self, attempt: Arc<Attempt>, may_share: bool) -> Result<Answer> {
        let shares = may_share && (self.dialect == Dialect::Sqlite || is_sharing(&attempt));
        let queue = if shares { &self.shared } else { &self.alone };
        let party = queue.party((&attempt.key.scope, &attempt.key.operation));
        queue.submit(party, attempt).await.map_err(StoreError::new)?
    }

    pub async fn look_up(&self, key: RecordKey) -> Result<Row> {
        self.look_ups.submit(self.look_ups.party(&key.scope), key).await.map_err(StoreError::new)?
    }

    pub async fn drain(&self) {
        self.close();
        self.tasks.wait().await;
    }

    fn close(&self) {
        self.alone.close();
        self.shared.close();
        self.look_ups.close();
        self.tasks.close();
    }
}

impl Drop for Lanes {
    fn drop(&mut self) {
        self.close();
    }
}

fn is_sharing(attempt: &Attempt) -> bool {
    let is_paused = |until: Option<Instant>| until.is_some_and(|until| Instant::now() < until);
    attempt.program().is_some_and(|program| program.may_share && !is_paused(*program.alone_until.lock()))
}

async fn serve<T: Clone, R, F: Future<Output = Result<Vec<R>>>>(
    jobs: Vec<Job<T, Result<R>>>,
    run: impl FnOnce(Vec<T>) -> F,
) {
    match run(jobs.iter().map(|job| job.task.clone()).collect()).await {
        Ok(answers) => jobs.into_iter().zip(answers).for_each(|(job, answer)| _ = job.reply.send(Ok(answer))),
        Err(error) => jobs.into_iter().for_each(|job| _ = job.reply.send(Err(error.clone()))),
    }
}

async fn run_together(engine: Arc<dyn Engine>, queue: Arc<Attempts>, most: usize) {
    while let Some((jobs, _turn)) = queue.take(most, |_, _| true).await {
        serve(jobs, |batch| engine.attempt(batch)).await;
    }
}

async fn run_look_ups(engine: Arc<dyn Engine>, queue: Arc<FairQueue<RecordKey, Result<Row>>>) {
    while let Some((jobs, _turn)) = queue.take(MAX_LOOK_UP_BATCH, |_, _| true).await {
        serve(jobs, |keys| engine.look_up(keys)).await;
    }
}

async fn run_shared(engine: Arc<dyn Engine>, queue: Arc<Attempts>, tasks: TaskTracker) {
    let is_alike = |one: &Arc<Attempt>, other: &Arc<Attempt>| {
        one.generation == other.generation && one.program().map(Arc::as_ptr) == other.program().map(Arc::as_ptr)
    };
    while let Some((jobs, _turn)) = queue.take(MAX_SHARED_BATCH, is_alike).await {
        let (first, engine) = (jobs[0].task.clone(), engine.clone());
        if !is_sharing(&first) {
            jobs.into_iter().for_each(|job| _ = job.reply.send(Ok(Answer::RunAlone)));
            continue;
        }
        let mut batch = Box::pin(async move { serve(jobs, |batch| engine.attempt(batch)).await });
        if tokio::time::timeout(MAX_SHARED_TIME, &mut batch).await.is_err() {
            pause_sharing(&first);
            tasks.spawn(batch);
        }
    }
}

pub fn pause_sharing(attempt: &Attempt) {
    if let Some(program) = attempt.program() {
        *program.alone_until.lock() = Some(Instant::now() + PAUSE_IN_SHARING);
    }
}
