//! The stock canonicalizer for JSON bodies.

use canonhost_sdk::canonicalizer::{Canonical, Description, Guest, Refusal, Request, Setup, Stock, export};

struct Json;
export!(Json);

impl Guest for Json {
    fn describe() -> Description {
        Description { name: "json".into(), version: env!("CARGO_PKG_VERSION").into() }
    }

    fn configure(setup: Setup) -> Result<Vec<u8>, String> {
        Stock::configure(&setup)
    }

    fn canonicalize(configuration: Vec<u8>, request: Request) -> Result<Canonical, Refusal> {
        let stock = Stock::load(&configuration);
        Ok(stock.write(stock.read(request)?))
    }
}
