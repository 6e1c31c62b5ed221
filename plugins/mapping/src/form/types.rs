//! Gives a form's text the types that the schema asks for.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::tree::{Tree, split_name};
use super::{DELIMITER, Pair, number_lists};
use crate::Fault;
use crate::json::{self, Decimal};
use crate::schema::{Kinds, Place, Schema};

const WORD: usize = size_of::<u32>();

#[derive(Serialize, Deserialize)]
struct Type {
    kinds: Kinds,
    /// The only strings allowed, if the schema lists them.
    strings: Option<Vec<Value>>,
    fields: BTreeMap<String, usize>,
    map_values: Option<usize>,
    elements: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    delimiter: Option<String>,
}

/// A table of offsets, and then the types. A call decodes only those that its request touches.
pub struct Types<'a> {
    table: &'a [u8],
    decoded: RefCell<BTreeMap<usize, Rc<Type>>>,
    /// Whether it takes only the spellings that `form@1.0.0` takes.
    is_strict: bool,
}

impl<'a> Types<'a> {
    /// The table for one part of a request, `body` or `query`.
    pub fn encode(schema: &Schema, part: &str) -> Result<Vec<u8>, String> {
        let mut places = vec![schema.root().field(part).unwrap_or_else(|| Place::new(schema, []))];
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
            let described = Type {
                kinds: place.kinds(),
                strings: place.listed(Kinds::STRING).map(|strings| strings.into_iter().cloned().collect()),
                fields: fields.collect(),
                map_values: place.map_values().map(&mut id),
                elements: place.elements().map(&mut id),
                delimiter: place.nodes().find_map(|node| node.keywords.get(DELIMITER)?.as_str()).map(str::to_owned),
            };
            types.push(serde_json::to_vec(&described).map_err(|error| error.to_string())?);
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
        Self { table, decoded: RefCell::default(), is_strict: false }
    }

    /// Types that read as `form@1.0.0` does.
    pub fn strict(table: &'a [u8]) -> Self {
        Self { is_strict: true, ..Self::new(table) }
    }

    fn get(&self, id: Option<usize>) -> Rc<Type> {
        let Some(id) = id else {
            let fields = BTreeMap::new();
            return Rc::new(Type {
                kinds: Kinds::ANY,
                strings: None,
                fields,
                map_values: None,
                elements: None,
                delimiter: None,
            });
        };
        let offset = |index: usize| u32::from_le_bytes(self.table.as_chunks::<WORD>().0[index]) as usize;
        let mut decoded = self.decoded.borrow_mut();
        let decode = || serde_json::from_slice(&self.table[offset(id)..offset(id + 1)]);
        decoded.entry(id).or_insert_with(|| Rc::new(decode().expect("the table comes from `Types::encode`"))).clone()
    }

    pub fn read(&self, pairs: impl Iterator<Item = Result<Pair, Fault>>) -> Result<Value, Fault> {
        let (mut tree, root) = (Tree::new(), self.get(Some(0)));
        if self.is_strict {
            for pair in pairs {
                let (name, value) = pair?;
                tree.insert(&split_name(&name)?, value)?;
            }
            return self.value(tree, Some(0));
        }
        // A schema may have a field whose own name is `ids[]` or `page[size]`.
        let is_named = |name: &str| root.fields.contains_key(name);
        let mut pairs = pairs.collect::<Result<Vec<_>, _>>()?;
        if pairs.iter().any(|(name, _)| name.contains("[][")) {
            number_lists(pairs.iter_mut().map(|(name, _)| name).filter(|name| !is_named(name)));
        }
        for (name, value) in pairs {
            tree.insert(&if is_named(&name) { vec![name.as_str()] } else { split_name(&name)? }, value)?;
        }
        self.value(tree, Some(0))
    }

    /// Whether the schema has this field, and wants an object or a list of objects there and no text.
    pub fn wants_objects(&self, name: &str) -> bool {
        let field = self.get(self.get(Some(0)).fields.get(name).copied());
        let is_object = |it: &Type| it.kinds.has(Kinds::OBJECT) && !it.kinds.has(Kinds::STRING);
        is_object(&field) || (field.elements.is_some() && is_object(&self.get(field.elements)))
    }

    fn scalar(&self, expected: &Type, text: &str) -> Option<Value> {
        let allows = |kind| expected.kinds.has(kind);
        expected.scalar(text).or_else(|| match text {
            _ if self.is_strict => None,
            "True" | "1" | "False" | "0" if allows(Kinds::BOOLEAN) => Some(matches!(text, "True" | "1").into()),
            // OpenAPI sends an object in a form as JSON. A list of texts is not read so: its one element may start with `[`.
            _ if text.starts_with('{') && allows(Kinds::OBJECT)
                || text.starts_with('[') && !self.get(expected.elements).kinds.has(Kinds::STRING) =>
            {
                json::parse_to_depth(text.as_bytes(), json::MAX_DEPTH / 2).ok()
            }
            _ => None,
        })
    }

    fn value(&self, tree: Tree, id: Option<usize>) -> Result<Value, Fault> {
        let expected = self.get(id);
        let is_list = expected.kinds.has(Kinds::ARRAY) && expected.kinds != Kinds::ANY;
        let list = |mut texts: Vec<String>| {
            if let Some(delimiter) = expected.delimiter.as_deref().filter(|it| !self.is_strict && !it.is_empty()) {
                texts = texts.iter().flat_map(|text| text.split(delimiter)).map(str::to_owned).collect();
            }
            let element = self.get(expected.elements);
            texts.into_iter().map(|text| self.scalar(&element, &text).unwrap_or(Value::String(text))).collect()
        };
        match tree {
            Tree::Appended(texts) => Ok(list(texts)),
            Tree::Values(mut texts) if texts.len() == 1 => Ok(match self.scalar(&expected, &texts[0]) {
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
