//! First attempts and retries on a nearly empty ledger.

use serde_json::{Value, json};

use crate::fixture::{Fixture, SHARED};
use crate::load::{Load, ORDER, all_at_once, side_by_side};
use crate::support::project::Spec;
use crate::support::{Engine, Host, Request};
use crate::{baselines, report};

const STORED_KEYS: usize = 1_000;

pub fn first_attempts() {
    let (fixture, sqlite) = (Fixture::new(Engine::Postgres), Fixture::new(Engine::Sqlite));
    let baselines = baselines::start(&fixture.database);
    let own = fixture.serve(fixture.orders("own"));
    fixture.database.script("create table counter as select 0 as n");
    let hot = "update counter set n = n + 1 returning 201 as status, to_jsonb(n) as body";
    let loads = [
        ("Baseline: the mutation alone", Load::new(format!("{baselines}/bare"), "none")),
        ("Baseline: the textbook pattern", Load::new(format!("{baselines}/textbook"), "none")),
        ("PostgreSQL, a transaction each", own.clone()),
        ("PostgreSQL, shared transactions", fixture.serve(fixture.orders("shared").tables(SHARED))),
        ("One hot row, a transaction each", fixture.serve(fixture.orders("hot").effect(hot))),
        ("One hot row, shared", fixture.serve(fixture.orders("hot-shared").effect(hot).tables(SHARED))),
        ("SQLite", sqlite.serve(sqlite.orders("own"))),
    ]
    .map(|(what, load)| (what, load.warmed()));
    for ((what, load), figures) in loads.iter().zip(side_by_side(loads.each_ref().map(|(_, load)| load))) {
        report(what, format!("{figures}; alone {:.2} ms", load.alone().run().p50_ms));
    }

    let effects = [1, 2, 3, 4].map(|index| fixture.serve(fixture.orders(&format!("effect{index}")).tables(SHARED)));
    report("PostgreSQL, shared, spread over four effects", all_at_once(effects));
    let second = Host::start(&fixture.database);
    let elsewhere = Load { url: format!("{}/own", second.url), ..own.clone() };
    report("PostgreSQL, a transaction each, two hosts", all_at_once([own, elsewhere]));

    let bytes =
        fixture.database.value("select pg_total_relation_size('canonhost.records') / count(*) from canonhost.records");
    report("Bytes per record on PostgreSQL, with indexes", bytes);
    let bytes = "select sum(pgsize) / (select count(*) from canonhost_records) from dbstat where name like '%canonhost_records%'";
    report("Bytes per record on SQLite, with indexes", sqlite.database.value(bytes));
}

fn stored(fixture: &Fixture, load: Load) -> Load {
    let load = Load { keys: Some(("stored".into(), STORED_KEYS)), ..load };
    let before = fixture.database.count("canonhost.records");
    while fixture.database.count("canonhost.records") < before + STORED_KEYS {
        Load { seconds: 1, ..load.clone() }.run();
    }
    load
}

pub fn retries() {
    let fixture = Fixture::new(Engine::Postgres);
    let identical = stored(&fixture, fixture.serve(fixture.orders("orders")));
    report("Byte-identical retries", identical.summary());
    report("Respelled retries", identical.with(1, format!(" {ORDER}")).summary());
    let conflicts = identical.with(1, ORDER.replace("EUR", "USD")).run_with_refusals();
    assert_eq!(conflicts.refusals, conflicts.answers);
    report("Conflicts", conflicts);

    // Each major renames the customer once more.
    let (mut spec, mut name) = (fixture.orders("orders"), "customer".to_owned());
    for major in 2..=9 {
        let (renamed, mut schema) = (format!("customer{major}"), spec.schema.clone().unwrap());
        schema = serde_json::from_str(&schema.to_string().replace(&format!("\"{name}\""), &format!("\"{renamed}\"")))
            .unwrap();
        let entry = format!(r#"{{ moved = "/body/{name}", to = "/body/{renamed}" }}"#);
        spec = Spec { version: format!("{major}.0.0"), schema: Some(schema), tables: String::new(), ..spec }
            .mapped(&format!("{}.0.0", major - 1), &entry);
        fixture.release(spec.clone());
        if u64::is_power_of_two(major - 1) {
            report(
                &format!("Retries across {} steps", major - 1),
                identical.with(major, ORDER.replace("customer", &renamed)).summary(),
            );
        }
        name = renamed;
    }
    let fixture = Fixture::new(Engine::Sqlite);
    report("Byte-identical retries on SQLite", stored(&fixture, fixture.serve(fixture.orders("orders"))).summary());
}

pub fn sizes() {
    let fixture = Fixture::new(Engine::Postgres);
    let load = fixture.serve(fixture.orders("orders"));
    for (what, bytes) in [("100 KiB", 100 << 10), ("1 MiB", 1 << 20)] {
        let item = |index: usize| json!({ "sku": format!("SKU-{index:07}"), "quantity": 1 + index % 9, "unit_price": 1000 + index * 7 % 9000 });
        let items: Vec<Value> = (0..(bytes - 100) / (item(0).to_string().len() + 1)).map(item).collect();
        let large = load.with(1, json!({ "customer": "c", "currency": "EUR", "items": items })).alone().warmed();
        report(&format!("One request of {what}"), format!("{:.1} ms", Load { seconds: 2, ..large }.run().p50_ms));
    }
    let fixture = Fixture::new(Engine::Postgres);
    let mut schema = fixture.orders("any").schema.unwrap();
    if let Some(api) = crate::support::public_data("apis/adyen/checkout-payments") {
        let read = |name: &str| canonhost::files::read_json(&api.join(name)).unwrap();
        schema = read("v71.schema.json");
        let spec = Spec::new("1.0.0", &schema)
            .operation("adyen")
            .effect("select 201 as status, $1 #> '{body,amount}' as body");
        report(
            "First attempts with Adyen's payments schema",
            fixture.serve(spec).with(1, &read("v71.examples.json")["card-3d-secure-2-web"]).warmed().summary(),
        );
    }
    // Every tenth release has the large schema, if there is one.
    for index in 1..100 {
        let spec = fixture.orders(&format!("operation{index}"));
        Spec { schema: if index % 10 == 0 { Some(schema.clone()) } else { spec.schema.clone() }, ..spec }
            .write(fixture.project.path());
    }
    let load = fixture.serve(fixture.orders("orders").tables(SHARED));
    for index in 1..100 {
        _ = Request::new("POST", &fixture.host.url, &format!("/operation{index}"))
            .token(&fixture.token)
            .key("k")
            .body(ORDER)
            .send();
    }
    let figures = load.run();
    report("Resident memory with 100 releases in use", format!("{} MiB at {figures}", fixture.memory_mib("VmRSS")));
}

pub fn overload() {
    let fixture = Fixture::new(Engine::Postgres);
    // Its capacity is so low that a few hundred connections exceed it.
    let slow =
        fixture.serve(fixture.orders("slow").effect("select 201 as status, to_jsonb(pg_sleep(0.1)::text) as body"));
    report("A 100 ms effect at 32 connections", slow.run());
    let flood = Load { connections: 900, seconds: 6, ..slow.clone() };
    let other = Load { token: fixture.host.token("other"), seconds: 5, ..slow.alone() };
    let (flooded, other) = std::thread::scope(|scope| {
        let flooding = scope.spawn(|| flood.run_with_refusals());
        let other = other.run();
        (flooding.join().unwrap(), other)
    });
    let goodput = (flooded.answers - flooded.refusals) / flooded.seconds;
    report(
        "The same at 900 connections",
        format!("{goodput:.0}/s served; the median answer, a refusal, takes {:.0} ms", flooded.p50_ms),
    );
    report("Another scope meanwhile", format!("median {:.0} ms", other.p50_ms));
}
