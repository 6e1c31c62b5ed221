//! The static check: once the entries have run, the old release's fields must be the new one's.

use std::collections::HashSet;

use canonhost_mapping::schema::{Kinds, NodeId, Place};
use canonhost_mapping::{Direction, Entry, Pointer, Program, Segment, Transform};
use serde_json::Value;

use super::constraints;
use super::findings::{Findings, GapKind};
use super::shape::{Origin, Shape};
use crate::release::defaults::moved_by;
use crate::release::schema::{ExcludedDefaults, RequestSchema};
use crate::release::{Definition, PluginError, Release};

/// Definitions that are used many times over can make a schema's fields exponentially many.
const MAX_GAPS: usize = 2_000;

/// One side of a step.
#[derive(Clone, Copy)]
struct Side<'a> {
    definition: &'a Definition,
    schema: &'a RequestSchema,
    excluded_defaults: &'a ExcludedDefaults,
}

impl<'a> Side<'a> {
    fn of(release: &'a Release) -> Result<Self, PluginError> {
        let excluded_defaults = release.excluded_defaults();
        Ok(Self { definition: &release.definition, schema: release.schema()?, excluded_defaults })
    }
}

const DEFAULT_IS_NOT_FILLED: &str = "no default is filled in for a PATCH or a `readOnly` property, so this entry takes no `legacy_default`; leave it out";

pub fn compare(old: &Release, new: &Release) -> Result<Findings, PluginError> {
    let entries = new.entries.as_deref().unwrap_or_default();
    let (old, new) = (Side::of(old)?, Side::of(new)?);
    let mut findings = Findings::default();
    let mut shape = Shape::of(old.schema.graph().root(), true);
    // No adapter ever sees a volatile value.
    old.definition.volatile.values().for_each(|at| _ = shape.remove(at, false, |_| Ok(())));

    let program = Program::for_requests(entries, Direction::Up, new.schema.graph());
    for (index, (entry, transform)) in entries.iter().zip(program.transforms()).enumerate() {
        let at = entry.pointers().first().map(|&at| at.clone()).unwrap_or_default();
        let applied = match transform {
            Transform::Remove(at, default) => shape.remove(at, false, |removed| {
                findings.narrowing(at, "this field is removed");
                check_removal(old, &entries[..index], &removed, at, default.as_ref().map(|(value,)| value))
            }),
            Transform::Add(..) => shape.apply(transform),
            _ => shape.apply(transform).map(|()| findings.reinterpretation(&at, "this field is moved or rewritten")),
        };
        if let Err(reason) = applied {
            findings.gap(&at, reason, GapKind::Other);
        }
    }
    // A faulty entry leaves the shape wrong, so comparing it would only report consequences of the same fault.
    if !findings.gaps.is_empty() {
        return Ok(findings);
    }
    let mut comparison = Comparison { old, new, entries, findings, verified: HashSet::new(), enclosing: Vec::new() };
    comparison.shapes(&mut shape, &new.schema.graph().root(), &Pointer::default(), true);
    Ok(comparison.findings)
}

fn check_removal(
    Side { definition, schema, excluded_defaults }: Side<'_>,
    earlier_entries: &[Entry],
    removed: &Shape<'_>,
    at: &Pointer,
    legacy_default: Option<&Value>,
) -> Result<(), String> {
    let Origin::Old(place) = &removed.origin else { return Ok(()) };
    let is_always_there = removed.default.is_some()
        || schema
            .graph()
            .at(&at.prefix(at.0.len() - 1))
            .map_or(removed.required, |parent| at.field().is_some_and(|(_, name)| parent.requires(name)));
    let has_excluded_default = excluded_defaults.contains_optional(&moved_by(earlier_entries, Direction::Down, at));
    match legacy_default {
        None if has_excluded_default && removed.default.is_some() => Err(format!(
            "{0} still fills in this field's default, so none of its requests would have an equivalent; first publish \
             a minor that comes from {0} with the same schema, and let this release come from that minor",
            definition.version
        )),
        Some(_) if has_excluded_default && !is_always_there => Err(DEFAULT_IS_NOT_FILLED.into()),
        None if removed.default.is_some() || removed.required => {
            Err("every old request has this field, so none would have an equivalent; give a `legacy_default`".into())
        }
        Some(_) if !is_always_there => {
            Err("a `legacy_default` needs the old field to be required or to have a default; leave it out".into())
        }
        Some(value) if !schema.admits(place, value) => {
            Err(format!("the old schema refuses the `legacy_default` {value}"))
        }
        _ => Ok(()),
    }
}

type Identities = [Vec<(NodeId, bool)>; 2];

struct Comparison<'a> {
    old: Side<'a>,
    new: Side<'a>,
    entries: &'a [Entry],
    findings: Findings,
    /// Pairs of subschemas with no gap between them.
    verified: HashSet<Identities>,
    enclosing: Vec<Identities>,
}

impl<'a> Comparison<'a> {
    /// `is_always_there` says that every new request has a value at this place.
    fn shapes(&mut self, old: &mut Shape<'_>, new: &Place<'a>, at: &Pointer, is_always_there: bool) {
        let identities = match &old.origin {
            Origin::Old(place) => Some([place.identity(), new.identity()]),
            Origin::Made => None,
            Origin::Added { .. } | Origin::Custom => return,
        };
        let is_plain = !old.touched && !self.new.definition.volatile.values().any(|inner| inner.starts_with(at));
        // Entries cannot name every depth of a recursive definition, so only its first level is compared. A changed
        // field at a deeper level is still caught, because each translation is checked when it is made.
        let is_known = |pair: &Identities| self.verified.contains(pair) || self.enclosing.contains(pair);
        if self.findings.gaps.len() >= MAX_GAPS || (is_plain && identities.as_ref().is_some_and(is_known)) {
            return;
        }
        let gaps = self.findings.gaps.len();
        self.enclosing.push(identities.clone().unwrap_or_default());
        if self.values(old, new, at) {
            self.children(old, new, at, is_always_there);
        }
        self.enclosing.pop();
        self.verified.extend(identities.filter(|_| is_plain && self.findings.gaps.len() == gaps));
    }

    /// Compares the types and values that the two allow, and says whether they have any in common.
    fn values(&mut self, old: &Shape<'_>, new: &Place<'_>, at: &Pointer) -> bool {
        let (was, is) = (old.kinds.without(Kinds::NULL), new.kinds().without(Kinds::NULL));
        if was != Kinds::NONE && !was.has(is) {
            let retype = |to: &str| format!("{{ retyped = \"{at}\", as = \"{to}\" }}");
            let cure = match (was, is) {
                (Kinds::NUMBER, Kinds::STRING) => retype("string"),
                (Kinds::STRING, Kinds::NUMBER) if !constraints::takes_fractions(new) => format!(
                    "{{ decimal = \"{at}\", places = 2 }} (if \"10.50\" becomes 1050) or {} (if \"7\" becomes 7)",
                    retype("number")
                ),
                (Kinds::STRING, Kinds::NUMBER) => retype("number"),
                (_, Kinds::ARRAY) => retype("list"),
                (_, Kinds::OBJECT) => format!("{{ moved = \"{at}\", to = \"{at}/<field>\" }}"),
                (Kinds::OBJECT, _) => format!("{{ moved = \"{at}/<field>\", to = \"{at}\" }}"),
                _ => format!("{{ values = \"{at}\", pairs = [[<old>, <new>]] }} or a `custom` entry"),
            };
            self.findings.gap(at, format!("the type changes from {was} to {is}; add {cure} to `map`"), GapKind::Other);
            return false;
        }
        if let Some(listed) = &old.listed {
            let refused: Vec<_> = listed.iter().filter(|value| !self.new.schema.admits(new, value)).collect();
            match refused.first() {
                Some(value) if old.converted => {
                    self.findings.gap(at, format!("the new schema does not allow the value {value}"), GapKind::Other);
                }
                Some(value) if refused.len() == listed.len() => {
                    let cure = format!("{{ values = \"{at}\", pairs = [[{value}, <new>], …] }}");
                    self.findings.gap(
                        at,
                        format!("no old value is allowed any more; add {cure} to `map`"),
                        GapKind::Other,
                    );
                }
                Some(value) => self.findings.narrowing(at, format!("the value {value} is no longer allowed")),
                None => {}
            }
        } else if old.kinds.without(new.kinds()) != Kinds::NONE {
            self.findings.narrowing(at, format!("the type narrows from {} to {}", old.kinds, new.kinds()));
        } else if let Origin::Old(place) = &old.origin {
            let unlisted = |kind| place.listed(kind).is_none() && new.listed(kind).is_some();
            let newly_listed = [Kinds::STRING, Kinds::NUMBER].into_iter().any(unlisted).then_some("enum");
            for keyword in constraints::narrowed(place, new).into_iter().chain(newly_listed) {
                self.findings.narrowing(at, format!("`{keyword}` narrows"));
            }
        }
        true
    }

    fn children(&mut self, old: &mut Shape<'_>, new: &Place<'a>, at: &Pointer, is_always_there: bool) {
        let are_objects = old.kinds.and(new.kinds()).has(Kinds::OBJECT);
        let (children, each) = (old.children(), at.child(Segment::Each));
        if let (Some(old), Some(new)) = (&mut children.elements, new.elements()) {
            self.shapes(old, &new, &each, false);
        }
        if !are_objects {
            return;
        }
        let is_volatile = |field: &Pointer| self.new.definition.volatile.values().any(|volatile| volatile == field);
        let mut names: Vec<_> = new.names().into_iter().filter(|name| !is_volatile(&at.key(name))).collect();
        let map_values = new.map_values();
        for (name, field) in &mut children.fields {
            let at = at.key(name);
            match (new.field(name).filter(|_| names.contains(&name.as_str())), &map_values) {
                (Some(place), _) => self.field(field, &place, &at, new.requires(name), is_always_there),
                (None, Some(any)) if matches!(field.origin, Origin::Old(_)) && !is_volatile(&at) => {
                    self.findings.reinterpretation(&at, "the schema no longer names this field");
                    self.shapes(field, any, &at, false);
                }
                (None, _) => self.unmatched(field, &at),
            }
        }
        names.retain(|name| !children.fields.contains_key(*name));
        for (name, place) in names.into_iter().filter_map(|name| Some((name, new.field(name)?))) {
            let (at, required) = (at.key(name), new.requires(name));
            if let Some(any) = &children.map_values {
                self.findings.reinterpretation(&at, "this names a field inside a map");
                self.field(&mut any.clone(), &place, &at, required, is_always_there);
            } else {
                let default = place.default().cloned();
                let kind = GapKind::Added { needs_default: required || default.is_some(), default };
                self.findings.gap(&at, "this field is new", kind);
            }
        }
        match (&mut children.map_values, map_values) {
            (Some(old), Some(new)) => self.shapes(old, &new, &each, false),
            (Some(_), None) => self.findings.narrowing(at, "this is no longer a map"),
            (None, _) => {}
        }
    }

    /// Whether the old schema gives a default for a PATCH or a `readOnly` property to the field that ends up here.
    fn had_excluded_default(&self, at: &Pointer) -> bool {
        self.old.excluded_defaults.contains(&moved_by(self.entries, Direction::Down, at))
    }

    fn unmatched(&mut self, field: &Shape<'_>, at: &Pointer) {
        if matches!(field.origin, Origin::Added { .. } | Origin::Custom)
            || field.touched && matches!(field.origin, Origin::Made)
        {
            return self.findings.gap(at, "an entry leads here, but the new schema has no such field", GapKind::Other);
        }
        let default = field.default.clone().filter(|_| !self.had_excluded_default(at));
        let kind = GapKind::Removed { needs_default: field.required || default.is_some(), default };
        self.findings.gap(at, "the new schema does not have this field", kind);
    }

    fn field(
        &mut self,
        old: &mut Shape<'_>,
        new: &Place<'a>,
        at: &Pointer,
        required: bool,
        parent_is_always_there: bool,
    ) {
        let (default, is_always_there) = (new.default(), required && parent_is_always_there);
        match &old.origin {
            Origin::Custom => {}
            Origin::Added { legacy_default } => {
                let reason = match legacy_default {
                    None if default.is_some() || is_always_there => {
                        "every new request has this field, so its entry needs a `legacy_default`".into()
                    }
                    Some(_) if default.is_none() && !required && self.new.excluded_defaults.contains(at) => {
                        DEFAULT_IS_NOT_FILLED.into()
                    }
                    Some(_) if default.is_none() && !required => {
                        "a `legacy_default` needs the field to be required, or to have a `default` in the schema \
                         outside oneOf, anyOf and if"
                            .into()
                    }
                    Some(value) if !self.new.schema.admits(new, value) => {
                        format!("the new schema refuses the `legacy_default` {value}")
                    }
                    _ => String::new(),
                };
                if !reason.is_empty() {
                    self.findings.gap(at, reason, GapKind::Other);
                } else if required && legacy_default.is_none() {
                    self.findings.narrowing(at, "this new field is required");
                } else if required {
                    self.findings.reinterpretation(at, "this new field is required");
                } else if legacy_default.as_ref() != default {
                    self.findings.reinterpretation(at, "its `legacy_default` differs from its default");
                }
            }
            Origin::Old(_) | Origin::Made => {
                if required && !old.required {
                    let report = if old.default.is_some() { Findings::reinterpretation } else { Findings::narrowing };
                    report(&mut self.findings, at, "this field becomes required");
                }
                // A minor may stop filling in a default for a PATCH or a `readOnly` property. That step is inexact.
                let stops_filling =
                    || default.is_none() && (self.had_excluded_default(at) || self.new.excluded_defaults.contains(at));
                if old.default.as_ref() != default && !old.converted && !stops_filling() {
                    self.findings.reinterpretation(at, "its default changes");
                }
                self.shapes(old, new, at, is_always_there);
            }
        }
    }
}
