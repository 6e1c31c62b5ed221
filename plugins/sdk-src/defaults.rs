//! Fills in a schema's defaults, from only the part of the schema that leads to one.

use std::collections::BTreeMap;

use canonhost_mapping::schema::{Node, NodeId, Place, Schema};
use regex_lite::Regex;
use serde::{Deserialize, Serialize};

use crate::{Fault, Value, json};

#[derive(Serialize, Deserialize)]
pub struct Defaults(BTreeMap<NodeId, Rule>);

/// A subschema that leads to a default. A child that leads to none has no rule, and is passed over.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Rule {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    defaults: Vec<(String, Value)>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    all: Vec<NodeId>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    properties: BTreeMap<String, NodeId>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    patterns: Vec<(Pattern, NodeId)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    additional: Option<NodeId>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    prefix_items: Vec<NodeId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    items: Option<NodeId>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern(pub Regex);

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let unsupported =
            |error| format!("a default lies beside `patternProperties` {text}, which is too hard: {error}");
        Regex::new(&text).map(Self).map_err(unsupported)
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.0.as_str().to_owned()
    }
}

fn own_defaults(schema: &Schema, node: &Node) -> Vec<(String, Value)> {
    let default = |id| Place::new(schema, [(id, true)]).default().cloned();
    node.properties.iter().flatten().filter_map(|(name, id)| Some((name.clone(), default(*id)?))).collect()
}

fn certain_children(node: &Node) -> impl Iterator<Item = NodeId> {
    let named = node.properties.iter().flatten().map(|(_, id)| id).chain(node.patterns.iter().map(|(_, id)| id));
    named.chain(&node.all).chain(&node.additional).chain(&node.prefix_items).chain(&node.items).copied()
}

impl Defaults {
    pub fn new(schema: &Schema) -> Result<Self, String> {
        let mut parents = vec![Vec::new(); schema.nodes().len()];
        let mut pending = vec![Schema::ROOT];
        let mut leading = Vec::new();
        while let Some(id) = pending.pop() {
            leading.extend((!own_defaults(schema, &schema[id]).is_empty()).then_some(id));
            for child in certain_children(&schema[id]) {
                pending.extend(parents[child].is_empty().then_some(child));
                parents[child].push(id);
            }
        }
        let mut leads = vec![false; parents.len()];
        while let Some(id) = leading.pop() {
            if !std::mem::replace(&mut leads[id], true) {
                leading.extend(&parents[id]);
            }
        }
        let rules = (0..leads.len()).filter(|id| leads[*id]).map(|id| Ok((id, Rule::new(schema, id, &leads)?)));
        rules.collect::<Result<_, _>>().map(Self)
    }

    pub fn fill(&self, document: &mut Value) -> Result<(), Fault> {
        self.fill_by(vec![Schema::ROOT], document, 0)
    }

    fn fill_by(&self, mut ids: Vec<NodeId>, value: &mut Value, depth: usize) -> Result<(), Fault> {
        let mut rules: Vec<&Rule> = Vec::new();
        while let Some(id) = ids.pop() {
            if let Some(rule) = self.0.get(&id).filter(|rule| !rules.iter().any(|known| std::ptr::eq(*known, *rule))) {
                rules.push(rule);
                ids.extend(rule.all.iter().rev());
            }
        }
        match value {
            _ if rules.is_empty() => Ok(()),
            _ if depth >= json::MAX_DEPTH => Err(Fault::here("the schema's defaults nest without end")),
            Value::Object(members) => {
                for (name, default) in rules.iter().flat_map(|rule| &rule.defaults) {
                    members.entry(name).or_insert_with(|| default.clone());
                }
                members.iter_mut().filter(|(_, member)| is_container(member)).try_for_each(|(name, member)| {
                    let ids = rules.iter().rev().flat_map(|rule| rule.for_member(name)).collect();
                    self.fill_by(ids, member, depth + 1).map_err(|fault| fault.within(name))
                })
            }
            Value::Array(elements) => elements.iter_mut().enumerate().try_for_each(|(index, element)| {
                let ids = rules.iter().rev().filter_map(|rule| rule.prefix_items.get(index).copied().or(rule.items));
                self.fill_by(ids.collect(), element, depth + 1).map_err(|fault| fault.within(&index.to_string()))
            }),
            _ => Ok(()),
        }
    }
}

fn is_container(value: &Value) -> bool {
    value.is_object() || value.is_array()
}

impl Rule {
    fn new(schema: &Schema, id: NodeId, leads: &[bool]) -> Result<Self, String> {
        let node = &schema[id];
        let additional = node.additional.filter(|id| leads[*id]);
        // To know which members are additional, the rule needs every name and pattern.
        let matters = |id: NodeId| leads[id] || additional.is_some();
        let properties = node.properties.iter().flatten().filter(|(_, id)| matters(**id));
        let patterns = node.patterns.iter().filter(|(_, id)| matters(*id));
        Ok(Self {
            defaults: own_defaults(schema, node),
            all: node.all.iter().copied().filter(|id| leads[*id]).collect(),
            properties: properties.map(|(name, id)| (name.clone(), *id)).collect(),
            patterns: patterns.map(|(text, id)| Ok((text.clone().try_into()?, *id))).collect::<Result<_, String>>()?,
            additional,
            prefix_items: node.prefix_items.clone(),
            items: node.items,
        })
    }

    fn for_member(&self, name: &str) -> Vec<NodeId> {
        let matching = self.patterns.iter().filter(|(pattern, _)| pattern.0.is_match(name)).map(|(_, id)| *id);
        let named: Vec<_> = matching.chain(self.properties.get(name).copied()).collect();
        if named.is_empty() { Vec::from_iter(self.additional) } else { named }
    }
}
