//! The kinds of effect other than plain SQL.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use tokio_postgres::types::Type;

use crate::fixture::{Fixture, SHARED};
use crate::load::{Load, ORDER};
use crate::support::{Engine, Request, eventually};
use crate::{baselines, report};

pub fn modes() {
    let fixture = Fixture::new(Engine::Postgres);
    let servers = baselines::start(&fixture.database);
    let direct = |path: &str| {
        format!("alone {:.2} ms", Load::new(format!("{servers}/{path}"), "none").alone().warmed().run().p50_ms)
    };
    report("One commit, through the bare baseline", direct("bare"));
    report("The provider, called directly", direct("sink"));
    let provider = fixture.orders("provider").without_sql().tables(&format!("[effect.http]\nurl = \"{servers}/sink\""));
    report("The provider through the host, with two commits", fixture.serve(provider).warmed().summary());
    report(
        "Issuing a ticket",
        fixture.serve(fixture.orders("own").without_sql().tables("[effect]\napplication = true")).warmed().summary(),
    );

    let ask = Request::new("POST", &fixture.host.url, "/own").token(&fixture.token).body(ORDER);
    let tickets: Vec<_> =
        (0..500).map(|key| ask.key(&key.to_string()).send().header("canonhost-ticket").unwrap().to_owned()).collect();
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let mut client = baselines::connect(&fixture.database.url).await;
        let mutate = "insert into orders (customer, currency, items) values ('c', 'EUR', to_jsonb(length($1)))";
        let with_ticket = ["select canonhost.claim($1)", mutate, "select canonhost.complete($1, 201, '{}')"];
        for (what, statements) in [
            ("An application's transaction by itself", &[mutate][..]),
            ("The same with claim and complete", &with_ticket),
        ] {
            let (mut prepared, mut times) = (Vec::new(), Vec::new());
            for statement in statements {
                prepared.push(client.prepare_typed(statement, &[Type::TEXT]).await.unwrap());
            }
            for ticket in &tickets {
                let (started, transaction) = (Instant::now(), client.transaction().await.unwrap());
                for statement in &prepared {
                    transaction.execute(statement, &[ticket]).await.unwrap();
                }
                transaction.commit().await.unwrap();
                times.push(started.elapsed());
            }
            times.sort();
            report(what, format!("alone {:.2} ms", times[times.len() / 2].as_secs_f64() * 1e3));
        }
    });
}

pub fn outbox() {
    let fixture = Fixture::new(Engine::Postgres);
    let sink = format!("{}/sink", baselines::start(&fixture.database));
    let spec = fixture.orders("orders");
    let effect = format!(
        "insert into canonhost_outbox (topic, payload) values ('orders', $1 -> 'body');\n{}",
        spec.effect.as_deref().unwrap()
    );
    report("Filling the outbox, a transaction each", fixture.serve(spec.clone().effect(&effect)).warmed().run());
    report(
        "Filling the outbox, shared",
        fixture.serve(spec.operation("shared").effect(&effect).tables(SHARED)).warmed().run(),
    );
    let drain = |what: &str, topic: &str| {
        let received = || baselines::RECEIVED.load(Ordering::Relaxed);
        let before = received();
        fixture.host.cli(&format!("subscriber add {topic} --topic {topic} --url {sink}")).success();
        eventually("deliveries begin", || (received() > before).then_some(()));
        let (started, before) = (Instant::now(), received());
        eventually("enough have arrived", || {
            (received() > before + 30_000 || started.elapsed() > Duration::from_secs(5)).then_some(())
        });
        report(what, format!("{:.0}/s", (received() - before) as f64 / started.elapsed().as_secs_f64()));
        fixture.host.cli(&format!("subscriber remove {topic}")).success();
    };
    drain("Draining those", "orders");
    fixture.database.script(&format!("insert into canonhost_outbox (topic, payload) select 'backlog', '{ORDER}' from generate_series(1, 1000000); checkpoint"));
    drain("Draining a backlog of a million", "backlog");
}
