//! Splits a multipart body into its parts.
//!
//! `multer` passes over some bytes in silence: the first of two headers with one name, and the start of a part that has
//! no headers. Two bodies that differ only there must not match, so each part is checked against its raw bytes.

mod header;

use std::convert::Infallible;

pub use bytes::Bytes;
use futures_util::{FutureExt, stream};
use memchr::memmem::{self, Finder};
pub use multer::Field;
use multer::Multipart;

pub use self::header::HeaderValue;

/// Bounds the headers of one part, of which `multer` makes several copies.
const MAX_HEAD_BYTES: usize = 16 << 10;

/// The text before the first part and after the last.
pub struct Surroundings<'a> {
    pub preamble: &'a [u8],
    pub epilogue: &'a [u8],
}

/// No body has more parts than this.
pub fn most_parts(body: &[u8], boundary: &str) -> usize {
    memmem::find_iter(body, &format!("--{boundary}")).count()
}

/// Gives each part and its content to `visit`. Returns `None` if that does, or if the body is malformed.
pub fn for_each_part<'a>(
    body: &'a Bytes,
    boundary: &str,
    mut visit: impl FnMut(&Field<'_>, &[u8]) -> Option<()>,
) -> Option<Surroundings<'a>> {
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
    loop {
        rest = rest.strip_prefix(delimiter.as_bytes())?;
        if let Some(epilogue) = rest.strip_prefix(b"--") {
            // The text around the parts should mean nothing, but Django looks for fields in it.
            return delimiters.find(epilogue).is_none().then_some(Surroundings { preamble, epilogue });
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
        visit(&part, &content)?;
    }
}

/// Whether the parser kept a header for each line of `head`, which starts with the end of the delimiter's line.
fn has_every_header(part: &Field<'_>, head: &[u8]) -> bool {
    let line_feeds = || memchr::memchr_iter(b'\n', head);
    let count = part.headers().len();
    count > 0 && line_feeds().count() == count && line_feeds().all(|index| head[..index].ends_with(b"\r"))
}
