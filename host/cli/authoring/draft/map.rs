//! Drafts a release's `[adapter]` from the difference between two schemas. What takes judgment stays a question.

use std::collections::BTreeSet;

use anyhow::anyhow;
use canonhost_mapping::schema::{Node, Place, Schema};
use canonhost_mapping::{Entry, Pointer};

use crate::protocol::NewKeys;
use crate::release::check::findings::{Gap, GapKind};
use crate::release::check::{self, Context, Refusal, coverage};
use crate::release::{Adaptation, Draft, Relation, Release};

const PLUGIN: &str = "mapping@1.0.0";
const MAX_CANDIDATES: usize = 3;
/// In a recursive schema, accounting for some fields can bring others to light.
const MAX_ROUNDS: usize = 8;

/// How two schemas differ.
#[derive(Clone, Default)]
pub struct Map {
    /// Those for which the schemas give the entry.
    pub settled: Vec<Gap>,
    pub open: Vec<Gap>,
    /// The new fields, of which any may be an old one under another name.
    pub additions: Vec<Pointer>,
}

pub struct Step {
    pub from: semver::Version,
    pub map: Map,
    pub new_keys: Option<NewKeys>,
    /// Why publishing would refuse it. For a major, its open questions are no part of that.
    pub refusal: Option<Refusal>,
}

pub fn draft(parent: &Release, mut draft: Draft, context: &Context<'_>) -> anyhow::Result<Step> {
    let plugin = PLUGIN.to_owned().try_into().map_err(anyhow::Error::msg)?;
    let with_map = |draft: &mut Draft, map| {
        let relation = Relation::Mapped { plugin: Clone::clone(&plugin), map, options: Default::default() };
        draft.definition.adapter = Some(Adaptation { from: parent.definition.version.clone(), relation });
    };
    let is_major = parent.definition.version.major != draft.definition.version.major;
    let (mut settled, mut open, mut narrows, mut refusal) = (Vec::<Gap>::new(), Vec::new(), false, None);
    for _ in 0..MAX_ROUNDS {
        with_map(&mut draft, settled.iter().filter_map(entry).collect());
        let release = check::configure(draft.definition.clone(), Some(parent), context);
        let release = release.map_err(|refusal| anyhow!("the new release is refused:{refusal}"))?;
        let mut findings = coverage::compare(parent, &release)?;
        let graphs = [parent.schema()?.graph(), release.schema()?.graph()];
        // No tool can tell a rename from a removal beside an addition, wherever the two lie.
        let has_additions = settled.iter().chain(&findings.gaps).any(is_addition);
        let is_plain = |gap: &Gap| {
            entry(gap).is_some() && (is_addition(gap) || !has_additions || went_with_its_variant(graphs, &gap.note.at))
        };
        let before = settled.len();
        settled.extend(findings.gaps.extract_if(.., |gap| is_plain(gap)));
        refusal = (!is_major).then(|| findings.refusal(true));
        open = findings.gaps;
        narrows = !findings.narrowings.is_empty() || open.iter().any(|gap| matches!(gap.kind, GapKind::Removed { .. }));
        if settled.len() == before {
            break;
        }
    }

    // A service gets each request as it was sent, so no new key is ever upgraded for it.
    let upgrades = is_major && !draft.settings.is_for_service();
    if open.is_empty() {
        draft.settings.new_keys = upgrades.then_some(NewKeys::UpgradeOrKeep);
        let admitted = check::admit(draft, context);
        narrows = admitted.as_ref().map_or(narrows, |admitted| admitted.narrows);
        refusal = admitted.err();
    }
    let additions = settled.iter().chain(&open).filter(|gap| is_addition(gap)).map(|gap| gap.note.at.clone()).collect();
    Ok(Step {
        from: parent.definition.version.clone(),
        map: Map { settled, open, additions },
        new_keys: (narrows && upgrades).then_some(NewKeys::UpgradeOrKeep),
        refusal,
    })
}

impl Step {
    /// `shared_maps` is that key's line, if the release has any.
    pub fn table(&self, shared_maps: &str) -> String {
        let new_keys = match self.new_keys {
            None => "",
            Some(NewKeys::Keep) => {
                "# Older clients need fields that this release's outcomes lack.\nnew_keys = \"keep\"\n"
            }
            Some(_) => {
                "# Some older requests have no equivalent here. Their new keys run the older release's effect;\n\
                 # \"upgrade\" would refuse them instead.\nnew_keys = \"upgrade-or-keep\"\n"
            }
        };
        let map = self.map.lines(request_question);
        format!("\n[adapter]\nfrom = \"{}\"\nplugin = \"{PLUGIN}\"\n{new_keys}{shared_maps}{map}", self.from)
    }
}

/// Words the question about a gap, given the new fields.
pub type Wording = fn(&Gap, &[Pointer]) -> String;

impl Map {
    /// Its `map` and its `open_questions`.
    pub fn lines(&self, question: Wording) -> String {
        let mut lines = list("map", self.settled.iter().filter_map(Gap::cure));
        if !self.open.is_empty() {
            lines += "# Answer each of these in `map`, and then delete this list.\n";
            let quoted = |gap| toml::Value::from(question(gap, &self.additions)).to_string();
            lines += &list("open_questions", self.open.iter().map(quoted));
        }
        lines
    }
}

pub fn list(key: &str, items: impl Iterator<Item = String>) -> String {
    let items: String = items.map(|item| format!("  {item},\n")).collect();
    format!("{key} = [{}{items}]\n", if items.is_empty() { "" } else { "\n" })
}

/// Whether a field is gone because a union has lost the named schemas that had it, and has gained none in their place.
fn went_with_its_variant([old, new]: [&Schema; 2], field: &Pointer) -> bool {
    let Some((parent, name)) = field.field() else { return false };
    let Some((old, new)) = old.at(&parent).zip(new.at(&parent)) else { return false };
    let named = |node: &Node| Some(node.location.strip_prefix("/$defs/body/$defs/")?.split('/').next()?.to_owned());
    let variants =
        |place: &Place<'_>| BTreeSet::from_iter(place.nodes().filter(|it| it.properties.is_some()).map(named));
    let (were, are) = (variants(&old), variants(&new));
    let mut owners = old.nodes().filter(|node| node.property(name).is_some()).map(named).peekable();
    are.is_subset(&were)
        && !are.is_empty()
        && owners.peek().is_some()
        && owners.all(|it| it.is_some() && !are.contains(&it))
        && old.certain_nodes().all(|node| node.property(name).is_none())
}

fn is_addition(gap: &Gap) -> bool {
    matches!(gap.kind, GapKind::Added { .. })
}

/// The entry for a field that only one schema has, where that schema says all that the entry needs.
fn entry(gap: &Gap) -> Option<Entry> {
    let at = gap.note.at.clone();
    match gap.kind.clone() {
        GapKind::Added { needs_default, default } if needs_default == default.is_some() => {
            Some(Entry::Added { at, legacy_default: default })
        }
        GapKind::Removed { needs_default, default } if needs_default == default.is_some() => {
            Some(Entry::Removed { at, legacy_default: default })
        }
        _ => None,
    }
}

/// The new fields whose names are most like that of one which is gone.
pub fn candidates(gone: &Pointer, additions: &[Pointer]) -> String {
    let (gone, mut candidates) = (gone.to_string(), Vec::from_iter(additions.iter().map(ToString::to_string)));
    candidates.sort_by_cached_key(|candidate| strsim::levenshtein(&gone, candidate));
    candidates.truncate(MAX_CANDIDATES);
    candidates.join(" or ")
}

pub fn request_question(gap: &Gap, additions: &[Pointer]) -> String {
    let (at, cure) = (gap.note.at.to_string(), gap.cure().unwrap_or_default());
    match gap.kind {
        GapKind::Other => gap.note.to_string(),
        GapKind::Added { .. } => {
            format!("{at} is new and required. What did old requests mean? Add {cure}, or move an old field here.")
        }
        GapKind::Removed { needs_default: true, default: None } if additions.is_empty() => {
            format!("{at} was required, and is gone. What do new requests mean? Add {cure}.")
        }
        GapKind::Removed { .. } if additions.is_empty() => {
            format!(
                "{at} is gone. Did it move out of this schema? Then say so in each release's own `map`. If not, add {cure}."
            )
        }
        GapKind::Removed { .. } => format!(
            "{at} is gone. Was it renamed, perhaps to {}? Then put {{ moved = \"{at}\", to = … }} in place of that \
             field's `added`. If not, add {cure}.",
            candidates(&gap.note.at, additions)
        ),
    }
}
