//! Finds inexact steps: those where one side has several spellings for what is one request on the other. A record keeps
//! only a digest of its spelling, so a mismatch across such a step does not prove another intent.
//!
//! All of it follows from the two stored definitions, so it holds for a release whenever that was published.

use std::cmp::Ordering;
use std::fmt;

use canonhost_mapping::json::Decimal;
use canonhost_mapping::schema::Kinds;
use canonhost_mapping::spelling::Limits;
use canonhost_mapping::{Direction, Entry, Pointer, Retype};

use super::defaults::moved_by;
use super::stock_options::merging_options;
use super::{PluginError, Release};
use crate::sandbox::stock;

/// Why a step is inexact.
#[derive(Debug, Clone, PartialEq)]
enum Inexactness {
    Defaults,
    Decimal(Pointer),
    Retyped(Pointer, Retype),
    /// A `custom` entry has this text on one side, and more numbers on the other.
    CustomNumber(Pointer),
    /// The pointer is the newer release's.
    StockOption(&'static str, Pointer),
    Canonicalizer,
}

impl fmt::Display for Inexactness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Defaults => f.write_str("only one of the two releases fills in some defaults"),
            Self::Decimal(at) => write!(f, "{at}: several texts, such as \"10.5\" and \"10.50\", are one amount"),
            Self::Retyped(at, Retype::Number) => write!(
                f,
                "{at}: `retyped` takes only a number's shortest text, so \"10.50\" has no equivalent; a `decimal` entry \
                 takes every spelling of an amount"
            ),
            Self::Retyped(at, _) => {
                write!(f, "{at}: `retyped` gives only a number's shortest text, so \"10.50\" has no equivalent")
            }
            Self::CustomNumber(at) => {
                write!(f, "{at}: a `custom` entry may read this text as a number, which has several spellings")
            }
            Self::StockOption(option, at) => write!(f, "{at}: `{option}` does not act alike in the two releases"),
            Self::Canonicalizer => f.write_str("the two canonicalizers may not merge the same spellings"),
        }
    }
}

impl Release {
    /// Each reason for which the step from `parent` is inexact. It has none if it has no mapping at all.
    pub fn inexactness_notes(&self, parent: &Self) -> Result<Vec<String>, PluginError> {
        let Some(entries) = self.entries.as_deref() else { return Ok(Vec::new()) };
        let step = MappedStep { parent, child: self, entries };
        let mut reasons = Vec::from_iter(self.fills_other_defaults_than(parent)?.then_some(Inexactness::Defaults));
        for reason in step.of_entries()?.into_iter().chain(step.of_canonicalizers()?) {
            if !reasons.contains(&reason) {
                reasons.push(reason);
            }
        }
        Ok(reasons.iter().map(ToString::to_string).collect())
    }

    /// What publishing says of an inexact step.
    pub(super) fn inexactness_note(&self, parent: &Self) -> Result<Option<String>, PluginError> {
        let reasons = Some(self.inexactness_notes(parent)?.join("\n- ")).filter(|reasons| !reasons.is_empty());
        Ok(reasons.map(|it| format!("its step is inexact, so a mismatch across it is needs-reconciliation:\n- {it}")))
    }

    /// Whether the schema lists the texts of a field, and each that is a number is that number's shortest text.
    fn lists_only_shortest_texts(&self, at: &Pointer) -> Result<bool, PluginError> {
        let listed = self.schema()?.graph().at(at).and_then(|place| place.listed(Kinds::STRING));
        let is_shortest = |text: &str| Decimal::parse_any(text).is_none_or(|number| number.to_string() == text);
        Ok(listed.is_some_and(|texts| texts.iter().filter_map(|text| text.as_str()).all(is_shortest)))
    }

    /// Those of the fields that can be nothing but this kind of value or `null`.
    fn of_kind<'a>(&self, fields: &'a [Pointer], kind: Kinds) -> Result<Vec<&'a Pointer>, PluginError> {
        let graph = self.schema()?.graph();
        Ok(fields.iter().filter(|at| graph.at(at).is_some_and(|it| it.kinds().without(Kinds::NULL) == kind)).collect())
    }

    /// The spelling that an option chooses depends on these.
    fn limits_at(&self, at: &Pointer) -> Result<Option<Limits<String>>, PluginError> {
        Ok(self.schema()?.graph().at(at).map(|place| Limits::at(&place, |pattern| Some(pattern.to_owned()))))
    }
}

struct MappedStep<'a> {
    parent: &'a Release,
    child: &'a Release,
    entries: &'a [Entry],
}

impl MappedStep<'_> {
    /// Where the parent has the field that the entry at `index` names.
    fn in_parent(&self, index: usize, at: &Pointer) -> Pointer {
        moved_by(&self.entries[..index], Direction::Down, at)
    }

    fn in_child(&self, index: usize, at: &Pointer) -> Pointer {
        moved_by(&self.entries[index + 1..], Direction::Up, at)
    }

    fn of_entries(&self) -> Result<Vec<Inexactness>, PluginError> {
        let mut reasons = Vec::new();
        for (index, entry) in self.entries.iter().enumerate() {
            match entry {
                Entry::Decimal { at, .. } => reasons.push(Inexactness::Decimal(at.clone())),
                Entry::Retyped { at, to: to @ (Retype::Number | Retype::String) } => {
                    let is_exact = match to {
                        Retype::Number => self.parent.lists_only_shortest_texts(&self.in_parent(index, at))?,
                        _ => self.child.lists_only_shortest_texts(&self.in_child(index, at))?,
                    };
                    reasons.extend((!is_exact).then(|| Inexactness::Retyped(at.clone(), *to)));
                }
                Entry::Custom { from, to } => {
                    let old: Vec<_> = from.iter().map(|at| self.in_parent(index, at)).collect();
                    let new: Vec<_> = to.iter().map(|at| self.in_child(index, at)).collect();
                    let (was, is) =
                        (self.parent.of_kind(&old, Kinds::NUMBER)?, self.child.of_kind(&new, Kinds::NUMBER)?);
                    let (release, fields) = match was.len().cmp(&is.len()) {
                        Ordering::Less => (self.parent, &old),
                        Ordering::Greater => (self.child, &new),
                        Ordering::Equal => continue,
                    };
                    for at in release.of_kind(fields, Kinds::STRING)? {
                        let is_exact = release.lists_only_shortest_texts(at)?;
                        reasons.extend((!is_exact).then(|| Inexactness::CustomNumber(at.clone())));
                    }
                }
                _ => {}
            }
        }
        Ok(reasons)
    }

    /// It makes no difference which side merges more: a retry may come from either.
    fn of_canonicalizers(&self) -> Result<Vec<Inexactness>, PluginError> {
        let Self { parent, child, entries } = *self;
        let [old, new] = [parent, child].map(|release| &release.canonicalizer.plugin);
        if !stock::is_stock(old) || !stock::is_stock(new) {
            let is_same = old.sha256 == new.sha256
                && parent.definition.canonicalizer_options == child.definition.canonicalizer_options;
            return Ok(Vec::from_iter((!is_same).then_some(Inexactness::Canonicalizer)));
        }
        let mut reasons = Vec::new();
        for (option, notation) in merging_options() {
            for (own, other, direction) in [(child, parent, Direction::Down), (parent, child, Direction::Up)] {
                let counterparts = other.definition.option_pointers(option);
                for at in own.definition.option_pointers(option) {
                    let there = moved_by(entries, direction, &at);
                    let acts_alike = counterparts.contains(&there)
                        && (notation.is_none() || own.limits_at(&at)? == other.limits_at(&there)?);
                    if !acts_alike && !self.ends_here(&at, direction) {
                        let in_child = if direction == Direction::Up { there } else { at };
                        reasons.push(Inexactness::StockOption(option, in_child));
                    }
                }
            }
        }
        Ok(reasons)
    }

    /// Whether the field is one that the release in this direction lacks.
    fn ends_here(&self, field: &Pointer, direction: Direction) -> bool {
        self.entries.iter().enumerate().any(|(index, entry)| match (entry, direction) {
            (Entry::Added { at, .. }, Direction::Down) => field.starts_with(&self.in_child(index, at)),
            (Entry::Removed { at, .. }, Direction::Up) => field.starts_with(&self.in_parent(index, at)),
            _ => false,
        })
    }
}
