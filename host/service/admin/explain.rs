//! Takes a request through the same decisions as a real one, notes each step, and executes nothing.

use canonhost_mapping::{Fault, json};
use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};

use super::records::{RecordInfo, ShowRecord};
use super::sample::SampleRequest;
use super::{Access, Administration, Command};
use crate::protocol::known_key::{self, NextStep};
use crate::protocol::{
    CanonicalRequest, Code, Digest, InterpretError, Interpreter, Keyring, Problem, Record, RecordKey, ReleaseId, Step,
    new_key,
};
use crate::release::{PluginError, Reading};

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

struct StepRecorder<'a> {
    reading: Reading<'a>,
    steps: Vec<ExplainedStep>,
    digest: Option<Digest>,
}

impl StepRecorder<'_> {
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

impl Interpreter for StepRecorder<'_> {
    type Failure = PluginError;

    fn read(&mut self, release: ReleaseId) -> Result<CanonicalRequest, InterpretError<Problem, PluginError>> {
        let read = self.reading.read(release);
        match &read {
            Ok(request) => self.note(None, release, Ok(request)),
            Err(InterpretError::Refused(problem)) => self.note(None, release, Err(problem.to_string())),
            Err(InterpretError::Failed(_)) => {}
        }
        read
    }

    fn step(
        &mut self,
        step: Step,
        request: &CanonicalRequest,
    ) -> Result<CanonicalRequest, InterpretError<Fault, PluginError>> {
        let stepped = self.reading.step(step, request);
        let result = match &stepped {
            Ok(equivalent) => Ok(equivalent),
            Err(InterpretError::Refused(fault)) => Err(format!("no equivalent: {fault}")),
            Err(InterpretError::Failed(_)) => return stepped,
        };
        self.note(Some(step.source()), step.target(), result);
        stepped
    }

    fn is_inexact(&self, step: Step) -> Result<bool, PluginError> {
        self.reading.is_inexact(step)
    }
}

fn explain(reading: Reading<'_>, client: ReleaseId, record: Option<&Record>, keyring: &Keyring) -> Explanation {
    let (lineage, raw) = (&reading.operation.lineage, reading.request);
    let major = lineage[client].version.major;
    let mut recorder = StepRecorder { reading, steps: Vec::new(), digest: None };
    let mut decide = || -> Result<(&str, String), Problem> {
        let Some(record) = record else {
            let plan = new_key::plan(lineage, major, &mut recorder)?.into_result()?;
            recorder.digest = Some(Digest::of(&plan.request.text));
            return Ok((
                "executed",
                format!("The key is new, so the effect of {} would run.", lineage[plan.release].version),
            ));
        };
        // The steps are worth showing even where the host would not need them.
        let judged = known_key::judge(lineage, major, record, keyring, &mut recorder);
        let by_hash = known_key::verdict_by_hash(record, &raw.hash(major), keyring);
        let how = if by_hash.is_some() {
            "The request is byte for byte the recorded one."
        } else {
            "The request is the recorded one."
        };
        match known_key::next_step(by_hash.map_or(judged, Ok)?, record.clone(), lineage, client)? {
            NextStep::Replay(_) => Ok(("replayed", how.into())),
            NextStep::AwaitProvider { .. } => Err(Problem::new(Code::InProgress, "The provider has yet to answer.")),
        }
    };
    let (verdict, detail) = decide().unwrap_or_else(|problem| (problem.code.name(), problem.for_operator().detail));
    let key_id = record.map_or(keyring.current_id(), |record| record.hash_key.as_deref());
    let digest = recorder.digest.and_then(|digest| keyring.seal_as(key_id, digest));
    Explanation { major, steps: recorder.steps, digest, verdict: verdict.into(), detail }
}

fn differences(one: &Explanation, other: &Explanation) -> Option<Vec<String>> {
    let document = |step: &ExplainedStep| json::parse(step.canonical.as_ref()?.as_bytes()).ok();
    one.steps.iter().rev().find_map(|step| {
        let counterpart = other.steps.iter().filter(|other| other.release == step.release).find_map(document)?;
        Some(json::differences(&document(step)?, &counterpart))
    })
}

impl Command for Explain {
    type Output = Explained;
    const ACCESS: Access = Access::Ask;
    const PATH: &str = "/records/explain";

    async fn run(self, admin: &Administration, _: &str) -> Result<Explained, Problem> {
        let Self { record: key, requests: samples } = self;
        if !(1..=2).contains(&samples.len()) {
            return Err(Problem::refused("give one or two requests"));
        }
        let key = RecordKey::from(key);
        let record = admin.store.look_up(&key).await?.record;
        let catalog = admin.catalog.current().await?;
        let operation = &catalog.served(&key.operation)?.operation;
        let mut requests = Vec::new();
        for sample in samples {
            let (raw, client) = sample.resolve(operation, record.as_ref())?;
            let (record, keyring) = (record.clone(), admin.keyring.clone());
            let explain = move |reading: Reading<'_>| explain(reading, client, record.as_ref(), &keyring);
            requests.push(admin.with_reading(operation.clone(), raw, explain).await?);
        }
        Ok(Explained {
            record: record.map(|record| RecordInfo::new(key, record, &catalog)),
            differences: requests.get(1).and_then(|other| differences(&requests[0], other)),
            requests,
        })
    }
}
