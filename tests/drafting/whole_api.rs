//! The first file of an API.

use serde_json::json;

use super::{Api, contents, document, named, taking};
use crate::support::project::object;
use crate::support::{Printed, canonhost, public_data};

#[test]
fn each_mutating_route_gets_a_release_under_the_servers_prefix() {
    let mut file = document(
        json!({
            "/users/{id}": { "get": {}, "delete": { "operationId": "users/delete" }, "patch": taking("edit", named("User")) },
            "/users/me": { "delete": { "operationId": "Users delete" } },
            "/users/{id}/keys/{id}.json": { "put": {} },
            "/jobs/{id}:cancel": { "post": { "operationId": "cancel", "servers": [{ "url": "/batch" }] } },
        }),
        json!({ "User": object(&[], json!({ "name": { "type": "string" } })) }),
    );
    file["servers"] =
        json!([{ "url": "https://{region}.example/{base}/", "variables": { "base": { "default": "v1" } } }]);
    let api = Api::serving("api.json", &file);
    let operations = contents(&api.project().join("releases")).into_keys().filter(|path| path.iter().count() == 1);
    let operations: Vec<_> = operations.map(|path| path.display().to_string()).collect();
    assert_eq!(operations, ["Users-delete", "cancel", "edit", "put-users-id-keys-id_-.json", "users-delete-2"]);

    assert_eq!(api.takes("DELETE /v1/users/me", ""), json!({}));
    assert_eq!(api.takes("DELETE /v1/users/7", "")["path"], json!({ "id": "7" }));
    assert_eq!(api.takes("PUT /v1/users/7/keys/8.json", "")["path"], json!({ "id": "7", "id_": "8" }));
    assert_eq!(api.takes("POST /batch/jobs/a:b:cancel", "")["path"], json!({ "id": "a:b" }));
    api.request("DELETE /users/7", "").gets("route-unknown");
}

#[test]
fn operations_that_share_a_route_share_a_release() {
    let [rename, share] =
        ["name", "link"].map(|field| taking(field, object(&[field], json!({ field: { "type": "string" } }))));
    let paths = json!({ "/files/{id}": { "put": rename }, "/files/{file}?beta=true#share": { "put": share } });
    let api = Api::serving("api.json", document(paths, json!({})));
    api.takes("PUT /files/7", r#"{"name":"a"}"#);
    api.takes("PUT /files/7?beta=true", r#"{"link":"a"}"#);
    api.refuses("PUT /files/7", "{}");
}

#[test]
fn the_key_comes_from_the_file_and_no_credential_is_fingerprinted() {
    let header = |name: &str| json!({ "name": name, "in": "header" });
    let mut pay = taking("pay", object(&[], json!({ "idempotency_key": { "type": "string" } })));
    pay["parameters"] = json!([
        { "name": "X-Idempotency-Key", "in": "header", "required": true },
        header("X-Tenant"), header("X-Door"), header("X-Auth-Token"), header("X-Request-Id"),
    ]);
    let mut file = document(json!({ "/pay": { "post": pay } }), json!({}));
    file["components"]["securitySchemes"] = json!({ "door": { "type": "apiKey", "in": "header", "name": "X-Door" }, "code": { "type": "apiKey", "in": "query", "name": "code" } });
    let api = Api::new();
    assert!(api.draft(&file, &[]).success().contains(r#"key_field = "/body/idempotency_key""#));
    api.apply().success();

    api.request("POST /pay", "{}").gets("key-missing");
    let first = api.request("POST /pay?code=1", "{}").header("x-idempotency-key", "k").header("x-tenant", "a");
    assert_eq!(
        first.header("x-door", "1").gets("executed").json(),
        json!({ "body": {}, "headers": { "x-tenant": "a" } })
    );
    first
        .target("/pay?code=2")
        .header("x-door", "2")
        .header("x-auth-token", "2")
        .header("x-request-id", "2")
        .gets("replayed");
    first.header("x-tenant", "b").gets("key-reused");
}

#[test]
fn init_makes_a_gateway_with_a_release_for_each_route() {
    let folder = tempfile::tempdir().unwrap();
    let mut pay = taking("pay", object(&[], json!({})));
    pay["parameters"] = json!([{ "name": "PayPal-Request-Id", "in": "header" }]);
    std::fs::write(folder.path().join("api.json"), document(json!({ "/pay": { "post": pay } }), json!({})).to_string())
        .unwrap();
    let run = |words: &str| Printed::by(canonhost().current_dir(&folder).args(words.split(' ')));

    run("init shop --upstream http://127.0.0.1:1 --ask /me --openapi missing.json").refusal(&["missing.json"]);
    assert!(!folder.path().join("shop").exists());
    run("init shop --upstream http://127.0.0.1:1 --ask /me --openapi api.json").success();
    assert_eq!(run("release check shop").success(), "api.toml passes\npay 1.0.0 passes\n");
    let read = |file: &str| std::fs::read_to_string(folder.path().join(file)).unwrap();
    assert!(read("shop/api.toml").starts_with("key_header = \"PayPal-Request-Id\""));
    assert!(read("shop/releases/pay/1.0.0/release.toml").ends_with("[effect]\nservice = true\n"));
}

#[test]
fn real_files_are_drafted_and_applied_unedited() {
    let Some(folder) = public_data("openapi") else { return };
    let files = [
        ("airflow/openapi.yaml", 47),
        ("komga/openapi.json", 71),
        ("netlify/openapi.yaml", 99),
        ("novu/openapi.json", 103),
        ("twilio/openapi.json", 94),
        ("xero/openapi.yaml", 109),
    ];
    for (file, routes) in files {
        let api = Api::new();
        super::release_new(api.project(), &folder.join(file), &[]).success();
        assert_eq!(api.apply().success().matches("activated ").count(), routes, "{file}");
        let checked = super::release_new(api.project(), &folder.join(file), &["--check"]).success();
        assert_eq!(checked, format!("{routes} routes are unchanged\n"));
    }
}
