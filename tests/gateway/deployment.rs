//! A gateway behind a load balancer.

use rustix::process::Signal;

use super::service::{Service, answer};
use super::setup::*;
use crate::support::eventually;

#[test]
fn host_fails_readiness_serves_on_for_the_drain_time_and_settles_its_calls() {
    let mut gateway = Gateway::on(sqlite(), USUAL, &[("CANONHOST_DRAIN_TIME", "3s")]);
    let readiness = gateway.host.admin("GET", "/readyz");
    assert_eq!(readiness.send().status, 200);
    let (client, mut service) = gateway.hold(&gateway.post("under-way"));
    gateway.host.signal(Signal::TERM);
    eventually("readiness fails", || (readiness.send().status == 503).then_some(()));
    gateway.get("/").gets("executed");
    gateway.post("draining").gets("executed");

    eventually("the host takes no more requests", || gateway.post("draining").try_send().err());
    service.write(answer(201, "", "just in time"));
    client.gets("executed");
    assert!(gateway.world.host.process.wait().unwrap().success());
    gateway.world.host = gateway.another_host(&[]);
    assert_eq!(gateway.post("under-way").gets("replayed").text(), "just in time");
}

#[test]
fn upstream_and_keep_alive_are_settings_of_each_host() {
    let nearby = Service::start();
    let gateway = Gateway::on(sqlite(), USUAL, &[("CANONHOST_UPSTREAM", &nearby.url), ("CANONHOST_KEEP_ALIVE", "2s")]);
    gateway.post("k").gets("executed");
    let mut client = gateway.send_raw("");
    for _ in 0..2 {
        client.write("GET / HTTP/1.1\r\nhost: h\r\n\r\n");
        client.read_through("}");
    }
    assert_eq!(client.read_until_closed(), "");
    assert_eq!((nearby.call_count(), nearby.lookups().len()), (3, 1));
    assert_eq!((gateway.service.call_count(), gateway.service.lookups().len()), (0, 0));
}
