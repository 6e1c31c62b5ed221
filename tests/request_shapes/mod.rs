//! Requests as real APIs have them.

mod bodies;
mod errors;
mod queries;
mod routes;
mod schemas;

use serde_json::Value;

use crate::support::project::Spec;
use crate::support::{Request, World};

const FORM: &str = "application/x-www-form-urlencoded";

/// A release whose effect answers with the canonical request.
fn echo(version: &str, schema: &Value) -> Spec {
    Spec::new(version, schema).effect("select 201 as status, $1 as body")
}

fn bodiless(version: &str) -> Spec {
    Spec { schema: None, ..echo(version, &Value::Null) }
}

/// Gives a release of `pay` this `query_schema`.
fn with_query(world: &World, spec: Spec, schema: &Value) -> Spec {
    world.file(&format!("releases/pay/{}/query.json", spec.version), schema.to_string());
    spec.keys("query_schema = \"query.json\"")
}

/// What the effect gets for this request under a new key.
#[track_caller]
fn canonical(request: &Request) -> Value {
    request.key(&format!("{:016x}", rand::random::<u64>())).gets("executed").json()
}
