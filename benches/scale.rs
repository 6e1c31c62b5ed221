//! A ledger that has grown.

use std::time::Instant;

use crate::load::side_by_side;
use crate::report;
use crate::rig::Rig;
use crate::support::{Engine, eventually};

/// Copies a real record under keys that are spread as the load's own are, and that expire after `lifetime_ms`.
fn fill(rig: &Rig, count: usize, lifetime_ms: u64) {
    let columns =
        "scope, operation, state, release, reader, canonicalizer, response_version, digest, request_hash, status, body";
    let key =
        rig.database.either("printf('%07x', n * 268435399 / {count})", "lpad(to_hex(n * 268435399 / {count}), 7, '0')");
    let numbers = rig.database.either(
        "(with recursive numbers (n) as (select 1 union all select n + 1 from numbers where n < {count}) select n from numbers)",
        "generate_series(1::bigint, {count}) n",
    );
    let insert = format!(
        "insert into canonhost.records ({columns}, key, created_at_ms, expires_at_ms)
         select {columns}, {key} || '-filled-{lifetime_ms}-' || n, created_at_ms - {count} + n, created_at_ms + {lifetime_ms} - n / 1000
         from (select * from canonhost.records where key = 'model') model, {numbers}"
    );
    rig.database.try_query(&insert.replace("{count}", &count.to_string())).unwrap();
    rig.database
        .try_query(rig.database.either("pragma wal_checkpoint(truncate)", "vacuum analyze canonhost.records"))
        .unwrap();
    rig.database.try_query(rig.database.either("select 1", "checkpoint")).unwrap();
}

fn rig_with_model(engine: Engine) -> Rig {
    let mut rig = Rig::new(engine);
    rig.world.restart(&[("CANONHOST_SWEEP_INTERVAL", "1h")]);
    rig.release(rig.orders("orders"));
    rig.pay(crate::load::ORDER).target("/orders").key("model").gets("executed");
    rig
}

const A_DAY_MS: u64 = 86_400_000;

pub fn a_million_records() {
    for engine in [Engine::Postgres, Engine::Sqlite] {
        let rig = rig_with_model(engine);
        fill(&rig, 1_000_000, A_DAY_MS);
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
            assert_eq!(rig.host.admin("GET", path).send().status, 200);
            started.elapsed().as_millis()
        };
        let slowest = paths.map(|path| format!("{path} {} ms", (0..3).map(|_| time(path)).max().unwrap()));
        report(&format!("{engine:?}: the slowest of three listings"), slowest.join(", "));
        let load = rig.serve(rig.orders("orders")).warmed();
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
    let (mut rig, young) = (rig_with_model(Engine::Postgres), Rig::new(Engine::Postgres));
    let load = |rig: &Rig| rig.serve(rig.orders("orders")).warmed();
    fill(&rig, 10_000_000, A_DAY_MS);
    let [full, empty] = side_by_side([&load(&rig), &load(&young)]);
    report("First attempts with ten million records, and on an empty ledger", format!("{full}; {empty}"));
    fill(&rig, 1_000_000, 0);
    let expired = |rig: &Rig| {
        rig.database.count(
            "canonhost.records where operation = 'orders' and release = '1.0.0' and expires_at_ms < canonhost.now_ms()",
        )
    };
    // A sweep would slow the other ledger's rounds too, so that one is timed before it and after it.
    let earlier = load(&young).run();
    rig.world.restart(&[("CANONHOST_SWEEP_INTERVAL", "100ms")]);
    let before = eventually("the sweep begins", || Some(expired(&rig)).filter(|left| *left < 1_000_000));
    let (started, figures) = (Instant::now(), load(&rig).run());
    let swept_per_second = (before - expired(&rig)) as f64 / started.elapsed().as_secs_f64();
    report("While a million more expire", format!("{figures}, with {swept_per_second:.0}/s swept"));
    drop(rig);
    report("The empty ledger before and after that", format!("{earlier}; {}", load(&young).run()));
}
