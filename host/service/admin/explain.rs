//! Takes a request through the same decisions as a real one, notes each step, and executes nothing.

use canonhost_mapping::{Fault, json};
use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};

use super::records::{RecordInfo, ShowRecord};
use super::sample::SampleRequest;
use super::{Access, Administration, Command};
use crate::protocol::known_key;
use crate::protocol::{
    CanonicalRequest, Code, Digest, InterpretError, Interpreter, Problem, Progress, ReleaseId, Step, new_key,
};
use crate::release::{PluginError, RawBody, Reading};
use crate::sandbox::Meter;
use crate::service::request::{Fingerprint, FirstAttempt, KnownKey, RoutedRequest};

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
    /// Null where no release describes the route or the version.
    pub major: Option<u64>,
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
    /// Why the step is inexact, if it is.
    #[serde(default)]
    pub inexact: Vec<String>,
}

struct StepRecorder<'a> {
    reading: Reading<'a>,
    steps: Vec<ExplainedStep>,
    digest: Option<Digest>,
}

impl StepRecorder<'_> {
    fn note(&mut self, step: Option<Step>, release: ReleaseId, result: Result<&CanonicalRequest, String>) {
        let lineage = &self.reading.operation.lineage;
        self.digest = result.as_ref().ok().map(|request| known_key::fingerprint(lineage[release].algorithm, request));
        self.steps.push(ExplainedStep {
            from: step.map(|step| lineage[step.source()].version.clone()),
            release: lineage[release].version.clone(),
            canonical: result.as_ref().ok().map(|request| request.text.clone()),
            refusal: result.err(),
            inexact: step.and_then(|step| self.reading.operation.inexactness_notes(step).ok()).unwrap_or_default(),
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
        self.note(Some(step), step.target(), result);
        stepped
    }

    fn step_loosely(
        &mut self,
        step: Step,
        request: &CanonicalRequest,
    ) -> Result<Option<CanonicalRequest>, PluginError> {
        self.reading.step_loosely(step, request)
    }

    fn is_inexact(&self, step: Step) -> Result<bool, PluginError> {
        self.reading.is_inexact(step)
    }
}

/// The steps are worth showing even where the host would not need them.
fn record_steps(
    reading: Reading<'_>,
    decide: impl FnOnce(&mut StepRecorder<'_>),
) -> (Vec<ExplainedStep>, Option<Digest>) {
    let mut recorder = StepRecorder { reading, steps: Vec::new(), digest: None };
    decide(&mut recorder);
    (recorder.steps, recorder.digest)
}

impl Explanation {
    fn new(
        routed: &RoutedRequest<'_>,
        steps: Vec<ExplainedStep>,
        digest: Option<Digest>,
        decided: Result<(&str, String), Problem>,
    ) -> Self {
        let (verdict, detail) = decided.unwrap_or_else(|problem| (problem.code.name(), problem.for_operator().detail));
        Self { major: routed.major(), steps, digest, verdict: verdict.into(), detail }
    }
}

impl Administration {
    async fn explain_new_key(&self, routed: &RoutedRequest<'_>, body: &RawBody) -> Result<Explanation, Problem> {
        let attempt = FirstAttempt::new(routed, body, self.settings.max_depth)?;
        let work = move || {
            let steps = attempt.reading(Meter::default()).map(|(reading, major)| {
                let lineage = &reading.operation.lineage;
                record_steps(reading, |recorder| _ = new_key::plan(lineage, major, recorder))
            });
            (steps.unwrap_or_default(), attempt.fingerprint(&mut Meter::default()), attempt)
        };
        let ((steps, last_digest), fingerprint, attempt) = self.run_plugins(work).await?;
        let record = fingerprint.as_ref().ok().map(|it| attempt.record(routed, it, &self.keyring)).unwrap_or_default();
        let decided = match (fingerprint, &record.pin) {
            (Err(error), _) => Err(error.into()),
            (Ok(Fingerprint::Refused(problem)), _) => Err(problem),
            (_, Some(pin)) if !routed.is_forwarded => {
                Ok(("executed", format!("The key is new, so the effect of {} would run.", pin.release)))
            }
            _ => Ok(("executed", "The key is new, so the service would run the request.".into())),
        };
        Ok(Explanation::new(routed, steps, record.digest.or(last_digest.map(|it| self.keyring.seal(it))), decided))
    }

    async fn explain_known_key(&self, routed: &RoutedRequest<'_>, known: KnownKey<'_>) -> Result<Explanation, Problem> {
        let (by_hash, comparison) = (known.verdict_by_hash()?, known.comparison(self.settings.max_depth)?);
        let (record, keyring) = (known.record.clone(), self.keyring.clone());
        let work = move || {
            let (steps, digest) = match comparison.reading(Meter::default()).filter(|_| comparison.is_by_release()) {
                Some((reading, major)) => {
                    let lineage = &reading.operation.lineage;
                    let (steps, digest) = record_steps(reading, |recorder| {
                        _ = known_key::judge(lineage, major, &record, &keyring, recorder)
                    });
                    (steps, digest.and_then(|digest| keyring.seal_as(record.hash_key.as_deref(), digest)))
                }
                None => (Vec::new(), comparison.plain_digest(&mut Meter::default()).ok().and_then(Result::ok)),
            };
            (steps, digest, comparison.judge(&mut Meter::default()))
        };
        let (steps, digest, judged) = self.run_plugins(work).await?;
        let how = if by_hash.is_some() { "byte for byte the recorded one" } else { "the recorded one" };
        let decide = async {
            by_hash.map_or(judged, Ok)?.into_result()?;
            match &known.record.progress {
                Progress::Settled(outcome) => {
                    let rendering = known.replay(outcome)?;
                    self.run_plugins(move || rendering.run(&mut Meter::default())).await???;
                    Ok(("replayed", format!("The request is {how}.")))
                }
                Progress::Pending => Err(Problem::new(Code::InProgress, "Its call has yet to be answered.")),
                Progress::Ambiguous | Progress::Redacted => Err(Problem::ambiguous_call()),
            }
        };
        Ok(Explanation::new(routed, steps, digest, decide.await))
    }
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
        let Self { record: named, requests: samples } = self;
        if !(1..=2).contains(&samples.len()) {
            return Err(Problem::refused("give one or two requests"));
        }
        let catalog = admin.catalog.current().await?;
        let key = named.key_in(&catalog);
        let record = admin.store.look_up(&key).await?.record;
        let mut requests = Vec::new();
        for sample in samples {
            let sample = sample.complete(admin, &catalog, &named.operation, &key, record.as_ref())?;
            let (head, body) = (sample.head(), &sample.body);
            let routed = RoutedRequest::new(&catalog, &head)?;
            requests.push(match &record {
                Some(record) => {
                    admin.explain_known_key(&routed, KnownKey::new(&routed, body, &key, record, &admin.keyring)).await?
                }
                None => admin.explain_new_key(&routed, body).await?,
            });
        }
        Ok(Explained {
            record: record.map(|record| RecordInfo::new(key, record, &catalog, &admin.keyring)),
            differences: requests.get(1).and_then(|other| differences(&requests[0], other)),
            requests,
        })
    }
}
