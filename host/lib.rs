//! canonhost applies a retried mutation once, and gives every retry the original outcome.
//!
//! A request flows one way: [`api`] → [`service`] → [`sandbox`] and [`store`], and the service asks [`protocol`]
//! what to do. [`release`] holds what a release is and what it must pass, and [`delivery`] makes outgoing calls.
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
