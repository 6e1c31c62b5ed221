//! Keeping a project in step with its OpenAPI file.

use serde_json::{Value, json};

use super::{Api, contents, document, named, release_new, taking};
use crate::support::project::object;
use crate::support::public_data;

fn text() -> Value {
    json!({ "type": "string" })
}

fn texts(required: &[&str], names: &[&str]) -> Value {
    object(required, names.iter().map(|name| (*name, text())).collect())
}

fn posting(operations: &[(&str, Value)], schemas: Value) -> Value {
    let path = |(id, schema): &(&str, Value)| (format!("/{id}"), json!({ "post": taking(id, schema.clone()) }));
    document(operations.iter().map(path).collect(), schemas)
}

#[test]
fn a_later_file_gives_minors_and_reports_what_needs_more() {
    let (before, wider) = (texts(&[], &["a"]), texts(&[], &["a", "b"]));
    let first = ["same", "wider", "narrower", "gone"].map(|id| (id, before.clone()));
    let later = [("same", before.clone()), ("wider", wider), ("narrower", texts(&["a"], &["a"])), ("new", before)];
    let (first, later) = (posting(&first, json!({})), posting(&later, json!({})));
    let api = Api::serving("api.json", &first);
    let recorded = api.request("POST /narrower", r#"{"a":"1"}"#).major(1);
    recorded.gets("executed");

    let files = contents(api.project());
    assert_eq!(api.draft(&first, &["--check"]).success(), "4 routes are unchanged\n");
    api.draft(&later, &["--check"]).refusal(&["behind the file"]);
    assert_eq!(contents(api.project()), files);

    let without_label = api.draft(&later, &[]).success();
    api.draft(&later, &["--check"]).refusal(&["behind the file"]);
    let with_label = api.draft(&later, &["--label", "2027-01"]).success();
    api.draft(&later, &["--check", "--label", "2027-01"]).success();
    insta::assert_snapshot!([without_label, with_label, api.read("api.toml")].join("-----\n"));

    api.draft(&later, &["--label", "1"]).refusal(&["for an earlier version"]);
    api.apply().success();
    recorded.body(r#"{ "a": "1" }"#).header("schema-version", "v1").gets("replayed");
    recorded.header("schema-version", "2027-01").gets("replayed");
    api.request("POST /narrower", "{}").header("schema-version", "2027-01").gets("request-invalid");
    api.request("POST /wider", r#"{"b":"1"}"#).header("schema-version", "2027-01").gets("executed");
}

#[test]
fn a_deleted_folder_is_named_with_the_command_that_ends_it() {
    let api = Api::serving("api.json", posting(&[("a", json!({})), ("b", json!({}))], json!({})));
    std::fs::remove_dir_all(api.project().join("releases/b")).unwrap();
    assert!(api.apply().stderr.contains("POST /b still runs it; to stop that: canonhost release retire b 1"));
    api.world.host.cli("release retire b 1").success();
    assert_eq!(api.apply().stderr, "");
}

#[test]
fn what_the_author_decided_survives_a_later_file() {
    let file = |fields: &[&str], parameter: &str| {
        let mut operation = taking("pay", texts(&[], fields));
        operation["parameters"] = json!([{ "name": "X-Sent-At", "in": "header" }]);
        document(json!({ format!("/pay/{{{parameter}}}"): { "post": operation } }), json!({}))
    };
    let api = Api::new();
    api.draft(&file(&["request_id"], "id"), &[]).success();
    let edited = api.read("releases/pay/1.0.0/release.toml");
    let edited =
        edited.replace("headers = ", "retention = \"2d\"\nkey_field = \"/body/request_id\"\nignored_headers = ");
    api.world.file("releases/pay/1.0.0/release.toml", edited);
    api.draft(&file(&["request_id"], "renamed"), &["--check"]).success();

    assert!(
        api.draft(&file(&["request_id", "note"], "renamed"), &[]).success().starts_with("wrote 1 minor: pay 1.1.0")
    );
    assert!(api.read("releases/pay/1.1.0/release.toml").contains("retention = \"2d\""));
    api.apply().success();
    let request = api.request("POST /pay/7", r#"{"request_id":"k"}"#);
    assert_eq!(request.header("x-sent-at", "1").gets("executed").json()["path"], json!({ "id": "7" }));
    request.key("other").header("x-sent-at", "2").gets("replayed");
}

#[test]
fn a_question_about_a_shared_schema_is_asked_once() {
    let file = |field: &str| {
        let order = object(&[], json!({ "stops": { "type": "array", "items": named("Address") } }));
        posting(&[("move", named("Address")), ("order", order)], json!({ "Address": texts(&[], &[field]) }))
    };
    let api = Api::serving("api.json", file("zip"));
    let printed = api.draft(&file("postcode"), &["--label", "next"]).success();
    assert_eq!(printed.matches(".toml (").count(), 1, "{printed}");
    assert!(printed.contains("maps/Address-2.toml (1)"), "{printed}");
    api.apply().refusal(&["Address-2.toml", "/body/zip is gone. Was it renamed, perhaps to /body/postcode?"]);

    api.world.file("maps/Address-2.toml", r#"map = [{ moved = "/body/zip", to = "/body/postcode" }]"#);
    api.apply().success();
    for (line, body) in [("POST /move", r#"{"zip":"1"}"#), ("POST /order", r#"{"stops":[{"zip":"1"}]}"#)] {
        let old = api.request(line, body).major(1);
        old.gets("executed");
        old.body(body.replace("zip", "postcode")).header("schema-version", "next").gets("replayed");
    }
}

#[test]
fn a_major_gets_a_map_between_the_two_answers() {
    let file = |required: &[&str], answer: Value| {
        let mut operation = taking("pay", texts(required, &["a"]));
        operation["responses"] = json!({ "201": { "content": { "application/json": { "schema": answer } } } });
        document(json!({ "/pay": { "post": operation } }), json!({}))
    };
    let api = Api::new();
    api.world.file("api.toml", "# Ours.\n[service]\nurl = \"http://127.0.0.1:1\"\n[caller]\napi_key = true\n");
    api.draft(&file(&[], texts(&["id"], &["id"])), &["--label", "2026"]).success();
    let fields =
        json!({ "order_id": text(), "live": { "type": "boolean", "default": true }, "fee": { "type": "number" } });
    api.draft(&file(&["a"], object(&["order_id", "live"], fields)), &["--label", "2027"]).success();
    insta::assert_snapshot!(api.read("api.toml") + "-----\n" + &api.read("releases/pay/2.0.0/release.toml"));
}

#[test]
fn airflow_and_komga_reach_their_current_files_in_one_command() {
    let Some(folder) = public_data("openapi") else { return };
    for (name, extension) in [("airflow", "yaml"), ("komga", "json")] {
        let [earlier, current] =
            ["earlier", "openapi"].map(|file| folder.join(name).join(file).with_extension(extension));
        let api = Api::new();
        release_new(api.project(), &earlier, &[]).success();
        let printed = release_new(api.project(), &current, &["--label", "current"]).success();
        assert!(printed.contains(" majors: ") && !printed.contains("open_questions"), "{printed}");
        release_new(api.project(), &current, &["--check"]).success();
        api.apply().success();
    }
}
