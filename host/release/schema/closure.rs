//! Which subschemas apply to each part of a value, and which of its fields they name.

use canonhost_mapping::schema::{Node, NodeId};
use serde_json::Value;

use super::RequestSchema;

impl RequestSchema {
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

    /// Whether an object to which these subschemas apply takes any field.
    pub(super) fn is_map(&self, nodes: &[&Node]) -> bool {
        nodes.iter().all(|node| node.properties.is_none())
            || nodes.iter().any(|node| node.additional.is_some_and(|id| !self.graph[id].forbidden))
    }

    pub(super) fn names(&self, nodes: &[&Node], name: &str) -> bool {
        nodes.iter().any(|node| self.naming(node, name).next().is_some() || node.required().any(|it| it == name))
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
