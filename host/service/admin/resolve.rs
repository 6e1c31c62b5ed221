//! An operator settles what the host could not. Only `never-executed` lets anything execute again.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};

use super::records::ShowRecord;
use super::sample::{CompleteSample, SampleRequest};
use super::{Access, Administration, Changed, Command};
use crate::protocol::known_key::{ReconciliationReason, Verdict};
use crate::protocol::{
    Digest, Interpreter, KeySpace, OperatorOverride, Outcome, OutcomeCipher, Problem, Progress, Record, RecordKey,
};
use crate::sandbox::Meter;
use crate::service::catalog::Snapshot;
use crate::service::request::{KnownKey, PLAIN_OVERRIDE, RoutedRequest};
use crate::store::{Audit, Settlement};

/// As the audit log says it. The log is also how the host knows that a key has been freed before.
const NEVER_EXECUTED: &str = "never executed";

/// Settle a record that needs reconciliation.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Resolve {
    pub record: ShowRecord,
    /// As the record showed it. The command is refused if the key has been used again since. It is required for an
    /// ambiguous call whose key has been freed before.
    pub try_id: Option<String>,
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

    async fn run(self, admin: &Administration, actor: &str) -> Result<Changed, Problem> {
        let Self { record: named, try_id, resolution } = self;
        let catalog = admin.catalog.current().await?;
        let key = named.key_in(&catalog);
        let record = admin.existing_record(&key).await?;
        let audit = |what: String| Audit::new(actor, "resolve", format!("{}: {what}", key.describe()));
        let is_ambiguous = record.progress == Progress::Ambiguous;
        match try_id {
            Some(seen) if seen != record.try_id() => {
                let current = record.try_id();
                return Err(Problem::refused(format!(
                    "the key has been used again since try {seen}, and its record is now of try {current}; look at it again"
                )));
            }
            None if is_ambiguous && admin.store.has_audit_entry(&audit(NEVER_EXECUTED.into())).await? => {
                return Err(Problem::refused(
                    "this key has been freed before, so name the try that you checked: `record show` gives it, and \
                     `--try` takes it",
                ));
            }
            _ => {}
        }
        let changed = match resolution {
            Resolution::Release(version) => {
                let release = catalog.listed(&named.operation, &version)?.loaded()?;
                let length = release.definition.digest.length_bytes();
                let fits = |digest: &Digest| record.hash_key.is_some() || digest.as_bytes().len() == length;
                if record.pin.is_some()
                    || record.plain_canonicalizer.is_some()
                    || !record.digest.as_ref().is_some_and(fits)
                {
                    return Err(Problem::refused(format!(
                        "this needs a record with no release, and a digest of {length} bytes"
                    )));
                }
                admin
                    .store
                    .pin(&key, &release.pin(&version, catalog.key_space()), &audit(format!("made by {version}")))
                    .await?
            }
            Resolution::Same(ref sample) | Resolution::Different(ref sample) => {
                let same = matches!(resolution, Resolution::Same(_));
                let sample = sample.complete(admin, &catalog, &named.operation, &key, Some(&record))?;
                let decision = admin.override_for(&catalog, &key, &record, &sample, same).await?;
                let audit = audit(format!(
                    "a request of {} is {}",
                    decision.release,
                    if same { "the same" } else { "different" }
                ));
                admin.store.add_override(&key, &record.overrides, decision, &audit).await?
            }
            Resolution::Outcome { status, headers, body } if is_ambiguous => {
                if body.len() > admin.settings.store.max_outcome_bytes {
                    return Err(Problem::refused("the body is over the host's limit for outcomes"));
                }
                let outcome = Outcome::new(status.into(), headers, body.into()).map_err(Problem::refused)?;
                let is_json = |body: &[u8]| body.is_empty() || canonhost_mapping::json::parse(body).is_ok();
                if !outcome.headers.contains_key("content-type") && !is_json(&outcome.body) {
                    return Err(Problem::refused("the body is not JSON; correct it, or give a Content-Type"));
                }
                let cipher =
                    OutcomeCipher { keyring: &admin.keyring, key_id: record.hash_key.as_deref(), record: &key };
                let outcome = if record.is_forwarded() {
                    cipher.encrypt(status, Some(&outcome))?
                } else if record.imported && record.hash_key.is_some() && catalog.service().is_some() {
                    cipher.encrypt_imported(&outcome)?
                } else {
                    outcome
                };
                let settlement = Settlement {
                    key: key.clone(),
                    created_at_ms: record.created_at_ms,
                    request_hash: record.request_hash.clone(),
                    outcome,
                    retention_ms: catalog.retention_ms(catalog.pinned_release(&key, &record)),
                };
                admin.store.settle_by_hand(settlement, &audit(format!("answered {status}"))).await?
            }
            Resolution::NeverExecuted if is_ambiguous => {
                admin.store.free_ambiguous_key(&key, record.created_at_ms, &audit(NEVER_EXECUTED.into())).await?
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

impl Administration {
    /// An operator's override counts only where the host has no verdict of its own.
    async fn override_for(
        &self,
        catalog: &Snapshot,
        key: &RecordKey,
        record: &Record,
        sample: &CompleteSample,
        same: bool,
    ) -> Result<OperatorOverride, Problem> {
        let (head, record) = (sample.head(), Record { overrides: Vec::new(), ..record.clone() });
        let routed = RoutedRequest::new(catalog, &head)?;
        let known = KnownKey::new(&routed, &sample.body, key, &record, &self.keyring);
        let (by_hash, comparison) = (known.verdict_by_hash()?, known.comparison(self.settings.max_depth)?);
        // In a shared key space a release's digest would not tell two operations apart.
        let is_by_release = comparison.is_by_release() && !routed.is_forwarded && *key.operation != *KeySpace::SHARED;
        let keyring = self.keyring.clone();
        let decide = move || {
            match by_hash.map_or_else(|| comparison.judge(&mut Meter::default()), Ok)? {
                Verdict::NeedsReconciliation(ReconciliationReason::HashKeyMissing) => {
                    return Err(Problem::refused("this host lacks the key to the record's hashes"));
                }
                Verdict::NeedsReconciliation(_) => {}
                Verdict::Same => return Err(Problem::refused("the host already replays this request")),
                verdict => verdict
                    .into_result()
                    .map_err(|problem| Problem::refused(format!("the host has a verdict: {problem}")))?,
            }
            let Some((mut reading, major)) = comparison.reading(Meter::default()).filter(|_| is_by_release) else {
                return Ok(OperatorOverride {
                    release: PLAIN_OVERRIDE,
                    digest: comparison.plain_digest(&mut Meter::default())??,
                    same,
                });
            };
            let lineage = &reading.operation.lineage;
            let reader = lineage
                .reader(major)
                .or(lineage.standing(major).next())
                .or(lineage.of_major(major).next())
                .unwrap_or_default();
            let digest = Digest::of(reading.read(reader)?.text);
            let digest = keyring.seal_as(record.hash_key.as_deref(), digest.clone()).unwrap_or(digest);
            Ok(OperatorOverride { release: lineage[reader].version.clone(), digest, same })
        };
        self.run_plugins(decide).await?
    }
}
