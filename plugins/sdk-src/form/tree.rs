//! A form's fields, nested by their brackets and not yet typed.

use std::collections::BTreeMap;

use crate::{Fault, json};

pub enum Tree {
    /// Every value that was sent under one name.
    Values(Vec<String>),
    /// `name[]`, in the order sent.
    Appended(Vec<String>),
    Fields(BTreeMap<String, Tree>),
}

impl Tree {
    pub fn parse(body: &[u8]) -> Result<Self, Fault> {
        // Files and shells add a byte-order mark or a line end. In a value either would be percent-encoded.
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
        let end = body.iter().rposition(|byte| !matches!(byte, b'\r' | b'\n')).map_or(0, |last| last + 1);
        let mut root = Self::Fields(BTreeMap::new());
        for pair in body[..end].split(|byte| *byte == b'&').filter(|pair| !pair.is_empty()) {
            let mut halves = pair.splitn(2, |byte| *byte == b'=').map(decode);
            let name = halves.next().transpose()?.unwrap_or_default();
            let value = halves.next().transpose().map_err(|fault| fault.within(&name))?.unwrap_or_default();
            root.insert(&split_name(&name)?, value)?;
        }
        Ok(root)
    }

    fn insert(&mut self, keys: &[&str], value: String) -> Result<(), Fault> {
        match (self, keys) {
            (Self::Values(values), []) | (Self::Appended(values), [""]) => values.push(value),
            (_, ["", _, ..]) => return Err(Fault::here("number the elements, as in `items[0][sku]`")),
            (Self::Fields(fields), [key, rest @ ..]) if !key.is_empty() => {
                let child = fields.entry((*key).to_owned()).or_insert_with(|| match rest {
                    [] => Self::Values(Vec::new()),
                    [""] => Self::Appended(Vec::new()),
                    _ => Self::Fields(BTreeMap::new()),
                });
                child.insert(rest, value).map_err(|fault| fault.within(key))?;
            }
            _ => return Err(Fault::here("this field is sent in two shapes")),
        }
        Ok(())
    }
}

fn decode(encoded: &[u8]) -> Result<String, Fault> {
    let spaced: Vec<u8> = encoded.iter().map(|&byte| if byte == b'+' { b' ' } else { byte }).collect();
    match percent_encoding::percent_decode(&spaced).decode_utf8() {
        Ok(text) if text.contains('\0') => Err(Fault::here("a form may not hold a NUL")),
        Ok(text) => Ok(text.into_owned()),
        Err(_) => Err(Fault::here("the form is not UTF-8")),
    }
}

/// `items[0][sku]` is `items`, `0` and `sku`.
fn split_name(name: &str) -> Result<Vec<&str>, Fault> {
    let malformed = || Fault::here("a name has the form `name` or `name[key][key]`").within(name);
    let keys: Vec<_> = match name.split_once('[') {
        None => vec![name],
        Some((first, rest)) => {
            [first].into_iter().chain(rest.strip_suffix(']').ok_or_else(malformed)?.split("][")).collect()
        }
    };
    if keys.len() >= json::MAX_DEPTH - 1 {
        return Err(Fault::here("the form is nested too deeply"));
    }
    if keys[0].is_empty() || keys.iter().any(|key| key.contains(['[', ']'])) {
        return Err(malformed());
    }
    Ok(keys)
}
