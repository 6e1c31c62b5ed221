//! Plugins and releases. Their JSON is only text here, so a release that this host cannot read affects no other.

use semver::Version;
use serde::{Deserialize, Serialize};

use super::audit::Audit;
use super::error::Result;
use super::ledger::Store;
use super::query::{Bind, Columns, FromRow, Parameters, Priority, Query, from_columns, only_row, queries};
use crate::protocol::{Digest, State};

queries! {
    "catalog";
    fn generation() -> i64;
    fn raise_generation(from: i64);
    fn plugins() -> PluginInfo;
    fn component(sha256: &Digest) -> Vec<u8>;
    fn add_plugin(name: &str, version: &Version, role: &str, sha256: &Digest, size_bytes: i64, component: &[u8]);
    fn listings() -> StoredListing;
    fn stored_release(operation: &str, version: &Version) -> StoredRelease;
    fn add_release(operation: &str, version: &Version, release: &StoredRelease);
    fn add_revision(operation: &str, version: &Version, revision: i64, settings: &str);
    fn set_revision(operation: &str, version: &Version, revision: i64);
    fn set_state(operation: &str, version: &Version, state: &str, activated_in: Option<i64>);
    fn api_settings() -> String;
    fn set_api_settings(generation: i64, settings: &str);
    fn has_records(operation: Option<&str>) -> bool;
    fn has_no_records(operation: Option<&str>);
    fn stop_attempts();
    fn forget_all_records();
    fn forget_all_calls();
    fn forget_all_reconciliations();
    fn forget_records(key_space: &str, filed_under: &str);
    fn forget_revisions(operation: &str, version: &Version);
    fn forget_release(operation: &str, version: &Version);
}

#[derive(Debug, Clone, Serialize, Deserialize, schemars::JsonSchema)]
pub struct PluginInfo {
    pub name: String,
    pub version: Version,
    /// `canonicalizer` or `adapter`.
    pub role: String,
    pub sha256: Digest,
    pub size_bytes: i64,
    pub uploaded_at_ms: i64,
}
from_columns!(PluginInfo { name, version, role, sha256, size_bytes, uploaded_at_ms });

/// The part of a release that can change.
pub struct StoredListing {
    pub operation: String,
    pub version: Version,
    pub state: String,
    pub first_activated: Option<i64>,
    pub revision: i64,
    /// Of that revision, as JSON.
    pub settings: String,
}
from_columns!(StoredListing { operation, version, state, first_activated, revision, settings });

/// The part of a release that never changes.
pub struct StoredRelease {
    /// As JSON.
    pub definition: String,
    pub canonicalizer: ConfiguredPlugin,
    pub adapter: Option<ConfiguredPlugin>,
}

pub struct ConfiguredPlugin {
    pub sha256: Digest,
    pub configuration: Vec<u8>,
}
from_columns!(ConfiguredPlugin { sha256, configuration });

impl FromRow for StoredRelease {
    fn from_row(row: &mut impl Columns) -> Result<Self> {
        let (definition, canonicalizer) = row.read()?;
        let adapter = Option::zip(row.read()?, row.read()?);
        let adapter = adapter.map(|(sha256, configuration)| ConfiguredPlugin { sha256, configuration });
        Ok(Self { definition, canonicalizer, adapter })
    }
}

impl Bind for &StoredRelease {
    fn bind(&self, parameters: &mut Parameters) {
        self.definition.as_str().bind(parameters);
        for plugin in [Some(&self.canonicalizer), self.adapter.as_ref()] {
            plugin.map(|plugin| &plugin.sha256).bind(parameters);
            plugin.map(|plugin| plugin.configuration.as_slice()).bind(parameters);
        }
    }
}

/// Changes that commit together, and only if the catalog is still the one that they were checked against.
pub struct CatalogChange {
    generation: i64,
    /// Each must find no records.
    conditions: Vec<Query>,
    queries: Vec<Query>,
}

impl CatalogChange {
    pub fn new(generation: i64) -> Self {
        Self { generation, conditions: Vec::new(), queries: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.queries.is_empty()
    }

    pub fn audit(&mut self, audit: &Audit) {
        self.queries.push(audit.query());
    }

    pub fn add_plugin(&mut self, name: &str, version: &Version, role: &str, component: &[u8]) {
        self.queries.push(add_plugin(name, version, role, &Digest::of(component), component.len() as i64, component));
    }

    /// Its first revision must follow.
    pub fn add_release(&mut self, operation: &str, version: &Version, release: &StoredRelease) {
        self.queries.push(add_release(operation, version, release));
    }

    pub fn add_revision(&mut self, operation: &str, version: &Version, revision: i64, settings: &str) {
        self.queries.push(add_revision(operation, version, revision, settings));
        self.queries.push(set_revision(operation, version, revision));
    }

    pub fn set_state(&mut self, operation: &str, version: &Version, state: State) {
        let activated_in = (state == State::Active).then_some(self.generation + 1);
        self.queries.push(set_state(operation, version, state.name(), activated_in));
    }

    /// `settings` is JSON, and `null` for no api.toml.
    pub fn set_api_settings(&mut self, settings: &str) {
        self.queries.push(set_api_settings(self.generation + 1, settings));
    }

    /// The change then commits only if the operation, or else the whole ledger, has no record. Attempts that are under
    /// way count.
    pub fn require_no_records(&mut self, operation: Option<&str>) {
        self.conditions.push(has_no_records(operation).required());
    }

    /// Only a scratch ledger may do this.
    pub fn forget_all_records(&mut self) {
        self.queries.extend([forget_all_records(), forget_all_calls(), forget_all_reconciliations()]);
    }

    /// Removes a release with its records. Only a scratch ledger may do this.
    pub fn forget(&mut self, operation: &str, version: &Version, key_space: &str, filed_under: &str) {
        self.queries.push(forget_records(key_space, filed_under));
        self.queries.extend([forget_revisions, forget_release].map(|query| query(operation, version)));
    }
}

impl Store {
    pub async fn generation(&self) -> Result<i64> {
        only_row(self.read_for_request(generation()).await?)
    }

    /// Whether the change committed. If not, the catalog or the ledger has changed since it was checked.
    pub async fn change_catalog(&self, change: CatalogChange) -> Result<bool> {
        let mut queries = Vec::new();
        if !change.conditions.is_empty() {
            queries.extend([stop_attempts()].into_iter().chain(change.conditions));
        }
        queries.push(raise_generation(change.generation).required());
        queries.extend(change.queries);
        self.write(Priority::Background, queries).await
    }

    /// As JSON, if an api.toml was ever applied.
    pub async fn api_settings(&self) -> Result<Option<String>> {
        Ok(self.read(api_settings()).await?.pop())
    }

    /// Of one operation, or else of any.
    pub async fn has_records(&self, operation: Option<&str>) -> Result<bool> {
        only_row(self.read(has_records(operation)).await?)
    }

    pub async fn plugins(&self) -> Result<Vec<PluginInfo>> {
        self.read(plugins()).await
    }

    pub async fn component(&self, sha256: &Digest) -> Result<Vec<u8>> {
        only_row(self.read(component(sha256)).await?)
    }

    pub async fn listings(&self) -> Result<Vec<StoredListing>> {
        self.read(listings()).await
    }

    /// One for each listing, in order.
    pub async fn releases(&self, listings: &[&StoredListing]) -> Result<Vec<StoredRelease>> {
        let queries = listings.iter().map(|listing| stored_release(&listing.operation, &listing.version)).collect();
        self.engine.read_each(queries).await?.into_iter().map(only_row).collect()
    }
}
