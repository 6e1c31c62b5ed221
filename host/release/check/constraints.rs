//! Finds the keywords by which a new schema refuses values that the old one took.

use canonhost_mapping::json::Decimal;
use canonhost_mapping::schema::{Kinds, Node, Place};
use serde_json::Value;

/// The keyword, its exclusive form, what it applies to, and whether it is a lower bound.
const BOUNDS: [(&str, &str, Kinds, bool); 8] = [
    ("minimum", "exclusiveMinimum", Kinds::NUMBER, true),
    ("maximum", "exclusiveMaximum", Kinds::NUMBER, false),
    ("minLength", "", Kinds::STRING, true),
    ("maxLength", "", Kinds::STRING, false),
    ("minItems", "", Kinds::ARRAY, true),
    ("maxItems", "", Kinds::ARRAY, false),
    ("minProperties", "", Kinds::OBJECT, true),
    ("maxProperties", "", Kinds::OBJECT, false),
];

/// Bringing one of these in narrows. Whether a change to one does is left to the trial.
const RESTRICTIONS: [(&str, Kinds); 6] = [
    ("pattern", Kinds::STRING),
    ("multipleOf", Kinds::NUMBER),
    ("uniqueItems", Kinds::ARRAY),
    ("propertyNames", Kinds::OBJECT),
    ("dependentRequired", Kinds::OBJECT),
    ("not", Kinds::ANY),
];

/// How far values can reach in one direction, from the least room to the most.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    NoValues,
    Below(std::cmp::Reverse<Decimal>, bool),
    Above(Decimal, bool),
    Unbounded,
}

fn reach(place: &Place<'_>, (keyword, exclusive, kind, is_lower): (&str, &str, Kinds, bool)) -> Reach {
    let own = |node: &Node| {
        let bound = |keyword: &str, inclusive| {
            let limit = Decimal::of(node.keywords.get(keyword)?)?;
            let says_nothing = is_lower && kind != Kinds::NUMBER && limit.to_string() == "0";
            let reach = if is_lower {
                Reach::Below(std::cmp::Reverse(limit), inclusive)
            } else {
                Reach::Above(limit, inclusive)
            };
            (!says_nothing).then_some(reach)
        };
        match Kinds::allowed_by(node).has(kind) {
            true => {
                [bound(keyword, true), bound(exclusive, false)].into_iter().flatten().min().unwrap_or(Reach::Unbounded)
            }
            false => Reach::NoValues,
        }
    };
    place.fold(&own, &Ord::min, &Ord::max)
}

pub fn takes_fractions(place: &Place<'_>) -> bool {
    let own = |node: &Node| match node.keywords.get("type") {
        Some(Value::Array(names)) => names.iter().any(|name| name == "number"),
        name => name.is_none_or(|name| name == "number"),
    };
    place.fold(&own, &|one, other| one && other, &|one, other| one || other)
}

pub fn narrowed(old: &Place<'_>, new: &Place<'_>) -> Vec<&'static str> {
    let shared = old.kinds().and(new.kinds());
    // Where the old values are listed, the trial tries each one.
    let is_open = |kind: Kinds| shared.has(kind) && old.listed(kind).is_none();
    let states = |place: &Place<'_>, keyword: &str| {
        place.once_reached().certain_nodes().any(|node| node.keywords.get(keyword).is_some_and(|value| *value != false))
    };
    let bounds = BOUNDS.into_iter().filter(|bound| is_open(bound.2) && reach(new, *bound) < reach(old, *bound));
    let restrictions = RESTRICTIONS.into_iter().filter(|(keyword, kind)| {
        states(new, keyword) && is_open(*kind) && old.nodes().all(|node| !node.keywords.contains_key(*keyword))
    });
    let loses_fractions = is_open(Kinds::NUMBER) && takes_fractions(old) && !takes_fractions(new);
    let keywords = bounds.map(|bound| bound.0).chain(restrictions.map(|(keyword, _)| keyword));
    keywords.chain(loses_fractions.then_some("type")).collect()
}
