//! Defaults inside an optional model, which generators write as `anyOf` of the model and `null`.
//!
//! Released plugins fill in no default from under a branch. But an object here can only be in the model's branch, so
//! the host names the model's fields beside the union as well. That accepts the very same requests.

use canonhost_mapping::schema::{Kinds, Node, NodeId, Place, Schema};
use serde_json::{Map, Value, json};

use super::excluded::leads_to_default;

/// The branch of a union whose other branch is `null`.
fn model_of(graph: &Schema, node: &Node) -> Option<NodeId> {
    let is_null = |id: NodeId| Place::new(graph, [(id, true)]).kinds() == Kinds::NULL;
    // Naming fields here would change what counts as additional.
    let says_nothing_else = node.properties.is_none() && node.additional.or(node.items).is_none();
    match node.unions.as_slice() {
        [branches] if says_nothing_else => match branches[..] {
            [model, null] | [null, model] if is_null(null) && !is_null(model) => Some(model),
            _ => None,
        },
        _ => None,
    }
}

/// Says whether there was any such default. `graph` must have been read from `envelope`.
pub fn expose_defaults(envelope: &mut Value, graph: &Schema) -> bool {
    let (leads, mut has_changed) = (leads_to_default(graph), false);
    let reference = |id: &NodeId| json!({ "$ref": format!("#{}", graph[*id].location) });
    for node in graph.nodes() {
        let Some(model) = model_of(graph, node).filter(|model| leads[*model]) else { continue };
        let model = Place::new(graph, [(model, true)]);
        let mut fields: Map<String, Value> = Map::new();
        for (name, id) in model.certain_nodes().flat_map(|it| it.properties.iter().flatten()).filter(|it| leads[*it.1])
        {
            let parts = &mut fields.entry(name).or_insert_with(|| json!({ "allOf": [] }))["allOf"];
            parts.as_array_mut().into_iter().for_each(|parts| parts.push(reference(id)));
        }
        let is_plain_list = model.certain_nodes().all(|it| it.prefix_items.is_empty());
        let items = model.certain_nodes().filter_map(|it| it.items).filter(|id| leads[*id] && is_plain_list);
        let items: Vec<_> = items.map(|id| reference(&id)).collect();
        let Some(Value::Object(keywords)) = envelope.pointer_mut(&node.location) else { continue };
        has_changed |= !fields.is_empty() || !items.is_empty();
        keywords.extend((!fields.is_empty()).then(|| ("properties".to_owned(), fields.into())));
        keywords.extend((!items.is_empty()).then(|| ("items".to_owned(), json!({ "allOf": items }))));
    }
    has_changed
}
