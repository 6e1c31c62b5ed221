//! A container with a read-only root may have no temporary folder.

use serde_json::json;
use tempfile::TempDir;

use crate::requests::{TEN, first};
use crate::support::{Database, Engine, Printed, World, canonhost};

#[test]
fn a_host_without_a_temporary_folder_compiles_plugins_and_says_why_it_cannot_import() {
    let folder = TempDir::new().unwrap();
    let [missing, empty_cache] = ["missing", "cache"].map(|name| folder.path().join(name).display().to_string());
    let environment = [("TMPDIR", missing.as_str()), ("CANONHOST_CACHE_DIR", &empty_cache)];
    let world = World::on(Database::new(Engine::Sqlite).unwrap(), &environment);
    world.release(first());
    world.pay(TEN).gets("executed");

    let row = json!({ "scope": "alice", "operation": "pay", "key": "imported", "status": 200, "body": null });
    world.host.cli_with("record import", &[&world.file("rows", row.to_string())]).refusal(&["temporary folder"]);
}

#[test]
fn checking_a_release_needs_no_temporary_folder() {
    let project = TempDir::new().unwrap();
    first().write(project.path());
    let mut check = canonhost();
    check.args(["release", "check"]).arg(project.path()).env("TMPDIR", project.path().join("missing"));
    assert!(Printed::by(&mut check).success().contains("pay 1.0.0 passes"));
}
