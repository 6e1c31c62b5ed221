//! What a stored record says about a request that carries its key.

use canonhost_mapping::{Fault, escape};
use semver::Version;

use super::{
    Algorithm, CanonicalRequest, Code, Digest, Interpreter, Keyring, Lineage, Outcome, Problem, Progress, Record,
    ReleaseId, representation,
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
}

/// The verdict, if it needs no schema and no plugin. This is what keeps a byte-identical retry replaying whatever
/// has changed since.
pub fn at_sight(record: &Record, request_hash: &Digest, keyring: &Keyring) -> Option<Verdict> {
    if record.progress == Progress::Redacted {
        return Some(Verdict::Redacted);
    }
    match keyring.seal_as(record.hash_key.as_deref(), request_hash.clone()) {
        None => Some(Verdict::NeedsReconciliation(ReconciliationReason::HashKeyMissing)),
        sealed => (sealed == record.request_hash).then_some(Verdict::Same),
    }
}

/// Compares by meaning, once [`at_sight`] has no answer.
pub fn judge<I: Interpreter>(
    lineage: &Lineage,
    major: u64,
    record: &Record,
    keyring: &Keyring,
    interpreter: &mut I,
) -> Result<Verdict, I::Failure> {
    let mut judge = Judge { lineage, major, record, keyring, interpreter };
    let verdict = match (&record.pin, &record.digest) {
        (Some(pin), Some(digest)) => judge.against_pin(&pin.reader, &pin.release, digest)?,
        _ => Verdict::NeedsReconciliation(ReconciliationReason::UnknownProvenance),
    };
    if let Verdict::NeedsReconciliation(_) = verdict {
        // The operator's latest word on a request stands.
        for decision in record.overrides.iter().rev() {
            if let Ok((request, _)) = judge.bring_to(&decision.release, &decision.release)?
                && judge.matches(Digest::of(&request.text), &decision.digest)
            {
                return Ok(if decision.same { Verdict::Same } else { Verdict::KeyReused(Difference::Overridden) });
            }
        }
    }
    Ok(verdict)
}

/// What is left to do for a request that is the recorded one.
pub enum NextStep {
    /// In the client's representation.
    Replay(Outcome),
    AwaitProvider {
        release: ReleaseId,
    },
}

/// Acts on a verdict. `client` is any release of the client's major.
pub fn follow(verdict: Verdict, record: Record, lineage: &Lineage, client: ReleaseId) -> Result<NextStep, Problem> {
    verdict.into_result()?;
    let release = record.pin.and_then(|pin| lineage.find(&pin.release)).unwrap_or(client);
    match record.progress {
        Progress::Settled(outcome) => representation::render(lineage, release, client, outcome).map(NextStep::Replay),
        Progress::Pending => Ok(NextStep::AwaitProvider { release }),
        Progress::Ambiguous | Progress::Redacted => Err(Problem::ambiguous_call()),
    }
}

/// The digest that a release gives a canonical request.
pub fn fingerprint(algorithm: Algorithm, request: &CanonicalRequest) -> Digest {
    algorithm.hash(request.legacy.as_ref().map_or(request.text.as_bytes(), |legacy| &legacy.bytes))
}

struct Judge<'a, I> {
    lineage: &'a Lineage,
    major: u64,
    record: &'a Record,
    keyring: &'a Keyring,
    interpreter: &'a mut I,
}

impl<I: Interpreter> Judge<'_, I> {
    fn matches(&self, digest: Digest, stored: &Digest) -> bool {
        self.keyring.seal_as(self.record.hash_key.as_deref(), digest).as_ref() == Some(stored)
    }

    fn against_pin(&mut self, reader: &Version, release: &Version, digest: &Digest) -> Result<Verdict, I::Failure> {
        let (request, read_by) = match self.bring_to(reader, release)? {
            Ok(brought) => brought,
            Err(verdict) => return Ok(verdict),
        };
        let algorithm = self.lineage.find(release).map(|id| self.lineage[id].algorithm).unwrap_or_default();
        let proves_less = algorithm != Algorithm::Sha256 || request.legacy.is_some();
        let translated = self.lineage[read_by].version != *release;
        Ok(if self.matches(fingerprint(algorithm, &request), digest) {
            uncovered_input(&request)
                .map_or(Verdict::Same, |input| Verdict::NeedsReconciliation(ReconciliationReason::Uncovered(input)))
        } else if proves_less && translated {
            Verdict::NeedsReconciliation(ReconciliationReason::LegacyMismatch)
        } else {
            Verdict::KeyReused(Difference::Digest)
        })
    }

    /// Reads the request and translates it into `release`. Readers are tried for whether they accept it, never
    /// for whether they make it match.
    fn bring_to(
        &mut self,
        first_reader: &Version,
        release: &Version,
    ) -> Result<Result<(CanonicalRequest, ReleaseId), Verdict>, I::Failure> {
        let (lineage, major) = (self.lineage, self.major);
        let Some(release) = lineage.find(release) else {
            return Ok(Err(Verdict::NeedsReconciliation(ReconciliationReason::UnknownProvenance)));
        };
        let first_reader = lineage.find(first_reader).filter(|_| first_reader.major == major);
        let mut readers = Vec::new();
        for reader in [first_reader, lineage.reader(major), lineage.of_major(major).next()].into_iter().flatten() {
            if !readers.contains(&reader) {
                readers.push(reader);
            }
        }
        let mut verdict = Verdict::NeedsReconciliation(ReconciliationReason::Incompatible);
        if !readers.iter().any(|&reader| lineage.is_compatible(&lineage.path(reader, release))) {
            return Ok(Err(verdict));
        }
        for reader in readers {
            match self.interpreter.read(reader)? {
                Ok(request) => return Ok(self.translate(request, reader, release)?.map(|request| (request, reader))),
                Err(refusal) => verdict = Verdict::Unreadable(refusal),
            }
        }
        Ok(Err(verdict))
    }

    fn translate(
        &mut self,
        mut request: CanonicalRequest,
        from: ReleaseId,
        to: ReleaseId,
    ) -> Result<Result<CanonicalRequest, Verdict>, I::Failure> {
        let path = self.lineage.path(from, to);
        if !self.lineage.is_compatible(&path) {
            return Ok(Err(Verdict::NeedsReconciliation(ReconciliationReason::Incompatible)));
        }
        for step in path {
            request = match self.interpreter.step(step, &request)? {
                Ok(equivalent) => equivalent,
                Err(fault) => return Ok(Err(Verdict::KeyReused(Difference::NoEquivalent(fault)))),
            };
        }
        Ok(Ok(request))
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
    /// What the client is told, unless the request is the recorded one.
    pub fn into_result(self) -> Result<(), Problem> {
        let reused = |why: &str| {
            Problem::new(Code::KeyReused, format!("This key belongs to a different request: {why}. Use a new key."))
        };
        Err(match self {
            Self::Same => return Ok(()),
            Self::KeyReused(Difference::Digest) => reused("the digests differ"),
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
