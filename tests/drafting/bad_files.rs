//! Files that cannot be drafted, wholly or in part.

use serde_json::json;

use super::{Api, contents, document, named, taking};

#[test]
fn a_bad_file_is_refused_at_its_place_and_nothing_is_written() {
    let with = |schema| {
        document(json!({ "/a": { "post": taking("a", schema) } }), json!({ "A": named("B"), "B": named("A") }))
    };
    let place = "api.json at #/paths/~1a/post/requestBody/content/application~1json/schema";
    let mixed = json!({ "/a": { "post": { "requestBody": { "content": { "multipart/mixed": {} } } } } });
    let files = [
        (with(named("Missing")).to_string(), [place, "leads nowhere"]),
        (with(json!({ "$ref": "other.json#/A" })).to_string(), [place, "other.json: there is no such file"]),
        (with(json!({ "$ref": "https://schemas.example/a.json" })).to_string(), [place, "remote"]),
        (with(named("A")).to_string(), ["api.json at #/", "circle"]),
        (
            document(json!({ "/a": { "post": { "$ref": "#/paths/~1a/post" } } }), json!({})).to_string(),
            ["#/paths/~1a/post", "circle"],
        ),
        (document(mixed, json!({})).to_string(), ["#/paths/~1a/post/requestBody", "multipart/form-data"]),
        (with(json!({ "type": "money" })).to_string(), ["POST /a", "/type"]),
        (document(json!({ "/a": { "get": {} } }), json!({})).to_string(), ["api.json at #/paths", "no POST"]),
        (json!({ "type": "object" }).to_string(), ["api.json", "not an OpenAPI"]),
        ("{\n  broken".to_owned(), ["api.json", "line 2"]),
    ];
    let api = Api::new();
    for (file, naming) in files {
        api.draft_file("api.json", &file, &["--label", "first"]).refusal(&naming);
        assert_eq!(contents(api.project()), Default::default(), "{file}");
    }
}

#[test]
fn a_route_that_cannot_be_drafted_stops_no_other() {
    let paths =
        json!({ "/a": { "post": taking("a", named("Missing")) }, "/b": { "post": {} }, "/{x}{y}": { "put": {} } });
    let api = Api::new();
    api.draft(&document(paths, json!({})), &[]).refusal(&["POST /a: ", "leads nowhere", "PUT /{x}{y}: "]);
    api.apply().success();
    api.takes("POST /b", "");
    api.request("POST /a", "{}").gets("route-unknown");
}

#[test]
fn a_file_gives_the_same_project_however_it_was_saved() {
    let file = "openapi: 3.0.3\npaths:\n  /a:\n    post:\n      description: |\n        Two\n        lines\n      operationId: a\n";
    let drafted = |text: &str| {
        let api = Api::new();
        api.draft_file("api.yaml", text, &[]).success();
        contents(api.project())
    };
    assert_eq!(drafted(&format!("\u{feff}\r\n{}\r\n", file.replace('\n', "\r\n"))), drafted(file));
}
