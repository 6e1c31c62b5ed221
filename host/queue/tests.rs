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

    fn can_join(&self, batch: &[Job<Self>], _: &&'static str) -> bool {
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

fn queue(limits: ConcurrencyLimits, batch_size: usize) -> Arc<FairQueue<Gated>> {
    let worker = Gated { gate: Semaphore::new(0), batches: Mutex::default(), batch_size };
    FairQueue::new(worker, limits, TaskTracker::new())
}

#[tokio::test]
async fn a_batch_takes_from_each_tenant_in_turn() {
    let queue = queue(ConcurrencyLimits::unshared(1, 1), 3);
    join_all(
        [(1, "a1"), (1, "a2"), (1, "a3"), (1, "a4"), (2, "b1")]
            .map(|(tenant, task)| queue.submit(queue.owner(tenant, ()), task)),
    )
    .await;
    assert_eq!(*queue.worker.batches.lock(), [vec!["a1", "b1", "a2"], vec!["a3", "a4"]]);
    assert!(queue.state.lock().tenants.is_empty());
}

#[tokio::test]
async fn a_flood_is_refused_past_its_bound_and_leaves_a_worker_for_others() {
    let queue = queue(ConcurrencyLimits { soft: 3, per_operation: 2, per_tenant: 2, hard: 3 }, 1);
    // Without the cooperative budget, every submission is made before any worker runs.
    let flood = tokio::task::unconstrained(join_all(
        (0..=MAX_WAITING_PER_TENANT).map(|_| queue.submit(queue.owner(1, ()), "stuck")),
    ));
    let other = async {
        queue.submit(queue.owner(2, ()), "other").await.unwrap();
        assert_eq!(queue.worker.batches.lock().len(), 3);
        queue.worker.gate.add_permits(1);
    };
    let (answers, ()) = tokio::join!(flood, other);
    assert_eq!(answers.iter().filter(|answer| answer.is_err()).count(), 1);
}

#[tokio::test]
async fn a_tenants_operations_leave_a_worker_for_each_other_and_together_one_for_others() {
    let queue = queue(ConcurrencyLimits { soft: 4, per_operation: 2, per_tenant: 3, hard: 4 }, 1);
    let submit = |tenant: u8, operation: u8, task| queue.submit(queue.owner(tenant, operation), task);
    let first = join_all([(); 3].map(|()| submit(1, 1, "stuck")));
    let others = async {
        submit(1, 2, "own").await.unwrap();
        let more = join_all([2, 3, 4].map(|operation| submit(1, operation, "stuck")));
        let other = async {
            submit(2, 1, "other").await.unwrap();
            assert_eq!(queue.worker.batches.lock().iter().filter(|batch| **batch == ["stuck"]).count(), 3);
            queue.worker.gate.add_permits(1);
        };
        tokio::join!(biased; more, other).0
    };
    let (first, more) = tokio::join!(biased; first, others);
    assert!(first.iter().chain(&more).all(Result::is_ok));
}

fn near_database(queue: &FairQueue<Gated>) {
    queue.state.lock().soft_limit_until = Instant::now() + Duration::from_secs(3600);
}

#[tokio::test]
async fn the_soft_limit_holds_only_while_batches_have_been_fast() {
    for (is_near, expected) in [(true, 1), (false, 3)] {
        let queue = queue(ConcurrencyLimits::unshared(1, 4), 8);
        if is_near {
            near_database(&queue);
        }
        let workers = async { queue.state.lock().workers };
        let (_, workers) =
            tokio::join!(biased; join_all(["a", "b", "c"].map(|task| queue.submit(queue.owner(1, ()), task))), workers);
        assert_eq!(workers, expected);
    }
}

#[tokio::test]
async fn blocked_workers_do_not_count_against_the_soft_limit() {
    let queue = queue(ConcurrencyLimits::unshared(1, 3), 1);
    near_database(&queue);
    let stuck = join_all(["stuck 1", "stuck 2"].map(|task| queue.submit(queue.owner(1, ()), task)));
    let behind = async {
        queue.submit(queue.owner(1, ()), "behind").await.unwrap();
        queue.worker.gate.add_permits(1);
    };
    let (answers, ()) = tokio::join!(biased; stuck, behind);
    assert!(answers.iter().all(Result::is_ok));
    let state = queue.state.lock();
    assert_eq!((state.workers, state.active_workers, state.tenants.len()), (0, 0, 0));
}
