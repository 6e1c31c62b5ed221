//! Uploads plugins and publishes releases. All that one command brings is checked first, and commits together.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};

use super::api_file::{ApiChange, ApiUpdate, AppliedApi};
use super::{Access, Administration, Command, lifecycle, replacement, routes};
use crate::delivery::provider;
use crate::protocol::{Digest, Pin, Problem, State};
use crate::release::check::{self, Admitted, Change};
use crate::release::normalizing::REFERENCE_SHA256;
use crate::release::{Configured, Definition, Draft, Effect, Listed, Operation};
use crate::sandbox::{Plugin, PluginId, stock};
use crate::service::background::LIVENESS;
use crate::service::candidate::{Candidate, refusal};
use crate::service::catalog::{LoadedPlugin, Snapshot, prepare_effect};
use crate::service::tasks::blocking;
use crate::sql::Dialect;
use crate::store::{Audit, CatalogChange, ConfiguredPlugin, EffectError, StoredRelease};

/// Upload plugins, publish releases and apply api.toml, all or none.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Apply {
    pub plugins: Vec<Upload>,
    /// Each after the release that it comes from.
    pub releases: Vec<Draft>,
    #[serde(skip_serializing_if = "is_default")]
    pub api: ApiChange,
    /// Also activate those of the releases that await their first activation.
    pub activate: bool,
    pub dry_run: bool,
    /// An edited release replaces the old one, whose records go with it. Only the host's own process can set this.
    #[serde(skip)]
    pub is_scratch: bool,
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

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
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
    /// The releases that a `replaces` has stopped for good.
    #[serde(default)]
    pub replaced: Vec<String>,
    #[serde(default)]
    pub api: AppliedApi,
    /// What api.toml leaves unprotected, and published releases that need the operator's attention, whether or not this command names them.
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
    /// What else its author should know, such as requests that its canonicalizer merges.
    #[serde(default)]
    pub notes: Vec<String>,
}

impl Command for Apply {
    type Output = Applied;
    const ACCESS: Access = Access::Change;
    const PATH: &str = "/apply";

    async fn run(self, admin: &Administration, actor: &str) -> Result<Applied, Problem> {
        let exclusive = admin.exclusive.lock().await;
        let mut uploads = Vec::new();
        for Upload { label, component } in &self.plugins {
            let (sandbox, bytes) = (admin.sandbox.clone(), component.clone());
            let plugin = blocking(move || sandbox.admit(&bytes)).await?;
            uploads.push((plugin.map_err(|error| Problem::refused(format!("{label}: {error}")))?, component.clone()));
        }
        let applied = loop {
            let catalog = admin.catalog.current().await?;
            let mut publication = Publication::new(admin, &catalog, actor);
            let plugins = uploads.iter().map(|(plugin, bytes)| publication.add_plugin(plugin, bytes));
            let plugins = plugins.collect::<Result<_, _>>()?;
            let mut releases = publication.add_releases(&self).await?;
            let Publication { mut candidate, mut change, .. } = publication;
            let catalogs = (&*catalog, &candidate);
            let replaced = replacement::switch_over(catalogs, &mut releases, self.activate, &mut change, actor)?;
            let (mut api, mut warnings) = (AppliedApi::Unchanged, Vec::new());
            // An upload of plugins alone must work even where this host cannot read api.toml.
            if self.api != ApiChange::Keep || !self.releases.is_empty() {
                let new = self.api.resulting(&catalog)?;
                candidate.check_against(new.as_ref())?;
                let update = ApiUpdate { admin, catalog: &catalog, new: new.as_ref(), is_scratch: self.is_scratch };
                api = update.write(&mut change, actor, &mut warnings).await?;
                warnings.extend(update.label_notes(&candidate.operations));
            }
            if !self.is_scratch {
                routes::protect_records(admin, &catalog, &self.releases, &mut change, api).await?;
            }
            if !self.activate {
                routes::refuse_takeover_without_activation(&catalog, &self.releases)?;
            }
            // Only a whole project says what becomes of api.toml.
            if self.api != ApiChange::Keep {
                warnings.extend(routes::missing_from_project(&candidate, &self.releases));
            }
            // The warnings describe the catalog as it will be after the activations.
            releases.iter().filter(|it| it.activated).for_each(|it| candidate.activate(&it.operation, &it.version));
            let about_defaults =
                move || candidate.operations.values().flat_map(|it| it.default_warnings()).collect::<Vec<_>>();
            warnings.extend(blocking(about_defaults).await?);
            let applied = Applied { plugins, releases, replaced, api, warnings };
            if self.dry_run || change.is_empty() || admin.catalog.commit(change, self.is_scratch).await? {
                break applied;
            }
        };
        drop(exclusive);
        if applied.api != AppliedApi::Unchanged && !self.dry_run {
            // Requests that are passed on never learn from the database that the catalog has changed.
            lifecycle::wait_for_hosts(admin, &admin.catalog.cached(), &["api.toml".into()]).await?;
        }
        let activated = applied.releases.iter().filter(|release| release.activated && !self.dry_run);
        let activated: Vec<_> = activated.map(|release| (release.operation.as_str(), &release.version)).collect();
        lifecycle::activate(admin, &activated, true, actor).await?;
        Ok(applied)
    }
}

impl Administration {
    pub(in crate::service) async fn upload_stock_plugins(&self) -> Result<(), Problem> {
        let catalog = self.catalog.current().await?;
        // A ledger's own plugin keeps its name and version for ever, even where a stock plugin has since taken them.
        let is_new =
            |(id, _): &(&str, _)| catalog.plugins.iter().all(|it| format!("{}@{}", it.name, it.version) != *id);
        let upload =
            |(_, bytes)| Upload { label: "a stock plugin".into(), component: bytes::Bytes::from_static(bytes) };
        let plugins: Vec<_> = stock::IDS.into_iter().zip(stock::COMPONENTS).filter(is_new).map(upload).collect();
        if plugins.is_empty() {
            return Ok(());
        }
        Apply { plugins, ..Apply::default() }.run(self, "canonhost").await.map(drop)
    }
}

/// One try at checking a command against a generation of the catalog, and the change that it would commit.
struct Publication<'a> {
    admin: &'a Administration,
    catalog: &'a Snapshot,
    actor: &'a str,
    candidate: Candidate,
    change: CatalogChange,
}

impl<'a> Publication<'a> {
    fn new(admin: &'a Administration, catalog: &'a Snapshot, actor: &'a str) -> Self {
        let operations = catalog.operations.iter().map(|(name, served)| (name.clone(), served.operation.clone()));
        let candidate = Candidate { operations: operations.collect(), ..Candidate::default() };
        Self { admin, catalog, actor, candidate, change: CatalogChange::new(catalog.generation) }
    }

    fn uploaded(&self, id: &PluginId) -> Option<&'a Digest> {
        let known = self.catalog.plugins.iter().find(|known| known.name == id.name && known.version == id.version);
        known.map(|known| &known.sha256)
    }

    fn add_plugin(&mut self, plugin: &Arc<Plugin>, component: &[u8]) -> Result<AppliedPlugin, Problem> {
        let (id, role) = (&plugin.id, plugin.kind.name());
        let is_new = self.candidate.add_plugin(plugin, self.uploaded(id))?;
        if is_new {
            self.change.add_plugin(&id.name, &id.version, role, component);
            self.change.audit(&Audit::new(self.actor, "upload", id));
        }
        Ok(AppliedPlugin { id: id.clone(), role: role.into(), sha256: plugin.sha256.clone(), is_new })
    }

    async fn add_releases(&mut self, apply: &Apply) -> Result<Vec<AppliedRelease>, Problem> {
        if apply.is_scratch {
            self.forget_edited(&apply.releases);
        }
        for draft in &apply.releases {
            self.load_plugins(&draft.definition).await?;
        }
        if !apply.releases.is_empty() {
            let reference = self.admin.catalog.plugin(&REFERENCE_SHA256).await?;
            let reference = reference.into_result().map_err(Problem::unavailable)?;
            self.candidate.plugins.entry(reference.id.clone()).or_insert(reference);
        }
        let (mut candidate, drafts) = (std::mem::take(&mut self.candidate), apply.releases.clone());
        let admitted;
        (admitted, self.candidate) =
            blocking(move || candidate.add_releases(&drafts).map(|it| (it, candidate))).await??;
        let hosts = self.admin.store.hosts_seen_within(LIVENESS).await?;
        let older_host = hosts.iter().find(|host| host.format == 1).map(|host| host.id.as_str());
        let mut checked_effects = Vec::new();
        for Admitted { listed, .. } in admitted.iter().filter(|release| release.change != Change::Unchanged) {
            self.check_label(listed, apply.is_scratch)?;
            older_host.map_or(Ok(()), |id| self.check_for_older_host(listed, id))?;
            // The releases of a drafted API all have one effect.
            if !checked_effects.contains(&&listed.settings.effect) {
                self.check_on_this_host(listed).await?;
                checked_effects.push(&listed.settings.effect);
            }
            self.write_revision(listed);
        }
        let report = |Admitted { listed, change, unexercised, notes, .. }| {
            let Definition { operation, version, verify_only, .. } = &listed.release.definition;
            AppliedRelease {
                operation: operation.clone(),
                version: version.clone(),
                change,
                revision: listed.revision,
                activated: apply.activate && listed.state == State::Published && !verify_only,
                replaced: change == Change::Published && self.catalog.listed(operation, version).is_ok(),
                unexercised,
                notes,
            }
        };
        Ok(admitted.into_iter().map(report).collect())
    }

    /// Loads the uploaded plugins that a release needs, unless it is published already.
    async fn load_plugins(&mut self, definition: &Definition) -> Result<(), Problem> {
        let operation = self.candidate.operations.get(definition.operation.as_str());
        if operation.is_some_and(|operation| operation.get(&definition.version).is_some()) {
            return Ok(());
        }
        for id in definition.plugins() {
            let Some(sha256) = self.uploaded(id).filter(|_| !self.candidate.plugins.contains_key(id)) else { continue };
            match self.admin.catalog.plugin(sha256).await? {
                LoadedPlugin::Ready(plugin) => _ = self.candidate.plugins.insert(id.clone(), plugin),
                LoadedPlugin::Failed(cause) => {
                    return Err(refusal(definition, format!("the plugin {id} does not load: {cause}")));
                }
            }
        }
        Ok(())
    }

    /// A live label says that an operation without its major is unchanged in it, and clients have relied on that.
    fn check_label(&self, listed: &Listed, is_scratch: bool) -> Result<(), Problem> {
        let (definition, major) = (&listed.release.definition, listed.release.definition.version.major);
        let labels = self.catalog.api_settings().map(|api| api.version.labels.as_slice()).unwrap_or_default();
        let gains_major = self
            .catalog
            .served(&definition.operation)
            .is_ok_and(|served| served.operation.lineage.of_major(major).next().is_none());
        match labels
            .get((major as usize).wrapping_sub(1))
            .filter(|_| gains_major && listed.may_run_on_host() && !is_scratch)
        {
            Some(label) => Err(refusal(
                definition,
                format!(
                    "the label {label:?} is live, so major {major} would change what its requests mean; append a new label, and \
                 publish this as that label's major in the same `apply`"
                ),
            )),
            None => Ok(()),
        }
    }

    fn check_for_older_host(&self, listed: &Listed, id: &str) -> Result<(), Problem> {
        let definition = &listed.release.definition;
        let others = self.candidate.operations.values().filter(|other| *other.name != definition.operation);
        let shares_requests =
            others.flat_map(|other| &other.lineage.0).any(|node| node.route.overlaps(&definition.route));
        match listed.release.needs_format_2() || listed.settings.needs_format_2() || shares_requests {
            true => Err(refusal(
                definition,
                format!("{id} runs an older canonhost that cannot read it; upgrade every host first"),
            )),
            false => Ok(()),
        }
    }

    /// Whether the effect can run on this host and database.
    async fn check_on_this_host(&self, listed: &Listed) -> Result<(), Problem> {
        let (store, definition, effect) = (&self.admin.store, &listed.release.definition, &listed.settings.effect);
        let (dialect, engine) = (store.dialect(), store.dialect().name());
        let refuse = |reason: String| refusal(definition, reason);
        match (effect, prepare_effect(listed, dialect)) {
            (Some(Effect::Sql(sql)), Some(prepared)) => match store.check_effect(prepared).await {
                Ok(()) if sql.reject.is_empty() => Ok(()),
                Ok(()) => sql.check_rejections(dialect, store.error_names().await?).map_err(refuse),
                Err(EffectError::Invalid(reason)) => Err(refuse(format!("[effect] `{engine}`: {reason}"))),
                Err(EffectError::Store(error)) => Err(error.into()),
            },
            (Some(Effect::Sql(_)), None) => {
                Err(refuse(format!("[effect] needs `{engine}`, the engine that this host runs on")))
            }
            (Some(Effect::Application), _) if dialect != Dialect::Postgres => {
                Err(refuse("[effect] `application` needs a host on PostgreSQL".into()))
            }
            (Some(Effect::Http(http)), _) => {
                http.secret_headers.values().try_for_each(|name| provider::secret(name).map(drop)).map_err(refuse)
            }
            (Some(Effect::Application | Effect::Service) | None, _) => Ok(()),
        }
    }

    fn write_revision(&mut self, Listed { release, settings, revision, .. }: &Listed) {
        let definition = &release.definition;
        let (operation, version) = (&definition.operation, &definition.version);
        if *revision == 1 {
            let stored = |it: &Configured| ConfiguredPlugin {
                sha256: it.plugin.sha256.clone(),
                configuration: it.configuration.clone(),
            };
            let (canonicalizer, adapter) = (stored(&release.canonicalizer), release.adapter.as_ref().map(stored));
            let definition = serde_json::json!(definition).to_string();
            self.change.add_release(operation, version, &StoredRelease { definition, canonicalizer, adapter });
        }
        self.change.add_revision(operation, version, *revision, &serde_json::json!(settings).to_string());
        self.change.audit(&Audit::new(self.actor, "publish", format!("{definition}, revision {revision}")));
    }

    /// Drops each release whose definition was edited, with all that come from it.
    fn forget_edited(&mut self, drafts: &[Draft]) {
        for (name, operation) in &mut self.candidate.operations {
            let mut kept: Vec<Listed> = Vec::new();
            for listed in &operation.releases {
                let stored = &listed.release.definition;
                let is_edited = drafts.iter().any(|draft| check::redefines(draft, stored));
                let has_parent = |from: &Version| kept.iter().any(|parent| parent.release.definition.version == *from);
                if is_edited || !stored.adapter.as_ref().is_none_or(|adapter| has_parent(&adapter.from)) {
                    let (key_space, shared) = self.catalog.key_space().filing_of(name);
                    self.change.forget(name, &stored.version, key_space, &Pin::filed_under(shared, &stored.version));
                } else {
                    kept.push(listed.clone());
                }
            }
            *operation = Arc::new(Operation::new(name, kept));
        }
    }
}
