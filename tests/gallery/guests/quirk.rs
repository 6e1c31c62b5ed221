//! What the gallery's plugins share: the option `quirk` chooses the behaviour, and leads the configuration.

use std::hint::black_box;

use canonhost_sdk::{Value, serde_json};

/// The trial never generates this text, so a quirk that it triggers passes publishing and shows only for a client.
pub const RARE: &str = "a rare value";

pub fn store(options: &str, configuration: Vec<u8>) -> Vec<u8> {
    let options: Value = serde_json::from_str(options).unwrap();
    [options["quirk"].as_str().unwrap().as_bytes(), &configuration].join(&b'\n')
}

pub fn load(stored: &[u8]) -> (&str, &[u8]) {
    let end = stored.iter().position(|byte| *byte == b'\n').unwrap();
    (str::from_utf8(&stored[..end]).unwrap(), &stored[end + 1..])
}

/// Never returns if the quirk is a way to fail and the text holds the rare value.
pub fn fail_on_rare(quirk: &str, text: &str) {
    match quirk {
        _ if !text.contains(RARE) => {}
        "traps" => panic!(),
        "loops" => loop {
            black_box(());
        },
        "eats-memory" => loop {
            black_box(Vec::<u8>::with_capacity(8 << 20).leak());
        },
        _ => {}
    }
}
