//! The commands that can take long.

use std::io::Write;
use std::time::Instant;

use crate::fixture::Fixture;
use crate::report;
use crate::support::project::Spec;
use crate::support::{Engine, Printed, canonhost, public_data};

fn timed(work: impl FnOnce() -> Printed) -> String {
    let started = Instant::now();
    work().success();
    format!("{:.2} s", started.elapsed().as_secs_f64())
}

pub fn slow_commands() {
    if let Some(api) = public_data("apis/adyen/checkout-payments") {
        let fixture = Fixture::new(Engine::Sqlite);
        let schema = canonhost::files::read_json(&api.join("v70.schema.json")).unwrap();
        fixture.release(Spec::new("1.0.0", &schema).effect("select 201 as status, '{}' as body"));
        let offline = |words: &str, rest: &[&str]| {
            Printed::by(canonhost().args(words.split(' ')).arg(fixture.project.path()).args(rest))
        };
        let next = api.join("v71.schema.json").display().to_string();
        report(
            "`release new`, Adyen v70 to v71",
            timed(|| offline("release new", &["pay", "2.0.0", "--schema", &next])),
        );
        crate::support::project::answer_questions(&fixture.project.path().join("releases/pay/2.0.0/release.toml"));
        report("`release check` of both", timed(|| offline("release check", &[])));
        report("`apply` of that step", timed(|| fixture.host.cli_with("apply", &[&fixture.project.path()])));
    }
    let rows = tempfile::NamedTempFile::new().unwrap();
    let mut writer = std::io::BufWriter::new(&rows);
    for index in 0..1_000_000_u64 {
        let (key, digest) = (rand::random::<u128>(), canonhost::protocol::Digest::of(index.to_be_bytes()));
        let line = format!(r#""key":"{key:032x}","digest":"{digest}","status":201,"body":{{"id":{index}}}"#);
        writeln!(writer, r#"{{"scope":"tenant{}","operation":"orders",{line}}}"#, index % 100).unwrap();
    }
    drop(writer);
    for engine in [Engine::Postgres, Engine::Sqlite] {
        let fixture = Fixture::new(engine);
        fixture.release(fixture.orders("orders"));
        let took = timed(|| fixture.host.cli_with("record import --release 1.0.0", &[&rows.path()]));
        report(
            &format!("`record import` of a million lines, {engine:?}"),
            format!("{took}; the host peaks at {} MiB", fixture.memory_mib("VmHWM")),
        );
    }
}
