//! A change that no stock entry can say: a port that splits by its type.

use std::path::Path;

use serde_json::{Value, json};

use super::guests::{self, Guest};
use super::quirky_step;
use crate::on_both_engines;
use crate::support::project::Spec;
use crate::support::{World, public_data, repository};

on_both_engines!(the_example_replays_across_its_custom_step);

fn old_backend(port: &Value) -> Value {
    json!({ "serviceName": "web", "servicePort": port })
}

fn new_backend(port: &Value) -> Value {
    json!({ "service": { "name": "web", "port": port } })
}

/// An old port, a new port, and the verdict on one as a retry of the other.
fn ports() -> [(Value, Value, &'static str); 5] {
    [
        (json!(80), json!({ "number": 80 }), "replayed"),
        (json!("http"), json!({ "name": "http" }), "replayed"),
        (json!("80"), json!({ "number": 80 }), "key-reused"),
        (json!(80), json!({ "number": 81 }), "key-reused"),
        (json!("http"), json!({ "number": 80, "name": "http" }), "key-reused"),
    ]
}

fn the_example_replays_across_its_custom_step(world: World) {
    let example = repository().join("examples/ingress");
    let setup = example.join(world.database.either("setup.sqlite.sql", "setup.postgres.sql"));
    world.database.script(&std::fs::read_to_string(setup).unwrap());
    world.host.cli_with("apply", &[&example]).success();
    check_example(&world);
}

#[test]
fn the_examples_source_builds_an_adapter_that_does_the_same() {
    let Some(component) = guests::build("examples/ingress/adapter") else { return };
    let (world, example) = (World::on_sqlite(), repository().join("examples/ingress"));
    world.database.script(&std::fs::read_to_string(example.join("setup.sqlite.sql")).unwrap());
    world.host.cli_with("plugin upload", &[&world.file("rebuilt.wasm", component)]).success();
    for version in ["1.0.0", "2.0.0"] {
        world.host.cli_with("release publish", &[&example.join("releases/create-ingress").join(version)]).success();
        world.host.cli(&format!("release activate create-ingress {version}")).success();
    }
    check_example(&world);
}

fn check_example(world: &World) {
    let request = |major, name: &str, backend: Value| {
        let body = json!({ "name": "shop", name: backend, "rules": [{ "path": "/", "backend": backend }] });
        world.pay(body).target("/ingresses").major(major)
    };
    for (old, new, verdict) in ports() {
        let (old, new) = (request(1, "backend", old_backend(&old)), request(2, "defaultBackend", new_backend(&new)));
        world.either_order(&old, &new, verdict);
    }
    assert_eq!(world.database.count("ingresses where version = 2"), 2 * ports().len());
}

const KUBERNETES_MAP: &str = r#"
  { moved = "/body/spec/backend", to = "/body/spec/defaultBackend" },
  { moved = "/body/spec/defaultBackend/serviceName", to = "/body/spec/defaultBackend/service/name" },
  { custom = ["/body/spec/defaultBackend/servicePort"], to = ["/body/spec/defaultBackend/service/port"] },
  { added = "/body/spec/defaultBackend/resource" },
  { moved = "/body/spec/rules/*/http/paths/*/backend/serviceName", to = "/body/spec/rules/*/http/paths/*/backend/service/name" },
  { custom = ["/body/spec/rules/*/http/paths/*/backend/servicePort"], to = ["/body/spec/rules/*/http/paths/*/backend/service/port"] },
  { added = "/body/spec/rules/*/http/paths/*/backend/resource" },
  { added = "/body/spec/rules/*/http/paths/*/pathType", legacy_default = "ImplementationSpecific" },
  { added = "/body/spec/ingressClassName" },
  { added = "/body/status/loadBalancer/ingress/*/ports" },
  { added = "/body/metadata/managedFields" },
  { removed = "/body/metadata/clusterName" },
  { removed = "/body/metadata/initializers" },
"#;

fn kubernetes_schema(folder: &Path, version: &str) -> Value {
    serde_json::from_slice(&std::fs::read(folder.join(format!("{version}.schema.json"))).unwrap()).unwrap()
}

/// The old schema calls its port a string with the format `int-or-string`, which no validator knows. So the step is
/// tried as published, and again with that format spelled as a type.
#[test]
fn kubernetes_ingresses_replay_between_v1beta1_and_v1() {
    let Some(folder) = public_data("apis/kubernetes/networking-ingresses") else { return };
    for takes_numbers in [false, true] {
        let Some(world) = Guest::Adapter.world() else { return };
        let mut old = kubernetes_schema(&folder, "v1beta1");
        if takes_numbers {
            old["$defs"]["io.k8s.apimachinery.pkg.util.intstr.IntOrString"] = json!({ "type": ["integer", "string"] });
        }
        let request = |major, name: &str, path: Value| {
            let spec =
                json!({ name: path["backend"], "rules": [{ "host": "shop.example", "http": { "paths": [path] } }] });
            world.pay(json!({ "metadata": { "name": "shop", "labels": { "tier": "web" } }, "spec": spec })).major(major)
        };
        let v1beta1 = |port: &Value| request(1, "backend", json!({ "backend": old_backend(port) }));
        let v1 = |port: &Value, kind| {
            request(2, "defaultBackend", json!({ "backend": new_backend(port), "pathType": kind }))
        };

        world.release(Spec::new("1.0.0", &old));
        v1beta1(&json!("http")).gets("executed");
        let step =
            quirky_step(Spec::new("2.0.0", &kubernetes_schema(&folder, "v1")), "1.0.0", KUBERNETES_MAP, "splits-ports");
        world.release(step.tables("new_keys = \"upgrade-or-keep\""));
        v1(&json!({ "name": "http" }), "ImplementationSpecific").gets("replayed");
        v1(&json!({ "name": "http" }), "Prefix").gets("key-reused");
        for (old, new, verdict) in ports().iter().filter(|(old, ..)| takes_numbers || old.is_string()) {
            world.either_order(&v1beta1(old), &v1(new, "ImplementationSpecific"), verdict);
        }
    }
}
