//! What a stored record says about a request that carries its key.

use canonhost_mapping::{Fault, escape};
use semver::Version;

use super::{
    Algorithm, CanonicalRequest, Code, Digest, Interpreter, Keyring, Lineage, Pin, Problem, Progress, Record,
    ReleaseId, Step,
};

#[derive(Debug, Clone, PartialEq)]
pub enum Verdict {
    /// The request is the recorded one.
    Same,
    KeyReused(Difference),
    NeedsReconciliation(ReconciliationReason),
    /// No release of the client's major can read the request.
    Unreadable(Problem),
    Redacted,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Difference {
    Digest,
    NoEquivalent(Fault),
    Overridden,
    Route,
    Headers,
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum ReconciliationReason {
    #[error("how it was fingerprinted is unknown")]
    UnknownProvenance,
    #[error("its release cannot be compared with the retry's version")]
    Incompatible,
    #[error("this host lacks the key to its hashes")]
    HashKeyMissing,
    #[error("its digest does not cover {0}")]
    Uncovered(String),
    #[error("its digest cannot judge a translated request")]
    LegacyMismatch,
    #[error("it was read by another release, and the difference may be only one of spelling or of defaults")]
    InexactStep,
    #[error("the release that made it has been replaced")]
    Replaced,
    #[error("the retry may be that very request, which a release on the way to it cannot say")]
    NotCarried,
    #[error("it is in another version, and no mapping can compare the two")]
    OtherVersion,
    #[error("its path is another, and may be only another version or spelling of this one")]
    SimilarPath,
    #[error("only one of the two requests fits a release, and that release takes several requests for one")]
    ReadDifferently,
}

/// Gives the verdict if the record and the hash of the raw request are enough to reach it. No schema or plugin is
/// asked, so a byte-identical retry replays whatever has changed since the first attempt.
pub fn verdict_by_hash(record: &Record, request_hash: &Digest, keyring: &Keyring) -> Option<Verdict> {
    if record.progress == Progress::Redacted {
        return Some(Verdict::Redacted);
    }
    match keyring.seal_as(record.hash_key.as_deref(), request_hash.clone()) {
        None => Some(Verdict::NeedsReconciliation(ReconciliationReason::HashKeyMissing)),
        sealed => (sealed == record.request_hash).then_some(Verdict::Same),
    }
}

/// Compares the retry with the record by their canonical forms. Call it when [`verdict_by_hash`] has no answer.
pub fn judge<I: Interpreter>(
    lineage: &Lineage,
    major: u64,
    record: &Record,
    keyring: &Keyring,
    interpreter: &mut I,
) -> Result<Verdict, I::Failure> {
    let mut judge = Judge { lineage, major, record, keyring, interpreter };
    let verdict = match (&record.pin, &record.digest) {
        (Some(pin), Some(digest)) => judge.against_pin(pin, digest)?,
        _ => Verdict::NeedsReconciliation(ReconciliationReason::UnknownProvenance),
    };
    if let Verdict::NeedsReconciliation(_) = verdict {
        // If an operator has decided about this request more than once, the latest decision counts.
        for decision in record.overrides.iter().rev() {
            if let Converted::Equivalent { request, .. } = judge.convert(&decision.release, &decision.release)?
                && judge.matches(Digest::of(&request.text), &decision.digest)
            {
                return Ok(if decision.same { Verdict::Same } else { Verdict::KeyReused(Difference::Overridden) });
            }
        }
    }
    Ok(verdict)
}

/// The digest that a release gives a canonical request.
pub fn fingerprint(algorithm: Algorithm, request: &CanonicalRequest) -> Digest {
    let text = request.intent.as_ref().unwrap_or(&request.text);
    algorithm.hash(request.legacy.as_ref().map_or(text.as_bytes(), |legacy| &legacy.bytes))
}

struct Judge<'a, I> {
    lineage: &'a Lineage,
    major: u64,
    record: &'a Record,
    keyring: &'a Keyring,
    interpreter: &'a mut I,
}

/// What came of reading a retry and translating it into another release.
enum Converted {
    Equivalent {
        request: CanonicalRequest,
        reader: ReleaseId,
    },
    NoEquivalent {
        fault: Fault,
        reader: ReleaseId,
        /// The request as far as it came, and the steps that it did not take.
        stopped: (CanonicalRequest, Vec<Step>),
    },
    /// The retry cannot be read or cannot be compared, so this verdict stands whatever the record's digest is.
    Decided(Verdict),
}

impl<I: Interpreter> Judge<'_, I> {
    fn matches(&self, digest: Digest, stored: &Digest) -> bool {
        self.keyring.seal_as(self.record.hash_key.as_deref(), digest).as_ref() == Some(stored)
    }

    fn against_pin(&mut self, pin: &Pin, digest: &Digest) -> Result<Verdict, I::Failure> {
        let algorithm = self.lineage.find(&pin.release).map(|id| self.lineage[id].algorithm).unwrap_or_default();
        let (request, reader) = match self.convert(&pin.reader, &pin.release)? {
            Converted::Equivalent { request, reader } => (request, reader),
            Converted::NoEquivalent { fault, reader, stopped } => {
                if self.carry_loosely(stopped)?.is_some_and(|it| self.matches(fingerprint(algorithm, &it), digest)) {
                    return Ok(Verdict::NeedsReconciliation(ReconciliationReason::NotCarried));
                }
                return self.mismatch(pin, reader, Difference::NoEquivalent(fault));
            }
            Converted::Decided(verdict) => return Ok(verdict),
        };
        let is_legacy_digest = algorithm != Algorithm::Sha256 || request.legacy.is_some();
        let is_translated = self.lineage[reader].version != pin.release;
        if self.matches(fingerprint(algorithm, &request), digest) {
            let uncovered = uncovered_input(&request).map(ReconciliationReason::Uncovered);
            Ok(uncovered.map_or(Verdict::Same, Verdict::NeedsReconciliation))
        } else if is_legacy_digest && is_translated {
            Ok(Verdict::NeedsReconciliation(ReconciliationReason::LegacyMismatch))
        } else {
            self.mismatch(pin, reader, Difference::Digest)
        }
    }

    /// A mismatch proves another intent only if the first attempt and the retry were read alike. What counts is
    /// therefore the way between their two readers, and not the way to the release that the record pins.
    fn mismatch(&self, pin: &Pin, reader: ReleaseId, difference: Difference) -> Result<Verdict, I::Failure> {
        // What a faulty release tells apart, its repair may take for one request.
        if self.lineage[reader].replacement.as_ref().is_some_and(|replacement| !replacement.upholds_reading) {
            return Ok(Verdict::NeedsReconciliation(ReconciliationReason::Replaced));
        }
        let first_reader = self.lineage.find(&pin.reader).or_else(|| self.lineage.find(&pin.release));
        for step in self.lineage.path(reader, first_reader.unwrap_or(reader)) {
            if self.interpreter.is_inexact(step)? {
                return Ok(Verdict::NeedsReconciliation(ReconciliationReason::InexactStep));
            }
        }
        Ok(Verdict::KeyReused(difference))
    }

    /// A step may refuse a request for its spelling alone, or for a value that the releases on both sides of it take. Such a
    /// refusal proves nothing if the request is the recorded one in all else.
    fn carry_loosely(
        &mut self,
        (mut request, steps): (CanonicalRequest, Vec<Step>),
    ) -> Result<Option<CanonicalRequest>, I::Failure> {
        for step in steps {
            let Some(next) = self.interpreter.step_loosely(step, &request)? else { return Ok(None) };
            request = next;
        }
        Ok(Some(request))
    }

    /// Reads the request and translates it into `release`. The first reader that accepts the request is used, even if
    /// a later one would make it match, so that a request has only one meaning.
    fn convert(&mut self, first_reader: &Version, release: &Version) -> Result<Converted, I::Failure> {
        let (lineage, major) = (self.lineage, self.major);
        let Some(release) = lineage.find(release) else {
            return Ok(Converted::Decided(Verdict::NeedsReconciliation(ReconciliationReason::UnknownProvenance)));
        };
        let first_reader = lineage.find(first_reader).filter(|_| first_reader.major == major);
        let mut readers = Vec::new();
        for reader in [first_reader, lineage.reader(major), lineage.standing(major).next()].into_iter().flatten() {
            if !readers.contains(&reader) {
                readers.push(reader);
            }
        }
        // A replaced release's map may be wrong, so only the way that made a record leads to it.
        let is_replaced = lineage.is_replaced(release);
        let may_compare = |reader| {
            (!is_replaced || Some(reader) == first_reader) && lineage.is_compatible(&lineage.path(reader, release))
        };
        let reason = if is_replaced { ReconciliationReason::Replaced } else { ReconciliationReason::Incompatible };
        let incomparable = Verdict::NeedsReconciliation(reason);
        let mut verdict = incomparable.clone();
        if !readers.iter().any(|&reader| may_compare(reader)) {
            return Ok(Converted::Decided(verdict));
        }
        for reader in readers {
            match self.interpreter.read(reader) {
                Ok(request) if may_compare(reader) => return self.translate(request, reader, release),
                Ok(_) => return Ok(Converted::Decided(incomparable)),
                Err(error) => verdict = Verdict::Unreadable(error.into_refusal()?),
            }
        }
        Ok(Converted::Decided(verdict))
    }

    fn translate(
        &mut self,
        mut request: CanonicalRequest,
        reader: ReleaseId,
        release: ReleaseId,
    ) -> Result<Converted, I::Failure> {
        let path = self.lineage.path(reader, release);
        for (index, &step) in path.iter().enumerate() {
            request = match self.interpreter.step(step, &request) {
                Ok(equivalent) => equivalent,
                Err(error) => {
                    let stopped = (request, path[index..].to_vec());
                    return Ok(Converted::NoEquivalent { fault: error.into_refusal()?, reader, stopped });
                }
            };
        }
        Ok(Converted::Equivalent { request, reader })
    }
}

/// An input of the request that an earlier system's hash did not depend on.
fn uncovered_input(request: &CanonicalRequest) -> Option<String> {
    let covers = &request.legacy.as_ref()?.covers;
    let mut parts = request.document.as_object()?.iter().filter(|(part, _)| !covers.contains(&format!("/{part}")));
    parts.find_map(|(part, inputs)| match inputs.as_object() {
        Some(inputs) => inputs.keys().map(|name| format!("/{part}/{}", escape(name))).find(|at| !covers.contains(at)),
        None => Some(format!("/{part}")),
    })
}

impl Verdict {
    /// Why, in words that hold nothing of the request.
    pub fn reason(&self) -> &'static str {
        use ReconciliationReason as Reason;
        match self {
            Self::Same => "the same request",
            Self::KeyReused(Difference::Route) => "another route",
            Self::KeyReused(Difference::Headers) => "other headers",
            Self::KeyReused(_) => "another request",
            Self::NeedsReconciliation(Reason::HashKeyMissing) => "a hash key is missing",
            Self::NeedsReconciliation(Reason::Replaced) => "a replaced release",
            Self::NeedsReconciliation(Reason::SimilarPath) => "a similar path",
            Self::NeedsReconciliation(Reason::ReadDifferently) => "only one request fits a release",
            Self::NeedsReconciliation(
                Reason::OtherVersion | Reason::Incompatible | Reason::InexactStep | Reason::NotCarried,
            ) => "another version",
            Self::NeedsReconciliation(_) => "an imported record",
            Self::Unreadable(_) => "an unreadable request",
            Self::Redacted => "a redacted record",
        }
    }

    /// What the client is told, unless the request is the recorded one.
    pub fn into_result(self) -> Result<(), Problem> {
        let reused = |why: &str| {
            Problem::new(Code::KeyReused, format!("This key belongs to a different request: {why}. Use a new key."))
        };
        Err(match self {
            Self::Same => return Ok(()),
            Self::KeyReused(Difference::Digest) => reused("the digests differ"),
            Self::KeyReused(Difference::Route) => reused("that one had another method or path"),
            Self::KeyReused(Difference::Headers) => reused("their headers differ"),
            Self::KeyReused(Difference::Overridden) => reused("an operator compared them"),
            Self::KeyReused(Difference::NoEquivalent(fault)) => {
                reused(&format!("this one has no equivalent in the record's release ({fault})")).at(fault.pointer)
            }
            Self::NeedsReconciliation(reason) => {
                let detail = format!(
                    "This key has a record, but {reason}. Do not use a new key; ask the operator to resolve it."
                );
                let pointer = if let ReconciliationReason::Uncovered(input) = reason { input } else { String::new() };
                Problem::new(Code::NeedsReconciliation, detail).at(pointer)
            }
            Self::Unreadable(problem) => {
                Problem { detail: format!("{} An earlier request with this key stands.", problem.detail), ..problem }
            }
            Self::Redacted => {
                Problem::new(Code::RecordRedacted, "This key was used and its outcome erased. Do not send it again.")
            }
        })
    }
}
