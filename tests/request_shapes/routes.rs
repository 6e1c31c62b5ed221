//! Parameters inside a segment, and routes that overlap.

use serde_json::json;

use super::{bodiless, canonical, echo};
use crate::providers::calling;
use crate::providers::server::Server;
use crate::support::World;
use crate::support::project::object;

crate::on_both_engines!(a_route_may_not_take_requests_from_an_operation_with_records);

#[test]
fn the_most_exact_route_gets_a_request() {
    let world = World::on_sqlite();
    let routes = ["/f/{whole}/x", "/f/{name}.{type}/x", "/f/{stem}.json/x", "/f/all.json/{rest}"];
    for (index, route) in routes.iter().enumerate() {
        bodiless("1.0.0").operation(&format!("o{index}")).route(&format!("POST {route}")).write(world.project.path());
    }
    world.host.cli_with("apply", &[&world.project.path()]).success();
    for (target, parameters) in [
        ("/f/a/x", json!({ "whole": "a" })),
        ("/f/.json/x", json!({ "whole": ".json" })),
        ("/f/a.b.c/x", json!({ "name": "a.b", "type": "c" })),
        ("/f/a%2Fb%2Ejson/x", json!({ "stem": "a/b" })),
        ("/f/%61ll.json/x", json!({ "rest": "x" })),
    ] {
        assert_eq!(canonical(&world.pay("").target(target))["path"], parameters, "{target}");
    }
    world.publish(bodiless("1.0.0").route("POST /f/{other}.json/x")).refusal(&["belongs to o2 for ever"]);
    world.publish(bodiless("1.0.0").route("POST /g/{a}{b}")).refusal(&["with text between any two"]);
}

fn a_route_may_not_take_requests_from_an_operation_with_records(world: World) {
    world.release(bodiless("1.0.0").operation("user").route("POST /users/{id}"));
    world.release(bodiless("1.0.0").operation("export").route("POST /users/export"));
    let me = world.pay("").target("/users/me");
    me.gets("executed");
    world
        .publish(bodiless("1.0.0").operation("me").route("POST /users/me"))
        .refusal(&["would take requests from POST /users/{id}"]);
    me.gets("replayed");
    // This one takes nothing, since the other is the more exact.
    world.release(bodiless("1.0.0").operation("any").route("POST /{kind}/{id}"));
    me.gets("replayed");
}

#[test]
fn a_route_takes_requests_from_another_only_if_its_release_is_activated_too() {
    let world = World::on_sqlite();
    world.release(bodiless("1.0.0").operation("user").route("POST /users/{id}"));
    let me = bodiless("1.0.0").operation("me").route("POST /users/me");
    world.publish(me.clone()).refusal(&["before this release is active", "use `apply`"]);
    world.release(me);
    assert_eq!(canonical(&world.pay("").target("/users/me")).get("path"), None);
}

#[test]
fn in_a_shared_key_space_a_retry_is_judged_by_the_operation_that_recorded_it() {
    let world = World::on_sqlite();
    world.file("api.toml", "key_space = \"api\"");
    let schema = object(&[], json!({ "amount": {} }));
    world.release(echo("1.0.0", &schema).operation("user").route("POST /users/{id}").keys("key_header = \"X-Key\""));
    let first = world.pay(r#"{"amount":1}"#).without("idempotency-key").header("x-key", "k").target("/users/me");
    first.gets("executed");
    world.release(echo("1.0.0", &schema).operation("me").route("POST /users/me"));
    first.gets("replayed");
    first.body(r#"{ "amount": 1.0 }"#).gets("replayed");
    first.body(r#"{"amount":2}"#).gets("key-reused");
    assert_eq!(first.header("x-key", "new").gets("executed").json().get("path"), None);
}

#[test]
fn a_parameter_stays_inside_its_segment_of_a_providers_url() {
    let (world, provider) = (World::on_sqlite(), Server::start());
    world.release(calling(
        bodiless("1.0.0").route("POST /calls/{id}.json"),
        &format!("{}/v1/{{id}}./{{id}}:end", provider.url),
        "",
    ));
    world.pay("").target("/calls/a%2Fb.json").gets("executed");
    assert_eq!(provider.take_calls()[0].target, "/v1/a%2Fb./a%2Fb:end");
    world.pay("").key("other").target("/calls/..json").gets("request-invalid");
}
