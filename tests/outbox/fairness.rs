//! No call and no subscriber holds up another, and the work does not grow with the number of subscribers.

use rustix::process::Signal;

use super::{await_deliveries, await_drained, enqueue, ids, subscribe};
use crate::on_both_engines;
use crate::providers::server::{Act, Server};
use crate::support::cluster::Cluster;
use crate::support::{Engine, World, eventually};

on_both_engines!(hanging_call_holds_up_no_other, large_payloads_are_taken_a_few_at_a_time);

fn hanging_call_holds_up_no_other(mut world: World) {
    let subscriber = Server::start();
    subscriber.script([Act::Hang, Act::created()]);
    subscribe(&world, "books", &subscriber);
    enqueue(&world, 10);
    await_deliveries(&world, "true", 1);
    assert_eq!(world.database.count("canonhost.deliveries where last_error is null"), 1, "it has not timed out");

    // A shutdown waits for the call, and stores its result.
    world.host.signal(Signal::TERM);
    subscriber.release();
    assert!(world.host.process.wait().unwrap().success());
    assert_eq!((world.database.count("canonhost.deliveries"), subscriber.calls().len()), (0, 10));
}

fn large_payloads_are_taken_a_few_at_a_time(world: World) {
    let subscriber = Server::start();
    subscriber.script([Act::Hang]);
    let text = world.database.either("json_quote(hex(zeroblob(524288)))", "to_jsonb(repeat('0', 1048576))");
    world.database.script(&format!(
        "with recursive numbers (n) as (select 1 union all select n + 1 from numbers where n < 36)
         insert into canonhost_outbox (topic, payload) select 'paid', {text} from numbers"
    ));
    subscribe(&world, "books", &subscriber);
    await_deliveries(&world, "tries = 1", 32);
    subscriber.await_calls(32);
    // The deliveries that one transaction takes have the same lease.
    let leases = "select count(*) from canonhost.deliveries where tries = 1 group by due_at_ms";
    assert_eq!(world.database.try_query(leases).unwrap(), [["4"]; 8]);
    subscriber.release();
    await_drained(&world);
}

#[test]
fn text_that_is_not_utf8_stops_no_delivery() {
    let (world, subscriber) = (World::on_sqlite(), Server::start());
    world.database.script("insert into canonhost_outbox (topic, payload) values ('paid', cast(x'22ff22' as text))");
    enqueue(&world, 1);
    subscribe(&world, "books", &subscriber);
    await_drained(&world);
    assert_eq!(subscriber.calls().len(), 2);
}

#[test]
fn subscriber_that_is_being_removed_holds_up_no_other_and_loses_nothing_if_it_stays() {
    let Some(world) = World::new(Engine::Postgres) else { return };
    let (leaving, other) = (Server::start(), Server::start());
    leaving.script([Act::Hang, Act::created()]);
    subscribe(&world, "leaving", &leaving);
    enqueue(&world, 1);
    leaving.await_calls(1);
    subscribe(&world, "staying", &other);
    world.host.cli(&format!("subscriber add other --topic sent --url {}", other.url)).success();

    let removal = "begin; delete from canonhost.subscribers where name = 'leaving'; delete from canonhost.deliveries";
    let removal = world.database.hold(removal);
    leaving.release();
    world.database.script("insert into canonhost_outbox (topic, payload) values ('paid', '1'), ('sent', '2')");
    assert_eq!(other.await_calls(1)[0].body, "2");
    assert_eq!(world.database.count("canonhost_outbox"), 1);

    drop(removal);
    assert_eq!(other.await_calls(2)[1].body, "1");
    eventually("it has both messages", || (ids(&leaving.calls()).len() == 2).then_some(()));
}

#[test]
fn idle_subscribers_and_failed_calls_cost_no_statements_of_their_own() {
    let Some(cluster) = Cluster::private(&["log_statement = 'all'"]) else { return };
    let (world, refusing) = (World::on(cluster.database_as("postgres"), &[]), Server::closed());
    world.database.script(
        "insert into canonhost.subscribers (name, topic, url, secret)
         select 'quiet' || n, 'quiet' || n, '', '' from generate_series(1, 20) n;
         create table statements (transaction bigint);
         create function note() returns trigger language plpgsql as $$ begin
           insert into public.statements values (txid_current()); return null;
         end $$;
         create trigger note after update or delete on canonhost.deliveries execute function note();",
    );
    subscribe(&world, "books", &refusing);
    enqueue(&world, 100);
    await_deliveries(&world, "last_error is not null", 100);
    let most = world.database.value("select count(*) from statements group by transaction order by 1 desc limit 1");
    assert!(most.parse::<usize>().unwrap() <= 2, "one takes deliveries and one postpones them, but {most} ran");

    let log = std::fs::read_to_string(cluster.folder.join("log")).unwrap();
    let parameters: Vec<_> = log.lines().filter(|line| line.to_lowercase().contains("parameters: $1")).collect();
    assert!(parameters.iter().any(|line| line.contains("books")));
    assert_eq!(parameters.iter().find(|line| line.contains("quiet")), None);
}
