//! A whole map, ready to run in one direction.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::json::Decimal;
use crate::schema::Schema;
use crate::transform::{Subject, in_parents};
use crate::{Entry, Fault, Pointer, Transform, json};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Up,
    Down,
}

impl Direction {
    #[must_use]
    pub fn reverse(self) -> Self {
        match self {
            Self::Up => Self::Down,
            Self::Down => Self::Up,
        }
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Program(Vec<Transform>);

impl Program {
    /// Translates requests into the release whose request schema is `target`.
    pub fn for_requests(entries: &[Entry], direction: Direction, target: &Schema) -> Self {
        Self::new(entries, direction, |parent| target.requires_object(parent))
    }

    /// For responses, which have no schema: every parent that a move empties is dropped.
    pub fn without_schema(entries: &[Entry], direction: Direction) -> Self {
        Self::new(entries, direction, |_| false)
    }

    fn new(entries: &[Entry], direction: Direction, is_kept: impl Fn(&Pointer) -> bool) -> Self {
        let mut transforms: Vec<_> = entries.iter().map(|entry| Transform::new(entry, direction)).collect();
        if direction == Direction::Down {
            transforms.reverse();
        }
        for index in 0..transforms.len() {
            let (done, later) = transforms.split_at_mut(index + 1);
            if let Transform::Move { from, to, droppable } = &mut done[index] {
                // A parent must make way for a value that is moved into its place, whatever the target requires.
                let makes_way = |parent: &Pointer| {
                    parent.starts_with(to)
                        || later.iter().any(|it| matches!(it, Transform::Move { to, .. } if to == parent))
                };
                let parents =
                    (from.split_at_holder().0.0.len() + 1..from.0.len()).rev().map(|length| from.prefix(length));
                *droppable =
                    parents.take_while(|parent| makes_way(parent) || !is_kept(&follow(later, parent.clone()))).count();
            }
        }
        Self(transforms)
    }

    pub fn transforms(&self) -> &[Transform] {
        &self.0
    }

    /// Translates a request. `custom` carries out each `custom` entry, and is told the fields that it is to take.
    pub fn translate(
        &self,
        document: &mut Value,
        mut custom: impl FnMut(&mut Value, &[Pointer]) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        for transform in &self.0 {
            match transform {
                Transform::Custom { from, .. } => custom(document, from)?,
                _ => transform.apply(document, Subject::Request)?,
            }
        }
        if let Value::Object(parts) = document {
            parts.retain(|name, part| name == "body" || !is_empty_object(part));
        }
        Ok(())
    }

    /// Renders an outcome, given as `{"body": …, "headers": {…}}`.
    pub fn render(&self, outcome: &mut Value) -> Result<(), Fault> {
        self.0.iter().try_for_each(|transform| transform.apply(outcome, Subject::Response))
    }

    pub fn has_custom(&self) -> bool {
        self.0.iter().any(|transform| matches!(transform, Transform::Custom { .. }))
    }

    /// Where a request has text that an entry reads as a number, with the places of a `decimal` entry.
    pub fn numbers_as_text(&self) -> impl Iterator<Item = (Pointer, Option<u8>)> {
        self.0.iter().enumerate().filter_map(|(index, transform)| {
            let (at, places) = match transform {
                Transform::ToNumber(at) => (at, None),
                Transform::ToMinorUnits(at, places) => (at, Some(*places)),
                _ => return None,
            };
            let undo = |at, earlier: &Transform| earlier.clone().inverse().follow(at);
            Some((self.0[..index].iter().rev().fold(at.clone(), undo), places))
        })
    }

    /// The same request with each of [`Program::numbers_as_text`] spelled as the way back spells it.
    pub fn respell(&self, mut document: Value) -> Value {
        for (at, places) in self.numbers_as_text() {
            let respelled = |text: &str| match places {
                Some(places) => Decimal::parse_text(text).ok()?.to_fixed(places.into()),
                None => Decimal::parse_any(text).map(|number| number.to_string()),
            };
            at.rewrite_text(&mut document, respelled);
        }
        document
    }

    /// What the declaration makes of a request, leaving out all that only a custom adapter can know.
    pub fn predict(&self, mut document: Value) -> Result<Value, Fault> {
        self.translate(&mut document, |document, taken| taken.iter().try_for_each(|field| erase(field, document)))?;
        Ok(document)
    }

    /// Where an adapter's output departs from [`Program::predict`], outside the `custom` pointers.
    pub fn departure(&self, mut predicted: Value, actual: &Value) -> Option<String> {
        if !self.has_custom() {
            return json::difference(&predicted, actual);
        }
        let mut actual = actual.clone();
        for (index, transform) in self.0.iter().enumerate() {
            let Transform::Custom { from, to } = transform else { continue };
            let finally = |field: &Pointer| follow(&self.0[index + 1..], field.clone());
            for document in [&mut predicted, &mut actual] {
                to.iter().for_each(|field| _ = erase(&finally(field), document));
                // Whether a parent is made or dropped along with a custom field is the adapter's business too.
                from.iter().chain(to).for_each(|field| drop_empty_parents(&finally(field), document));
            }
        }
        json::difference(&predicted, &actual)
    }
}

fn follow(transforms: &[Transform], pointer: Pointer) -> Pointer {
    transforms.iter().fold(pointer, |pointer, transform| transform.follow(pointer))
}

fn is_empty_object(value: &Value) -> bool {
    value.as_object().is_some_and(Map::is_empty)
}

fn erase(field: &Pointer, document: &mut Value) -> Result<(), Fault> {
    in_parents(field, document, |parent, name| {
        parent.remove(name);
        Ok(())
    })
}

fn drop_empty_parents(field: &Pointer, document: &mut Value) {
    for length in (1..field.0.len()).rev() {
        _ = in_parents(&field.prefix(length), document, |parent, name| {
            if parent.get(name).is_some_and(is_empty_object) {
                parent.remove(name);
            }
            Ok(())
        });
    }
}
