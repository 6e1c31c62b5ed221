//! Where a request's scope comes from.

mod jwt;
mod key;

use serde_json::json;

use crate::on_both_engines;
use crate::support::World;
use crate::support::project::{Spec, object};

on_both_engines!(delegating_token_acts_for_the_scope_that_it_names);

fn release(world: &World) {
    world.release(Spec::new("1.0.0", &object(&[], json!({ "amount": { "type": "integer" } }))));
}

fn scopes(world: &World) -> Vec<String> {
    world.database.try_query("select scope from calls order by id").unwrap().concat()
}

fn delegating_token_acts_for_the_scope_that_it_names(world: World) {
    release(&world);
    let token = world.host.cli("token create --delegate").success();
    let delegated = world.pay("{}").token(token.trim());
    world.pay("{}").gets("executed");
    delegated.header("canonhost-scope", "alice").gets("replayed");
    delegated.header("canonhost-scope", "bob").gets("executed");

    delegated.gets("unauthenticated");
    delegated.header("canonhost-scope", "").gets("unauthenticated");
    delegated.header("canonhost-scope", &"x".repeat(256)).gets("unauthenticated");
    let mut repeated = delegated.header("canonhost-scope", "alice");
    repeated.headers.push(("canonhost-scope".into(), "bob".into()));
    repeated.gets("unauthenticated");
    world.pay("{}").header("canonhost-scope", "bob").gets("unauthenticated");

    world.host.cli(&format!("token revoke {token}")).success();
    delegated.header("canonhost-scope", "bob").gets("unauthenticated");
    assert_eq!(scopes(&world), ["alice", "bob"]);
}
