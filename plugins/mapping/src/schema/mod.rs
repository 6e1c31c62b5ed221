//! A request schema as a graph, for code that asks what a schema says about a field. It validates nothing.

mod place;

use std::collections::{BTreeMap, HashMap};

use serde_json::{Map, Value};

pub use place::{Kinds, Place};

use crate::{Pointer, Segment, escape};

pub type NodeId = usize;

#[derive(Debug)]
pub struct Schema {
    nodes: Vec<Node>,
}

/// One subschema, with its references resolved.
#[derive(Debug, Default)]
pub struct Node {
    /// A JSON Pointer from the root of the schema.
    pub location: String,
    /// The schema `false`.
    pub forbidden: bool,
    /// The keywords that hold no subschema.
    pub keywords: Map<String, Value>,
    /// `$ref` and `allOf`.
    pub all: Vec<NodeId>,
    /// The branches of `oneOf`, and of `anyOf`.
    pub unions: Vec<Vec<NodeId>>,
    pub condition: Option<Condition>,
    pub dependent: Vec<(String, NodeId)>,
    pub properties: Option<BTreeMap<String, NodeId>>,
    pub patterns: Vec<(String, NodeId)>,
    /// `additionalProperties`, or else `unevaluatedProperties`.
    pub additional: Option<NodeId>,
    pub prefix_items: Vec<NodeId>,
    /// `items`, or else `unevaluatedItems`.
    pub items: Option<NodeId>,
    pub contains: Option<NodeId>,
}

#[derive(Debug)]
pub struct Condition {
    pub test: NodeId,
    pub then: Option<NodeId>,
    pub otherwise: Option<NodeId>,
}

const PLAIN_KEYWORDS: [&str; 21] = [
    "const",
    "default",
    "dependentRequired",
    "enum",
    "examples",
    "exclusiveMaximum",
    "exclusiveMinimum",
    "format",
    "maxItems",
    "maxLength",
    "maxProperties",
    "maximum",
    "minItems",
    "minLength",
    "minProperties",
    "minimum",
    "multipleOf",
    "pattern",
    "required",
    "type",
    crate::form::DELIMITER,
];

/// Kept as they are written, since nothing here looks inside them.
const OPAQUE_KEYWORDS: [&str; 5] = ["maxContains", "minContains", "not", "propertyNames", "uniqueItems"];

impl Schema {
    pub const ROOT: NodeId = 0;

    /// Reads a schema whose every `$ref` is `#` and a JSON Pointer. A reference that leads nowhere allows anything.
    pub fn new(root: &Value) -> Self {
        let mut builder = Builder::default();
        builder.id(String::new());
        let mut nodes = Vec::new();
        while let Some(location) = builder.locations.get(nodes.len()).cloned() {
            let node = match root.pointer(&location) {
                Some(Value::Object(keywords)) => builder.node(&location, keywords),
                other => Node { forbidden: other == Some(&Value::Bool(false)), ..Node::default() },
            };
            nodes.push(Node { location, ..node });
        }
        Self { nodes }
    }

    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    pub fn root(&self) -> Place<'_> {
        Place::new(self, [(Self::ROOT, true)])
    }

    /// What the schema says at a pointer, if it has such a field.
    pub fn at(&self, pointer: &Pointer) -> Option<Place<'_>> {
        pointer.0.iter().try_fold(self.root(), |place, segment| match segment {
            Segment::Key(name) => place.field(name),
            Segment::Each => place.elements().or_else(|| place.map_values()),
        })
    }

    pub fn requires_object(&self, pointer: &Pointer) -> bool {
        let Some((parent, name)) = pointer.field() else { return false };
        self.at(&parent).is_some_and(|parent| {
            parent.requires(name) && parent.field(name).is_some_and(|field| field.kinds().has(Kinds::OBJECT))
        })
    }
}

impl std::ops::Index<NodeId> for Schema {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id]
    }
}

impl Node {
    pub fn required(&self) -> impl Iterator<Item = &str> {
        self.keywords.get("required").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str)
    }

    pub fn property(&self, name: &str) -> Option<NodeId> {
        self.properties.as_ref()?.get(name).copied()
    }

    /// The subschemas that apply to the same value, but only to some values.
    pub fn alternatives(&self) -> impl Iterator<Item = NodeId> {
        let branches = self.condition.iter().flat_map(|condition| [condition.then, condition.otherwise]).flatten();
        self.unions.iter().flatten().copied().chain(branches).chain(self.dependent.iter().map(|(_, id)| *id))
    }
}

#[derive(Default)]
struct Builder {
    locations: Vec<String>,
    ids: HashMap<String, NodeId>,
}

impl Builder {
    fn id(&mut self, location: String) -> NodeId {
        *self.ids.entry(location).or_insert_with_key(|location| {
            self.locations.push(location.clone());
            self.locations.len() - 1
        })
    }

    fn node(&mut self, location: &str, schema: &Map<String, Value>) -> Node {
        let mut one = |keyword: &str| schema.contains_key(keyword).then(|| self.id(format!("{location}/{keyword}")));
        let condition = one("if").map(|test| Condition { test, then: one("then"), otherwise: one("else") });
        let additional = one("additionalProperties").or_else(|| one("unevaluatedProperties"));
        let items = one("items").or_else(|| one("unevaluatedItems"));
        let contains = one("contains");

        let mut list = |keyword: &str| -> Vec<NodeId> {
            let length = schema.get(keyword).and_then(Value::as_array).map_or(0, Vec::len);
            (0..length).map(|index| self.id(format!("{location}/{keyword}/{index}"))).collect()
        };
        let unions = [list("oneOf"), list("anyOf")].into_iter().filter(|branches| !branches.is_empty()).collect();
        let (mut all, prefix_items) = (list("allOf"), list("prefixItems"));
        let reference = schema.get("$ref").and_then(Value::as_str).and_then(|target| target.strip_prefix('#'));
        all.extend(reference.map(|target| self.id(target.to_owned())));

        let mut named = |keyword: &str| -> Option<Vec<(String, NodeId)>> {
            let names = schema.get(keyword)?.as_object()?.keys();
            Some(names.map(|name| (name.clone(), self.id(format!("{location}/{keyword}/{}", escape(name))))).collect())
        };
        let kept = PLAIN_KEYWORDS.iter().chain(&OPAQUE_KEYWORDS);
        Node {
            keywords: kept.filter_map(|&name| Some((name.to_owned(), schema.get(name)?.clone()))).collect(),
            dependent: named("dependentSchemas").unwrap_or_default(),
            properties: named("properties").map(BTreeMap::from_iter),
            patterns: named("patternProperties").unwrap_or_default(),
            all,
            unions,
            condition,
            additional,
            prefix_items,
            items,
            contains,
            ..Node::default()
        }
    }
}
