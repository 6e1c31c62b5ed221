//! Pointers, against those of serde_json.
#![no_main]

use canonhost_mapping::{Pointer, Segment};
use serde_json::json;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(pointer) = text.parse::<Pointer>() else { return };
    assert_eq!(pointer.to_string().parse().as_ref(), Ok(&pointer));
    // `*` and `~2` are ours alone.
    let is_plain = !pointer.0.contains(&Segment::Each) && !text.contains("~2");
    if is_plain && (1..100).contains(&pointer.0.len()) {
        assert_eq!(pointer.to_string(), text);
        let mut document = json!({});
        pointer.put(&mut document, json!(1)).unwrap();
        assert_eq!(document.pointer(text), Some(&json!(1)));
        assert!(pointer.put(&mut document, json!(2)).is_err());
        assert_eq!((pointer.take(&mut document), document.pointer(text)), (Some(json!(1)), None));
    }
});
