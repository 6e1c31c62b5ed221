//! The stock adapter, which does what the release's `map` declares.

use canonhost_sdk::Direction;
use canonhost_sdk::adapter::{self, Description, Guest, Mappings, NoEquivalent, Setup};

struct Mapping;
adapter::export!(Mapping);

impl Guest for Mapping {
    fn describe() -> Description {
        let mappings = Some(Mappings::FromRelease);
        Description { name: "mapping".into(), version: env!("CARGO_PKG_VERSION").into(), mappings }
    }

    fn configure(setup: Setup) -> Result<Vec<u8>, String> {
        if adapter::has_custom_entry(&setup) {
            return Err("a `custom` entry needs an adapter of your own; name that in `plugin`".into());
        }
        if setup.options != "{}" {
            return Err("this adapter takes no options".into());
        }
        adapter::configure(&setup)
    }

    fn upgrade(configuration: Vec<u8>, document: String) -> Result<String, NoEquivalent> {
        adapter::translate(&configuration, Direction::Up, &document, |_, _| Ok(()))
    }

    fn downgrade(configuration: Vec<u8>, document: String) -> Result<String, NoEquivalent> {
        adapter::translate(&configuration, Direction::Down, &document, |_, _| Ok(()))
    }
}
