//! A server process keeps every function that it has compiled, so each may get only so many.

use crate::requests::{TEN, first};
use crate::support::World;
use crate::support::cluster::Cluster;

#[test]
fn a_connection_creates_and_runs_only_so_many_effects() {
    const EFFECTS: usize = 42;
    let Some(cluster) = Cluster::private(&[]) else { return };
    let world = World::on(cluster.database_as("postgres"), &[("CANONHOST_WORKERS", "1")]);
    world.database.script(
        "create table functions (event text, process integer default pg_backend_pid());
         create function note() returns event_trigger language plpgsql as $$ begin
           insert into public.functions values ('created');
         end $$;
         create event trigger note on ddl_command_end when tag in ('CREATE FUNCTION') execute function note();",
    );
    for number in 0..EFFECTS {
        let effect =
            format!("insert into functions values ('ran') returning 201 as status, to_jsonb({number}) as body");
        first().operation(&format!("op{number}")).effect(&effect).write(world.project.path());
    }
    world.host.cli_with("apply", &[&world.project.path()]).success();
    for number in 0..EFFECTS {
        assert_eq!(world.pay(TEN).target(&format!("/op{number}")).gets("executed").json(), number);
    }
    // Each effect has two functions.
    for (event, total) in [("created", 2 * EFFECTS), ("ran", EFFECTS)] {
        let rows = format!("functions where event = '{event}'");
        assert_eq!(world.database.count(&rows), total);
        let most =
            world.database.value(&format!("select count(*) from {rows} group by process order by 1 desc limit 1"));
        assert!(most.parse::<usize>().unwrap() <= 40, "one connection {event} {most} functions");
    }
}
