//! Gives a form's text the types that the schema asks for.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use canonhost_mapping::schema::{Kinds, Place, Schema};
use serde::{Deserialize, Serialize};

use super::tree::Tree;
use crate::json::Decimal;
use crate::{Fault, Value, decode, encode};

const WORD: usize = size_of::<u32>();

#[derive(Serialize, Deserialize)]
struct Type {
    kinds: Kinds,
    /// The only strings allowed, if the schema lists them.
    strings: Option<Vec<Value>>,
    fields: BTreeMap<String, usize>,
    map_values: Option<usize>,
    elements: Option<usize>,
}

/// A table of offsets, and then the types. A call decodes only those that its request touches.
pub struct Types<'a> {
    table: &'a [u8],
    decoded: RefCell<BTreeMap<usize, Rc<Type>>>,
}

impl<'a> Types<'a> {
    pub fn encode(schema: &Schema) -> Result<Vec<u8>, String> {
        let mut places = vec![schema.root().field("body").unwrap_or_else(|| Place::new(schema, []))];
        let mut ids = BTreeMap::new();
        let mut types = Vec::new();
        while let Some(place) = places.get(types.len()).cloned() {
            let mut id = |child| {
                *ids.entry(Place::identity(&child)).or_insert_with(|| {
                    places.push(child);
                    places.len() - 1
                })
            };
            let fields = place.names().into_iter().filter_map(|name| Some((name.to_owned(), id(place.field(name)?))));
            types.push(encode(&Type {
                kinds: place.kinds(),
                strings: place.listed(Kinds::STRING).map(|strings| strings.into_iter().cloned().collect()),
                fields: fields.collect(),
                map_values: place.map_values().map(&mut id),
                elements: place.elements().map(&mut id),
            })?);
        }
        let mut offset = (types.len() + 1) * WORD;
        let mut table = Vec::new();
        for length in [0].into_iter().chain(types.iter().map(Vec::len)) {
            offset += length;
            table.extend(u32::try_from(offset).map_err(|_| "the schema is too large")?.to_le_bytes());
        }
        Ok([table, types.concat()].concat())
    }

    pub fn new(table: &'a [u8]) -> Self {
        Self { table, decoded: RefCell::default() }
    }

    fn get(&self, id: Option<usize>) -> Rc<Type> {
        let Some(id) = id else {
            let fields = BTreeMap::new();
            return Rc::new(Type { kinds: Kinds::ANY, strings: None, fields, map_values: None, elements: None });
        };
        let offset = |index: usize| u32::from_le_bytes(self.table.as_chunks::<WORD>().0[index]) as usize;
        let mut decoded = self.decoded.borrow_mut();
        decoded.entry(id).or_insert_with(|| Rc::new(decode(&self.table[offset(id)..offset(id + 1)]))).clone()
    }

    pub fn apply(&self, tree: Tree) -> Result<Value, Fault> {
        self.value(tree, Some(0))
    }

    fn value(&self, tree: Tree, id: Option<usize>) -> Result<Value, Fault> {
        let expected = self.get(id);
        let is_list = expected.kinds.has(Kinds::ARRAY) && expected.kinds != Kinds::ANY;
        let list = |texts: Vec<String>| {
            let element = self.get(expected.elements);
            texts.into_iter().map(|text| element.scalar(&text).unwrap_or(Value::String(text))).collect()
        };
        match tree {
            Tree::Appended(texts) => Ok(list(texts)),
            Tree::Values(mut texts) if texts.len() == 1 => Ok(match expected.scalar(&texts[0]) {
                Some(scalar) => scalar,
                None if is_list => list(texts),
                None => texts.remove(0).into(),
            }),
            Tree::Values(texts) if is_list => Ok(list(texts)),
            Tree::Values(_) => Err(Fault::here("this field is repeated")),
            Tree::Fields(fields) if is_list && (!expected.kinds.has(Kinds::OBJECT) || fields.contains_key("0")) => {
                self.numbered(fields, expected.elements)
            }
            Tree::Fields(fields) => (fields.into_iter())
                .map(|(name, field)| {
                    let id = expected.fields.get(&name).copied().or(expected.map_values);
                    let value = self.value(field, id).map_err(|fault| fault.within(&name))?;
                    Ok((name, value))
                })
                .collect(),
        }
    }

    fn numbered(&self, mut fields: BTreeMap<String, Tree>, element: Option<usize>) -> Result<Value, Fault> {
        (0..fields.len())
            .map(|index| {
                let index = index.to_string();
                let gap = || Fault::here("number a list's elements from 0, with no gaps");
                self.value(fields.remove(&index).ok_or_else(gap)?, element).map_err(|fault| fault.within(&index))
            })
            .collect()
    }
}

impl Type {
    /// Text stays text wherever the schema allows that, since `007` and `7` may then be different things.
    fn scalar(&self, text: &str) -> Option<Value> {
        let allows = |kind| self.kinds.has(kind);
        let listed = |strings: &Vec<Value>| strings.iter().any(|string| string == text);
        match text {
            _ if allows(Kinds::STRING) && self.strings.as_ref().is_none_or(listed) => Some(text.into()),
            "true" | "false" if allows(Kinds::BOOLEAN) => Some((text == "true").into()),
            "" if allows(Kinds::NULL) => Some(Value::Null),
            "" if allows(Kinds::ARRAY) => Some(Value::Array(Vec::new())),
            "" if allows(Kinds::OBJECT) => Some(serde_json::Map::new().into()),
            _ => Decimal::parse(text).ok().filter(|_| allows(Kinds::NUMBER)).map(|number| number.to_value()),
        }
    }
}
