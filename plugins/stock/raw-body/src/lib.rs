//! The stock canonicalizer for records whose earlier system hashed the body's bytes as they came.

use canonhost_sdk::canonicalizer::{
    Body, Canonical, Description, Guest, LegacyInput, Refusal, Request, Setup, export, parse_body,
};
use canonhost_sdk::form::Form;
use canonhost_sdk::media;

struct RawBody;
export!(RawBody);

impl Guest for RawBody {
    fn describe() -> Description {
        Description { name: "raw-body".into(), version: env!("CARGO_PKG_VERSION").into() }
    }

    fn configure(setup: Setup) -> Result<Vec<u8>, String> {
        Form::configure(&setup)
    }

    fn canonicalize(configuration: Vec<u8>, request: Request) -> Result<Canonical, Refusal> {
        let bytes = match &request.body {
            Body::Absent => Vec::new(),
            Body::Sent(payload) => payload.bytes.clone(),
            Body::Translated(text) => text.clone().into_bytes(),
        };
        let form = Form::load(&configuration);
        let document = form.stock.read_with(request, |payload| match &payload.media_type {
            name if media::is_json(name) => Ok(parse_body(&payload.bytes)?),
            name if media::is_form(name) => Ok(form.decode(&payload.bytes)?),
            _ => Err(Refusal::UnsupportedMediaType("JSON or a URL-encoded form, in UTF-8".into())),
        })?;
        let legacy = Some(LegacyInput { bytes, covers: vec!["/body".into()] });
        Ok(Canonical { legacy, ..form.stock.write(document) })
    }
}
