//! The Python and the Node example, installed and run. They serve the same API, so they share these tests.

use std::path::PathBuf;
use std::process::Command;

use serde_json::json;

use super::Process;
use super::install::{has_program, outside_checkout};
use super::session::{ApplicationRole, await_blocked};
use crate::support::{Engine, Request, World, free_port};

const WITHDRAWAL: &str = r#"{"amount":5,"memo":"rent"}"#;
const WITHDRAWAL_V2: &str = r#"{"reference":"rent","amount":5.00}"#;
const LOCK_WALLETS: &str = "begin; select 1 from wallets for no key update";

#[derive(Clone, Copy)]
enum Language {
    Python,
    Node,
}

macro_rules! in_both_languages {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            use super::{Bank, Language};

            #[test]
            fn python() {
                Bank::open(Language::Python).map(super::$name);
            }

            #[test]
            fn node() {
                Bank::open(Language::Node).map(super::$name);
            }
        }
    )*};
}

in_both_languages!(
    clients_of_both_majors_get_one_withdrawal,
    racing_duplicates_withdraw_once,
    rejection_is_rolled_back_and_recorded,
    application_that_dies_after_its_claim_leaves_the_key_free,
    ticket_that_went_stale_is_replaced,
    request_reaches_the_host_as_it_was_sent,
    no_scope_turns_into_another,
    nothing_runs_without_the_host_or_for_an_unknown_major,
);

struct Bank {
    application: Process,
    command: Command,
    port: u16,
    folder: PathBuf,
    role: ApplicationRole,
    world: World,
}

/// A copy of an example beside its SDK, as in the repository, in which this command has run.
fn example(name: &str, sdk: &str, command: &str) -> PathBuf {
    let example = format!("examples/{name}");
    outside_checkout(name, &[(sdk, sdk), (&example, &example)], &[&format!("cd {example} && {command}")]).join(example)
}

impl Language {
    /// The installed example, and the command that serves it.
    fn install(self, port: u16) -> Option<(PathBuf, Command)> {
        let (folder, mut command);
        match self {
            Self::Python => {
                has_program("python3")?;
                folder = example(
                    "python-app",
                    "sdk/python",
                    "python3 -m venv venv && venv/bin/pip install ../../sdk/python -r requirements.txt",
                );
                command = Command::new(folder.join("venv/bin/uvicorn"));
                command.args(["wallets:app", "--host", "127.0.0.1", "--port", &port.to_string()]);
            }
            Self::Node => {
                has_program("npm")?;
                folder = example("node-app", "sdk/node", "npm install --omit=dev --install-links --no-audit");
                command = Command::new("node");
                command.arg("wallets.js").env("PORT", port.to_string());
            }
        }
        command.current_dir(&folder);
        Some((folder, command))
    }
}

impl Bank {
    fn open(language: Language) -> Option<Self> {
        let (world, port) = (World::new(Engine::Postgres)?, free_port());
        let (folder, mut command) = language.install(port)?;
        world.database.script(&std::fs::read_to_string(folder.join("project/setup.postgres.sql")).unwrap());
        world.database.script(
            "insert into customers values ('alice', sha256('alice-key')), ('zoë', sha256('zoe-key'));
             insert into wallets values ('alice', 'main', 100), ('zoë', 'main', 100), ('alice', 'é 100%25', 1e30)",
        );
        world.host.cli_with("apply", &[&folder.join("project")]).success();
        let role = ApplicationRole::new(&world.database, "customers, wallets, withdrawals");
        command.env("DATABASE_URL", &world.database.url).env("PGOPTIONS", format!("-c role={}", role.name));
        let token = world.host.cli("token create --delegate").success();
        command.env("CANONHOST_URL", &world.host.url).env("CANONHOST_TOKEN", token.trim());
        Some(Self { application: Process::listening(&mut command, port), command, port, folder, role, world })
    }

    fn withdraw(&self, body: &str) -> Request {
        Request::new("POST", &self.application.url, "/wallets/main/withdrawals").token("alice-key").key("k").body(body)
    }

    #[track_caller]
    fn assert_withdrawals(&self, count: usize) {
        assert_eq!(["withdrawals", "canonhost_outbox"].map(|table| self.world.database.count(table)), [count; 2]);
    }
}

fn clients_of_both_majors_get_one_withdrawal(bank: Bank) {
    let old = (bank.withdraw(WITHDRAWAL), "id");
    let new = (bank.withdraw(WITHDRAWAL_V2).major(2), "withdrawal_id");
    for (id, (first, field), (retry, retry_field)) in [(1, &old, &new), (2, &new, &old)] {
        let [first, retry] = [first, retry].map(|request| request.key(&id.to_string()));
        let (executed, replayed) = (first.gets("executed"), first.gets("replayed"));
        assert_eq!((executed.status, executed.json()), (201, json!({ *field: id, "amount": 5 })));
        assert_eq!((replayed.status, replayed.text()), (201, executed.text()));
        assert_eq!(executed.header("location"), Some(format!("/withdrawals/{id}").as_str()));
        for name in ["content-type", "location"] {
            assert_eq!(executed.header(name), replayed.header(name));
        }
        assert_eq!(retry.gets("replayed").json(), json!({ *retry_field: id, "amount": 5 }));
        first.body(r#"{"amount":6}"#).gets("key-reused");
    }
    bank.assert_withdrawals(2);
    assert_eq!(bank.world.database.count("withdrawals where reference = 'rent'"), 2);
}

fn racing_duplicates_withdraw_once(bank: Bank) {
    let mut holder = bank.role.session();
    holder.run(LOCK_WALLETS);
    let requests = [bank.withdraw(WITHDRAWAL), bank.withdraw(WITHDRAWAL_V2).major(2)];
    let send = |request: Request| std::thread::spawn(move || request.send().verdict());
    let clients: Vec<_> = requests.into_iter().cycle().take(4).map(send).collect();
    await_blocked(&bank.world.database, 4);
    holder.run("commit");
    let mut verdicts: Vec<_> = clients.into_iter().map(|client| client.join().unwrap()).collect();
    verdicts.sort();
    assert_eq!(verdicts, ["executed", "replayed", "replayed", "replayed"]);
    bank.assert_withdrawals(1);
}

fn rejection_is_rolled_back_and_recorded(bank: Bank) {
    let request = bank.withdraw(r#"{"amount":101}"#);
    let rejected = request.gets("executed");
    assert_eq!((rejected.status, rejected.json()), (402, json!({ "error": "insufficient funds" })));
    bank.world.database.script("update wallets set balance = 1000");
    assert_eq!(request.gets("replayed").text(), rejected.text());
    bank.assert_withdrawals(0);
    assert_eq!(request.key("another").gets("executed").status, 201);
}

fn application_that_dies_after_its_claim_leaves_the_key_free(mut bank: Bank) {
    let (mut holder, request) = (bank.role.session(), bank.withdraw(WITHDRAWAL));
    holder.run(LOCK_WALLETS);
    std::thread::scope(|scope| {
        let client = scope.spawn(|| request.try_send());
        await_blocked(&bank.world.database, 1);
        bank.application.child.kill().unwrap();
        assert!(client.join().unwrap().is_err());
    });
    bank.application.child.wait().unwrap();
    holder.run("commit");
    bank.application = Process::listening(&mut bank.command, bank.port);

    // An error in the mutation leaves it free too.
    bank.world.database.script("alter table withdrawals add constraint broken check (false)");
    assert_eq!(request.send().status, 500);
    bank.world.database.script("alter table withdrawals drop constraint broken");
    bank.assert_withdrawals(0);
    request.gets("executed");
    request.gets("replayed");
    bank.assert_withdrawals(1);
}

fn ticket_that_went_stale_is_replaced(bank: Bank) {
    let (mut holder, request, database) = (bank.role.session(), bank.withdraw(WITHDRAWAL), &bank.world.database);
    holder.run(LOCK_WALLETS);
    let [first, rival] = [1, 2].map(|blocked| {
        let request = request.clone();
        let client = std::thread::spawn(move || request.send());
        await_blocked(database, blocked);
        client
    });
    for command in ["deactivate", "activate"] {
        bank.world.host.cli(&format!("release {command} withdraw 2.0.0")).success();
    }
    database.script(
        "select pg_terminate_backend(pid) from pg_stat_activity
         where datname = current_database() and wait_event = 'transactionid' and query like 'update wallets%'",
    );
    assert_eq!(first.join().unwrap().status, 500);
    holder.run("commit");
    let executed = rival.join().unwrap();
    assert_eq!((executed.status, executed.verdict().as_str()), (201, "executed"));
    bank.assert_withdrawals(1);
}

fn request_reaches_the_host_as_it_was_sent(bank: Bank) {
    for amount in ["9007199254740993", "1234567890123456789.01", "0.1"] {
        let body = format!(r#"{{"amount":{amount},"memo":"\"1.10\" \\"}}"#);
        let request = bank.withdraw(&body).key(amount).target("/wallets/%C3%A9%20100%2525/withdrawals");
        assert_eq!(request.gets("executed").json()["amount"].to_string(), amount);
        let stored = format!(r#"withdrawals where amount = {amount} and reference = '"1.10" \'"#);
        assert_eq!(bank.world.database.count(&stored), 1);
    }
    let request = bank.withdraw(WITHDRAWAL);
    request.body(r#"{"amount":1,"amount":2}"#).gets("request-invalid");
    request.target("/wallets/main/withdrawals?unknown=1").gets("request-invalid");
    request.body(" ".repeat((1 << 20) + 1)).gets("too-large");
    request.without("idempotency-key").gets("key-missing");
    let mut repeated = request.clone();
    repeated.headers.push(("idempotency-key".into(), "other".into()));
    repeated.gets("key-invalid");

    assert_eq!(request.token(&bank.world.token).send().status, 401);
    request.gets("executed");
    request.token("zoe-key").header("canonhost-scope", "alice").gets("executed");
    assert_eq!(bank.world.database.count("canonhost.records where scope = 'zoë'"), 1);
    bank.assert_withdrawals(5);
}

fn no_scope_turns_into_another(bank: Bank) {
    let request = bank.withdraw(WITHDRAWAL);
    let as_customer = |name: &str| {
        let api_key = hex::encode(name);
        bank.world.database.script(&format!("insert into customers values ('{name}', sha256('{api_key}'))"));
        request.token(&api_key)
    };
    request.gets("executed");
    request.token("zoe-key").gets("executed");
    for name in ["alice ", " alice", "alice\t", "alice\u{85}", "alice\u{a0}", "\u{3000}alice"] {
        assert_eq!(as_customer(name).send().status, 500, "{name:?}");
    }
    // As Latin-1, the first has the bytes of `zoë`, and the second, cut to one byte a character, is `alice`.
    for name in ["zoÃ«", "\u{161}lice", "zoe\u{308}"] {
        as_customer(name).gets("executed");
        assert_eq!(bank.world.database.count(&format!("canonhost.records where scope = '{name}'")), 1);
    }
    bank.assert_withdrawals(2);
}

fn nothing_runs_without_the_host_or_for_an_unknown_major(mut bank: Bank) {
    let schema = bank.folder.join("project/releases/withdraw/2.0.0/request.schema.json");
    bank.world.file("next/schema.json", std::fs::read(schema).unwrap());
    let manifest = "operation = 'withdraw'\nversion = '3.0.0'\nroute = 'POST /wallets/{wallet}/withdrawals'\n\
                    schema = 'schema.json'\ncanonicalizer = 'json@1.0.0'\n[effect]\napplication = true\n\
                    [adapter]\nfrom = '2.0.0'\nplugin = 'mapping@1.0.0'";
    let next = bank.world.file("next/release.toml", manifest);
    bank.world.host.cli_with("release publish", &[&next.parent().unwrap()]).success();
    bank.world.host.cli("release activate withdraw 3.0.0").success();
    assert!(bank.withdraw(WITHDRAWAL).gets("unavailable").text().contains("3.0.0"));

    bank.world.host.cli("release deactivate withdraw 3.0.0").success();
    bank.withdraw(WITHDRAWAL).gets("executed");
    bank.world.host.process.kill().unwrap();
    assert_eq!(bank.withdraw(WITHDRAWAL).key("another").gets("unavailable").header("retry-after"), Some("1"));
    bank.assert_withdrawals(1);
}
