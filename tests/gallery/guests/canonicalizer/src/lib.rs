//! The stock JSON canonicalizer, with one quirk.

#[path = "../../quirk.rs"]
mod quirk;

use canonhost_sdk::canonicalizer::{Body, Canonical, Description, Guest, Refusal, Request, Setup, Stock, export};

struct Quirky;
export!(Quirky);

impl Guest for Quirky {
    fn describe() -> Description {
        Description { name: "quirky-json".into(), version: "1.0.0".into() }
    }

    fn configure(setup: Setup) -> Result<Vec<u8>, String> {
        let stock = Stock::configure(&Setup { options: "{}".into(), ..setup.clone() })?;
        Ok(quirk::store(&setup.options, stock))
    }

    fn canonicalize(configuration: Vec<u8>, request: Request) -> Result<Canonical, Refusal> {
        let (quirk, stock) = quirk::load(&configuration);
        if let Body::Sent(payload) = &request.body {
            quirk::fail_on_rare(quirk, &String::from_utf8_lossy(&payload.bytes));
        }
        let stock = Stock::load(stock);
        let mut document = stock.read(request)?;
        match (quirk, document.pointer_mut("/body/note")) {
            ("ignores-note", Some(_)) => _ = document["body"].as_object_mut().unwrap().remove("note"),
            ("lengthens-note", Some(note)) => *note = format!("{}!", note.as_str().unwrap()).into(),
            _ => {}
        }
        let mut canonical = stock.write(document);
        match quirk {
            "ends-with-a-line-feed" => canonical.document.push('\n'),
            "writes-no-json" => _ = canonical.document.pop(),
            _ => {}
        }
        Ok(canonical)
    }
}
