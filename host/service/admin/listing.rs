//! What a host has: releases, plugins, recent answers and the audit log.

use canonhost_mapping::Entry;
use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Access, Administration, Command, page_size};
use crate::protocol::{NewKeys, Node, Pin, Problem, Route, State};
use crate::release::{Effect, Listed, Relation};
use crate::sandbox::PluginId;
use crate::service::metrics::Sample;
use crate::store::{AuditEntry, Observation, PinCount, PluginInfo};

/// List releases, with how many records pin each.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct ListReleases {
    /// Only this operation's
    pub operation: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ReleaseInfo {
    pub operation: String,
    pub version: Version,
    pub state: State,
    /// The release that took its place, or that of a release which it comes from.
    pub replaced_by: Option<Version>,
    pub revision: i64,
    pub route: Route,
    pub canonicalizer: PluginId,
    /// `sql`, `application`, `http`, `service` or `verify-only`.
    pub effect: String,
    pub from: Option<Version>,
    pub adapter: Option<PluginId>,
    #[schemars(with = "Vec<Map<String, Value>>")]
    pub map: Vec<Entry>,
    pub incompatible: Option<String>,
    pub new_keys: Option<NewKeys>,
    pub records: i64,
    pub last_expires_at_ms: Option<i64>,
    /// Why the host that answered cannot load the release.
    pub load_error: Option<String>,
}

impl Command for ListReleases {
    type Output = Vec<ReleaseInfo>;
    const ACCESS: Access = Access::Read;
    const PATH: &str = "/releases";

    async fn run(self, admin: &Administration, _: &str) -> Result<Vec<ReleaseInfo>, Problem> {
        let Self { operation } = self;
        let catalog = admin.catalog.current().await?;
        let served = match &operation {
            Some(operation) => vec![catalog.served(operation)?],
            None => catalog.operations.values().collect(),
        };
        let releases: Vec<_> =
            served.into_iter().flat_map(|it| it.operation.releases.iter().zip(&it.operation.lineage.0)).collect();
        let filed_under = |(listed, node): &(&Listed, &Node)| {
            let (name, shared) = catalog.key_space().filing_of(&listed.release.definition.operation);
            (name.to_owned(), Pin::filed_under(shared, &node.version))
        };
        let counts = admin.store.count_pins(releases.iter().map(filed_under).collect()).await?;
        Ok(releases.into_iter().zip(counts).map(|((listed, node), pinned)| describe(listed, node, pinned)).collect())
    }
}

fn describe(listed: &Listed, node: &Node, pinned: PinCount) -> ReleaseInfo {
    let definition = &listed.release.definition;
    ReleaseInfo {
        operation: definition.operation.clone(),
        version: definition.version.clone(),
        state: listed.state,
        replaced_by: node.replacement.as_ref().map(|replacement| replacement.by.clone()),
        revision: listed.revision,
        route: definition.route.clone(),
        canonicalizer: definition.canonicalizer.clone(),
        effect: match listed.settings.effect {
            Some(Effect::Sql(_)) => "sql",
            Some(Effect::Application) => "application",
            Some(Effect::Http(_)) => "http",
            Some(Effect::Service) => "service",
            None if listed.load_error.is_some() => "unknown",
            None => "verify-only",
        }
        .into(),
        from: definition.adapter.as_ref().map(|adapter| adapter.from.clone()),
        adapter: definition.adapter_plugin().cloned(),
        map: listed.release.entries.as_deref().unwrap_or_default().to_vec(),
        incompatible: definition.adapter.as_ref().and_then(|adapter| match &adapter.relation {
            Relation::Incompatible(reason) => Some(reason.clone()),
            Relation::Mapped { .. } => None,
        }),
        new_keys: listed.settings.new_keys,
        records: pinned.records,
        last_expires_at_ms: pinned.last_expires_at_ms,
        load_error: listed.load_error.as_ref().map(ToString::to_string),
    }
}

/// List the uploaded plugins.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ListPlugins {}

impl Command for ListPlugins {
    type Output = Vec<PluginInfo>;
    const ACCESS: Access = Access::Read;
    const PATH: &str = "/plugins";

    async fn run(self, admin: &Administration, _: &str) -> Result<Vec<PluginInfo>, Problem> {
        Ok(admin.store.plugins().await?)
    }
}

/// This host's executions, replays and conflicts in the last half hour.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ListActivity {}

impl Command for ListActivity {
    type Output = Vec<Sample>;
    const ACCESS: Access = Access::Read;
    const PATH: &str = "/activity";

    async fn run(self, admin: &Administration, _: &str) -> Result<Vec<Sample>, Problem> {
        Ok(admin.metrics.samples())
    }
}

/// List what an observing gateway would have answered, by route, verdict and reason.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ListObservations {}

impl Command for ListObservations {
    type Output = Vec<Observation>;
    const ACCESS: Access = Access::Read;
    const PATH: &str = "/observations";

    async fn run(self, admin: &Administration, _: &str) -> Result<Vec<Observation>, Problem> {
        Ok(admin.store.observations().await?)
    }
}

/// List who changed what, newest first.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ListAudit {
    /// Only entries with a lower id
    pub before: Option<i64>,
    /// At most this many, up to 1000; 100 by default
    pub limit: Option<u16>,
}

impl Command for ListAudit {
    type Output = Vec<AuditEntry>;
    const ACCESS: Access = Access::Read;
    const PATH: &str = "/audit";

    async fn run(self, admin: &Administration, _: &str) -> Result<Vec<AuditEntry>, Problem> {
        let Self { before, limit } = self;
        Ok(admin.store.audit_entries(before.unwrap_or(i64::MAX), page_size(limit)).await?)
    }
}

/// The OpenAPI document for one major of the user's own API.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct DescribeApi {
    pub major: u64,
}

impl Command for DescribeApi {
    type Output = Value;
    const ACCESS: Access = Access::Read;
    const PATH: &str = "/api/openapi.json";

    async fn run(self, admin: &Administration, _: &str) -> Result<Value, Problem> {
        let Self { major } = self;
        let catalog = admin.catalog.current().await?;
        let operations = catalog.operations.values().map(|served| &served.operation);
        let readers =
            operations.filter_map(|operation| Some(operation.releases[operation.lineage.reader(major)?].loaded()));
        crate::release::openapi::describe(major, readers.collect::<Result<Vec<_>, _>>()?.into_iter())
    }
}
