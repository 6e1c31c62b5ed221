//! Stand-ins for a stored release that this host cannot load.
//!
//! A stand-in keeps the release's place in the tree and on its route. Requests that need it are then told to retry,
//! instead of being refused or served by another release, and byte-identical retries of its records still replay.

use semver::Version;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Definition;
use crate::protocol::Route;

#[derive(Debug, Clone, thiserror::Error)]
pub enum LoadError {
    #[error("{0}")]
    Plugin(String),
    /// Most likely a newer host published it.
    #[error("this host cannot read what is stored ({0}); upgrade it")]
    Unreadable(String),
    #[error("this host cannot read its route ({0}); upgrade it")]
    UnreadableRoute(String),
    #[error("it descends from {0}, which is not loaded")]
    Ancestor(Version),
}

impl LoadError {
    pub fn is_unreadable(&self) -> bool {
        matches!(self, Self::Unreadable(_) | Self::UnreadableRoute(_))
    }
}

fn read<T: DeserializeOwned>(value: &Value) -> Option<T> {
    T::deserialize(value).ok()
}

/// What can still be read of a definition that did not parse. `previous` is the operation's next lower version.
pub fn definition(
    stored: &str,
    cause: &serde_json::Error,
    (operation, version): (&str, &Version),
    previous: Option<&Version>,
) -> serde_json::Result<(Definition, LoadError)> {
    let stored: Value = serde_json::from_str(stored).unwrap_or_default();
    let (route, error) = match read::<Route>(&stored["route"]) {
        Some(route) => (route.to_string(), LoadError::Unreadable(cause.to_string())),
        None => (format!("POST /{:032x}", rand::random::<u128>()), LoadError::UnreadableRoute(cause.to_string())),
    };
    let replaces = read::<Version>(&stored["replaces"]);
    let parent =
        read::<Version>(&stored["adapter"]["from"]).or_else(|| previous.filter(|_| replaces.is_none()).cloned());
    let relation = match stored["adapter"]["relation"]["incompatible"].as_str() {
        Some(reason) => json!({ "incompatible": reason }),
        None => json!({ "mapped": { "plugin": "unknown@0.0.0" } }),
    };
    let definition = serde_json::from_value(json!({
        "operation": operation,
        "version": version,
        "replaces": replaces,
        "route": route,
        "headers": read::<Vec<String>>(&stored["headers"]).unwrap_or_default(),
        "key_header": stored["key_header"].as_str(),
        "key_field": read::<canonhost_mapping::Pointer>(&stored["key_field"]),
        "canonicalizer": "unknown@0.0.0",
        "adapter": parent.map(|from| json!({ "from": from, "relation": relation })),
    }))?;
    Ok((definition, error))
}
