//! The queues that carry requests' work to the database. A reset connection drops its handler, so no transaction
//! runs in a handler's own task.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio_util::task::TaskTracker;

use super::attempt::Answer;
use super::sql::Row;
use super::{Attempt, Dialect, Engine, Result, Settings, StoreError};
use crate::protocol::RecordKey;
use crate::queue::{FairQueue, Job, Worker};

pub const LOOK_UP_LANES: usize = 2;
const MAX_LOOK_UP_BATCH: usize = 128;

/// One batch can run while the other commits.
const SHARED_LANES: usize = 2;
const MAX_SHARED_BATCH: usize = 64;

/// A shared transaction that lasts longer than this holds up requests that would be better off alone.
const MAX_SHARED_TIME: Duration = Duration::from_millis(250);
const PAUSE_IN_SHARING: Duration = Duration::from_secs(2);

pub struct Lanes {
    alone: Arc<FairQueue<Attempts>>,
    shared: Arc<FairQueue<Attempts>>,
    look_ups: Arc<FairQueue<LookUps>>,
    dialect: Dialect,
    tasks: TaskTracker,
}

struct Attempts {
    engine: Arc<dyn Engine>,
    sharing: Sharing,
    tasks: TaskTracker,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Sharing {
    Never,
    /// Among attempts at one effect, for as long as that goes well.
    WhereAllowed,
    Always,
}

struct LookUps(Arc<dyn Engine>);

impl Lanes {
    pub fn new(engine: &Arc<dyn Engine>, dialect: Dialect, settings: &Settings) -> Self {
        let (alone, shared, sharing) = match dialect {
            Dialect::Sqlite => (1, 1, Sharing::Always),
            Dialect::Postgres => (usize::from(settings.connections), SHARED_LANES, Sharing::WhereAllowed),
        };
        let tasks = TaskTracker::new();
        let attempts = |sharing| Attempts { engine: engine.clone(), sharing, tasks: tasks.clone() };
        Self {
            // Some connections are always left for everyone else.
            alone: FairQueue::new(attempts(Sharing::Never), alone, alone - alone / 4, tasks.clone()),
            shared: FairQueue::new(attempts(sharing), shared, shared, tasks.clone()),
            look_ups: FairQueue::new(LookUps(engine.clone()), LOOK_UP_LANES, LOOK_UP_LANES, tasks.clone()),
            dialect,
            tasks,
        }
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
        self.tasks.close();
        self.tasks.wait().await;
    }
}

fn is_sharing(attempt: &Attempt) -> bool {
    let is_paused = |until: Option<Instant>| until.is_some_and(|until| Instant::now() < until);
    attempt.program().is_some_and(|program| program.may_share && !is_paused(*program.alone_until.lock()))
}

pub fn pause_sharing(attempt: &Attempt) {
    if let Some(program) = attempt.program() {
        *program.alone_until.lock() = Some(Instant::now() + PAUSE_IN_SHARING);
    }
}

fn tasks_of<W: Worker<Task: Clone>>(batch: &[Job<W>]) -> Vec<W::Task> {
    batch.iter().map(|job| job.task.clone()).collect()
}

fn reply<R, W: Worker<Reply = Result<R>>>(batch: Vec<Job<W>>, answers: Result<Vec<R>>) {
    match answers {
        Ok(answers) => batch.into_iter().zip(answers).for_each(|(job, answer)| _ = job.reply.send(Ok(answer))),
        Err(error) => batch.into_iter().for_each(|job| _ = job.reply.send(Err(error.clone()))),
    }
}

impl Worker for LookUps {
    type Task = RecordKey;
    type Reply = Result<Row>;

    fn joins(&self, batch: &[Job<Self>], _: &RecordKey) -> bool {
        batch.len() < MAX_LOOK_UP_BATCH
    }

    async fn serve(&self, batch: Vec<Job<Self>>) {
        let rows = self.0.look_up(tasks_of(&batch)).await;
        reply(batch, rows);
    }
}

impl Worker for Attempts {
    type Task = Arc<Attempt>;
    type Reply = Result<Answer>;

    fn joins(&self, batch: &[Job<Self>], next: &Arc<Attempt>) -> bool {
        let kind = |attempt: &Attempt| (attempt.generation, attempt.program().map(Arc::as_ptr));
        match self.sharing {
            _ if batch.len() >= MAX_SHARED_BATCH => false,
            Sharing::Never => false,
            // Records are inserted at the end, so a duplicate would not see its twin's.
            Sharing::WhereAllowed => {
                kind(&batch[0].task) == kind(next) && batch.iter().all(|job| job.task.key != next.key)
            }
            Sharing::Always => true,
        }
    }

    async fn serve(&self, batch: Vec<Job<Self>>) {
        let (first, engine) = (batch[0].task.clone(), self.engine.clone());
        if self.sharing == Sharing::WhereAllowed && !is_sharing(&first) {
            return batch.into_iter().for_each(|job| _ = job.reply.send(Ok(Answer::RunAlone)));
        }
        let running = async move {
            let answers = engine.attempt(tasks_of(&batch)).await;
            reply(batch, answers);
        };
        if self.sharing != Sharing::WhereAllowed {
            return running.await;
        }
        let mut running = Box::pin(running);
        if tokio::time::timeout(MAX_SHARED_TIME, &mut running).await.is_err() {
            pause_sharing(&first);
            self.tasks.spawn(running);
        }
    }
}
