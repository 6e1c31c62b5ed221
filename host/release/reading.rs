//! How one release turns a request into its canonical form.

use std::collections::BTreeMap;

use canonhost_mapping::media::{self, Format};
use canonhost_mapping::{Fault, form, json};
use serde_json::Value;

use super::normalizing::{FORM, JSON};
use super::parameters::Parameters;
use super::schema::{Effort, MAX_FAULTS};
use super::{Configured, ParsedSize, RawBody, RawRequest, Release};
use crate::protocol::{CanonicalRequest, Code, InterpretError, LegacyInput, Problem};
use crate::sandbox::{Body, CallError, Canonical, Meter, Payload, PluginId, PluginKind, Refusal, Request, stock};

/// Of a larger body, validation reports only the first fault, since finding them all takes memory for each.
const MAX_FULLY_DIAGNOSED_BYTES: usize = 128 << 10;

/// A plugin or a schema failed, so nothing is known about the request.
#[derive(Debug, Clone, thiserror::Error)]
pub enum PluginError {
    #[error("{0} failed: {1}")]
    Call(PluginId, CallError),
    #[error("{0} {1}")]
    Misbehaved(PluginId, String),
    #[error("{0}")]
    Schema(String),
    /// The request grew past a limit as it was read or translated. That is no verdict, since it may still be the recorded one.
    #[error("{}", .0.detail)]
    TooLarge(Problem),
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

#[derive(Clone, Copy)]
struct SentBody<'a> {
    media_type: &'a str,
    bytes: &'a [u8],
    max_depth: usize,
}

/// For callers that need to know only whether a release or an adapter accepts a request, and not why it does not.
pub(super) fn unless_refused<T, R>(
    result: Result<T, InterpretError<R, PluginError>>,
) -> Result<Option<T>, PluginError> {
    result.map(Some).or_else(|error| error.into_refusal().map(|_| None))
}

impl Release {
    /// Reads a client's request. A refusal lists each wrong field.
    pub fn read(
        &self,
        meter: &mut Meter,
        raw: &RawRequest,
        max_depth: usize,
    ) -> Result<CanonicalRequest, InterpretError<Problem, PluginError>> {
        let bytes = match &raw.body {
            RawBody::Whole(bytes) => bytes,
            RawBody::Refused { problem, .. } => return Err(InterpretError::Refused(problem.clone())),
        };
        let (parameters, mut faults) = self.parameters_sent(raw)?;
        let body = SentBody { media_type: &raw.media_type, bytes, max_depth };
        if faults.is_empty() {
            match self.read_parts(meter, parameters, body) {
                Err(ReadError::Refused(ReadRefusal::Invalid(fault))) => faults.push(fault),
                read => return read.map_err(|error| error.map_refusal(Problem::from)),
            }
        }
        for fault in self.further_faults(meter, raw, body)? {
            if faults.len() < MAX_FAULTS && faults.iter().all(|known| known.pointer != fault.pointer) {
                faults.push(fault);
            }
        }
        Err(InterpretError::Refused(Problem::invalid_in(faults)))
    }

    /// The faults in as much of an invalid request as can be read.
    fn further_faults(
        &self,
        meter: &mut Meter,
        raw: &RawRequest,
        body: SentBody<'_>,
    ) -> Result<Vec<Fault>, PluginError> {
        let (parameters, unreadable) = self.parameters_sent(raw)?;
        let mut document = serde_json::json!({ "query": parameters.typed_query });
        let value = if body.bytes.len() > MAX_FULLY_DIAGNOSED_BYTES {
            None
        } else if self.reads_as_json(body.media_type) {
            json::parse_to_depth(body.bytes, body.max_depth).ok()
        } else {
            let request = unless_refused(self.canonicalize_sent(meter, parameters, body))?;
            request.map(|it| self.with_volatile(&it).map(|whole| whole.get("body").cloned())).transpose()?.flatten()
        };
        let presence = self.schema()?.check_presence(value.is_some() || !body.bytes.is_empty()).err();
        value.into_iter().for_each(|value| document["body"] = value);
        let mut faults = self.schema()?.faults(&document, Effort::All);
        // A query that cannot be read would seem to lack all of its parameters.
        faults.retain(|fault| unreadable.is_empty() || !fault.pointer.starts_with("/query"));
        Ok(faults.into_iter().chain(presence).collect())
    }

    pub fn reads_as_json(&self, media_type: &str) -> bool {
        let listed = self.listed_media_types.as_ref();
        media::is_json(media_type) && listed.is_none_or(|listed| listed.format_of(media_type) == Some(Format::Json))
    }

    /// Reads a document as if a client had sent it, in JSON if the canonicalizer takes that.
    pub fn read_document(&self, meter: &mut Meter, document: &Value) -> ReadResult {
        self.schema()?.check_parameters(document)?;
        if self.reads_as_json(JSON) {
            let text = document.get("body").map(Value::to_string).unwrap_or_default();
            match self.read_sent(meter, document, JSON, text.as_bytes()) {
                Err(ReadError::Refused(ReadRefusal::Unsupported(it))) if it.code == Code::MediaTypeUnsupported => {}
                // A canonicalizer of another format need not look at the media type, and takes JSON for a malformed body.
                Err(ReadError::Refused(ReadRefusal::Invalid(fault)))
                    if !stock::is_stock(&self.canonicalizer.plugin) =>
                {
                    self.schema()?.check(document)?;
                    return self.read_translated(meter, document).or(Err(fault.into()));
                }
                read => return read,
            }
        }
        self.read_translated(meter, document)
    }

    /// Reads a body as a client sends it, with the parameters of `document`.
    pub(super) fn read_sent(&self, meter: &mut Meter, document: &Value, media_type: &str, bytes: &[u8]) -> ReadResult {
        let body = SentBody { media_type, bytes, max_depth: json::MAX_DEPTH - 1 };
        self.read_parts(meter, self.parameters_in(document), body)
    }

    /// The media types that clients may send.
    pub fn media_types(&self) -> Result<Vec<&str>, PluginError> {
        self.listed_media_types.as_ref().map_or_else(|| Ok(vec![self.media_type()?]), |it| Ok(it.all().collect()))
    }

    /// Whether it reads every body that a client of `earlier` may send, and in the same format.
    pub fn reads_media_types_of(&self, earlier: &Self) -> Result<bool, PluginError> {
        let Some(listed) = &self.listed_media_types else { return Ok(earlier.media_types()? == [self.media_type()?]) };
        let format = |it: &str| earlier.listed_media_types.as_ref().map_or(Format::of(it), |old| old.format_of(it));
        Ok(earlier.media_types()?.into_iter().all(|it| listed.format_of(it).is_some_and(|own| Some(own) == format(it))))
    }

    /// Finds out by trial whether the canonicalizer reads JSON or forms. It gives `*/*` if it reads neither.
    pub fn media_type(&self) -> Result<&'static str, PluginError> {
        for (media_type, bytes) in [(JSON, "{}"), (FORM, "a=")] {
            if self.listed_media_types.as_ref().is_some_and(|it| it.format_of(media_type) == Some(Format::Binary)) {
                continue;
            }
            let body = Body::Sent(Payload { media_type: media_type.into(), bytes: bytes.into() });
            let request = Request { body, headers: Vec::new(), path: Vec::new(), query: Vec::new() };
            match self.run_canonicalizer(&mut Meter::default(), &self.canonicalizer, &request) {
                Err(ReadError::Refused(ReadRefusal::Unsupported(_))) => {}
                Err(ReadError::Failed(error)) => return Err(error),
                _ => return Ok(media_type),
            }
        }
        Ok("*/*")
    }

    /// Runs the canonicalizer on a body as it was sent, and validates nothing.
    fn canonicalize_sent(&self, meter: &mut Meter, parameters: Parameters, body: SentBody<'_>) -> ReadResult {
        let SentBody { media_type, bytes, .. } = body;
        let sent = |bytes: Vec<u8>| Body::Sent(Payload { media_type: media_type.to_owned(), bytes });
        match bytes {
            // An empty form is `{}`. But curl gives any empty body that type, whatever the route reads.
            [] if self.definition.schema.is_some() && media::is_form(media_type) && self.reads_forms()? => {
                self.canonicalize(meter, sent(Vec::new()), parameters)
            }
            [] => self.canonicalize(meter, Body::Absent, parameters),
            _ => self.canonicalize(
                meter,
                sent(self.with_numbered_lists(body).unwrap_or_else(|| bytes.into())),
                parameters,
            ),
        }
    }

    fn reads_forms(&self) -> Result<bool, PluginError> {
        Ok(self.media_types()?.into_iter().any(media::is_form))
    }

    /// The stock `form` refuses a list of objects without numbers, as Rails sends it, so it is given one with them.
    fn with_numbered_lists(&self, SentBody { media_type, bytes, .. }: SentBody<'_>) -> Option<Vec<u8>> {
        let has_brackets = || bytes.contains(&b']') || bytes.windows(3).any(|it| it.eq_ignore_ascii_case(b"%5d"));
        (self.definition.canonicalizer.name == "form" && media::is_form(media_type) && has_brackets()).then_some(())?;
        let mut pairs = form::pairs(bytes).collect::<Result<Vec<_>, _>>().ok()?;
        let names = pairs.iter().any(|(name, _)| name.contains("[][")).then(|| pairs.iter_mut().map(|it| &mut it.0))?;
        form::number_lists(names).then(|| super::form::encode_pairs(pairs).into())
    }

    fn read_parts(&self, meter: &mut Meter, parameters: Parameters, body: SentBody<'_>) -> ReadResult {
        let (schema, SentBody { media_type, bytes, max_depth }) = (self.schema()?, body);
        if !bytes.is_empty() || !media::is_form(media_type) || !self.reads_forms()? {
            schema.check_presence(!bytes.is_empty())?;
        }
        let mut raw_json = None;
        if !bytes.is_empty() && self.reads_as_json(media_type) {
            ParsedSize::check(bytes).map_err(|problem| ReadError::Refused(ReadRefusal::Unsupported(problem)))?;
            let body = json::parse_to_depth(bytes, max_depth).map_err(|fault| fault.within("body"))?;
            schema.check_body(&body)?;
            raw_json = Some(body);
        }
        schema.check_query(&parameters.typed_query)?;
        let request = self.canonicalize_sent(meter, parameters, body)?;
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
            Err(fault) if raw_json.is_some() || whole.get("body").is_none() => {
                Err(ReadError::Refused(ReadRefusal::CanonicalFormInvalid(fault)))
            }
            Err(fault) => Err(fault.into()),
        }
    }

    /// Validates and canonicalizes a document that an adapter made. It has no volatile values.
    pub(super) fn read_translated(&self, meter: &mut Meter, document: &Value) -> ReadResult {
        let schema = self.schema()?;
        schema.check_without_volatile(document)?;
        let request = self.canonicalize_translated(meter, document)?;
        if request.document != *document {
            schema
                .check_without_volatile(&request.document)
                .map_err(|fault| ReadError::Refused(ReadRefusal::CanonicalFormInvalid(fault)))?;
        }
        Ok(request)
    }

    /// As [`Release::read_translated`], but it validates nothing.
    pub(super) fn canonicalize_translated(&self, meter: &mut Meter, document: &Value) -> ReadResult {
        let body = document.get("body").map_or(Body::Absent, |body| Body::Translated(json::canonical(body)));
        self.canonicalize(meter, body, self.parameters_in(document))
    }

    fn canonicalize(&self, meter: &mut Meter, body: Body, mut parameters: Parameters) -> ReadResult {
        self.fill_parameter_defaults(&mut parameters)?;
        let Parameters { headers, path, query, typed_query } = parameters;
        let sent = Request { body, headers, path, query };
        let mut request = self.run_canonicalizer(meter, &self.canonicalizer, &sent)?;
        self.check_declaration(meter, sent, &request)?;
        self.add_typed_query(&mut request, typed_query);
        Ok(request)
    }

    pub(super) fn run_canonicalizer(
        &self,
        meter: &mut Meter,
        configured: &Configured,
        request: &Request,
    ) -> ReadResult {
        let plugin = &configured.plugin;
        let PluginKind::Canonicalizer(canonicalizer) = &plugin.kind else {
            return Err(self.misbehaved("is no canonicalizer").into());
        };
        match canonicalizer.canonicalize(meter, &configured.configuration, request) {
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
        ParsedSize::check(canonical.document.as_bytes()).map_err(PluginError::TooLarge)?;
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

fn is_deeper(value: &Value, levels: usize) -> bool {
    match value {
        Value::Array(elements) => levels == 0 || elements.iter().any(|element| is_deeper(element, levels - 1)),
        Value::Object(members) => levels == 0 || members.values().any(|member| is_deeper(member, levels - 1)),
        _ => false,
    }
}
