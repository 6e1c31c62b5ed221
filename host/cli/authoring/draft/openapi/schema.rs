//! Cuts a schema out of an OpenAPI document, as a JSON Schema 2020-12 that stands alone.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::{anyhow, ensure};
use canonhost_mapping::schema::Schema;
use serde_json::{Map, Value, json};

use super::files::Node;
use super::subtypes::{self, Discriminator};
use super::{Document, keywords};
use crate::cli::authoring::draft::pattern;
use crate::release::schema::dialect::{HOLD_LISTS, HOLD_NAMED, HOLD_ONE, rename_older_keywords};
use crate::release::schema::{check_expansion, compile};

/// Some APIs can expand any answer into nearly all of their schemas, and each release would hold a copy of those.
const MAX_RESPONSE_DEFINITIONS: usize = 100;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Request,
    /// To find out whether a default fits its own schema.
    Default,
    Response,
}

/// A schema as one reference to it needs it.
#[derive(Clone)]
struct Use<'a> {
    schema: Node<'a>,
    /// It is inherited by one of its own branches, and so stands without them.
    is_base: bool,
    /// Fields that it requires, and that another member of an `allOf` marks `readOnly`.
    read_only: BTreeSet<&'a str>,
}

pub struct Extraction<'d, 'a> {
    document: &'d Document<'a>,
    purpose: Purpose,
    /// Each with its name under `$defs`.
    definitions: Vec<(Use<'a>, String)>,
    index_by_use: HashMap<(usize, bool, BTreeSet<&'a str>), usize>,
    names: HashSet<String>,
    /// The definition or the outermost schema that is being converted.
    current: Option<Node<'a>>,
}

impl<'a> Use<'a> {
    fn whole(schema: &Node<'a>) -> Self {
        Self { schema: schema.clone(), is_base: false, read_only: BTreeSet::new() }
    }
}

impl<'d, 'a> Extraction<'d, 'a> {
    pub fn new(document: &'d Document<'a>, purpose: Purpose) -> Self {
        Self {
            document,
            purpose,
            definitions: Vec::new(),
            index_by_use: HashMap::new(),
            names: HashSet::new(),
            current: None,
        }
    }

    /// Adds the definitions that the converted schemas refer to.
    pub fn finish(mut self, mut root: Value) -> anyhow::Result<Value> {
        let mut converted = Map::new();
        while let Some((used, name)) = self.definitions.get(converted.len()).cloned() {
            ensure!(self.purpose != Purpose::Response || converted.len() < MAX_RESPONSE_DEFINITIONS, "it is too large");
            self.current = Some(used.schema.clone());
            converted.insert(name, self.convert_use(&used, &used.schema)?);
        }
        if let Value::Object(keywords) = &mut root {
            keywords.insert("$schema".into(), "https://json-schema.org/draft/2020-12/schema".into());
            keywords.extend((!converted.is_empty()).then(|| ("$defs".to_owned(), converted.into())));
        }
        pattern::rewrite_all(&mut root);
        check_expansion(&Schema::new(&root)).map_err(|fault| {
            let name = fault.pointer.split('/').nth(2);
            let place =
                self.definitions.iter().find(|(_, own)| Some(own.as_str()) == name).map(|(used, _)| &used.schema);
            anyhow!("{}: {}", place.unwrap_or(&self.document.root), fault.reason)
        })?;
        Ok(root)
    }

    pub fn convert(&mut self, schema: &Node<'a>) -> anyhow::Result<Value> {
        let outer = self.current.clone();
        self.current.get_or_insert_with(|| schema.clone());
        let converted = self.convert_use(&Use::whole(schema), schema);
        self.current = outer;
        converted
    }

    fn refer_to(&mut self, used: Use<'a>) -> Value {
        let next = self.definitions.len();
        let index = *self.index_by_use.entry((used.schema.id(), used.is_base, used.read_only.clone())).or_insert(next);
        if index == next {
            let name = used.schema.name().replace(|it: char| !it.is_ascii_alphanumeric() && !"._-".contains(it), "_");
            let mut name = name + if used.is_base { ".base" } else { "" };
            while !self.names.insert(name.clone()) {
                name.push('_');
            }
            self.definitions.push((used, name));
        }
        format!("#/$defs/{}", self.definitions[index].1).into()
    }

    /// `owner` is the outermost schema that applies to the same value without a reference between them.
    fn convert_use(&mut self, used: &Use<'a>, owner: &Node<'a>) -> anyhow::Result<Value> {
        let Use { schema, is_base, .. } = used;
        let Value::Object(written) = schema.value else {
            return Ok(if schema.value.is_boolean() { schema.value.clone() } else { json!({}) });
        };
        let implied = if *is_base { Vec::new() } else { self.document.subtypes.implied(schema)? };
        let mut converted = match implied.is_empty() {
            true => self.convert_keywords(used, owner)?,
            false => self.implied_union(used, implied)?,
        };
        keywords::mend(&mut converted);
        rename_older_keywords(&mut converted);
        if converted.contains_key("default") && !self.has_valid_default(schema) {
            converted.remove("default");
        }
        let is_nullable = ["nullable", "x-nullable"].iter().any(|keyword| written.get(*keyword) == Some(&true.into()));
        Ok(if is_nullable { keywords::allow_null(converted) } else { converted.into() })
    }

    fn convert_keywords(&mut self, used: &Use<'a>, owner: &Node<'a>) -> anyhow::Result<Map<String, Value>> {
        let (schema, mut converted) = (&used.schema, Map::new());
        let read_only = self.read_only_fields(used);
        let only_refers = self.document.ignores_siblings && schema.value["$ref"].is_string();
        // Authors who put `readOnly` beside a reference do mean it.
        let members = schema.members().into_iter().filter(|(it, _)| !only_refers || ["$ref", "readOnly"].contains(it));
        for (keyword, child) in members {
            let (keyword, value) = match (keyword, child.value) {
                ("$ref", Value::String(reference)) => {
                    let target = schema.resolve(reference)?;
                    let is_base = self.document.subtypes.is_branch_of(owner, &target.followed()?)?;
                    let mut read_only = read_only.clone();
                    if !read_only.is_empty() {
                        let (parts, own) = (subtypes::parts(&target), self.read_only_fields(&Use::whole(&target)));
                        let is_required = |name: &str| parts.iter().any(|part| keywords::requires(part.value, name));
                        read_only.retain(|name| is_required(name) && !own.contains(name));
                    }
                    let schema = if is_base { target.followed()? } else { target };
                    (keyword, self.refer_to(Use { schema, is_base, read_only }))
                }
                ("$recursiveRef" | "$dynamicRef", _) => {
                    let outer = self.current.clone().unwrap_or_else(|| owner.clone());
                    ("$ref", self.refer_to(Use::whole(&outer)))
                }
                ("required", Value::Array(names)) => {
                    let names = names.iter().filter(|name| !name.as_str().is_some_and(|it| read_only.contains(it)));
                    (keyword, names.cloned().collect())
                }
                ("oneOf" | "anyOf", _) if used.is_base => continue,
                ("oneOf" | "anyOf", Value::Array(_)) => {
                    let (is_told_apart, branches) = self.convert_union(schema, &child.elements(), &read_only, owner)?;
                    (if is_told_apart && !converted.contains_key("anyOf") { "anyOf" } else { keyword }, branches)
                }
                (_, Value::Array(_)) if HOLD_LISTS.contains(&keyword) || keyword == "items" => {
                    let convert = |member: Node<'a>| match keyword {
                        "allOf" => self
                            .convert_use(&Use { schema: member, is_base: false, read_only: read_only.clone() }, owner),
                        _ => self.convert(&member),
                    };
                    (keyword, child.elements().into_iter().map(convert).collect::<Result<_, _>>()?)
                }
                ("$defs" | "definitions", _) | (_, Value::Null) if keyword != "default" && keyword != "const" => {
                    continue;
                }
                (_, Value::Object(_)) if HOLD_NAMED.contains(&keyword) || keyword == "dependencies" => {
                    let convert = |(name, member): (&str, Node<'a>)| match member.value {
                        Value::Array(_) if keyword == "dependencies" => Ok((name.to_owned(), member.value.clone())),
                        _ => self.convert(&member).map(|schema| (name.to_owned(), schema)),
                    };
                    (keyword, child.members().into_iter().map(convert).collect::<Result<Map<_, _>, _>>()?.into())
                }
                _ if HOLD_ONE.contains(&keyword) || keyword == "additionalItems" => (keyword, self.convert(&child)?),
                (_, value) if keywords::is_kept(keyword) => (keyword, value.clone()),
                _ => continue,
            };
            converted.insert(keyword.to_owned(), value);
        }
        Ok(converted)
    }

    /// A read-only field is required only in responses.
    fn read_only_fields(&self, Use { schema, read_only, .. }: &Use<'a>) -> BTreeSet<&'a str> {
        let mut names = read_only.clone();
        if self.purpose != Purpose::Response && ["required", "allOf"].iter().any(|it| schema.value.get(it).is_some()) {
            let parts = subtypes::parts(schema);
            let is_required = |name: &str| parts.iter().any(|part| keywords::requires(part.value, name));
            let is_read_only = |field: &Node<'a>| subtypes::parts(field).iter().any(|it| it.value["readOnly"] == true);
            let fields = parts.iter().flat_map(|part| part.get("properties").members());
            names.extend(fields.filter(|(name, field)| is_required(name) && is_read_only(field)).map(|(name, _)| name));
        }
        names
    }

    /// Also says whether a discriminator tells the branches apart. A value may then fit several of them.
    fn convert_union(
        &mut self,
        union: &Node<'a>,
        branches: &[Node<'a>],
        read_only: &BTreeSet<&'a str>,
        owner: &Node<'a>,
    ) -> anyhow::Result<(bool, Value)> {
        let convert = |it: &Node<'a>| self.convert_use(&Use { read_only: read_only.clone(), ..Use::whole(it) }, owner);
        let converted = branches.iter().map(convert).collect::<Result<Vec<_>, _>>()?;
        let subtypes = &self.document.subtypes;
        let targets = branches.iter().map(Node::followed).collect::<Result<Vec<_>, _>>()?;
        // Springdoc lists the children, and leaves the discriminator with their parent.
        let inherited = || {
            let is_shared = |parent: &Node<'a>| {
                targets.iter().all(|it| subtypes::parts(it).iter().any(|it| it.id() == parent.id()))
            };
            let parents = targets.first().map(subtypes::parts).unwrap_or_default();
            parents.into_iter().find(|parent| parent.value.get("discriminator").is_some() && is_shared(parent))
        };
        let (discriminator, is_closed) = match subtypes.discriminator(union)? {
            Some(own) => (Some(own), true),
            None => (inherited().map(|parent| subtypes.discriminator(&parent)).transpose()?.flatten(), false),
        };
        Ok(match discriminator {
            Some(discriminator) => (true, tag(&discriminator, &targets, converted, is_closed)),
            None => (false, converted.into()),
        })
    }

    /// A parent stands for each of its children, and for itself.
    fn implied_union(&mut self, parent: &Use<'a>, mut members: Vec<Node<'a>>) -> anyhow::Result<Map<String, Value>> {
        members.push(parent.schema.clone());
        let mut branches = Vec::new();
        for member in &members {
            // The list has this member's own children already.
            let is_base = !self.document.subtypes.implied(member)?.is_empty();
            branches.push(json!({ "$ref": self.refer_to(Use { schema: member.clone(), is_base, ..parent.clone() }) }));
        }
        let discriminator = self.document.subtypes.discriminator(&parent.schema)?;
        let branches = discriminator.map(|discriminator| tag(&discriminator, &members, branches, false));
        Ok(branches.map(|branches| ("anyOf".to_owned(), branches)).into_iter().collect())
    }

    /// A default that its own schema refuses, such as "false" for a boolean, is only a remark.
    fn has_valid_default(&self, schema: &Node<'a>) -> bool {
        if self.purpose == Purpose::Default {
            return false;
        }
        let known = self.document.valid_defaults.lock().get(&schema.id()).copied();
        known.unwrap_or_else(|| {
            let mut extraction = Extraction::new(self.document, Purpose::Default);
            let alone = extraction.convert(schema).and_then(|converted| extraction.finish(converted));
            let is_valid =
                alone.is_ok_and(|alone| compile(&alone).is_ok_and(|it| it.is_valid(&schema.value["default"])));
            self.document.valid_defaults.lock().insert(schema.id(), is_valid);
            is_valid
        })
    }
}

/// Lets each value of the discriminator pick its branch. Without a mapping a branch's value is its name, but generators
/// leave the mapping out even where the values are others. So such a branch only refuses the other branches' values.
fn tag(discriminator: &Discriminator<'_>, targets: &[Node<'_>], branches: Vec<Value>, is_closed: bool) -> Value {
    let Discriminator { field, mapping } = discriminator;
    let mapped = |target: &Node<'_>| -> Vec<String> {
        mapping.iter().filter(|(_, it)| it.id() == target.id()).map(|(value, _)| (*value).to_owned()).collect()
    };
    let values_of =
        |target: &Node<'_>| Some(mapped(target)).filter(|it| !it.is_empty()).unwrap_or_else(|| vec![target.name()]);
    let all: BTreeSet<_> = targets.iter().flat_map(values_of).collect();
    let tagged = |(target, branch): (&Node<'_>, Value)| {
        let has_own_values = subtypes::parts(target).iter().any(|part| {
            let values = part.get("properties").get(field).followed().map(|it| it.value).unwrap_or(&Value::Null);
            values.get("const").is_some() || values["enum"].as_array().is_some_and(|values| values.len() == 1)
        });
        let own = values_of(target);
        let others: Vec<_> = all.iter().filter(|value| !own.contains(value)).collect();
        let rule = match is_closed && !mapped(target).is_empty() {
            _ if has_own_values || branch.get("$ref").is_none() => return branch,
            true => json!({ "enum": own }),
            false if others.is_empty() => return branch,
            false => json!({ "not": { "enum": others } }),
        };
        // As a condition it adds no field to the branch, and so does not close one that takes any field.
        json!({ "allOf": [branch], "if": { "properties": { *field: rule } }, "else": false })
    };
    targets.iter().zip(branches).map(tagged).collect()
}
