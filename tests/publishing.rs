//! Mistakes that would otherwise show only once a release is live.

use tempfile::TempDir;

use crate::requests::first;
use crate::support::project::{LOG_CALL, Spec};
use crate::support::{Engine, Printed, World, canonhost};

crate::on_both_engines!(a_rejection_must_name_an_error_that_the_database_can_raise);

fn rejecting(error: &str) -> Spec {
    first().tables(&format!("[[effect.reject]]\nerror = \"{error}\"\nstatus = 409"))
}

fn a_rejection_must_name_an_error_that_the_database_can_raise(world: World) {
    let database = &world.database;
    database.script(
        "create table seats (n integer constraint seats_left check (n >= 0), code integer unique, place integer);
         create unique index one_per_place on seats (place);",
    );
    database.script(database.either(
        "create trigger no_entry before insert on seats begin select raise(abort, 'hall_closed'); end",
        "create function no_entry() returns trigger language plpgsql as $$ begin raise 'hall_closed'; end $$;
         create trigger no_entry before insert on seats execute function no_entry()",
    ));
    world.publish(rejecting("seats_lfet")).refusal(&["seats_lfet", "seats_left"]);
    world.publish(rejecting("seats.cdoe")).refusal(&["seats.cdoe"]);
    for known in ["seats_left", "one_per_place", "seats.code", "hall_closed", "seats_code_key", "any words at all"] {
        world.publish(rejecting(known)).success();
    }
    world.publish(rejecting("made_at_run_time").tables("unchecked = true")).success();
    world.publish(rejecting("in_the_effect").effect(&format!("select 'in_the_effect'; {LOG_CALL}"))).success();

    // SQLite cannot know the names that PostgreSQL gives its constraints.
    for ending in ["key", "pkey", "fkey", "check", "excl", "not_null"] {
        let published = world.publish(rejecting(&format!("tables_{ending}")));
        assert_eq!(published.succeeded, database.engine == Engine::Sqlite, "{ending}: {published:?}");
    }
    if database.engine == Engine::Sqlite {
        let folder = rejecting("tables_key").write(world.project.path());
        let manifest = std::fs::read_to_string(folder.join("release.toml")).unwrap();
        std::fs::write(folder.join("release.toml"), manifest.replace("postgres = \"postgres.sql\"\n", "")).unwrap();
        world.host.cli_with("release publish", &[&folder]).refusal(&["tables_key"]);
    }
}

#[test]
fn checking_recorded_requests_fails_on_a_file_that_has_none() {
    let project = TempDir::new().unwrap();
    first().write(project.path());
    let check = |lines: &str| {
        std::fs::write(project.path().join("requests.jsonl"), lines).unwrap();
        Printed::by(canonhost().current_dir(project.path()).args(["release", "check", "--requests", "requests.jsonl"]))
    };
    check(r#"{"path": "/pay", "headers": {"Idempotency-Key": "k"}, "body": {"amount": 1}}"#).success();
    for empty in ["", "\u{feff}\r\n \n"] {
        check(empty).refusal(&["requests.jsonl", "no requests"]);
    }
}
