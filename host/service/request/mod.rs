//! What the catalog makes of a request: its route, version and key, its fingerprint, and how it compares with a record.
//! Nothing here uses the database, so the pipeline, `record explain` and `release check` all decide alike.

mod comparison;
mod details;
mod first_attempt;
mod key;
mod rendering;
mod routing;

pub use self::comparison::{KnownKey, PLAIN_OVERRIDE};
pub use self::first_attempt::{Fingerprint, FirstAttempt};
pub use self::key::SentKey;
pub use self::rendering::Rendering;
pub use self::routing::{RoutedRequest, named_version};

/// The highest `--max-depth`. Releases for a service always read to this depth: the service judges what is valid, and
/// two hosts must not fingerprint one request in two ways.
pub const DEPTH_CEILING: u8 = 200;
