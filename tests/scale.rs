//! A large catalog, many tokens and many clients.

use std::net::TcpStream;
use std::process::Command;

use serde_json::json;

use crate::on_both_engines;
use crate::requests::{TEN, first};
use crate::support::project::{Spec, object};
use crate::support::{Engine, Host, Reply, World, canonhost, eventually};

on_both_engines!(a_revocation_makes_hosts_forget_only_that_token, releases_are_written_and_read_in_bulk);

fn a_revocation_makes_hosts_forget_only_that_token(world: World) {
    world.release(first());
    let (revoked, other) = (world.host.token("bob"), Host::start(&world.database));
    let requests = [&world.host, &other].map(|host| world.pay(TEN).via(host));
    for (request, verdict) in requests.iter().zip(["executed", "replayed"]) {
        request.gets(verdict);
        request.token(&revoked).gets(verdict);
    }
    // A host that looked this token up again would find it in another scope.
    world.database.try_query("update canonhost.tokens set name = 'carol' where name = 'alice'").unwrap();
    world.host.cli(&format!("token revoke {revoked}")).success();
    for request in requests {
        request.token(&revoked).gets("unauthenticated");
        request.gets("replayed");
    }
}

fn releases_are_written_and_read_in_bulk(mut world: World) {
    // Publishing these takes more queries than are sent at once.
    let spec = |index: usize| {
        Spec::new("1.0.0", &object(&[], json!({ format!("field{index}"): {} }))).operation(&format!("pay{index:03}"))
    };
    (1..140).for_each(|index| _ = spec(index).write(world.project.path()));
    world.release(spec(0));
    world.restart(&[]);
    for index in [0, 77, 139] {
        world.pay(json!({ format!("field{index}"): 1 })).target(&format!("/pay{index:03}")).gets("executed");
    }
    let releases = world.host.cli("release list --json").json();
    let used = releases.as_array().unwrap().iter().filter(|release| release["records"] == 1);
    assert_eq!(Vec::from_iter(used.map(|release| &release["operation"])), ["pay000", "pay077", "pay139"]);
}

#[test]
fn an_evicted_schema_is_compiled_again() {
    let world = World::on_sqlite();
    let schema = json!({ "required": ["amount"], "properties": { "amount": {} }, "$comment": "x".repeat(3 << 20) });
    let operations = ["one", "two", "three"];
    operations.iter().for_each(|name| _ = Spec::new("1.0.0", &schema).operation(name).write(world.project.path()));
    world.host.cli_with("apply", &[&world.project.path()]).success();
    let requests = operations.map(|name| world.pay(TEN).target(&format!("/{name}")));
    requests.iter().for_each(|request| _ = request.gets("executed"));
    eventually("schemas are evicted", || world.host.log().contains("evicted").then_some(()));
    for request in requests {
        request.body(r#"{ "amount": 1e1 }"#).gets("replayed");
        request.body("{}").key("other").gets("request-invalid");
    }
}

#[test]
fn idle_clients_leave_the_host_its_own_files() {
    let Some(mut world) = World::new(Engine::Postgres) else { return };
    world.release(first());
    let (binary, mut shell) = (canonhost(), Command::new("sh"));
    shell.args(["-c", r#"ulimit -n 300; exec "$0" serve --workers 2"#]).arg(binary.get_program());
    shell.envs(binary.get_envs().filter_map(|(name, value)| Some((name, value?))));
    world.host = Host::launch(shell.env("CANONHOST_DATABASE_URL", &world.database.url), &[]);

    let address = world.host.url.trim_start_matches("http://");
    let mut early = world.pay(TEN).send_unfinished();
    let idle: Vec<_> = (0..400).map(|_| TcpStream::connect(address).unwrap()).collect();
    // Both of these need a new connection: the first to the host, and the second to the database.
    world.host.cli("token list").success();
    std::io::Write::write_all(&mut early, &TEN.as_bytes()[TEN.len() - 1..]).unwrap();
    assert_eq!(Reply::read(early).verdict(), "executed");
    drop(idle);
    world.pay(TEN).gets("replayed");
    assert!(!world.host.log().contains("Too many open files"));
}
