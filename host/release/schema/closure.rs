//! Refuses fields that the schema does not name, since a later release may give one a meaning.

use canonhost_mapping::Fault;
use canonhost_mapping::schema::{Node, NodeId};
use serde_json::{Map, Value};

use super::RequestSchema;

pub const UNKNOWN_FIELD: &str = "the schema does not have this field";

fn holds_fields(value: &Value) -> bool {
    value.is_object() || value.is_array()
}

impl RequestSchema {
    /// Refuses any field that no subschema names. `value` must already have passed validation.
    pub(super) fn check_closed(&self, ids: Vec<NodeId>, value: &Value) -> Result<(), Fault> {
        if ids.is_empty() {
            return Ok(());
        }
        match value {
            Value::Object(members) => self.check_members(&self.applying(ids, value), members),
            Value::Array(elements) => {
                let nodes = self.applying(ids, value);
                for (index, element) in elements.iter().enumerate().filter(|(_, element)| holds_fields(element)) {
                    let ids = self.for_element(&nodes, index, element);
                    self.check_closed(ids, element).map_err(|fault| fault.within(&index.to_string()))?;
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// The given subschemas, and those that they bring in for this value.
    pub(super) fn applying(&self, mut ids: Vec<NodeId>, value: &Value) -> Vec<&Node> {
        let mut nodes: Vec<&Node> = Vec::with_capacity(ids.len() + 1);
        while let Some(node) = ids.pop().map(|id| &self.graph[id]) {
            if nodes.iter().any(|known| std::ptr::eq(*known, node)) {
                continue;
            }
            nodes.push(node);
            ids.extend(&node.all);
            ids.extend(node.unions.iter().flatten().filter(|branch| self.matches(**branch, value)));
            ids.extend(node.dependent.iter().filter(|(name, _)| value.get(name).is_some()).map(|(_, id)| id));
            if let Some(condition) = &node.condition {
                ids.extend(if self.matches(condition.test, value) { condition.then } else { condition.otherwise });
            }
        }
        nodes
    }

    fn check_members(&self, nodes: &[&Node], members: &Map<String, Value>) -> Result<(), Fault> {
        let is_map = nodes.iter().all(|node| node.properties.is_none())
            || nodes.iter().any(|node| node.additional.is_some_and(|id| !self.graph[id].forbidden));
        for (name, member) in members {
            let is_named =
                |node: &&Node| self.naming(node, name).next().is_some() || node.required().any(|it| it == name);
            if !is_map && !nodes.iter().any(is_named) {
                return Err(Fault::here(UNKNOWN_FIELD).within(name));
            }
            if holds_fields(member) {
                self.check_closed(self.for_member(nodes, name), member).map_err(|fault| fault.within(name))?;
            }
        }
        Ok(())
    }

    pub(super) fn for_element(&self, nodes: &[&Node], index: usize, element: &Value) -> Vec<NodeId> {
        let listed = nodes.iter().filter_map(|node| node.prefix_items.get(index).copied().or(node.items));
        listed.chain(nodes.iter().filter_map(|node| node.contains.filter(|id| self.matches(*id, element)))).collect()
    }

    pub(super) fn for_member(&self, nodes: &[&Node], name: &str) -> Vec<NodeId> {
        let mut ids = Vec::new();
        for node in nodes {
            let before = ids.len();
            ids.extend(self.naming(node, name));
            ids.extend(node.additional.filter(|_| ids.len() == before));
        }
        ids
    }

    fn naming(&self, node: &Node, name: &str) -> impl Iterator<Item = NodeId> {
        let fits = move |pattern| self.patterns.get(pattern).is_some_and(|pattern| pattern.is_valid(&name.into()));
        let patterned = node.patterns.iter().filter(move |(pattern, _)| fits(pattern)).map(|(_, id)| *id);
        node.property(name).into_iter().chain(patterned)
    }
}
