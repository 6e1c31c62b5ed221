//! From an empty folder to a protected API, with `init` and `dev`.

use std::fs;
use std::path::Path;

use tempfile::TempDir;

use super::service::Service;
use super::setup::{ELEVEN, TEN, retry_while};
use crate::authoring::Dev;
use crate::support::{Printed, Request, canonhost};

fn run(folder: &Path, words: &str) -> Printed {
    Printed::by(canonhost().current_dir(folder).args(words.split_whitespace()))
}

/// A keyed mutation to the address that `dev` prints.
fn payment(dev: &mut Dev) -> Request {
    let line = dev.line("Point your client at ");
    let address = line.split("http://").nth(1).unwrap().split(' ').next().unwrap();
    Request::new("POST", &format!("http://{address}"), "/pay").token("alice.1").key("k").body(TEN)
}

#[test]
fn two_commands_protect_a_service_and_dev_follows_the_file() {
    let (folder, service) = (TempDir::new().unwrap(), Service::start());
    run(folder.path(), &format!("init shop --upstream {} --ask /me", service.url)).success();
    let file = folder.path().join("shop/api.toml");
    assert!(!folder.path().join("shop/releases").exists());
    let mut dev = Dev::start(folder.path(), "shop");
    let request = payment(&mut dev);
    request.gets("executed");
    request.token("alice.2").gets("replayed");

    drop(dev);
    let mut dev = Dev::start(folder.path(), "shop");
    let request = payment(&mut dev);
    request.gets("replayed");
    assert!(folder.path().join("shop/.canonhost/hash-keys").exists());

    let text = fs::read_to_string(&file).unwrap();
    fs::write(&file, "[service").unwrap();
    dev.line("still served");
    request.gets("replayed");
    fs::write(&file, format!("key_space = \"path\"\n{text}\n[errors.key-reused]\nstatus = 418\n")).unwrap();
    dev.line("dropped");
    retry_while(&request, "replayed");
    assert_eq!((request.body(ELEVEN).gets("key-reused").status, service.call_count()), (418, 2));
}

#[test]
fn init_never_guesses_how_callers_are_told_apart_and_overwrites_nothing() {
    let folder = TempDir::new().unwrap();
    let init = |words: &str| run(folder.path(), &format!("init {words}"));
    let written = |name: &str| -> toml::Table {
        run(folder.path(), &format!("release check {name}")).success();
        fs::read_to_string(folder.path().join(name).join("api.toml")).unwrap().parse().unwrap()
    };
    init("none --upstream http://127.0.0.1:8000").refusal(&["--ask", "--api-key-header"]);
    init("none --upstream http://127.0.0.1:8000 --ask /me --api-key-header X-Key").refusal(&["--ask"]);
    init("none --ask /me").refusal(&["--upstream"]);
    init("none --upstream http://127.0.0.1:8000/api --ask /me").refusal(&["path"]);
    init("none --upstream 127.0.0.1:8000 --ask /me").refusal(&["http"]);
    init("none --application --ask /me").refusal(&["--application"]);
    init("none --application --upstream http://127.0.0.1:8000 --ask /me").refusal(&["--application"]);
    assert!(!folder.path().join("none/api.toml").exists());

    init("inside --application").success();
    assert_eq!(written("inside")["service"]["application"].as_bool(), Some(true));
    run(folder.path(), "dev inside --listen 127.0.0.1:0 --admin-listen 127.0.0.1:0").refusal(&["PostgreSQL"]);

    init("keyed --upstream http://127.0.0.1:8000 --api-key-header X-Key").success();
    init("keyed --upstream http://127.0.0.1:8001 --ask /me").refusal(&[]);
    let caller = &written("keyed")["caller"];
    assert_eq!((caller["api_key"].as_bool(), caller["credentials"][0].as_str()), (Some(true), Some("X-Key")));
    init(r#"asked --upstream http://127.0.0.1:8000 --ask /me --ask-scope /user/"id\"#).success();
    assert_eq!(written("asked")["caller"]["scope"].as_str(), Some(r#"/user/"id\"#));
}
