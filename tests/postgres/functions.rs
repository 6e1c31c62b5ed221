//! The functions that hold effects in the database.

use crate::requests::{TEN, first};
use crate::support::{Database, Engine, World, eventually};

#[test]
fn the_sweep_drops_the_functions_of_replaced_revisions_only() {
    let Some(database) = Database::new(Engine::Postgres) else { return };
    let world = World::on(database, &[("CANONHOST_SWEEP_INTERVAL", "20ms")]);
    let answering = |text: &str| first().effect(&format!("select 200 as status, to_jsonb('{text}'::text) as body"));
    let functions = |text: &str| {
        let with_text = format!("select oid from pg_proc where proname like 'effect\\_%' and prosrc like '%{text}%'");
        world.database.try_query(&with_text).unwrap()
    };
    world.release(answering("never revised").operation("refund"));
    world.release(answering("first revision"));
    for target in ["/pay", "/refund"] {
        world.pay(TEN).target(target).gets("executed");
    }
    let kept = functions("never revised");
    assert!(!kept.is_empty() && !functions("first revision").is_empty());

    world.release(answering("second revision"));
    eventually("the replaced functions are dropped", || functions("first revision").is_empty().then_some(()));
    assert_eq!(functions("never revised"), kept);
    assert_eq!(world.pay(TEN).gets("replayed").json(), "first revision");
    assert_eq!(world.pay(TEN).key("new").gets("executed").json(), "second revision");

    world.release(answering("first revision"));
    assert_eq!(world.pay(TEN).key("reverted").gets("executed").json(), "first revision");
}
