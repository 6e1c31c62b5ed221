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

fn queue(staffing: Staffing, batch_size: usize) -> Arc<FairQueue<Gated>> {
    let worker = Gated { gate: Semaphore::new(0), batches: Mutex::default(), batch_size };
    FairQueue::new(worker, staffing, TaskTracker::new())
}

#[tokio::test]
async fn a_batch_takes_from_each_party_in_turn() {
    let queue = queue(Staffing { brisk: 1, per_party: 1, total: 1 }, 3);
    join_all([(1, "a1"), (1, "a2"), (1, "a3"), (1, "a4"), (2, "b1")].map(|(party, task)| queue.submit(party, task)))
        .await;
    assert_eq!(*queue.worker.batches.lock(), [vec!["a1", "b1", "a2"], vec!["a3", "a4"]]);
    assert!(queue.state.lock().parties.is_empty());
}

#[tokio::test]
async fn a_flood_is_refused_past_its_bound_and_leaves_a_worker_for_others() {
    let queue = queue(Staffing { brisk: 3, per_party: 2, total: 3 }, 1);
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

fn near_database(queue: &FairQueue<Gated>) {
    queue.state.lock().quick_until = Instant::now() + Duration::from_secs(3600);
}

#[tokio::test]
async fn few_workers_start_only_while_batches_have_been_quick() {
    for (is_near, expected) in [(true, 1), (false, 3)] {
        let queue = queue(Staffing { brisk: 1, per_party: 4, total: 4 }, 8);
        if is_near {
            near_database(&queue);
        }
        let workers = async { queue.state.lock().workers };
        let (_, workers) = tokio::join!(biased; join_all(["a", "b", "c"].map(|task| queue.submit(1, task))), workers);
        assert_eq!(workers, expected);
    }
}

#[tokio::test]
async fn batches_that_drag_make_way_until_the_queue_is_fully_staffed() {
    let queue = queue(Staffing { brisk: 1, per_party: 3, total: 3 }, 1);
    near_database(&queue);
    let stuck = join_all(["stuck 1", "stuck 2"].map(|task| queue.submit(1, task)));
    let behind = async {
        queue.submit(1, "behind").await.unwrap();
        queue.worker.gate.add_permits(1);
    };
    let (answers, ()) = tokio::join!(biased; stuck, behind);
    assert!(answers.iter().all(Result::is_ok));
    let state = queue.state.lock();
    assert_eq!((state.workers, state.brisk_workers, state.parties.len()), (0, 0, 0));
}
