//! Carries a decision out, by the kind of effect that its release has.

use std::sync::Arc;
use std::time::Duration;

use canonhost_mapping::media;

use super::context::RequestContext;
use super::decide::Decision;
use super::tickets::{Ticket, TicketSigner};
use crate::delivery::provider::{BodySource, Call, Source};
use crate::protocol::new_key::Plan;
use crate::protocol::{Code, Digest, Keyring, Outcome, Problem, ReleaseId};
use crate::release::{Effect, HttpEffect, RawBody};
use crate::service::dispatcher::Dispatcher;
use crate::service::interruption::{Executed, Interruption, RetryReason, effect_failed};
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
}

pub struct Executor {
    pub store: Arc<Store>,
    pub keyring: Arc<Keyring>,
    pub dispatcher: Arc<Dispatcher>,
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
            Decision::Run(plan) => self.run(request, plan).await,
            Decision::Refuse(refusal) => Err(self.refuse(request, refusal).await),
        }
    }

    /// A refusal must not race a first attempt with the same key, or the client would resubmit under a new one.
    async fn refuse(&self, request: &RequestContext<'_>, refusal: Problem) -> Interruption {
        let releases = &request.served.operation.releases;
        let may_have_tickets =
            releases.iter().any(|it| it.settings.effect == Some(Effect::Application) || it.load_error.is_some());
        let revoke_tickets_for = may_have_tickets.then(|| self.tickets.lifetime.max(MIN_REVOCATION_TIME));
        match request.attempt(&self.store, Work::Probe { revoke_tickets_for }).await {
            Ok(AttemptResult::KeyIsNew) => refusal.into(),
            Ok(other) => Interruption::of(other),
            Err(error) => error.into(),
        }
    }

    async fn run(&self, request: &RequestContext<'_>, plan: Plan) -> Result<Execution, Interruption> {
        let (release, listed) = (plan.release, &request.served.operation.releases[plan.release]);
        let request_hash = self.keyring.seal(request.request_hash.clone());
        let record = NewRecord {
            pin: Some(listed.release.pin(&request.lineage()[plan.reader].version)),
            digest: Some(self.keyring.seal(Digest::of(&plan.request.text))),
            request_hash: Some(request_hash.clone()),
            hash_key: self.keyring.current_id().map(str::to_owned),
            retention_ms: listed.settings.retention_ms(),
        };
        let result = match (&listed.settings.effect, request.served.effects[release].clone()) {
            (_, Some(effect)) => {
                let volatile = serde_json::json!(plan.request.volatile).to_string();
                let work = Work::Sql { record, effect, request: plan.request.text, volatile };
                match request.attempt(&self.store, work).await? {
                    AttemptResult::Settled(outcome) => Executed::Settled(outcome),
                    other => return Err(Interruption::of(other)),
                }
            }
            (Some(Effect::Http(http)), _) => match provider_call(request, &plan, http, request_hash) {
                Ok(call) => self.dispatcher.start(request.key.clone(), request.generation, record, call).await?,
                Err(refusal) => return Err(self.refuse(request, refusal).await),
            },
            (Some(Effect::Application), _) => {
                // `claim` does the waiting for rivals, so one look is enough.
                let found = request.look_up(&self.store).await?;
                return match found.record {
                    Some(_) => Err(RetryReason::RecordChanged.into()),
                    None => Ok(Execution::Ticket(self.tickets.issue(request, &record, &plan, found.at_us)?)),
                };
            }
            _ => return Err(Problem::new(Code::EffectFailed, "This release has no effect for this database.").into()),
        };
        Ok(Execution::Ran { release, result })
    }
}

fn provider_call(
    request: &RequestContext<'_>,
    plan: &Plan,
    http: &HttpEffect,
    request_hash: Digest,
) -> Result<Call, Problem> {
    let listed = &request.served.operation.releases[plan.release];
    let tracing = http.tracing_headers.iter().filter_map(|name| {
        let value = request.head.one(&name.to_ascii_lowercase(), Code::RequestInvalid).ok()??;
        Some((name.clone(), value.to_owned()))
    });
    let document = listed.release.with_volatile(&plan.request)?;
    let source = Source {
        key: &request.key,
        method: listed.release.definition.route.method(),
        document: &document,
        body: document.get("body").map(|_| provider_body(request, plan, http)).transpose()?,
        tracing: tracing.collect(),
        retention_ms: listed.settings.retention_ms(),
        request_hash,
    };
    Call::new(http, source)
}

/// Only JSON has one spelling that every service reads alike, so any other body goes as it was sent where it can.
fn provider_body<'a>(
    request: &'a RequestContext<'_>,
    plan: &Plan,
    http: &'a HttpEffect,
) -> Result<BodySource<'a>, Problem> {
    let (sent_type, is_translated) = (request.raw.media_type.as_str(), plan.release != plan.reader);
    let keeps_type =
        http.media_type.as_deref().is_none_or(|wanted| media::is_form(wanted) && media::is_form(sent_type));
    match (&request.raw.body, &http.media_type) {
        (RawBody::Whole(bytes), _) if !is_translated && keeps_type && !media::is_json(sent_type) => {
            Ok(BodySource::AsSent { media_type: sent_type, bytes })
        }
        (_, Some(media_type)) => Ok(BodySource::Canonical { media_type }),
        (_, None) if !is_translated => Ok(BodySource::Canonical { media_type: sent_type }),
        (_, None) => match request.served.operation.releases[plan.release].release.media_type()? {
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
