//! Header values with parameters, whatever their spelling.

use canonhost_multipart::HeaderValue;

use crate::hash::{Digest, Hasher};

/// A malformed value counts by its bytes.
pub fn digest(text: &[u8]) -> Digest {
    HeaderValue::parse(text).as_ref().map(digest_of_parsed).unwrap_or_else(|| {
        let mut hasher = Hasher::default();
        hasher.item("malformed").item(text.trim_ascii());
        hasher.finish()
    })
}

pub fn digest_of_parsed(header: &HeaderValue<'_>) -> Digest {
    let mut hasher = Hasher::default();
    hasher.item("parsed").item(header.name());
    for (name, value) in header.parameters() {
        if name != b"charset" {
            // Other values keep their case: SOAP's `action`, for one, names the operation.
            hasher.item(name).item(value);
        } else if !header.is_utf8() {
            hasher.item(name).item(value.to_ascii_lowercase());
        }
    }
    hasher.finish()
}
