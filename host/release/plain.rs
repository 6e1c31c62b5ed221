//! Fingerprints any request whole, with no release, by the stock canonicalizer `plain`.

use super::{PluginError, RawBody, RawRequest};
use crate::protocol::{Digest, InterpretError, Problem};
use crate::sandbox::{Body, Meter, Payload, Plugin, PluginKind, Request};

/// A digest, or why the request's body was not read.
pub type Fingerprinted = Result<Digest, Problem>;

/// `version` is the one that the request names.
pub fn fingerprint(
    plugin: &Plugin,
    meter: &mut Meter,
    request: &RawRequest,
    version: Option<&str>,
) -> Result<Fingerprinted, PluginError> {
    let misbehaved = |how: &str| PluginError::Misbehaved(plugin.id.clone(), how.to_owned());
    let PluginKind::Canonicalizer(canonicalizer) = &plugin.kind else { return Err(misbehaved("is no canonicalizer")) };
    let body = match &request.body {
        RawBody::Whole(bytes) if bytes.is_empty() => Body::Absent,
        RawBody::Whole(bytes) => Body::Sent(Payload { media_type: request.media_type.clone(), bytes: bytes.to_vec() }),
        RawBody::Refused { problem, .. } => return Ok(Err(problem.clone())),
    };
    let (path, query) = request.target.split_once('?').unwrap_or((&request.target, ""));
    let omitted = serde_json::json!(request.unfingerprinted_fields).to_string();
    let line = [("method", &*request.method), ("path", path), ("query", query), ("omit", &omitted)];
    let optional = [("version", version), ("content-encoding", request.content_encoding.as_deref())];
    let optional = optional.into_iter().filter_map(|(name, value)| Some((name, value?)));
    let path = line.into_iter().chain(optional).map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    // HTTP gives repeated lines the meaning of one line with commas between the values.
    let headers = request.headers.chunk_by(|one, other| one.0 == other.0).map(|lines| {
        let values: Vec<_> = lines.iter().map(|(_, value)| value.trim_ascii().escape_ascii().to_string()).collect();
        (lines[0].0.clone(), values.join(", "))
    });
    let request = Request { body, headers: headers.collect(), path, query: Vec::new() };
    match canonicalizer.canonicalize(meter, &[], &request) {
        Ok(canonical) => Ok(Ok(Digest::of(canonical.document))),
        Err(InterpretError::Refused(_)) => Err(misbehaved("refused a request")),
        Err(InterpretError::Failed(error)) => Err(PluginError::Call(plugin.id.clone(), error)),
    }
}
