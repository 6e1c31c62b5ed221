//! Uploads plugins and publishes releases. All that one command brings is checked first, and commits together.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};

use super::{Access, Command};
use crate::delivery::provider;
use crate::protocol::{Digest, Problem, State};
use crate::release::check::{self, Admitted, Change, Context};
use crate::release::{Draft, Effect, Listed, Operation};
use crate::sandbox::{Plugin, PluginId, stock};
use crate::service::catalogue::{Catalogue, program_of};
use crate::service::{Service, blocking};
use crate::store::{Audit, CatalogueChange, Dialect};

/// Upload plugins and publish releases, all or none.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Apply {
    pub plugins: Vec<Upload>,
    /// Each after the release that it comes from.
    pub releases: Vec<Draft>,
    /// Also activate those of the releases that await their first activation.
    pub activate: bool,
    pub dry_run: bool,
    /// Only the host's own process can set this.
    #[serde(skip)]
    pub mode: Mode,
}

#[derive(Default, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Live,
    /// An edited release replaces the old one, whose records go with it.
    Scratch,
    /// The effects are meant for another host. SQLite's are prepared only if the user's tables are here.
    Offline { has_tables: bool },
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Upload {
    /// Names the file in a refusal.
    pub label: String,
    /// In base64.
    #[serde(serialize_with = "to_base64", deserialize_with = "from_base64")]
    #[schemars(with = "String")]
    pub component: bytes::Bytes,
}

fn to_base64<S: serde::Serializer>(bytes: &bytes::Bytes, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
}

fn from_base64<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<bytes::Bytes, D::Error> {
    BASE64_STANDARD.decode(String::deserialize(deserializer)?).map(Into::into).map_err(serde::de::Error::custom)
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Applied {
    pub plugins: Vec<AppliedPlugin>,
    pub releases: Vec<AppliedRelease>,
    /// Published releases that need the operator's attention, whether or not this command names them.
    #[serde(default)]
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct AppliedPlugin {
    pub id: PluginId,
    pub role: String,
    pub sha256: Digest,
    pub is_new: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct AppliedRelease {
    pub operation: String,
    pub version: Version,
    pub change: Change,
    pub revision: i64,
    pub activated: bool,
    /// It took the place of an earlier release of this version, in a scratch ledger.
    pub replaced: bool,
    /// Fields for which the trial could make no valid request.
    pub unexercised: Vec<String>,
}

impl Command for Apply {
    type Output = Applied;
    const ACCESS: Access = Access::Change;
    const PATH: &str = "/apply";

    async fn run(self, service: &Service, actor: &str) -> Result<Applied, Problem> {
        service.apply(self, actor).await
    }
}

type Operations = BTreeMap<Arc<str>, Arc<Operation>>;

impl Service {
    pub(in crate::service) async fn upload_stock_plugins(&self) -> Result<(), Problem> {
        let catalogue = self.current_catalogue().await?;
        let is_new = |bytes: &&[u8]| catalogue.plugins.iter().all(|known| known.sha256 != Digest::of(bytes));
        let upload = |bytes| Upload { label: "a stock plugin".into(), component: bytes::Bytes::from_static(bytes) };
        let plugins = stock::COMPONENTS.into_iter().filter(is_new).map(upload).collect();
        self.apply(Apply { plugins, ..Apply::default() }, "canonhost").await.map(drop)
    }

    async fn apply(&self, apply: Apply, actor: &str) -> Result<Applied, Problem> {
        let turn = self.administering.lock().await;
        let mut uploads = Vec::new();
        for Upload { label, component } in &apply.plugins {
            let (sandbox, bytes) = (self.sandbox.clone(), component.clone());
            let plugin = blocking(move || sandbox.admit(&bytes)).await?;
            uploads.push((plugin.map_err(|error| Problem::refused(format!("{label}: {error}")))?, component));
        }
        let applied = loop {
            let catalogue = self.current_catalogue().await?;
            let (mut change, mut applied) = (CatalogueChange::new(catalogue.generation), Applied::default());
            let mut plugins = BTreeMap::new();
            for (plugin, component) in &uploads {
                let is_new = admit_plugin(&catalogue, &mut plugins, plugin)?;
                if is_new {
                    change.add_plugin(plugin, component);
                    change.audit(&Audit::new(actor, "upload", &plugin.id));
                }
                let (id, role, sha256) = (plugin.id.clone(), plugin.kind.name().into(), plugin.sha256.clone());
                applied.plugins.push(AppliedPlugin { id, role, sha256, is_new });
            }
            let (releases, operations) = self.admit_releases(&apply, &catalogue, plugins, &mut change, actor).await?;
            applied.releases = releases;
            applied.warnings =
                blocking(move || operations.values().flat_map(|it| it.default_warnings()).collect()).await?;
            if apply.dry_run || change.is_empty() || self.commit(change, apply.mode == Mode::Scratch).await? {
                break applied;
            }
        };
        drop(turn);
        for release in applied.releases.iter().filter(|release| release.activated && !apply.dry_run) {
            self.activate(&release.operation, &release.version, true, actor).await?;
        }
        Ok(applied)
    }

    /// Once this returns true, this host acts on the change.
    pub(super) async fn commit(&self, change: CatalogueChange, may_replace: bool) -> Result<bool, Problem> {
        let _turn = self.reloading.lock().await;
        let committed = self.store.change_catalogue(change).await?;
        let previous = if may_replace { Arc::new(Catalogue::unloaded()) } else { self.catalogue.load_full() };
        self.load_catalogue(&previous).await?;
        Ok(committed)
    }

    async fn admit_releases(
        &self,
        apply: &Apply,
        catalogue: &Catalogue,
        mut plugins: BTreeMap<PluginId, Arc<Plugin>>,
        change: &mut CatalogueChange,
        actor: &str,
    ) -> Result<(Vec<AppliedRelease>, Operations), Problem> {
        let mut operations: Operations =
            catalogue.operations.iter().map(|(name, it)| (name.clone(), it.operation.clone())).collect();
        if apply.mode == Mode::Scratch {
            forget_edited(&apply.releases, &mut operations, change);
        }
        let mut applied = Vec::new();
        for draft in &apply.releases {
            let definition = &draft.definition;
            for id in definition.plugins() {
                if let Some(known) =
                    catalogue.plugins.iter().find(|known| known.id() == *id && !plugins.contains_key(id))
                {
                    plugins.insert(id.clone(), self.load_plugin(known.sha256.clone()).await?);
                }
            }
            let inputs = (draft.clone(), operations.clone(), plugins.clone());
            let admitted =
                blocking(move || check::admit(inputs.0, &Context { operations: &inputs.1, plugins: &inputs.2 }))
                    .await?;
            let refused = |refusal| Problem::refused(format!("{definition} is refused:{refusal}"));
            let Admitted { listed, change: kind, unexercised } = admitted.map_err(refused)?;
            if kind != Change::Unchanged {
                self.check_effect(&listed, apply.mode).await?.map_err(|reason| refused(reason.into()))?;
                change.add_revision(&listed);
                change.audit(&Audit::new(actor, "publish", format!("{definition}, revision {}", listed.revision)));
            }
            let activated = apply.activate && listed.state == State::Published && !definition.verify_only;
            applied.push(AppliedRelease {
                operation: definition.operation.clone(),
                version: definition.version.clone(),
                change: kind,
                revision: listed.revision,
                activated,
                replaced: kind == Change::Published
                    && catalogue.listed(&definition.operation, &definition.version).is_ok(),
                unexercised,
            });
            let empty = || Arc::new(Operation::new(&definition.operation, Vec::new()));
            let operation = operations.entry(definition.operation.as_str().into()).or_insert_with(empty);
            // The warnings describe the operation as it will be after the activations.
            let state = if activated { State::Active } else { listed.state };
            *operation = Arc::new(operation.with(Listed { state, ..listed }));
        }
        Ok((applied, operations))
    }

    /// Whether the effect can run on this host and database.
    async fn check_effect(&self, listed: &Listed, mode: Mode) -> Result<Result<(), String>, Problem> {
        let (dialect, engine) = (self.store.dialect, self.store.dialect.name());
        Ok(match (&listed.settings.effect, program_of(listed, dialect), mode) {
            (_, _, Mode::Offline { has_tables: false }) | (_, None, Mode::Offline { .. }) | (None, ..) => Ok(()),
            (_, Some(program), _) => {
                self.store.prepare(program).await?.map_err(|reason| format!("[effect] `{engine}`: {reason}"))
            }
            (Some(Effect::Sql(_)), None, _) => {
                Err(format!("[effect] needs `{engine}`, the engine that this host runs on"))
            }
            (Some(Effect::Application), ..) if dialect == Dialect::Postgres => Ok(()),
            (Some(Effect::Application), ..) => Err("[effect] `application` needs a host on PostgreSQL".into()),
            (Some(Effect::Http(http)), ..) => {
                http.secret_headers.values().try_for_each(|name| provider::secret(name).map(drop))
            }
        })
    }
}

/// Says whether the plugin is new.
fn admit_plugin(
    catalogue: &Catalogue,
    plugins: &mut BTreeMap<PluginId, Arc<Plugin>>,
    plugin: &Arc<Plugin>,
) -> Result<bool, Problem> {
    let stored = catalogue.plugins.iter().find(|known| known.id() == plugin.id).map(|known| known.sha256.clone());
    match plugins.insert(plugin.id.clone(), plugin.clone()).map(|earlier| earlier.sha256.clone()).or(stored) {
        Some(sha256) if sha256 != plugin.sha256 => Err(Problem::refused(format!(
            "{} belongs to the component with SHA-256 {sha256} for ever; give this one a new version",
            plugin.id
        ))),
        known => Ok(known.is_none()),
    }
}

/// Drops each release whose definition was edited, with all that come from it.
fn forget_edited(drafts: &[Draft], operations: &mut Operations, change: &mut CatalogueChange) {
    for (name, operation) in operations {
        let mut kept: Vec<Listed> = Vec::new();
        for listed in &operation.releases {
            let stored = &listed.release.definition;
            let is_edited = drafts.iter().any(|draft| check::redefines(draft, stored));
            let has_parent = |from: &Version| kept.iter().any(|parent| parent.release.definition.version == *from);
            if is_edited || !stored.adapter.as_ref().is_none_or(|adapter| has_parent(&adapter.from)) {
                change.forget(name, &stored.version);
            } else {
                kept.push(listed.clone());
            }
        }
        *operation = Arc::new(Operation::new(name, kept));
    }
}
