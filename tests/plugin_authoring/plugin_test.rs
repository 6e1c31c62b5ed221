//! `plugin run` and `plugin test`, on the stock plugins and on a faulty one.

use serde_json::json;
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use super::work_dir::WorkDir;
use crate::gallery::guests;
use crate::support::project::{Spec, object};
use crate::support::{Printed, World, canonhost, repository};

const ORDERS: &str = "examples/orders/releases/create-order";

fn on_stock(plugin: &str, words: &str) -> std::process::Command {
    let mut command = canonhost();
    command.current_dir(repository()).arg("plugin").args(words.split_whitespace());
    command.arg(format!("plugins/released/{plugin}-1.0.0.wasm"));
    command
}

fn run(plugin: &str, request: &str, words: &str) -> Printed {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, request).unwrap();
    Printed::by(on_stock(plugin, &format!("run --json {words}")).arg("--request").arg(file.path()))
}

#[test]
fn run_shows_the_canonical_form_its_digest_and_its_cost() {
    let report = run("json", "\u{feff}{\"b\": [2, 1],\r\n\"a\": 1.0}\r\n", "").json();
    let (step, canonical) = (&report["steps"][0], r#"{"body":{"a":1,"b":[2,1]}}"#);
    assert_eq!(step["canonical"], canonical);
    assert_eq!(step["digest"], hex::encode(Sha256::digest(canonical)));
    assert!(step["fuel"].as_u64() > Some(0) && step["memory_bytes"].as_u64() > Some(0));
}

#[test]
fn run_hashes_the_legacy_bytes_that_a_plugin_supplies() {
    let step = &run("raw-body", "{ \"a\": 1.0 }", "").json()["steps"][0];
    assert_eq!(step["digest"], hex::encode(Sha256::digest("{ \"a\": 1.0 }")));
}

#[test]
fn run_reads_a_form_without_the_editors_line_end() {
    let report = run("form", "a=1\r\n", "--media-type application/x-www-form-urlencoded").json();
    assert_eq!(report["steps"][0]["canonical"], r#"{"body":{"a":"1"}}"#);
}

#[test]
fn run_takes_a_whole_request_for_a_release_with_parameters() {
    let project = TempDir::new().unwrap();
    let spec = Spec::new("1.0.0", &object(&[], json!({ "a": {}, "ip": {} }))).route("POST /pay/{id}");
    let release = spec.keys("headers = [\"X-Shop\"]").tables("[volatile]\nip = \"/body/ip\"").write(project.path());
    let request = r#"{"body": {"a": 1, "ip": "x"}, "path": {"id": "7"}, "headers": {"x-shop": "s"}}"#;
    let step = &run("json", request, &format!("--release {}", release.display())).json()["steps"][0];
    assert_eq!(step["canonical"], r#"{"body":{"a":1},"headers":{"x-shop":"s"},"path":{"id":"7"}}"#);
    assert_eq!(step["volatile"], json!({ "ip": "x" }));
}

#[test]
fn run_takes_an_adapter_both_ways_and_names_what_has_no_equivalent() {
    let order = |more: &str| format!(r#"{{"customer": "c", "items": [{{"sku": "A", "quantity": 1}}]{more}}}"#);
    let project = TempDir::new().unwrap();
    Spec::new("1.0.0", &object(&[], json!({ "customer": {}, "items": {} }))).write(project.path());
    let new = Spec::new("1.1.0", &object(&[], json!({ "customer": {}, "items": {}, "gift": { "default": false } })));
    let new = new.mapped("1.0.0", r#"{ added = "/body/gift", legacy_default = false }"#).write(project.path());
    let words = format!("--release {}", new.display());

    let report = run("mapping", &order(""), &words).json();
    let has_gift = |step: usize| report["steps"][step]["canonical"].as_str().unwrap().contains("\"gift\":false");
    assert!(has_gift(0) && !has_gift(1), "{report}");
    run("mapping", &order(r#", "gift": true"#), &words).refusal(&["`downgrade` finds no equivalent", "/body/gift"]);
}

#[test]
fn run_names_the_cause_of_a_refusal() {
    run("json", r#"{"a": 1, "a": 2}"#, "").refusal(&["is refused", "/body/a"]);
    run("mapping", "{}", "").refusal(&["--schema OLD --schema NEW"]);
    run("form", "{}", &format!("--release {ORDERS}/1.0.0")).refusal(&["no --release names form@1.0.0"]);
    Printed::by(canonhost().current_dir(repository()).args(["plugin", "test", "Cargo.toml"]))
        .refusal(&["Cargo.toml: this is not a WebAssembly component"]);
}

#[test]
fn the_stock_plugins_conform() {
    for plugin in ["json", "form", "raw-body", "mapping"] {
        let printed = Printed::by(&mut on_stock(plugin, "test")).success();
        assert!(printed.lines().count() > 1 && printed.lines().all(|line| line.starts_with("ok")), "{printed}");
    }
    Printed::by(&mut on_stock("mapping", &format!("test --release {ORDERS}/2.0.0"))).success();
}

#[test]
fn options_that_need_the_users_schema_skip_no_probe() {
    let schema = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&schema, object(&[], json!({ "tags": { "type": "array" } })).to_string()).unwrap();
    let mut test = on_stock("json", r#"test --options {"unordered":["/body/tags"]}"#);
    let printed = Printed::by(test.arg("--schema").arg(schema.path())).success();
    assert_eq!(printed, Printed::by(&mut on_stock("json", "test")).success());
}

#[test]
fn a_component_made_with_wit_bindgen_alone_serves_requests() {
    let Some(component) = guests::build("tests/plugin_authoring/bare") else { return };
    let world = World::on_sqlite();
    world.file("plugins/bare.wasm", component);
    world.release(
        Spec::new("1.0.0", &object(&["note"], json!({ "note": { "type": "string" } }))).canonicalizer("bare@1.0.0"),
    );
    world.either_order(&world.pay(r#"{"note":"a"}"#), &world.pay(r#" {"note":"a"} "#), "replayed");
    world.either_order(&world.pay(r#"{"note":"a"}"#), &world.pay(r#"{"note":"b"}"#), "key-reused");
}

#[test]
fn a_plugin_that_rounds_or_panics_is_reported() {
    let Some(work_dir) = WorkDir::with_tools_for("rust") else { return };
    work_dir.shell("canonhost plugin new careless --lang rust").success();
    let (source, last_line) = (work_dir.path("careless/src/lib.rs"), "Ok(stock.write(document))");
    let faults = r#"
        #[inline(never)]
        fn amount_of(body: &Value) -> f64 { body["amount"].as_f64().unwrap() }
        document["body"]["amount"] = amount_of(&document["body"]).into();
    "#;
    let text = std::fs::read_to_string(&source).unwrap();
    std::fs::write(source, text.replace(last_line, &format!("{faults}{last_line}"))).unwrap();
    work_dir.shell("canonhost plugin build careless").success();

    let schema = object(&["amount"], json!({ "amount": { "enum": [1, 2] } }));
    let release = Spec::new("1.0.0", &schema).canonicalizer("careless@1.0.0").write(work_dir.folder.path());
    std::fs::write(work_dir.path("schema.json"), schema.to_string()).unwrap();
    for flags in ["", "--schema schema.json", &format!("--release '{}'", release.display())] {
        let tested = work_dir.shell(&format!("canonhost plugin test careless/plugin.wasm {flags}"));
        tested.refusal(&["every digit of an integer", "every digit of a fraction", "a malformed body"]);
    }
    let ran = work_dir.shell("echo '{}' > empty.json; canonhost plugin run careless/plugin.wasm --request empty.json");
    ran.refusal(&["careless@1.0.0 failed", "panicked at src/lib.rs", "on a `None` value", "backtrace", "amount_of"]);
}
