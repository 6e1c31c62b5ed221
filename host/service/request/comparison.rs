//! Compares a request with the record that has its key, by whatever fingerprinted that record.

use std::borrow::Cow;
use std::sync::Arc;

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use semver::Version;

use super::details::Sealer;
use super::{Rendering, RoutedRequest};
use crate::protocol::details::{Leeway, judge_mismatch};
use crate::protocol::known_key::{self, Difference, ReconciliationReason, Verdict};
use crate::protocol::representation::Conversion;
use crate::protocol::{
    Digest, InterpretError, Interpreter, Keyring, Outcome, OutcomeCipher, Problem, Record, RecordKey, ReleaseId,
    RequestDetails, Route,
};
use crate::release::{Listed, Operation, PluginError, RawBody, RawRequest, Reading, plain};
use crate::sandbox::{Meter, Plugin};

/// Stands for the release in an operator's decision about a request that was fingerprinted plainly.
pub const PLAIN_OVERRIDE: Version = Version::new(0, 0, 0);

/// A request beside the record that has its key.
pub struct KnownKey<'a> {
    /// Owned if it is not on the operation that it was routed to.
    request: Cow<'a, RoutedRequest<'a>>,
    body: &'a RawBody,
    key: &'a RecordKey,
    pub record: &'a Record,
    keyring: &'a Arc<Keyring>,
}

/// Owns all that plugins need, so that they can run on any thread.
pub struct Comparison {
    record: Record,
    keyring: Arc<Keyring>,
    /// The retry's operation and major, with the retry as their releases read it.
    described: Option<(Arc<Operation>, u64, RawRequest)>,
    /// Whether that operation is the record's too.
    is_same_operation: bool,
    under_api: Option<UnderApi>,
    is_forwarded: bool,
    max_depth: usize,
}

/// What a comparison has only if the API has an api.toml.
struct UnderApi {
    plain: Arc<Plugin>,
    /// With the headers that the record was fingerprinted with.
    whole: RawRequest,
    version: Option<String>,
    retry: RequestDetails,
    /// Set if the two differ in a header that the record's release does not read.
    header_verdict: Option<Verdict>,
    /// The release that read the recorded request.
    first_reader: Option<Listed>,
    may_share_operation: bool,
}

impl<'a> KnownKey<'a> {
    pub fn new(
        request: &'a RoutedRequest<'a>,
        body: &'a RawBody,
        key: &'a RecordKey,
        record: &'a Record,
        keyring: &'a Arc<Keyring>,
    ) -> Self {
        let request = request.as_recorded(record).map_or(Cow::Borrowed(request), Cow::Owned);
        Self { request, body, key, record, keyring }
    }

    fn sealer(&self) -> Sealer<'a> {
        Sealer { keyring: self.keyring, key_id: self.record.hash_key.as_deref() }
    }

    /// The operation of the record's release.
    fn record_operation(&self) -> Option<&'a Arc<Operation>> {
        let name = self.record.pin.as_ref().and_then(|pin| pin.operation.as_ref()).unwrap_or(&self.key.operation);
        self.request.catalog.operations.get(name).map(|served| &served.operation)
    }

    fn is_same_operation(&self) -> bool {
        self.record_operation().zip(self.request.operation()).is_some_and(|(one, other)| one.name == other.name)
    }

    /// A release of the retry's major. A service's major may have been described since the record was made, but a
    /// request that names the recorded version at the recorded path is in the recorded major.
    fn client(&self) -> Option<ReleaseId> {
        let recorded =
            self.record.details.as_ref().filter(|it| self.record.pin.is_some() && it.major != self.request.major());
        match recorded.filter(|recorded| recorded.has_same_address(&self.request.details(Vec::new(), self.sealer()))) {
            Some(recorded) if self.is_same_operation() => {
                self.request.operation()?.lineage.of_major(recorded.major?).last()
            }
            _ => self.request.client,
        }
    }

    /// The verdict, if the request's very bytes are enough to reach it.
    pub fn verdict_by_hash(&self) -> Result<Option<Verdict>, Problem> {
        let request = &self.request;
        let hash = match (&self.record.details, request.leading_release()) {
            (Some(details), _) => {
                request.whole(&details.headers, self.body)?.hash_in_version(request.version.as_deref())
            }
            (None, Some(listed)) => {
                let definition = &listed.release.definition;
                request.for_major(definition, self.body)?.hash(definition.version.major)
            }
            (None, None) => Digest::from(Vec::new()),
        };
        Ok(known_key::verdict_by_hash(self.record, &hash, self.keyring))
    }

    /// For when [`Self::verdict_by_hash`] has no answer.
    pub fn comparison(&self, max_depth: usize) -> Result<Comparison, Problem> {
        let request = &self.request;
        let described = request.operation().zip(self.client()).map(|(operation, client)| {
            let definition = &operation.releases[client].release.definition;
            Ok::<_, Problem>((operation.clone(), definition.version.major, request.for_major(definition, self.body)?))
        });
        let under_api = request.catalog.api.as_ref().map(|api| self.under_api(api.plain.clone()));
        Ok(Comparison {
            record: self.record.clone(),
            keyring: self.keyring.clone(),
            described: described.transpose()?,
            is_same_operation: self.is_same_operation(),
            under_api: under_api.transpose()?,
            is_forwarded: request.is_forwarded || self.record.is_forwarded(),
            max_depth: request.max_depth(max_depth),
        })
    }

    fn under_api(&self, plain: Arc<Plugin>) -> Result<UnderApi, Problem> {
        let (request, recorded) = (&self.request, self.record.details.as_ref());
        let names = recorded.map_or_else(|| request.header_names(), |details| details.headers.clone());
        let first_reader =
            self.record_operation().zip(self.record.pin.as_ref()).and_then(|(it, pin)| it.get(&pin.reader));
        let header_verdict = recorded.zip(first_reader).and_then(|(recorded, reader)| {
            let reader = &reader.release.definition;
            let is_moved = |own: &Listed| {
                own.release.definition.headers.iter().any(|it| names.contains(it) && !reader.headers.contains(it))
            };
            (recorded.other_headers != request.other_headers(&names, reader, self.sealer())).then(|| {
                match request.leading_release().is_some_and(is_moved) {
                    true => Verdict::NeedsReconciliation(ReconciliationReason::OtherVersion),
                    false => Verdict::KeyReused(Difference::Headers),
                }
            })
        });
        Ok(UnderApi {
            plain,
            whole: request.whole(&names, self.body)?,
            version: request.version.clone(),
            retry: request.details(Vec::new(), self.sealer()),
            header_verdict,
            first_reader: first_reader.cloned(),
            may_share_operation: recorded.is_some_and(|recorded| self.may_be_on_other_route(recorded)),
        })
    }

    /// Whether a request that had no operation may have been this one, on another route that its operation has now.
    fn may_be_on_other_route(&self, recorded: &RequestDetails) -> bool {
        let (method, path) = (self.request.head.method, self.request.head.path());
        let Some(lineage) = self.request.operation().map(|it| &it.lineage).filter(|_| recorded.operation.is_none())
        else {
            return false;
        };
        let (own, others): (Vec<_>, Vec<_>) = lineage
            .0
            .iter()
            .map(|node| &node.route)
            .partition(|route| route.method() == method && route.matches_path(path));
        let captures: Vec<_> = own.iter().flat_map(|own| own.captures(path)).collect();
        let value = |name: &str| captures.iter().find(|(known, _)| *known == name).map(|(_, value)| value);
        let fill = |route: &Route| {
            route.fill(|name| value(name).map_or("{}".into(), |it| percent_encode(it, NON_ALPHANUMERIC).to_string()))
        };
        others.into_iter().any(|route| {
            let filled = fill(route);
            // The record has only a hash of its path, so a parameter that this request lacks could have been anything.
            filled.contains('{') || self.sealer().unversioned_path(route.method(), &filled) == recorded.unversioned_path
        })
    }

    /// The record's release, if it is one of the operation that the request was routed to.
    pub fn release(&self) -> Option<ReleaseId> {
        self.record_release().filter(|_| matches!(self.request, Cow::Borrowed(_)))
    }

    fn record_release(&self) -> Option<ReleaseId> {
        let pin = self.record.pin.as_ref().filter(|_| self.is_same_operation())?;
        self.request.operation()?.lineage.find(&pin.release)
    }

    /// The record's outcome, on its way into the representation of the client's major.
    pub fn replay(&self, stored: &Outcome) -> Result<Rendering, Problem> {
        let cipher = OutcomeCipher { keyring: self.keyring, key_id: self.record.hash_key.as_deref(), record: self.key };
        let outcome = if self.record.has_encrypted_outcome() { cipher.decrypt(stored)? } else { stored.clone() };
        let convert = if self.record.is_forwarded() || self.request.is_forwarded {
            Conversion::of_forwarded
        } else {
            Conversion::new
        };
        match (self.request.operation(), self.record_release(), self.client()) {
            (Some(operation), Some(release), Some(client)) => {
                Ok(Rendering::new(operation, convert(&operation.lineage, release, client)?, outcome))
            }
            _ => Ok(Rendering::as_stored(outcome)),
        }
    }
}

impl Comparison {
    /// The retry as its major reads it, if it has one.
    pub fn reading(&self, meter: Meter) -> Option<(Reading<'_>, u64)> {
        let (operation, major, request) = self.described.as_ref()?;
        Some((Reading { operation, request, max_depth: self.max_depth, meter }, *major))
    }

    /// Whether the record's own release can be asked about the retry.
    pub fn is_by_release(&self) -> bool {
        self.is_same_operation && self.described.is_some() && self.record.plain_canonicalizer.is_none()
    }

    /// The retry's plain digest, as the record would hold it.
    pub fn plain_digest(&self, meter: &mut Meter) -> Result<plain::Fingerprinted, PluginError> {
        let Some(api) = &self.under_api else { return Ok(Err(Problem::route_unknown())) };
        let sealer = Sealer { keyring: &self.keyring, key_id: self.record.hash_key.as_deref() };
        Ok(plain::fingerprint(&api.plain, meter, &api.whole, api.version.as_deref())?.map(|digest| sealer.seal(digest)))
    }

    pub fn judge(&self, meter: &mut Meter) -> Result<Verdict, PluginError> {
        let verdict = match self.record.plain_canonicalizer {
            Some(_) => match self.plain_digest(meter)? {
                Ok(digest) if Some(&digest) == self.record.digest.as_ref() => Verdict::Same,
                Ok(_) => self.mismatch(self.retry_release_merges(meter)?),
                Err(refusal) => Verdict::Unreadable(refusal),
            },
            None => self.against_release(meter)?,
        };
        let mut decisions = self.record.overrides.iter().rev().filter(|it| it.release == PLAIN_OVERRIDE).peekable();
        if matches!(verdict, Verdict::NeedsReconciliation(_))
            && decisions.peek().is_some()
            && let Ok(digest) = self.plain_digest(meter)?
            && let Some(decision) = decisions.find(|decision| decision.digest == digest)
        {
            return Ok(if decision.same { Verdict::Same } else { Verdict::KeyReused(Difference::Overridden) });
        }
        Ok(verdict)
    }

    fn with_reading<T>(
        &self,
        meter: &mut Meter,
        work: impl FnOnce(&mut Reading<'_>, u64) -> Result<T, PluginError>,
    ) -> Result<Option<T>, PluginError> {
        let Some((mut reading, major)) = self.reading(meter.clone()) else { return Ok(None) };
        let result = work(&mut reading, major);
        *meter = reading.meter;
        result.map(Some)
    }

    fn against_release(&self, meter: &mut Meter) -> Result<Verdict, PluginError> {
        let judge = |reading: &mut Reading<'_>, major| {
            known_key::judge(&reading.operation.lineage, major, &self.record, &self.keyring, reading)
        };
        let judged = if self.is_by_release() { self.with_reading(meter, judge)? } else { None };
        let api = self.under_api.as_ref();
        let is_body_read = api.is_some_and(|api| matches!(api.whole.body, RawBody::Whole(_)));
        Ok(match judged {
            Some(Verdict::Same) => api.and_then(|api| api.header_verdict.clone()).unwrap_or(Verdict::Same),
            // The service may take what no release reads, so the host does not tell the client to correct it.
            Some(Verdict::Unreadable(_)) if self.is_forwarded && is_body_read => {
                self.mismatch(self.record_release_merges()?)
            }
            Some(verdict) => verdict,
            None => self.mismatch(self.record_release_merges()?),
        })
    }

    fn record_release_merges(&self) -> Result<bool, PluginError> {
        let reader = self.under_api.as_ref().and_then(|api| api.first_reader.as_ref());
        reader.map_or(Ok(false), |listed| listed.loaded()?.merges_requests())
    }

    /// Whether a release may take the retry and another request for one. What a release says of the service stays true
    /// when it is deactivated or fails, so every release of the major counts unless it refuses the retry.
    fn retry_release_merges(&self, meter: &mut Meter) -> Result<bool, PluginError> {
        let merges = |reading: &mut Reading<'_>, major| {
            let operation = reading.operation;
            for id in operation.lineage.of_major(major) {
                let Ok(release) = operation.releases[id].loaded() else { return Ok(true) };
                match release.merges_requests()?.then(|| reading.read(id)) {
                    None | Some(Err(InterpretError::Refused(_))) => {}
                    Some(Err(InterpretError::Failed(error))) if error.is_transient() => return Err(error),
                    Some(_) => return Ok(true),
                }
            }
            Ok(false)
        };
        Ok(self.with_reading(meter, merges)? == Some(true))
    }

    fn mismatch(&self, release_merges_requests: bool) -> Verdict {
        match (&self.record.details, &self.under_api) {
            (Some(recorded), Some(api)) => judge_mismatch(
                recorded,
                &api.retry,
                &Leeway { release_merges_requests, may_share_operation: api.may_share_operation },
            ),
            // An imported record says nothing of its path.
            _ => Verdict::NeedsReconciliation(ReconciliationReason::UnknownProvenance),
        }
    }
}
