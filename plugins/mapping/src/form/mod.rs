//! Forms and query strings: their pairs, nested by brackets and typed by a schema.

mod tree;
mod types;

use std::collections::HashMap;

use self::tree::split_name;
pub use self::types::Types;
use crate::Fault;

/// The keyword with which a list's schema names the text between its elements, as in `ids=1,2`.
pub const DELIMITER: &str = "x-delimiter";

pub type Pair = (String, String);

/// The decoded names and values of a URL-encoded form.
pub fn pairs(body: &[u8]) -> impl Iterator<Item = Result<Pair, Fault>> {
    // Files and shells add a byte-order mark or a line end. In a value either would be percent-encoded.
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    let end = body.iter().rposition(|byte| !matches!(byte, b'\r' | b'\n')).map_or(0, |last| last + 1);
    body[..end].split(|byte| *byte == b'&').filter(|pair| !pair.is_empty()).map(|pair| {
        let mut halves = pair.splitn(2, |byte| *byte == b'=').map(decode);
        let name = halves.next().transpose()?.unwrap_or_default();
        let value = halves.next().transpose().map_err(|fault| fault.within(&name))?.unwrap_or_default();
        Ok((name, value))
    })
}

fn decode(encoded: &[u8]) -> Result<String, Fault> {
    let spaced: Vec<u8> = encoded.iter().map(|&byte| if byte == b'+' { b' ' } else { byte }).collect();
    match percent_encoding::percent_decode(&spaced).decode_utf8() {
        Ok(text) if text.contains('\0') => Err(Fault::here("a form may not hold a NUL")),
        Ok(text) => Ok(text.into_owned()),
        Err(_) => Err(Fault::here("the form is not UTF-8")),
    }
}

/// Turns `lines[][sku]` into `lines[0][sku]`, as Rails reads it: a field that the last element already has starts the
/// next one. Says whether any name changed.
pub fn number_lists<'a>(names: impl Iterator<Item = &'a mut String>) -> bool {
    // Each list and each field that has been sent is a node, found by its parent and its key.
    let mut nodes: HashMap<(usize, String), usize> = HashMap::new();
    let mut last_elements: HashMap<usize, usize> = HashMap::new();
    let mut numbered_by_client = Vec::new();
    let mut has_changed = false;
    for name in names {
        let Ok(keys) = split_name(name) else { continue };
        let (mut numbered, mut node) = (String::new(), 0);
        for (position, key) in keys.iter().enumerate() {
            let rest = &keys[position + 1..];
            numbered_by_client.resize(nodes.len() + 1, false);
            // A list that is also sent with numbers is left as it is, and so refused.
            let key = if key.is_empty() && !rest.is_empty() && !numbered_by_client[node] {
                let last = last_elements.entry(node).or_default();
                let child = |parent: usize, key: &str| nodes.get(&(parent, key.to_owned())).copied();
                let element = child(node, &last.to_string()).filter(|_| !rest.contains(&""));
                *last +=
                    usize::from(element.and_then(|it| rest.iter().try_fold(it, |it, key| child(it, key))).is_some());
                has_changed = true;
                last.to_string()
            } else if last_elements.contains_key(&node) {
                String::new()
            } else {
                numbered_by_client[node] = true;
                (*key).to_owned()
            };
            numbered += &if position == 0 { key.clone() } else { format!("[{key}]") };
            let next = nodes.len() + 1;
            node = *nodes.entry((node, key)).or_insert(next);
        }
        *name = numbered;
    }
    has_changed
}
