//! Providers that fail.

use super::server::{Act, CREATED, Server};
use super::{DEDUPLICATES, PAYMENT, front, retry_until_created};
use crate::on_both_engines;
use crate::support::{Host, World, eventually};

on_both_engines!(
    ambiguous_call_is_never_repeated,
    ambiguous_call_is_repeated_under_one_key_if_the_provider_deduplicates,
    operator_settles_an_ambiguous_call,
    duplicates_on_two_hosts_make_one_call,
);

fn ambiguous_acts() -> [Act; 6] {
    [Act::Reset, Act::LoseReply, Act::BreakOff, Act::status(408), Act::status(500), Act::status(503)]
}

fn ambiguous_call_is_never_repeated(world: World) {
    let provider = Server::start();
    front(&world, &provider, "");
    for (index, act) in ambiguous_acts().into_iter().enumerate() {
        provider.script([act.clone(), Act::created()]);
        let request = world.pay(PAYMENT).key(&index.to_string());
        request.gets("needs-reconciliation");
        request.gets("needs-reconciliation");
        request.body(r#"{"amount":6}"#).gets("key-reused");
        assert_eq!(provider.take_calls().len(), 1, "{act:?}");
    }
    assert_eq!(world.database.count("canonhost.calls"), 0);
    assert_eq!(world.database.count("canonhost.records where expires_at_ms is null"), 6, "none may be swept");
    assert_eq!(world.host.cli("record reconciliations --json").json().as_array().unwrap().len(), 6);
}

fn ambiguous_call_is_repeated_under_one_key_if_the_provider_deduplicates(world: World) {
    let provider = Server::start();
    front(&world, &provider, DEDUPLICATES);
    for (index, act) in ambiguous_acts().into_iter().enumerate() {
        provider.script([act.clone(), Act::created()]);
        let request = world.pay(PAYMENT).key(&index.to_string());
        request.gets("unavailable");
        retry_until_created(&request);
        let calls = provider.take_calls();
        assert_eq!(calls.len(), 2, "{act:?}");
        assert_eq!((&calls[0].headers, &calls[0].body), (&calls[1].headers, &calls[1].body));
    }
    assert_eq!(world.database.count("canonhost.calls"), 0);
}

fn operator_settles_an_ambiguous_call(world: World) {
    let provider = Server::start();
    front(&world, &provider, "");
    provider.script([Act::LoseReply, Act::LoseReply, Act::created()]);
    let [executed, lost] = ["executed", "lost"].map(|key| world.pay(PAYMENT).key(key));
    executed.gets("needs-reconciliation");
    lost.gets("needs-reconciliation");

    let body = world.file("found.json", r#"{"id":1}"#);
    world.host.cli_with("record resolve --scope alice pay executed --status 200 --body", &[&body]).success();
    let replay = executed.gets("replayed");
    assert_eq!((replay.status, replay.text().as_str()), (200, r#"{"id":1}"#));
    world.host.cli("record resolve --scope alice pay executed --never-executed").refusal(&["settled"]);
    assert_eq!(provider.calls().len(), 2);

    world.host.cli("record resolve --scope alice pay lost --never-executed").success();
    lost.gets("executed");
    lost.gets("replayed");
    assert_eq!(provider.calls().len(), 3);
    assert_eq!(world.database.count("canonhost.doubts"), 0);
    assert_eq!(world.database.count("canonhost.audit where action = 'resolve'"), 2);
}

fn duplicates_on_two_hosts_make_one_call(world: World) {
    let provider = Server::start();
    front(&world, &provider, DEDUPLICATES);
    provider.script([Act::Hang]);
    let other = Host::start_with(&world.database, &[("CANONHOST_DUPLICATE_WAIT", "50ms")]);
    let request = world.pay(PAYMENT);
    std::thread::scope(|scope| {
        let first = scope.spawn(|| request.gets("executed"));
        provider.await_calls(1);
        request.via(&other).gets("in-progress");
        provider.release();
        first.join().unwrap();
    });
    assert_eq!(request.via(&other).gets("replayed").text(), CREATED);
    assert_eq!(provider.calls().len(), 1);
}

#[test]
fn provider_that_hangs_is_called_again_only_if_it_deduplicates() {
    let (mut world, provider) = (World::on_sqlite(), Server::start());
    world.restart(&[("CANONHOST_EFFECT_TIMEOUT", "1s")]);
    provider.script([Act::Hang]);
    front(&world, &provider, "");
    world.pay(PAYMENT).gets("needs-reconciliation");
    world.pay(PAYMENT).gets("needs-reconciliation");
    assert_eq!(provider.await_calls(1).len(), 1);

    front(&world, &provider, DEDUPLICATES);
    let request = world.pay(PAYMENT).key("later");
    provider.script([Act::Hang, Act::created()]);
    request.gets("unavailable");
    retry_until_created(&request);
    world.pay(PAYMENT).gets("needs-reconciliation");
    let calls = provider.calls();
    assert!(calls.len() >= 3);
    assert!(calls[2..].iter().all(|call| call.header("idempotency-key") == calls[1].header("idempotency-key")));
}

#[test]
fn answer_over_the_limit_waits_for_an_operator() {
    let (world, provider) = (World::on_sqlite(), Server::start());
    provider.script([Act::json(201, format!("\"{}\"", "x".repeat(1 << 20)))]);
    for (key, options) in [("plain", ""), ("deduplicated", DEDUPLICATES)] {
        front(&world, &provider, options);
        world.pay(PAYMENT).key(key).gets("needs-reconciliation");
        world.pay(PAYMENT).key(key).gets("needs-reconciliation");
        assert_eq!(provider.take_calls().len(), 1);
    }
    assert!(world.host.cli("record reconciliations").success().contains("more than 1048576 bytes"));
}

#[test]
fn host_repeats_a_call_in_doubt_by_itself_and_heeds_retry_after() {
    let (world, provider) = (World::on_sqlite(), Server::start());
    front(&world, &provider, DEDUPLICATES);
    provider.script([Act::LoseReply, Act::with_header(429, "retry-after: 3600"), Act::created()]);
    let in_an_hour_ms = jiff::Timestamp::now().as_millisecond() + 3_599_000;
    world.pay(PAYMENT).gets("unavailable");
    let postponed = format!("canonhost.calls where due_at_ms >= {in_an_hour_ms}");
    eventually("the call is postponed", || (world.database.count(&postponed) == 1).then_some(()));

    world.database.try_query("update canonhost.calls set due_at_ms = 0").unwrap();
    eventually("the call settles", || (world.database.count("canonhost.calls") == 0).then_some(()));
    world.pay(PAYMENT).gets("replayed");
    assert_eq!(provider.calls().len(), 3);
}
