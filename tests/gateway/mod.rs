//! The gateway and the rest of `api.toml`, as clients, services and operators see them.

mod callers;
mod changes;
mod comparing;
mod deployment;
mod endings;
mod errors;
mod faults;
mod keys;
mod observing;
mod own_effects;
mod passing_on;
mod projects;
mod protecting;
mod records;
pub mod service;
pub mod setup;
mod versions;
