//! The plugins in examples/plugins.

use super::workshop::Workshop;
use crate::support::{World, repository};

#[test]
fn imported_records_replay_through_the_example_plugins_after_a_restart() {
    let Some(workshop) = Workshop::with_tools_for("js").and_then(|_| Workshop::with_tools_for("python")) else {
        return;
    };
    let mut world = World::on_sqlite();
    workshop.restart(&mut world);
    for name in ["powertools", "json-stringify"] {
        let example = repository().join("examples/plugins").join(name);
        workshop.shell(&format!("canonhost plugin build '{}' --out {name}.wasm", example.display())).success();
        world.host.cli_with("plugin upload", &[&workshop.path(&format!("{name}.wasm"))]).success();
        for version in ["1.0.0", "1.1.0"] {
            let operation = example.join("releases").read_dir().unwrap().next().unwrap().unwrap().path();
            world.host.cli_with("release publish", &[&operation.join(version)]).success();
        }
        world.host.cli_with("record import --release 1.0.0", &[&example.join("records.jsonl")]).success();
    }
    for operation in ["charge", "refund"] {
        world.host.cli(&format!("release activate {operation} 1.1.0")).success();
    }
    let compiled = workshop.compiled_files();
    workshop.restart(&mut world);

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
    assert_eq!(workshop.compiled_files(), compiled, "the restart compiled a plugin again");
}
