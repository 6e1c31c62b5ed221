//! What the host's role needs, and what other roles can do with the outbox.

use crate::providers::server::Server;
use crate::requests::{TEN, first};
use crate::support::cluster::Cluster;
use crate::support::project::{LOG_CALL, calls_table};
use crate::support::{Engine, Host, World};

/// As on Supabase, the role `anon` gets everything that is made in `public`. Here it gets other schemas' tables too.
pub const GENEROUS_DEFAULTS: &str = "
    create role anon login;
    alter default privileges in schema public grant all on tables to anon;
    alter default privileges in schema public grant all on sequences to anon;
    alter default privileges in schema public grant all on functions to anon;
    alter default privileges grant all on tables to anon;
    alter default privileges grant usage on schemas to anon;";

pub const WRITE_MESSAGE: &str = "insert into canonhost_outbox (topic, payload) values ('paid', '1')";

/// Asserts that the role can neither read nor forge a message, and has no privilege on any table of the host.
#[track_caller]
pub fn assert_is_shut_out(cluster: &Cluster, role: &str) {
    let mut session = cluster.database_as(role).session();
    for outbox in ["canonhost_outbox", "canonhost.canonhost_outbox"] {
        session.fails(&format!("select payload from {outbox}"), "42501");
        session.fails(&format!("insert into {outbox} (topic, payload) values ('paid', '666')"), "42501");
        session.fails(&format!("delete from {outbox}"), "42501");
    }
    let open_tables = format!(
        "select relname from pg_class where relnamespace = 'canonhost'::regnamespace and relkind = 'r'
         and (has_table_privilege('{role}', oid, 'delete, truncate, trigger')
              or has_any_column_privilege('{role}', oid, 'select, insert, update'))"
    );
    assert_eq!(cluster.database_as("postgres").try_query(&open_tables).unwrap().concat(), [""; 0]);
}

/// Asserts that exactly so many messages are waiting, and that a subscriber gets them.
#[track_caller]
pub fn assert_delivers(world: &World, messages: usize) {
    assert_eq!(world.database.count("canonhost.canonhost_outbox"), messages);
    let subscriber = Server::start();
    world.host.cli(&format!("subscriber add books --topic paid --url {}", subscriber.url)).success();
    subscriber.await_calls(messages);
}

#[test]
fn default_privileges_do_not_open_the_outbox() {
    let Some(cluster) = Cluster::private(&[]) else { return };
    let database = cluster.database_as("postgres");
    database.script(GENEROUS_DEFAULTS);
    let world = World::on(database, &[]);
    assert_is_shut_out(&cluster, "anon");
    world.database.script("grant all on all tables in schema public to anon");
    assert_is_shut_out(&cluster, "anon");

    world.database.script(&format!(
        "create role application login; call canonhost.grant_application('application');
         create function announce() returns trigger language plpgsql as $$ begin {WRITE_MESSAGE}; return null; end $$;
         create trigger announce after insert on calls execute function announce();"
    ));
    let mut application = cluster.database_as("application").session();
    application.run(WRITE_MESSAGE);
    application.fails("select payload from canonhost_outbox", "42501");
    world.release(first().effect(&format!("{WRITE_MESSAGE}; {LOG_CALL}")));
    world.pay(TEN).gets("executed");
    assert_delivers(&world, 3);
}

fn assert_serves_as(role: &str, grant: &str) {
    let Some(cluster) = Cluster::private(&[]) else { return };
    let superuser = cluster.database_as("postgres");
    superuser.script(calls_table(Engine::Postgres));
    superuser.script(&format!(
        "revoke all on database postgres from public; revoke all on schema public from public;
         create role {role} login; create role application login; {grant};
         grant connect on database postgres to {role}, application;
         grant usage on schema public to {role}, application;
         grant select, insert on calls to {role};"
    ));
    let world = World::with_host(Host::start(&cluster.database_as(role)), superuser);
    world.release(first().effect(&format!("{WRITE_MESSAGE}; {LOG_CALL}")));
    world.pay(TEN).gets("executed");
    world.pay(TEN).gets("replayed");

    // The host's role may create nothing in `public`, so it is this call that makes the view.
    world.database.script("call canonhost.grant_application('application')");
    cluster.database_as("application").script(WRITE_MESSAGE);
    assert_delivers(&world, 2);
}

#[test]
fn the_host_serves_as_a_role_that_owns_only_its_schema() {
    // Only the first has its schema on the default search path.
    for role in ["canonhost", "idempotency"] {
        assert_serves_as(role, &format!("create schema canonhost authorization {role}"));
    }
}

#[test]
fn the_host_makes_its_schema_as_a_role_that_may_create_nothing_else() {
    assert_serves_as("canonhost", "grant create on database postgres to canonhost");
}
