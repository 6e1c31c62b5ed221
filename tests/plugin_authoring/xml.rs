//! The XML canonicalizer in examples/plugins.

use serde_json::{Value, json};

use super::work_dir::{WorkDir, code_blocks};
use crate::support::{World, repository};

const XML: &str = "application/xml";

fn payment(inside: &str) -> String {
    format!("<payment><payee>Tea</payee><amount currency='EUR'>5</amount>{inside}</payment>")
}

#[test]
fn the_example_tells_intents_apart_and_refuses_what_it_cannot_keep() {
    let Some(work_dir) = WorkDir::with_tools_for("rust") else { return };
    let (world, examples) = (World::on_sqlite(), repository().join("examples/plugins"));
    // The source is built where it lies, since it finds the SDK by a relative path.
    let readme = std::fs::read_to_string(examples.join("xml/README.md")).unwrap();
    let commands = code_blocks(&readme, "sh", "").replace("plugin build .", "plugin build \"$EXAMPLE\"");
    let setup = format!("EXAMPLE='{}'\ncp -r \"$EXAMPLE\"/{{releases,request.xml}} .", examples.join("xml").display());
    let printed = work_dir.shell_for(&world, &format!("{setup}\n{commands}")).success();
    assert!(printed.contains(code_blocks(&readme, "text", "").trim()), "{printed}");

    let pay = |body: &str| world.pay(body).target("/payments").header("content-type", XML);
    let cases = std::fs::read(examples.join("xml/releases/pay/1.0.0/cases.json")).unwrap();
    for case in serde_json::from_slice::<Vec<Value>>(&cases).unwrap() {
        let [one, other] = ["one", "other"].map(|side| pay(case[side]["raw"].as_str().unwrap()));
        world.either_order(&one, &other, if case["same"] == true { "replayed" } else { "key-reused" });
    }
    let plain = payment("");
    world.either_order(&pay(&plain), &pay(&format!("\u{feff}{}\r\n", plain.replace("><", ">\r\n<"))), "replayed");
    world.either_order(&pay(&plain), &pay(&plain.replace("Tea", "T<!-- -->&#101;a")), "replayed");
    world.either_order(&pay(&plain), &pay(&plain.replace("Tea", "Tea ")), "key-reused");
    let executed = pay(&plain.replace("EUR", "JPY")).key("yen").gets("executed").json();
    assert_eq!(executed["amount"], json!({ "@currency": "JPY", "#text": 5 }));

    let attributes: String = (0..300).map(|number| format!(" a{number}=''")).collect();
    for (body, reason) in [
        (format!("<!DOCTYPE payment [<!ENTITY a 'Tea'>]>{plain}"), "DTD"),
        (plain.replace("Tea", "&tea;"), "unknown entity"),
        (payment(&format!("{}{}", "<a>".repeat(5_000), "</a>".repeat(5_000))), "levels deep"),
        (payment(&format!("<a{attributes}/>")), "attributes"),
        (format!("<?xml version='1.0' encoding='ISO-8859-1'?>{plain}"), "encoding"),
        (payment("<?hold?>"), "processing instruction"),
        (payment("twice"), "text or elements"),
        (plain.replace("<amount", "<payee>Coffee</payee><amount"), "/payment/payee"),
        (payment("<payee>Coffee</payee>"), "follow each other"),
        (plain.replace("<payee", "<payee account='7'"), "/payment/payee"),
        (plain.replace("currency", "xmlns:other='urn:other' other:currency='JPY' currency"), "{urn:other}currency"),
    ] {
        let refusal = pay(&body).gets("request-invalid").json().to_string();
        assert!(refusal.contains(reason), "{reason:?} is not in {refusal}");
    }
    pay(&plain).header("content-type", "text/xml; charset=iso-8859-1").gets("media-type-unsupported");
}
