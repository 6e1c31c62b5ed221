//! The commands that can take long.

use std::io::Write;
use std::time::Instant;

use serde_json::json;

use crate::fixture::Fixture;
use crate::report;
use crate::support::project::{Spec, object};
use crate::support::{Engine, Printed, canonhost, public_data};

fn timed(work: impl FnOnce() -> Printed) -> String {
    let started = Instant::now();
    work().success();
    format!("{:.2} s", started.elapsed().as_secs_f64())
}

/// A YAML file of about 4 MB with 850 mutating routes, in the manner of a large Django REST framework service.
fn large_api() -> String {
    let named = |name: &str| json!({ "$ref": format!("#/components/schemas/{name}") });
    let prose = "What this field holds, and how the service uses it when a request leaves it out.";
    let field = |index: usize| match index % 6 {
        0 => json!({ "type": "string", "maxLength": 100, "pattern": "^[-a-zA-Z0-9_]+$", "description": prose }),
        1 => json!({ "type": "integer", "minimum": 0, "nullable": true, "description": prose }),
        2 => json!({ "type": "boolean", "default": false, "description": prose }),
        3 => json!({ "enum": ["planned", "active", "offline", "retired"], "description": prose }),
        4 => json!({ "type": "array", "items": named(&format!("Brief{}", index % 20)) }),
        _ => json!({ "oneOf": [{ "type": "integer" }, named(&format!("Brief{}", index % 20))], "nullable": true }),
    };
    let model =
        |fields: std::ops::Range<usize>| object(&[], fields.map(|at| (format!("field_{at}"), field(at))).collect());
    let (mut paths, mut schemas) = (json!({}), json!({}));
    (0..20).for_each(|index| schemas[format!("Brief{index}")] = model(0..4));
    for index in 0..170 {
        let (request, answer) = (format!("Request{index}"), format!("Answer{index}"));
        (schemas[&request], schemas[&answer]) = (model(index..index + 30), model(index..index + 60));
        let content = |name: &str| json!({ "application/json": { "schema": named(name) } });
        let operation = json!({
            "requestBody": { "required": true, "content": content(&request) },
            "responses": { "200": { "description": prose, "content": content(&answer) } },
        });
        paths[format!("/things{index}/")] = json!({ "post": operation, "put": operation });
        paths[format!("/things{index}/{{id}}/")] = json!({ "put": operation, "patch": operation, "delete": {} });
    }
    // Indented JSON is YAML, and goes through the same parser.
    format!("{:#}", json!({ "openapi": "3.0.3", "paths": paths, "components": { "schemas": schemas } }))
}

pub fn whole_api() {
    let (folder, text) = (tempfile::tempdir().unwrap(), large_api());
    let file = folder.path().join("api.yaml");
    std::fs::write(&file, &text).unwrap();
    for engine in [Engine::Postgres, Engine::Sqlite] {
        let fixture = Fixture::new(engine);
        for run in ["the first time", "with nothing changed"] {
            let drafting = timed(|| {
                Printed::by(
                    canonhost().args(["release", "new"]).arg(fixture.project.path()).arg("--openapi").arg(&file),
                )
            });
            let applying = timed(|| fixture.host.cli_with("apply", &[&fixture.project.path()]));
            let what = format!("850 routes from {:.1} MB of YAML, {run}, {engine:?}", text.len() as f64 / 1e6);
            report(&what, format!("`release new` {drafting}; `apply` {applying}"));
        }
    }
}

pub fn slow_commands() {
    if let Some(api) = public_data("apis/adyen/checkout-payments") {
        let fixture = Fixture::new(Engine::Sqlite);
        let schema = canonhost::files::read_json(&api.join("v70.schema.json")).unwrap();
        fixture.release(Spec::new("1.0.0", &schema).effect("select 201 as status, '{}' as body"));
        let offline = |words: &str, rest: &[&str]| {
            Printed::by(canonhost().args(words.split(' ')).arg(fixture.project.path()).args(rest))
        };
        let next = api.join("v71.schema.json").display().to_string();
        report(
            "`release new`, Adyen v70 to v71",
            timed(|| offline("release new", &["pay", "2.0.0", "--schema", &next])),
        );
        crate::support::project::answer_questions(&fixture.project.path().join("releases/pay/2.0.0/release.toml"));
        report("`release check` of both", timed(|| offline("release check", &[])));
        report("`apply` of that step", timed(|| fixture.host.cli_with("apply", &[&fixture.project.path()])));
    }
    let rows = tempfile::NamedTempFile::new().unwrap();
    let mut writer = std::io::BufWriter::new(&rows);
    for index in 0..1_000_000_u64 {
        let (key, digest) = (rand::random::<u128>(), canonhost::protocol::Digest::of(index.to_be_bytes()));
        let line = format!(r#""key":"{key:032x}","digest":"{digest}","status":201,"body":{{"id":{index}}}"#);
        writeln!(writer, r#"{{"scope":"tenant{}","operation":"orders",{line}}}"#, index % 100).unwrap();
    }
    drop(writer);
    for engine in [Engine::Postgres, Engine::Sqlite] {
        let fixture = Fixture::new(engine);
        fixture.release(fixture.orders("orders"));
        let took = timed(|| fixture.host.cli_with("record import --release 1.0.0", &[&rows.path()]));
        report(
            &format!("`record import` of a million lines, {engine:?}"),
            format!("{took}; the host peaks at {} MiB", fixture.memory_mib("VmHWM")),
        );
    }
}
