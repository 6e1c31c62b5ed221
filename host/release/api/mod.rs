//! `api.toml`: how a whole API speaks, and the service that stands behind it.

mod change;
mod errors;
mod file;
mod rules;

use std::collections::BTreeSet;
use std::time::Duration;

use canonhost_mapping::Pointer;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::change::{key_changing_edits, warnings};
pub use self::errors::{ErrorShape, Errors};
pub use self::file::{FILE_NAME, read};
pub use self::rules::{Mistake, check_key_field, origin};
use super::RevisionSettings;
use crate::protocol::call_ending::DEFAULT_NOT_EXECUTED;
use crate::protocol::{KeySpace, Route, paths};

/// How the whole API speaks.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct ApiSettings {
    /// The header that holds the key, if not `Idempotency-Key`.
    pub key_header: Option<String>,
    /// Where the key is instead, such as "/body/request_id" or "/query/ClientToken".
    #[schemars(with = "Option<String>")]
    pub key_field: Option<Pointer>,
    /// Whether a mutation without a key is refused. By default it is not with [service], and is without.
    pub key_required: Option<bool>,
    /// Within what a key is unique. By default "api" with [service], and "operation" without.
    pub key_space: Option<KeySpace>,
    /// Headers that are fingerprinted on every route.
    pub headers: BTreeSet<String>,
    pub service: Option<ServiceSettings>,
    pub caller: Option<CallerSettings>,
    pub version: VersionSettings,
    pub errors: Errors,
}

/// An existing service. The host stands in front of it as a gateway, or its middleware asks the host.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ServiceSettings {
    /// Its scheme, host and port, for the host to stand in front of.
    pub url: Option<String>,
    /// In place of `url`: middleware in the service asks the host, and records each key in the handler's own transaction.
    #[serde(default)]
    pub application: bool,
    /// The statuses with which it says that it did nothing, so that the key is new again.
    #[serde(default = "default_not_executed")]
    pub not_executed: BTreeSet<u16>,
    /// Routes that are only passed on, such as "POST /login".
    #[serde(default)]
    pub unprotected: Vec<Route>,
    /// How long the service itself enforces keys. Without it, no call is ever repeated.
    #[serde(with = "humantime_serde", default)]
    #[schemars(with = "Option<String>")]
    pub deduplicates_for: Option<Duration>,
    /// How long a record that no release has read replays, such as "30d".
    #[serde(with = "humantime_serde", default = "RevisionSettings::default_retention")]
    #[schemars(with = "String")]
    pub retention: Duration,
    /// Let every request reach the service, and only count what would have been replayed or refused.
    #[serde(default)]
    pub observe: bool,
}

fn default_not_executed() -> BTreeSet<u16> {
    DEFAULT_NOT_EXECUTED.into()
}

/// How the scope is found from the clients' own credentials.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CallerSettings {
    /// The headers that prove who calls.
    #[serde(default = "default_credentials")]
    pub credentials: BTreeSet<String>,
    /// A path on the service, or a URL, that answers a GET with who the caller is.
    pub ask: Option<String>,
    /// A pointer into that answer's JSON, or the name of one of its headers.
    pub scope: Option<String>,
    /// Request headers that join the scope, where an id is unique only within a tenant.
    #[serde(default)]
    pub scope_headers: BTreeSet<String>,
    /// How long an answer from `ask` is used again.
    #[serde(with = "humantime_serde", default = "default_cache_time")]
    #[schemars(with = "String")]
    pub cache_for: Duration,
    /// In place of `ask`: the credential outlives every retry, so its hash can be the scope.
    #[serde(default)]
    pub api_key: bool,
}

fn default_credentials() -> BTreeSet<String> {
    ["Authorization".to_owned()].into()
}

fn default_cache_time() -> Duration {
    Duration::from_secs(10)
}

/// How a request names its version.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct VersionSettings {
    /// The header that holds it, if not `Schema-Version`.
    pub header: Option<String>,
    /// The query parameter that holds it instead.
    pub query: Option<String>,
    /// The first names major 1, and so on. They can only be appended to.
    pub labels: Vec<String>,
    /// The version of a request that names none.
    pub default: Option<String>,
}

/// A place in which a request may carry its key.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum KeyLocation<'a> {
    /// In lower case.
    Header(&'a str),
    Field(&'a Pointer),
}

impl ApiSettings {
    /// Gives the settings the one form in which they are stored and compared.
    #[must_use]
    pub fn normalized(mut self) -> Self {
        let lower_all =
            |names: &mut BTreeSet<String>| *names = names.iter().map(|it| it.to_ascii_lowercase()).collect();
        let lower = |name: Option<String>, usual: &str| name.map(|it| it.to_ascii_lowercase()).filter(|it| it != usual);
        self.key_header = lower(self.key_header, "idempotency-key");
        self.version.header = lower(self.version.header, "schema-version");
        lower_all(&mut self.headers);
        if let Some(caller) = &mut self.caller {
            lower_all(&mut caller.credentials);
            lower_all(&mut caller.scope_headers);
            caller.scope.iter_mut().filter(|scope| !scope.starts_with('/')).for_each(|it| it.make_ascii_lowercase());
        }
        self
    }

    pub fn key_location(&self) -> KeyLocation<'_> {
        let in_header = || KeyLocation::Header(self.key_header.as_deref().unwrap_or("idempotency-key"));
        self.key_field.as_ref().map_or_else(in_header, KeyLocation::Field)
    }

    pub fn key_space(&self) -> KeySpace {
        self.key_space.unwrap_or(if self.service.is_some() { KeySpace::Api } else { KeySpace::Operation })
    }

    pub fn requires_key(&self) -> bool {
        self.key_required.unwrap_or(self.service.is_none())
    }

    /// The service, if its middleware asks the host.
    pub fn application(&self) -> Option<&ServiceSettings> {
        self.service.as_ref().filter(|service| service.application)
    }

    pub fn version_header(&self) -> &str {
        self.version.header.as_deref().unwrap_or("schema-version")
    }

    /// The fields that say which key or version a request has, and so are no part of its intent.
    pub fn unfingerprinted_fields(&self) -> Vec<Pointer> {
        let version = self.version.query.iter().map(|name| Pointer::default().key("query").key(name));
        self.key_field.iter().cloned().chain(version).collect()
    }
}

impl ServiceSettings {
    pub fn is_unprotected(&self, method: &str, path: &str) -> bool {
        let matches = |route: &Route| route.method() == method && route.matches_path(path);
        self.unprotected.iter().any(matches) && !paths::has_dot_segment(path)
    }
}
