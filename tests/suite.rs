//! The real binary, on real databases, with real components. It is one test binary, since each is slow to link.

mod administration;
mod applications;
mod authentication;
mod authoring;
mod console;
mod defaults;
mod definitions;
mod durability;
mod effects;
mod faults;
mod formats;
mod gallery;
mod imports;
mod ledger;
mod limits;
mod model;
mod outbox;
mod plugin_authoring;
mod providers;
mod real_apis;
mod requests;
mod rollout;
mod support;
