//! Plugins, releases, and the hosts that have loaded them.

use std::time::Duration;

use semver::Version;
use serde::{Deserialize, Serialize};

use super::sql::{FromRow, Json, Name, Row, Statement, damaged, from_columns, query};
use super::{Audit, Result, Store};
use crate::protocol::{Digest, State};
use crate::release::{Definition, Listed, RevisionSettings};
use crate::sandbox::{Plugin, PluginId};

const QUERIES: &str = include_str!("queries/catalogue.sql");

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

impl PluginInfo {
    pub fn id(&self) -> PluginId {
        PluginId { name: self.name.clone(), version: self.version.clone() }
    }
}

/// The part of a release that can change.
pub struct StoredListing {
    pub operation: String,
    pub version: Version,
    pub state: Name<State>,
    pub first_activated: Option<i64>,
    pub revision: i64,
    pub settings: Json<RevisionSettings>,
}
from_columns!(StoredListing { operation, version, state, first_activated, revision, settings });

pub struct StoredRelease {
    pub definition: Definition,
    /// Each plugin's hash and configuration.
    pub canonicalizer: (Digest, Vec<u8>),
    pub adapter: Option<(Digest, Vec<u8>)>,
}

impl FromRow for StoredRelease {
    fn from_row(row: &mut Row) -> Result<Self> {
        let (Json(definition), canonicalizer) = row.take()?;
        Ok(Self { definition, canonicalizer, adapter: if row.next_is_null() { None } else { Some(row.take()?) } })
    }
}

/// Changes that commit together, and only if the catalogue is still the one that they were checked against.
pub struct CatalogueChange {
    generation: i64,
    statements: Vec<Statement>,
}

impl CatalogueChange {
    pub fn new(generation: i64) -> Self {
        Self { generation, statements: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.statements.is_empty()
    }

    pub fn audit(&mut self, audit: &Audit) {
        self.statements.push(audit.statement());
    }

    pub fn add_plugin(&mut self, plugin: &Plugin, component: &[u8]) {
        let (id, size) = (&plugin.id, component.len() as i64);
        self.statements.push(query!(
            "add_plugin",
            id.name.as_str(),
            &id.version,
            plugin.kind.name(),
            &plugin.sha256,
            size,
            component
        ));
    }

    pub fn add_revision(&mut self, listed: &Listed) {
        let (release, definition) = (&listed.release, &listed.release.definition);
        let (operation, version) = (definition.operation.as_str(), &definition.version);
        self.statements.push(match listed.revision {
            1 => query!(
                "add_release",
                operation,
                version,
                Json(definition),
                &release.canonicalizer.plugin.sha256,
                release.canonicalizer.configuration.as_slice(),
                release.adapter.as_ref().map(|adapter| &adapter.plugin.sha256),
                release.adapter.as_ref().map(|adapter| adapter.configuration.as_slice()),
            ),
            revision => query!("set_revision", operation, version, revision),
        });
        self.statements.push(query!("add_revision", operation, version, listed.revision, Json(&listed.settings)));
    }

    pub fn set_state(&mut self, operation: &str, version: &Version, state: State) {
        let activated = (state == State::Active).then_some(self.generation + 1);
        self.statements.push(query!("set_state", operation, version, Name(state), activated));
    }

    /// Removes a release with its records. Only a scratch ledger may do this.
    pub fn forget(&mut self, operation: &str, version: &Version) {
        self.statements.extend([
            query!("forget_records", operation, version),
            query!("forget_revisions", operation, version),
            query!("forget_release", operation, version),
        ]);
    }
}

impl Store {
    pub async fn generation(&self) -> Result<i64> {
        self.read_one(query!("generation").for_request()).await?.ok_or_else(|| damaged("a catalogue without its row"))
    }

    /// The secret that signs tickets, and the database's time. PostgreSQL alone has them.
    pub async fn ticket_basis(&self) -> Result<(Vec<u8>, i64)> {
        self.read_one(query!("ticket_basis")).await?.ok_or_else(|| damaged("a catalogue without its row"))
    }

    /// Whether the change committed. If not, the catalogue has moved on.
    pub async fn change_catalogue(&self, mut change: CatalogueChange) -> Result<bool> {
        change.statements.insert(0, query!("raise_generation", change.generation).into_guard());
        self.write(change.statements).await
    }

    pub async fn plugins(&self) -> Result<Vec<PluginInfo>> {
        self.read(query!("plugins")).await
    }

    pub async fn component(&self, sha256: &Digest) -> Result<Vec<u8>> {
        let component = self.read_one::<Vec<u8>>(query!("component", sha256)).await?;
        component
            .filter(|bytes| Digest::of(bytes) == *sha256)
            .ok_or_else(|| damaged(format!("other bytes for the plugin {sha256}")))
    }

    pub async fn listings(&self) -> Result<Vec<StoredListing>> {
        self.read(query!("listings")).await
    }

    pub async fn release(&self, operation: &str, version: &Version) -> Result<StoredRelease> {
        self.read_one(query!("release", operation, version))
            .await?
            .ok_or_else(|| damaged("a listing without its release"))
    }

    pub async fn heartbeat(&self, host: &str, generation: i64) -> Result<()> {
        self.write([query!("heartbeat", host, generation)]).await.map(drop)
    }

    /// Removes this host, and any that have been silent for a day.
    pub async fn forget_host(&self, host: &str) -> Result<()> {
        self.write([query!("forget_hosts", host)]).await.map(drop)
    }

    /// The hosts that were heard from within `liveness`, and have yet to load this generation.
    pub async fn hosts_behind(&self, generation: i64, liveness: Duration) -> Result<Vec<String>> {
        self.read(query!("hosts_behind", generation, liveness)).await
    }
}
