//! Releases: how they are written, how they read and translate a request, and the checks that they must pass.

mod adapter_call;
pub mod api;
pub mod check;
mod defaults;
mod definition;
mod effect;
mod endpoint;
pub mod form;
mod inexact;
mod loaded;
pub mod manifest;
pub mod normalizing;
pub mod openapi;
mod operation;
mod parameters;
pub mod plain;
pub mod project;
mod raw_request;
mod reading;
mod response;
mod router;
pub mod schema;
mod size;
mod stock_options;
mod translation;
pub mod unloaded;

pub use definition::{Adaptation, Case, Definition, Draft, ReadingRule, Relation, Response, RevisionSettings};
pub use effect::{Effect, FormLists, HttpEffect, Rejection, SqlEffect};
pub use endpoint::Endpoint;
pub use loaded::{Configured, Release};
pub use operation::{Listed, Operation, Reading};
pub use raw_request::{RawBody, RawRequest};
pub use reading::{PluginError, ReadError, ReadRefusal};
pub use response::ResponseAdapter;
pub use router::Router;
pub use size::ParsedSize;
pub use translation::Translation;
pub use unloaded::LoadError;

/// The known name that is closest to a mistyped one.
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    known.into_iter().min_by_key(|name| strsim::damerau_levenshtein(typed, name))
}

/// Whether a name is safe as it stands in a path, a metric's label or a log.
pub fn is_plain_name(name: &str) -> bool {
    let in_name = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    (1..=100).contains(&name.len()) && !name.starts_with('.') && name.bytes().all(in_name)
}
