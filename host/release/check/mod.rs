//! Decides whether a draft may join an operation: by its rules, statically against its parent, and by trial.

mod cases;
mod constraints;
pub mod coverage;
mod declaration;
mod encoding;
pub mod findings;
mod raw_cases;
mod replacement;
mod rules;
mod settings;
mod shape;
mod trial;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::declaration::find as find_normalized;
pub use self::encoding::check_provider_bodies;
pub use self::replacement::check_result as check_replacements;
pub use self::rules::{check_route, is_reserved_header, normalize};
pub use self::trial::{CONCURRENT_CALLS, example};
use super::{Configured, Definition, Draft, Listed, Operation, PluginError, Relation, Release, ResponseAdapter};
use crate::protocol::InterpretError;
use crate::sandbox::stock::is_stock;
use crate::sandbox::{Mappings, Plugin, PluginId, PluginKind};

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
    /// What else its author should know.
    pub notes: Vec<String>,
    /// Some requests of its parent have no equivalent in it.
    pub narrows: bool,
}

/// What a draft is checked against.
pub struct Context<'a> {
    pub operations: &'a BTreeMap<Arc<str>, Arc<Operation>>,
    pub plugins: &'a BTreeMap<PluginId, Arc<Plugin>>,
}

pub fn admit(mut draft: Draft, context: &Context<'_>) -> Result<Admitted, Refusal> {
    rules::normalize(&mut draft.definition)?;
    draft.settings.raw_media_types.clear();
    let name = draft.definition.operation.as_str();
    let operation = context.operations.get(name).cloned().unwrap_or_else(|| Operation::new(name, Vec::new()).into());
    let parent = draft.definition.adapter.as_ref().and_then(|adapter| operation.get(&adapter.from));
    let parent = parent.map(|listed| listed.release.as_ref());
    settings::check(&draft.definition, &draft.settings, parent).unless_empty()?;

    if let Some(existing) = operation.get(&draft.definition.version) {
        let is_replaced =
            operation.lineage.find(&draft.definition.version).is_some_and(|id| operation.lineage.is_replaced(id));
        // Nothing can be learned from a plugin that does not load, and a release is replaced because it is faulty.
        let can_try = existing.load_error.is_none() && !is_replaced;
        return revise(existing, parent, draft, can_try.then_some(context));
    }
    rules::check(&draft.definition, parent, &operation, context).unless_empty()?;
    let release = configure(draft.definition, parent, context)?;
    let has_new_keys = draft.settings.new_keys.is_some() || draft.settings.is_for_service();
    let parent = parent.filter(|_| release.entries.is_some());
    let pairs = cases::read(parent, &release, &draft.cases)?;
    let trial::Report { unexercised, without_equivalent } = match parent {
        Some(parent) => check_step(parent, &release, &pairs, has_new_keys)?,
        None => trial::of_canonicalizer(&release, &pairs)?,
    };
    cases::check(parent, &release, &pairs)?;
    let (release, mut notes) = declaration::check(release.into(), &mut draft.settings, &pairs, context)?;
    notes.extend(parent.map(|parent| release.inexactness_note(parent)).transpose()?.flatten());
    let listed = Listed::published(release, draft.settings);
    Ok(Admitted { listed, change: Change::Published, unexercised, notes, narrows: without_equivalent.is_some() })
}

/// `context` is absent if the release's plugins are not to be tried.
fn revise(
    existing: &Listed,
    parent: Option<&Release>,
    mut draft: Draft,
    context: Option<&Context<'_>>,
) -> Result<Admitted, Refusal> {
    let changed = existing.release.definition.changed_keys(&draft.definition);
    if !changed.is_empty() {
        let cure = "only [effect], `retention`, `key_required`, `new_keys` and `normalizes` may change, so make this a new version";
        return Err(format!("it is already published with a different `{}`; {cure}", changed.join("`, `")).into());
    }
    if existing.settings.new_keys.is_some() && draft.settings.new_keys.is_none() {
        return Err("`new_keys` was stated, so a revision must state it too".to_owned().into());
    }
    let (stored, declared) = (&existing.settings, draft.settings.normalizes.take());
    (draft.settings.normalizes, draft.settings.raw_media_types) =
        (stored.normalizes.clone(), stored.raw_media_types.clone());
    let (mut release, mut notes) = (existing.release.clone(), Vec::new());
    if let Some(context) =
        context.filter(|_| declared.is_some() || stored.normalizes.is_some() || !draft.cases.is_empty())
    {
        let (unheld, parent) = (release.held_to(None), parent.filter(|_| release.entries.is_some()));
        let pairs = cases::read(parent, &unheld, &draft.cases)?;
        cases::check(parent, &unheld, &pairs)?;
        let is_redeclared = declared.as_ref().filter(|it| !it.is_empty() || stored.normalizes.is_none())
            != stored.normalizes.as_ref().filter(|it| !it.is_empty());
        let has_other_types =
            !is_stock(&release.canonicalizer.plugin) && raw_cases::media_types(&pairs) != stored.raw_media_types;
        if is_redeclared || has_other_types {
            draft.settings.normalizes = declared;
            (release, notes) = declaration::check(unheld.into(), &mut draft.settings, &pairs, context)?;
        }
    }
    let (listed, change) = match existing.settings.is_equivalent(&draft.settings) {
        true => (existing.clone(), Change::Unchanged),
        false => (
            Listed { release, settings: Arc::new(draft.settings), revision: existing.revision + 1, ..existing.clone() },
            Change::Revised,
        ),
    };
    Ok(Admitted { listed, change, unexercised: Vec::new(), notes, narrows: false })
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
    let options = definition.canonicalizer_options.clone().into();
    let configured = release.configure_canonicalizer(&release.canonicalizer.plugin, &options);
    let configuration = configured.map_err(|error| match error {
        InterpretError::Refused(reason) => format!("{} cannot be configured: {reason}", definition.canonicalizer),
        InterpretError::Failed(error) => error.to_string(),
    })?;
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
    pairs: &[cases::Pair],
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

    let report = trial::of_step(parent, release, &findings, pairs)?;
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
