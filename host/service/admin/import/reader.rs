//! Reads and checks the lines of an import, one at a time.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{BufRead, BufReader, Read, Seek};
use std::sync::Arc;

use semver::Version;
use tokio::sync::watch;

use super::ImportEvent;
use super::line::Line;
use crate::protocol::{KeySpace, Keyring, Problem, RecordKey};
use crate::service::catalog::Snapshot;
use crate::store::{ImportRow, NewRecord};

/// In `body_text`, one byte of the outcome can take as many as `\u003c` does.
const MAX_ESCAPE_BYTES: u64 = 6;

pub struct Reader {
    pub max_outcome_bytes: usize,
    pub keyring: Arc<Keyring>,
    pub catalog: Arc<Snapshot>,
    pub release: Option<Version>,
}

impl Reader {
    pub fn each_row(&self, mut file: &File, mut visit: impl FnMut(u64, ImportRow) -> bool) -> Result<(), Problem> {
        file.rewind().map_err(Problem::unavailable)?;
        let limit = MAX_ESCAPE_BYTES * self.max_outcome_bytes as u64 + 4096;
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
        let line = Line::parse(text)?;
        let key_space = self.catalog.key_space();
        if key_space == KeySpace::Path {
            return Err("a line has no path, so none can be imported where `key_space` is \"path\"".into());
        }
        let served = match self.catalog.served(&line.operation) {
            Err(_) if key_space == KeySpace::Api && line.operation == KeySpace::SHARED => None,
            served => Some(served.map_err(|problem| problem.detail)?),
        };
        let listed = self.release.as_ref().map(|version| self.catalog.listed(&line.operation, version));
        let listed = listed.transpose().map_err(|problem| problem.detail)?;
        let expected = listed.map(|listed| listed.release.definition.digest.length_bytes());
        let digest = line.digest;
        match (digest.as_ref().map(|digest| digest.as_bytes().len()), expected) {
            (Some(found), Some(expected)) if found != expected => {
                return Err(format!("the digest has {found} bytes, but the release's algorithm gives {expected}"));
            }
            (Some(65..), _) => return Err("the digest has more than 64 bytes".into()),
            _ => {}
        }
        if line.outcome.as_ref().is_some_and(|it| it.body.len() > self.max_outcome_bytes) {
            return Err("the body is over the host's limit for outcomes".into());
        }
        let longest =
            served.into_iter().flat_map(|it| &it.operation.releases).max_by_key(|listed| listed.settings.retention);
        let release = listed.map(|listed| listed.loaded()).transpose().map_err(|error| error.to_string())?;
        let record = NewRecord {
            pin: release
                .filter(|_| digest.is_some())
                .map(|release| release.pin(&release.definition.version, key_space)),
            digest: digest.map(|digest| self.keyring.seal(digest)),
            hash_key: self.keyring.current_id().map(str::to_owned),
            retention_ms: Some(self.catalog.retention_ms(listed.or(longest))),
            ..NewRecord::default()
        };
        Ok(ImportRow {
            key: RecordKey { scope: line.scope, operation: key_space.name_for(&line.operation.into()), key: line.key },
            outcome: line.outcome,
            record,
            created_at_ms: line.created_at_ms,
        })
    }

    /// Counts the lines. Only hashes are kept, so that a million take 32 MB.
    pub fn check(&self, file: &File, progress: &watch::Sender<ImportEvent>) -> Result<u64, Problem> {
        let hashers = [RandomState::new(), RandomState::new()];
        let mut seen = Vec::new();
        self.each_row(file, |number, row| {
            let outcome = row.outcome.as_ref().map(|outcome| (outcome.status, &outcome.headers, &outcome.body));
            let content = hashers[0].hash_one((&row.record.digest, outcome));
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
