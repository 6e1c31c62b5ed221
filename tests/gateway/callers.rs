//! How the scope is found from the clients' own credentials.

use serde_json::json;

use super::service::{Act, HALF_AN_ANSWER, Service, answer};
use super::setup::*;
use crate::support::{Database, eventually};

crate::on_both_engines!(Database: id_is_the_scope_and_no_two_callers_share_one);

fn id_is_the_scope_and_no_two_callers_share_one(database: Database) {
    let gateway = Gateway::on(database, USUAL, &[]);
    gateway.post("k").gets("executed");
    assert_eq!(scope_of(&gateway, "k"), "alice");
    gateway.post("k").token("alice.refreshed").gets("replayed");
    gateway.post("k").token("bob.1").gets("executed");

    gateway.post("k").token(&gateway.token).gets("replayed");
    gateway.post("own").token(&gateway.token).gets("executed");
    assert!(gateway.service.last_call().header("authorization").is_empty());
    gateway.post("own").token(&format!("ch_{}", "0".repeat(48))).gets("unauthenticated");
    assert_eq!(gateway.service.lookups().len(), 3);

    let long = "x".repeat(5000);
    let ids = [
        json!(9_007_199_254_740_992_u64),
        json!(9_007_199_254_740_993_u64),
        json!("Alice"),
        json!("alice\0"),
        json!("zoë"),
        json!(format!("{long}1")),
        json!(format!("{long}2")),
    ];
    for (verdict, round) in [("executed", 1), ("replayed", 2)] {
        for (index, id) in ids.iter().enumerate() {
            gateway.service.script_lookups([Act::json(200, json!({ "id": id }))]);
            gateway.post("k").token(&format!("token-{index}-{round}")).gets(verdict);
        }
    }
    assert_eq!(gateway.database.count("canonhost.records where scope = '9007199254740993'"), 1);
    assert!(gateway.database.count("canonhost.records where scope like 'sha256:%'") >= 3);
}

#[test]
fn lookup_carries_only_the_credentials_and_is_shared_and_cached_by_all_of_them() {
    let caller = &format!("{ASK}\ncredentials = [\"Authorization\", \"Cookie\"]\ncache_for = \"1h\"");
    let gateway = Gateway::new(Api { caller, ..USUAL });
    let request = gateway.post("").header("host", "north.test").header("cookie", "s=1").header("x-other", "1");
    gateway.service.script_lookups([Act::Hold]);
    let clients = ["a", "b", "c", "d"].map(|key| InFlight::start(&request.key(key)));
    let mut lookup = gateway.service.held();
    gateway.get("/").gets("executed");
    lookup.write(answer(200, "connection: close\r\n", json!({ "id": "alice" })));
    for client in clients {
        client.gets("executed");
    }
    request.key("e").header("x-other", "2").gets("executed");
    let [lookup] = &gateway.service.lookups()[..] else { panic!("{:?}", gateway.service.lookups()) };
    assert_eq!((lookup.method.as_str(), lookup.text()), ("GET", ""));
    let sent =
        ["host", "authorization", "cookie", "x-other", "idempotency-key"].map(|name| lookup.header(name).concat());
    assert_eq!(sent, ["north.test", "Bearer alice.1", "s=1", "", ""]);

    let mut repeated = request.clone();
    repeated.headers.push(("cookie".into(), "s=2".into()));
    let others =
        [request.header("cookie", "s=2"), request.without("cookie"), request.header("host", "south.test"), repeated];
    for (index, other) in others.iter().enumerate() {
        other.key("a").gets("replayed");
        assert_eq!(gateway.service.lookups().len(), index + 2);
    }

    gateway.apply(Api { caller: &caller.replace("1h", "200ms"), ..USUAL }).success();
    request.key("a").gets("replayed");
    gateway.service.script_lookups([Act::status(401)]);
    eventually("the revoked token stops replaying", || (request.key("a").send().status == 401).then_some(()));
}

#[test]
fn refusal_of_a_lookup_is_relayed_and_any_other_failure_is_unavailable() {
    let (gateway, elsewhere) = (Gateway::on(sqlite(), USUAL, &[BRIEF_TIMEOUT]), Service::start());
    let stranger = gateway.post("k").token("stranger").send();
    assert_eq!((stranger.status, stranger.json()), (401, json!({ "error": "who?" })));
    assert_eq!(stranger.header("www-authenticate"), Some("Bearer realm=\"shop\""));
    assert_eq!(gateway.post("k").without("authorization").send().status, 401);
    gateway.service.script_lookups([Act::status(403)]);
    assert_eq!(gateway.post("k").token("suspended").send().json()["from_service"], 403);

    let named = |id| Act::json(200, json!({ "id": id }));
    let failures = [
        Act::json(500, json!({ "id": "alice" })),
        Act::status(404),
        Act::status(429),
        Act::Write(answer(302, &format!("location: {}/me\r\n", elsewhere.url), "")),
        Act::json(200, "<html>"),
        Act::json(200, "{}"),
        named(json!(null)),
        named(json!("")),
        named(json!(false)),
        named(json!({})),
        Act::Reset,
        Act::WriteAndClose(HALF_AN_ANSWER),
    ];
    for (index, failure) in failures.into_iter().enumerate() {
        gateway.service.script_lookups([failure.clone(), failure]);
        gateway.post("k").body(index).gets("unavailable");
    }

    gateway.service.script_lookups([Act::Hold, Act::Hold]);
    let clients = ["alice.1", "alice.2"].map(|token| InFlight::start(&gateway.post("k").token(token)));
    let (_silent, mut stalled) = (gateway.service.held(), gateway.service.held());
    stalled.write(HALF_AN_ANSWER);
    gateway.post("k").token("bob.1").gets("executed");
    for client in clients {
        client.gets("unavailable");
    }
    assert_eq!((gateway.service.call_count(), record_count(&gateway), elsewhere.lookups().len()), (1, 1, 0));
    gateway.post("k").gets("executed");
}

#[test]
fn scope_comes_from_a_header_of_another_server_and_joins_the_tenant() {
    let mut sign_in = Service::start();
    let caller = &format!("ask = \"{}/me\"\nscope = \"X-User\"\nscope_headers = [\"X-Tenant\"]", sign_in.url);
    let gateway = Gateway::new(Api { caller, ..USUAL });
    let user = |name: &str| Act::Write(format!("HTTP/1.1 204 No Content\r\nx-user: {name}\r\n\r\n"));
    let send = |key, tenant, name: &str, verdict| {
        sign_in.script_lookups([user(name)]);
        gateway.post(key).token(name).header("x-tenant", tenant).header("host", "shop.test").gets(verdict);
    };
    send("first", "north", "7", "executed");
    assert_eq!(scope_of(&gateway, "first"), "north:7");
    send("first", "north", "7", "replayed");
    send("first", "south", "7", "executed");
    send("k", "a:b", "c", "executed");
    send("k", "a", "b:c", "executed");
    assert_eq!(sign_in.lookups()[0].header("host"), [sign_in.address.to_string()]);

    sign_in.script_lookups([]);
    gateway.post("k").header("x-tenant", "north").gets("unavailable");
    sign_in.stop();
    gateway.post("k").token("bob.1").header("x-tenant", "north").gets("unavailable");
    gateway.keyless().gets("executed");
    assert_eq!((gateway.service.call_count(), gateway.service.lookups().len()), (5, 0));
}

#[test]
fn api_key_is_hashed_into_the_scope() {
    let gateway = Gateway::new(Api { caller: API_KEY, ..USUAL });
    let with = |credential| gateway.post("k").header("authorization", credential);
    with("Bearer sk_one").gets("executed");
    assert_eq!(gateway.service.last_call().header("authorization"), ["Bearer sk_one"]);
    let scope = scope_of(&gateway, "k");
    assert!(scope.starts_with("key:") && !gateway.database.files_contain("sk_one"), "{scope}");
    with("bearer sk_one").gets("replayed");
    with("Bearer SK_ONE").gets("executed");
    with("").gets("unauthenticated");
    with("").without("authorization").gets("unauthenticated");
    gateway.keyless().without("authorization").gets("executed");
    assert_eq!((gateway.service.call_count(), gateway.service.lookups().len()), (3, 0));
}

#[test]
fn without_a_caller_table_only_the_hosts_own_tokens_give_a_scope() {
    let gateway = Gateway::new(Api { caller: "", ..USUAL });
    gateway.post("k").gets("unauthenticated");
    gateway.pay(TEN).gets("executed");
    gateway.pay(TEN).gets("replayed");
    assert!(gateway.service.last_call().header("authorization").is_empty());
    assert_eq!((gateway.service.call_count(), scope_of(&gateway, "k").as_str()), (1, "alice"));
}
