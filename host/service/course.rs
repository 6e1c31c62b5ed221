//! A request's course, from its headers to its answer.

use std::sync::Arc;
use std::time::Duration;

use semver::Version;
use tokio::time::Instant;

use super::catalogue::{Catalogue, Served};
use super::{Head, Service};
use crate::protocol::known_key::{self, NextStep, Verdict};
use crate::protocol::{Code, Digest, Outcome, Problem, Record, RecordKey, ReleaseId, new_key, representation};
use crate::release::{RawBody, RawRequest, Reading};
use crate::store::{Attempt, Attempted, Work};

const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);

pub enum Reply {
    Executed(Outcome),
    Replayed(Outcome),
    /// The key is new, and the application is to run the mutation.
    Ticket {
        ticket: String,
        body: String,
    },
}

/// What became known about a request on its way, for logs and metrics.
#[derive(Default)]
pub struct Trace {
    pub operation: Option<Arc<str>>,
    pub release: Option<Version>,
    pub key_is_known: bool,
}

/// Why one pass over a request gave no reply.
pub(super) enum Halt {
    Problem(Problem),
    /// The catalogue has changed.
    Stale,
    /// Another attempt has the key.
    Busy,
    /// The database rolled the attempt back in favour of another.
    Contended,
    /// The record has come, gone or changed.
    LookAgain,
}

impl<E: Into<Problem>> From<E> for Halt {
    fn from(error: E) -> Self {
        Self::Problem(error.into())
    }
}

/// A request, as one generation of the catalogue sees it.
pub(super) struct Course<'a> {
    pub service: &'a Arc<Service>,
    pub head: &'a Head<'a>,
    pub generation: i64,
    pub served: &'a Served,
    /// A release of the client's major.
    pub client: ReleaseId,
    pub key: RecordKey,
    pub sent: Arc<RawRequest>,
    pub request_hash: Digest,
}

impl Service {
    pub async fn handle(
        self: &Arc<Self>,
        head: &Head<'_>,
        body: &RawBody,
        trace: &mut Trace,
    ) -> Result<Reply, Problem> {
        let deadline = Instant::now() + self.settings.duplicate_wait;
        let (mut pause, mut passes) = (FIRST_PAUSE, 0);
        loop {
            let catalogue = self.catalogue.load_full();
            let halt = match self.pass(&catalogue, head, body, deadline, trace).await {
                Ok(reply) => return Ok(reply),
                Err(halt) => halt,
            };
            passes += 1;
            match (halt, Instant::now() >= deadline) {
                (Halt::Problem(problem), _) => return Err(problem),
                (Halt::Busy, true) => return Err(Problem::in_progress()),
                (_, true) if passes > 3 => return Err(Problem::unavailable("the request kept losing races")),
                (Halt::Stale, _) => _ = self.replace_catalogue(&catalogue).await?,
                (Halt::LookAgain, _) => {}
                (Halt::Busy | Halt::Contended, _) => {
                    tokio::time::sleep(pause.mul_f32(rand::random_range(0.5..1.5))).await;
                    pause = LONGEST_PAUSE.min(pause * 2);
                }
            }
        }
    }

    async fn pass(
        self: &Arc<Self>,
        catalogue: &Catalogue,
        head: &Head<'_>,
        body: &RawBody,
        deadline: Instant,
        trace: &mut Trace,
    ) -> Result<Reply, Halt> {
        let scope = self.authenticate(catalogue, head).await?;
        let major = head.major()?;
        let routed = catalogue.route(head.method, head.path()).and_then(|served| {
            trace.operation = Some(served.operation.name.clone());
            Ok((served, served.operation.lineage.resolve_major(head.method, head.path(), major)?))
        });
        let (served, client) = match routed {
            Ok(routed) => routed,
            // Routes and majors are never withdrawn, so if the catalogue is current, no attempt can have used these.
            Err(_) if self.store.generation().await? != catalogue.generation => return Err(Halt::Stale),
            Err(problem) => return Err(problem.into()),
        };
        let definition = &served.operation.releases[client].release.definition;
        let key = RecordKey { scope, operation: served.operation.name.clone(), key: head.key(definition)? };
        let sent = Arc::new(head.sent(definition, body.clone())?);
        let request_hash = sent.hash(definition.version.major);
        let course =
            Course { service: self, head, generation: catalogue.generation, served, client, key, sent, request_hash };

        if self.recent.note(&course.key)
            && let Some(record) = course.look_up().await?
        {
            return course.known_key(record, trace).await;
        }
        let held = self.in_flight.hold(&course.key, deadline).await.ok_or(Halt::Busy)?;
        if held.has_waited
            && let Some(record) = course.look_up().await?
        {
            drop(held);
            return course.known_key(record, trace).await;
        }
        course.new_key(trace).await
    }

    pub(super) async fn attempt(&self, attempt: Attempt) -> Result<Option<Outcome>, Halt> {
        match self.store.attempt(attempt).await? {
            Attempted::Done(outcome) => Ok(outcome),
            Attempted::Known => Err(Halt::LookAgain),
            Attempted::Busy => Err(Halt::Busy),
            Attempted::Stale => Err(Halt::Stale),
            Attempted::Contended => Err(Halt::Contended),
            Attempted::Failed(cause) => {
                let detail = "The mutation failed and was rolled back. Retry with the same key.";
                Err(Problem::new(Code::EffectFailed, detail).because(cause).into())
            }
        }
    }
}

impl Course<'_> {
    pub fn major(&self) -> u64 {
        self.served.operation.lineage[self.client].version.major
    }

    pub async fn look_up(&self) -> Result<Option<Record>, Halt> {
        let sighting = self.service.store.look_up(&self.key).await?;
        if sighting.generation == self.generation { Ok(sighting.record) } else { Err(Halt::Stale) }
    }

    pub async fn attempt(&self, work: Work) -> Result<Option<Outcome>, Halt> {
        self.service.attempt(Attempt { key: self.key.clone(), generation: self.generation, work }).await
    }

    async fn new_key(&self, trace: &mut Trace) -> Result<Reply, Halt> {
        let major = self.major();
        let plan = move |reading: &mut Reading<'_>| new_key::plan(&reading.operation.lineage, major, reading);
        match self
            .service
            .interpret(self.served, &self.key, &self.sent, plan)
            .await
            .and_then(new_key::Decision::into_result)
        {
            Ok(plan) => {
                trace.release = Some(self.served.operation.lineage[plan.release].version.clone());
                self.execute(plan).await
            }
            Err(refusal) => {
                // A refusal must not race the first attempt, or the client would resubmit under a new key.
                self.attempt(Work::Probe).await?;
                Err(refusal.into())
            }
        }
    }

    async fn known_key(&self, record: Record, trace: &mut Trace) -> Result<Reply, Halt> {
        (trace.key_is_known, trace.release) = (true, record.pin.as_ref().map(|pin| pin.release.clone()));
        let verdict = match known_key::verdict_by_hash(&record, &self.request_hash, &self.service.keyring) {
            Some(verdict) => verdict,
            None => self.judge(record.clone()).await?,
        };
        if let Verdict::NeedsReconciliation(doubt) = &verdict {
            // The client's answer does not depend on the operator's list.
            _ = self.service.store.raise_doubt(&self.key, &doubt.to_string()).await;
        }
        let lineage = &self.served.operation.lineage;
        match known_key::next_step(verdict, record, lineage, self.client)? {
            NextStep::Replay(outcome) => Ok(Reply::Replayed(outcome)),
            NextStep::AwaitProvider { release } => {
                Ok(Reply::Executed(self.render(release, self.service.resume_call(self.key.clone()).await?)?))
            }
        }
    }

    async fn judge(&self, record: Record) -> Result<Verdict, Problem> {
        let (major, keyring) = (self.major(), self.service.keyring.clone());
        let judge = move |reading: &mut Reading<'_>| {
            known_key::judge(&reading.operation.lineage, major, &record, &keyring, reading)
        };
        self.service.interpret(self.served, &self.key, &self.sent, judge).await
    }

    pub fn render(&self, stored_by: ReleaseId, outcome: Outcome) -> Result<Outcome, Problem> {
        representation::render(&self.served.operation.lineage, stored_by, self.client, outcome)
    }
}
