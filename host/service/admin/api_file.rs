//! Applying `api.toml`, which must never make a recorded key new.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Administration;
use crate::protocol::Problem;
use crate::release::Operation;
use crate::release::api::{self, ApiSettings};
use crate::service::background::LIVENESS;
use crate::service::catalog::Snapshot;
use crate::service::pipeline::NO_HASH_KEYS;
use crate::sql::Dialect;
use crate::store::{Audit, CatalogChange};

/// What becomes of `api.toml`.
#[derive(Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ApiChange {
    #[default]
    Keep,
    Remove,
    Set(Box<ApiSettings>),
}

/// What became of `api.toml`.
#[derive(Debug, Default, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum AppliedApi {
    #[default]
    Unchanged,
    Applied,
    Removed,
}

impl ApiChange {
    /// The settings that hold after the change.
    pub(super) fn resulting(&self, catalog: &Snapshot) -> Result<Option<ApiSettings>, Problem> {
        if let Some(cause) = &catalog.api_error {
            return Err(Problem::refused(cause));
        }
        Ok(match self {
            Self::Keep => catalog.api_settings().cloned(),
            Self::Remove => None,
            Self::Set(settings) => {
                let settings = settings.clone().normalized();
                settings.check().map_err(|mistake| refusal(&mistake.to_string()))?;
                Some(settings)
            }
        })
    }
}

fn refusal(reason: &str) -> Problem {
    Problem::refused(format!("api.toml is refused: {reason}"))
}

/// One command's change of `api.toml`, against one generation of the catalog.
pub(super) struct ApiUpdate<'a> {
    pub admin: &'a Administration,
    pub catalog: &'a Snapshot,
    pub new: Option<&'a ApiSettings>,
    pub is_scratch: bool,
}

impl ApiUpdate<'_> {
    /// Checks the change, and adds it to what will commit. `warnings` gets what the operator should know of it.
    pub async fn write(
        &self,
        change: &mut CatalogChange,
        actor: &str,
        warnings: &mut Vec<String>,
    ) -> Result<AppliedApi, Problem> {
        let old = self.catalog.api_settings();
        if old == self.new {
            return Ok(AppliedApi::Unchanged);
        }
        if self.new.and_then(ApiSettings::application).is_some() && self.admin.store.dialect() != Dialect::Postgres {
            return Err(refusal(
                "[service] `application` records each key in the application's own transaction, so it needs a host on \
                 that PostgreSQL database; start one with `canonhost serve --database-url postgres://...`",
            ));
        }
        self.check_hosts().await?;
        let releases = self.catalog.operations.values().flat_map(|served| &served.operation.releases);
        let majors_on_host =
            releases.filter(|it| it.may_run_on_host()).map(|it| it.release.definition.version.major.max(1));
        let edits = api::key_changing_edits(old, self.new, majors_on_host.max().unwrap_or(0)).join(", and ");
        match (edits.is_empty(), !edits.is_empty() && self.admin.store.has_records(None).await?) {
            (true, _) => {}
            (false, false) => change.require_no_records(None),
            (false, true) if self.is_scratch => {
                change.forget_all_records();
                warnings.push(format!("every record is dropped, since {edits} makes their keys new"));
            }
            (false, true) => {
                return Err(refusal(&format!(
                    "the ledger has records, and {edits} would make their keys new or unreadable, so that a retry could \
                     execute twice. To get there safely, serve the new settings to new clients from a second ledger, and \
                     keep this one until its records have expired; or stop taking keys here, wait until `record list` is \
                     empty, and apply again"
                )));
            }
        }
        warnings.extend(api::warnings(old, self.new));
        change.set_api_settings(&serde_json::json!(self.new).to_string());
        change.audit(&Audit::new(actor, if self.new.is_some() { "apply" } else { "remove" }, api::FILE_NAME));
        Ok(if self.new.is_some() { AppliedApi::Applied } else { AppliedApi::Removed })
    }

    async fn check_hosts(&self) -> Result<(), Problem> {
        let hosts = self.admin.store.hosts_seen_within(LIVENESS).await?;
        if let Some(host) = hosts.iter().find(|host| host.format == 1) {
            return Err(refusal(&format!(
                "{} runs an older canonhost that cannot read it; upgrade every host first",
                host.id
            )));
        }
        let keyless = hosts.iter().find(|host| host.hash_keys.is_empty()).map(|host| &host.id);
        let keyless = keyless.or(Some(&self.admin.host_id).filter(|_| self.admin.keyring.current_id().is_none()));
        match keyless.filter(|_| self.new.is_some_and(|api| api.service.is_some())) {
            Some(id) => Err(refusal(&format!("{id} has no hash key: {NO_HASH_KEYS}"))),
            None => Ok(()),
        }
    }

    /// For each new label, the operations that it declares unchanged.
    pub fn label_notes(&self, operations: &BTreeMap<Arc<str>, Arc<Operation>>) -> Vec<String> {
        let known = self.catalog.api_settings().map_or(0, |api| api.version.labels.len());
        let labels = self.new.into_iter().flat_map(|api| &api.version.labels).zip(1..).skip(known);
        let note = |(label, major): (&String, u64)| {
            let is_unchanged = |it: &&Arc<Operation>| {
                it.lineage.of_major(major).next().is_none()
                    && it.lineage.0.iter().any(|node| node.version.major < major)
            };
            let names: Vec<_> = operations.values().filter(is_unchanged).map(|operation| &*operation.name).collect();
            (!names.is_empty()).then(|| {
                format!("the label {label:?} states that these operations are unchanged in it: {}", names.join(", "))
            })
        };
        labels.filter_map(note).collect()
    }
}
