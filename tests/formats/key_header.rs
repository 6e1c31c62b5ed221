//! The `Idempotency-Key` header.

use canonhost::protocol::{Code, IdempotencyKey};
use proptest::prelude::*;
use serde_json::Value;

use super::{inputs, vector_files};
use crate::support::public_data;

fn read<T: AsRef<[u8]>>(values: &[T]) -> Result<Option<String>, Code> {
    let key = IdempotencyKey::from_header("Idempotency-Key", values.iter().map(AsRef::as_ref));
    key.map(|key| key.map(|key| key.to_string())).map_err(|problem| problem.code)
}

fn is_key(text: &str) -> bool {
    (1..=255).contains(&text.len()) && text.chars().all(|character| character == ' ' || character.is_ascii_graphic())
}

#[test]
fn structured_field_vectors_give_their_key_but_for_three_differences() {
    let Some(folder) = public_data("vectors/structured-field-tests") else { return };
    for (_, file) in vector_files(&folder) {
        for case in serde_json::from_slice::<Vec<Value>>(&file).unwrap() {
            let raw: Vec<&str> = case["raw"].as_array().unwrap().iter().map(|line| line.as_str().unwrap()).collect();
            let expected = match raw[..] {
                // First, a key is never empty or over 255 characters.
                [quoted] if quoted.starts_with('"') => case["expected"][0].as_str().filter(|key| is_key(key)),
                // Second, text without quotes is the key as it stands, token or not: a UUID may start with a digit.
                [bare] => Some(bare.trim_ascii()).filter(|key| is_key(key)),
                // Third, the lines of a repeated header are not joined.
                _ => None,
            };
            assert_eq!(
                read(&raw),
                expected.map(|key| Some(key.to_owned())).ok_or(Code::KeyInvalid),
                "{}",
                case["name"]
            );
        }
    }
}

#[test]
fn a_missing_key_differs_from_an_empty_overlong_or_repeated_one() {
    assert_eq!(read::<&str>(&[]), Ok(None));
    assert_eq!(read(&["k".repeat(255)]), Ok(Some("k".repeat(255))));
    for values in [&[""][..], &["\"\""], &[&"k".repeat(256)], &["k", "k"]] {
        assert_eq!(read(values), Err(Code::KeyInvalid), "{values:?}");
    }
}

#[test]
fn every_short_quoted_header_is_read_as_serde_json_reads_a_string() {
    // Over these, the two grammars are the same.
    let alphabet = ['"', '\\', 'a', ' ', '\t', '\u{7f}', 'é', ','];
    let mut headers = vec!["\"".to_owned()];
    for _ in 0..5 {
        headers = headers.iter().flat_map(|start| alphabet.map(|last| format!("{start}{last}"))).collect();
        for header in &headers {
            let theirs = serde_json::from_str::<String>(header).ok().filter(|key| is_key(key));
            assert_eq!(read(&[header]).ok(), theirs.map(Some), "{header:?}");
        }
    }
}

proptest! {
    #![proptest_config(inputs::seeded())]

    #[test]
    fn a_key_is_the_same_quoted_and_bare(key in "[!#-~]([ -~]{0,40}[!-~])?") {
        // JSON escapes printable ASCII as a structured field does.
        prop_assert_eq!(read(&[Value::from(key.as_str()).to_string()]), Ok(Some(key.clone())));
        prop_assert_eq!(read(&[&key]), Ok(Some(key.clone())));
    }

    #[test]
    fn a_damaged_header_is_refused_or_gives_a_printable_key(bytes in inputs::mutated("\"[ -~]{0,8}\"", b"\"\\;= \t")) {
        match read(&[bytes]) {
            Ok(key) => prop_assert!(key.as_deref().is_some_and(is_key), "{:?}", key),
            Err(code) => prop_assert_eq!(code, Code::KeyInvalid),
        }
    }
}
