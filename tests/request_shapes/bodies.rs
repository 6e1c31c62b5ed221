//! No body, several media types, files, and Rails' lists.

use serde_json::{Value, json};

use super::{FORM, canonical, echo};
use crate::support::project::{Spec, object};
use crate::support::{Request, World};

fn upload() -> Value {
    let line = object(&[], json!({ "sku": { "type": "string" }, "count": { "type": "integer" } }));
    object(
        &[],
        json!({ "size": { "type": "integer" }, "file": { "type": "string" }, "lines": { "type": "array", "items": line } }),
    )
}

fn content(spec: Spec, options: &str) -> Spec {
    spec.canonicalizer("content@1.0.0").keys(&format!("canonicalizer_options = {{ {options} }}"))
}

/// Each part is what follows `form-data; ` in its headers, and its content.
fn multipart(world: &World, boundary: &str, parts: &[(&str, &str)]) -> Request {
    let part = |(head, content): &(&str, &str)| {
        format!("--{boundary}\r\nContent-Disposition: form-data; {head}\r\n\r\n{content}\r\n")
    };
    let body = parts.iter().map(part).collect::<String>() + &format!("--{boundary}--\r\n");
    world.pay(body).header("content-type", &format!("multipart/form-data; boundary={boundary}"))
}

#[test]
fn a_body_may_be_optional() {
    let world = World::on_sqlite();
    world.release(echo("1.0.0", &upload()));
    world.pay("").gets("request-invalid");
    world.release(echo("1.1.0", &upload()).keys("body_required = false").mapped("1.0.0", ""));
    assert_eq!(canonical(&world.pay("")), json!({}));
    world.either_order(&world.pay("").without("content-type"), &world.pay("").header("content-type", FORM), "replayed");
    world.either_order(&world.pay(""), &world.pay(r#"{"size":1}"#), "key-reused");
    world.publish(echo("1.2.0", &upload()).mapped("1.1.0", "")).refusal(&["/body: this field becomes required"]);
}

#[test]
fn form_reads_an_empty_form_and_lists_without_numbers() {
    let world = World::on_sqlite();
    world.release(echo("1.0.0", &upload()).canonicalizer("form@1.0.0"));
    let form = |text: &str| world.pay(text).header("content-type", FORM);
    assert_eq!(canonical(&form("")), json!({ "body": {} }));
    let lines = canonical(&form("lines[][sku]=a%26b&lines%5B%5D%5Bcount%5D=2&lines[][sku]=c"))["body"]["lines"].take();
    assert_eq!(lines, json!([{ "sku": "a&b", "count": 2 }, { "sku": "c" }]));
    world.either_order(&form("lines[][sku]=a"), &form("lines[0][sku]=a"), "replayed");
    for mixed in ["lines[0][sku]=a&lines[][count]=2", "lines[][count]=2&lines[0][sku]=a"] {
        form(mixed).gets("request-invalid");
    }
}

#[test]
fn one_intent_may_come_in_any_listed_media_type() {
    let world = World::on_sqlite();
    world.release(echo("1.0.0", &upload()));
    let all = format!("media_types = [\"application/json\", \"{FORM}\", \"multipart/form-data\"]");
    world.release(content(echo("1.1.0", &upload()), &all).mapped("1.0.0", ""));
    let json = world.pay(r#"{"size":1,"lines":[{"count":2}]}"#);
    let as_blob = "name=\"lines\"; filename=\"blob\"\r\nContent-Type: application/json";
    for other in [
        world.pay("size=1&lines[][count]=2").header("content-type", FORM),
        multipart(&world, "b", &[("name=\"lines[0][count]\"", "2"), ("name=size", "1")]),
        multipart(&world, "b", &[(as_blob, r#"[{"count":2}]"#), ("name=size", "1")]),
    ] {
        world.either_order(&json, &other, "replayed");
    }
    json.header("content-type", "text/csv").gets("media-type-unsupported");
    let fewer = content(echo("1.2.0", &upload()), "media_types = [\"application/json\"]");
    world.publish(fewer.mapped("1.1.0", "")).refusal(&["only a major version may change that"]);
}

#[test]
fn a_file_counts_by_its_name_type_and_content() {
    let world = World::on_sqlite();
    world.release(content(echo("1.0.0", &upload()), "media_types = [\"multipart/form-data\"]"));
    let file = |boundary, name: &str, media_type: &str, content| {
        multipart(
            &world,
            boundary,
            &[(&format!("name=\"file\"; filename=\"{name}\"\r\nContent-Type: {media_type}"), content)],
        )
    };
    let first = file("one", "a;b.txt", "text/plain", "hi");
    assert_eq!(canonical(&first)["body"]["file"], "data:text/plain;filename=a%3Bb.txt;base64,aGk=");
    world.either_order(&first, &file("two", "a;b.txt", "Text/Plain; charset=UTF-8", "hi"), "replayed");
    for other in [
        file("one", "b.txt", "text/plain", "hi"),
        file("one", "a;b.txt", "text/csv", "hi"),
        file("one", "a;b.txt", "text/plain", "ho"),
    ] {
        world.either_order(&first, &other, "key-reused");
    }
    first.body("--one\r\nbroken").gets("request-invalid");
    let with_header = multipart(&world, "b", &[("name=file\r\nX-Part: 1", "hi")]).gets("request-invalid");
    assert_eq!(with_header.json()["pointer"], "/body/file");
}

#[test]
fn a_binary_body_counts_by_its_type_and_bytes() {
    let world = World::on_sqlite();
    world.release(content(echo("1.0.0", &json!({ "type": "string" })), "binary_types = [\"image/*\"]"));
    let image =
        |media_type, bytes: &[u8]| Request { body: bytes.into(), ..world.pay("").header("content-type", media_type) };
    assert_eq!(canonical(&image("image/png", b"\0\xff"))["body"], "data:image/png;base64,AP8=");
    world.either_order(&image("image/png", b"\0\xff"), &image("IMAGE/PNG", b"\0\xff"), "replayed");
    world.either_order(&image("image/png", b"\0\xff"), &image("image/png", b"\0\xfe"), "key-reused");
    image("application/json", b"\"a\"").gets("media-type-unsupported");
    let large = image("image/png", &vec![7; 600_000]);
    assert_eq!(canonical(&large)["body"].as_str().unwrap().len(), "data:image/png;base64,".len() + 800_000);
}
