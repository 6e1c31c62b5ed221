//! What a request asks of the database: a look-up, or a first attempt. An attempt is one transaction that makes sure
//! that the key is new, runs the effect, and stores the record.

use std::sync::Arc;
use std::time::Duration;

use semver::Version;

use super::effect::PreparedEffect;
use super::error::{Result, StoreError};
use super::query::{Columns, FromRow, from_json};
use crate::protocol::{Digest, Outcome, PLAIN, Pin, Progress, Record, RecordKey, RequestDetails};

/// All of a record but its key and its outcome. Only an imported one may lack a pin or a hash.
#[derive(Debug, Clone, Default)]
pub struct NewRecord {
    pub pin: Option<Pin>,
    /// In place of a pin, if no release read the request.
    pub plain_canonicalizer: Option<Digest>,
    pub details: Option<RequestDetails>,
    pub digest: Option<Digest>,
    pub request_hash: Option<Digest>,
    pub hash_key: Option<String>,
    /// Absent for a request without a key, whose record is not stored.
    pub retention_ms: Option<i64>,
}

impl NewRecord {
    /// Empty where the provenance is unknown.
    pub fn release(&self) -> String {
        match (&self.pin, &self.plain_canonicalizer) {
            (Some(pin), _) => Pin::filed_under(pin.operation.as_deref(), &pin.release),
            (None, Some(_)) => PLAIN.into(),
            (None, None) => String::new(),
        }
    }

    pub fn canonicalizer(&self) -> Option<&Digest> {
        self.pin.as_ref().map(|pin| &pin.canonicalizer).or(self.plain_canonicalizer.as_ref())
    }

    pub fn details_json(&self) -> Option<String> {
        self.details.as_ref().and_then(|details| serde_json::to_string(details).ok())
    }
}

/// A record that an earlier system made.
pub struct ImportRow {
    pub key: RecordKey,
    /// Its retention counts from the import, so that an old record is not swept the moment it arrives.
    pub record: NewRecord,
    /// Absent if the earlier system failed, and so may or may not have executed the request.
    pub outcome: Option<Outcome>,
    pub created_at_ms: Option<i64>,
}

pub enum Work {
    Sql {
        record: NewRecord,
        effect: Arc<PreparedEffect>,
        request: String,
        volatile: String,
    },
    /// An outcome with no effect.
    Outcome {
        record: NewRecord,
        outcome: Outcome,
    },
    /// A pending record, and a call to a provider that this host may make for the length of the lease.
    Call {
        record: NewRecord,
        call: String,
        lease: Duration,
    },
    /// A pending record that expires, for a request that this host is about to forward.
    Forward {
        record: NewRecord,
    },
    /// Comes before a refusal, and stores no record. It finds out whether an attempt with this key is recorded or in
    /// flight. If none is, it can end the tickets that are out for the key, and remember that for as long as given.
    Probe {
        revoke_tickets_for: Option<Duration>,
    },
}

pub struct Attempt {
    pub key: RecordKey,
    /// Of the catalog that the attempt was planned by.
    pub generation: i64,
    pub work: Work,
}

impl Attempt {
    pub(super) fn effect(&self) -> Option<&PreparedEffect> {
        match &self.work {
            Work::Sql { effect, .. } => Some(effect),
            _ => None,
        }
    }
}

#[derive(Debug, Clone)]
pub enum AttemptResult {
    /// The record and this outcome are committed and durable.
    Settled(Outcome),
    /// The pending record, and any call, are committed and durable.
    Pending { created_at_ms: i64 },
    /// A probe found the key unused.
    KeyIsNew,
    /// The key has a record. Nothing ran.
    KeyIsKnown,
    /// Another attempt holds the key. Nothing ran.
    KeyIsLocked,
    /// The catalog has changed. Nothing ran.
    CatalogIsStale,
    /// The database chose this transaction to lose a conflict. It rolled back, and may be tried again.
    LostConflict,
    /// The effect rolled back, and nothing was stored.
    Failed(String),
}

/// The outcome for a pending or ambiguous record. A key that was freed can be used again, so the record is named by
/// when it was created as well.
pub struct Settlement {
    pub key: RecordKey,
    pub created_at_ms: i64,
    pub request_hash: Option<Digest>,
    pub outcome: Outcome,
    pub retention_ms: i64,
}

/// What an engine says about one member of a batch.
#[derive(Debug, Clone)]
pub(super) enum MemberResult {
    Final(AttemptResult),
    /// The effect rolled back with an error that goes by these names.
    Error {
        names: Vec<String>,
        message: String,
    },
    /// It was not run, or its shared transaction rolled back.
    RunAlone,
    /// Its shared transaction met a lock and rolled back, as the next ones probably would.
    SharingBlocked,
}

/// What the database says about a key at one moment.
#[derive(Debug)]
pub struct LookupResult {
    pub generation: i64,
    /// By the database's clock, in microseconds since 1970.
    pub at_us: i64,
    /// The transaction that wrote the record, where commits wait for a standby.
    pub(super) written_by: Option<i64>,
    pub record: Option<Record>,
}

impl FromRow for LookupResult {
    fn from_row(row: &mut impl Columns) -> Result<Self> {
        Ok(Self {
            generation: row.read()?,
            at_us: row.read()?,
            written_by: row.read()?,
            record: row.read::<Option<String>>()?.map(|state| read_record(&state, row)).transpose()?,
        })
    }
}

fn read_record(state: &str, row: &mut impl Columns) -> Result<Record> {
    let release: String = row.read()?;
    let (reader, canonicalizer) = (row.read::<Option<Version>>()?, row.read::<Option<Digest>>()?);
    let plain_canonicalizer = canonicalizer.clone().filter(|_| release == PLAIN);
    let (operation, release) = release.split_once(' ').map_or((None, &*release), |(name, it)| (Some(name.into()), it));
    let pin = match (reader, canonicalizer, row.read::<Option<i32>>()?) {
        (Some(reader), Some(canonicalizer), Some(response_version)) => Some(Pin {
            operation,
            release: release.parse().map_err(StoreError::damaged)?,
            reader,
            canonicalizer,
            response_version: response_version as u32,
        }),
        _ => None,
    };
    Ok(Record {
        pin,
        plain_canonicalizer,
        digest: row.read()?,
        request_hash: row.read()?,
        hash_key: row.read()?,
        details: read_optional_json(row)?,
        overrides: read_optional_json(row)?,
        imported: row.read()?,
        created_at_ms: row.read()?,
        expires_at_ms: row.read()?,
        progress: match state {
            "settled" => Progress::Settled(Outcome {
                status: row.read::<i16>()? as u16,
                headers: read_optional_json(row)?,
                body: row.read::<Vec<u8>>()?.into(),
            }),
            "pending" => Progress::Pending,
            "ambiguous" => Progress::Ambiguous,
            "redacted" => Progress::Redacted,
            other => return Err(StoreError::damaged(format!("the state {other:?}"))),
        },
    })
}

fn read_optional_json<T: serde::de::DeserializeOwned + Default>(row: &mut impl Columns) -> Result<T> {
    row.read::<Option<String>>()?.map_or_else(|| Ok(T::default()), |text| from_json(&text))
}
