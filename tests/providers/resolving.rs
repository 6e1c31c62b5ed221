//! An operator's resolution applies only to the try that the operator looked at.

use serde_json::json;

use super::server::{Act, Server};
use super::{PAYMENT, front, record};
use crate::on_both_engines;
use crate::support::World;

on_both_engines!(resolution_of_one_try_never_applies_to_a_later_one);

fn resolution_of_one_try_never_applies_to_a_later_one(world: World) {
    let provider = Server::start();
    front(&world, &provider, "");
    provider.script([Act::LoseReply]);
    let resolve = |options: &str| world.host.cli(&format!("record resolve --scope alice pay k {options}"));
    let make_ambiguous_call = || {
        world.pay(PAYMENT).gets("needs-reconciliation");
        record(&world, "k")["try_id"].as_str().expect("a record names its try").to_owned()
    };

    let first = make_ambiguous_call();
    resolve("--never-executed").success();
    let second = make_ambiguous_call();
    assert_ne!(first, second);
    assert_eq!(world.host.cli("record reconciliations --json").json()[0]["try_id"], second);
    for command in ["record show --scope alice pay k", "record reconciliations"] {
        assert!(world.host.cli(command).success().contains(&second), "{command}");
    }

    for resolution in ["--never-executed", "--status 200"] {
        resolve(&format!("{resolution} --try {first}")).refusal(&[]);
        resolve(resolution).refusal(&["--try"]);
    }
    let resolve_over_http = |try_id: &str| {
        let record = json!({ "scope": "alice", "operation": "pay", "key": "k" });
        let command = json!({ "record": record, "resolution": "never-executed", "try_id": try_id });
        world.host.admin("POST", "/records/resolve").body(command).send().status
    };
    assert_eq!(resolve_over_http(&first), 422);
    assert_eq!((make_ambiguous_call(), provider.calls().len()), (second.clone(), 2));

    assert_eq!(resolve_over_http(&second), 200);
    resolve(&format!("--status 200 --try {}", make_ambiguous_call())).success();
    assert_eq!((world.pay(PAYMENT).gets("replayed").status, provider.calls().len()), (200, 3));
}
