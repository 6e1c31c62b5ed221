//! An adapter that does not say what it changes.

use canonhost_sdk::adapter::{Description, Guest, NoEquivalent, Setup, export};

struct Undeclared;
export!(Undeclared);

impl Guest for Undeclared {
    fn describe() -> Description {
        Description { name: "undeclared".into(), version: "1.0.0".into(), mappings: None }
    }

    fn configure(_: Setup) -> Result<Vec<u8>, String> {
        Ok(Vec::new())
    }

    fn upgrade(_: Vec<u8>, document: String) -> Result<String, NoEquivalent> {
        Ok(document)
    }

    fn downgrade(_: Vec<u8>, document: String) -> Result<String, NoEquivalent> {
        Ok(document)
    }
}
