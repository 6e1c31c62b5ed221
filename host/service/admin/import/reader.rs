//! Reads and checks the lines of an import, one at a time.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{BufRead, BufReader, Read, Seek};
use std::sync::Arc;

use jiff::Timestamp;
use semver::Version;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::watch;

use super::ImportEvent;
use crate::protocol::{Digest, IdempotencyKey, Outcome, Problem, RecordKey, Scope};
use crate::service::catalog::Snapshot;
use crate::service::{Service, effects};
use crate::store::ImportRow;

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

pub struct Reader {
    pub service: Arc<Service>,
    pub catalog: Arc<Snapshot>,
    pub release: Option<Version>,
}

impl Reader {
    pub fn each_row(&self, mut file: &File, mut visit: impl FnMut(u64, ImportRow) -> bool) -> Result<(), Problem> {
        file.rewind().map_err(Problem::unavailable)?;
        let limit = 2 * self.admin.settings.store.max_outcome_bytes as u64 + 4096;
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
        let operation = &self.catalog.served(&line.operation).map_err(|problem| problem.detail)?.operation;
        let listed = self.release.as_ref().map(|version| self.catalog.listed(&line.operation, version));
        let listed = listed.transpose().map_err(|problem| problem.detail)?;
        let expected = listed.map(|listed| listed.release.definition.digest.length_bytes());
        let digest = line.digest.filter(|digest| !digest.as_bytes().is_empty());
        match (digest.as_ref().map(|digest| digest.as_bytes().len()), expected) {
            (Some(found), Some(expected)) if found != expected => {
                return Err(format!("the digest has {found} bytes, but the release's algorithm gives {expected}"));
            }
            (Some(65..), _) => return Err("the digest has more than 64 bytes".into()),
            _ => {}
        }
        let body = if line.body.get() == "null" { "" } else { line.body.get() };
        if body.len() > self.admin.settings.store.max_outcome_bytes {
            return Err("the body is over the host's limit for outcomes".into());
        }
        let longest = operation.releases.iter().map(|listed| listed.settings.retention_ms()).max().unwrap_or_default();
        let keyring = &self.admin.keyring;
        Ok(ImportRow {
            key: RecordKey { scope: line.scope, operation: operation.name.clone(), key: line.key },
            outcome: Outcome::new(line.status, Outcome::headers_from(&line.headers)?, body.to_owned().into())?,
            pin: listed
                .filter(|_| digest.is_some())
                .map(|it| effects::pin(&it.release, &it.release.definition.version)),
            digest: digest.map(|digest| keyring.seal(digest)),
            hash_key: keyring.current_id().map(str::to_owned),
            created_at_ms: (!line.created_at.is_null()).then(|| milliseconds(&line.created_at)).transpose()?,
            retention_ms: listed.map_or(longest, |listed| listed.settings.retention_ms()),
        })
    }

    /// Counts the lines. Only hashes are kept, so that a million take 32 MB.
    pub fn check(&self, file: &File, progress: &watch::Sender<ImportEvent>) -> Result<u64, Problem> {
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

fn milliseconds(created_at: &Value) -> Result<i64, &'static str> {
    let time = match created_at {
        Value::String(time) => time.parse().ok(),
        seconds => seconds.as_f64().and_then(|seconds| Timestamp::from_millisecond((seconds * 1e3) as i64).ok()),
    };
    let usage = "`created_at` must be like \"2027-01-31T08:00:00Z\", or seconds since 1970";
    time.map(Timestamp::as_millisecond).filter(|time| *time >= 0).ok_or(usage)
}
