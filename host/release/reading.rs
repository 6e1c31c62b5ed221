//! How one release turns a request into its canonical form.

use std::collections::BTreeMap;

use canonhost_mapping::{Fault, Segment, json, media};
use serde_json::Value;

use super::raw_request::Pairs;
use super::{RawBody, RawRequest, Release};
use crate::protocol::{CanonicalRequest, Code, LegacyInput, Problem};
use crate::sandbox::{Body, CallError, Canonical, Meter, Payload, PluginId, PluginKind, Refusal, Request};

/// No verdict on the request could be reached.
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

/// Why a release does not accept a request.
#[derive(Debug, Clone)]
pub enum Unread {
    Invalid(Fault),
    /// For its size or its media type.
    Refused(Problem),
    /// The request passed, but what the canonicalizer made of it does not.
    CanonicalFormInvalid(Fault),
}

impl From<Fault> for Unread {
    fn from(fault: Fault) -> Self {
        Self::Invalid(fault)
    }
}

impl From<Unread> for Problem {
    fn from(unread: Unread) -> Self {
        match unread {
            Unread::Refused(problem) => problem,
            Unread::Invalid(fault) | Unread::CanonicalFormInvalid(fault) => Self::invalid(fault),
        }
    }
}

pub type Read = Result<Result<CanonicalRequest, Unread>, PluginError>;

/// Returns a verdict early, as `?` does a failure.
macro_rules! accept {
    ($verdict:expr) => {
        match $verdict {
            Ok(value) => value,
            Err(refusal) => return Ok(Err(refusal.into())),
        }
    };
}

impl Release {
    pub fn read(&self, meter: &mut Meter, sent: &RawRequest, max_depth: usize) -> Read {
        let bytes = match &sent.body {
            RawBody::Whole(bytes) => bytes,
            RawBody::Refused { problem, .. } => return Ok(Err(Unread::Refused(problem.clone()))),
        };
        let parameters = accept!(sent.parameters(&self.definition));
        self.read_parts(meter, parameters, &sent.media_type, bytes, max_depth)
    }

    /// Reads a document as if a client had sent it, in JSON if the canonicalizer takes that.
    pub fn read_document(&self, meter: &mut Meter, document: &Value) -> Read {
        accept!(self.schema()?.check_parameters(document));
        let body = document.get("body").map(Value::to_string).unwrap_or_default();
        match self.read_parts(
            meter,
            parameters_of(document),
            "application/json",
            body.as_bytes(),
            json::MAX_DEPTH - 1,
        )? {
            Err(Unread::Refused(problem)) if problem.code == Code::MediaTypeUnsupported => self.adopt(meter, document),
            read => Ok(read),
        }
    }

    /// The common media type that the canonicalizer does not turn down, or `*/*`.
    pub fn media_type(&self) -> Result<&'static str, PluginError> {
        for (media_type, bytes) in [("application/json", "{}"), ("application/x-www-form-urlencoded", "a=")] {
            let body = Body::Sent(Payload { media_type: media_type.into(), bytes: bytes.into() });
            if !matches!(self.canonicalize(&mut Meter::default(), body, Default::default())?, Err(Unread::Refused(_))) {
                return Ok(media_type);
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
    ) -> Read {
        let schema = self.schema()?;
        accept!(schema.check_presence(!bytes.is_empty()));
        let mut as_sent = None;
        if !bytes.is_empty() && media::is_json(media_type) {
            let body = accept!(json::parse_to_depth(bytes, max_depth).map_err(|fault| fault.within("body")));
            accept!(schema.check_body(&body));
            as_sent = Some(body);
        }
        let body = match bytes {
            [] => Body::Absent,
            _ => Body::Sent(Payload { media_type: media_type.to_owned(), bytes: bytes.to_vec() }),
        };
        let request = accept!(self.canonicalize(meter, body, parameters)?);
        if as_sent.is_none() && request.document.get("body").is_some_and(|body| is_deeper(body, max_depth)) {
            return Ok(Err(Fault::new("/body", format!("this is nested more than {max_depth} levels deep")).into()));
        }
        let whole = self.with_volatile(&request)?;
        let checked = match (&as_sent, whole.get("body")) {
            (Some(sent), Some(body)) if sent == body => schema.check_parameters(&whole),
            _ => schema.check(&whole),
        };
        Ok(match checked {
            Ok(()) => Ok(request),
            Err(fault) if as_sent.is_some() => Err(Unread::CanonicalFormInvalid(fault)),
            Err(fault) => Err(fault.into()),
        })
    }

    /// Validates and canonicalizes a document that an adapter made. It has no volatile values.
    pub(super) fn adopt(&self, meter: &mut Meter, document: &Value) -> Read {
        let schema = self.schema()?;
        accept!(schema.check_without_volatile(document));
        let body = document.get("body").map_or(Body::Absent, |body| Body::Translated(json::canonical(body)));
        let request = accept!(self.canonicalize(meter, body, parameters_of(document))?);
        if request.document != *document {
            accept!(schema.check_without_volatile(&request.document).map_err(Unread::CanonicalFormInvalid));
        }
        Ok(Ok(request))
    }

    fn canonicalize(&self, meter: &mut Meter, body: Body, [mut headers, path, mut query]: [Pairs; 3]) -> Read {
        for (at, default) in &self.parameter_defaults {
            if let ([Segment::Key(part), Segment::Key(name)], Some(default)) = (at.0.as_slice(), default.as_str()) {
                let pairs = if part == "headers" { &mut headers } else { &mut query };
                pairs.extend(pairs.iter().all(|(sent, _)| sent != name).then(|| (name.clone(), default.to_owned())));
            }
        }
        let plugin = &self.canonicalizer.plugin;
        let PluginKind::Canonicalizer(canonicalizer) = &plugin.kind else {
            return Err(self.misbehaved("is no canonicalizer"));
        };
        let request = Request { body, headers, path, query };
        match canonicalizer.canonicalize(meter, &self.canonicalizer.configuration, &request) {
            Err(error) => Err(PluginError::Call(plugin.id.clone(), error)),
            Ok(Err(Refusal::Invalid(fault))) => Ok(Err(Fault::new(fault.pointer, fault.reason).into())),
            Ok(Err(Refusal::UnsupportedMediaType(wanted))) => Ok(Err(Unread::Refused(Problem::new(
                Code::MediaTypeUnsupported,
                format!("Send the body with a Content-Type of {wanted}."),
            )))),
            Ok(Ok(canonical)) => self.inspect(canonical).map(Ok),
        }
    }

    /// Holds the canonicalizer to the rules of the interface.
    fn inspect(&self, canonical: Canonical) -> Result<CanonicalRequest, PluginError> {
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
        Ok(CanonicalRequest { text: canonical.document, document, volatile, legacy })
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
