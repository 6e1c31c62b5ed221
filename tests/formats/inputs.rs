//! Seeded inputs.

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::strategy::ValueTree;
use proptest::test_runner::{RngSeed, TestRunner};
use serde_json::Value;

pub fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(8785), failure_persistence: None, ..ProptestConfig::default() }
}

/// For oracles in another process, which take all their inputs at once.
pub fn batch<S: Strategy>(strategy: S) -> Vec<S::Value> {
    let mut runner = TestRunner::new(seeded());
    (0..seeded().cases * 8).map(|_| strategy.new_tree(&mut runner).unwrap().current()).collect()
}

pub fn text() -> impl Strategy<Value = String> {
    vec(any::<char>().prop_filter("a NUL is refused", |character| *character != '\0'), 0..6).prop_map(String::from_iter)
}

pub fn number_text() -> impl Strategy<Value = String> {
    r"-?(0|[1-9][0-9]{0,24}|[1-9]0{0,24})(\.0{0,8}[0-9]{1,24})?([eE][+-]?0?[0-9]{1,2})?"
}

/// Its numbers are integers that every implementation spells alike.
pub fn json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i32>().prop_map(Value::from),
        text().prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 32, 5, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..5).prop_map(Value::from),
            btree_map(text(), inner, 0..5).prop_map(Value::from_iter),
        ]
    })
}

/// Makes a few edits, mostly with bytes that mean something to the format.
pub fn mutated(valid: impl Strategy<Value = String>, telling: &'static [u8]) -> impl Strategy<Value = Vec<u8>> {
    let byte = prop_oneof![4 => select(telling), 1 => any::<u8>()];
    (valid, vec((any::<Index>(), 0..3_usize, proptest::option::of(byte)), 1..4)).prop_map(|(valid, edits)| {
        let mut bytes = valid.into_bytes();
        for (place, length, byte) in edits {
            let start = place.index(bytes.len() + 1);
            bytes.splice(start..(start + length).min(bytes.len()), byte);
        }
        bytes
    })
}
