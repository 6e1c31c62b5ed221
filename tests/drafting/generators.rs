//! What generators really write.

use serde_json::{Value, json};

use super::{Api, document, named, taking};
use crate::support::project::object;

const FORM: &str = "application/x-www-form-urlencoded";

fn posting(schema: Value, schemas: Value) -> Api {
    Api::serving("api.json", document(json!({ "/a": { "post": taking("a", schema) } }), schemas))
}

#[test]
fn swagger_has_bodies_forms_and_lists_among_its_parameters() {
    let api = Api::serving(
        "api.yaml",
        "swagger: '2.0'
basePath: /api
paths:
  /sites:
    post:
      parameters:
        - { name: site, in: body, required: true, schema: { $ref: '#/definitions/Site' } }
        - { name: ids, in: query, type: array, items: { type: integer } }
        - { name: force, in: query, type: boolean, default: false }
  /notes:
    post:
      parameters:
        - { name: 'position[line]', in: formData, required: true, type: integer }
        - { name: upload, in: formData, type: file }
  /files/{name}:
    put:
      consumes: [application/octet-stream]
      parameters: [{ name: file, in: body, schema: { type: string, format: binary } }]
definitions:
  Site: { type: object, properties: { name: { type: string, x-nullable: true, required: true } } }
",
    );
    let site = api.takes("POST /api/sites?ids=1,2", r#"{"name":null}"#);
    assert_eq!(site, json!({ "body": { "name": null }, "query": { "force": false, "ids": [1, 2] } }));
    let note = api.request("POST /api/notes", "position[line]=7").header("content-type", FORM);
    assert_eq!(note.gets("executed").json()["body"], json!({ "position[line]": 7 }));
    assert_eq!(api.takes("PUT /api/files/a.json", "{")["body"], "data:application/json;base64,ew==");
}

#[test]
fn an_operation_behind_a_reference_keeps_its_body_and_query() {
    let api = Api::new();
    std::fs::create_dir(api.files.path().join("volumes")).unwrap();
    let operation = "parameters: [{ $ref: '../api.yaml#/components/parameters/Zone' }]
requestBody: { required: true, content: { application/json: { schema: { $ref: 'size.yaml' } } } }";
    std::fs::write(api.files.path().join("volumes/create.yaml"), operation).unwrap();
    std::fs::write(api.files.path().join("volumes/size.yaml"), "properties: { size: { type: integer } }").unwrap();
    let file = "openapi: 3.1.0
paths: { /volumes: { post: { $ref: volumes/create.yaml } } }
components: { parameters: { Zone: { name: zone, in: query, required: true, schema: { type: string } } } }";
    api.draft_file("api.yaml", file, &[]).success();
    api.apply().success();
    api.takes("POST /volumes?zone=a", r#"{"size":1}"#);
    assert_eq!(api.refuses("POST /volumes", r#"{"size":1}"#), "/query/zone");
    assert_eq!(api.refuses("POST /volumes?zone=a", r#"{"size":"1"}"#), "/body/size");
}

#[test]
fn a_discriminator_picks_the_branch_in_each_of_its_forms() {
    let text = json!({ "type": "string" });
    let child = |field: &str| json!({ "allOf": [named("Method"), object(&[], json!({ field: text }))] });
    let (tagged, children) = (json!({ "propertyName": "kind" }), json!([named("Card"), named("Bank")]));
    let mapped = json!({ "propertyName": "kind", "mapping": { "Card": "Card", "Bank": "#/components/schemas/Bank" } });
    // The request's schema, and what the parent adds to its fields.
    let forms = [
        (json!({ "oneOf": children, "discriminator": mapped }), json!({})),
        (json!({ "oneOf": children }), json!({ "discriminator": tagged })),
        (named("Method"), json!({ "discriminator": mapped, "oneOf": children })),
        (named("Method"), json!({ "discriminator": tagged })),
        (json!({ "allOf": [named("Method")] }), json!({ "discriminator": "kind" })),
    ];
    let (mut paths, mut schemas) = (json!({}), json!({}));
    for (index, (request, extra)) in forms.iter().enumerate() {
        let mut parent = object(&["kind"], json!({ "kind": text }));
        parent.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
        let own = json!({ "request": request, "Method": parent, "Card": child("last4"), "Bank": child("iban") });
        let own = ["Method", "Card", "Bank"]
            .iter()
            .fold(own.to_string(), |text, name| text.replace(name, &format!("{name}{index}")));
        let mut own: Value = serde_json::from_str(&own).unwrap();
        paths[format!("/{index}")] = json!({ "post": taking(&format!("form{index}"), own["request"].take()) });
        schemas.as_object_mut().unwrap().extend(own.as_object().unwrap().clone());
    }
    let api = Api::serving("api.json", document(paths, schemas));
    for index in 0..forms.len() {
        let (line, kind) = (format!("POST /{index}"), format!("Card{index}"));
        api.takes(&line, json!({ "kind": kind }));
        api.takes(&line, json!({ "kind": kind, "last4": "1" }));
        assert_eq!(api.refuses(&line, json!({ "kind": kind, "iban": "1" })), "/body/iban", "{index}");
    }
    api.refuses("POST /0", json!({ "kind": "Cash" }));
}

#[test]
fn a_read_only_field_is_neither_required_nor_filled_in() {
    let schemas = json!({
        "Id": { "type": "string", "readOnly": true, "default": "x" },
        "Stored": { "properties": { "id": { "allOf": [named("Id")] }, "etag": named("Id") } },
        "Needs": { "required": ["etag", "amount"] },
    });
    let api = posting(json!({ "allOf": [named("Stored"), named("Needs"), { "required": ["id"] }] }), schemas);
    assert_eq!(api.takes("POST /a", r#"{"amount":1}"#), json!({ "body": { "amount": 1 } }));
    assert_eq!(api.refuses("POST /a", "{}"), "/body/amount");
}

#[test]
fn only_a_default_that_fits_its_schema_is_filled_in() {
    let properties = json!({
        "flag": { "type": "boolean", "default": "false" },
        "filter": { "type": "object", "default": null },
        "mode": { "allOf": [named("Mode")], "default": "gone" },
        "other": { "allOf": [named("Mode")], "default": "live" },
        "options": { "allOf": [named("Options")], "nullable": true },
    });
    let schemas =
        json!({ "Mode": { "enum": ["live"] }, "Options": object(&[], json!({ "rush": { "default": false } })) });
    let api = posting(object(&[], properties), schemas);
    assert_eq!(
        api.takes("POST /a", r#"{"options":{}}"#)["body"],
        json!({ "other": "live", "options": { "rush": false } })
    );
}

#[test]
fn patterns_mean_what_they_do_in_javascript_and_java() {
    let patterns = [
        (r"^[\w-.]+$", "a-b.c", "a/b"),
        (r"^[.-\d]+$", "-1.", "/"),
        (r"^[a[\]]+$", "[a]", "b"),
        (r"^{[a-z]{2}}$", "{ab}", "ab"),
        (r"^[^]\_\<$", "\n_<", "a_"),
        (r"^[\u0020-\uD7FF\uD800\uDC00-\uDBFF\uDFFF]+$", "a😀", "\t"),
        (r"/^[a-c]+$/i", "aB", "d"),
        (r"\A\p{Alnum}+\z", "a1", "é"),
        (r"^[[:digit:]\p{Punct}]+$", "1[~", "d"),
    ];
    let properties: Value =
        patterns.iter().enumerate().map(|(at, it)| (format!("p{at}"), json!({ "pattern": it.0 }))).collect();
    let api = posting(object(&[], properties), json!({}));
    for (index, (_, matching, other)) in patterns.iter().enumerate() {
        api.takes("POST /a", json!({ format!("p{index}"): matching }));
        api.refuses("POST /a", json!({ format!("p{index}"): other }));
    }
}

#[test]
fn older_keywords_keep_their_meaning() {
    let properties = json!({
        "pair": { "type": "array", "items": [{ "type": "integer" }], "additionalItems": false },
        "any": { "type": "object", "properties": {} },
        "price": { "minimum": 0, "exclusiveMinimum": true },
        "tags": { "type": "array", "enum": ["a"] },
        "all": { "type": "array", "items": { "$recursiveRef": "#" } },
    });
    let api = posting(
        named("Filter"),
        json!({ "Filter": { "properties": properties, "dependencies": { "pair": ["price"] } } }),
    );
    api.takes("POST /a", r#"{"pair":[1],"price":1,"tags":["a"],"all":[{"price":2}],"any":{"a":1}}"#);
    for wrong in [r#"{"pair":[1]}"#, r#"{"pair":[1,2],"price":1}"#, r#"{"tags":["b"]}"#, r#"{"all":[{"price":0}]}"#] {
        api.refuses("POST /a", wrong);
    }
}

#[test]
fn unquoted_values_of_a_text_are_text() {
    let file = "openapi: 3.0.3
x-values: &values [false, 08, 1.10, 1_000, 0x1F, NO, 12e3456]
paths:
  /a:
    post:
      requestBody:
        content:
          application/json:
            schema: { properties: { code: { enum: *values, default: 1.10, type: string }, count: { enum: [1] } } }
";
    let api = Api::serving("api.yaml", file);
    for code in ["false", "08", "1.10", "1_000", "0x1F", "NO", "12e3456"] {
        api.takes("POST /a", json!({ "code": code, "count": 1 }));
    }
    assert_eq!(api.takes("POST /a", "{}")["body"], json!({ "code": "1.10" }));
    api.refuses("POST /a", json!({ "code": "1.1" }));
}

#[test]
fn an_object_in_the_query_is_sent_as_its_style_says() {
    let page = object(&[], json!({ "size": { "type": "integer" } }));
    let parameters = json!([
        { "name": "page", "in": "query", "required": true, "schema": page },
        { "name": "filter", "in": "query", "style": "deepObject", "schema": page },
        { "name": "ids", "in": "query", "style": "pipeDelimited", "schema": { "type": "array", "items": { "type": "string" } } },
    ]);
    let api = Api::serving("api.json", document(json!({ "/a": { "post": { "parameters": parameters } } }), json!({})));
    let query = api.takes("POST /a?size=1&filter%5Bsize%5D=2&ids=a%7Cb", "")["query"].take();
    assert_eq!(query, json!({ "size": 1, "filter": { "size": 2 }, "ids": ["a", "b"] }));
}
