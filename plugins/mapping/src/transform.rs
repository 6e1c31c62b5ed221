//! What one entry does to a document, in one direction.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::json::Decimal;
use crate::pointer::{put, take};
use crate::{Direction, Entry, Fault, Pointer, Retype};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Transform {
    /// The default is in a tuple so that `null` and "none" stay apart when stored.
    Add(Pointer, Option<(Value,)>),
    Remove(Pointer, Option<(Value,)>),
    Move {
        from: Pointer,
        to: Pointer,
        /// How many of the nearest parents of `from` go when the move empties them.
        droppable: usize,
    },
    Replace(Pointer, Vec<(Value, Value)>),
    Scale(Pointer, i64),
    ToString(Pointer),
    ToNumber(Pointer),
    /// From decimal text with this many places to a whole number.
    ToMinorUnits(Pointer, u8),
    ToDecimalText(Pointer, u8),
    Wrap(Pointer),
    Unwrap(Pointer),
    Custom {
        from: Vec<Pointer>,
        to: Vec<Pointer>,
    },
}

/// A request must lose nothing. A response may drop a fact that its reader has no name for, but never invents one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Subject {
    Request,
    Response,
}

impl Transform {
    pub fn new(entry: &Entry, direction: Direction) -> Self {
        let upgrade = match entry.clone() {
            Entry::Added { at, legacy_default } => Self::Add(at, legacy_default.map(|value| (value,))),
            Entry::Removed { at, legacy_default } => Self::Remove(at, legacy_default.map(|value| (value,))),
            Entry::Moved { from, to } => Self::Move { from, to, droppable: 0 },
            Entry::Values { at, pairs } => Self::Replace(at, pairs),
            Entry::Scaled { at, exponent } => Self::Scale(at, exponent),
            Entry::Retyped { at, to: Retype::String } => Self::ToString(at),
            Entry::Retyped { at, to: Retype::Number } => Self::ToNumber(at),
            Entry::Retyped { at, to: Retype::List } => Self::Wrap(at),
            Entry::Decimal { at, places } => Self::ToMinorUnits(at, places),
            Entry::Custom { from, to } => Self::Custom { from, to },
        };
        match direction {
            Direction::Up => upgrade,
            Direction::Down => upgrade.inverse(),
        }
    }

    pub(crate) fn inverse(self) -> Self {
        match self {
            Self::Add(at, default) => Self::Remove(at, default),
            Self::Remove(at, default) => Self::Add(at, default),
            Self::Move { from, to, droppable } => Self::Move { from: to, to: from, droppable },
            Self::Replace(at, pairs) => Self::Replace(at, pairs.into_iter().map(|(old, new)| (new, old)).collect()),
            Self::Scale(at, exponent) => Self::Scale(at, -exponent),
            Self::ToString(at) => Self::ToNumber(at),
            Self::ToNumber(at) => Self::ToString(at),
            Self::ToMinorUnits(at, places) => Self::ToDecimalText(at, places),
            Self::ToDecimalText(at, places) => Self::ToMinorUnits(at, places),
            Self::Wrap(at) => Self::Unwrap(at),
            Self::Unwrap(at) => Self::Wrap(at),
            Self::Custom { from, to } => Self::Custom { from: to, to: from },
        }
    }

    /// Where the value at `pointer` is once this has run.
    pub fn follow(&self, pointer: Pointer) -> Pointer {
        let graft = |old: &Pointer, new: &Pointer| Pointer([&new.0, &pointer.0[old.0.len()..]].concat());
        match self {
            Self::Move { from, to, .. } if pointer.starts_with(from) => graft(from, to),
            Self::Wrap(at) if pointer.starts_with(at) => graft(at, &at.child(crate::Segment::Each)),
            Self::Unwrap(at) if pointer.starts_with(&at.child(crate::Segment::Each)) => {
                graft(&at.child(crate::Segment::Each), at)
            }
            _ => pointer,
        }
    }

    pub(crate) fn apply(&self, document: &mut Value, subject: Subject) -> Result<(), Fault> {
        match self {
            Self::Add(at, default) => {
                if at.is_parameter() && default.is_some() {
                    // An error here only means that the part is there already.
                    _ = at.prefix(1).put(document, Map::new().into());
                }
                in_parents(at, document, |parent, name| add(parent, name, default.as_ref(), subject))
            }
            Self::Remove(at, default) => {
                in_parents(at, document, |parent, name| match (parent.remove(name), default) {
                    _ if subject == Subject::Response => Ok(()),
                    (None, _) => Ok(()),
                    (Some(value), Some((default,))) if value == *default => Ok(()),
                    (Some(_), Some((default,))) => {
                        Err(Fault::here(format!("the other release can only say {default} here")))
                    }
                    (Some(_), None) => Err(Fault::here("the other release does not have this field")),
                })
            }
            Self::Move { from, to, droppable } => {
                let ((holders, from), (_, to)) = (from.split_at_holder(), to.split_at_holder());
                holders.visit(document, &mut |holder| relocate(holder, &from, &to, *droppable))
            }
            Self::Replace(at, pairs) => convert(at, document, |value| {
                let pair = pairs.iter().find(|(from, _)| *from == value);
                pair.map(|(_, to)| to.clone()).ok_or("the other release has no name for this value")
            }),
            Self::Scale(at, exponent) => convert_unless_null(at, document, |value| {
                Ok(Decimal::of(&value).ok_or("only a number can be scaled")?.scaled(*exponent)?.to_value())
            }),
            Self::ToString(at) => convert_unless_null(at, document, |value| {
                Ok(Decimal::of(&value).ok_or("only a number can become text")?.to_string().into())
            }),
            Self::ToNumber(at) => convert_unless_null(at, document, |value| {
                let text = value.as_str().ok_or("only text can become a number")?;
                let number = Decimal::parse(text)?;
                let keeps_spelling = subject == Subject::Response || number.to_string() == text;
                keeps_spelling.then(|| number.to_value()).ok_or("this is not the canonical text of a number")
            }),
            Self::ToMinorUnits(at, places) => convert_unless_null(at, document, |value| {
                let amount = Decimal::parse_text(value.as_str().ok_or("only text can be a decimal amount")?)?;
                if amount.places() > usize::from(*places) {
                    return Err("this has more decimal places than the other release can say");
                }
                Ok(amount.scaled((*places).into())?.to_value())
            }),
            Self::ToDecimalText(at, places) => convert_unless_null(at, document, |value| {
                let not_whole = "only a whole number can become decimal text";
                let amount = Decimal::of(&value).ok_or(not_whole)?.scaled(-i64::from(*places))?;
                Ok(amount.to_fixed((*places).into()).ok_or(not_whole)?.into())
            }),
            Self::Wrap(at) => convert(at, document, |value| Ok(vec![value].into())),
            Self::Unwrap(at) => convert(at, document, |value| match value {
                Value::Array(mut elements) if elements.len() == 1 => Ok(elements.remove(0)),
                _ => Err("the other release takes exactly one value here"),
            }),
            Self::Custom { .. } => Err(Fault::here("a `custom` entry needs an adapter that carries it out")),
        }
    }
}

fn add(parent: &mut Map<String, Value>, name: &str, default: Option<&(Value,)>, subject: Subject) -> Result<(), Fault> {
    match (parent.contains_key(name), default, subject) {
        (true, _, Subject::Request) => Err(Fault::here("the other release gives this field a meaning of its own")),
        (false, None, Subject::Response) => Err(Fault::here("the stored outcome does not hold this fact")),
        (false, Some((default,)), _) => {
            parent.insert(name.to_owned(), default.clone());
            Ok(())
        }
        _ => Ok(()),
    }
}

fn relocate(holder: &mut Value, from: &[&str], to: &[&str], droppable: usize) -> Result<(), Fault> {
    let taken = match from {
        [] => Some(std::mem::replace(holder, Map::new().into())),
        _ => take(holder, from, droppable),
    };
    match taken {
        None => Ok(()),
        Some(value) if to.is_empty() && holder.as_object().is_some_and(Map::is_empty) => {
            *holder = value;
            Ok(())
        }
        Some(value) => put(holder, to, value),
    }
}

pub(crate) fn in_parents(
    field: &Pointer,
    document: &mut Value,
    change: impl Fn(&mut Map<String, Value>, &str) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let Some((parents, name)) = field.field() else { return Ok(()) };
    parents.visit(document, &mut |parent| match parent {
        Value::Object(members) => change(members, name).map_err(|fault| fault.within(name)),
        _ => Ok(()),
    })
}

type Converted = Result<Value, &'static str>;

fn convert(at: &Pointer, document: &mut Value, change: impl Fn(Value) -> Converted) -> Result<(), Fault> {
    at.visit(document, &mut |value| {
        *value = change(value.take()).map_err(Fault::here)?;
        Ok(())
    })
}

fn convert_unless_null(at: &Pointer, document: &mut Value, change: impl Fn(Value) -> Converted) -> Result<(), Fault> {
    convert(at, document, |value| if value.is_null() { Ok(value) } else { change(value) })
}
