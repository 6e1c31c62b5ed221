//! Throughput on a ledger with millions of records.

use std::time::Instant;

use crate::fixture::Fixture;
use crate::load::side_by_side;
use crate::report;
use crate::support::{Engine, eventually};

/// Copies a real record under keys that are spread as the load's own are, and that expire after `lifetime_ms`.
fn fill(fixture: &Fixture, count: usize, lifetime_ms: u64) {
    let columns =
        "scope, operation, state, release, reader, canonicalizer, response_version, digest, request_hash, status, body";
    let key = fixture
        .database
        .either("printf('%07x', n * 268435399 / {count})", "lpad(to_hex(n * 268435399 / {count}), 7, '0')");
    let numbers = fixture.database.either(
        "(with recursive numbers (n) as (select 1 union all select n + 1 from numbers where n < {count}) select n from numbers)",
        "generate_series(1::bigint, {count}) n",
    );
    let insert = format!(
        "insert into canonhost.records ({columns}, key, created_at_ms, expires_at_ms)
         select {columns}, {key} || '-filled-{lifetime_ms}-' || n, created_at_ms - {count} + n, created_at_ms + {lifetime_ms} - n / 1000
         from (select * from canonhost.records where key = 'model') model, {numbers}"
    );
    fixture.database.try_query(&insert.replace("{count}", &count.to_string())).unwrap();
    fixture
        .database
        .try_query(fixture.database.either("pragma wal_checkpoint(truncate)", "vacuum analyze canonhost.records"))
        .unwrap();
    fixture.database.try_query(fixture.database.either("select 1", "checkpoint")).unwrap();
}

fn rig_with_model(engine: Engine) -> Fixture {
    let mut fixture = Fixture::new(engine);
    fixture.world.restart(&[("CANONHOST_SWEEP_INTERVAL", "1h")]);
    fixture.release(fixture.orders("orders"));
    fixture.pay(crate::load::ORDER).target("/orders").key("model").gets("executed");
    fixture
}

const A_DAY_MS: u64 = 86_400_000;

pub fn a_million_records() {
    for engine in [Engine::Postgres, Engine::Sqlite] {
        let fixture = rig_with_model(engine);
        fill(&fixture, 1_000_000, A_DAY_MS);
        let paths = [
            "/releases",
            "/records",
            "/records?state=redacted",
            "/records?until=2020-01-01T00:00:00Z",
            "/records/reconciliations",
            "/metrics",
        ];
        let time = |path: &str| {
            let started = Instant::now();
            assert_eq!(fixture.host.admin("GET", path).send().status, 200);
            started.elapsed().as_millis()
        };
        let slowest = paths.map(|path| format!("{path} {} ms", (0..3).map(|_| time(path)).max().unwrap()));
        report(&format!("{engine:?}: the slowest of three listings"), slowest.join(", "));
        let load = fixture.serve(fixture.orders("orders")).warmed();
        let quiet = load.run();
        let browsed = std::thread::scope(|scope| {
            let running = scope.spawn(|| load.run());
            while !running.is_finished() {
                _ = paths.map(time);
                std::thread::sleep(std::time::Duration::from_secs(1));
            }
            running.join().unwrap()
        });
        report(
            &format!("{engine:?}: first attempts, and then with every listing each second"),
            format!("{quiet}; {browsed}"),
        );
    }
}

pub fn ten_million_records() {
    let (mut fixture, young) = (rig_with_model(Engine::Postgres), Fixture::new(Engine::Postgres));
    let load = |fixture: &Fixture| fixture.serve(fixture.orders("orders")).warmed();
    fill(&fixture, 10_000_000, A_DAY_MS);
    let [full, empty] = side_by_side([&load(&fixture), &load(&young)]);
    report("First attempts with ten million records, and on an empty ledger", format!("{full}; {empty}"));
    fill(&fixture, 1_000_000, 0);
    let expired = |fixture: &Fixture| {
        fixture.database.count(
            "canonhost.records where operation = 'orders' and release = '1.0.0' and expires_at_ms < canonhost.now_ms()",
        )
    };
    // A sweep would slow the other ledger's rounds too, so that one is timed before it and after it.
    let earlier = load(&young).run();
    fixture.world.restart(&[("CANONHOST_SWEEP_INTERVAL", "100ms")]);
    let before = eventually("the sweep begins", || Some(expired(&fixture)).filter(|left| *left < 1_000_000));
    let (started, figures) = (Instant::now(), load(&fixture).run());
    let swept_per_second = (before - expired(&fixture)) as f64 / started.elapsed().as_secs_f64();
    report("While a million more expire", format!("{figures}, with {swept_per_second:.0}/s swept"));
    drop(fixture);
    report("The empty ledger before and after that", format!("{earlier}; {}", load(&young).run()));
}
