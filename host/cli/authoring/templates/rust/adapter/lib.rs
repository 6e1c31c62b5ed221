//! Splits `name` into `given_name` and `family_name`, at its first space.

use canonhost_sdk::adapter::{self, Description, Guest, Mappings, NoEquivalent, Setup};
use canonhost_sdk::{Direction, Fault, Value};

/// The host checks every translation against these entries. `adapter::translate` carries out all but the `custom` ones.
const ENTRIES: &str = r#"[{ "custom": ["/body/name"], "to": ["/body/given_name", "/body/family_name"] }]"#;

struct Plugin;
adapter::export!(Plugin);
canonhost_sdk::print_panics!();

impl Guest for Plugin {
    fn describe() -> Description {
        let mappings = Some(Mappings::Declared(ENTRIES.into()));
        Description { name: env!("CARGO_PKG_NAME").into(), version: env!("CARGO_PKG_VERSION").into(), mappings }
    }

    fn configure(setup: Setup) -> Result<Vec<u8>, String> {
        adapter::configure(&setup)
    }

    fn upgrade(configuration: Vec<u8>, document: String) -> Result<String, NoEquivalent> {
        adapter::translate(&configuration, Direction::Up, &document, |document, _| split(&mut document["body"]))
    }

    fn downgrade(configuration: Vec<u8>, document: String) -> Result<String, NoEquivalent> {
        adapter::translate(&configuration, Direction::Down, &document, |document, _| join(&mut document["body"]))
    }
}

fn split(body: &mut Value) -> Result<(), Fault> {
    let name = take_text(body, "name")?;
    let (given, family) = name.split_once(' ').ok_or_else(|| Fault::new("/body/name", "this has no family name"))?;
    body["given_name"] = given.into();
    body["family_name"] = family.into();
    Ok(())
}

fn join(body: &mut Value) -> Result<(), Fault> {
    let (given, family) = (take_text(body, "given_name")?, take_text(body, "family_name")?);
    // Joining these would make two different requests one.
    if given.contains(' ') {
        return Err(Fault::new("/body/given_name", "a space here would be read as the start of the family name"));
    }
    body["name"] = format!("{given} {family}").into();
    Ok(())
}

fn take_text(body: &mut Value, field: &str) -> Result<String, Fault> {
    match body.as_object_mut().and_then(|fields| fields.remove(field)) {
        Some(Value::String(text)) => Ok(text),
        _ => Err(Fault::here("this must be a string").within(field).within("body")),
    }
}

#[cfg(test)]
mod tests;
