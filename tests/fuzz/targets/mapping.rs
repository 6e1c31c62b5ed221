//! Maps. The adapter, which works from its stored configuration, must do what the host predicts from the entries,
//! and whatever it only rewrites must come back.
#![no_main]

use canonhost_mapping::schema::Schema;
use canonhost_mapping::{Direction, Entry, Program, json};
use canonhost_sdk::adapter::{self, Setup};
use libfuzzer_sys::arbitrary::{Result, Unstructured};
use serde_json::{Value, json};

/// Few names and values, so that entries meet each other and the document.
const KEYS: [&str; 3] = ["a", "b", "c"];
const LEAVES: [&str; 9] = ["null", "true", "1", "0.5", "1e1000", "9007199254740993", "\"1\"", "\"1.0\"", "\"x\""];

fn value(input: &mut Unstructured<'_>, depth: u8) -> Result<Value> {
    match (depth, input.int_in_range(0..=2)?, input.int_in_range(0..=3)?) {
        (1.., 1, count) => (0..count).map(|_| Ok((*input.choose(&KEYS)?, value(input, depth - 1)?))).collect(),
        (1.., 2, count) => (0..count).map(|_| value(input, depth - 1)).collect(),
        _ => Ok(json::parse(input.choose(&LEAVES)?.as_bytes()).unwrap()),
    }
}

fn pointer(input: &mut Unstructured<'_>) -> Result<String> {
    let mut pointer = "/body".to_owned();
    for _ in 0..input.int_in_range(0..=3)? {
        pointer += input.choose(&["/a", "/b", "/c", "/*"])?;
    }
    Ok(pointer)
}

fn entry(input: &mut Unstructured<'_>) -> Result<Value> {
    let at = pointer(input)?;
    Ok(match input.int_in_range(0..=7)? {
        0 => json!({ "added": at }),
        1 => json!({ "added": at, "legacy_default": value(input, 1)? }),
        2 => json!({ "removed": at }),
        3 => json!({ "removed": at, "legacy_default": value(input, 1)? }),
        4 => json!({ "moved": at, "to": pointer(input)? }),
        5 => {
            json!({ "values": at, "pairs": [[value(input, 1)?, value(input, 1)?], [value(input, 0)?, value(input, 0)?]] })
        }
        6 => json!({ "scaled": at, "by": input.choose(&[0.01, 10.0])? }),
        _ => json!({ "retyped": at, "as": input.choose(&["string", "number", "list"])? }),
    })
}

fn check(input: &mut Unstructured<'_>) -> Result<()> {
    let written: Value = (0..input.int_in_range(1..=4)?).map(|_| entry(input)).collect::<Result<_>>()?;
    let Ok(entries) = serde_json::from_value::<Vec<Entry>>(written.clone()) else { return Ok(()) };
    let stored = json!(entries).to_string();
    assert_eq!(serde_json::from_str::<Vec<Entry>>(&stored).unwrap(), entries);

    let schema = json!({ "properties": { "body": { "required": [input.choose(&KEYS)?] } } });
    let (old_schema, new_schema) = (schema.to_string(), schema.to_string());
    let configuration = adapter::configure(&Setup { old_schema, new_schema, entries: stored, options: "{}".into() });
    let translate = |direction, text: &str| {
        adapter::translate(configuration.as_ref().unwrap(), direction, text, |_, _| Ok(())).map_err(|it| it.pointer)
    };
    let (direction, document) =
        (*input.choose(&[Direction::Up, Direction::Down])?, json!({ "body": value(input, 3)? }));
    let text = json::canonical(&document);
    let predicted = Program::for_requests(&entries, direction, &Schema::new(&schema)).predict(document);
    let translated = translate(direction, &text);
    assert_eq!(translated, predicted.map(|it| json::canonical(&it)).map_err(|it| it.pointer), "{written} on {text}");

    let rewrites = |entry: &Entry| matches!(entry, Entry::Values { .. } | Entry::Scaled { .. } | Entry::Retyped { .. });
    if let Some(translated) = translated.ok().filter(|_| entries.iter().all(rewrites)) {
        assert_eq!(translate(direction.reverse(), &translated), Ok(text), "{written}");
    }
    Ok(())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| check(&mut Unstructured::new(bytes)).unwrap_or_default());
