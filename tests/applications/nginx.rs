//! The nginx example, in front of a real host and a service that counts its calls.

use std::process::Command;

use super::Process;
use crate::providers::server::{Act, CREATED, Server};
use crate::support::{self, Request, World, free_port};

/// A file of the example, with this test's addresses in place of the example's.
fn with_addresses(name: &str, addresses: &[(&str, &str)]) -> String {
    let text = std::fs::read_to_string(support::repository().join("examples/nginx").join(name)).unwrap();
    addresses.iter().fold(text, |text, (written, actual)| text.replace(written, actual.trim_start_matches("http://")))
}

/// `hosts` stand for the example's two.
fn nginx(world: &World, hosts: [&str; 2], service: &Server) -> Option<Process> {
    let program = ["nginx", "/usr/sbin/nginx"].into_iter().find(|it| Command::new(it).arg("-v").output().is_ok());
    let (program, port) = (program.or_else(|| support::skip("install nginx"))?, free_port());
    let listen = format!("127.0.0.1:{port}");
    let addresses = [
        ("127.0.0.1:8000", listen.as_str()),
        ("127.0.0.1:8080", hosts[0]),
        ("127.0.0.1:8090", hosts[1]),
        ("127.0.0.1:9000", &service.url),
    ];
    for name in ["release.toml", "request.schema.json"] {
        let name = format!("releases/refund/1.0.0/{name}");
        world.file(&name, with_addresses(&format!("project/{name}"), &addresses));
    }
    world.host.cli_with("apply", &[&world.project.path()]).success();
    world.file("nginx.conf", with_addresses("nginx.conf", &addresses));
    let mut command = Command::new(program);
    command.args(["-e", "stderr", "-c", "nginx.conf", "-g", "daemon off; master_process off;", "-p"]);
    Some(Process::listening(command.arg(world.project.path()), port))
}

fn refund(world: &World, nginx: &Process) -> Request {
    Request::new("POST", &nginx.url, "/orders/a%20b/refunds").token(&world.token).key("k").body(r#"{"amount":5}"#)
}

#[test]
fn mutations_go_through_the_host_and_reads_do_not() {
    let (world, service) = (World::on_sqlite(), Server::start());
    let Some(nginx) = nginx(&world, [&world.host.url; 2], &service) else { return };
    let refund = refund(&world, &nginx);
    assert_eq!([refund.gets("executed").text(), refund.gets("replayed").text()], [CREATED; 2]);
    refund.without("idempotency-key").gets("key-missing");
    refund.target("/orders/1/refunds/").gets("route-unknown");

    let read = Request { method: "GET".into(), ..refund.header("x-customer", "bob") };
    assert_eq!([read.send().text(), read.send().text()], [CREATED; 2]);
    let calls = service.calls();
    assert!(calls.iter().all(|call| call.target == "/orders/a%20b/refunds"));
    let seen: Vec<_> = calls.iter().map(|call| (call.method.as_str(), call.header("x-customer"))).collect();
    assert_eq!(seen, [("POST", Some("alice")), ("GET", None), ("GET", None)]);
}

#[test]
fn retry_by_nginx_never_calls_the_service_twice() {
    let (world, service, dying_host) = (World::on_sqlite(), Server::start(), Server::start());
    dying_host.script([Act::Reset]);
    let Some(nginx) = nginx(&world, [&dying_host.url, &world.host.url], &service) else { return };
    let refund = refund(&world, &nginx);
    refund.gets("executed");
    assert_eq!((dying_host.calls().len(), service.calls().len()), (1, 1));

    service.script([Act::LoseReply]);
    refund.key("lost").gets("needs-reconciliation");
    refund.key("lost").gets("needs-reconciliation");
    assert_eq!(service.calls().len(), 2);
}
