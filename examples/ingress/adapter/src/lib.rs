//! Translates between versions 1 and 2 of an ingress. The SDK carries out the `moved` entries of the declaration,
//! and hands each `custom` entry to [`port`].

mod port;

use canonhost_sdk::Direction;
use canonhost_sdk::adapter::{self, Description, Guest, Mappings, NoEquivalent, Setup};

struct IngressPort;
adapter::export!(IngressPort);

impl Guest for IngressPort {
    fn describe() -> Description {
        Description {
            name: env!("CARGO_PKG_NAME").into(),
            version: env!("CARGO_PKG_VERSION").into(),
            mappings: Some(Mappings::Declared(include_str!("declaration.json").into())),
        }
    }

    fn configure(setup: Setup) -> Result<Vec<u8>, String> {
        adapter::configure(&setup)
    }

    fn upgrade(configuration: Vec<u8>, document: String) -> Result<String, NoEquivalent> {
        translate(&configuration, Direction::Up, &document)
    }

    fn downgrade(configuration: Vec<u8>, document: String) -> Result<String, NoEquivalent> {
        translate(&configuration, Direction::Down, &document)
    }
}

fn translate(configuration: &[u8], direction: Direction, text: &str) -> Result<String, NoEquivalent> {
    adapter::translate(configuration, direction, text, |document, taken| port::translate(direction, document, taken))
}
