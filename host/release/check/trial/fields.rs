//! The fields of a schema that the trial aims requests at.

use std::collections::{HashSet, VecDeque};

use canonhost_mapping::schema::Schema;
use canonhost_mapping::{Pointer, Program, Segment, Transform};

/// Past this many, a definition that has been unfolded once is not unfolded again at its other uses.
const MAX_REPEATED_FIELDS: usize = 2_000;
const MAX_FIELDS: usize = 20_000;

/// Shallow fields first. A recursive definition is entered twice on any one path.
pub fn of(schema: &Schema) -> Vec<Pointer> {
    let mut fields = Vec::new();
    let mut unfolded = HashSet::new();
    let mut pending = VecDeque::from([(Pointer::default(), schema.root(), Vec::new())]);
    while let Some((at, place, mut enclosing)) = pending.pop_front().filter(|_| fields.len() < MAX_FIELDS) {
        if at.0.len() > 1 || at.to_string() == "/body" {
            fields.push(at.clone());
        }
        let identity = place.identity();
        let says_nothing =
            place.nodes().all(|node| node.keywords.is_empty() && node.properties.is_none()) && identity.len() <= 1;
        let is_recursion = enclosing.iter().filter(|outer| **outer == identity).count() > 1;
        let is_repeat = !unfolded.insert(identity.clone()) && fields.len() + pending.len() > MAX_REPEATED_FIELDS;
        if says_nothing || is_recursion || is_repeat {
            continue;
        }
        enclosing.push(identity);
        let named = place.names().into_iter().filter_map(|name| Some((at.key(name), place.field(name)?)));
        let is_typed = place.kinds() != canonhost_mapping::schema::Kinds::ANY;
        let each = place.elements().or_else(|| place.map_values()).filter(|_| is_typed);
        let children = named.chain(each.map(|each| (at.child(Segment::Each), each)));
        pending.extend(children.map(|(at, child)| (at, child, enclosing.clone())));
    }
    fields
}

/// One field for each default that is filled in.
pub fn with_defaults(schema: &Schema) -> Vec<Pointer> {
    let has_any = schema.nodes().iter().any(|node| node.keywords.contains_key("default"));
    let (mut fields, mut seen) = (if has_any { of(schema) } else { Vec::new() }, HashSet::new());
    fields.retain(|at| {
        schema.at(at).is_some_and(|place| place.default().is_some() && seen.insert(place.roots().collect::<Vec<_>>()))
    });
    fields
}

/// Whether a place in a request, as it enters `program`, lies in or around a field that a `custom` entry takes.
pub fn touches_custom(program: &Program, place: &str) -> bool {
    let Ok(mut place) = place.parse::<Pointer>() else { return true };
    let fits = |(field, place): (&Segment, &Segment)| *field == Segment::Each || field == place;
    for transform in program.transforms() {
        if let Transform::Custom { from, to } = transform
            && from.iter().chain(to).any(|field| field.0.iter().zip(&place.0).all(fits))
        {
            return true;
        }
        place = transform.follow(place);
    }
    false
}
