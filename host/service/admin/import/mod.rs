//! Imports an earlier system's records. The whole file is checked before any of it is stored, and the storing can
//! be repeated, so an import that is cut off is finished by running it again.

mod line;
mod reader;

use std::collections::HashSet;
use std::fs::File;
use std::sync::Arc;

use futures_util::future::try_join_all;
use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, watch};

use self::reader::Reader;
use super::Administration;
use crate::protocol::{Outcome, OutcomeCipher, Problem, Progress, Record, RecordKey};
use crate::service::tasks::blocking;
use crate::store::{Audit, ImportRow};

const MAX_BATCH_ROWS: usize = 500;
const MAX_BATCH_BYTES: usize = 4 << 20;
const MAX_LISTED_KEYS: usize = 1_000;

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct ImportReport {
    /// Lines that have been checked.
    pub lines: u64,
    pub imported: u64,
    /// Those of the imported records that held a server error, and so are ambiguous.
    #[serde(default)]
    pub ambiguous: u64,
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

impl Administration {
    /// Runs to its end even if nobody watches.
    pub fn import(
        self: &Arc<Self>,
        file: File,
        release: Option<Version>,
        actor: String,
    ) -> watch::Receiver<ImportEvent> {
        let ((progress, events), admin) = (watch::channel(ImportEvent::Checked(0)), self.clone());
        self.tasks.spawn_untracked(async move {
            let result = admin.run_import(file, release, &actor, &progress).await;
            progress.send_replace(
                result.map_or_else(|problem| ImportEvent::Failed(problem.for_operator().detail), ImportEvent::Done),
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
        let provenance =
            release.as_ref().map_or("of unknown provenance".into(), |release| format!("as release {release}"));
        let reader = Reader {
            max_outcome_bytes: self.settings.store.max_outcome_bytes,
            keyring: self.keyring.clone(),
            catalog: self.catalog.current().await?,
            release,
        };
        let is_gateway = reader.catalog.service().is_some();
        let checking = progress.clone();
        let (lines, reader, file) = blocking(move || (reader.check(&file, &checking), reader, file)).await?;
        let mut report = ImportReport { lines: lines?, ..ImportReport::default() };
        self.store.audit(&Audit::new(actor, "import", format!("{} records {provenance}", report.lines))).await?;

        let (sender, mut batches) = mpsc::channel(2);
        let reading = tokio::task::spawn_blocking(move || {
            let (mut batch, mut bytes) = (Vec::new(), 0);
            let read = reader.each_row(&file, |_, row| {
                bytes += row.outcome.as_ref().map_or(0, |outcome| outcome.body.len());
                batch.push(row);
                let is_full = batch.len() == MAX_BATCH_ROWS || bytes > MAX_BATCH_BYTES;
                bytes = if is_full { 0 } else { bytes };
                !is_full || sender.blocking_send(std::mem::take(&mut batch)).is_ok()
            });
            _ = sender.blocking_send(batch);
            read
        });
        let mut done = 0;
        while let Some(batch) = batches.recv().await.filter(|batch| !batch.is_empty()) {
            done += batch.len() as u64;
            self.import_batch(batch.into(), is_gateway, &mut report).await?;
            progress.send_replace(ImportEvent::Stored { done, lines: report.lines });
        }
        reading.await.map_err(Problem::unavailable)??;
        Ok(report)
    }

    fn encrypted(&self, row: &ImportRow) -> Result<ImportRow, Problem> {
        let cipher = OutcomeCipher { keyring: &self.keyring, key_id: row.record.hash_key.as_deref(), record: &row.key };
        let outcome = row.outcome.as_ref().map(|outcome| cipher.encrypt_imported(outcome)).transpose()?;
        Ok(ImportRow { key: row.key.clone(), record: row.record.clone(), outcome, created_at_ms: row.created_at_ms })
    }

    /// `None` if this host cannot decrypt it.
    fn readable(&self, key: &RecordKey, record: &Record, stored: &Outcome) -> Option<Outcome> {
        let cipher = OutcomeCipher { keyring: &self.keyring, key_id: record.hash_key.as_deref(), record: key };
        if record.has_encrypted_outcome() { cipher.decrypt(stored).ok() } else { Some(stored.clone()) }
    }

    async fn import_batch(
        &self,
        batch: Arc<[ImportRow]>,
        is_gateway: bool,
        report: &mut ImportReport,
    ) -> Result<(), Problem> {
        let stored = match is_gateway {
            true => batch.iter().map(|row| self.encrypted(row)).collect::<Result<_, _>>()?,
            false => batch.clone(),
        };
        let mut inserted: HashSet<_> = self.store.import(stored).await?.into_iter().collect();
        let failed: Vec<_> = batch.iter().filter(|row| row.outcome.is_none()).map(|row| &row.key).collect();
        self.store.list_ambiguous_records(&failed, "the earlier system stored a server error").await?;
        report.imported += inserted.len() as u64;
        let (new, present): (Vec<_>, Vec<_>) = batch.iter().partition(|row| inserted.remove(&row.key));
        report.ambiguous += new.iter().filter(|row| row.outcome.is_none()).count() as u64;
        let found = try_join_all(present.iter().map(|row| self.store.look_up(&row.key))).await?;
        for (row, record) in present.iter().zip(found).filter_map(|(row, found)| Some((row, found.record?))) {
            let same_digest = record.digest == row.record.digest || record.hash_key != row.record.hash_key;
            match &record.progress {
                _ if !record.imported => report.possible_double_executions.push(&row.key),
                Progress::Settled(outcome)
                    if self.readable(&row.key, &record, outcome) != row.outcome || !same_digest =>
                {
                    report.differing.push(&row.key)
                }
                Progress::Ambiguous if row.outcome.is_some() || !same_digest => report.differing.push(&row.key),
                _ => report.unchanged += 1,
            }
        }
        Ok(())
    }
}
