use crate::support::{World, project::*};
use serde_json::json;
crate::on_both_engines!(smoke);
fn smoke(world: World) {
    world.release(Spec::new("1.0.0", &object(&["n"], json!({"n": {"type": "number"}}))));
    world.either_order(&world.pay(r#"{"n":1}"#), &world.pay(r#"{"n":1.0}"#), "replayed");
    assert_eq!(world.calls(), 2);
}
