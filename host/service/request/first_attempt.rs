//! Fingerprints a request whose key seems to be new, and says what its record would hold.

use std::sync::Arc;

use super::RoutedRequest;
use super::details::Sealer;
use crate::protocol::new_key::{self, Plan};
use crate::protocol::{Algorithm, Digest, InterpretError, Interpreter, Keyring, Problem, known_key};
use crate::release::{Effect, Operation, PluginError, RawBody, RawRequest, Reading, plain};
use crate::sandbox::{Meter, Plugin};
use crate::store::NewRecord;

/// Owns all that plugins need, so that they can run on any thread.
pub struct FirstAttempt {
    /// The client's operation and major, with the request as their releases read it.
    described: Option<(Arc<Operation>, u64, RawRequest)>,
    /// The request whole, if the API has an api.toml.
    whole: Option<RawRequest>,
    /// For a forwarded request, `plain` and the version that it names.
    fallback: Option<(Arc<Plugin>, Option<String>)>,
    max_depth: usize,
}

pub enum Fingerprint {
    ByRelease(Plan),
    /// Only the service runs such a request.
    Plain(Digest),
    Refused(Problem),
}

impl FirstAttempt {
    pub fn new(request: &RoutedRequest<'_>, body: &RawBody, max_depth: usize) -> Result<Self, Problem> {
        let api = request.catalog.api.as_ref();
        let described = request.operation().zip(request.leading_release()).map(|(operation, listed)| {
            let definition = &listed.release.definition;
            Ok::<_, Problem>((operation.clone(), definition.version.major, request.for_major(definition, body)?))
        });
        Ok(Self {
            described: described.transpose()?,
            whole: api.map(|_| request.whole(&request.header_names(), body)).transpose()?,
            fallback: api.filter(|_| request.is_forwarded).map(|api| (api.plain.clone(), request.version.clone())),
            max_depth: request.max_depth(max_depth),
        })
    }

    /// The request as the client's major reads it, if it has one.
    pub fn reading(&self, meter: Meter) -> Option<(Reading<'_>, u64)> {
        let (operation, major, request) = self.described.as_ref()?;
        Some((Reading { operation, request, max_depth: self.max_depth, meter }, *major))
    }

    pub fn fingerprint(&self, meter: &mut Meter) -> Result<Fingerprint, PluginError> {
        if let Some((mut reading, major)) = self.reading(meter.clone()) {
            let planned = match self.fallback {
                Some(_) => read_for_service(&mut reading, major).map(|plan| plan.map(Fingerprint::ByRelease)),
                None => new_key::plan(&reading.operation.lineage, major, &mut reading).map(|decision| {
                    Some(decision.into_result().map_or_else(Fingerprint::Refused, Fingerprint::ByRelease))
                }),
            };
            *meter = reading.meter;
            if let Some(mut fingerprint) = planned? {
                // SQL gets only the text. The parsed form is many times as large, and would be held until the commit.
                if let Fingerprint::ByRelease(plan) = &mut fingerprint
                    && matches!(reading.operation.releases[plan.release].settings.effect, Some(Effect::Sql(_)))
                {
                    plan.request.document.take();
                }
                return Ok(fingerprint);
            }
        }
        let Some(((plugin, version), whole)) = self.fallback.as_ref().zip(self.whole.as_ref()) else {
            return Ok(Fingerprint::Refused(Problem::route_unknown()));
        };
        Ok(plain::fingerprint(plugin, meter, whole, version.as_deref())?
            .map_or_else(Fingerprint::Refused, Fingerprint::Plain))
    }

    /// Its hashes are sealed with the current hash key.
    pub fn record(&self, request: &RoutedRequest<'_>, fingerprint: &Fingerprint, keyring: &Keyring) -> NewRecord {
        let sealer = Sealer { keyring, key_id: keyring.current_id() };
        let request_hash = match (&self.whole, &self.described) {
            (Some(whole), _) => Some(whole.hash_in_version(request.version.as_deref())),
            (None, described) => described.as_ref().map(|(_, major, raw)| raw.hash(*major)),
        };
        let mut record = NewRecord {
            details: self.whole.as_ref().map(|_| request.details(request.header_names(), sealer)),
            request_hash: request_hash.map(|hash| sealer.seal(hash)),
            hash_key: sealer.key_id.map(str::to_owned),
            ..NewRecord::default()
        };
        match (fingerprint, &self.described, &self.fallback) {
            (Fingerprint::ByRelease(plan), Some((operation, ..)), _) => {
                let (listed, reader) =
                    (&operation.releases[plan.release], &operation.releases[plan.reader].release.definition);
                record.pin = Some(listed.release.pin(&reader.version, request.catalog.key_space()));
                record.digest = Some(sealer.seal(known_key::fingerprint(Algorithm::Sha256, &plan.request)));
                record.retention_ms = Some(listed.settings.retention_ms());
                if let Some(details) = &mut record.details {
                    details.other_headers = request.other_headers(&details.headers, reader, sealer);
                }
            }
            (Fingerprint::Plain(digest), _, Some((plugin, _))) => {
                record.plain_canonicalizer = Some(plugin.sha256.clone());
                record.digest = Some(sealer.seal(digest.clone()));
                record.retention_ms = Some(request.catalog.retention_ms(None));
            }
            _ => {}
        }
        record
    }
}

/// `None` unless an active release reads the request. A release only adds understanding, so not even its failure keeps
/// a request from the service.
fn read_for_service(reading: &mut Reading<'_>, major: u64) -> Result<Option<Plan>, PluginError> {
    let Some(reader) = reading.operation.lineage.reader(major) else { return Ok(None) };
    match reading.read(reader) {
        Ok(request) => Ok(Some(Plan { reader, release: reader, request })),
        Err(InterpretError::Failed(error)) if error.is_transient() => Err(error),
        Err(InterpretError::Failed(_) | InterpretError::Refused(_)) => Ok(None),
    }
}
