//! Query parameters with a schema.

use serde_json::{Value, json};

use super::{bodiless, canonical, with_query};
use crate::providers::calling;
use crate::providers::server::Server;
use crate::support::World;
use crate::support::project::object;

crate::on_both_engines!(parameters_keep_their_type_default_and_required);

fn parameters() -> Value {
    let list = json!({ "type": "array", "items": { "type": "integer" } });
    let joined = json!({ "type": "array", "items": { "type": "string" }, "x-delimiter": "," });
    json!({ "id": list, "tags": joined, "force": { "type": "boolean", "default": false }, "code": { "type": "string" } })
}

fn parameters_keep_their_type_default_and_required(world: World) {
    world.release(with_query(&world, bodiless("1.0.0"), &object(&["id"], parameters())));
    let query = |text: &str| world.pay("").target(&format!("/pay?{text}"));
    let typed = json!({ "id": [1, 2], "tags": ["a", "b c"], "force": false, "code": "007" });
    assert_eq!(canonical(&query("id=1&code=007&id=2&tags=a,b+c"))["query"], typed);
    world.either_order(&query("id=1"), &query("force=False&id%5B%5D=1.0"), "replayed");
    world.either_order(&query("id=1&id=2"), &query("id=2&id=1"), "key-reused");
    world.either_order(&query("id=1&code=7"), &query("id=1&code=07"), "key-reused");
    for (wrong, pointer) in [
        ("", "/query/id"),
        ("id=x", "/query/id/0"),
        ("id=1&x=1", "/query/x"),
        ("id=1&code=a&code=b", "/query/code"),
        ("id=%FF", "/query/id"),
    ] {
        assert_eq!(query(wrong).gets("request-invalid").json()["pointer"], pointer, "{wrong}");
    }
    let described = world.host.cli("openapi 1").json()["paths"]["/pay"]["post"]["parameters"].take();
    assert!(described.as_array().unwrap().iter().any(|it| it["name"] == "id" && it["required"] == true));
}

#[test]
fn a_patch_gains_no_parameter() {
    let world = World::on_sqlite();
    world.release(with_query(&world, bodiless("1.0.0").route("PATCH /pay"), &object(&[], parameters())));
    assert_eq!(canonical(&crate::support::Request { method: "PATCH".into(), ..world.pay("") }), json!({}));
}

#[test]
fn typed_parameters_cross_a_mapping() {
    let world = World::on_sqlite();
    world.release(bodiless("1.0.0").keys("query = [\"id\"]"));
    let entries = r#"{ retyped = "/query/id", as = "number" }, { retyped = "/query/id", as = "list" }, { added = "/query/tags" },
        { added = "/query/code" }, { added = "/query/force", legacy_default = false }"#;
    let next = bodiless("2.0.0").mapped("1.0.0", entries).tables("new_keys = \"upgrade\"");
    world.release(with_query(&world, next, &object(&[], parameters())));
    let query = |major, text: &str| world.pay("").major(major).target(&format!("/pay?{text}"));
    world.either_order(&query(1, "id=7"), &query(2, "id=7&force=0"), "replayed");
    world.either_order(&query(1, "id=7"), &query(2, "id=7&force=1"), "needs-reconciliation");
}

#[test]
fn a_provider_gets_lists_as_clients_send_them() {
    let (world, provider) = (World::on_sqlite(), Server::start());
    let spec = calling(bodiless("1.0.0").keys("volatile = { code = \"/query/code\" }"), &provider.url, "");
    world.release(with_query(&world, spec, &object(&[], parameters())));
    world.pay("").target("/pay?id=1&id=2&tags=a,b&code=x").gets("executed");
    world.pay("").target("/pay?id=1&id=2&tags=a,b&code=y").gets("replayed");
    assert_eq!(provider.take_calls()[0].target, "/?code=x&force=false&id=1&id=2&tags=a%2Cb");
}

#[test]
fn a_query_schema_that_cannot_work_is_refused() {
    let world = World::on_sqlite();
    for (spec, schema, reason) in [
        (bodiless("1.0.0"), json!({ "type": "array" }), "with the parameters as its `properties`"),
        (bodiless("1.0.0").keys("query = [\"a\"]"), object(&[], parameters()), "in place of `query`"),
        (bodiless("1.0.0"), object(&[], json!({ "n": { "type": "integer", "default": "x" } })), "/query/n"),
    ] {
        with_query(&world, spec, &schema).write(world.project.path());
        world.host.cli_with("apply", &[&world.project.path()]).refusal(&[reason]);
    }
}
