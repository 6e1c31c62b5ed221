//! Takes a request through the same decisions as a real one, notes each step, and executes nothing.

use std::sync::Arc;

use canonhost_mapping::{Fault, json};
use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};

use super::command;
use super::records::{RecordInfo, ShowRecord};
use crate::protocol::{
    CanonicalRequest, Code, Digest, Interpreter, Keyring, Problem, Progress, Record, RecordKey, ReleaseId, Step,
    known_key, new_key, representation,
};
use crate::release::{Operation, PluginError, Reading, Sent, SentBody};
use crate::sandbox::Meter;
use crate::service::catalogue::blocking;
use crate::service::{Head, Service, providers};

/// A request as a client would send it.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct SampleRequest {
    pub body: String,
    /// By default that of the record's first request, or else the route's default.
    pub major: Option<u64>,
    /// The path and query. It is needed only where the route has parameters.
    pub path: Option<String>,
    /// `application/json` by default.
    pub media_type: Option<String>,
    pub headers: Vec<(String, String)>,
}

/// Explain the verdict that a request would get. With two requests, also show where they differ.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Explain {
    pub record: ShowRecord,
    pub requests: Vec<SampleRequest>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Explained {
    pub record: Option<RecordInfo>,
    pub requests: Vec<Explanation>,
    /// Pointers to where two requests differ, in the last release that both reached.
    pub differences: Option<Vec<String>>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Explanation {
    pub major: u64,
    pub steps: Vec<ExplainedStep>,
    /// Of the request in the last release that it reached, as the record would hold it.
    pub digest: Option<Digest>,
    /// `executed`, `replayed`, or a problem's code.
    pub verdict: String,
    pub detail: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ExplainedStep {
    /// Null where `release` read the request as sent.
    pub from: Option<Version>,
    pub release: Version,
    pub canonical: Option<String>,
    pub refusal: Option<String>,
}

impl SampleRequest {
    /// The request, and a release of its major.
    pub(super) fn resolve(&self, operation: &Operation, record: Option<&Record>) -> Result<(Sent, ReleaseId), Problem> {
        let lineage = &operation.lineage;
        let major = self.major.or(record.and_then(|record| Some(record.pin.as_ref()?.reader.major)));
        let candidates =
            (0..lineage.0.len()).filter(|&id| major.is_none_or(|major| lineage[id].version.major == major));
        let client = candidates.min_by_key(|&id| lineage[id].first_activated.unwrap_or(i64::MAX));
        let client = client.ok_or_else(|| Problem::refused(format!("{} has no such major", operation.name)))?;
        let route = &lineage[client].route;
        let target =
            self.path.clone().or_else(|| route.parameters().next().is_none().then(|| route.path())).unwrap_or_default();
        let headers: Vec<_> = self.headers.iter().map(|(name, value)| (name.to_ascii_lowercase(), value)).collect();
        let mut headers: Vec<_> = headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes())).collect();
        if headers.iter().all(|(name, _)| *name != "content-type") {
            headers.push(("content-type", self.media_type.as_deref().unwrap_or("application/json").as_bytes()));
        }
        let head = Head { method: route.method(), target: &target, headers };
        if !route.matches_path(head.path()) {
            return Err(Problem::refused(format!("give a path that matches {}", route.path())));
        }
        Ok((
            head.sent(&operation.releases[client].release.definition, SentBody::Whole(self.body.clone().into()))?,
            client,
        ))
    }
}

struct Noting<'a> {
    reading: Reading<'a>,
    steps: Vec<ExplainedStep>,
    digest: Option<Digest>,
}

impl Noting<'_> {
    fn note(&mut self, from: Option<ReleaseId>, release: ReleaseId, result: Result<&CanonicalRequest, String>) {
        let lineage = &self.reading.operation.lineage;
        self.digest = result.as_ref().ok().map(|request| known_key::fingerprint(lineage[release].algorithm, request));
        self.steps.push(ExplainedStep {
            from: from.map(|from| lineage[from].version.clone()),
            release: lineage[release].version.clone(),
            canonical: result.as_ref().ok().map(|request| request.text.clone()),
            refusal: result.err(),
        });
    }
}

impl Interpreter for Noting<'_> {
    type Failure = PluginError;

    fn read(&mut self, release: ReleaseId) -> Result<Result<CanonicalRequest, Problem>, PluginError> {
        let read = self.reading.read(release)?;
        self.note(None, release, read.as_ref().map_err(ToString::to_string));
        Ok(read)
    }

    fn step(&mut self, step: Step, request: &CanonicalRequest) -> Result<Result<CanonicalRequest, Fault>, PluginError> {
        let (stepped, source) = (self.reading.step(step, request)?, step.child + step.parent - step.target());
        self.note(Some(source), step.target(), stepped.as_ref().map_err(|fault| format!("no equivalent: {fault}")));
        Ok(stepped)
    }
}

fn explain(reading: Reading<'_>, client: ReleaseId, record: Option<&Record>, keyring: &Keyring) -> Explanation {
    let (lineage, sent) = (&reading.operation.lineage, reading.sent);
    let major = lineage[client].version.major;
    let mut noting = Noting { reading, steps: Vec::new(), digest: None };
    let mut decide = || -> Result<(&str, String), Problem> {
        let Some(record) = record else {
            let plan = new_key::plan(lineage, major, &mut noting)??;
            noting.digest = Some(Digest::of(&plan.request.text));
            return Ok((
                "executed",
                format!("The key is new, so the effect of {} would run.", lineage[plan.release].version),
            ));
        };
        // The steps are worth showing even where the host would not need them.
        let judged = known_key::judge(lineage, major, record, keyring, &mut noting);
        let at_sight = known_key::at_sight(record, &sent.hash(major), keyring);
        let how = if at_sight.is_some() {
            "The request is byte for byte the recorded one."
        } else {
            "The request is the recorded one."
        };
        at_sight.map_or(judged, Ok)?.into_result()?;
        let stored_by = record.pin.as_ref().and_then(|pin| lineage.find(&pin.release)).unwrap_or(client);
        match &record.progress {
            Progress::Settled(outcome) => _ = representation::render(lineage, stored_by, client, outcome.clone())?,
            Progress::Pending => return Err(Problem::new(Code::InProgress, "The provider has yet to answer.")),
            Progress::Ambiguous | Progress::Redacted => return Err(providers::ambiguous()),
        }
        Ok(("replayed", how.into()))
    };
    let (verdict, detail) =
        decide().unwrap_or_else(|problem| (problem.code.name(), problem.cause.unwrap_or(problem.detail)));
    let key_id = record.map_or(keyring.current_id(), |record| record.hash_key.as_deref());
    let digest = noting.digest.and_then(|digest| keyring.seal_as(key_id, digest));
    Explanation { major, steps: noting.steps, digest, verdict: verdict.into(), detail }
}

fn differences(one: &Explanation, other: &Explanation) -> Option<Vec<String>> {
    let document = |step: &ExplainedStep| json::parse(step.canonical.as_ref()?.as_bytes()).ok();
    one.steps.iter().rev().find_map(|step| {
        let counterpart = other.steps.iter().filter(|other| other.release == step.release).find_map(document)?;
        Some(json::differences(&document(step)?, &counterpart))
    })
}

impl Service {
    /// Whether a request would be taken if its key were new. It needs no token and no key.
    pub async fn rehearse(&self, head: &Head<'_>, body: bytes::Bytes) -> Result<(), Problem> {
        let operation = self.catalogue.load().route(head.method, head.path())?.operation.clone();
        let client = operation.lineage.resolve_major(head.method, head.path(), head.major()?)?;
        let sent = head.sent(&operation.releases[client].release.definition, SentBody::Whole(body))?;
        let major = operation.lineage[client].version.major;
        let plan = move |mut reading: Reading<'_>| new_key::plan(&reading.operation.lineage, major, &mut reading);
        self.with_reading(operation, sent, plan).await??.map(drop)
    }

    pub(super) async fn with_reading<T: Send + 'static>(
        &self,
        operation: Arc<Operation>,
        sent: Sent,
        work: impl FnOnce(Reading<'_>) -> T + Send + 'static,
    ) -> Result<T, Problem> {
        if sent.size_bytes() > self.settings.max_body_bytes as usize {
            return Err(Problem::new(Code::TooLarge, "the request is over the host's limit for bodies"));
        }
        let (max_depth, _turn) = (self.settings.max_depth.into(), self.administering.lock().await);
        blocking(move || work(Reading { operation: &operation, sent: &sent, max_depth, meter: Meter::default() })).await
    }
}

command!(Explain: Ask "/records/explain" -> Explained, |Explain { record: key, requests: samples }, service, _| {
    if !(1..=2).contains(&samples.len()) {
        return Err(Problem::refused("give one or two requests"));
    }
    let key = RecordKey::from(key);
    let record = service.store.look_up(&key).await?.record;
    let catalogue = service.current_catalogue().await?;
    let operation = &catalogue.served(&key.operation)?.operation;
    let mut requests = Vec::new();
    for sample in samples {
        let (sent, client) = sample.resolve(operation, record.as_ref())?;
        let (record, keyring) = (record.clone(), service.keyring.clone());
        let explain = move |reading: Reading<'_>| explain(reading, client, record.as_ref(), &keyring);
        requests.push(service.with_reading(operation.clone(), sent, explain).await?);
    }
    Ok(Explained {
        record: record.map(|record| RecordInfo::new(key, record, &catalogue)),
        differences: requests.get(1).and_then(|other| differences(&requests[0], other)),
        requests,
    })
});
