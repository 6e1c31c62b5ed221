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
    pub fn new() -> Self {
        Self::Fields(BTreeMap::new())
    }

    pub fn insert(&mut self, keys: &[&str], value: String) -> Result<(), Fault> {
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

/// `items[0][sku]` is `items`, `0` and `sku`.
pub fn split_name(name: &str) -> Result<Vec<&str>, Fault> {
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
