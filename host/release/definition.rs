//! A release apart from its files: the part that never changes, and the settings that a revision may.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use canonhost_mapping::media::Accepted;
use canonhost_mapping::{Entry, Pointer};
use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Effect;
use super::api::KeyLocation;
use super::stock_options::has_decimal_entry;
use crate::protocol::{Algorithm, NewKeys, Route};
use crate::sandbox::PluginId;

/// What an author asks to publish.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Draft {
    pub definition: Definition,
    #[serde(rename = "terms")]
    pub settings: RevisionSettings,
    #[serde(default)]
    pub cases: Vec<Case>,
}

/// Everything that a fingerprint or a replay depends on. It is stored as JSON, so fields may only be added.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Definition {
    pub operation: String,
    pub version: Version,
    /// A faulty release of the same major, whose place in the tree this one takes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaces: Option<Version>,
    pub route: Route,
    /// The body's JSON Schema, as JSON text.
    pub schema: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub body_optional: bool,
    #[serde(default)]
    pub query: BTreeSet<String>,
    /// In place of `query`: the JSON Schema of an object that holds the query parameters, as JSON text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub query_schema: Option<String>,
    /// In lower case.
    #[serde(default)]
    pub headers: BTreeSet<String>,
    /// In lower case. `idempotency-key` if absent.
    pub key_header: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub key_field: Option<Pointer>,
    pub canonicalizer: PluginId,
    #[serde(default)]
    pub canonicalizer_options: Map<String, Value>,
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, String>")]
    pub volatile: BTreeMap<String, Pointer>,
    #[serde(default)]
    pub verify_only: bool,
    #[serde(default)]
    pub digest: Algorithm,
    pub adapter: Option<Adaptation>,
    pub response: Option<Response>,
    /// The host sets these when it publishes the release, and ignores any that a draft gives.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub reading_rules: BTreeSet<ReadingRule>,
}

/// A change in how requests are read. It holds only for releases that were published with it, because the records of
/// earlier releases were fingerprinted without it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ReadingRule {
    /// No default is filled in for a PATCH route or for a `readOnly` property.
    SkipPatchAndReadOnlyDefaults,
    /// Defaults are filled in inside a union of one object or list and `null`.
    FillDefaultsInOptionalModels,
    /// A schema whose `$schema` names a draft from 4 to 2019-09 has that draft's meaning.
    HeedOlderDraft,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Adaptation {
    pub from: Version,
    pub relation: Relation,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
pub enum Relation {
    Mapped {
        plugin: PluginId,
        #[serde(default)]
        #[schemars(with = "Vec<Map<String, Value>>")]
        map: Vec<Entry>,
        #[serde(default)]
        options: Map<String, Value>,
    },
    /// No mapping exists, for the reason that the author gives here.
    Incompatible(String),
}

fn first_response_version() -> u32 {
    1
}

/// A new representation of outcomes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Response {
    #[serde(default = "first_response_version")]
    pub version: u32,
    /// Mapping entries from the earlier representation to this one.
    #[serde(default)]
    #[schemars(with = "Vec<Map<String, Value>>")]
    pub map: Vec<Entry>,
    /// The adapter that carries out its `custom` entries.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plugin: Option<PluginId>,
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub options: Map<String, Value>,
}

/// What a revision may change. No fingerprint depends on it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename = "Terms")]
pub struct RevisionSettings {
    pub effect: Option<Effect>,
    #[serde(with = "humantime_serde", default = "RevisionSettings::default_retention")]
    #[schemars(with = "String")]
    pub retention: Duration,
    pub new_keys: Option<NewKeys>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_required: Option<bool>,
    /// Where the canonicalizer's document may differ from the stock reading. A stored release has none if its
    /// canonicalizer is a stock one, or if it was published before canonicalizers were held to a declaration.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Vec<String>>")]
    pub normalizes: Option<BTreeSet<Pointer>>,
    /// The media types that only the release's own canonicalizer reads. The host takes them from the cases.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub raw_media_types: BTreeSet<String>,
}

/// Two requests that the author says are, or are not, the same intent: `old` of the parent and `new` of this release, or
/// `one` and `other` of this release.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Case {
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub old: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub new: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub one: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub other: Option<Value>,
    pub same: bool,
}

impl Definition {
    pub fn key_header(&self) -> &str {
        self.key_header.as_deref().unwrap_or("idempotency-key")
    }

    /// Where its own manifest says that the key is, if it does.
    pub fn key_location(&self) -> Option<KeyLocation<'_>> {
        self.key_field.as_ref().map(KeyLocation::Field).or(self.key_header.as_deref().map(KeyLocation::Header))
    }

    pub fn key_header_as_shown(&self) -> &str {
        self.key_header.as_deref().unwrap_or("Idempotency-Key")
    }

    /// The plugins that it names: its canonicalizer, and then any adapters for requests and for responses.
    pub fn plugins(&self) -> impl Iterator<Item = &PluginId> {
        std::iter::once(&self.canonicalizer).chain(self.adapter_plugin()).chain(self.response_plugin())
    }

    pub fn response_plugin(&self) -> Option<&PluginId> {
        self.response.as_ref()?.plugin.as_ref()
    }

    pub fn adapter_plugin(&self) -> Option<&PluginId> {
        match &self.adapter.as_ref()?.relation {
            Relation::Mapped { plugin, .. } => Some(plugin),
            Relation::Incompatible(_) => None,
        }
    }

    /// Whether its parent has the same major version, which makes it a minor or a patch release.
    pub fn is_within_major(&self) -> bool {
        self.adapter.as_ref().is_some_and(|adapter| adapter.from.major == self.version.major)
    }

    /// Whether its stored JSON has a field that a host of ledger format 1 would reject.
    pub fn needs_format_2(&self) -> bool {
        let has_new_keys = self.key_field.is_some() || self.body_optional || self.query_schema.is_some();
        let maps_decimals = matches!(&self.adapter, Some(Adaptation { relation: Relation::Mapped { map, .. }, .. }) if has_decimal_entry(map));
        let has_new_response =
            self.response.as_ref().is_some_and(|it| it.plugin.is_some() || has_decimal_entry(&it.map));
        has_new_keys
            || self.replaces.is_some()
            || maps_decimals
            || has_new_response
            || !self.reading_rules.is_empty()
            || self.route.has_text_around_parameter()
    }

    /// Each release that has been replaced, by itself or with an ancestor, and what took that place. The definitions are one
    /// operation's, in ascending order.
    pub fn replaced_among<'a>(
        definitions: impl Iterator<Item = &'a Self> + Clone,
    ) -> BTreeMap<&'a Version, &'a Version> {
        let mut replaced: BTreeMap<_, _> =
            definitions.clone().filter_map(|it| Some((it.replaces.as_ref()?, &it.version))).collect();
        for definition in definitions {
            if let Some(&by) = definition.adapter.as_ref().and_then(|adapter| replaced.get(&adapter.from)) {
                replaced.entry(&definition.version).or_insert(by);
            }
        }
        replaced
    }

    /// Whether the two give every request the same canonical form.
    pub fn reads_as(&self, other: &Self) -> bool {
        let is_about_reading = |key: &String| !["version", "replaces", "adapter", "response"].contains(&key.as_str());
        self.reading_rules == other.reading_rules && !self.changed_keys(other).iter().any(is_about_reading)
    }

    pub fn has_rule(&self, rule: ReadingRule) -> bool {
        self.reading_rules.contains(&rule)
    }

    /// The media types that its options list, if its canonicalizer is the stock `content`.
    pub fn listed_media_types(&self) -> Option<Accepted> {
        let options = Some(&self.canonicalizer_options).filter(|_| self.canonicalizer.name == "content")?;
        Accepted::deserialize(options).ok()
    }

    /// The manifest's keys in which two definitions differ. The reading rules are not the author's, so they never
    /// count as an edit.
    pub fn changed_keys(&self, other: &Self) -> Vec<String> {
        let (one, other) = (serde_json::json!(self), serde_json::json!(other));
        let in_manifest = |key: &String| if key == "body_optional" { "body_required".into() } else { key.clone() };
        let keys: BTreeSet<_> = [&one, &other].into_iter().filter_map(Value::as_object).flat_map(Map::keys).collect();
        keys.into_iter().filter(|key| *key != "reading_rules" && one[key] != other[key]).map(in_manifest).collect()
    }
}

impl std::fmt::Display for Definition {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.operation, self.version)
    }
}

impl Default for RevisionSettings {
    fn default() -> Self {
        Self {
            effect: None,
            retention: Self::default_retention(),
            new_keys: None,
            key_required: None,
            normalizes: None,
            raw_media_types: BTreeSet::new(),
        }
    }
}

impl RevisionSettings {
    pub fn default_retention() -> Duration {
        Duration::from_secs(30 * 24 * 60 * 60)
    }

    pub fn check_retention(retention: Duration) -> Result<(), String> {
        match (Duration::from_secs(1)..=Duration::from_secs(100 * 366 * 86_400)).contains(&retention) {
            true => Ok(()),
            false => Err("`retention` must be from 1 second to 100 years".into()),
        }
    }

    /// Whether its stored JSON has a field that a host of ledger format 1 would reject.
    pub fn needs_format_2(&self) -> bool {
        self.key_required.is_some()
            || self.normalizes.is_some()
            || self.effect.as_ref().is_some_and(Effect::needs_format_2)
    }

    pub fn is_for_service(&self) -> bool {
        self.effect == Some(Effect::Service)
    }

    pub fn retention_ms(&self) -> i64 {
        i64::try_from(self.retention.as_millis()).unwrap_or(i64::MAX)
    }

    /// Whether the two differ in no more than the layout and comments of their SQL.
    pub fn is_equivalent(&self, other: &Self) -> bool {
        let normalized =
            |settings: &Self| Self { effect: settings.effect.as_ref().map(Effect::normalized), ..settings.clone() };
        normalized(self) == normalized(other)
    }
}
