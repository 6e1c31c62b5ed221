//! Multipart bodies, by their parts.
//!
//! `multer` passes over some bytes in silence: the first of two headers with one name, and the start of a part that has
//! no headers. Two bodies that differ only there must not match, so each part is checked against its raw bytes.

use std::convert::Infallible;

use bytes::Bytes;
use futures_util::{FutureExt, stream};
use memchr::memmem::{self, Finder};
use multer::{Field, Multipart};

use crate::fields::Fields;
use crate::hash::{Digest, Hasher};
use crate::header::{self, HeaderValue};
use crate::omit::Omitted;

/// Bounds the headers of one part, of which `multer` makes several copies.
const MAX_HEAD_BYTES: usize = 16 << 10;

/// Returns `None` if the body is malformed or passes a limit. Only in a form may the parts change their order.
pub fn digest(body: &Bytes, boundary: &str, is_form: bool, omitted: &Omitted) -> Option<Digest> {
    // Services disagree on what a backslash in a boundary means.
    if boundary.is_empty() || boundary.contains('\\') {
        return None;
    }
    let delimiter = format!("--{boundary}");
    let delimiters = Finder::new(&delimiter);
    let (preamble, mut rest) = body.split_at(delimiters.find(body)?);
    if !preamble.is_empty() && !preamble.ends_with(b"\r\n") {
        return None;
    }

    // The whole body is there from the start, so no future of the parser ever has to wait.
    let mut parser = Multipart::new(stream::iter([Ok::<_, Infallible>(body.clone())]), boundary);
    let mut fields = Fields::with_capacity(delimiters.find_iter(body).count());
    let epilogue = loop {
        rest = rest.strip_prefix(delimiter.as_bytes())?;
        if let Some(epilogue) = rest.strip_prefix(b"--") {
            break epilogue;
        }
        let head_length = memmem::find(&rest[..rest.len().min(MAX_HEAD_BYTES)], b"\r\n\r\n")?;
        let mut part = parser.next_field().now_or_never()?.ok()??;
        let content = part.chunk().now_or_never()?.ok()?.unwrap_or_default();
        let (raw, later) = rest.split_at_checked(head_length + 4 + content.len())?;
        // Lenient services take a delimiter after a bare line feed for the start of another part.
        let hides_part = delimiters.find_iter(raw).any(|start| raw[..start].ends_with(b"\n"));
        if hides_part || !has_every_header(&part, &raw[..head_length]) {
            return None;
        }
        rest = later.strip_prefix(b"\r\n")?;

        let disposition = part.headers().get("content-disposition").filter(|_| is_form);
        let disposition = disposition.and_then(|value| HeaderValue::parse(value.as_bytes()));
        let parameter = |name| disposition.as_ref()?.get(name);
        let is_file = parameter("filename").or(parameter("filename*")).is_some();
        if is_file || !parameter("name").is_some_and(|name| omitted.has_field(name)) {
            // Parts without a name form one group, and so keep their order.
            let name = parameter("name").or(part.name().filter(|_| is_form).map(str::as_bytes));
            fields.push(name.unwrap_or_default(), part_digest(&part, &content))?;
        }
    };

    // The text around the parts should mean nothing, but Django looks for fields in it.
    if delimiters.find(epilogue).is_some() {
        return None;
    }
    let mut hasher = Hasher::default();
    hasher.item(preamble.trim_ascii()).item(fields.digest()).item(epilogue.trim_ascii());
    Some(hasher.finish())
}

/// Whether the parser kept a header for each line of `head`, which starts with the end of the delimiter's line.
fn has_every_header(part: &Field<'_>, head: &[u8]) -> bool {
    let line_feeds = || memchr::memchr_iter(b'\n', head);
    let count = part.headers().len();
    count > 0 && line_feeds().count() == count && line_feeds().all(|index| head[..index].ends_with(b"\r"))
}

fn part_digest(part: &Field<'_>, content: &[u8]) -> Digest {
    let mut headers: Vec<_> = part.headers().iter().map(|(name, value)| (name.as_str(), value.as_bytes())).collect();
    headers.sort_unstable();
    let mut hasher = Hasher::default();
    for (name, value) in headers {
        match name {
            "content-disposition" | "content-type" => hasher.item(name).item(header::digest(value)),
            _ => hasher.item(name).item(value),
        };
    }
    hasher.item(content);
    hasher.finish()
}
