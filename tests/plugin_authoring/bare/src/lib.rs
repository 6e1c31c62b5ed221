//! Puts a JSON body into a document as it was written.

use exports::canonhost::plugin::canonicalization::{Body, Canonical, Description, Guest, Refusal, Request, Setup};

wit_bindgen::generate!({ world: "canonicalizer", path: "../../../wit" });

struct Bare;
export!(Bare);

impl Guest for Bare {
    fn describe() -> Description {
        Description { name: "bare".into(), version: "1.0.0".into() }
    }

    fn configure(_: Setup) -> Result<Vec<u8>, String> {
        Ok(Vec::new())
    }

    fn canonicalize(_: Vec<u8>, request: Request) -> Result<Canonical, Refusal> {
        let document = match request.body {
            Body::Absent => "{}".into(),
            Body::Sent(payload) => format!(r#"{{"body":{}}}"#, String::from_utf8_lossy(&payload.bytes).trim()),
            Body::Translated(text) => format!(r#"{{"body":{text}}}"#),
        };
        Ok(Canonical { document, volatile: Vec::new(), legacy: None })
    }
}
