//! `json@1.0.0` as a reader and writer of JSON.

use proptest::prelude::*;
use serde_json::Value;

use super::components::canonical_json;
use super::{inputs, vector_files};
use crate::support::public_data;

/// RFC 8785 rounds each number to a double. We keep every digit.
const KEPT_DIGITS: [(&str, &str); 1] = [("333333333.3333333,", "333333333.33333329,")];

/// Valid JSON that two parsers, or a parser and a database, might read differently.
const REFUSED_THOUGH_VALID: [(&str, &str); 4] = [
    ("y_object_duplicated_key", "repeated"),
    ("y_object_duplicated_key_and_value", "repeated"),
    ("y_object_escaped_null_in_key", "\\u0000"),
    ("y_string_null_escape", "\\u0000"),
];

/// Equality in which two spellings of one double are the same.
fn means_the_same(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Number(one), Value::Number(other)) => one.as_f64() == other.as_f64(),
        (Value::Array(one), Value::Array(other)) => {
            one.len() == other.len() && one.iter().zip(other).all(|(one, other)| means_the_same(one, other))
        }
        (Value::Object(one), Value::Object(other)) => {
            one.keys().eq(other.keys()) && one.iter().all(|(key, member)| means_the_same(member, &other[key]))
        }
        _ => one == other,
    }
}

#[test]
fn rfc_8785_vectors_come_out_alike_but_for_kept_digits() {
    let Some(folder) = public_data("vectors/jcs") else { return };
    for (name, input) in vector_files(&folder.join("input")) {
        let published = std::fs::read_to_string(folder.join(format!("output/{name}.json"))).unwrap();
        let expected = KEPT_DIGITS.iter().fold(published, |text, (theirs, ours)| text.replace(theirs, ours));
        assert_eq!(canonical_json(input), Ok(expected), "{name}");
    }
}

#[test]
fn valid_json_vectors_keep_their_meaning_or_are_refused_by_design() {
    let Some(folder) = public_data("vectors/json-test-suite/test_parsing") else { return };
    for (name, input) in vector_files(&folder).into_iter().filter(|(name, _)| name.starts_with("y_")) {
        match (canonical_json(&input), REFUSED_THOUGH_VALID.iter().find(|(refused, _)| *refused == name)) {
            (Err(reason), Some((_, expected))) => assert!(reason.contains(expected), "{name}: {reason}"),
            (Ok(text), None) => {
                let (before, after) = (serde_json::from_slice(&input).unwrap(), serde_json::from_str(&text).unwrap());
                assert!(means_the_same(&before, &after), "{name} became {text}");
            }
            (answer, _) => panic!("{name}: {answer:?}"),
        }
    }
}

#[test]
fn vectors_that_parsers_change_are_kept_exactly_or_refused() {
    let Some(folder) = public_data("vectors/json-test-suite/test_transform") else { return };
    for (name, input) in vector_files(&folder) {
        let expected = match (name.as_str(), name.strip_prefix("number_")) {
            (_, Some("1.0")) => Some("[1]".into()),
            (_, Some("1e6")) => Some("[1000000]".into()),
            (_, Some(number)) => Some(format!("[{number}]")),
            ("object_key_nfc_nfd" | "object_key_nfd_nfc", _) => {
                Some("{\"e\u{301}\":\"NFD\",\"\u{e9}\":\"NFC\"}".into())
            }
            // Repeated keys, lone surrogates, invalid UTF-8 and a NUL.
            _ => None,
        };
        assert_eq!(canonical_json(input).ok(), expected, "{name}");
    }
}

#[test]
fn ambiguous_text_is_refused_with_its_pointer() {
    let deep = "[".repeat(100_000);
    let cases: [(&[u8], &str); 7] = [
        (br#"{"a/b":{"k":1,"\u006b":1}}"#, "/body/a~1b/k: this key is repeated"),
        (br#"[0,"\ud83d"]"#, "/body/1: a string may not hold a lone surrogate"),
        (br#"["\ude00\ud83d"]"#, "/body/0: a string may not hold a lone surrogate"),
        (br#"{"a":"\u0000"}"#, "/body/a: a string may not hold \\u0000"),
        (b"\"\xc0\xaf\"", "not UTF-8"),
        ("\u{feff}\u{feff}1".as_bytes(), "malformed JSON"),
        (deep.as_bytes(), "nested more than"),
    ];
    for (input, expected) in cases {
        let reason = canonical_json(input).unwrap_err();
        assert!(reason.contains(expected), "{expected:?} is not in {reason:?}");
    }
}

#[test]
fn serde_jsons_reserved_key_is_an_ordinary_key() {
    let text = r#"{"$serde_json::private::Number":"1"}"#;
    assert_eq!(canonical_json(text).unwrap(), text);
}

/// The same value with a byte-order mark, spaces, keys in reverse and every character escaped.
fn respelled(value: &Value) -> String {
    fn string(text: &str) -> String {
        format!("\"{}\"", text.encode_utf16().map(|unit| format!("\\u{unit:04X}")).collect::<String>())
    }
    fn write(value: &Value) -> String {
        match value {
            Value::String(text) => string(text),
            Value::Number(number) => format!("{number}.00E+0"),
            Value::Array(elements) => format!("[ {}\r\n]", elements.iter().map(write).collect::<Vec<_>>().join(" ,")),
            Value::Object(members) => {
                let members = members.iter().rev().map(|(key, member)| format!("{}\t: {}", string(key), write(member)));
                format!("{{ {} }}", members.collect::<Vec<_>>().join(",\n"))
            }
            _ => value.to_string(),
        }
    }
    format!("\u{feff} {} ", write(value))
}

proptest! {
    #![proptest_config(inputs::seeded())]

    #[test]
    fn every_spelling_of_a_value_has_one_text_which_means_that_value(value in inputs::json()) {
        let text = canonical_json(value.to_string()).unwrap();
        prop_assert_eq!(&serde_json::from_str::<Value>(&text).unwrap(), &value);
        prop_assert_eq!(&canonical_json(respelled(&value)).unwrap(), &text);
        prop_assert_eq!(&canonical_json(&text).unwrap(), &text);
    }

    #[test]
    fn damaged_text_is_read_as_serde_json_reads_it(bytes in prop_oneof![
        8 => inputs::mutated(inputs::json().prop_map(|value| value.to_string()), b"{}[]\",:\\u0123dDeE.+- \n"),
        1 => any::<Vec<u8>>(),
    ]) {
        match (canonical_json(&bytes), serde_json::from_slice::<Value>(&bytes)) {
            (Ok(ours), Ok(theirs)) => prop_assert!(means_the_same(&serde_json::from_str(&ours).unwrap(), &theirs)),
            (Ok(ours), Err(_)) => prop_assert!(bytes.starts_with("\u{feff}".as_bytes()), "read as {}", ours),
            (Err(reason), Ok(_)) => {
                prop_assert!(["repeated", "\\u0000", "exponent"].iter().any(|it| reason.contains(it)), "{}", reason);
            }
            (Err(_), Err(_)) => {}
        }
    }
}
