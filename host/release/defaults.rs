//! What follows from the rule that a release fills in no default for a PATCH or for a `readOnly` property. Releases
//! that were published before the rule still fill them in, because their records were fingerprinted that way.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use canonhost_mapping::{Direction, Entry, Pointer, Transform};
use semver::Version;

use super::schema::{RequestSchema, is_changed_by};
use super::{Definition, Operation, PluginError, ReadingRule, Release};
use crate::protocol::{Lineage, NewKeys, ReleaseId, State};

const MAX_NAMED_POINTERS: usize = 20;

impl Definition {
    pub(super) fn skips_excluded_defaults(&self) -> bool {
        self.has_rule(ReadingRule::SkipPatchAndReadOnlyDefaults)
    }

    /// Fixes the rules of a release that is about to be published, whatever the author's draft says. A rule is left
    /// out where it makes no difference, so that older hosts can still read the release.
    pub(super) fn set_reading_rules(&mut self, parent: Option<&Release>) {
        self.reading_rules.clear();
        let mapped_from = parent.filter(|_| self.adapter_plugin().is_some());
        // A minor must take all that its parent takes, and a mapping must not merge what its parent tells apart. So a
        // release keeps its parent's earlier reading in these two.
        let inherited = [
            (ReadingRule::HeedOlderDraft, mapped_from.filter(|_| self.is_within_major())),
            (ReadingRule::FillDefaultsInOptionalModels, mapped_from),
        ];
        for (rule, parent) in inherited {
            if is_changed_by(self, rule) && !parent.is_some_and(|parent| is_changed_by(&parent.definition, rule)) {
                self.reading_rules.insert(rule);
            }
        }
        // Even with no default of its own, the release needs this rule to mark the step from such a parent as inexact.
        let rule = ReadingRule::SkipPatchAndReadOnlyDefaults;
        if is_changed_by(self, rule) || mapped_from.is_some_and(Release::fills_excluded_defaults) {
            self.reading_rules.insert(rule);
        }
    }
}

impl Release {
    /// Whether it was published before the rule, and has defaults that the rule would have left out.
    pub fn fills_excluded_defaults(&self) -> bool {
        !self.definition.skips_excluded_defaults() && !self.excluded_defaults().pointers().is_empty()
    }

    /// Whether one of the two releases fills in a default that the other leaves out. The one that fills it in cannot
    /// tell an absent field from one that was sent, so a mismatch across the step does not prove another intent.
    pub(super) fn fills_other_defaults_than(&self, parent: &Self) -> Result<bool, PluginError> {
        if self.definition.skips_excluded_defaults() && parent.fills_excluded_defaults() {
            return Ok(true);
        }
        let entries = self.entries.as_deref().unwrap_or_default();
        for (skipping, other, direction) in [(self, parent, Direction::Down), (parent, self, Direction::Up)] {
            if skipping.definition.skips_excluded_defaults() {
                let graph = other.schema()?.graph();
                let is_filled = |at: &Pointer| {
                    graph.at(&moved_by(entries, direction, at)).is_some_and(|field| field.default().is_some())
                };
                if skipping.excluded_defaults().pointers().iter().any(is_filled) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// The manifest's map, less each `legacy_default` of an optional field whose default is not filled in. Such a
    /// value would add the field to an older client's request. Folders that were written before the rule had to give
    /// one, and they must still publish to a new ledger. For the same reason, a field of an optional model that has no
    /// `legacy_default` gets its default as one: the other release's requests left it out, and so meant that.
    pub(super) fn map_in_force(&self, parent: Option<&Self>, map: &[Entry]) -> Vec<Entry> {
        let is_skipped = |release: &Self, at: Pointer| {
            release.definition.skips_excluded_defaults() && release.excluded_defaults().contains_optional(&at)
        };
        let own = LazyCell::new(|| self.schemas_by_optional_models());
        let older = LazyCell::new(|| parent?.schemas_by_optional_models());
        let in_force = |(index, entry): (usize, &Entry)| match entry {
            Entry::Added { at, legacy_default: Some(_) }
                if is_skipped(self, moved_by(&map[index + 1..], Direction::Up, at)) =>
            {
                Entry::Added { at: at.clone(), legacy_default: None }
            }
            Entry::Removed { at, legacy_default: Some(_) }
                if parent.is_some_and(|parent| is_skipped(parent, moved_by(&map[..index], Direction::Down, at))) =>
            {
                Entry::Removed { at: at.clone(), legacy_default: None }
            }
            Entry::Added { at, legacy_default: None } => {
                let legacy_default = default_in_optional_model(&own, &moved_by(&map[index + 1..], Direction::Up, at));
                Entry::Added { at: at.clone(), legacy_default }
            }
            Entry::Removed { at, legacy_default: None } => {
                let legacy_default = default_in_optional_model(&older, &moved_by(&map[..index], Direction::Down, at));
                Entry::Removed { at: at.clone(), legacy_default }
            }
            _ => entry.clone(),
        };
        map.iter().enumerate().map(in_force).collect()
    }

    /// Its schema with the defaults of optional models and without them, if it has any.
    fn schemas_by_optional_models(&self) -> Option<[RequestSchema; 2]> {
        let mut without = self.definition.clone();
        without.reading_rules.remove(&ReadingRule::FillDefaultsInOptionalModels).then_some(())?;
        let schema = |definition| RequestSchema::new(definition, &BTreeMap::new()).ok();
        Some([schema(&self.definition)?, schema(&without)?])
    }
}

fn default_in_optional_model(schemas: &Option<[RequestSchema; 2]>, at: &Pointer) -> Option<serde_json::Value> {
    let [with, without] = schemas.as_ref()?.each_ref().map(|schema| schema.graph().at(at)?.default());
    with.filter(|_| without.is_none()).cloned()
}

/// Where a field is once these entries have run in one direction.
pub(super) fn moved_by(entries: &[Entry], direction: Direction, field: &Pointer) -> Pointer {
    let step = |at, entry| Transform::new(entry, direction).follow(at);
    match direction {
        Direction::Up => entries.iter().fold(field.clone(), step),
        Direction::Down => entries.iter().rev().fold(field.clone(), step),
    }
}

impl Operation {
    /// Names each release that still fills such defaults into new requests, with the fields and the cure.
    pub fn default_warnings(&self) -> Vec<String> {
        let mut readers_by_release: BTreeMap<ReleaseId, Vec<ReleaseId>> = BTreeMap::new();
        for reader in (0..self.releases.len()).filter(|&id| reads_new_keys(&self.lineage, id)) {
            let used = std::iter::once(reader).chain(upgrade_path(&self.lineage, reader));
            for id in used.filter(|&id| self.releases[id].release.fills_excluded_defaults()) {
                readers_by_release.entry(id).or_default().push(reader);
            }
        }
        readers_by_release.iter().map(|(&id, readers)| self.default_warning(id, readers)).collect()
    }

    fn default_warning(&self, id: ReleaseId, readers: &[ReleaseId]) -> String {
        let release = &self.releases[id].release;
        let pointers = release.excluded_defaults().pointers();
        let mut fields: Vec<_> = pointers.iter().take(MAX_NAMED_POINTERS).map(ToString::to_string).collect();
        fields.extend((pointers.len() > fields.len()).then(|| format!("and {} more", pointers.len() - fields.len())));
        let which = match release.definition.route.method() {
            "PATCH" => "for fields that a PATCH leaves out",
            _ => "for `readOnly` properties",
        };
        let mut warning = format!("{} still fills in defaults {which}: {}", release.definition, fields.join(", "));
        for &reader in readers {
            warning += "\n  ";
            warning += &self.cure(id, reader);
        }
        warning
    }

    /// A new minor reads its major's new keys from then on, and no existing release descends from it. So its clients
    /// meet neither the reader's defaults nor those of any later release.
    fn cure(&self, filling: ReleaseId, reader: ReleaseId) -> String {
        let (name, from) = (&self.name, &self.lineage[reader].version);
        let highest = &self.lineage[self.lineage.of_major(from.major).next().unwrap_or(reader)].version;
        let next = Version::new(from.major, highest.minor.saturating_add(1), 0);
        let lead = match reader == filling {
            true => "To stop that".into(),
            false => format!("Clients of major {} are upgraded through it. To stop that for them", from.major),
        };
        let mut cure = format!(
            "{lead}, apply a release {next} that comes from {from}, with the same schema and an empty `map`; \
             `canonhost release new DIR {name} {next} --from {from}` drafts it."
        );
        if let Some(&last) = upgrade_path(&self.lineage, reader).last() {
            cure += &format!(
                " Clients of major {} will then run the effect of {next} instead of that of {}, so check that it \
                 suits your tables.",
                from.major, self.lineage[last].version
            );
        }
        cure
    }
}

/// Whether a release reads the new keys of its major, or will once it has its first activation.
fn reads_new_keys(lineage: &Lineage, id: ReleaseId) -> bool {
    let (node, reader) = (&lineage[id], lineage.reader(lineage[id].version.major));
    reader == Some(id) || (node.state == State::Published && !node.verify_only && reader < Some(id))
}

/// The releases through which a new key may be upgraded from its reader, ending with the one whose effect it runs.
fn upgrade_path(lineage: &Lineage, reader: ReleaseId) -> Vec<ReleaseId> {
    let upgrades = |id: &ReleaseId| {
        lineage[*id].link.as_ref().is_some_and(|link| link.map.is_some() && link.new_keys != NewKeys::Keep)
    };
    let steps = lineage.path(reader, lineage.highest_active_descendant(reader));
    let mut path: Vec<_> = steps.iter().map(|step| step.child).take_while(upgrades).collect();
    path.truncate(path.iter().rposition(|&id| lineage[id].state == State::Active).map_or(0, |last| last + 1));
    path
}
