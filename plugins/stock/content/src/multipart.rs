//! A multipart form as the pairs of a plain one.

use canonhost_mapping::form::{Pair, Types};
use canonhost_multipart::{Field, HeaderValue, for_each_part};
use canonhost_sdk::Fault;

use crate::file::data_url;

pub fn pairs(media_type: &str, body: Vec<u8>, types: &Types<'_>) -> Result<Vec<Pair>, Fault> {
    let boundary = HeaderValue::parse(media_type.as_bytes()).and_then(|it| str::from_utf8(it.get("boundary")?).ok());
    let boundary = boundary.ok_or_else(|| Fault::here("the Content-Type names no boundary"))?;
    let (body, mut pairs) = (body.into(), Vec::new());
    let mut fault = Fault::here("the multipart body is malformed");
    let around = for_each_part(&body, boundary, |part, content| {
        pair(part, content, types).map(|pair| pairs.push(pair)).map_err(|found| fault = found).ok()
    });
    match around {
        Some(around) if around.preamble.trim_ascii().is_empty() && around.epilogue.trim_ascii().is_empty() => Ok(pairs),
        Some(_) => Err(Fault::here("the multipart body has text outside its parts")),
        None => Err(fault),
    }
}

fn pair(part: &Field<'_>, content: &[u8], types: &Types<'_>) -> Result<Pair, Fault> {
    let header = |name: &str| part.headers().get(name).map(|value| value.as_bytes());
    let disposition = header("content-disposition").and_then(HeaderValue::parse);
    let parameter = |name| disposition.as_ref()?.get(name);
    let name = parameter("name").and_then(|name| str::from_utf8(name).ok()).filter(|name| !name.contains('\0'));
    let name = name.ok_or_else(|| Fault::here("each part needs a name in its Content-Disposition"))?;
    let refuse = |reason: String| Fault::here(reason).within(name);
    for (header, value) in part.headers() {
        let is_unencoded =
            || [&b"7bit"[..], b"8bit", b"binary"].iter().any(|it| value.as_bytes().eq_ignore_ascii_case(it));
        match header.as_str() {
            "content-disposition" | "content-length" | "content-type" => {}
            "content-transfer-encoding" if is_unencoded() => {}
            // The canonical request has no place for it, so two requests that differ in it would be one.
            other => return Err(refuse(format!("a part may not have the header {other}"))),
        }
    }
    // A browser can send JSON with a media type only as a file.
    let file_name = parameter("filename*").or(parameter("filename")).filter(|_| !types.wants_objects(name));
    let media_type = header("content-type").unwrap_or(b"text/plain");
    let is_utf8 =
        file_name.is_none() && HeaderValue::parse(media_type).is_some_and(|it| it.is_utf8() || content.is_ascii());
    let value = match str::from_utf8(content) {
        Ok(text) if is_utf8 && !text.contains('\0') => text.to_owned(),
        _ => data_url(media_type, file_name, content),
    };
    Ok((name.to_owned(), value))
}
