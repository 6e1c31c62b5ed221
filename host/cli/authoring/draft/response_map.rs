//! Drafts a major's `[response]` from the schemas of two versions' answers.
//!
//! An optional field that comes or goes needs no entry, since an answer without it is right in both versions. An entry
//! would make such an answer `representation-unavailable`.

use std::collections::HashSet;

use canonhost_mapping::schema::{Kinds, NodeId, Place, Schema};
use canonhost_mapping::{Pointer, Segment};
use serde_json::Value;

use super::map::{Map, candidates};
use crate::release::check::findings::{Gap, GapKind, Note};

/// Definitions that are used many times over can make a schema's fields exponentially many.
const MAX_PLACES: usize = 20_000;

type Identities = [Vec<(NodeId, bool)>; 2];

#[derive(Default)]
struct Comparison {
    map: Map,
    /// Pairs of subschemas with no difference between them.
    alike: HashSet<Identities>,
    enclosing: Vec<Identities>,
    places: usize,
}

/// `None` if no map can be drafted, as where only one of the two answers has a body.
pub fn draft(old: &Value, new: &Value) -> Option<Map> {
    let (mut comparison, [old_graph, new_graph]) = (Comparison::default(), [old, new].map(Schema::new));
    comparison.compare(&old_graph.root(), &new_graph.root(), &Pointer::default().key("body"));
    ((*old == false) == (*new == false) && comparison.places <= MAX_PLACES).then_some(comparison.map)
}

fn gap(at: Pointer, what: String, kind: GapKind) -> Gap {
    Gap { note: Note { at, what }, kind }
}

impl Comparison {
    fn differences(&self) -> usize {
        self.map.settled.len() + self.map.open.len()
    }

    fn compare(&mut self, old: &Place<'_>, new: &Place<'_>, at: &Pointer) {
        let identities = [old.identity(), new.identity()];
        self.places += 1;
        if self.places > MAX_PLACES || self.alike.contains(&identities) || self.enclosing.contains(&identities) {
            return;
        }
        let [was, is] = [old, new].map(|place| place.kinds().without(Kinds::NULL));
        if was != Kinds::NONE && is != Kinds::NONE && !was.has(is) {
            let amounts = match (was, is) {
                (Kinds::STRING, Kinds::NUMBER) => {
                    format!(" If \"10.50\" becomes 1050, add {{ decimal = \"{at}\", places = 2 }}.")
                }
                _ => String::new(),
            };
            let what = format!(
                "its type changes from {was} to {is}. How does one become the other? Add a `retyped`, `values` or `moved` entry.{amounts}"
            );
            return self.map.open.push(gap(at.clone(), what, GapKind::Other));
        }
        let before = self.differences();
        self.enclosing.push(identities.clone());
        if let Some((old, new)) = old.elements().zip(new.elements()).or_else(|| old.map_values().zip(new.map_values()))
        {
            self.compare(&old, &new, &at.child(Segment::Each));
        }
        // An object that names no fields says nothing about them.
        if !old.names().is_empty() && !new.names().is_empty() {
            self.compare_fields(old, new, at);
        }
        self.enclosing.pop();
        self.alike.extend((self.differences() == before).then_some(identities));
    }

    fn compare_fields(&mut self, old: &Place<'_>, new: &Place<'_>, at: &Pointer) {
        let (old_names, new_names) = (old.names(), new.names());
        let default = |place: &Place<'_>, name: &str| place.field(name)?.default().cloned();
        let kinds =
            |place: &Place<'_>, name: &str| place.field(name).map_or(Kinds::ANY, |it| it.kinds().without(Kinds::NULL));
        let added: Vec<_> = new_names.difference(&old_names).collect();
        for name in &added {
            let default = default(new, name);
            let kind = GapKind::Added { needs_default: default.is_some(), default };
            self.map.settled.extend(new.requires(name).then(|| gap(at.key(name), String::new(), kind)));
        }
        for name in old_names.difference(&new_names) {
            let default = default(old, name);
            let removal =
                gap(at.key(name), String::new(), GapKind::Removed { needs_default: default.is_some(), default });
            let alike = added.iter().filter(|other| kinds(new, other).has(kinds(old, name)));
            let alike: Vec<_> = alike.map(|other| at.key(other)).collect();
            self.map.additions.retain(|known| !alike.contains(known));
            self.map.additions.extend(alike.clone());
            match alike.is_empty() {
                true => self.map.settled.extend(old.requires(name).then_some(removal)),
                false => self.map.open.push(removal),
            }
        }
        for name in old_names.intersection(&new_names) {
            if let Some((old, new)) = old.field(name).zip(new.field(name)) {
                self.compare(&old, &new, &at.key(name));
            }
        }
    }
}

pub fn question(gap: &Gap, additions: &[Pointer]) -> String {
    let (at, Some(cure)) = (&gap.note.at, gap.cure()) else { return gap.note.to_string() };
    let is_sibling = |other: &&Pointer| other.0.len() == at.0.len() && other.starts_with(&at.prefix(at.0.len() - 1));
    format!(
        "{at} is gone from the answer. Was it renamed, perhaps to {}? Then add {{ moved = \"{at}\", to = … }}, and delete \
         any `added` of that field. If not, add {cure}.",
        candidates(at, &additions.iter().filter(is_sibling).cloned().collect::<Vec<_>>())
    )
}
