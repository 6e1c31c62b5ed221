//! Carries a decision out, by the kind of effect that its release has.

use std::sync::Arc;
use std::time::Duration;

use canonhost_mapping::media;

use super::context::RequestContext;
use super::decide::Decision;
use super::tickets::{Ticket, TicketSigner};
use crate::delivery::provider::{BodySource, Call, Source};
use crate::protocol::new_key::Plan;
use crate::protocol::{Code, Outcome, Problem, ReleaseId};
use crate::release::{Effect, HttpEffect, Listed, RawBody};
use crate::service::dispatcher::Dispatcher;
use crate::service::gateway::Forwarder;
use crate::service::interruption::{Executed, Interruption, Relayed, RetryReason, effect_failed};
use crate::store::{AttemptResult, NewRecord, Store, Work};

/// Other hosts may give their tickets a longer life than this one does.
const MIN_REVOCATION_TIME: Duration = Duration::from_secs(600);

pub enum Execution {
    /// In the client's representation.
    Replayed(Outcome),
    /// In the representation of the release that ran.
    Ran {
        release: ReleaseId,
        result: Executed,
    },
    Ticket(Ticket),
    Relayed(Relayed),
}

pub struct Executor {
    pub store: Arc<Store>,
    pub dispatcher: Arc<Dispatcher>,
    pub forwarder: Arc<Forwarder>,
    pub tickets: Arc<TicketSigner>,
}

impl Executor {
    pub async fn execute(&self, request: &RequestContext<'_>, decision: Decision) -> Result<Execution, Interruption> {
        match decision {
            Decision::Replay(outcome) => Ok(Execution::Replayed(outcome)),
            Decision::ResumeCall { release, created_at_ms } => {
                let result = self.dispatcher.resume(request.key.clone(), created_at_ms).await?;
                Ok(Execution::Ran { release, result })
            }
            Decision::ResumeForward(unsettled) => {
                Box::pin(self.resume_forward(request, unsettled)).await.map(Execution::Relayed)
            }
            Decision::Run(plan, record) => self.run(request, plan, record).await,
            Decision::Forward(plan, record) if request.routed.head.is_from_middleware() => {
                self.offer_ticket(request, &record, plan.as_ref()).await
            }
            Decision::Forward(_, record) => self.forward(request, record).await.map(Execution::Relayed),
            Decision::Refuse(refusal) => Err(self.refuse(request, refusal).await),
        }
    }

    /// A refusal must not race a first attempt with the same key, or the client would resubmit under a new one.
    pub(super) async fn refuse(&self, request: &RequestContext<'_>, refusal: Problem) -> Interruption {
        let mut releases = request.routed.operation().into_iter().flat_map(|operation| &operation.releases);
        let may_have_tickets = request.has_key
            && (request.routed.catalog.application().is_some()
                || releases.any(|it| it.settings.effect == Some(Effect::Application) || it.load_error.is_some()));
        let revoke_tickets_for = may_have_tickets.then(|| self.tickets.lifetime.max(MIN_REVOCATION_TIME));
        match request.attempt(&self.store, Work::Probe { revoke_tickets_for }).await {
            Ok(AttemptResult::KeyIsNew) => refusal.into(),
            Ok(other) => Interruption::of(other),
            Err(error) => error.into(),
        }
    }

    /// `claim` has the last word on the key and does the waiting for rivals, so one look is enough. A middleware asks
    /// again if its claim fails, so its first ask can do without even that.
    async fn offer_ticket(
        &self,
        request: &RequestContext<'_>,
        record: &NewRecord,
        plan: Option<&Plan>,
    ) -> Result<Execution, Interruption> {
        let head = request.routed.head;
        let may_guess = head.is_from_middleware() && head.all("canonhost-again").next().is_none();
        let issued_at_us = match self.tickets.recent_database_time().filter(|_| may_guess) {
            Some(at_us) => at_us,
            None => {
                let found = request.look_up(&self.store).await?;
                self.tickets.note_database_time(found.at_us);
                found.record.map_or(Ok(found.at_us), |_| Err(RetryReason::RecordChanged))?
            }
        };
        Ok(Execution::Ticket(self.tickets.issue(request, record, plan, issued_at_us)?))
    }

    async fn run(
        &self,
        request: &RequestContext<'_>,
        plan: Plan,
        record: NewRecord,
    ) -> Result<Execution, Interruption> {
        let (served, release) = (request.routed.described()?.0, plan.release);
        let listed = &served.operation.releases[release];
        let result = match (&listed.settings.effect, served.effects[release].clone()) {
            (_, Some(effect)) => {
                let volatile = serde_json::json!(plan.request.volatile).to_string();
                let work = Work::Sql { record, effect, request: plan.request.text, volatile };
                match request.attempt(&self.store, work).await? {
                    AttemptResult::Settled(outcome) => Executed::Settled(outcome),
                    other => return Err(Interruption::of(other)),
                }
            }
            (Some(Effect::Http(http)), _) => match provider_call(request, listed, &plan, http, &record) {
                Ok(call) if !request.has_key => {
                    // Nothing else would notice a revoked token or a deactivated release.
                    request.look_up(&self.store).await?;
                    self.dispatcher.call_once(&request.key.scope, call).await?
                }
                Ok(call) => self.dispatcher.start(request.key.clone(), request.generation(), record, call).await?,
                Err(refusal) => return Err(self.refuse(request, refusal).await),
            },
            // The application could not fetch the outcome in the client's representation, since there will be no record.
            (Some(Effect::Application), _)
                if !request.has_key && Some(listed.release.definition.version.major) != request.routed.major() =>
            {
                return Err(request.routed.key_missing().into());
            }
            (Some(Effect::Application), _) => return self.offer_ticket(request, &record, Some(&plan)).await,
            _ => return Err(Problem::new(Code::EffectFailed, "This release has no effect for this database.").into()),
        };
        Ok(Execution::Ran { release, result })
    }
}

fn provider_call(
    request: &RequestContext<'_>,
    listed: &Listed,
    plan: &Plan,
    http: &HttpEffect,
    record: &NewRecord,
) -> Result<Call, Problem> {
    let tracing = http.tracing_headers.iter().filter_map(|name| {
        let value = request.routed.head.one(&name.to_ascii_lowercase(), Code::RequestInvalid).ok()??;
        Some((name.clone(), value.to_owned()))
    });
    let document = listed.release.with_volatile(&plan.request)?;
    let source = Source {
        key: &request.key,
        method: listed.release.definition.route.method(),
        document: &document,
        query: listed.release.query_pairs(&document)?,
        body: document.get("body").map(|_| provider_body(request, listed, plan, http)).transpose()?,
        tracing: tracing.collect(),
        retention_ms: listed.settings.retention_ms(),
        request_hash: record.request_hash.clone().unwrap_or_else(|| Vec::new().into()),
    };
    Call::new(http, source)
}

/// Only JSON has one spelling that every service reads alike, so any other body goes as it was sent where it can.
fn provider_body<'a>(
    request: &'a RequestContext<'_>,
    listed: &Listed,
    plan: &Plan,
    http: &'a HttpEffect,
) -> Result<BodySource<'a>, Problem> {
    let sent_type = request.routed.head.one("content-type", Code::MediaTypeUnsupported)?.unwrap_or_default();
    let is_translated = plan.release != plan.reader;
    let keeps_type =
        http.media_type.as_deref().is_none_or(|wanted| media::is_form(wanted) && media::is_form(sent_type));
    match (request.body, &http.media_type) {
        (RawBody::Whole(bytes), _) if !is_translated && keeps_type && !listed.release.reads_as_json(sent_type) => {
            Ok(BodySource::AsSent { media_type: sent_type, bytes })
        }
        (_, Some(media_type)) => Ok(BodySource::Canonical { media_type }),
        (_, None) if !is_translated => Ok(BodySource::Canonical { media_type: sent_type }),
        (_, None) => match listed.release.media_type()? {
            media_type if media::is_json(media_type) || media::is_form(media_type) => {
                Ok(BodySource::Canonical { media_type })
            }
            _ => Err(effect_failed(
                "a translated request cannot be written for a provider that reads neither JSON nor forms; \
                 set [effect.http] `media_type`, or [adapter] new_keys = \"keep\"",
            )),
        },
    }
}
