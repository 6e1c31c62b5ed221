//! What these tests start from: an `api.toml`, a host that follows it, and the service behind.

use std::thread::JoinHandle;

use serde_json::Value;

use super::service::{Act, Connection, Service};
use crate::support::project::{Spec, object};
use crate::support::{Database, Engine, Host, Printed, Reply, Request, World, eventually};

pub const HASH_KEYS: (&str, &str) = ("CANONHOST_HASH_KEYS", "first:a-secret-of-more-than-32-characters");
pub const BRIEF_WAIT: (&str, &str) = ("CANONHOST_DUPLICATE_WAIT", "200ms");
pub const BRIEF_TIMEOUT: (&str, &str) = ("CANONHOST_EFFECT_TIMEOUT", "2s");

pub const TEN: &str = r#"{"amount":10}"#;
pub const TEN_RESPELLED: &str = r#"{ "amount": 1e1 }"#;
pub const ELEVEN: &str = r#"{"amount":11}"#;
pub const FORM: &str = "application/x-www-form-urlencoded";

pub const ASK: &str = "ask = \"/me\"\nscope = \"/id\"";
pub const API_KEY: &str = "api_key = true";

/// The parts of a gateway's `api.toml`.
#[derive(Clone, Copy)]
pub struct Api<'a> {
    pub keys: &'a str,
    /// Follows `url` in `[service]`.
    pub service: &'a str,
    /// Without it there is no `[caller]`.
    pub caller: &'a str,
    pub tables: &'a str,
}

/// It finds callers by asking the service.
pub const USUAL: Api = Api { keys: "", service: "", caller: ASK, tables: "" };

impl Api<'_> {
    pub fn text(&self, url: &str) -> String {
        let Self { keys, service, caller, tables } = self;
        let caller = if caller.is_empty() { String::new() } else { format!("[caller]\n{caller}") };
        format!("{keys}\n[service]\nurl = \"{url}\"\n{service}\n{caller}\n{tables}\n")
    }
}

pub struct Gateway {
    pub world: World,
    pub service: Service,
}

impl std::ops::Deref for Gateway {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

pub fn sqlite() -> Database {
    Database::new(Engine::Sqlite).unwrap()
}

impl Gateway {
    /// For tests in which the engine and the host's settings play no part.
    #[track_caller]
    pub fn new(api: Api) -> Self {
        Self::on(sqlite(), api, &[])
    }

    #[track_caller]
    pub fn on(database: Database, api: Api, environment: &[(&str, &str)]) -> Self {
        let world = World::on(database, &[&[HASH_KEYS], environment].concat());
        let gateway = Self { world, service: Service::start() };
        gateway.apply(api).success();
        gateway
    }

    pub fn apply(&self, api: Api) -> Printed {
        apply_text(self, &api.text(&self.service.url))
    }

    pub fn restart(&mut self, environment: &[(&str, &str)]) {
        self.world.restart(&[&[HASH_KEYS], environment].concat());
    }

    pub fn another_host(&self, environment: &[(&str, &str)]) -> Host {
        Host::start_with(&self.database, &[&[HASH_KEYS], environment].concat())
    }

    /// `POST /pay` of [`TEN`], with a token of `alice`'s that the service knows.
    pub fn post(&self, key: &str) -> Request {
        self.pay(TEN).token("alice.1").key(key)
    }

    pub fn keyless(&self) -> Request {
        self.post("").without("idempotency-key")
    }

    pub fn get(&self, target: &str) -> Request {
        Request::new("GET", &self.host.url, target)
    }

    /// Starts a request, and gives the service's end of the call once it has arrived there.
    #[track_caller]
    pub fn hold(&self, request: &Request) -> (InFlight, Connection) {
        self.service.script([Act::Hold]);
        (InFlight::start(request), self.service.held())
    }

    /// Sends a request that the service answers with this status, and expects that very answer.
    #[track_caller]
    pub fn expect_relayed(&self, request: &Request, status: u16) {
        self.service.script([Act::status(status)]);
        let reply = request.gets("executed");
        assert_eq!((reply.status, &reply.json()["from_service"]), (status, &status.into()));
    }

    /// A connection on which the text has been sent as it is.
    pub fn send_raw(&self, text: &str) -> Connection {
        let mut client = Connection::to(&self.host.url);
        client.write(text);
        client
    }
}

pub struct InFlight(JoinHandle<Option<Reply>>);

impl InFlight {
    pub fn start(request: &Request) -> Self {
        let request = request.clone();
        Self(std::thread::spawn(move || request.try_send().ok()))
    }

    /// `None` if no whole answer came.
    pub fn reply(self) -> Option<Reply> {
        self.0.join().unwrap()
    }

    #[track_caller]
    pub fn gets(self, verdict: &str) -> Reply {
        let reply = self.reply().expect("no answer came");
        assert_eq!(reply.verdict(), verdict, "{} {}", reply.status, reply.text());
        reply
    }
}

pub fn apply_text(world: &World, text: &str) -> Printed {
    world.file("api.toml", text);
    world.host.cli_with("apply", &[&world.project.path()])
}

/// Retries for as long as the answer is this verdict.
#[track_caller]
pub fn retry_while(request: &Request, verdict: &str) -> Reply {
    eventually(&format!("{verdict} ends"), || Some(request.send()).filter(|reply| reply.verdict() != verdict))
}

/// A release that describes a route of the service, with these optional fields.
pub fn described(version: &str, properties: Value) -> Spec {
    Spec::new(version, &object(&[], properties)).without_sql().tables("[effect]\nservice = true")
}

pub fn number() -> Value {
    serde_json::json!({ "type": "number" })
}

pub fn record_count(world: &World) -> usize {
    world.database.count("canonhost.records")
}

/// The keys that wait for an operator, sorted.
pub fn keys_to_reconcile(world: &World) -> Vec<String> {
    let entries = world.host.cli("record reconciliations --json").json();
    let mut keys: Vec<String> =
        entries.as_array().unwrap().iter().map(|entry| entry["record"]["key"].as_str().unwrap().into()).collect();
    keys.sort();
    keys
}

/// The scope of the one record with this key.
#[track_caller]
pub fn scope_of(world: &World, key: &str) -> String {
    world.database.value(&format!("select scope from canonhost.records where key = '{key}'"))
}

/// The sum of `canonhost_requests_total` over this verdict.
pub fn counted(host: &Host, verdict: &str) -> u64 {
    let (metrics, label) = (host.admin("GET", "/metrics").send().text(), format!("verdict=\"{verdict}\""));
    let lines = metrics.lines().filter(|line| line.starts_with("canonhost_requests_total") && line.contains(&label));
    lines.map(|line| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap()).sum()
}
