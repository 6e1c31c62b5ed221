//! On SQLite, a redacted outcome is gone from the files too.

use serde_json::json;

use crate::requests::first;
use crate::support::World;

/// Outcomes repeat their marker, so that any part of one that is left behind is found.
const ERASED_ALONE: &str = "<erased-alone>";
const ERASED_WITH_SCOPE: &str = "<erased-with-scope>";
const KEPT: &str = "<kept-for-another>";

fn echoing_world() -> World {
    let world = World::on_sqlite();
    world.release(first().effect("select 201 as status, $1 -> '$.body.note' as body"));
    world
}

/// As a table grows, SQLite moves rows between pages and leaves copies behind. Large rows spill onto pages of their own.
#[test]
fn no_copy_of_a_redacted_outcome_stays_among_thousands_of_records() {
    const REPEATS: [usize; 7] = [1, 3, 8, 20, 45, 110, 400];
    let world = echoing_world();
    let is_erased_alone = |index: usize| index % 300 == 10;
    // The keys come in no order, so that pages split in the middle.
    let key = |index: usize| format!("k{}", index * 7919 % 10_007);
    let row = |index: usize| {
        let (scope, marker) = match index % 3 {
            _ if is_erased_alone(index) => ("alice", ERASED_ALONE),
            0 => ("bob", KEPT),
            _ => ("alice", ERASED_WITH_SCOPE),
        };
        let body = [marker.repeat(REPEATS[index % REPEATS.len()])];
        json!({ "scope": scope, "operation": "pay", "key": key(index), "status": 200, "body": body }).to_string()
    };
    let rows: Vec<_> = (0..3000).map(row).collect();
    world.host.cli_with("record import", &[&world.file("rows", rows.join("\n"))]).success();
    world.pay(json!({ "amount": 1, "note": ERASED_ALONE.repeat(50) })).gets("executed");
    let found = || [ERASED_ALONE, ERASED_WITH_SCOPE, KEPT].map(|marker| world.database.files_contain(marker));
    assert_eq!(found(), [true; 3]);

    for key in (0..rows.len()).filter(|index| is_erased_alone(*index)).map(key).chain(["k".into()]) {
        world.host.cli(&format!("record redact --scope alice pay {key}")).success();
    }
    assert_eq!(found(), [false, true, true]);
    world.host.cli("record redact --scope alice").success();
    assert_eq!(found(), [false, false, true]);
}

#[test]
fn redaction_fails_while_a_reader_keeps_the_log_from_being_emptied() {
    let world = echoing_world();
    world.pay(json!({ "amount": 1, "note": ERASED_ALONE })).gets("executed");
    let reader = world.database.hold("begin; select count(*) from canonhost_records");
    world.host.cli("record redact --scope alice pay k").refusal(&["again"]);
    drop(reader);
    world.host.cli("record redact --scope alice pay k").success();
    assert!(!world.database.files_contain(ERASED_ALONE));
}
