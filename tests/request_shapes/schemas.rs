//! Rules that are fixed when a release is published: older drafts, and defaults inside optional models.

use serde_json::{Value, json};

use super::{canonical, echo};
use crate::support::World;
use crate::support::project::object;

fn with_options(fields: Value) -> Value {
    let model = json!({ "$ref": "#/$defs/options" });
    let list = json!({ "type": "array", "items": model });
    let optional = |schema: &Value| json!({ "anyOf": [schema, { "type": "null" }] });
    let either = json!({ "anyOf": [model, object(&[], json!({ "other": {} }))] });
    let mut schema = object(&[], json!({ "options": optional(&model), "list": optional(&list), "either": either }));
    schema["$defs"] = json!({ "options": object(&[], fields) });
    schema
}

/// Makes the published releases such as a host without those rules stored them.
fn erase_reading_rules(world: &mut World) {
    world.database.script("drop trigger canonhost_definitions_never_change");
    world.database.script("update canonhost_releases set definition = json_remove(definition, '$.reading_rules')");
    world.restart(&[]);
}

#[test]
fn a_schema_has_the_meaning_of_the_draft_that_it_names() {
    let world = World::on_sqlite();
    let id = json!({ "$ref": "#/definitions/pair/items/0", "maximum": 5 });
    let definitions = json!({ "pair": { "items": [{ "type": "integer" }], "additionalItems": false } });
    let drafts = [
        (
            "draft-04",
            json!({ "properties": { "a": { "minimum": 0, "exclusiveMinimum": true, "const": 9 } } }),
            json!({ "a": 1 }),
            json!({ "a": 0 }),
        ),
        (
            "draft-06",
            json!({ "properties": { "a": id }, "definitions": definitions }),
            json!({ "a": 6 }),
            json!({ "a": "6" }),
        ),
        (
            "draft-07",
            json!({ "properties": { "a": {} }, "dependencies": { "a": { "required": ["b"] } } }),
            json!({ "a": 1, "b": 1 }),
            json!({ "a": 1 }),
        ),
        (
            "2019-09",
            json!({ "$recursiveAnchor": true, "properties": { "a": { "$recursiveRef": "#" } } }),
            json!({ "a": { "a": {} } }),
            json!({ "a": { "b": 1 } }),
        ),
    ];
    for (draft, mut schema, valid, invalid) in drafts {
        schema["$schema"] = match draft {
            "2019-09" => "https://json-schema.org/draft/2019-09/schema".into(),
            _ => format!("http://json-schema.org/{draft}/schema#").into(),
        };
        world.release(echo("1.0.0", &schema).operation(draft));
        world.pay(invalid).target(&format!("/{draft}")).gets("request-invalid");
        world.pay(valid).target(&format!("/{draft}")).gets("executed");
    }
}

#[test]
fn a_release_that_ignored_its_draft_goes_on_doing_so_and_its_minors_too() {
    let mut world = World::on_sqlite();
    let schema = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "properties": { "a": { "$ref": "#/definitions/any", "maximum": 5 } },
        "definitions": { "any": {} },
    });
    world.release(echo("1.0.0", &schema));
    world.pay(r#"{"a":6}"#).gets("executed");
    erase_reading_rules(&mut world);
    world.pay(r#"{"a":6}"#).key("earlier").gets("request-invalid");
    world.release(echo("1.1.0", &schema).mapped("1.0.0", ""));
    world.pay(r#"{"a":6}"#).key("earlier").gets("request-invalid");
}

#[test]
fn defaults_are_filled_in_inside_an_optional_model() {
    let world = World::on_sqlite();
    let rush = json!({ "type": "boolean", "default": false });
    let fields = json!({ "rush": rush, "id": { "readOnly": true, "default": 0 } });
    world.release(echo("1.0.0", &with_options(fields.clone())));
    let filled = canonical(&world.pay(r#"{"options":{},"list":[{}],"either":{}}"#))["body"].take();
    assert_eq!(filled, json!({ "options": { "rush": false }, "list": [{ "rush": false }], "either": {} }));
    world.either_order(&world.pay(r#"{"options":null}"#), &world.pay(r#"{"options":{}}"#), "key-reused");
    world.release(echo("1.0.0", &with_options(fields)).operation("edit").route("PATCH /pay"));
    let patch = crate::support::Request { method: "PATCH".into(), ..world.pay(r#"{"options":{}}"#) };
    assert_eq!(canonical(&patch)["body"], json!({ "options": {} }));
}

#[test]
fn a_field_of_an_optional_model_needs_no_legacy_default() {
    let world = World::on_sqlite();
    world.release(echo("1.0.0", &with_options(json!({ "a": {} }))));
    let recorded = world.pay(r#"{"options":{}}"#);
    recorded.gets("executed");
    let entries = ["options", "list/*", "either"].map(|at| format!("{{ added = \"/body/{at}/rush\" }}")).join(", ");
    world.release(
        echo("1.1.0", &with_options(json!({ "a": {}, "rush": { "default": false } }))).mapped("1.0.0", &entries),
    );
    recorded.body(r#"{"options":{"rush":false}}"#).gets("replayed");
    recorded.body(r#"{"options":{"rush":true}}"#).gets("key-reused");
}
