//! What the middleware adds to a request of each test application, at one connection.

use crate::load::{Load, side_by_side};
use crate::report;
use crate::stacks::{Stack, TABLES};
use crate::support::cluster::Cluster;
use crate::support::{Database, Host, World};

const STACKS: [Stack; 10] = [
    Stack::Python("django"),
    Stack::Python("drf"),
    Stack::Python("sqlalchemy"),
    Stack::Python("sqlalchemy-async"),
    Stack::Python("psycopg"),
    Stack::Python("psycopg-sync"),
    Stack::Node("pg"),
    Stack::Node("knex"),
    Stack::Node("drizzle"),
    Stack::Node("prisma"),
];

pub fn added_latency() {
    let cluster = Cluster::start(&[]).expect("PostgreSQL's server programs");
    let database = Database::at(&cluster.url());
    database.script(TABLES);
    let host = Host::start_with(&database, &[("CANONHOST_HASH_KEYS", "bench:a-secret-of-more-than-32-characters")]);
    let world = World::with_host(host, database);
    world.file("api.toml", "[service]\napplication = true");
    world.host.cli_with("apply", &[&world.project.path()]).success();
    let token = world.host.cli("token create --delegate").success();

    for stack in STACKS {
        let application = stack.install().expect("Python and Node");
        let servers = [None, Some((world.host.url.as_str(), token.trim()))]
            .map(|host| application.serve(&world.database.url, host));
        let [alone, first] = servers.each_ref().map(|server| {
            let load = Load::new(format!("{}/bare", server.url), "bench.1").with(1, r#"{"item":"tea"}"#);
            // Node compiles a function only once it has run some thousand times.
            load.alone().warmed().warmed()
        });
        let replay = Load { keys: Some((stack.name().into(), 1)), ..first.clone() }.warmed();
        let [alone, first, replay] = side_by_side([&alone, &first, &replay]).map(|figures| figures.p50_ms);
        let added = first - alone;
        report(
            stack.name(),
            format!(
                "without middleware {alone:.2} ms; first attempt {first:.2} ms, so {added:+.2} ms; replay {replay:.2} ms"
            ),
        );
    }
}
