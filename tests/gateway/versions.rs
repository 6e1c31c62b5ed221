//! Version labels, at a gateway and where the host runs the effect.

use serde_json::json;

use super::setup::*;
use crate::on_both_engines;
use crate::support::project::{Spec, object};
use crate::support::{Database, World};

crate::on_both_engines!(Database: service_gets_every_version_as_sent_and_retries_cross_them);
on_both_engines!(operation_without_a_release_of_a_label_is_served_by_its_highest_below);

const TO_CENTS: &str = r#"{ moved = "/body/amount", to = "/body/cents" }, { scaled = "/body/cents", by = 100 }"#;
const CENTS: &str = r#"{"cents":1000}"#;

fn service_gets_every_version_as_sent_and_retries_cross_them(database: Database) {
    let tables = "[version]\nheader = \"Shop-Version\"\nlabels = [\"spring\", \"summer\"]\ndefault = \"spring\"";
    let gateway = Gateway::on(database, Api { tables, ..USUAL }, &[]);
    for (operation, response) in [("pay", "[response]\nmap = []"), ("refund", "")] {
        described("1.0.0", json!({ "amount": number() })).operation(operation).write(gateway.project.path());
        let second = described("2.0.0", json!({ "cents": number() })).operation(operation);
        second.mapped("1.0.0", TO_CENTS).tables(response).write(gateway.project.path());
    }
    gateway.release(described("1.0.0", json!({ "amount": number() })).operation("tip"));
    let named = |label, target, body| gateway.post("").header("shop-version", label).target(target).body(body);
    for (one, other, verdict) in [
        (named("spring", "/pay", TEN), named("summer", "/pay", CENTS), "replayed"),
        (named("spring", "/pay", ELEVEN), named("summer", "/pay", CENTS), "key-reused"),
        (gateway.post(""), named("spring", "/pay", TEN_RESPELLED), "replayed"),
        (named("spring", "/refund", TEN), named("summer", "/refund", CENTS), "representation-unavailable"),
        (named("spring", "/tip", TEN), named("summer", "/tip", TEN), "replayed"),
        (named("spring", "/plain", TEN), named("summer", "/plain", TEN), "needs-reconciliation"),
        (named("spring", "/plain", TEN), named("summer", "/plain", CENTS), "needs-reconciliation"),
        (named("spring", "/plain", TEN), named("summer", "/other", TEN), "key-reused"),
        (gateway.post("").target("/plain"), named("spring", "/plain", TEN), "replayed"),
        (named("unheard-of", "/pay", TEN), named("unheard-of", "/pay", TEN_RESPELLED), "replayed"),
        (named("unheard-of", "/pay", TEN), named("spring", "/pay", ELEVEN), "needs-reconciliation"),
    ] {
        let earlier = gateway.service.call_count();
        gateway.either_order(&one, &other, verdict);
        let bodies = Vec::from_iter(gateway.service.calls().drain(earlier..).map(|call| call.body));
        assert_eq!(bodies, [one.body, other.body]);
    }

    let early = [named("autumn", "/pay", CENTS).key("early"), named("autumn", "/plain", TEN).key("early-plain")];
    for request in &early {
        request.gets("executed");
    }
    assert_eq!(gateway.service.last_call().header("shop-version"), ["autumn"]);
    gateway.apply(Api { tables: &tables.replace("\"summer\"]", "\"summer\", \"autumn\"]"), ..USUAL }).success();
    for request in &early {
        request.gets("replayed");
    }
}

#[test]
fn release_relates_paths_that_differ_by_their_version() {
    let gateway = Gateway::new(USUAL);
    described("1.0.0", json!({ "amount": number() })).route("POST /v1/pay").write(gateway.project.path());
    let renaming = "[response]\nversion = 2\nmap = [{ moved = \"/body/id\", to = \"/body/payment\" }]";
    let second = described("2.0.0", json!({ "cents": number() })).route("POST /v2/pay");
    gateway.release(second.mapped("1.0.0", TO_CENTS).tables(renaming));
    let (old, new) = (gateway.post("k").target("/v1/pay"), gateway.post("k").target("/v2/pay"));
    assert_eq!(old.gets("executed").json(), json!({ "id": 1 }));
    assert_eq!(new.body(CENTS).gets("replayed").json(), json!({ "payment": 1 }));
    new.body(r#"{"cents":1001}"#).gets("key-reused");
    new.body(r#"{"cents":1000,"unknown":1}"#).gets("needs-reconciliation");
    assert_eq!((gateway.service.call_count(), gateway.service.last_call().text()), (1, TEN));
}

fn operation_without_a_release_of_a_label_is_served_by_its_highest_below(world: World) {
    let api = |labels: &str| format!("[version]\nquery = \"api-version\"\nlabels = [{labels}]\ndefault = \"a\"");
    let first = Spec::new("1.0.0", &object(&["amount"], json!({ "amount": number() })));
    let second = Spec::new("2.0.0", &object(&["cents"], json!({ "cents": number() }))).mapped("1.0.0", TO_CENTS);
    world.file("api.toml", api("\"a\""));
    first.clone().operation("tip").write(world.project.path());
    world.release(first);
    world.pay(TEN).gets("executed");
    world.pay(CENTS).key("new").target("/pay?api-version=b").gets("version-unknown");

    second.write(world.project.path());
    let applied = apply_text(&world, &api("\"a\", \"b\""));
    assert!(applied.stderr.contains("tip") && !applied.stderr.contains("pay"), "{applied:?}");
    applied.success();
    world.pay(CENTS).target("/pay?api-version=b").gets("replayed");
    world.pay(TEN).target("/pay?api-version=a").major(2).gets("replayed");
    world.pay(TEN).target("/tip?api-version=b").gets("executed");
    world.pay(TEN).target("/tip").gets("replayed");
    world.pay(TEN).key("new").target("/tip?api-version=2").gets("version-unknown");

    world.publish(second.clone().operation("tip")).refusal(&["label"]);
    second.operation("tip").write(world.project.path());
    apply_text(&world, &api("\"a\", \"b\"")).refusal(&["tip", "label"]);
    world.pay(TEN).target("/tip?api-version=b").gets("replayed");
    assert_eq!(world.calls(), 2);
}
