//! Follows the instructions for a new project in each language, until a host runs the plugin.

use std::fs::read_to_string;

use serde_json::{Value, json};

use super::work_dir::{WorkDir, code_blocks};
use crate::support::project::Spec;
use crate::support::{World, repository};

macro_rules! in_each_language {
    ($($name:ident),*) => {$(
        mod $name {
            use super::WorkDir;

            #[test]
            fn rust() {
                WorkDir::with_tools_for("rust").inspect(|work_dir| super::$name(work_dir, "rust"));
            }

            #[test]
            fn javascript() {
                WorkDir::with_tools_for("js").inspect(|work_dir| super::$name(work_dir, "js"));
            }

            #[test]
            fn python() {
                WorkDir::with_tools_for("python").inspect(|work_dir| super::$name(work_dir, "python"));
            }
        }
    )*};
}

in_each_language!(the_tutorial_leads_to_a_sound_canonicalizer, a_new_adapter_matches_retries_across_releases);

/// Also tries the plugin's output and compares it with the stock one, since other tests would need more slow builds.
fn the_tutorial_leads_to_a_sound_canonicalizer(work_dir: &WorkDir, language: &str) {
    let title = match language {
        "rust" => "Rust",
        "js" => "JavaScript",
        _ => "Python",
    };
    let page = read_to_string(repository().join("docs/guides/plugin-tutorial.md")).unwrap();
    let build = "canonhost plugin build\n";
    let script = code_blocks(&page, "sh", title).replacen(build, &format!("{}\n{build}", adding_a_probe(language)), 1);
    let printed = work_dir.shell(&script).success();
    let lines = printed.lines().map(|line| line.trim().trim_end_matches(','));
    for shown in code_blocks(&page, "text", title).lines() {
        assert!(lines.clone().any(|line| line == shown.trim()), "the page shows {shown:?}, but got:\n{printed}");
    }

    writes_what_the_stock_canonicalizer_writes(work_dir);
    shows_what_it_prints_and_why_it_fails(work_dir, language);
}

/// Commands that make a new project pass each request to a function from the folder `probes`.
fn adding_a_probe(language: &str) -> String {
    let (probe, source, edits) = match language {
        "rust" => (
            "probe.rs",
            "src/lib.rs",
            ["/^struct Plugin/i mod probe;", "/let mut document/a probe::probe(&document.to_string());"],
        ),
        "js" => (
            "probe.js",
            "plugin.js",
            [r#"1i import { probe } from "./probe.js";"#, "/const body/i probe(canonical.document);"],
        ),
        _ => (
            "probe.py",
            "plugin.py",
            ["/^from exact_json/a from probe import probe", "s/document = parse/probe(canonical.document); &/"],
        ),
    };
    let probe = repository().join("tests/plugin_authoring/probes").join(probe);
    format!("cp '{}' $(dirname {source})\nsed -i -e '{}' -e '{}' {source}", probe.display(), edits[0], edits[1])
}

fn shows_what_it_prints_and_why_it_fails(work_dir: &WorkDir, language: &str) {
    let (lines, failure): (&[&str], _) = match language {
        "rust" => (&["there is no world to show\n"], "panicked at src/probe.rs"),
        "js" => (&["time=0\n", "random="], "probe@probe.js"),
        _ => (&["time=0 variable=None file=False\n", "random=", "library=2024-02-29 80\n"], "probe.py\", line"),
    };
    let run = |words: &str| {
        std::fs::write(work_dir.path("probe.json"), json!({ "note": words }).to_string()).unwrap();
        work_dir.shell("canonhost plugin run email/plugin.wasm --request probe.json --json")
    };
    let shown = run("show-the-world");
    let printed = shown.stderr.clone();
    assert!(lines.iter().all(|line| printed.matches(line).count() == 1), "{printed}");
    assert_eq!(shown.json()["plugin"], "email@1.0.0");
    // It prints the same again, down to the random numbers.
    run("show-the-world then-fail").refusal(&[&printed, "asked to fail", failure]);
}

fn writes_what_the_stock_canonicalizer_writes(work_dir: &WorkDir) {
    let body = r#"{
        "numbers": [0, -0.0, 1.0, 10e-1, 1E21, 1e20, 123456789012345678901234, 0.000001, 1e-7, -12.50e+3, 0.15e-9],
        "texts": ["\"\\\/\b\n\u001f\u007f", "é\ud83d\ude00\u2028", "{[,: ]}"],
        "keys": {"\ufb33": 1, "\ud83d\ude00": 2, "10": 3, "9": 4, "__proto__": null, "": [true, false, {}]},
        "lines": [{}, {"count": null}]
    }"#;
    let schema = json!({
        "$defs": { "line": { "properties": { "count": { "$ref": "#/$defs/100%2525" } } }, "100%25": { "default": 1.5 } },
        "properties": { "numbers": {}, "texts": {}, "keys": {}, "lines": { "items": { "$ref": "#/$defs/line" } } },
        "allOf": [{ "properties": { "gift": { "default": {}, "properties": { "wrap": { "default": false } } } } }],
    });
    std::fs::write(work_dir.path("awkward.json"), format!("\u{feff}{}", body.replace('\n', "\r\n"))).unwrap();
    std::fs::write(work_dir.path("schema.json"), schema.to_string()).unwrap();
    std::fs::copy(repository().join("plugins/released/json-1.0.0.wasm"), work_dir.path("stock.wasm")).unwrap();
    let [own, stock] = ["email/plugin.wasm", "stock.wasm"].map(|file| {
        let release = r#"--schema schema.json --options '{"unordered": ["/body/texts"]}'"#;
        let command = format!("canonhost plugin run {file} --request awkward.json {release} --json");
        work_dir.shell(&command).json()["steps"][0]["canonical"].clone()
    });
    assert!(stock.as_str().unwrap().contains(r#""gift":{"wrap":false}"#));
    assert_eq!(own, stock);
}

fn a_new_adapter_matches_retries_across_releases(work_dir: &WorkDir, language: &str) {
    work_dir.shell(&format!("canonhost plugin new names --kind adapter --lang {language}")).success();
    let read = |name: &str| read_to_string(work_dir.path("names").join(name)).unwrap();
    let printed = work_dir.shell(&format!("cd names\n{}", code_blocks(&read("README.md"), "sh", ""))).success();
    assert!(printed.contains(r#"{"body":{"amount":19.9,"family_name":"Family","given_name":"Given"}}"#), "{printed}");
    assert!(printed.contains("ok       accounts for every field"), "{printed}");

    let mut world = World::on_sqlite();
    work_dir.restart(&mut world);
    world.host.cli_with("plugin upload", &[&work_dir.path("names/plugin.wasm")]).success();
    let schema = |name: &str| serde_json::from_str::<Value>(&read(name)).unwrap();
    world.release(Spec::new("1.0.0", &schema("old.schema.json")));
    let adapter = code_blocks(&read("README.md"), "toml", "");
    world.release(Spec::new("2.0.0", &schema("new.schema.json")).tables(&adapter));

    let old = world.pay(r#"{"name": "A B C", "amount": 9007199254740993}"#).major(1);
    let new = |given: &str, family: &str, amount: u64| {
        world.pay(json!({ "given_name": given, "family_name": family, "amount": amount })).major(2)
    };
    world.either_order(&old, &new("A", "B C", 9007199254740993), "replayed");
    world.either_order(&old, &new("A B", "C", 9007199254740993), "key-reused");
    world.either_order(&old, &new("A", "B C", 9007199254740992), "key-reused");
}
