//! Stored records depend on the released plugins, so neither their bytes nor their answers may change.

use std::path::Path;
use std::process::Command;

use serde_json::json;
use sha2::{Digest, Sha256};

use super::components::{Canonicalizer, FORM, REBUILT, Request, request_with_body};
use crate::gallery::guests;
use crate::support::{Printed, canonhost, repository};

/// A fix is a new file and a new row. No row is ever edited.
const RELEASED: [(&str, &str); 9] = [
    ("content-1.0.0", "9b1e013bd796511520ff27ed895eb716bbb478878e04401be6ebd837018b04c0"),
    ("form-1.0.0", "3e66066cda8f226a3dd4d2f62bb5dbaf10013c95ed793fcb80ea48082b4bb449"),
    ("form-1.1.0", "98da32126ced630362633cb3e6f9c305b6633ff981fd6982ca28c1008c0eb2b9"),
    ("json-1.0.0", "c5fd28a2cb0a040a706aa97f8d5dfe2177f8ee84dc9fedf8ddf64982b668b5ba"),
    ("json-1.1.0", "69af6f1e77b1e6435c517371a868a23b88201a72cd41e1dc7494dc8d09f5a089"),
    ("mapping-1.0.0", "ef721689dcf65025ae0b4be2bd2da4d4641308724eb0b7f8dd3cb150c5531155"),
    ("mapping-1.1.0", "d52eb428c81321e07000fb316e4dd3d6f064e2e524a7ffccbb75609cafa55954"),
    ("plain-1.0.0", "be4cedd53ed289ea5e7253e644a7ead883de27f85dc05e55163065f8a5a2db34"),
    ("raw-body-1.0.0", "95c6a8282796b90eb947dd0d341efae68abbe04c4ff0a08d3974df5216d7157f"),
];

fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

#[test]
fn released_files_never_change() {
    let folder = repository().join("plugins/released");
    assert_eq!(folder.read_dir().unwrap().count(), RELEASED.len());
    for (name, expected) in RELEASED {
        assert_eq!(sha256(std::fs::read(folder.join(format!("{name}.wasm"))).unwrap()), expected, "{name}");
    }
}

#[test]
fn known_requests_keep_their_digests() {
    let schema = json!({ "properties": { "amount": { "type": "number" }, "gift": { "default": false } } });
    let with_query = Request { query: vec![("q".into(), "é".into())], ..request_with_body("application/json", "{}") };
    let plain = "266b6e0142a507f346269694b8a3cfba861cf33ac93200ad5cd3412361e7b351";
    for (plugin, request, expected) in [
        ("json", request_with_body("application/json", r#"{ "amount": 1.50 }"#), plain),
        ("form", request_with_body(FORM, "amount=15e-1"), plain),
        ("json", with_query, "28bd82fbb9d062c725390afc87b29f8712e38c8d940e80e5df176d2050a757bf"),
        (
            "json",
            request_with_body(
                "application/json",
                r#"{"\uff61":1E21,"\ud83d\ude00":"\u001F\/","amount":9007199254740993}"#,
            ),
            "fbfe43b1d7c96c05554a8376ba6a4c391a7f43adaa154a86f46c53e5d25d8302",
        ),
    ] {
        let document = Canonicalizer::new(plugin, &schema).call(&request).unwrap().document;
        assert_eq!(sha256(&document), expected, "{document}");
    }
}

/// Runs every other test of formats again, with each call made to both builds.
#[test]
fn sources_behave_as_the_released_files_do() {
    let mut build = Command::new(repository().join("plugins/build"));
    let Some(build) = guests::with_toolchain(&mut build) else { return };
    let folder = tempfile::tempdir().unwrap();
    Printed::by(build.arg(canonhost().get_program()).arg(folder.path())).success();

    let mut tests = Command::new(std::env::current_exe().unwrap());
    tests.args(["formats::", "--nocapture", "--skip", "sources_behave"]).env(REBUILT, folder.path());
    let printed = Printed::by(&mut tests);
    let was_run = |file: &Path| printed.stderr.contains(file.to_str().unwrap());
    let unused: Vec<_> = folder.path().read_dir().unwrap().flatten().filter(|file| !was_run(&file.path())).collect();
    printed.success();
    assert!(unused.is_empty(), "these were never compared: {unused:?}");
}
