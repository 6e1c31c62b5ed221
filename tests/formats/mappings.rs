//! Each mapping entry, through `mapping@1.0.0`.

use canonhost_mapping::Direction::{self, Down, Up};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use super::components::Mapping;
use super::inputs;
use crate::support::project::object;

fn entry(entry: Value) -> Mapping {
    Mapping::new(&json!([entry])).unwrap()
}

impl Mapping {
    #[track_caller]
    fn pairs(&self, old: Value, new: Value) -> &Self {
        let (old, new) = (json!({ "body": old }), json!({ "body": new }));
        assert_eq!(self.translate(Up, &old).as_ref(), Ok(&new), "upgrading");
        assert_eq!(self.translate(Down, &new).as_ref(), Ok(&old), "downgrading");
        self
    }

    #[track_caller]
    fn refuses(&self, direction: Direction, body: Value, pointer: &str) -> &Self {
        assert_eq!(self.translate(direction, &json!({ "body": body })), Err(pointer.to_owned()));
        self
    }
}

#[test]
fn an_added_field_has_an_old_equivalent_only_when_absent_or_at_its_legacy_default() {
    entry(json!({ "added": "/body/note" })).pairs(json!({}), json!({})).refuses(
        Down,
        json!({ "note": null }),
        "/body/note",
    );
    entry(json!({ "added": "/body/items/*/wrap", "legacy_default": false }))
        .pairs(json!({ "items": [{}, {}] }), json!({ "items": [{ "wrap": false }, { "wrap": false }] }))
        .pairs(json!({}), json!({}))
        .refuses(Down, json!({ "items": [{ "wrap": false }, { "wrap": true }] }), "/body/items/1/wrap")
        .refuses(Up, json!({ "items": [{ "wrap": false }] }), "/body/items/0/wrap");
    entry(json!({ "added": "/body/due", "legacy_default_json": "null" })).pairs(json!({}), json!({ "due": null }));
}

#[test]
fn an_added_parameter_brings_its_part_and_takes_it_away() {
    let mapping = entry(json!({ "added": "/query/q", "legacy_default": "no" }));
    assert_eq!(mapping.translate(Up, &json!({})), Ok(json!({ "query": { "q": "no" } })));
    assert_eq!(mapping.translate(Down, &json!({ "query": { "q": "no" } })), Ok(json!({})));
}

#[test]
fn a_removed_field_mirrors_an_added_one() {
    entry(json!({ "removed": "/body/fax" })).pairs(json!({}), json!({})).refuses(Up, json!({ "fax": 1 }), "/body/fax");
    entry(json!({ "removed": "/body/tier", "legacy_default": 1 })).pairs(json!({ "tier": 1 }), json!({})).refuses(
        Up,
        json!({ "tier": 2 }),
        "/body/tier",
    );
}

#[test]
fn a_move_makes_and_drops_parents_and_overwrites_nothing() {
    entry(json!({ "moved": "/body/a/b", "to": "/body/c/d" }))
        .pairs(json!({ "a": { "b": null } }), json!({ "c": { "d": null } }))
        .pairs(json!({ "a": { "b": 1, "e": 2 } }), json!({ "a": { "e": 2 }, "c": { "d": 1 } }))
        .pairs(json!({}), json!({}))
        .refuses(Up, json!({ "a": { "b": 1 }, "c": { "d": 2 } }), "/body/c/d");
    entry(json!({ "moved": "/body/tags/*", "to": "/body/tags/*/name" }))
        .pairs(json!({ "tags": ["a"] }), json!({ "tags": [{ "name": "a" }] }))
        .refuses(Down, json!({ "tags": [{ "name": "a", "size": 1 }] }), "/body/tags/0");
}

#[test]
fn a_move_keeps_an_emptied_parent_that_the_target_requires() {
    let new = object(&["card"], json!({ "card": { "type": "object" }, "cvc": {} }));
    Mapping::between(&json!({}), &new, &json!([{ "moved": "/body/card/cvc", "to": "/body/cvc" }]))
        .unwrap()
        .pairs(json!({ "card": { "cvc": 1 } }), json!({ "card": {}, "cvc": 1 }));
}

#[test]
fn a_required_object_can_move_into_itself_and_out_again() {
    let address = object(&[], json!({ "city": {} }));
    let flat = object(&["address"], json!({ "address": address }));
    let wrapped = object(&["address"], json!({ "address": object(&["postal"], json!({ "postal": address })) }));
    let (bare, inner) = (json!({ "address": { "city": 1 } }), json!({ "address": { "postal": { "city": 1 } } }));
    let moved = |from: &str, to: &str| json!([{ "moved": from, "to": to }]);
    let between = |old, new, entries| Mapping::between(old, new, &entries).unwrap();
    between(&flat, &wrapped, moved("/body/address", "/body/address/postal")).pairs(bare.clone(), inner.clone());
    between(&wrapped, &flat, moved("/body/address/postal", "/body/address")).pairs(inner, bare.clone());
    between(&address, &flat, moved("/body", "/body/address")).pairs(json!({ "city": 1 }), bare);
}

#[test]
fn a_value_outside_the_table_has_no_equivalent() {
    entry(json!({ "values": "/body/v", "pairs": [["a", "b"], ["b", "a"], [1.0, true]] }))
        .pairs(json!({ "v": "a" }), json!({ "v": "b" }))
        .pairs(json!({ "v": 1 }), json!({ "v": true }))
        .refuses(Up, json!({ "v": true }), "/body/v")
        .refuses(Down, json!({ "v": null }), "/body/v");
}

#[test]
fn scaling_never_rounds() {
    let exact = |text: &str| serde_json::from_str::<Value>(text).unwrap();
    entry(json!({ "scaled": "/body/*", "by": 0.01 }))
        .pairs(exact("[1, 1999, 0, null, 9007199254740993]"), exact("[0.01, 19.99, 0, null, 90071992547409.93]"))
        .refuses(Up, json!(["1"]), "/body/0")
        .refuses(Down, exact("[1e1000]"), "/body/0");
}

#[test]
fn retyping_takes_only_canonical_text_and_lists_of_one() {
    entry(json!({ "retyped": "/body/*", "as": "string" }))
        .pairs(json!([7, -1.5, null]), json!(["7", "-1.5", null]))
        .refuses(Down, json!(["7.0"]), "/body/0");
    entry(json!({ "retyped": "/body/*", "as": "number" })).pairs(json!(["7"]), json!([7])).refuses(
        Up,
        json!(["007"]),
        "/body/0",
    );
    entry(json!({ "retyped": "/body/v", "as": "list" }))
        .pairs(json!({ "v": [1] }), json!({ "v": [[1]] }))
        .refuses(Down, json!({ "v": [] }), "/body/v")
        .refuses(Down, json!({ "v": [1, 1] }), "/body/v");
}

#[test]
fn entries_apply_in_order_going_up_and_in_reverse_going_down() {
    let entries = json!([
        { "moved": "/body/cents", "to": "/body/price" },
        { "scaled": "/body/price", "by": 0.01 },
        { "retyped": "/body/price", "as": "string" },
    ]);
    Mapping::new(&entries).unwrap().pairs(json!({ "cents": 150 }), json!({ "price": "1.5" }));
}

#[test]
fn an_entry_that_is_wrong_for_any_schema_is_refused() {
    for (entry, expected) in [
        (json!({ "values": "/body/v", "pairs": [[1, 3], [2, 3.0]] }), "two old values merge into 3"),
        (json!({ "values": "/body/v", "pairs": [[1, 2], [1, 3]] }), "has two pairs"),
        (json!({ "scaled": "/body/v", "by": 60 }), "power of ten"),
        (json!({ "added": "/body/*" }), "cannot end in `*`"),
        (json!({ "added": "/note" }), "must start with /body"),
        (json!({ "added": "/body/a", "by": 10 }), "does not belong"),
        (json!({ "moved": "/body/a/*/b", "to": "/body/b" }), "must agree up to their last `*`"),
        (json!({ "custom": ["/body"], "to": ["/body/a"] }), "as a whole"),
        (json!({ "custom": ["/body/a"], "to": ["/body/b"] }), "an adapter of your own"),
    ] {
        let reason = Mapping::new(&json!([entry])).err().unwrap();
        assert!(reason.contains(expected), "{expected:?} is not in {reason:?}");
    }
}

/// Few names and values, so that entries meet each other and the documents.
fn crowded_body() -> impl Strategy<Value = Value> {
    let leaf = select(vec![json!(1), json!(20), json!("1"), json!("x"), json!(null), json!([1])]);
    let members = |inner| btree_map("[ab]", inner, 1..3).prop_map(Value::from_iter);
    members(prop_oneof![leaf.clone(), members(leaf.boxed())].boxed())
}

/// An entry that leaves the shape of the document around its field alone.
fn rewriting_entry() -> impl Strategy<Value = Value> {
    ("/body/[ab*](/[ab*])?", 0..5_usize).prop_map(|(at, kind)| match kind {
        0 => json!({ "values": at, "pairs": [[1, "x"], ["x", 20], [null, 1]] }),
        1 => json!({ "scaled": at, "by": 0.1 }),
        _ => json!({ "retyped": at, "as": (["string", "number", "list"][kind - 2]) }),
    })
}

fn leaves(value: &Value) -> Vec<String> {
    let mut found: Vec<_> = match value {
        Value::Object(members) => members.values().flat_map(leaves).collect(),
        _ => vec![value.to_string()],
    };
    found.sort();
    found
}

proptest! {
    #![proptest_config(inputs::seeded())]

    #[test]
    fn whatever_is_rewritten_comes_back(entries in vec(rewriting_entry(), 1..4), bodies in vec(crowded_body(), 8)) {
        let mapping = Mapping::new(&entries.into()).unwrap();
        for (body, direction) in bodies.iter().flat_map(|body| [(body, Up), (body, Down)]) {
            let document = json!({ "body": body });
            if let Ok(translated) = mapping.translate(direction, &document) {
                prop_assert_eq!(mapping.translate(direction.reverse(), &translated), Ok(document));
            }
        }
    }

    #[test]
    fn a_move_carries_its_value_loses_no_other_and_comes_back(
        from in "/body(/[ab]){1,2}", to in "/body(/[abc]){1,3}", bodies in vec(crowded_body(), 8)
    ) {
        let mapping = entry(json!({ "moved": from, "to": to }));
        for document in bodies.iter().map(|body| json!({ "body": body })).filter(|it| it.pointer(&from).is_some()) {
            match mapping.translate(Up, &document) {
                Ok(moved) => {
                    prop_assert_eq!(moved.pointer(&to), document.pointer(&from));
                    prop_assert_eq!(leaves(&moved), leaves(&document));
                    prop_assert_eq!(mapping.translate(Down, &moved), Ok(document));
                }
                Err(obstacle) => prop_assert!(to.starts_with(&obstacle) && document.pointer(&obstacle).is_some()),
            }
        }
    }
}
