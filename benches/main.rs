//! `cargo bench [-- GROUP…]`: times the real binary on loopback, with full durability. It needs wrk and PostgreSQL's
//! server programs, and for `middleware` Python and Node, and prints one table row for each figure.

mod adoption;
mod baselines;
mod commands;
mod fixture;
mod gateway;
#[allow(dead_code, reason = "the benchmarks use a part of the tests' harness")]
#[path = "../tests/applications/install.rs"]
mod install;
mod load;
mod middleware;
#[allow(dead_code, reason = "the benchmarks use a part of the tests' harness")]
#[path = "../tests/applications/process.rs"]
mod process;
mod scale;
#[path = "../tests/applications/stacks.rs"]
mod stacks;
#[allow(dead_code, unused_imports, reason = "the benchmarks use a part of the tests' harness")]
#[path = "../tests/support/mod.rs"]
mod support;
mod throughput;

const GROUPS: [(&str, fn()); 12] = [
    ("first", throughput::first_attempts),
    ("retries", throughput::retries),
    ("sizes", throughput::sizes),
    ("overload", throughput::overload),
    ("adoption", adoption::modes),
    ("gateway", gateway::forwarding),
    ("middleware", middleware::added_latency),
    ("outbox", adoption::outbox),
    ("million", scale::a_million_records),
    ("ten-million", scale::ten_million_records),
    ("commands", commands::slow_commands),
    ("openapi", commands::whole_api),
];

fn main() {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let names = GROUPS.map(|(name, _)| name);
    assert!(wanted.iter().all(|name| names.contains(&name.as_str())), "the groups are {names:?}");
    for (name, run) in GROUPS.into_iter().filter(|(name, _)| wanted.is_empty() || wanted.contains(&name.to_string())) {
        println!("\n{name}");
        run();
    }
}

fn report(what: &str, figure: impl std::fmt::Display) {
    println!("| {what} | {figure} |");
}
