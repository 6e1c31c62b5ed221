//! The limits of the stand-ins for WASI. `projects.rs` shows what real interpreters make of them.

use tempfile::NamedTempFile;

use crate::support::{Printed, World, canonhost};

const SECRET: &str = "a user's secret";

fn print(bytes: usize) -> String {
    format!("(call $write (local.get $stream) (i32.const 0) (i32.const {bytes}) (i32.const 60000))")
}

fn component(code: &str) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, wat::parse_str(include_str!("wasi.wat").replace("THE-CODE", code)).unwrap()).unwrap();
    file
}

fn load(code: &str) -> Printed {
    Printed::by(canonhost().args(["plugin", "test"]).arg(component(code).path()))
}

#[test]
fn only_its_author_sees_what_a_plugin_prints() {
    let code = format!("{} unreachable", print(SECRET.len()));
    load(&code).refusal(&["unreachable", &format!("it printed:\n{SECRET}")]);

    let world = World::on_sqlite();
    let refusal = world.host.cli_with("plugin upload", &[&component(&code).path()]).refusal(&["unreachable"]);
    assert!(!refusal.contains(SECRET) && !world.host.log().contains(SECRET), "{refusal}");
}

#[test]
fn printing_for_ever_runs_out_of_fuel_and_leaves_only_the_end() {
    let refusal = load(&format!("(loop {} (br 0))", print(50_000))).refusal(&["out of fuel", "only the last 16 KiB"]);
    assert!(!refusal.contains(SECRET));
    assert!(refusal.chars().count() < 17 << 10);
}

#[test]
fn a_plugin_cannot_fill_the_hosts_memory_or_reach_the_network() {
    load("(loop (drop (call $stdout)) (br 0))").refusal(&["more than 1000 streams"]);
    load("(call $random-bytes (i64.const -1) (i32.const 64))").refusal(&["random bytes at once"]);
    load("(drop (call $network))").refusal(&["wasi:sockets/instance-network", "no network"]);
}

/// A stored fingerprint may depend on them. These are the first two values of SplitMix64 for the seed 0.
#[test]
fn the_random_numbers_never_change() {
    let expect = |word: &str| format!("(if (i64.ne (call $random) (i64.const {word})) (then unreachable))");
    let code = [expect("0xe220a8397b1dcdaf"), expect("0x6e789e6aa1b965f4"), print(SECRET.len()), "unreachable".into()];
    load(&code.join(" ")).refusal(&[SECRET]);
}
