//! The queues that carry requests' work to the database. A reset connection drops its handler, so no transaction
//! runs in a handler's own task.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio_util::task::TaskTracker;

use super::attempt::Answer;
use super::sql::Row;
use super::{Attempt, Dialect, Engine, Result, Settings, StoreError};
use crate::protocol::RecordKey;
use crate::queue::{FairQueue, Job, Staffing, Worker};

pub const LOOK_UPS: Staffing = Staffing { brisk: 1, per_party: 2, total: 2 };
const MAX_LOOK_UP_BATCH: usize = 128;

/// For each effect. One batch at a time is the largest that can be had, and meets no lock of another batch.
const SHARED: Staffing = Staffing { brisk: 1, per_party: 4, total: 4 };
const ONE_WRITER: Staffing = Staffing { brisk: 1, per_party: 1, total: 1 };
const MAX_SHARED_BATCH: usize = 64;

/// A shared transaction that lasts longer than this holds up requests that would be better off alone.
const MAX_SHARED_TIME: Duration = Duration::from_millis(250);
const PAUSE_IN_SHARING: Duration = Duration::from_secs(2);

pub struct Lanes {
    engine: Arc<dyn Engine>,
    alone: Arc<FairQueue<Attempts>>,
    /// Only where any attempts may share a transaction, as on SQLite.
    together: Option<Arc<FairQueue<Attempts>>>,
    look_ups: Arc<FairQueue<LookUps>>,
    tasks: TaskTracker,
}

/// Where the attempts at one effect share transactions on PostgreSQL, for as long as that goes well.
#[derive(Default)]
pub struct SharedLane {
    queue: OnceLock<Arc<FairQueue<Attempts>>>,
    paused_until: Mutex<Option<Instant>>,
}

struct Attempts {
    engine: Arc<dyn Engine>,
    sharing: Sharing,
    tasks: TaskTracker,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Sharing {
    Never,
    InSharedLane,
    Always,
}

struct LookUps(Arc<dyn Engine>);

impl Lanes {
    pub fn new(engine: &Arc<dyn Engine>, dialect: Dialect, settings: &Settings) -> Self {
        let (total, tasks) = (usize::from(settings.connections), TaskTracker::new());
        let alone = match dialect {
            Dialect::Sqlite => ONE_WRITER,
            // Some connections are always left for everyone else.
            Dialect::Postgres => Staffing { brisk: total / 2, per_party: total - total / 4, total },
        };
        Self {
            engine: engine.clone(),
            alone: Attempts::queue(engine, Sharing::Never, alone, &tasks),
            together: (dialect == Dialect::Sqlite)
                .then(|| Attempts::queue(engine, Sharing::Always, ONE_WRITER, &tasks)),
            look_ups: FairQueue::new(LookUps(engine.clone()), LOOK_UPS, tasks.clone()),
            tasks,
        }
    }

    pub async fn attempt(&self, attempt: &Arc<Attempt>, may_share: bool) -> Result<Answer> {
        let queue = match (&self.together, attempt.shared_lane()) {
            (Some(together), _) if may_share => together,
            (None, Some(lane)) if may_share && !lane.is_paused() => {
                lane.queue.get_or_init(|| Attempts::queue(&self.engine, Sharing::InSharedLane, SHARED, &self.tasks))
            }
            _ => &self.alone,
        };
        let party = queue.party((&attempt.key.scope, &attempt.key.operation));
        queue.submit(party, attempt.clone()).await.map_err(StoreError::new)?
    }

    pub async fn look_up(&self, key: RecordKey) -> Result<Row> {
        self.look_ups.submit(self.look_ups.party(&key.scope), key).await.map_err(StoreError::new)?
    }

    pub async fn drain(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }
}

impl SharedLane {
    pub fn pause(&self) {
        *self.paused_until.lock() = Some(Instant::now() + PAUSE_IN_SHARING);
    }

    fn is_paused(&self) -> bool {
        self.paused_until.lock().is_some_and(|until| Instant::now() < until)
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

impl Attempts {
    fn queue(
        engine: &Arc<dyn Engine>,
        sharing: Sharing,
        staffing: Staffing,
        tasks: &TaskTracker,
    ) -> Arc<FairQueue<Self>> {
        FairQueue::new(Self { engine: engine.clone(), sharing, tasks: tasks.clone() }, staffing, tasks.clone())
    }
}

impl Worker for Attempts {
    type Task = Arc<Attempt>;
    type Reply = Result<Answer>;

    fn joins(&self, batch: &[Job<Self>], next: &Arc<Attempt>) -> bool {
        match self.sharing {
            _ if batch.len() >= MAX_SHARED_BATCH => false,
            Sharing::Never => false,
            // Records are inserted at the end, so a duplicate would not see its twin's.
            Sharing::InSharedLane => {
                batch.iter().all(|job| job.task.generation == next.generation && job.task.key != next.key)
            }
            Sharing::Always => true,
        }
    }

    async fn serve(&self, batch: Vec<Job<Self>>) {
        let (first, engine) = (batch[0].task.clone(), self.engine.clone());
        let lane = first.shared_lane().filter(|_| self.sharing == Sharing::InSharedLane);
        if lane.is_some_and(SharedLane::is_paused) {
            return batch.into_iter().for_each(|job| _ = job.reply.send(Ok(Answer::RunAlone)));
        }
        let running = async move {
            let answers = engine.attempt(tasks_of(&batch)).await;
            reply(batch, answers);
        };
        let Some(lane) = lane else { return running.await };
        let mut running = Box::pin(running);
        if tokio::time::timeout(MAX_SHARED_TIME, &mut running).await.is_err() {
            lane.pause();
            self.tasks.spawn(running);
        }
    }
}
