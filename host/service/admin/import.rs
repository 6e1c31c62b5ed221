//! Imports an earlier system's records. The whole file is checked before any of it is stored, and the storing can
//! be repeated, so an import that is cut off is finished by running it again.

use std::collections::HashSet;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{BufRead, BufReader, Read, Seek};
use std::sync::Arc;

use futures_util::future::try_join_all;
use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::{mpsc, watch};

use crate::protocol::{Digest, IdempotencyKey, Outcome, Problem, Progress, RecordKey, Scope};
use crate::service::catalogue::{Catalogue, blocking};
use crate::service::{Service, effects};
use crate::store::{Audit, ImportRow, MAX_IMPORT_BATCH};

const MAX_BATCH_BYTES: usize = 4 << 20;
const MAX_LISTED_KEYS: usize = 1_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Line<'a> {
    scope: Scope,
    operation: String,
    key: IdempotencyKey,
    status: i64,
    #[serde(borrow)]
    body: &'a RawValue,
    digest: Option<Digest>,
    #[serde(default)]
    headers: Value,
    /// RFC 3339, or seconds since 1970.
    #[serde(default)]
    created_at: Value,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct ImportReport {
    /// Lines that have been checked.
    pub lines: u64,
    pub imported: u64,
    pub unchanged: u64,
    /// Keys that an earlier import gave another outcome or digest. That one stands.
    pub differing: KeyList,
    /// Keys that this host has itself executed.
    pub possible_double_executions: KeyList,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct KeyList {
    pub count: u64,
    /// The first thousand.
    pub keys: Vec<RecordKey>,
}

impl KeyList {
    fn push(&mut self, key: &RecordKey) {
        self.count += 1;
        self.keys.extend((self.keys.len() < MAX_LISTED_KEYS).then(|| key.clone()));
    }
}

/// One line of the answer to an import.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ImportEvent {
    Checked(u64),
    Stored { done: u64, lines: u64 },
    Done(ImportReport),
    Failed(String),
}

struct Reader {
    service: Arc<Service>,
    catalogue: Arc<Catalogue>,
    release: Option<Version>,
}

impl Reader {
    fn each_row(&self, mut file: &File, mut visit: impl FnMut(u64, ImportRow) -> bool) -> Result<(), Problem> {
        file.rewind().map_err(Problem::unavailable)?;
        let limit = 2 * self.service.settings.store.max_outcome_bytes as u64 + 4096;
        let (mut lines, mut line) = (BufReader::with_capacity(1 << 16, file), String::new());
        for number in 1.. {
            let refuse = |reason: String| Problem::refused(format!("line {number}: {reason}; nothing was imported"));
            line.clear();
            match (&mut lines).take(limit).read_line(&mut line).map_err(|error| refuse(error.to_string()))? as u64 {
                0 => break,
                length if length == limit => return Err(refuse(format!("it is longer than {limit} bytes"))),
                _ => {}
            }
            let text = line.trim_start_matches('\u{feff}').trim();
            if !text.is_empty() && !visit(number, self.row(text).map_err(refuse)?) {
                break;
            }
        }
        Ok(())
    }

    fn row(&self, text: &str) -> Result<ImportRow, String> {
        let line: Line<'_> = serde_json::from_str(text).map_err(|error| error.to_string().replace(" line 1 ", " "))?;
        let operation = &self.catalogue.served(&line.operation).map_err(|problem| problem.detail)?.operation;
        let listed = self.release.as_ref().map(|version| self.catalogue.listed(&line.operation, version));
        let listed = listed.transpose().map_err(|problem| problem.detail)?;
        let expected = listed.map(|listed| listed.release.definition.digest.hash(b"").as_bytes().len());
        let digest = line.digest.filter(|digest| !digest.as_bytes().is_empty());
        match (digest.as_ref().map(|digest| digest.as_bytes().len()), expected) {
            (Some(found), Some(expected)) if found != expected => {
                return Err(format!("the digest has {found} bytes, but the release's algorithm gives {expected}"));
            }
            (Some(65..), _) => return Err("the digest has more than 64 bytes".into()),
            _ => {}
        }
        let body = if line.body.get() == "null" { "" } else { line.body.get() };
        if body.len() > self.service.settings.store.max_outcome_bytes {
            return Err("the body is over the host's limit for outcomes".into());
        }
        let created_at = match &line.created_at {
            Value::Null => None,
            Value::String(time) => Some(time.parse::<jiff::Timestamp>().ok()),
            seconds => Some(
                seconds.as_f64().and_then(|seconds| jiff::Timestamp::from_millisecond((seconds * 1e3) as i64).ok()),
            ),
        };
        let created_at_ms = created_at.map(|time| time.map(jiff::Timestamp::as_millisecond).filter(|time| *time >= 0));
        let longest = operation.releases.iter().map(|listed| listed.terms.retention_ms()).max().unwrap_or_default();
        let keyring = &self.service.keyring;
        Ok(ImportRow {
            key: RecordKey { scope: line.scope, operation: operation.name.clone(), key: line.key },
            outcome: Outcome::new(line.status, Outcome::headers_from(&line.headers)?, body.to_owned().into())?,
            pin: listed
                .filter(|_| digest.is_some())
                .map(|it| effects::pin(&it.release, &it.release.definition.version)),
            digest: digest.map(|digest| keyring.seal(digest)),
            hash_key: keyring.current_id().map(str::to_owned),
            created_at_ms: created_at_ms
                .map(|time| time.ok_or("`created_at` must be like \"2027-01-31T08:00:00Z\", or seconds since 1970"))
                .transpose()?,
            retention_ms: listed.map_or(longest, |listed| listed.terms.retention_ms()),
        })
    }

    /// Counts the lines. Only hashes are kept, so that a million take 32 MB.
    fn check(&self, file: &File, progress: &watch::Sender<ImportEvent>) -> Result<u64, Problem> {
        let hashers = [RandomState::new(), RandomState::new()];
        let mut seen = Vec::new();
        self.each_row(file, |number, row| {
            let content =
                hashers[0].hash_one((&row.digest, row.outcome.status, &row.outcome.headers, &row.outcome.body));
            seen.push((hashers.each_ref().map(|hasher| hasher.hash_one(&row.key)), number, content));
            progress.send_replace(ImportEvent::Checked(number));
            true
        })?;
        seen.sort_unstable();
        match seen.windows(2).find(|pair| pair[0].0 == pair[1].0 && pair[0].2 != pair[1].2) {
            Some([(_, first, _), (_, second, _)]) => Err(Problem::refused(format!(
                "line {second}: line {first} has the same key with another outcome or digest; nothing was imported"
            ))),
            _ => Ok(seen.len() as u64),
        }
    }
}

impl Service {
    /// Runs to its end even if nobody watches.
    pub fn import(
        self: &Arc<Self>,
        file: File,
        release: Option<Version>,
        actor: String,
    ) -> watch::Receiver<ImportEvent> {
        let ((progress, events), service) = (watch::channel(ImportEvent::Checked(0)), self.clone());
        self.runtime.spawn(async move {
            let result = service.run_import(file, release, &actor, &progress).await;
            progress.send_replace(
                result.map_or_else(
                    |problem| ImportEvent::Failed(super::with_cause(problem).to_string()),
                    ImportEvent::Done,
                ),
            );
        });
        events
    }

    async fn run_import(
        self: &Arc<Self>,
        file: File,
        release: Option<Version>,
        actor: &str,
        progress: &watch::Sender<ImportEvent>,
    ) -> Result<ImportReport, Problem> {
        let vouched =
            release.as_ref().map_or("of unknown provenance".into(), |release| format!("as release {release}"));
        let reader = Reader { service: self.clone(), catalogue: self.current_catalogue().await?, release };
        let checking = progress.clone();
        let (lines, reader, file) = blocking(move || (reader.check(&file, &checking), reader, file)).await?;
        let mut report = ImportReport { lines: lines?, ..ImportReport::default() };
        self.store.audit(&Audit::new(actor, "import", format!("{} records {vouched}", report.lines))).await?;

        let (sender, mut batches) = mpsc::channel(2);
        let reading = tokio::task::spawn_blocking(move || {
            let (mut batch, mut bytes) = (Vec::new(), 0);
            let read = reader.each_row(&file, |_, row| {
                bytes += row.outcome.body.len();
                batch.push(row);
                let is_full = batch.len() == MAX_IMPORT_BATCH || bytes > MAX_BATCH_BYTES;
                bytes = if is_full { 0 } else { bytes };
                !is_full || sender.blocking_send(std::mem::take(&mut batch)).is_ok()
            });
            _ = sender.blocking_send(batch);
            read
        });
        let mut done = 0;
        while let Some(batch) = batches.recv().await.filter(|batch| !batch.is_empty()) {
            self.import_batch(&batch, &mut report).await?;
            done += batch.len() as u64;
            progress.send_replace(ImportEvent::Stored { done, lines: report.lines });
        }
        reading.await.map_err(Problem::unavailable)??;
        Ok(report)
    }

    async fn import_batch(&self, batch: &[ImportRow], report: &mut ImportReport) -> Result<(), Problem> {
        let mut inserted: HashSet<_> = self.store.import(batch).await?.into_iter().collect();
        report.imported += inserted.len() as u64;
        let present: Vec<_> = batch.iter().filter(|row| !inserted.remove(&row.key)).collect();
        let sightings = try_join_all(present.iter().map(|row| self.store.look_up(&row.key))).await?;
        for (row, record) in present.iter().zip(sightings).filter_map(|(row, sighting)| Some((row, sighting.record?))) {
            let same_digest = record.digest == row.digest || record.hash_key != row.hash_key;
            match &record.progress {
                _ if !record.imported => report.possible_double_executions.push(&row.key),
                Progress::Settled(outcome) if *outcome != row.outcome || !same_digest => {
                    report.differing.push(&row.key)
                }
                _ => report.unchanged += 1,
            }
        }
        Ok(())
    }
}
