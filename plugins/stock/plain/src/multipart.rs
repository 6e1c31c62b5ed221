//! Multipart bodies, by their parts.

use canonhost_multipart::{Bytes, Field, HeaderValue, for_each_part, most_parts};

use crate::fields::Fields;
use crate::hash::{Digest, Hasher};
use crate::header;
use crate::omit::Omitted;

/// Returns `None` if the body is malformed or passes a limit. Only in a form may the parts change their order.
pub fn digest(body: &Bytes, boundary: &str, is_form: bool, omitted: &Omitted) -> Option<Digest> {
    let mut fields = Fields::with_capacity(most_parts(body, boundary));
    let around = for_each_part(body, boundary, |part, content| {
        let disposition = part.headers().get("content-disposition").filter(|_| is_form);
        let disposition = disposition.and_then(|value| HeaderValue::parse(value.as_bytes()));
        let parameter = |name| disposition.as_ref()?.get(name);
        let is_file = parameter("filename").or(parameter("filename*")).is_some();
        if is_file || !parameter("name").is_some_and(|name| omitted.has_field(name)) {
            // Parts without a name form one group, and so keep their order.
            let name = parameter("name").or(part.name().filter(|_| is_form).map(str::as_bytes));
            fields.push(name.unwrap_or_default(), part_digest(part, content))?;
        }
        Some(())
    })?;
    let mut hasher = Hasher::default();
    hasher.item(around.preamble.trim_ascii()).item(fields.digest()).item(around.epilogue.trim_ascii());
    Some(hasher.finish())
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
