//! What each answer of a provider does to the key: it frees it, settles it, or leaves it in doubt.

use rustix::process::Signal;
use serde_json::json;

use super::server::{Act, CREATED, Server};
use super::{DEDUPLICATES, PAYMENT, calling, front, record, retry_until_created, schema};
use crate::on_both_engines;
use crate::support::project::Spec;
use crate::support::{World, eventually};

on_both_engines!(
    call_that_was_not_executed_frees_its_key,
    call_in_doubt_stays_in_doubt_when_its_repeat_is_turned_away,
    late_answer_settles_its_own_try_unless_an_operator_has_resolved_it,
);

const OTHER_PAYMENT: &str = r#"{"amount":6}"#;

/// With no record and no pending call, there is nothing that a host could repeat.
#[track_caller]
fn assert_key_is_new(world: &World, key: &str) {
    for table in ["records", "calls"] {
        assert_eq!(world.database.count(&format!("canonhost.{table} where key = '{key}'")), 0, "{table} of {key}");
    }
    world.pay(OTHER_PAYMENT).key(key).gets("executed");
}

fn call_that_was_not_executed_frees_its_key(world: World) {
    let mut provider = Server::closed();
    front(&world, &provider, DEDUPLICATES);
    world.pay(PAYMENT).gets("unavailable");
    provider.open(None);
    assert_key_is_new(&world, "k");

    // The credentials that a 401 is about are the host's, and not the client's.
    provider.script([Act::status(401), Act::created()]);
    world.pay(PAYMENT).key("401").gets("unavailable");
    assert_key_is_new(&world, "401");

    for status in [403, 425, 429] {
        let (key, headers) = (status.to_string(), "content-type: text/plain\r\nretry-after: 7\r\n");
        provider.script([Act::Answer(status, headers.into(), "not now".into()), Act::created()]);
        let reply = world.pay(PAYMENT).key(&key).send();
        assert_eq!((reply.status, reply.text().as_str()), (status, "not now"));
        assert_eq!((reply.header("retry-after"), reply.header("idempotent-replayed")), (Some("7"), None));
        assert_key_is_new(&world, &key);
    }
    assert_eq!(provider.calls().iter().filter(|call| call.body == PAYMENT).count(), 4);
}

#[test]
fn release_names_the_statuses_that_free_a_key() {
    let (world, provider) = (World::on_sqlite(), Server::start());
    front(&world, &provider, "not_executed = [400, 404]");
    provider.script([Act::status(404), Act::created(), Act::status(403)]);
    assert_eq!(world.pay(PAYMENT).send().status, 404);
    assert_key_is_new(&world, "k");
    let forbidden = world.pay(PAYMENT).key("forbidden");
    assert_eq!([forbidden.gets("executed").status, forbidden.gets("replayed").status], [403; 2]);

    for status in [399, 408, 500] {
        let spec = calling(Spec::new("1.0.0", &schema()), &provider.url, &format!("not_executed = [{status}]"));
        world.publish(spec).refusal(&["not_executed"]);
    }
}

#[test]
fn refusal_of_a_first_try_is_the_outcome() {
    let (world, provider) = (World::on_sqlite(), Server::start());
    for (name, options) in [("plain", ""), ("deduplicated", DEDUPLICATES)] {
        front(&world, &provider, options);
        for status in [400, 402, 404, 409, 422] {
            provider.script([Act::status(status), Act::created()]);
            let request = world.pay(PAYMENT).key(&format!("{name}-{status}"));
            assert_eq!([request.gets("executed").status, request.gets("replayed").status], [status; 2]);
            assert_eq!(provider.take_calls().len(), 1);
        }
    }
}

fn call_in_doubt_stays_in_doubt_when_its_repeat_is_turned_away(world: World) {
    let provider = Server::start();
    front(&world, &provider, DEDUPLICATES);
    let by_header = ["transient-error: true", "Stripe-Should-Retry: true"].map(|line| Act::with_header(400, line));
    for (index, act) in [422, 409, 401, 403, 425, 429].map(Act::status).into_iter().chain(by_header).enumerate() {
        provider.script([Act::LoseReply, act]);
        let request = world.pay(PAYMENT).key(&index.to_string());
        request.gets("unavailable");
        request.gets("unavailable");
        assert!(provider.take_calls().len() >= 2);
        request.body(OTHER_PAYMENT).gets("key-reused");
        provider.script([Act::created()]);
        retry_until_created(&request);
    }

    provider.script([Act::LoseReply, Act::with_header(402, "Stripe-Should-Retry: false")]);
    let declined = world.pay(PAYMENT).key("declined");
    declined.gets("unavailable");
    assert_eq!([declined.send().status, declined.gets("replayed").status], [402; 2]);

    provider.script([Act::LoseReply]);
    world.pay(PAYMENT).gets("unavailable");
    drop(provider);
    for _ in 0..3 {
        world.pay(PAYMENT).gets("unavailable");
    }
    world.pay(OTHER_PAYMENT).gets("key-reused");
}

fn late_answer_settles_its_own_try_unless_an_operator_has_resolved_it(mut world: World) {
    let provider = Server::start();
    world.restart(&[("CANONHOST_EFFECT_TIMEOUT", "1s")]);
    front(&world, &provider, "");
    provider.script([Act::Hang]);
    let requests = ["waiting", "stated", "freed", "used-again"].map(|key| world.pay(PAYMENT).key(key));
    std::thread::scope(|scope| {
        for request in &requests {
            scope.spawn(|| request.gets("needs-reconciliation"));
        }
    });
    provider.await_calls(requests.len());
    let [waiting, stated, _, used_again] = &requests;
    for resolution in ["stated --status 202", "freed --never-executed", "used-again --never-executed"] {
        world.host.cli(&format!("record resolve --scope alice pay {resolution}")).success();
    }
    provider.script([Act::LoseReply, Act::created()]);
    used_again.gets("needs-reconciliation");

    provider.release();
    eventually("the late answer is stored", || (record(&world, "waiting")["state"] == "settled").then_some(()));
    assert_eq!(waiting.gets("replayed").text(), CREATED);
    assert_eq!(stated.gets("replayed").status, 202);
    let unresolved = world.host.cli("record reconciliations --json").json();
    let keys: Vec<_> = unresolved.as_array().unwrap().iter().map(|entry| &entry["record"]["key"]).collect();
    assert_eq!(keys, [&json!("used-again")]);
    used_again.gets("needs-reconciliation");
    assert_key_is_new(&world, "freed");
}

#[test]
fn shutdown_does_not_wait_for_a_late_answer() {
    let (mut world, provider) = (World::on_sqlite(), Server::start());
    world.restart(&[("CANONHOST_EFFECT_TIMEOUT", "300ms")]);
    front(&world, &provider, "");
    provider.script([Act::Hang]);
    world.pay(PAYMENT).gets("needs-reconciliation");
    world.host.signal(Signal::TERM);
    assert!(eventually("the host exits", || world.host.process.try_wait().unwrap()).success());
    assert_eq!(world.database.value("select state from canonhost.records"), "ambiguous");
}
