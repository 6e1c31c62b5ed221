//! A host with something to show in every view, and markup wherever a user's text can go.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::downstream::{Downstream, FAILING_BODY};
use crate::support::project::{Spec, object};
use crate::support::{Request, World, eventually, repository};

const MARKUP: &str = r#"<img src=x onerror="alert(1)"> &amp; ?a=b+c#d%41"#;
const PLUGIN_NAME: &str = "<b>x</b>";
const BODY: &str = r#"{"amount":5}"#;
/// More than a page.
const PLAIN_RECORDS: usize = 55;
pub const DEAD_LETTERS: usize = 3;

/// Answers with the request's own body.
const ECHO: &str = "insert into calls (request, scope, key) values ($1, $2, $3)
                    returning 201 as status, request -> '$.body' as body;";

pub struct Scene {
    pub world: World,
    pub downstream: Downstream,
}

impl Scene {
    pub fn new() -> Self {
        let mut world = World::on_sqlite();
        world.restart(&[("CANONHOST_WEBHOOK_TRIES", "1")]);
        world.token = world.host.token(&format!("scope {MARKUP}"));
        let scene = Self { world, downstream: Downstream::failing() };
        scene.add_releases_and_records();
        scene.add_imported_records();
        scene.add_ambiguous_calls();
        scene.add_dead_letters();
        scene.downstream.recover();
        scene
    }

    /// What the scripts need to know.
    pub fn describe(&self) -> Value {
        let host = &self.world.host;
        let token = |words: &str, name: &str| host.cli_with(words, &[&name]).success().trim().to_owned();
        json!({
            "adminUrl": host.admin_url,
            "publicUrl": host.url,
            "markup": MARKUP,
            "body": BODY,
            "failingBody": FAILING_BODY,
            "pluginName": PLUGIN_NAME,
            "pluginFile": self.world.file("marked-up.wasm", marked_up_plugin()),
            "tokens": {
                "admin": token("token create --admin", &format!("operator {MARKUP}")),
                "readOnly": token("token create --read-only --admin", "viewer"),
                "client": self.world.token,
            },
        })
    }

    pub fn imported(&self, name: &str) -> Request {
        self.world.pay(BODY).key(&format!("{name} {MARKUP}"))
    }

    pub fn charge(&self, name: &str) -> Request {
        self.imported(name).target("/charge")
    }

    /// 1.0.0 leads to 1.1.0, and on to 2.0.0 and 3.0.0; 1.0.1 is a branch.
    fn add_releases_and_records(&self) {
        let world = &self.world;
        let release = |version: &str, amount: &str, more: Value| {
            let mut schema = object(&[amount], more);
            schema["properties"][amount] = json!({ "type": "integer" });
            schema["properties"]["note"] = json!({ "type": "string" });
            Spec::new(version, &schema).effect(ECHO)
        };
        world.release(release("1.0.0", "amount", json!({})));
        let marked_up = world.pay(format!(r#"{{"amount":9007199254740993,"note":{}}}"#, json!(MARKUP)));
        marked_up.key(&format!("key {MARKUP}")).gets("executed");
        world.pay(BODY).key("old").gets("executed");

        let memo = json!({ "memo": { "type": "string", "default": "<i>none</i>" } });
        let added = r#"{ added = "/body/memo", legacy_default = "<i>none</i>" }"#;
        world.release(release("1.1.0", "amount", memo.clone()).mapped("1.0.0", added));
        for number in 0..PLAIN_RECORDS {
            world.pay(BODY).key(&format!("plain-{number:02}")).gets("executed");
        }
        for _ in 0..4 {
            world.pay(BODY).key("old").gets("replayed");
        }
        world.pay(r#"{"amount":6}"#).key("old").gets("key-reused");

        world.release(release("1.0.1", "amount", json!({})).mapped("1.0.0", ""));
        world.host.cli("release deactivate pay 1.0.1").success();
        let moved = r#"{ moved = "/body/amount", to = "/body/total" }"#;
        world.release(release("2.0.0", "total", memo).mapped("1.1.0", moved));
        let incompatible = format!("[adapter]\nfrom = \"2.0.0\"\nincompatible = '{MARKUP}'");
        world.publish(release("3.0.0", "cents", json!({})).tables(&incompatible)).success();
    }

    fn add_imported_records(&self) {
        let names = ["pinned", "same", "different", "untouched"];
        let digest = hex::encode(Sha256::digest(format!(r#"{{"body":{BODY}}}"#)));
        let lines = names.map(|name| {
            let (scope, key) = (format!("scope {MARKUP}"), format!("{name} {MARKUP}"));
            json!({ "scope": scope, "operation": "pay", "key": key, "status": 200, "body": {}, "digest": digest,
                    "created_at": (jiff::Timestamp::now() - jiff::SignedDuration::from_hours(48)).to_string() })
            .to_string()
        });
        self.world.host.cli_with("record import", &[&self.world.file("old.jsonl", lines.join("\n"))]).success();
        for name in names {
            self.imported(name).gets("needs-reconciliation");
        }
    }

    fn add_ambiguous_calls(&self) {
        let schema = object(&["amount"], json!({ "amount": { "type": "integer" } }));
        let effect = format!("[effect.http]\nurl = \"{}/charge\"", self.downstream.url);
        self.world.release(Spec::new("1.0.0", &schema).operation("charge").without_sql().tables(&effect));
        for name in ["took-effect", "never-executed", "cancelled"] {
            self.charge(name).gets("needs-reconciliation");
        }
    }

    fn add_dead_letters(&self) {
        let World { host, database, .. } = &self.world;
        let url = format!("{}/hook", self.downstream.url);
        host.cli_with("subscriber add billing --topic", &[&MARKUP, &"--url", &url]).success();
        let insert = format!("insert into canonhost_outbox (topic, payload) values ('{MARKUP}', '{{}}');");
        database.script(&insert.repeat(DEAD_LETTERS));
        eventually("every message is a dead letter", || {
            let letters = host.admin("GET", "/subscribers/dead-letters").send().json();
            (letters.as_array()?.len() == DEAD_LETTERS).then_some(())
        });
    }
}

/// The released `raw-body` under another name. Its code holds the name's eight bytes as one LEB128 constant.
fn marked_up_plugin() -> Vec<u8> {
    let constant = |name: &str| -> [u8; 10] {
        let value = u64::from_le_bytes(name.as_bytes().try_into().unwrap());
        std::array::from_fn(|at| (value >> (7 * at)) as u8 & 0x7f | if at < 9 { 0x80 } else { 0 })
    };
    let mut component = std::fs::read(repository().join("plugins/released/raw-body-1.0.0.wasm")).unwrap();
    let (old, new) = (constant("raw-body"), constant(PLUGIN_NAME));
    let at = component.windows(old.len()).position(|bytes| bytes == old).unwrap();
    component[at..at + new.len()].copy_from_slice(&new);
    component
}
