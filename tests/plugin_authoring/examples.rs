//! The plugins in examples/plugins, built and published by the commands in their README.

use super::work_dir::{WorkDir, code_blocks};
use crate::support::{World, repository};

#[test]
fn imported_records_replay_through_the_example_plugins_after_a_restart() {
    let Some(work_dir) = WorkDir::with_tools_for("js").and_then(|_| WorkDir::with_tools_for("python")) else {
        return;
    };
    let mut world = World::on_sqlite();
    work_dir.restart(&mut world);
    let examples = repository().join("examples/plugins");
    let readme = std::fs::read_to_string(examples.join("README.md")).unwrap();
    let setup = format!("cp -r '{0}/powertools' '{0}/json-stringify' .", examples.display());
    work_dir.shell_for(&world, &format!("{setup}\n{}", code_blocks(&readme, "sh", ""))).success();
    let compiled = work_dir.compiled_files();
    work_dir.restart(&mut world);

    let token = world.host.token("shop");
    for (route, key, body, verdict) in [
        ("/charges", "pair", r#"{"b":2,"a":1}"#, "replayed"),
        ("/charges", "pair", r#"{"a":1,"b":3}"#, "key-reused"),
        ("/charges", "integer", r#"{"n":1}"#, "replayed"),
        ("/charges", "integer", r#"{"n":1.0}"#, "key-reused"),
        ("/charges", "float", r#"{"n":1.0}"#, "replayed"),
        ("/charges", "float", r#"{"n":1}"#, "key-reused"),
        ("/charges", "new", r#"{"n":1}"#, "executed"),
        ("/refunds", "first", r#"{ "reason": "caf\u00e9", "amount": 5.0 }"#, "replayed"),
        ("/refunds", "first", r#"{"reason":"café","amount":6}"#, "key-reused"),
        ("/refunds", "new", r#"{"amount":6}"#, "executed"),
    ] {
        world.pay(body).target(route).token(&token).key(key).gets(verdict);
    }
    assert_eq!(work_dir.compiled_files(), compiled, "the restart compiled a plugin again");
}
