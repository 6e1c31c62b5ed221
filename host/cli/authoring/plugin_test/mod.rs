//! `canonhost plugin run` and `plugin test`: a component in the host's own sandbox, with no host.

mod conformance;
mod harness;
mod run;

pub use self::conformance::Test;
pub use self::run::Run;
use crate::release::{RawBody, RawRequest};

/// A request with no parameters.
fn request_with_body(media_type: &str, bytes: &[u8]) -> RawRequest {
    RawRequest {
        content_encoding: None,
        unfingerprinted_fields: Vec::new(),
        method: "POST".into(),
        target: String::new(),
        media_type: media_type.into(),
        headers: Vec::new(),
        body: RawBody::Whole(bytes.to_vec().into()),
    }
}
