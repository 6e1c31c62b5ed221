//! Deliveries that fail.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use super::{await_deliveries, await_drained, enqueue, ids, subscribe};
use crate::on_both_engines;
use crate::providers::server::{Act, Server};
use crate::support::World;

on_both_engines!(
    delay_heeds_retry_after_and_otherwise_grows_with_jitter,
    dead_letter_is_redelivered_under_its_old_id,
    delivery_that_a_host_died_in_is_repeated,
);

/// Makes the deliveries due as their eleventh try, and gives the distinct delays that this answer earns them.
fn delays_s(world: &World, subscriber: &Server, answer: Act, count: usize) -> BTreeSet<i64> {
    subscriber.script([answer]);
    let now_s = Timestamp::now().as_second();
    world.database.try_query("update canonhost.deliveries set due_at_ms = 0, tries = 10, last_error = null").unwrap();
    await_deliveries(world, "last_error is not null", count);
    let due = world.database.try_query("select due_at_ms / 1000 from canonhost.deliveries").unwrap();
    due.iter().map(|row| row[0].parse::<i64>().unwrap() - now_s).collect()
}

fn delay_heeds_retry_after_and_otherwise_grows_with_jitter(world: World) {
    /// The longest that the harness waits for a delivery.
    const SLACK_S: i64 = 120;
    let subscriber = Server::start();
    subscriber.script([Act::with_header(429, "retry-after: 7200")]);
    subscribe(&world, "books", &subscriber);
    enqueue(&world, 20);
    await_deliveries(&world, "last_error like '%429%'", 20);

    let date = jiff::fmt::rfc2822::DateTimePrinter::new();
    let date = date.timestamp_to_rfc9110_string(&(Timestamp::now() + SignedDuration::from_secs(7200))).unwrap();
    for value in [date.as_str(), "7200"] {
        let delays = delays_s(&world, &subscriber, Act::with_header(503, &format!("retry-after: {value}")), 20);
        assert!(delays.iter().all(|delay| (delay - 7200).abs() < SLACK_S), "{value}: {delays:?}");
    }
    let delays = delays_s(&world, &subscriber, Act::status(500), 20);
    assert!(delays.iter().all(|delay| (512..1536 + SLACK_S).contains(delay)), "{delays:?}");
    assert!(delays.len() > 10, "{delays:?}");
    assert_eq!((subscriber.calls().len(), ids(&subscriber.calls()).len()), (80, 20));
}

fn dead_letter_is_redelivered_under_its_old_id(mut world: World) {
    world.restart(&[("CANONHOST_WEBHOOK_TRIES", "2")]);
    let subscriber = Server::start();
    subscriber.script([Act::Reset, Act::status(500), Act::status(410), Act::created()]);
    subscribe(&world, "books", &subscriber);
    for dead in [1, 2] {
        enqueue(&world, 1);
        await_deliveries(&world, "due_at_ms is null", dead);
    }
    let letters = world.host.cli("subscriber dead-letters --json").json();
    assert_eq!([&letters[0]["tries"], &letters[1]["tries"]], [2, 1], "410 ends the tries at once");
    assert!(letters[0]["last_error"].as_str().unwrap().contains("500"));
    let (failed, first) = (subscriber.take_calls(), letters[0]["message_id"].as_str().unwrap());
    assert_eq!(failed.len(), 3);

    world.host.cli(&format!("subscriber redeliver books {first}")).success();
    await_deliveries(&world, "true", 1);
    assert_eq!(ids(&subscriber.calls()), [first].into());
    world.host.cli("subscriber redeliver books").success();
    await_drained(&world);
    assert_eq!(ids(&subscriber.calls()), ids(&failed));
}

fn delivery_that_a_host_died_in_is_repeated(mut world: World) {
    let subscriber = Server::start();
    subscriber.script([Act::Hang, Act::created()]);
    subscribe(&world, "books", &subscriber);
    enqueue(&world, 1);
    subscriber.await_calls(1);
    world.restart(&[]);
    world.database.try_query("update canonhost.deliveries set due_at_ms = 0").unwrap();
    await_drained(&world);
    let calls = subscriber.calls();
    assert_eq!((calls.len(), ids(&calls).len()), (2, 1));
}
