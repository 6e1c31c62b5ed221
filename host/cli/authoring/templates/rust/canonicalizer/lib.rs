//! JSON, but e-mail addresses ignore case.

use canonhost_sdk::Value;
use canonhost_sdk::canonicalizer::{Canonical, Description, Guest, Refusal, Request, Setup, Stock, export};

struct Plugin;
export!(Plugin);
canonhost_sdk::print_panics!();

impl Guest for Plugin {
    fn describe() -> Description {
        Description { name: env!("CARGO_PKG_NAME").into(), version: env!("CARGO_PKG_VERSION").into() }
    }

    fn configure(setup: Setup) -> Result<Vec<u8>, String> {
        Stock::configure(&setup)
    }

    fn canonicalize(configuration: Vec<u8>, request: Request) -> Result<Canonical, Refusal> {
        let stock = Stock::load(&configuration);
        let mut document = stock.read(request)?;
        // A release must list each place that changes here in its `normalizes`.
        if let Some(Value::String(address)) = document.pointer_mut("/body/email") {
            *address = address.to_ascii_lowercase();
        }
        Ok(stock.write(document))
    }
}

#[cfg(test)]
mod tests;
