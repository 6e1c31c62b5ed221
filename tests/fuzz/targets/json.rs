//! The JSON reader and writer, against serde_json and bigdecimal.
#![no_main]

use bigdecimal::BigDecimal;
use canonhost_mapping::json;
use serde_json::Value;

const REFUSED_BY_DESIGN: [&str; 4] = ["repeated", "\\u0000", "exponent", "significant digits"];

/// What RFC 8785 makes of `theirs`. A number takes our spelling, once that is shown to have its value.
fn expected_text(theirs: &Value, ours: &Value) -> String {
    match theirs {
        Value::Number(number) => {
            let spelling = json::canonical(ours);
            // A zero may have an exponent that no other implementation can hold.
            let exact = |text: &str| text.parse::<BigDecimal>().unwrap().normalized();
            let mantissa = number.as_str().split(['e', 'E']).next().unwrap();
            assert_eq!(exact(if spelling == "0" { mantissa } else { number.as_str() }), exact(&spelling));
            spelling
        }
        Value::Array(elements) => {
            let elements = elements.iter().enumerate().map(|(index, element)| expected_text(element, &ours[index]));
            format!("[{}]", elements.collect::<Vec<_>>().join(","))
        }
        Value::Object(members) => {
            let mut keys: Vec<_> = members.keys().collect();
            keys.sort_by_key(|key| key.encode_utf16().collect::<Vec<_>>());
            let member = |key: &String| format!("{}:{}", Value::from(&**key), expected_text(&theirs[key], &ours[key]));
            format!("{{{}}}", keys.into_iter().map(member).collect::<Vec<_>>().join(","))
        }
        _ => theirs.to_string(),
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // serde_json reads an object with this key as a number.
    if String::from_utf8_lossy(bytes).contains("$serde_json") {
        return;
    }
    let theirs = serde_json::from_slice::<Value>(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes));
    // The depth is serde_json's own limit.
    match (json::parse_to_depth(bytes, 127), theirs) {
        (Ok(ours), Ok(theirs)) => {
            let text = json::canonical(&ours);
            assert_eq!(text, expected_text(&theirs, &ours));
            assert_eq!(json::parse(text.as_bytes()), Ok(ours));
        }
        (Ok(ours), Err(error)) => panic!("read as {ours}, but {error}"),
        (Err(fault), Ok(_)) => assert!(REFUSED_BY_DESIGN.iter().any(|it| fault.reason.contains(it)), "{fault}"),
        (Err(_), Err(_)) => {}
    }
});
