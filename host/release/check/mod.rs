//! Decides whether a draft may join an operation: by its rules, statically against its parent, and by trial.

mod cases;
mod constraints;
pub mod coverage;
mod encoding;
pub mod findings;
mod rules;
mod settings;
mod shape;
mod trial;

use std::collections::BTreeMap;
use std::sync::Arc;

use canonhost_mapping::json;
use serde::{Deserialize, Serialize};

pub use self::encoding::check_provider_bodies;
pub use self::rules::{check_route, is_reserved_header, normalize};
pub use self::trial::{CONCURRENT_CALLS, example};
use super::{Configured, Definition, Draft, Listed, Operation, PluginError, Relation, Release, ResponseAdapter};
use crate::protocol::InterpretError;
use crate::sandbox::{Mappings, Plugin, PluginId, PluginKind, Setup};

/// How many operations are checked at once. Each takes up to [`CONCURRENT_CALLS`] of the sandbox's instances.
pub fn threads() -> usize {
    std::thread::available_parallelism().map_or(1, |count| count.get().min(4))
}

/// Every reason that was found, each with its cure.
#[derive(Debug, Default, thiserror::Error)]
#[error("{}", self.0.iter().map(|reason| format!("\n  - {}", reason.replace('\n', "\n    "))).collect::<String>())]
pub struct Refusal(pub Vec<String>);

impl From<String> for Refusal {
    fn from(reason: String) -> Self {
        Self(vec![reason])
    }
}

impl From<PluginError> for Refusal {
    fn from(error: PluginError) -> Self {
        error.to_string().into()
    }
}

impl Refusal {
    fn unless_empty(self) -> Result<(), Self> {
        if self.0.is_empty() { Ok(()) } else { Err(self) }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    Published,
    Revised,
    Unchanged,
}

pub struct Admitted {
    pub listed: Listed,
    pub change: Change,
    /// Fields for which the trial could make no valid request.
    pub unexercised: Vec<String>,
    /// Some requests of its parent have no equivalent in it.
    pub narrows: bool,
    /// Why the step from its parent is inexact, if it is.
    pub inexact: Vec<String>,
}

/// What a draft is checked against.
pub struct Context<'a> {
    pub operations: &'a BTreeMap<Arc<str>, Arc<Operation>>,
    pub plugins: &'a BTreeMap<PluginId, Arc<Plugin>>,
}

pub fn admit(mut draft: Draft, context: &Context<'_>) -> Result<Admitted, Refusal> {
    rules::normalize(&mut draft.definition)?;
    let name = draft.definition.operation.as_str();
    let operation = context.operations.get(name).cloned().unwrap_or_else(|| Operation::new(name, Vec::new()).into());
    let parent = draft.definition.adapter.as_ref().and_then(|adapter| operation.get(&adapter.from));
    let parent = parent.map(|listed| listed.release.as_ref());
    settings::check(&draft.definition, &draft.settings, parent).unless_empty()?;

    if let Some(existing) = operation.get(&draft.definition.version) {
        return revise(existing, draft);
    }
    rules::check(&draft.definition, parent, &operation, context).unless_empty()?;
    let release = configure(draft.definition, parent, context)?;
    let has_new_keys = draft.settings.new_keys.is_some() || draft.settings.is_for_service();
    let trial::Report { unexercised, without_equivalent } = match parent.filter(|_| release.entries.is_some()) {
        Some(parent) => check_step(parent, &release, &draft.cases, has_new_keys)?,
        None if !draft.cases.is_empty() => return Err("cases.json needs an [adapter] with a plugin".to_owned().into()),
        None => trial::of_canonicalizer(&release)?,
    };
    let inexact = parent.map(|parent| release.inexactness_notes(parent)).transpose()?.unwrap_or_default();
    let listed = Listed::published(release.into(), draft.settings);
    Ok(Admitted { listed, change: Change::Published, unexercised, narrows: without_equivalent.is_some(), inexact })
}

fn revise(existing: &Listed, draft: Draft) -> Result<Admitted, Refusal> {
    let changed = existing.release.definition.changed_keys(&draft.definition);
    if !changed.is_empty() {
        let cure = "only [effect], `retention`, `key_required` and `new_keys` may change, so make this a new version";
        return Err(format!("it is already published with a different `{}`; {cure}", changed.join("`, `")).into());
    }
    if existing.settings.new_keys.is_some() && draft.settings.new_keys.is_none() {
        return Err("`new_keys` was stated, so a revision must state it too".to_owned().into());
    }
    let (listed, change) = match existing.settings.is_equivalent(&draft.settings) {
        true => (existing.clone(), Change::Unchanged),
        false => (
            Listed { settings: Arc::new(draft.settings), revision: existing.revision + 1, ..existing.clone() },
            Change::Revised,
        ),
    };
    Ok(Admitted { listed, change, unexercised: Vec::new(), narrows: false, inexact: Vec::new() })
}

/// Builds a release as it would be published now: under the current reading rules, with its plugins configured.
pub fn configure(
    mut definition: Definition,
    parent: Option<&Release>,
    context: &Context<'_>,
) -> Result<Release, Refusal> {
    rules::normalize(&mut definition)?;
    definition.check_canonicalizer_version()?;
    definition.set_reading_rules(parent);
    let find = |id: &PluginId| {
        let plugin = context.plugins.get(id).cloned();
        let missing = || format!("the plugin {id} is unknown; upload it, or put it in the project's plugins folder");
        plugin.map(|plugin| Configured { plugin, configuration: Vec::new() }).ok_or_else(missing)
    };
    let (canonicalizer, adapter) =
        (find(&definition.canonicalizer)?, definition.adapter_plugin().map(find).transpose()?);
    let mut release = Release::new(definition, parent, canonicalizer, adapter);
    let (definition, schema) = (&release.definition, release.schema()?.text().to_owned());
    let outcome = |id: &PluginId, configured| match configured {
        Ok(configuration) => Ok(configuration),
        Err(InterpretError::Refused(reason)) => Err(format!("{id} cannot be configured: {reason}")),
        Err(InterpretError::Failed(error)) => Err(PluginError::Call(id.clone(), error).to_string()),
    };

    let PluginKind::Canonicalizer(canonicalizer) = &release.canonicalizer.plugin.kind else {
        return Err(format!("`canonicalizer` names {}, which is an adapter", definition.canonicalizer).into());
    };
    let setup = Setup {
        schema: schema.clone(),
        options: json::canonical(&definition.canonicalizer_options.clone().into()),
        volatile: definition.volatile.iter().map(|(name, at)| (name.clone(), at.to_string())).collect(),
    };
    let configuration = outcome(&definition.canonicalizer, canonicalizer.configure(&setup))?;
    rules::check_named_fields(&release)?.unless_empty()?;
    release.canonicalizer.configuration = configuration;

    let relation = release.definition.adapter.as_ref().map(|adapter| &adapter.relation);
    if let (Some(Relation::Mapped { plugin, map, options }), Some(configured), Some(parent), Some(entries)) =
        (relation, &mut release.adapter, parent, &release.entries)
    {
        let PluginKind::Adapter(adapter) = &configured.plugin.kind else {
            return Err(format!("[adapter] `plugin` names {plugin}, which is a canonicalizer").into());
        };
        if matches!(&adapter.mappings, Mappings::Declared(own) if !map.is_empty() && own != map) {
            return Err(format!("{plugin} carries its own declaration, and `map` differs from it; delete `map`").into());
        }
        let schemas = [parent.schema()?.text().to_owned(), schema];
        configured.configuration = configured.configure_adapter(adapter, schemas, entries, options)?;
    }
    if let Some((response, id)) = release.definition.response.as_ref().zip(release.definition.response_plugin()) {
        release.response_adapter = Some(ResponseAdapter::new(find(id)?.plugin, response)?);
    }
    Ok(release)
}

fn check_step(
    parent: &Release,
    release: &Release,
    cases: &[super::Case],
    has_new_keys: bool,
) -> Result<trial::Report, Refusal> {
    let findings = coverage::compare(parent, release)?;
    let within_major = release.definition.is_within_major();
    findings.refusal(within_major).unless_empty()?;
    let (old, new) = (&parent.definition, &release.definition);
    let reads_alike = old.canonicalizer == new.canonicalizer && old.listed_media_types() == new.listed_media_types();
    if within_major
        && !reads_alike
        && !old.verify_only
        && old.schema.is_some()
        && !release.reads_media_types_of(parent)?
    {
        let (plugin, media_types) = (&new.canonicalizer, parent.media_types()?.join(" and "));
        return Err(format!("{plugin} does not read {media_types}; only a major version may change that").into());
    }

    let report = trial::of_step(parent, release, &findings)?;
    cases::check(parent, release, cases)?.unless_empty()?;
    let without_equivalent = report.without_equivalent.or_else(|| findings.narrowings.first().map(ToString::to_string));
    match &without_equivalent {
        Some(example) if !within_major && !has_new_keys => Err(format!(
            "some requests of {} have no equivalent here. Say what becomes of their new keys, with [adapter] \
             new_keys = \"upgrade\" (refuse them), \"upgrade-or-keep\" or \"keep\" (run the older effect)\n{example}",
            parent.definition.version
        )
        .into()),
        _ => Ok(trial::Report { without_equivalent, ..report }),
    }
}

/// Whether a draft has a stored release's operation and version, but not its definition.
pub fn redefines(draft: &Draft, stored: &Definition) -> bool {
    let mut definition = draft.definition.clone();
    let is_same_version = definition.operation == stored.operation && definition.version == stored.version;
    is_same_version && rules::normalize(&mut definition).is_ok() && !definition.changed_keys(stored).is_empty()
}
