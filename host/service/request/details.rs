//! The forms in which a request is fingerprinted, and the hashes that its record keeps beside the digest.

use std::collections::BTreeSet;

use super::{DEPTH_CEILING, RoutedRequest};
use crate::protocol::{Code, Digest, Keyring, Problem, RequestDetails, paths};
use crate::release::{Definition, RawBody, RawRequest};

/// Seals hashes as one record's are. That record's hash key must be on the ring.
#[derive(Clone, Copy)]
pub struct Sealer<'a> {
    pub keyring: &'a Keyring,
    pub key_id: Option<&'a str>,
}

impl Sealer<'_> {
    pub fn seal(self, hash: Digest) -> Digest {
        self.keyring.seal_as(self.key_id, hash).unwrap_or_else(|| Vec::new().into())
    }

    fn seal_short<'a>(self, parts: impl IntoIterator<Item = &'a [u8]>) -> Digest {
        self.seal(Digest::of_parts(parts)).shortened()
    }

    pub fn unversioned_path(self, method: &str, path: &str) -> Digest {
        self.seal_short(
            [method.as_bytes()].into_iter().chain(paths::unversioned_segments(path).iter().map(Vec::as_slice)),
        )
    }
}

impl RoutedRequest<'_> {
    pub(super) fn max_depth(&self, of_host: usize) -> usize {
        if self.is_forwarded { DEPTH_CEILING.into() } else { of_host }
    }

    /// The headers that a new record is fingerprinted with, in order.
    pub(super) fn header_names(&self) -> Vec<String> {
        let of_api = self.catalog.api_settings().into_iter().flat_map(|api| &api.headers);
        let declared = self.leading_release().into_iter().flat_map(|listed| &listed.release.definition.headers);
        of_api.chain(declared).collect::<BTreeSet<_>>().into_iter().cloned().collect()
    }

    /// The request as it was sent, with only these headers.
    pub(super) fn whole<'a>(
        &self,
        names: impl IntoIterator<Item = &'a String>,
        body: &RawBody,
    ) -> Result<RawRequest, Problem> {
        let head = self.head;
        let headers = names.into_iter().flat_map(|name| head.all(name).map(|value| (name.clone(), value.to_vec())));
        let media_type = match self.is_forwarded {
            true => head.joined("content-type"),
            false => head.one("content-type", Code::MediaTypeUnsupported)?.map(str::to_owned),
        };
        Ok(RawRequest {
            method: head.method.to_owned(),
            target: head.target.to_owned(),
            media_type: media_type.unwrap_or_default(),
            content_encoding: head.content_encoding(),
            headers: headers.collect(),
            body: body.clone(),
            unfingerprinted_fields: self
                .catalog
                .api_settings()
                .map(|api| api.unfingerprinted_fields())
                .unwrap_or_default(),
        })
    }

    /// The request as the releases of a major read it.
    pub(super) fn for_major(&self, major: &Definition, body: &RawBody) -> Result<RawRequest, Problem> {
        let mut raw = self.whole(&major.headers, body)?;
        if raw.content_encoding.is_some() {
            raw.body = RawBody::unreadable(Problem::new(
                Code::MediaTypeUnsupported,
                "Send the body without a Content-Encoding.",
            ));
        }
        Ok(raw)
    }

    /// Of those of the named headers that `reader` does not declare, if there are any.
    pub(super) fn other_headers(&self, names: &[String], reader: &Definition, sealer: Sealer<'_>) -> Option<Digest> {
        let others: Vec<_> = names.iter().filter(|name| !reader.headers.contains(*name)).collect();
        let sent: Vec<_> = others.iter().filter_map(|name| Some((name, self.head.joined_bytes(name)?))).collect();
        (!others.is_empty()).then(|| sealer.seal_short(sent.iter().flat_map(|(name, value)| [name.as_bytes(), value])))
    }

    pub(super) fn details(&self, headers: Vec<String>, sealer: Sealer<'_>) -> RequestDetails {
        let (method, path) = (self.head.method, self.head.path());
        RequestDetails {
            operation: self.operation().map(|operation| operation.name.clone()),
            major: self.major(),
            headers,
            other_headers: None,
            version: self.version.as_ref().map(|version| sealer.seal_short([version.as_bytes()])),
            path: sealer.seal_short([method, path].map(str::as_bytes)),
            unversioned_path: sealer.unversioned_path(method, path),
            forwarded: self.is_forwarded,
        }
    }
}
