//! Turns elements into JSON. XML has only text, so the schema says what is a list, a number or a boolean.

use std::collections::BTreeMap;

use canonhost_sdk::json::Decimal;
use canonhost_sdk::schema::{Kinds, Place};
use canonhost_sdk::serde_json::Map;
use canonhost_sdk::{Fault, Value};
use roxmltree::Node;

const MAX_DEPTH: usize = 64;
/// A namespace is written once, but becomes part of each name in it.
const MAX_NAMESPACE_BYTES: usize = 256;

/// The field for the text of an element that is an object. No XML name starts with `#` or `@`.
const TEXT: &str = "#text";

/// Reads an element, or the document around the root element. `place` is what the schema says about it, if anything.
pub fn read(node: Node, place: Option<&Place>, depth: usize) -> Result<Value, Fault> {
    if depth > MAX_DEPTH {
        return Err(Fault::here(format!("the XML is nested more than {MAX_DEPTH} levels deep")));
    }
    let text: String = node.children().filter(Node::is_text).filter_map(|child| child.text()).collect();
    let children = children_by_name(node)?;
    if children.is_empty() && node.attributes().len() == 0 && !wants(place, Kinds::OBJECT) {
        return Ok(scalar(text, place));
    }

    let field = |name: &str| place.and_then(|place| place.field(name).or_else(|| place.map_values()));
    let mut fields = Map::new();
    let is_blank = text.trim_ascii().is_empty();
    if !children.is_empty() && !is_blank {
        return Err(Fault::here("an element may hold text or elements, but not both"));
    }
    // Blank text is only layout, unless the schema has a use for it.
    if !is_blank || (children.is_empty() && field(TEXT).is_some()) {
        fields.insert(TEXT.into(), scalar(text, field(TEXT).as_ref()));
    }
    for attribute in node.attributes() {
        let name = format!("@{}", expanded_name(attribute.namespace(), attribute.name())?);
        let value = scalar(attribute.value().into(), field(&name).as_ref());
        fields.insert(name, value);
    }
    for (name, elements) in children {
        let value = read_all(&elements, field(&name).as_ref(), depth + 1).map_err(|fault| fault.within(&name))?;
        fields.insert(name, value);
    }
    Ok(fields.into())
}

/// Reads the elements of one name. If they are repeated where the schema has no list, the host refuses the result.
fn read_all(elements: &[Node], place: Option<&Place>, depth: usize) -> Result<Value, Fault> {
    if let ([only], false) = (elements, wants(place, Kinds::ARRAY)) {
        return read(*only, place, depth);
    }
    let place = place.and_then(Place::elements);
    let read = |(index, element): (usize, &Node)| {
        read(*element, place.as_ref(), depth).map_err(|fault| fault.within(&index.to_string()))
    };
    elements.iter().enumerate().map(read).collect()
}

fn children_by_name<'a, 'input>(node: Node<'a, 'input>) -> Result<BTreeMap<String, Vec<Node<'a, 'input>>>, Fault> {
    let mut children = BTreeMap::<String, Vec<Node>>::new();
    for child in node.children().filter(Node::is_element) {
        let name = expanded_name(child.tag_name().namespace(), child.tag_name().name())?;
        let namesakes = children.entry(name.clone()).or_default();
        // One list for each name would lose how a debit, a credit and another debit were ordered.
        if namesakes.last().is_some_and(|last| Some(*last) != child.prev_sibling_element()) {
            return Err(Fault::here("elements of one name must follow each other").within(&name));
        }
        namesakes.push(child);
    }
    Ok(children)
}

/// A name as `{namespace}name`, so that the namespace counts and its prefix does not.
fn expanded_name(namespace: Option<&str>, name: &str) -> Result<String, Fault> {
    match namespace {
        None | Some("") => Ok(name.into()),
        Some(namespace) if namespace.len() <= MAX_NAMESPACE_BYTES => Ok(format!("{{{namespace}}}{name}")),
        Some(_) => Err(Fault::here(format!("a namespace may have at most {MAX_NAMESPACE_BYTES} bytes"))),
    }
}

/// Text stays text wherever the schema allows that, since `007` and `7` may then be different things.
fn wants(place: Option<&Place>, kind: Kinds) -> bool {
    place.map(Place::kinds).is_some_and(|kinds| kinds.has(kind) && !kinds.has(Kinds::STRING))
}

fn scalar(text: String, place: Option<&Place>) -> Value {
    match (text.trim_ascii(), Decimal::parse(text.trim_ascii())) {
        (_, Ok(number)) if wants(place, Kinds::NUMBER) => number.to_value(),
        (word @ ("true" | "1" | "false" | "0"), _) if wants(place, Kinds::BOOLEAN) => {
            matches!(word, "true" | "1").into()
        }
        _ => text.into(),
    }
}
