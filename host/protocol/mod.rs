//! The rules for retries, as pure decisions. Nothing here knows HTTP, SQL or WebAssembly.
//!
//! [`new_key::plan`] says what a first attempt runs, [`known_key::judge`] says what a stored record means for a
//! retry, and [`representation::Conversion`] shows an outcome to a client of any major.

pub mod call_ending;
pub mod details;
mod digest;
mod encryption;
mod identity;
mod interpreter;
pub mod known_key;
mod lineage;
pub mod new_key;
mod outcome;
pub mod paths;
mod problem;
mod record;
pub mod representation;
mod route;

pub use details::RequestDetails;
pub use digest::{Algorithm, Digest, Keyring};
pub use encryption::OutcomeCipher;
pub use identity::{IdempotencyKey, KeySpace, RecordKey, Scope};
pub use interpreter::{CanonicalRequest, InterpretError, Interpreter, LegacyInput};
pub use lineage::{Lineage, Link, NewKeys, Node, ReleaseId, Replacement, State, Step, parse_major};
pub use outcome::Outcome;
pub use problem::{Code, Problem};
pub use record::{OperatorOverride, PLAIN, Pin, Progress, Record};
pub use route::{Route, Segment as RouteSegment};
