//! Hosts that are killed before, during and after a call.

use rustix::process::Signal;

use super::server::{Act, Server};
use super::{DEDUPLICATES, PAYMENT, calling, front, retry_until_created, schema};
use crate::on_both_engines;
use crate::support::project::Spec;
use crate::support::{World, eventually};

on_both_engines!(
    call_that_a_host_died_before_sending_waits_for_an_operator,
    call_that_a_host_died_in_is_never_repeated,
    call_that_a_host_died_in_is_repeated_while_the_provider_remembers_it,
    answer_that_a_host_died_before_storing_is_never_asked_for_again,
);

/// Starts a first attempt that the provider holds, runs `last_moment`, and kills the host.
fn die_in_call(world: &mut World, provider: &Server, key: &str, last_moment: impl FnOnce(&World)) {
    provider.script([Act::Hang, Act::created()]);
    let (request, earlier_calls) = (world.pay(PAYMENT).key(key), provider.calls().len());
    let client = std::thread::spawn(move || request.try_send());
    provider.await_calls(earlier_calls + 1);
    last_moment(world);
    world.restart(&[("CANONHOST_DUPLICATE_WAIT", "50ms")]);
    assert!(client.join().unwrap().is_err());
}

fn end_leases(world: &World) {
    world.database.try_query("update canonhost.calls set due_at_ms = 0").unwrap();
}

fn await_no_calls(world: &World) {
    eventually("no call is pending", || (world.database.count("canonhost.calls") == 0).then_some(()));
}

fn call_that_a_host_died_before_sending_waits_for_an_operator(mut world: World) {
    // It never answers the TLS handshake, so the record commits and no request is written.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    world.release(calling(Spec::new("1.0.0", &schema()), &format!("https://{}", silent.local_addr().unwrap()), ""));
    let request = world.pay(PAYMENT);
    let client = std::thread::spawn(move || request.try_send());
    let _connection = silent.accept().unwrap();
    world.restart(&[]);
    assert!(client.join().unwrap().is_err());

    let provider = Server::start();
    front(&world, &provider, "");
    end_leases(&world);
    world.pay(PAYMENT).gets("needs-reconciliation");
    world.host.cli("record resolve --scope alice pay k --never-executed").success();
    world.pay(PAYMENT).gets("executed");
    assert_eq!(provider.calls().len(), 1);
}

fn call_that_a_host_died_in_is_never_repeated(mut world: World) {
    let provider = Server::start();
    front(&world, &provider, "");
    die_in_call(&mut world, &provider, "k", |_| {});
    world.pay(PAYMENT).gets("in-progress");
    end_leases(&world);
    world.pay(PAYMENT).gets("needs-reconciliation");
    assert_eq!(provider.calls().len(), 1);
}

fn call_that_a_host_died_in_is_repeated_while_the_provider_remembers_it(mut world: World) {
    let provider = Server::start();
    front(&world, &provider, DEDUPLICATES);
    die_in_call(&mut world, &provider, "recent", |_| {});
    end_leases(&world);
    await_no_calls(&world);
    retry_until_created(&world.pay(PAYMENT).key("recent"));
    let calls = provider.take_calls();
    assert_eq!(calls.len(), 2);
    assert_eq!(calls[0].headers, calls[1].headers);

    die_in_call(&mut world, &provider, "forgotten", |_| {});
    world.database.try_query("update canonhost.calls set doubtful_since_ms = doubtful_since_ms - 86400000").unwrap();
    end_leases(&world);
    world.pay(PAYMENT).key("forgotten").gets("needs-reconciliation");
    assert_eq!(provider.calls().len(), 1);
}

fn answer_that_a_host_died_before_storing_is_never_asked_for_again(mut world: World) {
    let provider = Server::start();
    front(&world, &provider, "");
    die_in_call(&mut world, &provider, "k", |world| {
        let pid = rustix::process::Pid::from_child(&world.host.process);
        world.host.signal(Signal::STOP);
        rustix::process::waitpid(Some(pid), rustix::process::WaitOptions::UNTRACED).unwrap();
        provider.release();
    });
    end_leases(&world);
    await_no_calls(&world);
    world.pay(PAYMENT).gets("needs-reconciliation");
    assert_eq!(provider.calls().len(), 1);
}
