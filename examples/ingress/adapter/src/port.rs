//! A backend's `servicePort` becomes `service.port.number` or `service.port.name`, according to its type.

use canonhost_sdk::serde_json::json;
use canonhost_sdk::{Direction, Fault, Pointer, Value};

/// `taken` holds the pointers to `servicePort` on the way up, and to `service/port` on the way down.
pub fn translate(direction: Direction, document: &mut Value, taken: &[Pointer]) -> Result<(), Fault> {
    taken.iter().try_for_each(|field| match direction {
        Direction::Up => field.prefix(field.0.len() - 1).visit(document, &mut split),
        Direction::Down => field.prefix(field.0.len() - 2).visit(document, &mut join),
    })
}

fn split(backend: &mut Value) -> Result<(), Fault> {
    let Some(port) = Pointer::default().key("servicePort").take(backend) else { return Ok(()) };
    backend["service"]["port"] = if port.is_number() { json!({ "number": port }) } else { json!({ "name": port }) };
    Ok(())
}

fn join(backend: &mut Value) -> Result<(), Fault> {
    let Some(port) = Pointer::default().key("service").key("port").take(backend) else { return Ok(()) };
    backend["servicePort"] = match (port.get("number"), port.get("name")) {
        (Some(only), None) | (None, Some(only)) => only.clone(),
        // Choosing one of two would make different requests equal.
        _ => return Err(Fault::new("/service/port", "the older version takes either a number or a name")),
    };
    Ok(())
}
