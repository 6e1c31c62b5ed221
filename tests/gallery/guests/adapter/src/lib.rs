//! The stock adapter, with one quirk. Each `custom` entry is carried out as the quirk says.

#[path = "../../../../../examples/ingress/adapter/src/port.rs"]
mod port;
#[path = "../../quirk.rs"]
mod quirk;

use canonhost_sdk::adapter::{self, Description, Guest, Mappings, NoEquivalent, Setup};
use canonhost_sdk::{Direction, Fault, Pointer, Value, json};

struct Quirky;
adapter::export!(Quirky);

impl Guest for Quirky {
    fn describe() -> Description {
        Description { name: "quirky-mapping".into(), version: "1.0.0".into(), mappings: Some(Mappings::FromRelease) }
    }

    fn configure(setup: Setup) -> Result<Vec<u8>, String> {
        Ok(quirk::store(&setup.options, adapter::configure(&setup)?))
    }

    fn upgrade(configuration: Vec<u8>, document: String) -> Result<String, NoEquivalent> {
        translate(&configuration, Direction::Up, &document)
    }

    fn downgrade(configuration: Vec<u8>, document: String) -> Result<String, NoEquivalent> {
        translate(&configuration, Direction::Down, &document)
    }
}

fn translate(configuration: &[u8], direction: Direction, document: &str) -> Result<String, NoEquivalent> {
    let (quirk, configuration) = quirk::load(configuration);
    quirk::fail_on_rare(quirk, document);
    let text = adapter::translate(configuration, direction, document, |document, taken| match quirk {
        "splits-ports" => port::translate(direction, document, taken),
        "counts-cents" => count_cents(direction, document, &taken[0]),
        "adds-a-suffix" => toggle_suffix(direction, document, &taken[0]),
        _ => rename(quirk, direction, document, &taken[0]),
    })?;
    let mut document = json::parse(text.as_bytes())?;
    let body = &mut document["body"];
    match quirk {
        "drops-note" => remove(body, "note"),
        "drops-each-colour" => {
            let items = body.get_mut("items").and_then(Value::as_array_mut);
            items.into_iter().flatten().for_each(|item| remove(item, "colour"));
        }
        "swaps-accounts" => (body["payer"], body["payee"]) = (body["payee"].take(), body["payer"].take()),
        "alters-a-rare-note" if body["note"] == quirk::RARE => body["note"] = "common".into(),
        _ => {}
    }
    Ok(json::canonical(&document))
}

fn remove(object: &mut Value, name: &str) {
    object.as_object_mut().unwrap().remove(name);
}

/// Carries `/body/old` to `/body/new`, or back.
fn rename(quirk: &str, direction: Direction, document: &mut Value, taken: &Pointer) -> Result<(), Fault> {
    let Some(value) = taken.take(document) else { return Ok(()) };
    let number = || value.as_f64().unwrap();
    let (name, value) = match (direction, quirk) {
        (Direction::Up, "merges-values") if value == "overnight" => ("new", "express".into()),
        (Direction::Up, "rounds") => ("new", (number() as i64 / 100).into()),
        (Direction::Up, "loses-a-rare-value") if value == quirk::RARE => ("new", "common".into()),
        (Direction::Up, _) => ("new", value),
        (Direction::Down, "rounds") => ("old", (number() as i64 * 100).into()),
        (Direction::Down, _) => ("old", value),
    };
    document["body"][name] = value;
    Ok(())
}

/// Carries text with exactly two places at `/body/old` to cents at `/body/new`, or back.
fn count_cents(direction: Direction, document: &mut Value, taken: &Pointer) -> Result<(), Fault> {
    let Some(value) = taken.take(document) else { return Ok(()) };
    let text = |cents: u64| format!("{}.{:02}", cents / 100, cents % 100);
    let cents = |sent: &str| sent.replace('.', "").parse().ok().filter(|cents| text(*cents) == sent);
    let (name, value) = match direction {
        Direction::Up => ("new", value.as_str().and_then(cents).map(Value::from)),
        Direction::Down => ("old", value.as_u64().map(|cents| text(cents).into())),
    };
    document["body"][name] = value.ok_or_else(|| Fault::new(taken.to_string(), "this is no amount"))?;
    Ok(())
}

/// Carries a field to its name with `-custom` added, or back.
fn toggle_suffix(direction: Direction, document: &mut Value, taken: &Pointer) -> Result<(), Fault> {
    let (parent, name) = taken.field().unwrap();
    let target = match direction {
        Direction::Up => parent.key(&format!("{name}-custom")),
        Direction::Down => parent.key(name.strip_suffix("-custom").unwrap()),
    };
    taken.take(document).map_or(Ok(()), |value| target.put(document, value))
}
