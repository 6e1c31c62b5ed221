//! Reads XML bodies. Past decoding, it does all that the stock JSON canonicalizer does.

mod element;

use canonhost_sdk::canonicalizer::{Canonical, Description, Guest, Payload, Refusal, Request, Setup, Stock, export};
use canonhost_sdk::schema::Schema;
use canonhost_sdk::{Fault, Value, json, media};
use roxmltree::{Document, Error, ParsingOptions};

/// The parser compares each attribute and namespace with the others, so their number bounds its time.
const MAX_ATTRIBUTES: u32 = 256;
const MAX_NAMESPACES: u32 = 64;

struct Xml;
export!(Xml);
canonhost_sdk::print_panics!();

impl Guest for Xml {
    fn describe() -> Description {
        Description { name: env!("CARGO_PKG_NAME").into(), version: env!("CARGO_PKG_VERSION").into() }
    }

    /// The stock configuration on one line, and then the schema.
    fn configure(setup: Setup) -> Result<Vec<u8>, String> {
        Ok([Stock::configure(&setup)?, setup.schema.into()].join(&b'\n'))
    }

    fn canonicalize(configuration: Vec<u8>, request: Request) -> Result<Canonical, Refusal> {
        let mut lines = configuration.splitn(2, |byte| *byte == b'\n');
        let (stock, schema) = (Stock::load(lines.next().unwrap_or_default()), lines.next().unwrap_or_default());
        let document = stock.read_with(request, |Payload { media_type, bytes }| {
            if !is_xml(&media_type) {
                return Err(Refusal::UnsupportedMediaType("application/xml in UTF-8".into()));
            }
            let schema = Schema::new(&json::parse(schema).expect("the host has checked the schema"));
            Ok(decode(&bytes, &schema).map_err(|fault| fault.within("body"))?)
        })?;
        Ok(stock.write(document))
    }
}

fn is_xml(media_type: &str) -> bool {
    let name = media::base_type(media_type);
    (matches!(name.as_str(), "application/xml" | "text/xml") || name.ends_with("+xml"))
        && is_utf8_or_unstated(media_type, "charset")
}

/// The same bytes are other text in another encoding, and the parser reads only UTF-8.
fn is_utf8_or_unstated(settings: &str, key: &str) -> bool {
    settings.to_ascii_lowercase().split(key).skip(1).all(|rest| {
        let mut words = rest.split(|letter: char| letter.is_whitespace() || "=\"';".contains(letter));
        matches!(words.find(|word| !word.is_empty()), Some("utf-8" | "utf8"))
    })
}

fn decode(bytes: &[u8], schema: &Schema) -> Result<Value, Fault> {
    let text = str::from_utf8(bytes).map_err(|_| Fault::here("the XML is not UTF-8"))?;
    let declaration = text.trim_start_matches('\u{feff}').strip_prefix("<?xml").and_then(|rest| rest.split_once("?>"));
    if declaration.is_some_and(|(declaration, _)| !is_utf8_or_unstated(declaration, "encoding")) {
        return Err(Fault::here("the XML declares another encoding than UTF-8"));
    }
    // Without a DTD there is no entity to expand or fetch, but for the five that XML itself defines.
    let options = ParsingOptions {
        allow_dtd: false,
        attributes_limit: MAX_ATTRIBUTES,
        namespaces_limit: MAX_NAMESPACES,
        ..ParsingOptions::default()
    };
    let document = Document::parse_with_options(text, options).map_err(|error| match error {
        Error::DtdDetected => Fault::here("the XML may not have a DTD"),
        error => Fault::here(format!("the XML cannot be read: {error}")),
    })?;
    // It could mean something to whoever gets the request, and the document has no place for it.
    if document.descendants().any(|node| node.is_pi()) {
        return Err(Fault::here("the XML may not have a processing instruction"));
    }
    element::read(document.root(), schema.root().field("body").as_ref(), 0)
}
