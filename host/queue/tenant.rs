//! One tenant's waiting jobs. It has a line for each of its operations, and those take turns too, so that a slow
//! operation does not hold up the same tenant's others.

use std::collections::VecDeque;

use super::{ConcurrencyLimits, MAX_BACKLOG, MAX_WAITING_PER_TENANT, Overloaded, Waiting, Worker};

pub struct Tenant<W: Worker> {
    /// In the order of their turns. A tenant has few operations under way at once, so these are simply searched.
    lines: VecDeque<Line<W>>,
    pub waiting: usize,
    /// How many workers are serving a batch that began with one of its jobs.
    workers: usize,
}

struct Line<W: Worker> {
    operation: u64,
    jobs: VecDeque<Waiting<W>>,
    workers: usize,
}

impl<W: Worker> Tenant<W> {
    pub fn new() -> Self {
        Self { lines: VecDeque::new(), waiting: 0, workers: 0 }
    }

    pub fn is_idle(&self) -> bool {
        self.lines.is_empty()
    }

    /// Says whether a new worker could start on the job.
    pub fn push(&mut self, operation: u64, job: Waiting<W>, limits: ConcurrencyLimits) -> Result<bool, Overloaded> {
        if self.waiting >= MAX_WAITING_PER_TENANT {
            return Err(Overloaded);
        }
        let at = self.lines.iter().position(|line| line.operation == operation).unwrap_or_else(|| {
            self.lines.push_back(Line { operation, jobs: VecDeque::new(), workers: 0 });
            self.lines.len() - 1
        });
        let line = &mut self.lines[at];
        if line.jobs.front().is_some_and(|oldest| job.since.saturating_duration_since(oldest.since) > MAX_BACKLOG) {
            return Err(Overloaded);
        }
        line.jobs.push_back(job);
        self.waiting += 1;
        Ok(self.workers < limits.per_tenant && line.workers < limits.per_operation)
    }

    /// The next job that may begin a batch, with its operation. Its worker is counted until [`Self::end_batch`].
    pub fn begin_batch(&mut self, limits: ConcurrencyLimits) -> Option<(u64, Waiting<W>)> {
        let has_room = self.workers < limits.per_tenant;
        let job = self.pop(|line, _| has_room && line.workers < limits.per_operation)?;
        let line = self.lines.back_mut()?;
        (self.workers, line.workers) = (self.workers + 1, line.workers + 1);
        Some((line.operation, job))
    }

    /// The next job that may join a batch which has begun.
    pub fn join_batch(&mut self, can_join: impl Fn(&W::Task) -> bool) -> Option<Waiting<W>> {
        let job = self.pop(|_, task| can_join(task))?;
        self.lines.pop_back_if(|line| line.is_idle());
        Some(job)
    }

    pub fn end_batch(&mut self, operation: u64) {
        let Some(at) = self.lines.iter().position(|line| line.operation == operation) else { return };
        self.workers -= 1;
        self.lines[at].workers -= 1;
        if self.lines[at].is_idle() {
            self.lines.remove(at);
        }
    }

    /// Takes the first job of the first line that is due, and sends that line to the back.
    fn pop(&mut self, is_due: impl Fn(&Line<W>, &W::Task) -> bool) -> Option<Waiting<W>> {
        let at =
            self.lines.iter().position(|line| line.jobs.front().is_some_and(|next| is_due(line, &next.job.task)))?;
        let mut line = self.lines.remove(at)?;
        let job = line.jobs.pop_front();
        self.lines.push_back(line);
        self.waiting -= 1;
        job
    }
}

impl<W: Worker> Line<W> {
    fn is_idle(&self) -> bool {
        self.jobs.is_empty() && self.workers == 0
    }
}
