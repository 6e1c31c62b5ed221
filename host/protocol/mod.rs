//! The rules for retries, as pure decisions. Nothing here knows HTTP, SQL or WebAssembly.
//!
//! [`new_key::plan`] says what a first attempt runs, [`known_key::judge`] says what a stored record means for a
//! retry, and [`representation::render`] shows an outcome to a client of any major.

pub mod call_ending;
mod digest;
mod identity;
mod interpreter;
pub mod known_key;
mod lineage;
pub mod new_key;
mod outcome;
mod problem;
mod record;
pub mod representation;
mod route;

pub use digest::{Algorithm, Digest, Keyring};
pub use identity::{IdempotencyKey, RecordKey, Scope};
pub use interpreter::{CanonicalRequest, InterpretError, Interpreter, LegacyInput};
pub use lineage::{Lineage, Link, NewKeys, Node, ReleaseId, State, Step};
pub use outcome::Outcome;
pub use problem::{Code, Problem};
pub use record::{OperatorOverride, Pin, Progress, Record};
pub use route::Route;
