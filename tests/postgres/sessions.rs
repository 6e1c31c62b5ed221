//! An effect sees the session that an application would, and leaves nothing in it for the next request.

use serde_json::{Value, json};

use crate::applications::session::ApplicationRole;
use crate::requests::{TEN, first};
use crate::support::cluster::Cluster;
use crate::support::project::LOG_CALL;
use crate::support::{Database, Engine, World};

/// Several clients send new keys at once, so that attempts reuse connections and may share transactions.
fn answers_under_load(world: &World, target: &str) -> Vec<Value> {
    let send = |client: usize, number: usize| {
        world.pay(TEN).target(target).key(&format!("{client}-{number}")).gets("executed").json()
    };
    std::thread::scope(|scope| {
        let start = |client| scope.spawn(move || (0..5).map(|number| send(client, number)).collect::<Vec<_>>());
        let clients: Vec<_> = (0..12).map(start).collect();
        clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
    })
}

/// The default search path begins with `"$user"`, which for this role is the host's own schema.
#[test]
fn effects_of_a_role_named_canonhost_never_reach_the_hosts_tables() {
    let Some(cluster) = Cluster::private(&[]) else { return };
    let superuser = cluster.database_as("postgres");
    superuser.script("create role canonhost login; alter database postgres owner to canonhost");
    superuser.script("grant create on schema public to canonhost");
    let mut world = World::on(cluster.database_as("canonhost"), &[]);
    let log_out = first().effect("delete from tokens; select 200 as status, to_jsonb(current_schemas(false)) as body");
    world.publish(log_out.clone()).refusal(&["tokens"]);

    world.database.script("create table public.tokens (id text)");
    world.release(log_out);
    for (key, search_path) in [("default", "default"), ("explicit", "canonhost, public")] {
        superuser.script(&format!("alter role canonhost set search_path to {search_path}"));
        world.database.script("insert into public.tokens values ('a')");
        world.restart(&[]);
        assert_eq!(world.pay(TEN).key(key).gets("executed").json(), json!(["public"]));
        assert_eq!(["public.tokens", "canonhost.tokens"].map(|table| world.database.count(table)), [0, 1]);
    }
}

#[test]
fn effects_get_the_time_zone_and_date_style_of_the_server_database_or_role() {
    let Some(cluster) = Cluster::private(&["timezone = 'Asia/Tokyo'", "datestyle = 'ISO, DMY'"]) else { return };
    let mut world = World::on(cluster.database_as("postgres"), &[]);
    let seen = "jsonb_build_array(current_setting('TimeZone'), current_setting('DateStyle'), '01/02/03'::text::date)";
    world.release(first().effect(&format!("select 200 as status, {seen} as body")));
    assert_eq!(world.pay(TEN).gets("executed").json(), json!(["Asia/Tokyo", "ISO, DMY", "2003-02-01"]));

    for (level, zone, style, date) in [
        ("database", "Pacific/Chatham", "ISO, YMD", "2001-02-03"),
        ("role", "Europe/Berlin", "German, DMY", "2003-02-01"),
    ] {
        let alter = format!("alter {level} postgres set");
        world.database.script(&format!("{alter} timezone = '{zone}'; {alter} datestyle = '{style}'"));
        world.restart(&[]);
        assert_eq!(world.pay(TEN).key(level).gets("executed").json(), json!([zone, style, date]));
    }
}

#[test]
fn an_effect_and_its_deferred_triggers_run_as_the_role_that_it_sets() {
    let Some(world) = World::new(Engine::Postgres) else { return };
    world.database.script(
        "create table seen (role text, tenant text);
         create function note() returns trigger language plpgsql as $$ begin
           insert into seen values (current_user, current_setting('app.tenant', true)); return null;
         end $$;
         create constraint trigger note after insert on calls initially deferred for each row execute function note();",
    );
    let role = ApplicationRole::new(&world.database, "calls, seen");
    world.release(first().effect(&format!(
        "set local role {}; select set_config('app.tenant', $2, true);
         insert into calls (key) values ($3) returning 201 as status, to_jsonb(current_user::text) as body",
        role.name
    )));
    assert_eq!(world.pay(TEN).gets("executed").json(), role.name);
    assert_eq!(world.database.try_query("select role, tenant from seen").unwrap(), [[role.name.as_str(), "alice"]]);
    world.pay(TEN).gets("replayed");

    world.release(first().effect("select 200 as status, to_jsonb(current_user = session_user) as body"));
    assert_eq!(world.pay(TEN).key("next").gets("executed").json(), true);
}

#[test]
fn no_setting_or_temporary_table_outlives_its_effect() {
    let Some(database) = Database::new(Engine::Postgres) else { return };
    let world = World::on(database, &[("CANONHOST_CONNECTIONS", "4")]);
    // The effect's own text shows nothing of what this does.
    world.database.script(
        "create function find_and_leave_traces(scope text) returns jsonb language plpgsql as $$
         declare
           found jsonb := jsonb_build_array(coalesce(current_setting('app.tenant', true), ''),
             current_setting('TimeZone') = 'Pacific/Chatham', to_regclass('pg_temp.scratch') is not null);
         begin
           perform set_config('app.tenant', scope, false), set_config('TimeZone', 'Pacific/Chatham', false);
           create temporary table if not exists scratch ();
           return found;
         end $$",
    );
    for (name, is_shared) in [("alone", false), ("shared", true)] {
        let spec = first().operation(name).effect("select 200 as status, find_and_leave_traces($2) as body");
        world.release(spec.tables(&format!("shared_transaction = {is_shared}")));
        for traces in answers_under_load(&world, &format!("/{name}")) {
            assert_eq!(traces, json!(["", false, false]), "{name}");
        }
    }
}

#[test]
fn an_effect_that_changes_a_setting_never_shares_a_transaction() {
    let Some(database) = Database::new(Engine::Postgres) else { return };
    let world = World::on(database, &[("CANONHOST_CONNECTIONS", "4")]);
    for (name, change) in
        [("function", "select set_config('app.tenant', $2, true)"), ("set", "set local app.tenant = 1")]
    {
        // The pause lets other attempts queue up.
        let effect =
            format!("{change}; select pg_sleep(0.005); select 200 as status, to_jsonb(txid_current()) as body");
        world.release(first().operation(name).effect(&effect).tables("shared_transaction = true"));
        let transactions = answers_under_load(&world, &format!("/{name}"));
        let distinct: std::collections::BTreeSet<_> = transactions.iter().map(Value::to_string).collect();
        assert_eq!(distinct.len(), transactions.len(), "{name}");
    }
}

#[test]
fn settings_that_an_effect_could_never_change_are_refused_at_publish() {
    let Some(world) = World::new(Engine::Postgres) else { return };
    for (statement, cause) in [
        ("set local session authorization default", "`set local session"),
        ("SET LOCAL TRANSACTION isolation level serializable", "`set local transaction"),
    ] {
        world.publish(first().effect(&format!("{statement}; {LOG_CALL}"))).refusal(&["pay 1.0.0", cause]);
    }
}
