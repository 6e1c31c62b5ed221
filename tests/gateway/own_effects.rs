//! `api.toml` without a service: SQL effects, providers and applications.

use serde_json::{Value, json};

use super::service::{Act, LOSE_ANSWER, Service};
use super::setup::*;
use crate::applications::tickets::{claim, mutate_and_complete, ticket_for, ticketed};
use crate::on_both_engines;
use crate::providers::calling;
use crate::support::project::{Spec, object};
use crate::support::{Engine, World};

on_both_engines!(
    sql_effect_gets_its_key_from_the_body_and_runs_each_time_without_one,
    one_key_space_spans_operations_and_pins_its_headers,
    provider_is_called_once_for_each_request_without_a_key,
);

fn payment() -> Spec {
    Spec::new("1.0.0", &object(&[], json!({ "amount": number(), "ref": { "type": ["string", "integer"] } })))
}

fn last_request(world: &World) -> Value {
    serde_json::from_str(&world.database.value("select request from calls order by id desc")).unwrap()
}

fn sql_effect_gets_its_key_from_the_body_and_runs_each_time_without_one(world: World) {
    world.file("api.toml", "key_field = \"/body/ref\"\nkey_required = false");
    world.release(payment());
    let with = |body: Value| world.pay(body).without("idempotency-key");
    with(json!({ "amount": 1, "ref": 17 })).gets("executed");
    assert_eq!(last_request(&world), json!({ "body": { "amount": 1, "ref": 17 } }));
    assert_eq!(world.database.value("select key from calls"), "17");
    with(json!({ "amount": 1, "ref": "17" })).gets("replayed");
    with(json!({ "amount": 2, "ref": "17" })).gets("key-reused");
    with(json!({ "amount": 1, "ref": "" })).gets("key-invalid");

    let keyless = with(json!({ "amount": 1 }));
    assert_eq!([(); 2].map(|()| keyless.gets("executed").json()["id"].clone()), [2, 3]);
    keyless.without("authorization").gets("unauthenticated");
    keyless.body(r#"{"amount":"one"}"#).gets("request-invalid");
    assert_eq!(
        (world.database.value("select count(distinct key) from calls").as_str(), record_count(&world)),
        ("3", 1)
    );

    world.release(payment().keys("key_required = true"));
    keyless.gets("key-missing");
}

fn one_key_space_spans_operations_and_pins_its_headers(world: World) {
    let sign_in = Service::start();
    let api = |headers: &str| {
        format!("key_space = \"api\"\nheaders = [{headers}]\n[caller]\nask = \"{}/me\"\nscope = \"/id\"", sign_in.url)
    };
    world.file("api.toml", api("\"Shop-Account\""));
    payment().operation("refund").write(world.project.path());
    world.release(payment());
    let request = world.pay(TEN).token("bob.1").header("shop-account", "north").header("region", "eu");
    request.gets("executed");
    assert_eq!(last_request(&world), json!({ "body": { "amount": 10 } }));
    assert_eq!(world.database.value("select scope from calls"), "bob");
    request.token("bob.2").body(TEN_RESPELLED).gets("replayed");
    request.header("shop-account", "south").gets("key-reused");
    request.target("/refund").gets("key-reused");
    request.without("idempotency-key").gets("key-missing");
    request.key("new").target("/unknown").gets("route-unknown");
    assert_eq!(request.token("stranger").send().json()["error"], "who?");

    apply_text(&world, &api("\"Region\"")).success();
    request.gets("replayed");
    request.body(TEN_RESPELLED).header("region", "us").gets("replayed");
    request.header("shop-account", "south").gets("key-reused");
    assert_eq!(world.calls(), 1);
}

fn provider_is_called_once_for_each_request_without_a_key(world: World) {
    let provider = Service::start();
    world.file("api.toml", "key_required = false\nkey_space = \"path\"");
    let options = "deduplicates_for = \"1h\"\nkey_header = \"Provider-Key\"\nnot_executed = [402]";
    world.release(calling(payment(), &format!("{}/charges", provider.url), options));
    let keyless = world.pay(TEN).without("idempotency-key");
    keyless.gets("executed");
    keyless.gets("executed");
    provider.script([LOSE_ANSWER]);
    assert!(keyless.send().header("canonhost-problem").is_some());
    assert_eq!((provider.call_count(), record_count(&world), world.database.count("canonhost.calls")), (3, 0, 0));

    provider.script([Act::status(402)]);
    assert_eq!(world.pay(TEN).send().status, 402);
    world.pay(ELEVEN).gets("executed");
    world.pay(ELEVEN).gets("replayed");
    let keys: Vec<_> = provider.calls().iter().map(|call| call.header("provider-key").concat()).collect();
    assert!(keys.iter().all(|key| !key.is_empty()) && keys[0] != keys[1] && keys[1] != keys[2], "{keys:?}");
    assert!(provider.last_call().header("idempotency-key").is_empty());
}

#[test]
fn application_gets_tickets_with_and_without_a_key() {
    let Some(world) = World::new(Engine::Postgres) else { return };
    world.file(
        "api.toml",
        "key_field = \"/query/token\"\nkey_required = false\nkey_space = \"api\"\nheaders = [\"Shop\"]",
    );
    world.release(ticketed("1.0.0"));
    let keyless = world.pay(TEN).without("idempotency-key").header("shop", "north");
    let keyed = keyless.target("/pay?token=k");
    let mut session = world.database.session();
    for request in [&keyless, &keyless, &keyed] {
        let ticket = ticket_for(request);
        assert_eq!(session.run(&claim(&ticket)), "t");
        session.run(&format!("{}; commit", mutate_and_complete(&ticket)));
    }
    assert_eq!((world.calls(), record_count(&world)), (3, 1));
    keyed.gets("replayed");
    keyed.body(TEN_RESPELLED).gets("replayed");
    keyed.header("shop", "south").gets("key-reused");

    // Without a record there is nothing from which an older major's response could be made.
    world.release(ticketed("2.0.0").mapped("1.0.0", ""));
    keyless.major(1).gets("key-missing");
    keyless.major(2).gets("ticket");
}
