//! Pointers, against the JSON Pointers of `serde_json`.

use canonhost_mapping::{Pointer, Segment};
use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::json;

use super::inputs;

const KEY: &str = "[~/*012aé]{0,4}";

#[test]
fn a_star_stands_for_each_element_or_map_value() {
    let mut document = json!({ "list": [{ "n": 1 }, {}, { "n": 2 }], "map": { "k": { "n": 3 } }, "scalar": 4 });
    let mut seen = Vec::new();
    let pointer: Pointer = "/*/*/n".parse().unwrap();
    let visited = pointer.visit(&mut document, &mut |value| {
        seen.push(value.clone());
        Ok(())
    });
    assert_eq!((visited, seen), (Ok(()), vec![json!(1), json!(2), json!(3)]));
}

#[test]
fn text_that_is_no_pointer_is_refused() {
    for text in ["body", "/a~", "/a~3", "#/a"] {
        assert!(text.parse::<Pointer>().unwrap_err().contains("is not a JSON Pointer"), "{text}");
    }
}

proptest! {
    #![proptest_config(inputs::seeded())]

    #[test]
    fn a_pointer_survives_being_written_and_read(
        segments in vec(prop_oneof![4 => KEY.prop_map(Segment::Key), 1 => Just(Segment::Each)], 0..4)
    ) {
        let pointer = Pointer(segments);
        prop_assert_eq!(pointer.to_string().parse(), Ok(pointer));
    }

    #[test]
    fn a_value_is_put_where_serde_json_finds_it_and_never_overwritten(
        // The key `*` is written `~2`, which only we know.
        keys in vec(KEY.prop_filter("a star", |key| key != "*"), 1..4),
        value in inputs::json(),
    ) {
        let pointer = Pointer(keys.into_iter().map(Segment::Key).collect());
        let mut document = json!({});
        pointer.put(&mut document, value.clone()).unwrap();
        prop_assert_eq!(document.pointer(&pointer.to_string()), Some(&value));
        prop_assert_eq!(pointer.put(&mut document, json!(0)).unwrap_err().pointer, pointer.to_string());
        prop_assert_eq!(pointer.take(&mut document), Some(value));
        prop_assert_eq!(document.pointer(&pointer.to_string()), None);
    }
}
