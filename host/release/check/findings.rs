//! What the static check finds between two releases, each with its cure.

use std::fmt;

use canonhost_mapping::Pointer;
use serde_json::Value;

use super::Refusal;

#[derive(Debug, Clone)]
pub struct Note {
    pub at: Pointer,
    pub what: String,
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.at, self.what)
    }
}

/// Something that the entries do not account for.
#[derive(Debug, Clone)]
pub struct Gap {
    pub note: Note,
    pub kind: GapKind,
}

#[derive(Debug, Clone, PartialEq)]
pub enum GapKind {
    /// A new field that needs a `legacy_default`, for which its schema may have a candidate.
    Added {
        needs_default: bool,
        default: Option<Value>,
    },
    Removed {
        needs_default: bool,
        default: Option<Value>,
    },
    /// No entry can be proposed, so the note says what to do.
    Other,
}

#[derive(Debug, Default)]
pub struct Findings {
    pub gaps: Vec<Gap>,
    /// Where an old request may have no equivalent.
    pub narrowings: Vec<Note>,
    /// Other changes of meaning, which only a major version may make.
    pub reinterpretations: Vec<Note>,
}

impl Gap {
    /// The entry that would close this gap, written as a line of `map`.
    pub fn cure(&self) -> Option<String> {
        let (verb, needs_default, default) = match &self.kind {
            GapKind::Added { needs_default, default } => ("added", needs_default, default),
            GapKind::Removed { needs_default, default } => ("removed", needs_default, default),
            GapKind::Other => return None,
        };
        let legacy_default = match default.as_ref().filter(|_| *needs_default) {
            None if *needs_default => ", legacy_default = <what the other release's requests mean>".into(),
            None => String::new(),
            Some(value @ (Value::Bool(_) | Value::String(_))) => format!(", legacy_default = {value}"),
            Some(value) if value.is_i64() => format!(", legacy_default = {value}"),
            Some(value) => format!(", legacy_default_json = {}", Value::from(value.to_string())),
        };
        Some(format!("{{ {verb} = {}{legacy_default} }}", Value::from(self.note.at.to_string())))
    }
}

impl Findings {
    pub fn refusal(&self, within_major: bool) -> Refusal {
        let has = |wanted: fn(&GapKind) -> bool| self.gaps.iter().any(|gap| wanted(&gap.kind));
        let may_be_renamed = has(|kind| matches!(kind, GapKind::Added { .. }));
        let mut reasons = Vec::new();
        for gap in &self.gaps {
            let is_removal = matches!(gap.kind, GapKind::Removed { .. });
            reasons.push(match gap.cure() {
                Some(_) if is_removal && within_major => format!("{}; only a major version may remove it", gap.note),
                Some(cure) if is_removal && may_be_renamed => {
                    format!(
                        "{}; add {cure} to `map`, or {{ moved = \"{}\", to = … }} if it was renamed",
                        gap.note, gap.note.at
                    )
                }
                Some(cure) => format!("{}; add {cure} to `map`", gap.note),
                None => gap.note.to_string(),
            });
        }
        let breaking = self.narrowings.iter().chain(&self.reinterpretations).filter(|_| within_major);
        reasons.extend(breaking.map(|note| format!("{note}; only a major version may do that")));
        Refusal(reasons)
    }

    pub(super) fn gap(&mut self, at: &Pointer, what: impl Into<String>, kind: GapKind) {
        self.gaps.push(Gap { note: Note { at: at.clone(), what: what.into() }, kind });
    }

    pub(super) fn narrowing(&mut self, at: &Pointer, what: impl Into<String>) {
        self.narrowings.push(Note { at: at.clone(), what: what.into() });
    }

    pub(super) fn reinterpretation(&mut self, at: &Pointer, what: impl Into<String>) {
        self.reinterpretations.push(Note { at: at.clone(), what: what.into() });
    }
}
