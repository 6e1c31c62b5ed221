//! Databases that publish every table, or that have an unusual locale.

use crate::applications::tickets::{claim, mutate_and_complete, ticket_for, ticketed};
use crate::requests::{TEN, first};
use crate::support::project::LOG_CALL;
use crate::support::{Database, Engine, World};

pub const PUBLISH_EVERYTHING: &str = "create publication everything for all tables";

/// PostgreSQL refuses to update or delete in a published table that has no replica identity.
#[track_caller]
pub fn assert_works_under_publication(world: &World) {
    let without_identity = "
        select relname from pg_class c where relnamespace = 'canonhost'::regnamespace and relkind = 'r'
        and relpersistence = 'p' and relreplident not in ('f', 'i')
        and not exists (select from pg_index where indrelid = c.oid and indisprimary)";
    assert_eq!(world.database.try_query(without_identity).unwrap().concat(), [""; 0]);

    world.release(ticketed("1.0.0").operation("withdraw"));
    let request = world.pay(TEN).target("/withdraw");
    request.body("{}").gets("request-invalid");
    let ticket = ticket_for(&request);
    world.database.script(&format!("{}; {}; commit", claim(&ticket), mutate_and_complete(&ticket)));
    request.gets("replayed");
    world.host.cli("record redact --scope alice withdraw k").success();
    request.gets("record-redacted");
}

#[test]
fn the_host_serves_under_a_publication_for_all_tables() {
    let Some(database) = Database::new(Engine::Postgres) else { return };
    database.script(PUBLISH_EVERYTHING);
    assert_works_under_publication(&World::on(database, &[]));
}

/// In Turkish, the lower case of `I` is a dotless `ı`.
#[test]
fn header_names_are_lowered_by_ascii_rules_in_a_turkish_database() {
    let Some(database) = Database::on_postgres("template template0 locale_provider icu icu_locale 'tr-TR'") else {
        return;
    };
    assert_eq!(database.value("select lower('I')"), "ı");
    let world = World::on(database, &[]);
    let headers = r#"'{"X-Order-Id": "7", "SET-COOKIE": "a=b", "CONNECTION": "X-Internal", "x-internal": "1"}'::jsonb"#;
    world.release(first().effect(&LOG_CALL.replace(" as body", &format!(" as body, {headers} as headers"))));
    world.pay(TEN).gets("executed");

    world.release(ticketed("1.0.0").operation("withdraw"));
    let ticket = ticket_for(&world.pay(TEN).target("/withdraw"));
    world
        .database
        .script(&format!("{}; select canonhost.complete('{ticket}', 201, '1', {headers}); commit", claim(&ticket)));

    for target in ["/pay", "/withdraw"] {
        let reply = world.pay(TEN).target(target).gets("replayed");
        assert_eq!(["x-order-id", "set-cookie", "x-internal"].map(|name| reply.header(name)), [Some("7"), None, None]);
    }
}
