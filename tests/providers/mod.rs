//! HTTP providers, against local servers that count the calls they receive.

mod bodies;
mod calls;
mod crashes;
mod endings;
mod faults;
mod resolving;
pub mod server;

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use self::server::{CREATED, Server};
use crate::support::project::{Spec, object};
use crate::support::{Printed, Request, World, eventually};

const DEDUPLICATES: &str = "deduplicates_for = \"24h\"";
const PAYMENT: &str = r#"{"amount":5}"#;

fn schema() -> Value {
    object(&["amount"], json!({ "amount": { "type": "number" } }))
}

pub fn calling(spec: Spec, url: &str, options: &str) -> Spec {
    spec.without_sql().tables(&format!("[effect.http]\nurl = \"{url}\"\n{options}"))
}

/// Puts the server behind `POST /pay`.
fn front(world: &World, provider: &Server, options: &str) {
    world.release(calling(Spec::new("1.0.0", &schema()), &format!("{}/charges", provider.url), options));
}

/// Retries as a client would. The host also resumes calls by itself, so either may be the one to settle it.
#[track_caller]
fn retry_until_created(request: &Request) {
    let is_final = |verdict: String| !["unavailable", "in-progress"].contains(&verdict.as_str());
    let reply = eventually("the call settles", || Some(request.send()).filter(|reply| is_final(reply.verdict())));
    assert_eq!((reply.status, reply.text().as_str()), (201, CREATED));
    assert_eq!(request.gets("replayed").text(), CREATED);
}

/// Alice's record of `pay` under this key, as an operator sees it.
#[track_caller]
fn record(world: &World, key: &str) -> Value {
    world.host.cli(&format!("record show --scope alice pay {key} --json")).json()
}

/// Runs `openssl` in a folder. The words are split at spaces.
pub fn openssl(folder: &Path, words: &str) -> String {
    Printed::by(Command::new("openssl").current_dir(folder).args(words.split_whitespace())).success()
}
