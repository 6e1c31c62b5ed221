//! How one release turns a request into its canonical form.

use std::collections::BTreeMap;

use canonhost_mapping::{Fault, Segment, json, media};
use serde_json::Value;

use super::raw_request::Pairs;
use super::{RawBody, RawRequest, Release};
use crate::protocol::{CanonicalRequest, Code, InterpretError, LegacyInput, Problem};
use crate::sandbox::{Body, CallError, Canonical, Meter, Payload, PluginId, PluginKind, Refusal, Request};

/// A plugin or a schema failed, so nothing is known about the request.
#[derive(Debug, Clone, thiserror::Error)]
pub enum PluginError {
    #[error("{0} failed: {1}")]
    Call(PluginId, CallError),
    #[error("{0} {1}")]
    Misbehaved(PluginId, String),
    #[error("{0}")]
    Schema(String),
    #[error("this host cannot load {0}")]
    Unloaded(String),
}

impl PluginError {
    /// Whether the same call may well succeed on another thread, or a moment later.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Call(_, CallError::Busy | CallError::InlineFuelExhausted))
    }
}

/// Why a release does not accept a request.
#[derive(Debug, Clone)]
pub enum ReadRefusal {
    Invalid(Fault),
    /// The body is too large, or has a media type that the release does not read.
    Unsupported(Problem),
    /// The raw request is valid, but the canonicalizer turned it into an invalid one.
    CanonicalFormInvalid(Fault),
}

impl From<ReadRefusal> for Problem {
    fn from(refusal: ReadRefusal) -> Self {
        match refusal {
            ReadRefusal::Unsupported(problem) => problem,
            ReadRefusal::Invalid(fault) | ReadRefusal::CanonicalFormInvalid(fault) => Self::invalid(fault),
        }
    }
}

pub type ReadError = InterpretError<ReadRefusal, PluginError>;

impl From<Fault> for ReadError {
    fn from(fault: Fault) -> Self {
        Self::Refused(ReadRefusal::Invalid(fault))
    }
}

type ReadResult = Result<CanonicalRequest, ReadError>;

/// For callers that need to know only whether a release accepts a request, and not why it does not.
pub(super) fn unless_refused(read: ReadResult) -> Result<Option<CanonicalRequest>, PluginError> {
    read.map(Some).or_else(|error| error.into_refusal().map(|_| None))
}

impl Release {
    pub fn read(&self, meter: &mut Meter, raw: &RawRequest, max_depth: usize) -> ReadResult {
        let bytes = match &raw.body {
            RawBody::Whole(bytes) => bytes,
            RawBody::Refused { problem, .. } => {
                return Err(ReadError::Refused(ReadRefusal::Unsupported(problem.clone())));
            }
        };
        let parameters = raw.parameters(&self.definition)?;
        self.read_parts(meter, parameters, &raw.media_type, bytes, max_depth)
    }

    /// Reads a document as if a client had sent it, in JSON if the canonicalizer takes that.
    pub fn read_document(&self, meter: &mut Meter, document: &Value) -> ReadResult {
        self.schema()?.check_parameters(document)?;
        let body = document.get("body").map(Value::to_string).unwrap_or_default();
        match self.read_parts(meter, parameters_of(document), "application/json", body.as_bytes(), json::MAX_DEPTH - 1)
        {
            Err(ReadError::Refused(ReadRefusal::Unsupported(problem)))
                if problem.code == Code::MediaTypeUnsupported =>
            {
                self.read_translated(meter, document)
            }
            read => read,
        }
    }

    /// Finds out by trial whether the canonicalizer reads JSON or forms. It gives `*/*` if it reads neither.
    pub fn media_type(&self) -> Result<&'static str, PluginError> {
        for (media_type, bytes) in [("application/json", "{}"), ("application/x-www-form-urlencoded", "a=")] {
            let body = Body::Sent(Payload { media_type: media_type.into(), bytes: bytes.into() });
            match self.canonicalize(&mut Meter::default(), body, Default::default()) {
                Err(ReadError::Refused(ReadRefusal::Unsupported(_))) => {}
                Err(ReadError::Failed(error)) => return Err(error),
                _ => return Ok(media_type),
            }
        }
        Ok("*/*")
    }

    fn read_parts(
        &self,
        meter: &mut Meter,
        parameters: [Pairs; 3],
        media_type: &str,
        bytes: &[u8],
        max_depth: usize,
    ) -> ReadResult {
        let schema = self.schema()?;
        schema.check_presence(!bytes.is_empty())?;
        let mut raw_json = None;
        if !bytes.is_empty() && media::is_json(media_type) {
            let body = json::parse_to_depth(bytes, max_depth).map_err(|fault| fault.within("body"))?;
            schema.check_body(&body)?;
            raw_json = Some(body);
        }
        let body = match bytes {
            [] => Body::Absent,
            _ => Body::Sent(Payload { media_type: media_type.to_owned(), bytes: bytes.to_vec() }),
        };
        let request = self.canonicalize(meter, body, parameters)?;
        if raw_json.is_none() && request.document.get("body").is_some_and(|body| is_deeper(body, max_depth)) {
            return Err(Fault::new("/body", format!("this is nested more than {max_depth} levels deep")).into());
        }
        let whole = self.with_volatile(&request)?;
        let checked = match (&raw_json, whole.get("body")) {
            (Some(raw), Some(body)) if raw == body => schema.check_parameters(&whole),
            _ => schema.check(&whole),
        };
        match checked {
            Ok(()) => Ok(request),
            Err(fault) if raw_json.is_some() => Err(ReadError::Refused(ReadRefusal::CanonicalFormInvalid(fault))),
            Err(fault) => Err(fault.into()),
        }
    }

    /// Validates and canonicalizes a document that an adapter made. It has no volatile values.
    pub(super) fn read_translated(&self, meter: &mut Meter, document: &Value) -> ReadResult {
        let schema = self.schema()?;
        schema.check_without_volatile(document)?;
        let body = document.get("body").map_or(Body::Absent, |body| Body::Translated(json::canonical(body)));
        let request = self.canonicalize(meter, body, parameters_of(document))?;
        if request.document != *document {
            schema
                .check_without_volatile(&request.document)
                .map_err(|fault| ReadError::Refused(ReadRefusal::CanonicalFormInvalid(fault)))?;
        }
        Ok(request)
    }

    fn canonicalize(&self, meter: &mut Meter, body: Body, [mut headers, path, mut query]: [Pairs; 3]) -> ReadResult {
        for (at, default) in &self.parameter_defaults {
            if let ([Segment::Key(part), Segment::Key(name)], Some(default)) = (at.0.as_slice(), default.as_str()) {
                let pairs = if part == "headers" { &mut headers } else { &mut query };
                pairs.extend(pairs.iter().all(|(given, _)| given != name).then(|| (name.clone(), default.to_owned())));
            }
        }
        let plugin = &self.canonicalizer.plugin;
        let PluginKind::Canonicalizer(canonicalizer) = &plugin.kind else {
            return Err(self.misbehaved("is no canonicalizer").into());
        };
        let request = Request { body, headers, path, query };
        match canonicalizer.canonicalize(meter, &self.canonicalizer.configuration, &request) {
            Ok(canonical) => Ok(self.check_output(canonical)?),
            Err(InterpretError::Refused(Refusal::Invalid(fault))) => {
                Err(Fault::new(fault.pointer, fault.reason).into())
            }
            Err(InterpretError::Refused(Refusal::UnsupportedMediaType(wanted))) => {
                let detail = format!("Send the body with a Content-Type of {wanted}.");
                Err(ReadError::Refused(ReadRefusal::Unsupported(Problem::new(Code::MediaTypeUnsupported, detail))))
            }
            Err(InterpretError::Failed(error)) => Err(PluginError::Call(plugin.id.clone(), error).into()),
        }
    }

    /// Checks that the canonicalizer's output keeps the rules of the plugin interface.
    fn check_output(&self, canonical: Canonical) -> Result<CanonicalRequest, PluginError> {
        let parse = |text: &str| {
            json::parse(text.as_bytes()).map_err(|fault| self.misbehaved(&format!("wrote what is not JSON: {fault}")))
        };
        let mut document = parse(&canonical.document)?;
        if canonical.document.starts_with('\u{feff}') {
            return Err(self.misbehaved("wrote a byte-order mark, which is not JSON"));
        }
        if canonical.legacy.is_some() && !self.definition.verify_only {
            return Err(self.misbehaved("supplies other bytes to hash, which needs `verify_only = true`"));
        }
        if let Some(at) = self.definition.volatile.values().find(|at| at.take(&mut document).is_some()) {
            return Err(self.misbehaved(&format!("left the volatile value {at} in the canonical request")));
        }
        let mut volatile = BTreeMap::new();
        for (name, text) in canonical.volatile {
            if !self.definition.volatile.contains_key(&name) {
                return Err(self.misbehaved(&format!("set {name:?} aside, which [volatile] does not declare")));
            }
            volatile.insert(name, parse(&text)?);
        }
        let legacy = canonical.legacy.map(|legacy| LegacyInput { bytes: legacy.bytes, covers: legacy.covers });
        Ok(CanonicalRequest { text: canonical.document, document, volatile, legacy, intent: None })
    }

    /// The document with its volatile values back in place.
    pub fn with_volatile<'a>(&self, request: &'a CanonicalRequest) -> Result<std::borrow::Cow<'a, Value>, PluginError> {
        let mut whole = std::borrow::Cow::Borrowed(&request.document);
        for (name, at) in &self.definition.volatile {
            if let Some(value) = request.volatile.get(name) {
                let no_place = |fault| self.misbehaved(&format!("left no place for the volatile value {at}: {fault}"));
                at.put(whole.to_mut(), value.clone()).map_err(no_place)?;
            }
        }
        Ok(whole)
    }

    fn misbehaved(&self, how: &str) -> PluginError {
        PluginError::Misbehaved(self.canonicalizer.plugin.id.clone(), how.to_owned())
    }
}

fn parameters_of(document: &Value) -> [Pairs; 3] {
    ["headers", "path", "query"].map(|part| {
        let parameters = document[part].as_object().into_iter().flatten();
        parameters.filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned()))).collect()
    })
}

fn is_deeper(value: &Value, levels: usize) -> bool {
    match value {
        Value::Array(elements) => levels == 0 || elements.iter().any(|element| is_deeper(element, levels - 1)),
        Value::Object(members) => levels == 0 || members.values().any(|member| is_deeper(member, levels - 1)),
        _ => false,
    }
}
