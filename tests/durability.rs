//! Ledgers that released versions wrote, which every later version must open and replay.
//!
//! Each folder of `tests/ledgers` holds a dump for each engine, the requests that made it, and their answers. A
//! folder never changes. To add one for a new format, run the ignored test `record_a_ledger` with
//! `CANONHOST_TEST_LEDGER` set to the folder's name.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::project::Spec;
use crate::support::{Database, Engine, Host, Printed, Request, World, repository};

/// Each stock component's marker and bytes. The dumps leave them out, since they are the released files.
fn components() -> impl Iterator<Item = (String, String)> {
    let files = repository().join("plugins/released").read_dir().unwrap().map(|entry| entry.unwrap().path());
    files.map(|file| (format!("<{}>", file.file_name().unwrap().display()), hex::encode(std::fs::read(file).unwrap())))
}

/// Fills an empty database from a folder of `tests/ledgers`.
pub fn restore(ledger: &Path, database: &Database) {
    let dump = std::fs::read_to_string(ledger.join(database.either("sqlite.sql", "postgres.sql"))).unwrap();
    database.script(&components().fold(dump, |dump, (marker, bytes)| dump.replace(&marker, &bytes)));
}

fn replay(ledger: &Path, engine: Engine) {
    let Some(database) = Database::new(engine) else { return };
    restore(ledger, &database);
    let read = |name: &str| std::fs::read_to_string(ledger.join(name)).unwrap();
    let host = Host::start(&database);
    let exchanges: Value = serde_json::from_str(&read(database.either("sqlite.json", "postgres.json"))).unwrap();
    let orders = database.count("orders");
    let mut last = None;
    for exchange in exchanges.as_array().unwrap() {
        let text = |name: &str| exchange[name].as_str().unwrap();
        let request = Request::new("POST", &host.url, text("path")).token(text("token")).key(text("key"));
        let request = request
            .header("content-type", text("media_type"))
            .header("schema-version", text("major"))
            .body(text("body"));
        let reply = request.gets(text("verdict"));
        if text("verdict") == "replayed" {
            assert_eq!((reply.status.into(), reply.text().as_str()), (exchange["status"].clone(), text("answer")));
            last = Some(request).filter(|request| request.target == "/orders").or(last);
        }
    }
    assert_eq!(database.count("orders"), orders);
    last.unwrap().key("a-new-key").gets("executed");
    assert_eq!(database.count("orders"), orders + 1);
}

#[test]
fn every_released_ledger_opens_and_replays() {
    let entries = repository().join("tests/ledgers").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let ledgers: Vec<_> = entries.filter(|path| path.is_dir()).collect();
    assert!(!ledgers.is_empty());
    for ledger in ledgers {
        [Engine::Sqlite, Engine::Postgres].into_iter().for_each(|engine| replay(&ledger, engine));
    }
}

/// Makes records of every kind, and gives the first requests and some retries of them.
fn populate(world: &World) -> Vec<Request> {
    let century = "retention = \"36500d\"\n";
    let orders = repository().join("examples/orders");
    let read = |path: &Path| std::fs::read_to_string(path).unwrap();
    world.database.script(&read(&orders.join(world.database.either("setup.sqlite.sql", "setup.postgres.sql"))));
    let order = |items: &str| {
        format!(r#"{{"customer":"c","currency":"EUR","items":[{{"sku":"é","quantity":1,"unit_price":{items}}}]}}"#)
    };
    let mut requests = Vec::new();
    for version in ["1.0.0", "1.1.0", "2.0.0"] {
        let folder = Path::new("releases/create-order").join(version);
        for file in orders.join(&folder).read_dir().unwrap().map(|entry| entry.unwrap()) {
            let start = if file.file_name() == "release.toml" { century } else { "" };
            world.file(folder.join(file.file_name()).to_str().unwrap(), format!("{start}{}", read(&file.path())));
        }
        world.host.cli_with("apply", &[&world.project.path()]).success();
        let first = world.pay(order("9007199254740993")).target("/orders").key(version).major(1);
        first.gets("executed");
        let second_major = order("9007199254740993")
            .replace(r#""c""#, r#"{"id":"c"}"#)
            .replace("EUR", "eur")
            .replace("items", "lines");
        let retries = [
            first.body(order("9007199254740993.0")),
            first.body(order("9007199254740992")),
            first.major(2).body(second_major),
        ];
        requests.extend([first].into_iter().chain(retries));
    }

    let schema = crate::requests::payment();
    let legacy = Spec::new("1.0.0", &schema)
        .without_sql()
        .canonicalizer("raw-body@1.0.0")
        .keys("verify_only = true\ndigest = \"md5\"");
    world.release(legacy.keys(century));
    world.release(Spec::new("1.1.0", &schema).canonicalizer("form@1.0.0").keys(century).mapped("1.0.0", ""));
    let digest = canonhost::protocol::Algorithm::Md5.hash(b"amount=1");
    let row = |key, digest| json!({ "scope": "alice", "operation": "pay", "key": key, "status": 200, "body": [1], "digest": digest });
    let rows = world.file("rows", format!("{}\n{}", row("imported", Some(digest)), row("unknown", None)));
    world.host.cli_with("record import --release 1.0.0", &[&rows]).success();
    let form = world.pay("amount=1").header("content-type", "application/x-www-form-urlencoded").major(1);
    form.gets("executed");
    form.key("redacted").gets("executed");
    world.host.cli("record redact --scope alice pay redacted").success();
    requests.extend(
        ["k", "imported", "unknown", "redacted"].map(|key| form.key(key)).into_iter().chain([form.body("amount=1.0")]),
    );
    requests
}

#[test]
#[ignore = "it writes a new folder of tests/ledgers"]
fn record_a_ledger() {
    let folder = repository().join("tests/ledgers").join(std::env::var("CANONHOST_TEST_LEDGER").unwrap());
    std::fs::create_dir(&folder).unwrap();
    for (engine, name) in [(Engine::Sqlite, "sqlite"), (Engine::Postgres, "postgres")] {
        let mut world = World::new(engine).unwrap();
        let exchanges = populate(&world).into_iter().map(|request| {
            let header = |name: &str| request.headers.iter().find(|(sent, _)| sent == name).unwrap().1.clone();
            let reply = request.send();
            json!({
                "path": request.target, "token": world.token, "key": header("idempotency-key"), "major": header("schema-version"),
                "media_type": header("content-type"), "body": String::from_utf8_lossy(&request.body),
                "verdict": reply.verdict(), "status": reply.status, "answer": reply.text(),
            })
        });
        let exchanges = serde_json::to_string_pretty(&exchanges.collect::<Vec<_>>()).unwrap();
        std::fs::write(folder.join(format!("{name}.json")), exchanges + "\n").unwrap();
        world.host.signal(rustix::process::Signal::TERM);
        world.host.process.wait().unwrap();
        let dump = match engine {
            Engine::Sqlite => {
                Printed::by(Command::new("sqlite3").args([&world.database.url["sqlite://".len()..], ".dump"]))
            }
            Engine::Postgres => {
                Printed::by(Command::new("pg_dump").args(["--inserts", "--no-owner", &world.database.url]))
            }
        };
        let dump = components().fold(dump.success(), |dump, (marker, bytes)| dump.replace(&bytes, &marker));
        // Lines for psql itself are not SQL.
        let lines = dump.lines().filter(|line| !line.starts_with('\\') && !line.starts_with("--") && !line.is_empty());
        std::fs::write(folder.join(format!("{name}.sql")), lines.map(|line| format!("{line}\n")).collect::<String>())
            .unwrap();
    }
}
