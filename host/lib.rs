//! canonhost applies a retried mutation once, and gives every retry the original outcome.
//!
//! A request flows one way: [`api`] → [`service`] → [`release`], [`store`] and [`delivery`], and the service asks
//! [`protocol`] what to do. `tests/layers.rs` lists what each module may import.
//!
//! The library exists for the binary and its tests. It is not a stable interface.

pub mod api;
pub mod cli;
pub mod delivery;
pub mod files;
pub mod protocol;
mod queue;
pub mod release;
pub mod sandbox;
pub mod service;
pub mod sql;
pub mod store;
pub mod tls;
