//! An operator settles what the host could not. Only `never-executed` lets anything execute again.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};

use super::records::ShowRecord;
use super::sample::SampleRequest;
use super::{Access, Changed, Command};
use crate::protocol::known_key::{self, Verdict};
use crate::protocol::{Digest, Interpreter, OperatorOverride, Outcome, Problem, Progress, Record, RecordKey};
use crate::release::{Reading, RevisionSettings};
use crate::service::catalogue::Catalogue;
use crate::service::{Service, effects};
use crate::store::Audit;

/// Settle a record that needs reconciliation.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Resolve {
    pub record: ShowRecord,
    pub resolution: Resolution,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum Resolution {
    /// This release's algorithm made the digest of a record of unknown provenance.
    Release(Version),
    /// This request is the recorded one.
    Same(SampleRequest),
    /// This request is not the recorded one.
    Different(SampleRequest),
    /// An ambiguous call took effect, and this is what its client is to get.
    Outcome {
        status: u16,
        #[serde(default)]
        headers: BTreeMap<String, String>,
        #[serde(default)]
        body: String,
    },
    /// An ambiguous call never took effect, so its key is new again.
    NeverExecuted,
}

impl Command for Resolve {
    type Output = Changed;
    const ACCESS: Access = Access::Change;
    const PATH: &str = "/records/resolve";

    async fn run(self, service: &Service, actor: &str) -> Result<Changed, Problem> {
        let Self { record: key, resolution } = self;
        let key = RecordKey::from(key);
        let record = service.existing_record(&key).await?;
        let catalogue = service.current_catalogue().await?;
        let audit = |what: String| Audit::new(actor, "resolve", format!("{}: {what}", key.describe()));
        let is_ambiguous = record.progress == Progress::Ambiguous;
        let changed = match resolution {
            Resolution::Release(version) => {
                let release = &catalogue.listed(&key.operation, &version)?.release;
                let length = release.definition.digest.length_bytes();
                let fits = |digest: &Digest| record.hash_key.is_some() || digest.as_bytes().len() == length;
                if record.pin.is_some() || !record.digest.as_ref().is_some_and(fits) {
                    return Err(Problem::refused(format!(
                        "this needs a record with no release, and a digest of {length} bytes"
                    )));
                }
                service.store.pin(&key, &effects::pin(release, &version), &audit(format!("made by {version}"))).await?
            }
            Resolution::Same(ref sample) | Resolution::Different(ref sample) => {
                let same = matches!(resolution, Resolution::Same(_));
                let vouch = service.vouch_for(&catalogue, &key, &record, sample, same).await?;
                let audit =
                    audit(format!("a request of {} is {}", vouch.release, if same { "the same" } else { "different" }));
                service.store.vouch(&key, &record.overrides, vouch, &audit).await?
            }
            Resolution::Outcome { status, headers, body } if is_ambiguous => {
                if body.len() > service.settings.store.max_outcome_bytes {
                    return Err(Problem::refused("the body is over the host's limit for outcomes"));
                }
                let outcome = Outcome::new(status.into(), headers, body.into()).map_err(Problem::refused)?;
                let is_json = |body: &[u8]| body.is_empty() || canonhost_mapping::json::parse(body).is_ok();
                if !outcome.headers.contains_key("content-type") && !is_json(&outcome.body) {
                    return Err(Problem::refused("the body is not JSON; correct it, or give a Content-Type"));
                }
                let listed = record.pin.as_ref().and_then(|pin| catalogue.listed(&key.operation, &pin.release).ok());
                let retention_ms = listed
                    .map_or(RevisionSettings::default_retention().as_millis() as i64, |it| it.settings.retention_ms());
                let (hash, audit) =
                    (record.request_hash.unwrap_or(Vec::new().into()), audit(format!("answered {status}")));
                service.store.settle(&key, &hash, &outcome, retention_ms, Some(&audit)).await?
            }
            Resolution::NeverExecuted if is_ambiguous => {
                service.store.free_key(&key, &audit("never executed".into())).await?
            }
            _ => {
                return Err(Problem::refused(format!(
                    "only an ambiguous call can be settled so, and this record is {}",
                    record.progress.name()
                )));
            }
        };
        changed
            .then_some(Changed { changed })
            .ok_or_else(|| Problem::refused("the record has just changed; look at it again"))
    }
}

impl Service {
    /// An operator's word counts only where the host has no verdict of its own.
    async fn vouch_for(
        &self,
        catalogue: &Catalogue,
        key: &RecordKey,
        record: &Record,
        sample: &SampleRequest,
        same: bool,
    ) -> Result<OperatorOverride, Problem> {
        let operation = &catalogue.served(&key.operation)?.operation;
        let (sent, client) = sample.resolve(operation, Some(record))?;
        let (record, keyring) = (Record { overrides: Vec::new(), ..record.clone() }, self.keyring.clone());
        let vouch = move |mut reading: Reading<'_>| {
            let lineage = &reading.operation.lineage;
            let major = lineage[client].version.major;
            let at_sight = known_key::verdict_by_hash(&record, &reading.request.hash(major), &keyring);
            match at_sight.map_or_else(|| known_key::judge(lineage, major, &record, &keyring, &mut reading), Ok)? {
                Verdict::NeedsReconciliation(_) => {}
                Verdict::Same => return Err(Problem::refused("the host already replays this request")),
                verdict => verdict
                    .into_result()
                    .map_err(|problem| Problem::refused(format!("the host has a verdict: {problem}")))?,
            }
            let reader = lineage.reader(major).or(lineage.of_major(major).next()).unwrap_or(client);
            let digest = keyring.seal_as(record.hash_key.as_deref(), Digest::of(reading.read(reader)?.text));
            let digest = digest.ok_or_else(|| Problem::refused("this host lacks the key to the record's hashes"))?;
            Ok(OperatorOverride { release: lineage[reader].version.clone(), digest, same })
        };
        self.with_reading(operation.clone(), sent, vouch).await?
    }
}
