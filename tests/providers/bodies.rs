//! How a request's body is encoded for a provider.

use serde_json::{Value, json};

use super::calling;
use super::server::Server;
use crate::gallery::guests;
use crate::support::project::{Spec, object};
use crate::support::{Request, World};

const FORM: &str = "application/x-www-form-urlencoded";
const AS_JSON: &str = "media_type = \"application/json\"";
const AS_FORM: &str = "media_type = \"application/x-www-form-urlencoded\"";

fn message() -> Value {
    let text = json!({ "type": "string" });
    let properties = json!({
        "Media": { "type": "array", "items": text },
        "items": { "type": "array", "items": object(&["sku"], json!({ "sku": text })) },
        "locale": { "type": "string", "default": "en" },
    });
    object(&[], properties)
}

fn reading_forms(version: &str) -> Spec {
    Spec::new(version, &message()).canonicalizer("form@1.0.0")
}

/// Sends the request under a new key, and gives the media type and body that the provider got.
#[track_caller]
fn forwarded(request: &Request, provider: &Server) -> [String; 2] {
    request.key(&format!("{:016x}", rand::random::<u64>())).gets("executed");
    let call = provider.take_calls().remove(0);
    [call.header("content-type").unwrap().to_owned(), call.body]
}

/// Makes the published revisions such as an earlier host would have let through.
fn erase_media_types(world: &mut World) {
    world
        .database
        .script("update canonhost_revisions set terms = json_replace(terms, '$.effect.http.media_type', null)");
    world.restart(&[]);
}

#[test]
fn untranslated_form_goes_as_it_was_sent_unless_another_type_is_asked_for() {
    let (world, provider) = (World::on_sqlite(), Server::start());
    let (media_type, body) = (format!("{FORM}; charset=UTF-8"), "items[0][sku]=x%20y+%7a&Media=a&Media=b");
    let request = world.pay(body).header("content-type", &media_type);
    for options in ["", AS_FORM, "form_lists = \"brackets\""] {
        world.release(calling(reading_forms("1.0.0"), &provider.url, options));
        assert_eq!(forwarded(&request, &provider), [&media_type, body], "{options}");
    }
    world.release(calling(reading_forms("1.0.0"), &provider.url, AS_JSON));
    let as_json = r#"{"Media":["a","b"],"items":[{"sku":"x y z"}],"locale":"en"}"#;
    assert_eq!(forwarded(&request, &provider), ["application/json", as_json]);
}

#[test]
fn translated_body_is_encoded_as_the_providers_release_reads() {
    let (mut world, provider) = (World::on_sqlite(), Server::start());
    world.release(Spec::new("1.0.0", &message()));
    let step = |options: &str| calling(reading_forms("2.0.0"), &provider.url, options).mapped("1.0.0", "");
    world.publish(step("")).refusal(&["form_lists"]);

    let assert_lists_are = |world: &World, lists: &str| {
        let request = world.pay(r#"{"Media":["a","b"],"items":[{"sku":"x&y"}]}"#);
        let expected = format!("{lists}&items[0][sku]=x%26y&locale=en").replace('[', "%5B").replace(']', "%5D");
        assert_eq!(forwarded(&request, &provider), [FORM, &expected]);
    };
    for (options, lists) in [
        ("form_lists = \"repeated\"", "Media=a&Media=b"),
        ("form_lists = \"brackets\"", "Media[]=a&Media[]=b"),
        ("form_lists = \"indexed\"", "Media[0]=a&Media[1]=b"),
        (AS_FORM, "Media[0]=a&Media[1]=b"),
    ] {
        world.release(step(options));
        assert_lists_are(&world, lists);
    }
    erase_media_types(&mut world);
    assert_lists_are(&world, "Media[0]=a&Media[1]=b");

    let reading_json = calling(Spec::new("3.0.0", &message()), &provider.url, "").mapped("2.0.0", "");
    world.publish(reading_json).success();
    world.host.cli("release activate pay 3.0.0").success();
    let form = world.pay("Media=a&Media=b").header("content-type", FORM).major(2);
    assert_eq!(forwarded(&form, &provider), ["application/json", r#"{"Media":["a","b"],"locale":"en"}"#]);
}

#[test]
fn xml_goes_as_it_was_sent_and_nothing_is_translated_into_it() {
    let Some(component) = guests::build("examples/plugins/xml") else { return };
    let (mut world, provider) = (World::on_sqlite(), Server::start());
    world.host.cli_with("plugin upload", &[&world.file("xml.wasm", component)]).success();
    let schema = object(&["note"], json!({ "note": { "type": "string" } }));
    world.release(calling(Spec::new("1.0.0", &schema), &provider.url, ""));
    let step = |options: &str| {
        calling(Spec::new("2.0.0", &schema).canonicalizer("xml@1.0.0"), &provider.url, options).mapped("1.0.0", "")
    };
    let note = |text: &str| json!({ "media_type": "application/xml", "raw": format!("<note>a</note{text}>") });
    let other = json!({ "media_type": "application/xml", "raw": "<note>b</note>" });
    let cases = json!([{ "one": note(""), "other": note(" "), "same": true }, { "one": note(""), "other": other, "same": false }]);
    let step = |options| Spec { cases: Some(cases.clone()), ..step(options) };
    let (xml, json) = (" <note>é</note>\r\n", r#"{"note":"é"}"#);

    world.release(step("").tables("new_keys = \"keep\""));
    let in_xml = world.pay(xml).header("content-type", "application/xml").major(2);
    assert_eq!(forwarded(&in_xml, &provider), ["application/xml", xml]);
    assert_eq!(forwarded(&world.pay(json), &provider), ["application/json", json]);

    world.publish(step("").tables("new_keys = \"upgrade\"")).refusal(&["media_type", "new_keys = \"keep\""]);
    world.release(step(AS_JSON).tables("new_keys = \"upgrade\""));
    for request in [in_xml, world.pay(json)] {
        assert_eq!(forwarded(&request, &provider), ["application/json", json]);
    }

    erase_media_types(&mut world);
    world.pay(json).gets("effect-failed");
    assert_eq!((provider.calls().len(), world.database.count("canonhost.records where key = 'k'")), (0, 0));
}
