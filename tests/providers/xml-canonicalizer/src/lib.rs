//! Reads `<note>text</note>` as `{"note": "text"}`.

use canonhost_sdk::canonicalizer::{Canonical, Description, Guest, Refusal, Request, Setup, Stock, export};
use canonhost_sdk::serde_json::json;

struct Xml;
export!(Xml);

impl Guest for Xml {
    fn describe() -> Description {
        Description { name: "xml".into(), version: "1.0.0".into() }
    }

    fn configure(setup: Setup) -> Result<Vec<u8>, String> {
        Stock::configure(&setup)
    }

    fn canonicalize(configuration: Vec<u8>, request: Request) -> Result<Canonical, Refusal> {
        let stock = Stock::load(&configuration);
        let document = stock.read_with(request, |payload| {
            let text = String::from_utf8_lossy(&payload.bytes);
            let note = text.trim().strip_prefix("<note>").and_then(|rest| rest.strip_suffix("</note>"));
            note.map(|note| json!({ "note": note })).ok_or(Refusal::UnsupportedMediaType("XML".into()))
        })?;
        Ok(stock.write(document))
    }
}
