//! One list of cases for the middleware of every stack. The cases share a server, and each has keys and items of its own.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;

use serde_json::json;

use super::process::Process;
use super::protocol::APPLICATION;
use super::session::await_blocked;
use super::shop::{Shop, order};
use super::stacks::Stack;
use crate::gateway::setup::{BRIEF_WAIT, FORM, HASH_KEYS, InFlight, apply_text, described, retry_while};
use crate::support::project::{Spec, object};
use crate::support::{Printed, Reply, Request, Session, repository};

macro_rules! stacks {
    ($($test:ident: $stack:expr,)*) => {$(
        #[test]
        fn $test() {
            Shop::new($stack).map(run_cases);
        }
    )*};
}

stacks! {
    django: Stack::Python("django"),
    django_rest_framework: Stack::Python("drf"),
    fastapi_with_sqlalchemy: Stack::Python("sqlalchemy"),
    fastapi_with_async_sqlalchemy: Stack::Python("sqlalchemy-async"),
    starlette_with_psycopg: Stack::Python("psycopg"),
    starlette_with_blocking_psycopg: Stack::Python("psycopg-sync"),
    express_with_pg: Stack::Node("pg"),
    express_with_knex: Stack::Node("knex"),
    express_with_drizzle: Stack::Node("drizzle"),
    express_with_prisma: Stack::Node("prisma"),
}

#[test]
fn python_package_passes_its_own_tests() {
    run_package_tests(Stack::Python("django"), &["-m", "pytest", "-q", "-p", "no:cacheprovider", "../tests"]);
}

#[test]
fn node_package_passes_its_own_tests() {
    run_package_tests(Stack::Node("pg"), &[repository().join("sdk/node/test/index.js").to_str().unwrap()]);
}

fn run_package_tests(stack: Stack, arguments: &[&str]) {
    let Some(shop) = Shop::new(stack) else { return };
    publish(&shop);
    let mut interpreter = shop.application.interpreter(&shop.role.url(), Some((&shop.world.host.url, &shop.token)));
    Printed::by(interpreter.args(arguments)).success();
}

macro_rules! cases {
    ($($case:ident,)*) => {
        const CASES: &[(&str, fn(&Case))] = &[$((stringify!($case), $case)),*];
    };
}

cases! {
    replay_runs_no_handler_and_has_no_cookies,
    racing_duplicates_write_once,
    exception_after_a_write_leaves_the_key_new,
    refusal_after_a_write_is_rolled_back_and_recorded,
    status_that_is_no_outcome_leaves_the_key_new,
    refusal_after_a_swallowed_database_error_is_recorded,
    nested_rollback_undoes_only_its_own_writes,
    commit_inside_the_handler_waits_for_the_outcome,
    on_commit_runs_once_and_only_after_the_commit,
    any_body_replays_byte_for_byte,
    answer_too_large_to_keep_is_sent_whole_and_never_repeated,
    request_without_protection_runs_each_time,
    key_is_found_in_the_query_and_in_the_body,
    application_keeps_its_own_authentication,
    canonical_handler_serves_every_release_of_its_major,
}

const API: &str = r#"unprotected = ["POST /login"]
[errors]
body = { error = { code = "{code}", message = "{detail}" } }"#;

const NOTHING: [&str; 0] = [];

struct Case<'a> {
    shop: &'a Shop,
    origin: &'a str,
    name: &'a str,
}

impl Case<'_> {
    fn post(&self, path: &str) -> Request {
        order(self.origin, path, self.name)
    }

    /// What follows the case's name in each item that it has written.
    fn written(&self) -> Vec<String> {
        self.shop.written(self.name).iter().map(|item| item[self.name.len()..].to_owned()).collect()
    }

    /// Handlers of `/gated` stop after their write until this is dropped.
    fn close_gate(&self) -> Session {
        let mut gate = self.shop.world.database.session();
        gate.run("select pg_advisory_lock(42)");
        gate
    }

    /// Sends a request that no handler may see.
    #[track_caller]
    fn without_handler(&self, request: &Request, verdict: &str) -> Reply {
        let runs = self.shop.runs();
        let reply = request.gets(verdict);
        assert_eq!(self.shop.runs(), runs, "a handler ran");
        reply
    }

    /// Sends a request whose key is new, and then its retry. Gives the first answer.
    #[track_caller]
    fn settle(&self, request: &Request, status: u16) -> Reply {
        let first = request.gets("executed");
        assert_eq!(first.status, status, "{}", first.text());
        let replay = self.without_handler(request, "replayed");
        assert_eq!((replay.status, &replay.body), (status, &first.body));
        for name in ["content-type", "location"] {
            assert_eq!(replay.header(name), first.header(name), "{name}");
        }
        for reply in [&first, &replay] {
            assert!(!reply.headers.keys().any(|name| name.as_str().starts_with("canonhost-")), "{:?}", reply.headers);
        }
        first
    }

    /// Sends a request whose handler raises after it has written.
    #[track_caller]
    fn fail(&self, request: &Request) {
        let runs = self.shop.runs();
        assert_eq!((request.header("x-fail", "1").send().status, self.shop.runs()), (500, runs + 1));
        assert_eq!(self.written(), NOTHING);
    }
}

fn withdrawal(version: &str, field: &str) -> Spec {
    let schema = object(&[field], json!({ field: { "type": "string" } }));
    Spec::new(version, &schema).operation("withdrawals").without_sql().tables("[effect]\napplication = true")
}

fn publish(shop: &Shop) {
    let (text, renamed) = (json!({ "type": "string" }), r#"{ moved = "/body/item", to = "/body/name" }"#);
    let in_body = json!({ "item": text, "meta": object(&[], json!({ "request_id": text })) });
    for release in [
        described("1.0.0", json!({ "item": text })).operation("status").keys("key_field = '/query/token'"),
        described("1.0.0", in_body).operation("empty").keys("key_field = '/body/meta/request_id'"),
        withdrawal("1.0.0", "item"),
        withdrawal("2.0.0", "name")
            .mapped("1.0.0", renamed)
            .tables(&format!("[response]\nversion = 2\nmap = [{renamed}]")),
    ] {
        release.write(shop.world.project.path());
    }
    apply_text(&shop.world, &format!("{APPLICATION}{API}")).success();
}

fn run_cases(shop: Shop) {
    publish(&shop);
    let server = shop.serve(Some(&shop.world.host.url));
    // A thread for each case puts its name in any panic, and lets the others still run.
    let fails = |(name, run): &&(&str, fn(&Case))| {
        let case = Case { shop: &shop, origin: &server.url, name };
        let named = thread::Builder::new().name((*name).into());
        thread::scope(|scope| named.spawn_scoped(scope, || run(&case)).unwrap().join().is_err())
    };
    assert_eq!(CASES.iter().filter(fails).map(|(name, _)| *name).collect::<Vec<_>>(), NOTHING, "these cases failed");
    worker_and_host_die(shop, server);
}

fn replay_runs_no_handler_and_has_no_cookies(case: &Case) {
    let request = case.post("/orders");
    let first = case.settle(&request, 201);
    assert_eq!(first.header("location"), Some(format!("/orders/{}", first.json()["id"]).as_str()));
    assert_eq!(first.headers.get_all("set-cookie").iter().count(), 2);
    let respelled = request.token("alice.2").body(format!(r#" {{ "item" : "{}" }}"#, case.name));
    assert_eq!(case.without_handler(&respelled, "replayed").header("set-cookie"), None);
    let reused = case.without_handler(&request.body(json!({ "item": "other" })), "key-reused");
    assert_eq!((reused.status, &reused.json()["error"]["code"]), (422, &json!("key-reused")));
    case.without_handler(&request.target("/orders?coupon=a%2Fb"), "key-reused");
    case.without_handler(&request.key(""), "key-invalid");
    assert_eq!(case.written(), [""]);
}

fn racing_duplicates_write_once(case: &Case) {
    let gate = case.close_gate();
    let (runs, clients) = (case.shop.runs(), [(); 6].map(|()| InFlight::start(&case.post("/gated"))));
    await_blocked(&case.shop.world.database, clients.len());
    drop(gate);
    let replies = clients.map(|client| client.reply().unwrap());
    let count = |verdict: &str| replies.iter().filter(|reply| reply.verdict() == verdict).count();
    assert_eq!((count("executed"), count("replayed"), case.shop.runs()), (1, 5, runs + 1));
    assert!(replies.iter().all(|reply| (reply.status, &reply.body) == (201, &replies[0].body)), "{replies:?}");
    assert_eq!(case.written(), [""]);
}

fn exception_after_a_write_leaves_the_key_new(case: &Case) {
    case.fail(&case.post("/raise"));
    case.settle(&case.post("/raise"), 201);
    assert_eq!(case.written(), [""]);
}

fn refusal_after_a_write_is_rolled_back_and_recorded(case: &Case) {
    case.settle(&case.post("/status").header("x-status", "402"), 402);
    assert_eq!(case.without_handler(&case.post("/status"), "replayed").status, 402);
    assert_eq!(case.written(), NOTHING);
}

fn status_that_is_no_outcome_leaves_the_key_new(case: &Case) {
    for status in [403, 408, 429, 503] {
        let reply = case.post("/status").header("x-status", &status.to_string()).gets("executed");
        assert!(reply.status == status && reply.json()["id"].is_number(), "{reply:?}");
    }
    case.settle(&case.post("/status"), 201);
    assert_eq!(case.written(), [""]);
}

fn refusal_after_a_swallowed_database_error_is_recorded(case: &Case) {
    case.settle(&case.post("/swallow").header("x-status", "409"), 409);
    assert_eq!(case.written(), NOTHING);
}

fn nested_rollback_undoes_only_its_own_writes(case: &Case) {
    case.fail(&case.post("/nested"));
    case.settle(&case.post("/nested"), 201);
    assert_eq!(case.written(), [":before", ":after"]);
}

fn commit_inside_the_handler_waits_for_the_outcome(case: &Case) {
    case.fail(&case.post("/commit"));
    case.settle(&case.post("/commit"), 201);
    assert_eq!(case.written(), [":first", ":second"]);
}

fn on_commit_runs_once_and_only_after_the_commit(case: &Case) {
    if ["django", "drf"].contains(&case.shop.application.stack.name()) {
        case.fail(&case.post("/on-commit"));
        assert_eq!(case.shop.world.database.count("calls"), 0);
        case.settle(&case.post("/on-commit"), 201);
        assert_eq!(case.shop.world.database.count("calls"), 1);
    }
}

fn any_body_replays_byte_for_byte(case: &Case) {
    assert!(case.settle(&case.post("/binary"), 200).body.starts_with(&(0..=255).collect::<Vec<u8>>()));
    assert!(case.settle(&case.post("/empty").key("no-body"), 204).body.is_empty());
    assert_eq!(case.written(), ["", ""]);
}

fn answer_too_large_to_keep_is_sent_whole_and_never_repeated(case: &Case) {
    assert_eq!(case.post("/large").gets("executed").body.len(), 2 << 20);
    case.without_handler(&case.post("/large"), "representation-unavailable");
    assert_eq!(case.written(), [""]);
}

fn request_without_protection_runs_each_time(case: &Case) {
    let keyless = case.post("/orders").without("idempotency-key");
    for request in [&keyless, &keyless, &case.post("/login"), &case.post("/login").without("authorization")] {
        assert!((200..300).contains(&request.gets("executed").status));
    }
    assert_eq!(case.written().len(), 4);
    assert_eq!(case.shop.world.database.count(&format!("canonhost.records where key = '{}'", case.name)), 0);
}

fn key_is_found_in_the_query_and_in_the_body(case: &Case) {
    let keyless = |path: &str| case.post(path).without("idempotency-key");
    case.settle(&keyless("/status?t%6Fken=in-query"), 201);
    let with_id = |id| keyless("/empty").body(json!({ "item": case.name, "meta": { "request_id": id } }));
    case.settle(&with_id(json!("in-body")), 204);
    case.without_handler(&with_id(json!([])), "key-invalid");
    // Many handlers read JSON under any media type, so the bytes decide.
    case.without_handler(&with_id(json!([])).header("content-type", FORM), "key-invalid");
    for _ in 0..2 {
        with_id(json!(null)).gets("executed");
    }
    assert_eq!(case.written().len(), 4);
}

fn application_keeps_its_own_authentication(case: &Case) {
    let request = case.post("/orders");
    let first = case.settle(&request, 201);
    let refusal = request.without("authorization").header("canonhost-scope", "alice").send();
    assert!(refusal.status == 401 && refusal.text().contains("who are you"), "{}", refusal.text());
    assert_ne!(case.settle(&request.token("bob.1").header("canonhost-scope", "alice"), 201).body, first.body);
    assert_eq!(case.written(), ["", ""]);
}

fn canonical_handler_serves_every_release_of_its_major(case: &Case) {
    let old = case.post("/withdrawals").major(1);
    let new = old.major(2).body(json!({ "name": case.name }));
    let first = case.settle(&old, 201).json();
    assert_eq!(first, json!({ "id": first["id"], "item": case.name }));
    assert_eq!(case.without_handler(&new, "replayed").json(), json!({ "id": first["id"], "name": case.name }));
    case.shop.world.release(withdrawal("2.0.1", "name").mapped("2.0.0", ""));
    assert_eq!(case.settle(&new.key("after-a-patch"), 201).json()["name"], case.name);
    assert_eq!(case.written(), ["", ""]);
}

/// Stands at a host's address. It counts connections, and drops them until it is told where the host is.
#[derive(Default)]
struct Doorway {
    connections: AtomicUsize,
    host: OnceLock<String>,
}

impl Doorway {
    /// Gives its URL.
    fn listen(self: Arc<Self>) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                self.connections.fetch_add(1, Ordering::Relaxed);
                let host = self.host.get().and_then(|url| TcpStream::connect(url.trim_start_matches("http://")).ok());
                let Some(host) = host else { continue };
                for (mut from, mut to) in [(client.try_clone().unwrap(), host.try_clone().unwrap()), (host, client)] {
                    thread::spawn(move || (std::io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both)));
                }
            }
        });
        url
    }
}

/// The worker is killed after a write, and its successor starts while the host is away.
fn worker_and_host_die(mut shop: Shop, mut server: Process) {
    let case = Case { shop: &shop, origin: &server.url, name: "killed" };
    let (gate, client) = (case.close_gate(), InFlight::start(&case.post("/gated")));
    await_blocked(&shop.world.database, 1);
    server.child.kill().unwrap();
    assert!(client.reply().is_none());
    drop(gate);

    let doorway = Arc::new(Doorway::default());
    let server = shop.serve(Some(&doorway.clone().listen()));
    let case = Case { shop: &shop, origin: &server.url, name: "away" };
    let keyless = |path: &str| case.post(path).without("idempotency-key");
    for request in [keyless("/orders"), keyless("/empty"), case.post("/login")] {
        assert!((200..300).contains(&request.gets("executed").status));
    }
    assert_eq!(doorway.connections.load(Ordering::Relaxed), 0);
    for request in [case.post("/orders"), keyless("/status?token=away")] {
        let refusal = case.without_handler(&request, "unavailable");
        assert_eq!((refusal.status, &refusal.json()["error"]["code"]), (503, &json!("unavailable")));
    }
    assert_eq!(case.written().len(), 3);

    shop.world.restart(&[HASH_KEYS, BRIEF_WAIT]);
    doorway.host.set(shop.world.host.url.clone()).unwrap();
    let case = Case { shop: &shop, origin: &server.url, name: "killed" };
    assert_eq!(retry_while(&case.post("/gated"), "in-progress").verdict(), "executed");
    case.without_handler(&case.post("/gated"), "replayed");
    assert_eq!(case.written(), [""]);

    let case = Case { name: "impatient", ..case };
    let (gate, first) = (case.close_gate(), InFlight::start(&case.post("/gated")));
    await_blocked(&shop.world.database, 1);
    assert_eq!(case.without_handler(&case.post("/gated"), "in-progress").json()["error"]["code"], "in-progress");
    drop(gate);
    first.gets("executed");
    assert_eq!(case.written(), [""]);
}
