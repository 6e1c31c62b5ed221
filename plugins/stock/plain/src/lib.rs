//! The stock canonicalizer for requests that no release describes. It accepts every request, and its document holds
//! only hashes, which are equal exactly when the requests are the same.
//!
//! The host passes no configuration. In place of path parameters, `request.path` holds these pairs:
//!
//! | Name | Value |
//! |---|---|
//! | `method`, `path` | As they were sent |
//! | `query` | The query string as it was sent, without `?` |
//! | `version` | The version that the request names, if any |
//! | `content-encoding` | That header, if it was sent |
//! | `omit` | A JSON list of pointers to what is left out, such as `/body/request_id` or `/query/api-version` |

mod fields;
mod form;
mod hash;
mod header;
mod json;
mod multipart;
mod omit;

use canonhost_multipart::{Bytes, HeaderValue};
use canonhost_sdk::canonicalizer::{Body, Canonical, Description, Guest, Refusal, Request, Setup, export};

use crate::hash::{Digest, Hasher};
use crate::omit::Omitted;

struct Plain;
export!(Plain);

impl Guest for Plain {
    fn describe() -> Description {
        Description { name: "plain".into(), version: env!("CARGO_PKG_VERSION").into() }
    }

    fn configure(_: Setup) -> Result<Vec<u8>, String> {
        Err("plain needs no release: the host uses it for each request that no release reads. \
             Name another canonicalizer, such as json@1.0.0 or form@1.0.0"
            .into())
    }

    fn canonicalize(_: Vec<u8>, request: Request) -> Result<Canonical, Refusal> {
        let Request { body, headers, path: mut target, .. } = request;
        let mut take = |name: &str| {
            let index = target.iter().position(|pair| pair.0 == name);
            index.map(|index| target.remove(index).1).unwrap_or_default()
        };
        let (query, encoding, omit) = (take("query"), take("content-encoding"), take("omit"));

        let (media_type, bytes) = match body {
            Body::Absent => Default::default(),
            Body::Sent(payload) => (payload.media_type, payload.bytes),
            Body::Translated(text) => ("application/json".into(), text.into_bytes()),
        };
        let body = (!bytes.is_empty())
            .then(|| ("body", read_body(&media_type, &encoding, &bytes.into(), &Omitted::within("body", &omit))));
        let query = match form::digest(query.as_bytes(), &Omitted::within("query", &omit)) {
            Some(digest) => ("pairs", digest),
            None => ("bytes", hash::of(query.as_bytes())),
        };

        let others = [("headers", read_pairs(headers)), ("path", read_pairs(target)), ("query", query)];
        let members: Vec<_> = (body.into_iter().chain(others))
            .map(|(part, (method, digest))| format!(r#""{part}":{{"{method}":"{}"}}"#, hex::encode(digest)))
            .collect();
        Ok(Canonical { document: format!("{{{}}}", members.join(",")), volatile: Vec::new(), legacy: None })
    }
}

/// How a part of the request was read, and its hash. The document holds both, so two readings never collide.
type Reading = (&'static str, Digest);

fn read_pairs(mut pairs: Vec<(String, String)>) -> Reading {
    pairs.sort_unstable();
    let mut hasher = Hasher::default();
    for (name, value) in &pairs {
        hasher.item(name).item(value);
    }
    ("pairs", hasher.finish())
}

fn read_body(media_type: &str, encoding: &str, bytes: &Bytes, omitted: &Omitted) -> Reading {
    let encoding = encoding.trim_ascii().to_ascii_lowercase();
    let encoding = if encoding == "identity" { "" } else { &encoding };
    let mut hasher = Hasher::default();
    if encoding.is_empty()
        && let Some(mut media_type) = HeaderValue::parse(media_type.as_bytes())
        && let Some((method, content)) = parse_body(&mut media_type, bytes, omitted)
    {
        hasher.item(header::digest_of_parsed(&media_type)).item(content);
        return (method, hasher.finish());
    }
    hasher.item(header::digest(media_type.as_bytes())).item(encoding).item(bytes);
    ("bytes", hasher.finish())
}

/// Returns `None` if the body must count by its bytes. Takes the boundary out of a multipart type.
fn parse_body(media_type: &mut HeaderValue<'_>, bytes: &Bytes, omitted: &Omitted) -> Option<Reading> {
    let name = media_type.name();
    if name.starts_with(b"multipart/") {
        let is_form = name == b"multipart/form-data";
        let boundary = str::from_utf8(media_type.take("boundary")?).ok()?;
        Some(("parts", multipart::digest(bytes, boundary, is_form, omitted)?))
    } else if name == b"application/x-www-form-urlencoded" {
        Some(("pairs", form::digest(bytes, omitted)?))
    } else if (name == b"application/json" || name.ends_with(b"+json")) && media_type.is_utf8() {
        Some(("json", json::digest(bytes, omitted)?))
    } else {
        None
    }
}
