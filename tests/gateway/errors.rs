//! The host's problems in the API's own shape.

use serde_json::json;

use super::setup::*;
use crate::support::World;
use crate::support::project::{Spec, object};

const ERRORS: &str = r#"
[errors]
body = { error = { code = "{code}", says = ["{detail}"], at = "{pointer}", id = "<{request_id}>", other = "{other}", n = 1 } }
[errors.key-reused]
status = 400
body = { reused = true }
headers = { Should-Retry = "false" }
[errors.unavailable]
status = 502
"#;

#[test]
fn only_the_hosts_own_problems_are_reshaped() {
    let mut gateway = Gateway::new(USUAL);
    let usual = gateway.post("").gets("key-invalid");
    assert_eq!(usual.header("canonhost-problem"), Some("key-invalid"));
    assert_eq!(usual.header("content-type"), Some("application/problem+json"));

    gateway.apply(Api { tables: ERRORS, ..USUAL }).success();
    let invalid = gateway.post("").gets("key-invalid");
    let (error, id) = (&invalid.json()["error"], invalid.json()["error"]["id"].as_str().unwrap().to_owned());
    let expected = json!({ "code": "key-invalid", "says": [usual.json()["detail"]], "at": "", "id": id, "other": "{other}", "n": 1 });
    assert_eq!((invalid.status, invalid.header("content-type"), error), (400, Some("application/json"), &expected));
    assert!(id.starts_with("<req_"), "{id}");

    gateway.expect_relayed(&gateway.post("k"), 422);
    let replay = gateway.post("k").gets("replayed");
    assert_eq!((replay.json(), replay.header("canonhost-problem")), (json!({ "from_service": 422 }), None));
    assert_eq!(gateway.post("k").token("stranger").send().json(), json!({ "error": "who?" }));
    let reused = gateway.post("k").body(ELEVEN).gets("key-reused");
    assert_eq!((reused.status, reused.header("should-retry")), (400, Some("false")));
    assert_eq!(reused.json(), json!({ "reused": true }));

    gateway.service.stop();
    for request in [gateway.get("/"), gateway.post("new")] {
        let reply = request.gets("unavailable");
        assert_eq!((reply.status, &reply.json()["error"]["code"]), (502, &json!("unavailable")));
    }
}

#[test]
fn what_a_client_wrote_stays_text_in_a_reshaped_problem() {
    let world = World::on_sqlite();
    world.file("api.toml", format!("{ERRORS}[errors.request-invalid]\nheaders = {{ Error-At = \"{{pointer}}\" }}"));
    world.release(Spec::new("1.0.0", &object(&[], json!({ "amount": number() }))));
    for name in ["\",\"code\":\"", "{code}{request_id}\\", "a\r\nset-cookie: b", "zoë"] {
        let reply = world.pay(json!({ name: 1 })).gets("request-invalid");
        let error = &reply.json()["error"];
        assert_eq!((&error["code"], &error["at"]), (&json!("request-invalid"), &json!(format!("/body/{name}"))));
        assert_eq!((reply.status, reply.header("set-cookie")), (400, None));
    }
    for (request, code) in
        [(world.pay(TEN).target("/none"), "route-unknown"), (world.pay(TEN).token("x"), "unauthenticated")]
    {
        assert_eq!(request.gets(code).json()["error"]["code"], code);
    }
}
