//! Headless Chromium works the console of a real host. The tasks are in the scripts beside this file; afterwards,
//! the host's clients must get what the operator decided.

mod downstream;
mod scene;

use std::path::{Path, PathBuf};
use std::process::Command;

use self::scene::Scene;
use crate::support::{Printed, eventually, repository, skip};

const PLAYWRIGHT: &str = "playwright-core@1.66.1";

fn on_path(names: &[&str]) -> Option<PathBuf> {
    let folders: Vec<_> = std::env::split_paths(&std::env::var_os("PATH")?).collect();
    names.iter().flat_map(|name| folders.iter().map(move |folder| folder.join(name))).find(|path| path.is_file())
}

/// The command that runs the tasks, unless the test has been reported as skipped.
fn driver() -> Option<Command> {
    let chromium = on_path(&["chromium", "chromium-browser", "google-chrome"]).or_else(|| skip("install Chromium"))?;
    let npm = on_path(&["npm"]).or_else(|| skip("install Node.js and npm"))?;
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let packages = scratch.join(PLAYWRIGHT);
    if !packages.join("node_modules/.package-lock.json").exists() {
        Printed::by(Command::new(npm).args(["install", "--no-audit", PLAYWRIGHT, "--prefix"]).arg(&packages)).success();
    }
    let mut node = Command::new("node");
    node.args(["--test-reporter=spec"]).arg(repository().join("tests/console/tasks.mjs"));
    node.env("NODE_PATH", packages.join("node_modules")).env("CHROMIUM", chromium);
    node.env("SCREENSHOTS", scratch.join("console-screenshots"));
    Some(node)
}

#[test]
fn an_operator_does_every_task_in_a_browser() {
    let Some(mut driver) = driver() else { return };
    let scene = Scene::new();
    let calls_before = scene.world.calls();
    println!("{}", Printed::by(driver.env("SCENE", scene.describe().to_string())).success());

    scene.imported("pinned").gets("replayed");
    scene.imported("same").gets("replayed");
    scene.imported("different").gets("key-reused");
    scene.imported("untouched").gets("needs-reconciliation");
    assert_eq!(scene.world.calls(), calls_before, "explaining and resolving execute nothing");

    let stated = scene.charge("took-effect").gets("replayed");
    assert_eq!((stated.status, stated.header("location")), (201, Some("/charges/1")));
    assert_eq!(stated.text(), r#"{"id":9007199254740993}"#);
    scene.charge("cancelled").gets("needs-reconciliation");
    assert_eq!(scene.charge("tried-twice").body(downstream::FAILING_BODY).gets("replayed").status, 202);
    assert_eq!(scene.downstream.accepted("/charge"), 0);
    scene.charge("never-executed").gets("executed");
    assert_eq!(scene.downstream.accepted("/charge"), 1);

    let is_delivered = || (scene.downstream.accepted("/hook") == scene::DEAD_LETTERS).then_some(());
    eventually("each dead letter is delivered", is_delivered);
}
