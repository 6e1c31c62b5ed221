//! The old release's fields as the mapping entries leave them. A schema may be recursive, so a shape unfolds only
//! where an entry or a comparison looks.

use std::collections::BTreeMap;

use canonhost_mapping::schema::{Kinds, Place};
use canonhost_mapping::{Pointer, Segment, Transform};
use serde_json::Value;

use crate::release::nearest;

#[derive(Clone)]
pub enum Origin<'s> {
    Old(Place<'s>),
    /// A parent or a list that an entry made.
    Made,
    Added {
        legacy_default: Option<Value>,
    },
    Custom,
}

#[derive(Clone)]
pub struct Shape<'s> {
    pub origin: Origin<'s>,
    pub kinds: Kinds,
    pub required: bool,
    pub default: Option<Value>,
    /// The only values that it can have, where those are known.
    pub listed: Option<Vec<Value>>,
    /// An entry rewrites the value, so the old schema's bounds say nothing about it.
    pub converted: bool,
    /// An entry has looked inside, so it may differ from other uses of the same subschema.
    pub touched: bool,
    children: Option<Children<'s>>,
}

#[derive(Clone, Default)]
pub struct Children<'s> {
    pub fields: BTreeMap<String, Shape<'s>>,
    pub elements: Option<Box<Shape<'s>>>,
    pub map_values: Option<Box<Shape<'s>>>,
}

/// Why an entry cannot apply.
type Applied = Result<(), String>;

impl<'s> Shape<'s> {
    pub fn of(place: Place<'s>, required: bool) -> Self {
        Self {
            default: place.default().cloned(),
            listed: place.listed(Kinds::ANY).map(|values| values.into_iter().cloned().collect()),
            children: None,
            required,
            ..Self::new(place.kinds(), Origin::Old(place))
        }
    }

    fn new(kinds: Kinds, origin: Origin<'s>) -> Self {
        let children = Some(Children::default());
        Self { origin, kinds, required: false, default: None, listed: None, converted: false, touched: false, children }
    }

    pub fn children(&mut self) -> &mut Children<'s> {
        self.children.get_or_insert_with(|| {
            let Origin::Old(place) = &self.origin else { return Children::default() };
            let field = |name: &str| Some((name.to_owned(), Self::of(place.field(name)?, place.requires(name))));
            Children {
                fields: place.names().into_iter().filter_map(field).collect(),
                elements: place.elements().map(|place| Self::of(place, true).into()),
                map_values: place.map_values().map(|place| Self::of(place, false).into()),
            }
        })
    }

    /// Calls `change` on each shape at a pointer.
    fn visit(&mut self, path: &[Segment], change: &mut dyn FnMut(&mut Self) -> Applied) -> Applied {
        self.touched = true;
        let Some((first, rest)) = path.split_first() else { return change(self) };
        if matches!(self.origin, Origin::Custom) {
            return Err("this lies inside a `custom` field; leave it to that entry".into());
        }
        match first {
            Segment::Key(name) => self.field(name)?.visit(rest, change),
            Segment::Each => {
                let Children { fields, elements, map_values } = self.children();
                let named = fields.values_mut().filter(|_| map_values.is_some()).collect::<Vec<_>>();
                let each = elements.iter_mut().chain(map_values).map(Box::as_mut).chain(named).collect::<Vec<_>>();
                if each.is_empty() {
                    return Err("`*` stands where there is no list or map".into());
                }
                each.into_iter().try_for_each(|shape| shape.visit(rest, change))
            }
        }
    }

    fn field(&mut self, name: &str) -> Result<&mut Self, String> {
        let Children { fields, map_values, .. } = self.children();
        if let Some(any) = map_values.as_deref().filter(|_| !fields.contains_key(name)) {
            fields.insert(name.to_owned(), any.clone());
        }
        let hint = nearest(name, fields.keys().map(String::as_str)).map(|near| format!("; the nearest is `{near}`"));
        let missing =
            || format!("no field `{name}` exists there once the earlier entries have run{}", hint.unwrap_or_default());
        fields.get_mut(name).ok_or_else(missing)
    }

    /// Takes out a field, and up to `droppable` of its nearest parents if that empties them.
    fn take(&mut self, keys: &[&str], droppable: usize) -> Result<Self, String> {
        self.touched = true;
        let Some((first, rest)) = keys.split_first() else {
            return Ok(std::mem::replace(self, Self { required: true, ..Self::new(Kinds::OBJECT, Origin::Made) }));
        };
        let child = self.field(first)?;
        let parent_is_required = child.required;
        let mut taken = child.take(rest, droppable)?;
        taken.required &= parent_is_required;
        if rest.len() <= droppable && child.is_empty() {
            self.children().fields.remove(*first);
        }
        Ok(taken)
    }

    fn is_empty(&mut self) -> bool {
        let Children { fields, elements, map_values } = self.children();
        fields.is_empty() && elements.is_none() && map_values.is_none()
    }

    fn put(&mut self, keys: &[&str], shape: Self) -> Applied {
        self.touched = true;
        let overwrites = || Err("this would overwrite a field that exists; move or remove that one first".to_owned());
        match keys.split_first() {
            None if self.kinds == Kinds::OBJECT && self.is_empty() => {
                *self = Self { required: self.required, ..shape };
                Ok(())
            }
            None => overwrites(),
            Some(_) if !self.kinds.has(Kinds::OBJECT) => overwrites(),
            Some((name, [])) if self.children().fields.contains_key(*name) => overwrites(),
            Some((name, [])) => {
                self.children().fields.insert((*name).to_owned(), shape);
                Ok(())
            }
            Some((name, rest)) => {
                let parent = self.children().fields.entry((*name).to_owned());
                let parent = parent.or_insert_with(|| Self::new(Kinds::OBJECT, Origin::Made));
                parent.required |= shape.required;
                parent.put(rest, shape)
            }
        }
    }

    /// Takes out the field at a pointer, and tells `inspect` about it.
    pub fn remove(&mut self, at: &Pointer, prune: bool, mut inspect: impl FnMut(Self) -> Applied) -> Applied {
        let (holders, keys) = at.split_at_holder();
        // The body, headers, path and query are never dropped, because they exist as shapes even when they are empty.
        let droppable = if prune { keys.len().saturating_sub(if holders.0.is_empty() { 2 } else { 1 }) } else { 0 };
        self.visit(&holders.0, &mut |holder| inspect(holder.take(&keys, droppable)?))
    }

    /// `Remove` is left to [`Shape::remove`], since its caller has more to check.
    pub fn apply(&mut self, transform: &Transform) -> Applied {
        match transform {
            Transform::Add(at, default) => {
                let Some((parents, name)) = at.field() else { return Ok(()) };
                let legacy_default = default.clone().map(|(value,)| value);
                let added =
                    Self { required: default.is_some(), ..Self::new(Kinds::ANY, Origin::Added { legacy_default }) };
                self.visit(&parents.0, &mut |parent| parent.put(&[name], added.clone()))
            }
            Transform::Remove(at, _) => self.remove(at, false, |_| Ok(())),
            Transform::Move { from, to, droppable } => {
                let droppable = if from.is_parameter() { 0 } else { *droppable };
                let ((holders, from), (_, to)) = (from.split_at_holder(), to.split_at_holder());
                let shared = from.iter().zip(&to).take_while(|(from, to)| from == to).count();
                let shared = shared.min(from.len().saturating_sub(1)).min(to.len().saturating_sub(1));
                // The move starts at the deepest parent that both pointers share, so that `required` is relative to it.
                let parent = from[..shared].iter().fold(holders, |parent, key| parent.key(key));
                self.visit(&parent.0, &mut |parent| {
                    let taken = parent.take(&from[shared..], droppable)?;
                    parent.put(&to[shared..], taken)
                })
            }
            Transform::Custom { from, to } => {
                from.iter().try_for_each(|at| self.remove(at, true, |_| Ok(())))?;
                to.iter().try_for_each(|at| {
                    let (holders, keys) = at.split_at_holder();
                    self.visit(&holders.0, &mut |holder| holder.put(&keys, Self::new(Kinds::ANY, Origin::Custom)))
                })
            }
            Transform::Wrap(at) | Transform::Unwrap(at) => self.visit(&at.0, &mut |shape| {
                let list = Self {
                    required: shape.required,
                    converted: true,
                    touched: true,
                    ..Self::new(Kinds::ARRAY, Origin::Made)
                };
                let element = std::mem::replace(shape, list);
                shape.default = element.default.clone().map(|value| vec![value].into());
                shape.children().elements = Some(Self { default: None, ..element }.into());
                Ok(())
            }),
            Transform::Replace(at, pairs) => self.visit(&at.0, &mut |shape| {
                let cannot_have = |value: &Value| {
                    !shape.kinds.has(Kinds::of(value))
                        || shape.listed.as_ref().is_some_and(|listed| !listed.contains(value))
                };
                if let Some((old, _)) = pairs.iter().find(|(old, _)| cannot_have(old)) {
                    return Err(format!("the old schema does not allow the value {old}"));
                }
                let listed: Vec<_> = pairs.iter().map(|(_, new)| new.clone()).collect();
                let kinds = Kinds::of_all(&listed);
                *shape = Self {
                    listed: Some(listed),
                    required: shape.required,
                    converted: true,
                    ..Self::new(kinds, Origin::Made)
                };
                Ok(())
            }),
            Transform::Scale(at, _) => self.convert(at, Kinds::NUMBER, Kinds::NUMBER),
            Transform::ToString(at) | Transform::ToDecimalText(at, _) => self.convert(at, Kinds::NUMBER, Kinds::STRING),
            Transform::ToNumber(at) | Transform::ToMinorUnits(at, _) => self.convert(at, Kinds::STRING, Kinds::NUMBER),
        }
    }

    fn convert(&mut self, at: &Pointer, from: Kinds, to: Kinds) -> Applied {
        self.visit(&at.0, &mut |shape| {
            if !shape.kinds.has(from) {
                return Err(format!("this entry takes a {from}, but the field is a {}", shape.kinds));
            }
            let kinds = to.or(shape.kinds.and(Kinds::NULL));
            *shape = Self { required: shape.required, converted: true, ..Self::new(kinds, Origin::Made) };
            Ok(())
        })
    }
}
