//! `canonhost.claim` and `canonhost.complete`, called by a role with the least privilege.

use serde_json::json;

use super::session::{ApplicationRole, await_blocked};
use crate::support::project::{Spec, object};
use crate::support::{Database, Engine, Host, Reply, Request, World, eventually};

const PAYMENT: &str = r#"{"amount":5}"#;

pub fn ticketed(version: &str) -> Spec {
    let schema = object(&["amount"], json!({ "amount": { "type": "number" }, "ip": { "type": "string" } }));
    Spec::new(version, &schema).without_sql().tables("[effect]\napplication = true\n[volatile]\nip = \"/body/ip\"")
}

fn setting() -> Option<(World, ApplicationRole)> {
    let world = World::new(Engine::Postgres)?;
    world.release(ticketed("1.0.0"));
    let role = ApplicationRole::new(&world.database, "calls");
    Some((world, role))
}

#[track_caller]
pub fn ticket_for(request: &Request) -> String {
    request.gets("ticket").header("canonhost-ticket").unwrap().to_owned()
}

pub fn claim(ticket: &str) -> String {
    format!("begin; select canonhost.claim('{ticket}')")
}

pub fn mutate_and_complete(ticket: &str) -> String {
    format!(
        r#"insert into calls (key) values ('k');
           select canonhost.complete('{ticket}', 201, '{{"id":1}}', '{{"Location":"/1","Set-Cookie":"a=b"}}')"#
    )
}

#[test]
fn completed_claim_replays_and_its_ticket_is_spent() {
    let Some((world, role)) = setting() else { return };
    let offer = world.pay(r#"{"ip":"first","amount":5.0}"#).gets("ticket");
    let expected = json!({
        "release": "1.0.0", "major": 1, "request": { "body": { "amount": 5 } }, "volatile": { "ip": "first" },
        "scope": "alice", "key": "k", "same_major": true,
    });
    assert_eq!((offer.status, offer.json()), (202, expected));
    assert_eq!(world.database.count("canonhost.records"), 0);

    let (mut session, ticket) = (role.session(), offer.header("canonhost-ticket").unwrap());
    assert_eq!(session.run(&claim(ticket)), "t");
    let body = session.run(&format!("{}; commit", mutate_and_complete(ticket)));
    let replay = world.pay(r#"{"amount":5,"ip":"second"}"#).gets("replayed");
    assert_eq!((replay.status, replay.text()), (201, body));
    assert_eq!((replay.header("location"), replay.header("set-cookie")), (Some("/1"), None));
    world.pay(r#"{"amount":6}"#).gets("key-reused");

    assert_eq!(session.run(&claim(ticket)), "f");
    session.fails(&mutate_and_complete(ticket), "CH004");
    assert_eq!(world.calls(), 1);
}

#[test]
fn altered_or_foreign_ticket_is_refused() {
    let (Some((world, role)), Some((elsewhere, _role))) = (setting(), setting()) else { return };
    let ticket = ticket_for(&world.pay(PAYMENT));
    let (payload, signature) = ticket.split_once('.').unwrap();
    let altered = format!("{}.{signature}", payload.replace(&hex::encode("alice"), &hex::encode("carol")));
    let foreign = ticket_for(&elsewhere.pay(PAYMENT));
    let mut session = role.session();
    for forged in [&altered, &foreign, &format!("{payload}.00"), &format!("{payload}."), &ticket[1..], "", "text"] {
        session.fails(&claim(forged), "CH001");
    }
    session.fails("select canonhost.claim(null)", "CH001");
    assert_eq!(session.run(&claim(&ticket)), "t");
}

#[test]
fn expired_ticket_is_refused() {
    let Some((mut world, role)) = setting() else { return };
    world.restart(&[("CANONHOST_TICKET_LIFETIME", "1ms")]);
    let ticket = ticket_for(&world.pay(PAYMENT));
    let now_ms = |database: &Database| database.value("select canonhost.clock_ms()").parse::<i64>().unwrap();
    let issued_by_ms = now_ms(&world.database);
    eventually("the ticket expires", || (now_ms(&world.database) > issued_by_ms + 2).then_some(()));
    role.session().fails(&claim(&ticket), "CH002");
}

#[test]
fn ticket_does_not_outlive_its_activation() {
    let Some((world, role)) = setting() else { return };
    let (ticket, mut session, mut snapshot) = (ticket_for(&world.pay(PAYMENT)), role.session(), role.session());
    snapshot.run("begin isolation level repeatable read; select count(*) from calls");
    world.host.cli("release deactivate pay 1.0.0").success();
    session.fails(&claim(&ticket), "CH003");
    snapshot.fails(&format!("select canonhost.claim('{ticket}')"), "40001");

    world.host.cli("release activate pay 1.0.0").success();
    session.fails(&claim(&ticket), "CH003");
    assert_eq!(session.run(&claim(&ticket_for(&world.pay(PAYMENT)))), "t");
}

#[test]
fn ticket_does_not_outlive_the_release_that_read_its_request() {
    let Some((world, role)) = setting() else { return };
    world.release(ticketed("2.0.0").mapped("1.0.0", ""));
    let offer = world.pay(PAYMENT).major(1).gets("ticket");
    assert_eq!(offer.json()["release"], "2.0.0");
    let in_major_two = ticket_for(&world.pay(PAYMENT).key("other").major(2));
    world.host.cli("release retire pay 1").success();

    let mut session = role.session();
    session.fails(&claim(offer.header("canonhost-ticket").unwrap()), "CH003");
    world.pay(PAYMENT).major(1).gets("version-retired");
    assert_eq!(session.run(&claim(&in_major_two)), "t");
}

/// A client that is refused resubmits under a new key, so the old key must not execute any more.
#[test]
fn refusal_by_any_host_ends_the_tickets_issued_before_it() {
    let Some((world, role)) = setting() else { return };
    let other = Host::start_with(&world.database, &[("CANONHOST_MAX_BODY_BYTES", "100")]);
    let (mut session, unrelated) = (role.session(), ticket_for(&world.pay(PAYMENT).key("unrelated")));
    type Sending = fn(Request) -> Reply;
    let refusals: [(u16, Sending); 4] = [
        (400, |request| request.body("{}").send()),
        (400, |request| request.send_broken_off()),
        (413, |request| request.body(" ".repeat(200)).send()),
        (415, |request| request.header("content-encoding", "gzip").send()),
    ];
    for (index, (status, send)) in refusals.into_iter().enumerate() {
        let request = world.pay(PAYMENT).key(&index.to_string());
        let earlier = ticket_for(&request);
        assert_eq!(send(request.via(&other)).status, status);
        session.fails(&claim(&earlier), "CH003");

        let later = ticket_for(&request);
        session.fails(&claim(&earlier), "CH003");
        assert_eq!(session.run(&claim(&later)), "t");
        session.run(&format!("{}; commit", mutate_and_complete(&later)));
        request.gets("replayed");
    }

    let earlier = ticket_for(&world.pay(PAYMENT));
    session.run("begin isolation level repeatable read; select count(*) from calls");
    world.pay("{}").gets("request-invalid");
    session.fails(&format!("select canonhost.claim('{earlier}')"), "40001");
    assert_eq!(session.run(&claim(&unrelated)), "t");
}

#[test]
fn ticket_is_signed_with_hmac_sha_256() {
    let Some((world, _role)) = setting() else { return };
    let ticket = ticket_for(&world.pay(PAYMENT));
    let (payload, signature) = ticket.split_once('.').unwrap();
    let secret = world.database.value("select encode(ticket_secret, 'hex') from canonhost.catalogue");
    let [secret, payload] = [&secret, payload].map(|text| hex::decode(text).unwrap());
    let key = ring::hmac::Key::new(ring::hmac::HMAC_SHA256, &secret);
    assert_eq!(hex::encode(ring::hmac::sign(&key, &payload)), signature);
}

#[test]
fn claim_cannot_commit_without_a_storable_outcome() {
    let Some((world, role)) = setting() else { return };
    let (ticket, mut session) = (ticket_for(&world.pay(PAYMENT)), role.session());
    let endings = [
        ("commit".into(), "cannot commit without an outcome"),
        (format!("savepoint s; {}; rollback to s; commit", mutate_and_complete(&ticket)), "without an outcome"),
        (format!("select canonhost.complete('{ticket}', 500, '1')"), "not from 200 to 499"),
        (format!("select canonhost.complete('{ticket}', 200, to_jsonb(repeat('x', 1 << 20)))"), "the limit is"),
        (format!(r#"select canonhost.complete('{ticket}', 200, '1', '{{"a":"b\nc"}}')"#), "cannot be sent"),
    ];
    for (ending, cause) in endings {
        assert_eq!(session.run(&claim(&ticket)), "t");
        session.fails(&format!("insert into calls (key) values ('k'); {ending}"), cause);
    }
    assert_eq!((world.calls(), world.database.count("canonhost.records")), (0, 0));
}

#[test]
fn rival_claim_waits_and_wins_only_if_the_first_dies() {
    let Some((world, role)) = setting() else { return };
    for (key, first_commits) in [("commits", true), ("dies", false)] {
        let [one, other] = [PAYMENT, r#"{"amount":6}"#].map(|body| ticket_for(&world.pay(body).key(key)));
        let (mut first, mut rival) = (role.session(), role.session());
        first.run(&claim(&one));
        first.run(&mutate_and_complete(&one));
        let rival = std::thread::spawn(move || rival.run(&claim(&other)));
        await_blocked(&world.database, 1);
        if first_commits {
            first.run("commit");
        }
        drop(first);
        assert_eq!(rival.join().unwrap(), if first_commits { "f" } else { "t" });
        world.pay(PAYMENT).key(key).gets(if first_commits { "replayed" } else { "ticket" });
    }
    assert_eq!(world.calls(), 1);
}

#[test]
fn application_role_can_write_messages_and_read_nothing() {
    let Some((world, role)) = setting() else { return };
    let mut session = role.session();
    session.run("insert into canonhost_outbox (topic, payload) values ('paid', '1')");
    let tables = "select format('%I.%I', schemaname, tablename) from pg_tables
                  where schemaname = 'canonhost' or tablename = 'canonhost_outbox'";
    let tables = world.database.try_query(tables).unwrap().concat();
    assert!(tables.contains(&"canonhost.catalogue".to_owned()));
    for table in tables {
        session.fails(&format!("select from {table}"), "42501");
        session.fails(&format!("delete from {table}"), "42501");
    }
    session.fails("select canonhost.open_ticket('')", "42501");
    for look_up in ["look_up", "look_up_records"] {
        session.fails(&format!("select canonhost.{look_up}('{{alice}}', '{{pay}}', '{{k}}')"), "42501");
    }

    world.database.script(&format!("revoke execute on function canonhost.claim from {}", role.name));
    session.fails(&claim(&ticket_for(&world.pay(PAYMENT))), "42501");
}
