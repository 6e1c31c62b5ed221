//! A file in a canonical request is a data URL, so that a schema can call it a string as OpenAPI does.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use canonhost_multipart::HeaderValue;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'+').remove(b'/');

/// Such as `data:text/plain;filename=a.txt;base64,aGk=`.
pub fn data_url(media_type: &[u8], file_name: Option<&[u8]>, content: &[u8]) -> String {
    let escape = |text: &[u8]| percent_encode(text, ESCAPED).to_string();
    let mut url = String::from("data:");
    match HeaderValue::parse(media_type) {
        None => url += &escape(media_type.trim_ascii()),
        Some(parsed) => {
            url += &escape(parsed.name());
            for (name, value) in parsed.parameters().filter(|(name, _)| *name != b"charset" || !parsed.is_utf8()) {
                // Escaped, a media type's own parameter cannot pass for the file's name.
                let name = if name == b"filename" { "%66ilename".into() } else { escape(name) };
                url += &format!(";{name}={}", escape(value));
            }
        }
    }
    url.extend(file_name.map(|name| format!(";filename={}", escape(name))));
    url += ";base64,";
    url.reserve_exact(content.len().div_ceil(3) * 4);
    BASE64_STANDARD.encode_string(content, &mut url);
    url
}
