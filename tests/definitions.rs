//! Every way in which `release check` refuses a release, as one snapshot so that the wording gets reviewed.

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::project::{Spec, object};
use crate::support::{Printed, canonhost};

fn check(project: &TempDir) -> Printed {
    Printed::by(canonhost().current_dir(project.path()).args(["release", "check", "."]).env("NO_COLOR", "1"))
}

fn refusal(name: &str, specs: Vec<Spec>, files: &[(&str, &str)]) -> String {
    let project = TempDir::new().unwrap();
    for spec in specs {
        let folder = spec.write(project.path());
        files
            .iter()
            .filter(|_| spec.tables.contains("[adapter]"))
            .for_each(|(name, text)| std::fs::write(folder.join(name), text).unwrap());
    }
    let printed = check(&project);
    assert!(!printed.succeeded, "{name} was accepted");
    format!("## {name}\n{}\n", printed.stderr.trim_end())
}

fn fields(properties: Value) -> Value {
    object(&[], properties)
}

fn of(kind: &str) -> Value {
    json!({ "type": kind })
}

#[test]
fn a_step_that_could_lose_or_change_meaning_is_refused() {
    let (text, number) = (of("string"), of("number"));
    let (a_text, a_number) = (fields(json!({ "a": text })), fields(json!({ "a": number })));
    let list = |item: Value| fields(json!({ "list": { "type": "array", "items": item } }));
    let sizes = |values: Value| fields(json!({ "a": { "enum": values } }));
    let empty = fields(json!({}));
    let steps = [
        ("a field that is not accounted for", &a_text, &fields(json!({ "b": text })), "2.0.0", ""),
        ("a field inside a list", &list(a_text.clone()), &list(empty.clone()), "2.0.0", ""),
        ("a new field with a default", &empty, &fields(json!({ "a": { "default": null } })), "2.0.0", ""),
        ("a changed type", &a_number, &a_text, "2.0.0", ""),
        ("renamed values", &sizes(json!(["s"])), &sizes(json!(["small"])), "2.0.0", ""),
        (
            "merged values",
            &sizes(json!(["s", "m"])),
            &sizes(json!(["any"])),
            "2.0.0",
            r#"{ values = "/body/a", pairs = [["s", "any"], ["m", "any"]] }"#,
        ),
        (
            "a value that neither schema has",
            &sizes(json!(["s"])),
            &sizes(json!(["x"])),
            "2.0.0",
            r#"{ values = "/body/a", pairs = [["s", "y"]] }"#,
        ),
        ("an entry for no field", &a_text, &a_text, "2.0.0", r#"{ removed = "/body/aa" }"#),
        ("an entry that leads nowhere", &a_text, &a_text, "2.0.0", r#"{ added = "/body/b" }"#),
        (
            "a move onto a field",
            &fields(json!({ "a": text, "b": text })),
            &a_text,
            "2.0.0",
            r#"{ moved = "/body/b", to = "/body/a" }"#,
        ),
        (
            "a move out of a list",
            &list(a_text.clone()),
            &a_text,
            "2.0.0",
            r#"{ moved = "/body/list/*/a", to = "/body/a" }"#,
        ),
        ("a scale that rounds", &a_number, &a_number, "2.0.0", r#"{ scaled = "/body/a", by = 3 }"#),
        (
            "a required field with no old meaning",
            &empty,
            &object(&["a"], json!({ "a": text })),
            "2.0.0",
            r#"{ added = "/body/a" }"#,
        ),
        ("a default that nothing fills", &empty, &a_text, "2.0.0", r#"{ added = "/body/a", legacy_default = "x" }"#),
        (
            "a default of the wrong type",
            &empty,
            &object(&["a"], json!({ "a": text })),
            "2.0.0",
            r#"{ added = "/body/a", legacy_default = 1 }"#,
        ),
        (
            "a custom entry with the stock adapter",
            &a_text,
            &a_number,
            "2.0.0",
            r#"{ custom = ["/body/a"], to = ["/body/a"] }"#,
        ),
        ("requests left behind", &a_number, &fields(json!({ "a": { "type": "number", "maximum": 100 } })), "2.0.0", ""),
        (
            "no request with an equivalent",
            &object(&["a"], json!({ "a": { "type": "integer", "maximum": 0 } })),
            &object(&["a"], json!({ "a": { "type": "integer", "minimum": 1 } })),
            "2.0.0",
            "",
        ),
        ("a minor that removes", &a_text, &empty, "1.1.0", r#"{ removed = "/body/a" }"#),
        ("a minor that rescales", &a_number, &a_number, "1.1.0", r#"{ scaled = "/body/a", by = 100 }"#),
        (
            "a minor that narrows",
            &a_text,
            &object(&["a"], json!({ "a": { "type": "string", "maxLength": 9 } })),
            "1.1.0",
            "",
        ),
        (
            "a minor that narrows a pattern",
            &fields(json!({ "a": { "type": "string", "pattern": "^[a-z]{3}$" } })),
            &fields(json!({ "a": { "type": "string", "pattern": "^[a-c]{3}$" } })),
            "1.1.0",
            "",
        ),
        (
            "a minor that changes a default",
            &fields(json!({ "a": { "default": 1 } })),
            &fields(json!({ "a": { "default": 2 } })),
            "1.1.0",
            "",
        ),
        (
            "a minor that names a field in a map",
            &of("object"),
            &json!({ "type": "object", "properties": { "a": {} }, "additionalProperties": true }),
            "1.1.0",
            "",
        ),
    ];
    let refusals = steps.map(|(name, old, new, version, map)| {
        refusal(name, vec![Spec::new("1.0.0", old), Spec::new(version, new).mapped("1.0.0", map)], &[])
    });
    insta::assert_snapshot!(refusals.join("\n"));
}

#[test]
fn a_release_that_breaks_a_rule_is_refused() {
    let schema = fields(json!({ "a": of("number") }));
    let spec = |version| Spec::new(version, &schema);
    let (first, next) = (|| spec("1.0.0"), |version| spec(version).mapped("1.0.0", ""));
    let with_schema = |schema: Value| vec![Spec::new("1.0.0", &schema)];
    let releases = [
        ("a mistyped key", vec![first().keys("retension = \"1d\"")]),
        ("a mistyped key in an entry", vec![first(), spec("2.0.0").mapped("1.0.0", "{ aded = \"/body/b\" }")]),
        ("a route that only reads", vec![first().route("GET /pay")]),
        ("an inexact plugin version", vec![first().canonicalizer("json@1")]),
        ("an unknown plugin", vec![first().canonicalizer("json@9.0.0")]),
        ("an adapter as the canonicalizer", vec![first().canonicalizer("mapping@1.0.0")]),
        ("an option for no list", vec![first().tables("[canonicalizer_options]\nunordered = [\"/body/a\"]")]),
        ("no effect", vec![first().without_sql()]),
        ("two effects", vec![first().tables("application = true")]),
        ("a rejection that is no outcome", vec![first().tables("[[effect.reject]]\nerror = \"e\"\nstatus = 500")]),
        ("a credential as a declared header", vec![first().keys("headers = [\"Authorization\"]")]),
        ("a volatile value that is no field", vec![first().tables("[volatile]\nip = \"/body/ip\"")]),
        ("a weak digest on live records", vec![first().keys("digest = \"md5\"")]),
        ("legacy bytes on live records", vec![first().canonicalizer("raw-body@1.0.0")]),
        ("a malformed schema", with_schema(json!({ "type": "text" }))),
        ("a remote reference", with_schema(json!({ "$ref": "https://schemas.example/pay.json" }))),
        ("a circular reference", with_schema(json!({ "allOf": [{ "$ref": "#" }] }))),
        ("a default that its schema refuses", with_schema(fields(json!({ "a": { "type": "string", "default": 1 } })))),
        ("no adapter", vec![first(), spec("2.0.0")]),
        ("an unknown parent", vec![first(), spec("2.0.0").mapped("1.5.0", "")]),
        ("a second entry into a major", vec![first(), next("2.0.0"), next("2.1.0")]),
        ("a minor that changes its route", vec![first(), next("1.1.0").route("POST /charge")]),
        (
            "a minor that is incompatible",
            vec![first(), spec("1.1.0").tables("[adapter]\nfrom = \"1.0.0\"\nincompatible = \"grams\"")],
        ),
        ("a minor that changes its response", vec![first(), next("1.1.0").tables("[response]\nversion = 2")]),
        (
            "a response that older clients could not be given",
            vec![first(), next("2.0.0").tables("[response]\nversion = 2\nmap = [{ removed = \"/body/id\" }]")],
        ),
        (
            "another operation's route",
            vec![first().route("POST /jobs/{name}"), first().operation("report").route("POST /jobs/{id}")],
        ),
    ];
    let mut refusals: Vec<_> = releases.into_iter().map(|(name, specs)| refusal(name, specs, &[])).collect();
    let cases = r#"[{"old": {"a": 1}, "new": {"a": 1.0}, "same": false}, {"name": "cents", "old": {"a": 1}, "new": {"a": 100}, "same": true}]"#;
    refusals.push(refusal("cases that come out otherwise", vec![first(), next("2.0.0")], &[("cases.json", cases)]));
    insta::assert_snapshot!(refusals.join("\n"));
}

#[test]
fn files_saved_on_windows_are_the_same_release() {
    let world = crate::support::World::on_sqlite();
    let spec = crate::requests::first().effect("select 201 as status,\n json_object('text', 'two\nlines') as body");
    world.release(spec.clone());
    for file in spec.write(world.project.path()).read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let text = std::fs::read_to_string(&file).unwrap();
        std::fs::write(file, format!("\u{feff}\r\n{}\r\n\r\n", text.replace('\n', "\r\n"))).unwrap();
    }
    assert_eq!(world.host.cli_with("apply", &[&world.project.path()]).success().trim(), "nothing is new");
}

#[test]
fn the_trial_says_which_fields_it_could_not_exercise() {
    let project = TempDir::new().unwrap();
    let schema = fields(json!({
        "impossible": { "type": "integer", "minimum": 2, "maximum": 1 },
        "code": { "type": "string", "pattern": r"^(?!0)\d{4}-[A-Z]+$" },
        "price": { "type": "number", "multipleOf": 0.01, "exclusiveMinimum": 0 },
        "tree": { "$ref": "#" },
        "trace": of("string"),
        "labels": { "type": "object", "additionalProperties": { "oneOf": [{ "type": "string", "format": "uuid" }, of("boolean")] } },
    }));
    Spec::new("1.0.0", &schema).keys("volatile = { trace = \"/body/trace\" }").write(project.path());
    assert_eq!(
        check(&project).success(),
        "pay 1.0.0 passes\n  the trial could not exercise /body/impossible, /body/tree/impossible\n"
    );
}
