//! The outbox, against local subscribers.

mod fairness;
mod retries;
mod signatures;

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::on_both_engines;
use crate::providers::server::{Act, Call, Server};
use crate::support::project::{LOG_CALL, Spec, object};
use crate::support::{Host, World, eventually};

on_both_engines!(
    only_a_committed_effect_sends_its_message,
    two_hosts_deliver_each_message_once,
    dead_subscriber_does_not_delay_another,
);

/// Releases `POST /pay`, which announces its request and then answers with the status that the request names.
fn announce(world: &World) {
    let status = world.database.either("$1 ->> '$.body.status'", "($1 #>> '{body,status}')::integer");
    let effect = format!(
        "insert into canonhost_outbox (topic, payload) values ('paid', $1);
         select {status} as status, {{object}}() as body;"
    );
    let schema = object(&["status"], json!({ "status": { "type": "integer" }, "note": { "type": "string" } }));
    world.release(Spec::new("1.0.0", &schema).effect(&effect));
}

/// Gives the secret.
fn subscribe(world: &World, name: &str, server: &Server) -> String {
    world.host.cli(&format!("subscriber add {name} --topic paid --url {}/hook", server.url)).success().trim().into()
}

/// Writes messages as an application would.
fn enqueue(world: &World, count: usize) {
    let rows: Vec<_> = (0..count).map(|number| format!("('paid', '{{\"number\": {number}}}')")).collect();
    world.database.script(&format!("insert into canonhost_outbox (topic, payload) values {}", rows.join(", ")));
}

#[track_caller]
fn await_deliveries(world: &World, condition: &str, count: usize) {
    let is_reached = || {
        world.database.count("canonhost_outbox") == 0
            && world.database.count(&format!("canonhost.deliveries where {condition}")) == count
    };
    eventually(&format!("{count} deliveries have {condition}"), || is_reached().then_some(()));
}

#[track_caller]
fn await_drained(world: &World) {
    await_deliveries(world, "true", 0);
}

fn ids(calls: &[Call]) -> BTreeSet<&str> {
    calls.iter().map(|call| call.header("webhook-id").unwrap()).collect()
}

fn only_a_committed_effect_sends_its_message(world: World) {
    let subscriber = Server::start();
    announce(&world);
    world.pay(r#"{"status":500}"#).gets("effect-failed");
    world.pay(r#"{"status":201}"#).gets("executed");
    world.pay(r#"{"status":201}"#).gets("replayed");
    // The message waits until its topic has a subscriber.
    subscribe(&world, "books", &subscriber);
    await_drained(&world);
    let [call] = &subscriber.calls()[..] else { panic!("{:?}", subscriber.calls()) };
    assert_eq!((call.method.as_str(), call.target.as_str()), ("POST", "/hook"));
    assert_eq!(serde_json::from_str::<Value>(&call.body).unwrap(), json!({ "body": { "status": 201 } }));
}

fn two_hosts_deliver_each_message_once(world: World) {
    let (_other, subscribers) = (Host::start(&world.database), [Server::start(), Server::start()]);
    subscribe(&world, "books", &subscribers[0]);
    subscribe(&world, "mail", &subscribers[1]);
    enqueue(&world, 500);
    await_drained(&world);
    let [books, mail] = subscribers.each_ref().map(Server::calls);
    assert_eq!((books.len(), mail.len(), ids(&books).len()), (500, 500, 500));
    assert_eq!(ids(&books), ids(&mail));
}

fn dead_subscriber_does_not_delay_another(world: World) {
    let (hanging, refusing, healthy) = (Server::start(), Server::closed(), Server::start());
    hanging.script([Act::Hang]);
    for (name, server) in [("hanging", &hanging), ("refusing", &refusing), ("healthy", &healthy)] {
        subscribe(&world, name, server);
    }
    enqueue(&world, 200);
    hanging.await_calls(1);
    await_deliveries(&world, "subscriber = 'healthy'", 0);
    assert_eq!(ids(&healthy.calls()).len(), 200);
    let untouched = "canonhost.deliveries where subscriber = 'hanging' and last_error is null";
    assert_eq!(world.database.count(untouched), 200, "not one of its calls had to time out first");
    await_deliveries(&world, "subscriber = 'hanging' and tries = 1", 192);
}

#[test]
fn host_as_consumer_applies_a_redelivered_message_once() {
    let (world, gateway) = (World::on_sqlite(), Server::start());
    let schema = object(&["number"], json!({ "number": { "type": "integer" } }));
    world.release(Spec::new("1.0.0", &schema).keys("key_header = \"webhook-id\"").effect(LOG_CALL));
    gateway.script([Act::LoseReply, Act::created()]);
    subscribe(&world, "consumer", &gateway);
    enqueue(&world, 1);
    for (call, verdict) in gateway.await_calls(2).iter().zip(["executed", "replayed"]) {
        let request = world.pay(&call.body).without("idempotency-key");
        request.gets("key-missing");
        request.header("webhook-id", call.header("webhook-id").unwrap()).gets(verdict);
    }
    assert_eq!(world.calls(), 1);
}

#[test]
fn subscriber_commands_name_what_is_wrong() {
    let (world, server) = (World::on_sqlite(), Server::closed());
    let secret = subscribe(&world, "books", &server);
    let add = |name: &str, url: &str| world.host.cli(&format!("subscriber add {name} --topic paid --url {url}"));
    add("books", &server.url).refusal(&["exists already"]);
    add("a/b", &server.url).refusal(&["a name is"]);
    add("mail", "nowhere").refusal(&["malformed"]);
    add("mail", &format!("http://name:word@{}", server.address)).refusal(&["credentials"]);
    for command in ["rotate", "remove", "redeliver"] {
        world.host.cli(&format!("subscriber {command} mail")).refusal(&["\"mail\""]);
    }
    let listed = world.host.cli("subscriber list --json").success();
    assert!(listed.contains("books") && !listed.contains(&secret));

    enqueue(&world, 3);
    await_deliveries(&world, "true", 3);
    world.host.cli("subscriber remove books").success();
    assert_eq!(world.database.count("canonhost.deliveries"), 0);
}
