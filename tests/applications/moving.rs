//! A service moves from the gateway to middleware, by the very commands and file that the guide shows.

use std::path::Path;
use std::process::Command;

use super::install::has_program;
use super::shop::{Shop, order};
use super::stacks::Stack;
use crate::gateway::setup::{HASH_KEYS, USUAL, apply_text};
use crate::support::{Host, Printed, canonhost, repository};

/// The code blocks of the guide's section on the move.
fn steps_of_the_guide() -> [String; 3] {
    let guide = std::fs::read_to_string(repository().join("docs/guides/application.md")).unwrap();
    let section = guide.split("\n## ").find(|section| section.starts_with("Move from the gateway")).unwrap();
    let blocks = section.split("```").skip(1).step_by(2).filter(|block| !block.starts_with("text"));
    blocks.map(|block| block.split_once('\n').unwrap().1.to_owned()).collect::<Vec<_>>().try_into().unwrap()
}

/// Runs a block in the project's folder, as the operator. Gives all that it printed.
fn run(shop: &Shop, block: &str) -> String {
    let (programs, path) = (canonhost(), std::env::var("PATH").unwrap());
    let programs = Path::new(programs.get_program()).parent().unwrap();
    let mut shell = Command::new("sh");
    shell.args(["-ec", &format!("exec 2>&1\n{block}")]).current_dir(shop.world.project.path());
    shell.envs(shop.world.host.command().get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell.env("PATH", format!("{}:{path}", programs.display())).env("DATABASE_URL", &shop.world.database.url);
    Printed::by(&mut shell).success()
}

fn move_with_keys_intact(stack: Stack) {
    let Some(mut shop) = has_program("psql").and_then(|()| Shop::new(stack)) else { return };
    let [grant, api_file, apply] = steps_of_the_guide();
    shop.world.database.script(&format!("revoke all on schema canonhost from {}", shop.role.name));
    let before = shop.serve(None);
    apply_text(&shop.world, &USUAL.text(&before.url)).success();
    let first = order(&shop.world.host.url, "/orders", "settled").gets("executed");
    assert_eq!(order(&shop.world.host.url, "/raise", "doubtful").header("x-fail", "1").send().status, 500);

    let granted = run(&shop, &grant.replace("'shop'", &format!("'{}'", shop.role.name)));
    shop.token = granted.split_whitespace().find(|word| word.starts_with("ch_")).unwrap().to_owned();
    let after = shop.serve(Some(&shop.world.host.url));
    let front = Host::start_with(&shop.world.database, &[HASH_KEYS, ("CANONHOST_UPSTREAM", &after.url)]);
    drop(before);
    order(&front.url, "/orders", "behind-the-gateway").gets("executed");

    shop.world.file("api.toml", api_file);
    assert!(run(&shop, &apply).contains("must name the same scopes"));
    // The gateway would have left this key in doubt.
    let passed_on = order(&front.url, "/raise", "passed-on");
    assert_eq!(passed_on.header("x-fail", "1").send().status, 500);
    assert_eq!(passed_on.gets("executed").status, 201);

    let runs = shop.runs();
    for origin in [&front.url, &after.url] {
        let retry = |name: &str| order(origin, "/orders", name).token("alice.2");
        assert_eq!(retry("settled").gets("replayed").body, first.body);
        retry("settled").body("{}").gets("key-reused");
        retry("behind-the-gateway").gets("replayed");
        retry("passed-on").target("/raise").gets("replayed");
        retry("doubtful").target("/raise").gets("needs-reconciliation");
    }
    assert_eq!(shop.runs(), runs);
    shop.world.host.cli("record resolve --scope alice * doubtful --status 201").success();
    order(&after.url, "/raise", "doubtful").gets("replayed");
    for name in ["settled", "behind-the-gateway", "passed-on"] {
        assert_eq!(shop.written(name), [name]);
    }
}

#[test]
fn django_moves_from_the_gateway() {
    move_with_keys_intact(Stack::Python("django"));
}

#[test]
fn express_moves_from_the_gateway() {
    move_with_keys_intact(Stack::Node("pg"));
}
