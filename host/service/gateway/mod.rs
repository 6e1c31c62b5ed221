//! Standing in front of an existing service: passing requests on, forwarding keyed mutations, asking who calls, and
//! counting what would have happened while the gateway only observes.

mod caller;
mod forwarder;
mod observations;
mod upstream;

pub use self::caller::{Callers, scope_named};
pub use self::forwarder::{Forward, Forwarder};
pub use self::observations::Observations;
pub use self::upstream::{Observed, Upstream, end_to_end};
