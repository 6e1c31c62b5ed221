//! The `adapter` world, and the stock translation by mapping entries.

use canonhost_mapping::{Entry, Program};

pub use self::bindings::exports::canonhost::plugin::adaptation::{Description, Guest, Mappings, NoEquivalent, Setup};
use crate::{Direction, Fault, Pointer, Value, decode, encode, json, parse_schema};

#[doc(hidden)]
pub mod bindings {
    wit_bindgen::generate!({
        world: "adapter",
        path: "../../wit",
        pub_export_macro: true,
        export_macro_name: "export_adapter",
        default_bindings_module: "canonhost_sdk::adapter::bindings",
    });
}

/// Makes a type that implements [`Guest`] the component's export.
pub use self::bindings::export_adapter as export;

impl From<Fault> for NoEquivalent {
    fn from(Fault { pointer, reason }: Fault) -> Self {
        Self { pointer, reason }
    }
}

/// Prepares the map in force for [`translate`]: one line for each direction, so that a call reads only its own.
pub fn configure(setup: &Setup) -> Result<Vec<u8>, String> {
    let entries: Vec<Entry> = serde_json::from_str(&setup.entries).map_err(|error| format!("the map: {error}"))?;
    let up = Program::for_requests(&entries, Direction::Up, &parse_schema(&setup.new_schema)?);
    let down = Program::for_requests(&entries, Direction::Down, &parse_schema(&setup.old_schema)?);
    Ok([encode(&up)?, encode(&down)?].join(&b'\n'))
}

/// Whether the map in force has an entry that [`translate`] would hand to its `custom` argument.
pub fn has_custom_entry(setup: &Setup) -> bool {
    serde_json::from_str::<Vec<Entry>>(&setup.entries)
        .is_ok_and(|entries| entries.iter().any(|entry| matches!(entry, Entry::Custom { .. })))
}

/// Applies the map to a document. At each `custom` entry, `custom` gets the document as the earlier entries left
/// it, and the pointers of the fields that it is to take.
pub fn translate(
    configuration: &[u8],
    direction: Direction,
    document: &str,
    custom: impl FnMut(&mut Value, &[Pointer]) -> Result<(), Fault>,
) -> Result<String, NoEquivalent> {
    let line = configuration.split(|byte| *byte == b'\n').nth(usize::from(direction == Direction::Down));
    let program: Program = decode(line.unwrap_or_default());
    let mut document = json::parse(document.as_bytes())?;
    program.translate(&mut document, custom)?;
    Ok(json::canonical(&document))
}
