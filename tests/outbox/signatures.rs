//! Standard Webhooks signatures, judged by the specification's own vectors and library.

use std::path::Path;
use std::process::Command;

use canonhost::delivery::signature;
use serde_json::{Map, Value, json};

use super::{announce, subscribe};
use crate::applications::install::{has_program, installed};
use crate::providers::server::{Call, Server};
use crate::support::{self, Printed, World};

const LIBRARY: &str = "standardwebhooks@1.4.2";
const VERIFY: &str = "const [secret, body, headers] = JSON.parse(process.argv[1]);
                      new (require('standardwebhooks').Webhook)(secret).verify(body, headers);";

#[test]
fn signatures_match_the_published_vectors() {
    let Some(folder) = support::public_data("vectors/standard-webhooks") else { return };
    let file: Value = serde_json::from_slice(&std::fs::read(folder.join("vectors.json")).unwrap()).unwrap();
    let vectors = file["vectors"].as_array().unwrap();
    assert!(!vectors.is_empty());
    for vector in vectors {
        let text = |name: &str| vector[name].as_str().unwrap();
        let signed =
            signature::sign(text("secret"), text("id"), vector["timestamp"].as_i64().unwrap(), text("payload"));
        assert_eq!(signed.as_deref(), Some(text("signature")));
    }
}

fn verifies(library: &Path, secret: &str, call: &Call) -> bool {
    let headers: Map<_, _> = call.headers.iter().map(|(name, value)| (name.clone(), json!(value))).collect();
    let input = json!([secret, call.body, headers]).to_string();
    let printed = Printed::by(Command::new("node").current_dir(library).args(["-e", VERIFY, &input]));
    assert!(printed.succeeded || printed.stderr.contains("No matching signature"), "{}", printed.stderr);
    printed.succeeded
}

#[test]
fn reference_library_verifies_deliveries_through_a_rotation() {
    let Some(()) = has_program("npm") else { return };
    let library = installed("standardwebhooks", LIBRARY.as_bytes(), |folder| {
        Printed::by(Command::new("npm").args(["install", "--no-audit", LIBRARY, "--prefix"]).arg(folder)).success();
    });
    let (world, subscriber) = (World::on_sqlite(), Server::start());
    announce(&world);
    let deliver = |key: &str| {
        world.pay(json!({ "status": 201, "note": "naïve \"text\"\n" })).key(key).gets("executed");
        subscriber.await_calls(1);
        subscriber.take_calls().remove(0)
    };
    let rotate =
        |options: &str| world.host.cli(&format!("subscriber rotate books {options}")).success().trim().to_owned();

    let first = subscribe(&world, "books", &subscriber);
    let call = deliver("one secret");
    assert!(verifies(&library, &first, &call));
    assert!(!verifies(&library, &first, &Call { body: call.body.replace("201", "200"), ..call }));

    let (second, call) = (rotate(""), deliver("two secrets"));
    assert!(verifies(&library, &first, &call) && verifies(&library, &second, &call));

    let (third, call) = (rotate("--overlap 0s"), deliver("no overlap"));
    assert!(verifies(&library, &third, &call) && !verifies(&library, &second, &call));
}
