//! Drafts a release's `[adapter]` from the difference between two schemas. What takes judgment stays a question.

use anyhow::anyhow;
use canonhost_mapping::Entry;

use crate::protocol::NewKeys;
use crate::release::check::findings::{Gap, GapKind};
use crate::release::check::{self, Context, Refusal, coverage};
use crate::release::{Adaptation, Draft, Relation, Release};

const PLUGIN: &str = "mapping@1.0.0";
const MAX_CANDIDATES: usize = 3;
/// In a recursive schema, accounting for some fields can bring others to light.
const MAX_ROUNDS: usize = 8;

pub struct Drafted {
    pub table: String,
    pub questions: usize,
    pub refusal: Option<Refusal>,
}

pub fn draft(parent: &Release, mut draft: Draft, context: &Context<'_>) -> anyhow::Result<Drafted> {
    let plugin = PLUGIN.to_owned().try_into().map_err(anyhow::Error::msg)?;
    let with_map = |draft: &mut Draft, map| {
        let relation = Relation::Mapped { plugin: Clone::clone(&plugin), map, options: Default::default() };
        draft.definition.adapter = Some(Adaptation { from: parent.definition.version.clone(), relation });
    };
    let (mut settled, mut open, mut narrows) = (Vec::<Gap>::new(), Vec::new(), false);
    for _ in 0..MAX_ROUNDS {
        with_map(&mut draft, settled.iter().filter_map(entry).collect());
        let release = check::configure(draft.definition.clone(), Some(parent), context);
        let findings =
            coverage::compare(parent, &release.map_err(|refusal| anyhow!("the new release is refused:{refusal}"))?)?;
        // No tool can tell a rename from a removal beside an addition, wherever the two lie.
        let has_additions = settled.iter().chain(&findings.gaps).any(is_addition);
        let is_plain = |gap: &Gap| entry(gap).is_some() && (is_addition(gap) || !has_additions);
        let before = settled.len();
        settled.extend(findings.gaps.iter().filter(|gap| is_plain(gap)).cloned());
        open = findings.gaps.into_iter().filter(|gap| !is_plain(gap)).collect();
        narrows = !findings.narrowings.is_empty() || open.iter().any(|gap| matches!(gap.kind, GapKind::Removed { .. }));
        if settled.len() == before {
            break;
        }
    }

    let is_major = !draft.definition.is_within_major();
    let mut refusal = None;
    if open.is_empty() {
        refusal = check::admit(draft.clone(), context).err();
        narrows = refusal.is_some();
        if narrows && is_major {
            draft.settings.new_keys = Some(NewKeys::UpgradeOrKeep);
            refusal = check::admit(draft, context).err();
        }
    }
    let mut table = format!("\n[adapter]\nfrom = \"{}\"\nplugin = \"{PLUGIN}\"\n", parent.definition.version);
    if narrows && is_major {
        table += "# Some older requests have no equivalent here. Their new keys run the older release's effect;\n\
                  # \"upgrade\" would refuse them instead.\nnew_keys = \"upgrade-or-keep\"\n";
    }
    table += &list("map", settled.iter().filter_map(Gap::cure));
    if !open.is_empty() {
        let additions: Vec<_> = settled.iter().chain(&open).filter(|gap| is_addition(gap)).collect();
        table += "# Answer each of these in `map`, and then delete this list.\n";
        table +=
            &list("open_questions", open.iter().map(|gap| toml::Value::from(question(gap, &additions)).to_string()));
    }
    Ok(Drafted { table, questions: open.len(), refusal })
}

fn list(key: &str, items: impl Iterator<Item = String>) -> String {
    let items: String = items.map(|item| format!("  {item},\n")).collect();
    format!("{key} = [{}{items}]\n", if items.is_empty() { "" } else { "\n" })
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

fn question(gap: &Gap, additions: &[&Gap]) -> String {
    let (at, cure) = (gap.note.at.to_string(), gap.cure().unwrap_or_default());
    match gap.kind {
        GapKind::Other => gap.note.to_string(),
        GapKind::Added { .. } => {
            format!("{at} is new and required. What did old requests mean? Add {cure}, or move an old field here.")
        }
        GapKind::Removed { .. } if additions.is_empty() => {
            format!("{at} was required, and is gone. What do new requests mean? Add {cure}.")
        }
        GapKind::Removed { .. } => {
            let mut candidates: Vec<_> = additions.iter().map(|addition| addition.note.at.to_string()).collect();
            candidates.sort_by_cached_key(|candidate| strsim::levenshtein(&at, candidate));
            candidates.truncate(MAX_CANDIDATES);
            format!(
                "{at} is gone. Was it renamed, perhaps to {}? Then put {{ moved = \"{at}\", to = … }} in place of that \
                 field's `added`. If not, add {cure}.",
                candidates.join(" or ")
            )
        }
    }
}
