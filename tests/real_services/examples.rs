//! The examples that stand in front of a service.

use crate::plugin_authoring::work_dir::{WorkDir, code_blocks};
use crate::providers::server::{CREATED, Server};
use crate::support::{World, free_port, repository};

#[test]
fn the_commands_of_the_gateway_example_print_what_its_readme_shows() {
    let Some(work_dir) = WorkDir::with_tools_for("python") else { return };
    let Some(()) = crate::applications::install::has_program("curl") else { return };
    let example = repository().join("examples/gateway");
    let (service, gateway) = (free_port().to_string(), free_port().to_string());
    let with_ports = |name: &str| {
        let text = std::fs::read_to_string(example.join(name)).unwrap();
        text.replace("8000", "{service}").replace("8080", &gateway).replace("{service}", &service)
    };
    std::fs::create_dir(work_dir.path("payments")).unwrap();
    std::fs::write(work_dir.path("payments/api.toml"), with_ports("payments/api.toml")).unwrap();
    std::fs::copy(example.join("service.py"), work_dir.path("service.py")).unwrap();

    let readme = with_ports("README.md");
    let script = format!("export CANONHOST_LISTEN=127.0.0.1:{gateway}\n{}", code_blocks(&readme, "sh", ""));
    assert_eq!(work_dir.shell(&script).success(), code_blocks(&readme, "text", ""));
}

#[test]
fn the_provider_example_calls_its_service_once() {
    let (world, service) = (World::on_sqlite(), Server::start());
    for name in ["release.toml", "request.schema.json"] {
        let name = format!("releases/refund/1.0.0/{name}");
        let text = std::fs::read_to_string(repository().join("examples/provider").join(&name)).unwrap();
        world.file(&name, text.replace("http://127.0.0.1:9000", &service.url));
    }
    world.host.cli_with("apply", &[&world.project.path()]).success();

    let refund = world.pay(r#"{"amount":5}"#).target("/orders/a%20b/refunds");
    assert_eq!([refund.gets("executed").text(), refund.gets("replayed").text()], [CREATED; 2]);
    let calls = service.calls();
    let seen: Vec<_> = calls.iter().map(|call| (call.target.as_str(), call.header("x-customer"))).collect();
    assert_eq!(seen, [("/orders/a%20b/refunds", Some("alice"))]);
}
