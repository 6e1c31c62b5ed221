//! The host's side of the middleware protocol. These tests are the middleware, written from the reference.

use ring::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use serde_json::{Value, json};

use super::session::{ApplicationRole, await_blocked};
use super::tickets::{claim, ticket_for, ticketed};
use crate::gateway::service::{Act, LOSE_ANSWER, answer};
use crate::gateway::setup::{
    API_KEY, Api, BRIEF_WAIT, ELEVEN, Gateway, HASH_KEYS, InFlight, TEN, TEN_RESPELLED, USUAL, apply_text, described,
    keys_to_reconcile, number, record_count, scope_of,
};
use crate::support::{Database, Engine, Reply, Request, World, eventually};

pub const APPLICATION: &str = "[service]\napplication = true\n";

struct Middleware {
    role: ApplicationRole,
    /// About `POST /pay` of [`TEN`] by `alice`, with the key `k`.
    ask: Request,
}

impl Middleware {
    fn of(world: &World) -> Self {
        let token = world.host.cli("token create --delegate").success();
        let ask = world.pay(TEN).token(token.trim()).header("canonhost-middleware", "1");
        Self { role: ApplicationRole::new(&world.database, "calls"), ask: ask.header("canonhost-scope", "alice") }
    }

    /// Runs a request whose key is new, with this outcome.
    #[track_caller]
    fn run(&self, ask: &Request, outcome: &[u8]) -> Value {
        let (offer, mut session) = (offer(ask), self.role.session());
        assert_eq!(session.run(&claim(ticket(&offer))), "t");
        session.run(&format!("{}; commit", complete(&offer, outcome)));
        offer
    }

    fn rules(&self) -> Value {
        self.role.session().run("select canonhost.middleware_rules()").parse().unwrap()
    }
}

fn setting(api: &str, environment: &[(&str, &str)]) -> Option<(World, Middleware)> {
    let world = World::on(Database::new(Engine::Postgres)?, &[&[HASH_KEYS], environment].concat());
    apply_text(&world, api).success();
    let middleware = Middleware::of(&world);
    Some((world, middleware))
}

#[track_caller]
fn told(ask: &Request, action: &str) -> Reply {
    let reply = ask.send();
    assert_eq!(reply.header("canonhost-action"), Some(action), "{} {}", reply.status, reply.text());
    reply
}

#[track_caller]
fn relayed(ask: &Request, verdict: &str) -> Reply {
    let reply = told(&again(ask), "relay");
    assert_eq!(reply.verdict(), verdict, "{}", reply.text());
    reply
}

fn again(ask: &Request) -> Request {
    ask.header("canonhost-again", "1")
}

#[track_caller]
fn offer(ask: &Request) -> Value {
    told(&again(ask), "run").json()
}

fn ticket(offer: &Value) -> &str {
    offer["ticket"].as_str().unwrap()
}

fn complete(offer: &Value, outcome: &[u8]) -> String {
    let [key, aad] = ["outcome_key", "outcome_aad"].map(|name| hex::decode(offer[name].as_str().unwrap()).unwrap());
    let (key, mut sealed) = (LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &key).unwrap()), outcome.to_vec());
    key.seal_in_place_append_tag(Nonce::assume_unique_for_key([0; 12]), Aad::from(aad), &mut sealed).unwrap();
    format!("select canonhost.complete_bytes('{}', 201, decode('{}', 'hex'))", ticket(offer), hex::encode(sealed))
}

#[test]
fn outcome_replays_byte_for_byte_and_is_stored_unreadable() {
    let Some((world, middleware)) = setting(APPLICATION, &[("CANONHOST_MAX_OUTCOME_BYTES", "2000")]) else { return };
    let ask = &middleware.ask;
    let headers = r#"{"content-type":"image/png","location":"/secret","set-cookie":"a=b","canonhost-action":"run"}"#;
    let first = middleware.run(ask, &[headers.as_bytes(), b"\n\xff\0\nsecret"].concat());
    assert_eq!((&first["canonical"], &first["same_major"]), (&Value::Null, &true.into()));
    assert_eq!((&first["not_executed"], &first["max_outcome_bytes"]), (&json!([401, 403, 425, 429]), &2000.into()));

    let replay = relayed(&ask.body(TEN_RESPELLED), "replayed");
    assert_eq!((replay.status, replay.body.as_slice()), (201, &b"\xff\0\nsecret"[..]));
    assert_eq!(["location", "set-cookie"].map(|name| replay.header(name)), [Some("/secret"), None]);
    relayed(&ask.body(ELEVEN), "key-reused");
    relayed(&ask.target("/refund"), "key-reused");
    let stored = world.database.value("select r::text from canonhost.records r");
    let claims = String::from_utf8(hex::decode(ticket(&first).split('.').next().unwrap()).unwrap()).unwrap();
    for secret in ["secret", &hex::encode("secret"), first["outcome_key"].as_str().unwrap()] {
        assert!(!stored.contains(secret) && !claims.contains(secret), "{secret} is in {stored} or {claims}");
    }

    let large = ask.key("large");
    assert_ne!(offer(&large)["outcome_key"], offer(&large)["outcome_key"]);
    let oversized = offer(&large);
    let store_too_much = format!("{}; {}", claim(ticket(&oversized)), complete(&oversized, &[b'x'; 2001]));
    middleware.role.session().fails(&store_too_much, "the limit is 2000");
    middleware.run(&large, b"");
    relayed(&large, "representation-unavailable");
}

#[test]
fn each_form_of_complete_needs_a_claim_of_its_own_protocol() {
    let Some((world, middleware)) = setting(APPLICATION, &[]) else { return };
    world.release(ticketed("1.0.0").operation("own"));
    let (offer, mut session) = (offer(&middleware.ask), middleware.role.session());
    let (ours, other) = (ticket(&offer), ticket_for(&world.pay(TEN).target("/own").key("other")));
    session.fails(&complete(&offer, b"{}\n"), "CH004");
    session.fails(&format!("{}; select canonhost.complete('{ours}', 201, '{{}}')", claim(ours)), "CH004");
    session.fails(&format!("{}; {}", claim(&other), complete(&offer, b"{}\n").replace(ours, &other)), "CH004");
    let altered = complete(&offer, b"{}\n").replace(&hex::encode("alice"), &hex::encode("carol"));
    session.fails(&format!("{}; {altered}", claim(ours)), "CH004");
    session.fails(&format!("{}; select canonhost.complete_bytes('{ours}', 201, null)", claim(ours)), "encrypted");
    session.fails(&format!("{}; commit", claim(ours)), "without an outcome");
    assert_eq!(record_count(&world), 0);

    // An outcome of a release with an effect of its own is encrypted all the same.
    let own = middleware.ask.target("/own");
    assert_eq!(middleware.run(&own, b"{}\n1")["canonical"]["request"], json!({ "body": { "amount": 10 } }));
    assert_eq!(relayed(&own, "replayed").text(), "1");
}

#[test]
fn ticket_that_was_issued_on_a_guess_is_checked_by_its_claim() {
    let Some((world, middleware)) = setting(APPLICATION, &[BRIEF_WAIT]) else { return };
    let (ask, mut session) = (&middleware.ask, middleware.role.session());
    let (first, second) = (offer(ask), told(ask, "run").json());
    let mut rival = middleware.role.session();
    rival.run(&claim(ticket(&first)));
    session.fails(&claim(ticket(&second)), "55P03");
    rival.run(&format!("{}; commit", complete(&first, b"{}\n")));
    assert_eq!(session.run(&claim(ticket(&second))), "f");
    session.run("rollback");

    let refused = ask.key("refused");
    let earlier = told(&refused, "run").json();
    relayed(&refused.body("x".repeat((10 << 20) + 1)), "too-large");
    session.fails(&claim(ticket(&earlier)), "CH003");
    middleware.run(&refused, b"{}\n");

    let earlier = told(&ask.key("revoked"), "run").json();
    let tokens = world.host.cli("token list --json").json();
    let delegate = tokens.as_array().unwrap().iter().find(|token| token["role"] == "delegate").unwrap();
    world.host.cli_with("token revoke", &[&delegate["id"].as_str().unwrap()]).success();
    session.fails(&claim(ticket(&earlier)), "CH003");
    assert!(relayed(&ask.key("revoked"), "unavailable").text().contains("delegating token"));
}

#[test]
fn wait_for_a_rival_leaves_the_handler_its_own_lock_timeout() {
    let Some((world, middleware)) = setting(APPLICATION, &[("CANONHOST_DUPLICATE_WAIT", "100s")]) else { return };
    let ([first, second], mut rival) = ([(); 2].map(|()| offer(&middleware.ask)), middleware.role.session());
    rival.run(&claim(ticket(&first)));
    std::thread::scope(|scope| {
        let waiting = format!("set lock_timeout = '7ms'; {}; show lock_timeout", claim(ticket(&second)));
        let mut session = middleware.role.session();
        let waiter = scope.spawn(move || session.run(&waiting));
        await_blocked(&world.database, 1);
        rival.run("rollback");
        assert_eq!(waiter.join().unwrap(), "7ms");
    });
}

#[test]
fn host_says_what_to_do_with_a_request_that_gets_no_ticket() {
    let api = format!("headers = ['Host']\n{APPLICATION}unprotected = ['POST /login']");
    let Some((world, middleware)) = setting(&api, &[]) else { return };
    let ask = &middleware.ask.header("canonhost-host", "shop.example");
    told(&ask.without("idempotency-key"), "pass");
    told(&ask.target("/login").without("canonhost-scope"), "pass");
    for anonymous in [ask.without("canonhost-scope"), ask.header("canonhost-scope", "")] {
        assert_eq!(told(&anonymous, "anonymous").verdict(), "unauthenticated");
    }
    relayed(&ask.key(""), "key-invalid");
    relayed(&ask.token(&world.token), "unavailable");
    relayed(&ask.header("canonhost-middleware", "2"), "unavailable");
    assert_eq!(world.pay(TEN).gets("unavailable").header("canonhost-action"), None);

    middleware.run(ask, b"{}\n");
    relayed(&ask.header("host", "another-name-of-the-host"), "replayed");
    relayed(&ask.header("canonhost-host", "other.example"), "key-reused");
    offer(&ask.header("canonhost-scope", "bob"));
}

#[test]
fn release_only_adds_understanding() {
    let Some((world, middleware)) = setting(APPLICATION, &[]) else { return };
    let ask = &middleware.ask;
    middleware.run(&ask.key("plain"), b"{}\n");
    world.release(described("1.0.0", json!({ "amount": number(), "currency": { "default": "EUR" } })));
    relayed(&ask.key("plain"), "replayed");

    let request = json!({ "body": { "amount": 10, "currency": "EUR" } });
    let canonical = json!({ "release": "1.0.0", "major": 1, "request": request, "volatile": {} });
    assert_eq!(middleware.run(ask, b"{}\n")["canonical"], canonical);
    relayed(&ask.body(&request["body"]), "replayed");
    assert_eq!(middleware.run(&ask.key("invalid").body("[1]"), b"{}\n")["canonical"], Value::Null);
}

#[test]
fn rules_follow_the_file_and_the_releases() {
    let Some(database) = Database::new(Engine::Postgres) else { return };
    let world = World::on(database, &[HASH_KEYS]);
    let middleware = Middleware::of(&world);
    middleware.role.session().fails("select canonhost.middleware_rules()", "CH005");
    assert!(relayed(&middleware.ask, "unavailable").text().contains("application = true"));

    let errors = "[errors.unavailable]\nstatus = 500\nbody = { error = '{code}' }\nheaders = { Retry-After = '9' }";
    apply_text(&world, &format!("key_field = '/query/token'\n{APPLICATION}unprotected = ['PUT /a/{{b}}']\n{errors}"))
        .success();
    let meta = json!({ "meta": { "type": "object", "properties": { "a/b": { "type": "string" } } } });
    described("1.0.0", meta).keys("key_field = '/body/meta/a~1b'").write(world.project.path());
    described("1.0.0", json!({})).operation("strict").keys("key_required = true").write(world.project.path());
    described("1.0.0", json!({})).operation("usual").write(world.project.path());
    world.release(ticketed("1.0.0").operation("own"));
    let rules = middleware.rules();
    let keys = json!([
        { "route": null, "in": "query", "names": ["token"] },
        { "route": "POST /own", "in": "always", "names": [] },
        { "route": "POST /pay", "in": "body", "names": ["meta", "a/b"] },
        { "route": "POST /strict", "in": "always", "names": [] },
    ]);
    assert_eq!((&rules["keys"], &rules["unprotected"]), (&keys, &json!(["PUT /a/{b}"])));
    let headers = json!({ "canonhost-problem": "unavailable", "content-type": "application/json", "retry-after": "9" });
    let unavailable = json!({ "status": 500, "headers": headers, "body": r#"{"error":"unavailable"}"# });
    assert_eq!(rules["problems"]["unavailable"], unavailable);
    assert_eq!(["in-progress", "too-large"].map(|code| &rules["problems"][code]["status"]), [409, 413]);
}

#[test]
fn plain_records_expire() {
    let api = format!("{APPLICATION}retention = '1s'");
    let Some((world, middleware)) = setting(&api, &[("CANONHOST_SWEEP_INTERVAL", "100ms")]) else { return };
    middleware.run(&middleware.ask, b"{}\n");
    eventually("the record is swept", || (record_count(&world) == 0).then_some(()));
}

#[test]
fn application_needs_postgresql_and_hash_keys() {
    apply_text(&World::on(Database::new(Engine::Sqlite).unwrap(), &[HASH_KEYS]), APPLICATION).refusal(&["PostgreSQL"]);
    let Some(world) = World::new(Engine::Postgres) else { return };
    apply_text(&world, APPLICATION).refusal(&["CANONHOST_HASH_KEYS"]);
}

#[test]
fn middleware_takes_over_the_gateways_keys_in_every_state() {
    let Some(database) = Database::new(Engine::Postgres) else { return };
    let gateway = Gateway::on(database, USUAL, &[BRIEF_WAIT, ("CANONHOST_EFFECT_TIMEOUT", "100s")]);
    let (middleware, long_name) = (Middleware::of(&gateway), "n".repeat(300));
    let ask = |key: &str| middleware.ask.key(key);
    let settled = gateway.post("settled").gets("executed");
    gateway.post("long").token(&format!("{long_name}.1")).gets("executed");
    assert!(scope_of(&gateway, "long").starts_with("sha256:"));
    gateway.service.script([LOSE_ANSWER]);
    gateway.post("doubtful").gets("needs-reconciliation");
    told(&ask("settled"), "pass");
    let (overtaken, mut service) = gateway.hold(&gateway.post("overtaken"));

    let printed = apply_text(&gateway, APPLICATION);
    let warning = "must name the same scopes as the gateway did (/id in the answer of /me)";
    assert!(printed.succeeded && (printed.stdout.clone() + &printed.stderr).contains(warning), "{printed:?}");
    assert_eq!(relayed(&ask("settled").body(TEN_RESPELLED), "replayed").body, settled.body);
    relayed(&ask("long").header("canonhost-scope", &long_name), "replayed");
    relayed(&ask("settled").body(ELEVEN), "key-reused");
    relayed(&ask("doubtful"), "needs-reconciliation");
    gateway.post("new").gets("unavailable");

    // The call that was on its way finds its own record, and runs nothing.
    let busy = relayed(&ask("overtaken"), "in-progress");
    service.write(answer(busy.status, "canonhost-problem: in-progress\r\n", busy.text()));
    overtaken.gets("in-progress");
    middleware.run(&ask("overtaken"), b"{}\n");

    assert_eq!(keys_to_reconcile(&gateway), ["doubtful"]);
    gateway.host.cli("record resolve --scope alice * doubtful --status 202").success();
    assert_eq!(relayed(&ask("doubtful"), "replayed").status, 202);
    gateway.apply(USUAL).refusal(&["[caller]"]);
}

#[test]
fn application_cannot_take_over_scopes_that_are_hashes_of_api_keys() {
    let Some(database) = Database::new(Engine::Postgres) else { return };
    let gateway = Gateway::on(database, Api { caller: API_KEY, ..USUAL }, &[]);
    gateway.post("k").gets("executed");
    apply_text(&gateway, APPLICATION).refusal(&["[caller]", "execute twice"]);
}

#[test]
fn problem_of_a_middleware_behind_the_gateway_is_no_outcome() {
    let gateway = Gateway::new(USUAL);
    for code in ["unavailable", "in-progress", "needs-reconciliation"] {
        gateway.service.script([Act::Write(answer(400, &format!("canonhost-problem: {code}\r\n"), "{}"))]);
        InFlight::start(&gateway.post(code)).gets("needs-reconciliation");
    }
    assert_eq!(keys_to_reconcile(&gateway).len(), 3);
}
