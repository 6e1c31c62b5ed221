//! Everything that a schema says about one field, merged across references and branches.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;

use serde_json::Value;

use super::{Node, NodeId, Schema};

/// A set of JSON types. An integer counts as a number.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Kinds(u8);

impl Kinds {
    pub const NONE: Self = Self(0);
    pub const NULL: Self = Self(1);
    pub const BOOLEAN: Self = Self(2);
    pub const NUMBER: Self = Self(4);
    pub const STRING: Self = Self(8);
    pub const ARRAY: Self = Self(16);
    pub const OBJECT: Self = Self(32);
    pub const ANY: Self = Self(63);

    const NAMES: [(&str, Self); 6] = [
        ("null", Self::NULL),
        ("boolean", Self::BOOLEAN),
        ("number", Self::NUMBER),
        ("string", Self::STRING),
        ("array", Self::ARRAY),
        ("object", Self::OBJECT),
    ];

    pub fn of(value: &Value) -> Self {
        match value {
            Value::Null => Self::NULL,
            Value::Bool(_) => Self::BOOLEAN,
            Value::Number(_) => Self::NUMBER,
            Value::String(_) => Self::STRING,
            Value::Array(_) => Self::ARRAY,
            Value::Object(_) => Self::OBJECT,
        }
    }

    pub fn of_all<'a>(values: impl IntoIterator<Item = &'a Value>) -> Self {
        values.into_iter().map(Self::of).fold(Self::NONE, Self::or)
    }

    /// What one subschema allows by its own keywords.
    pub fn allowed_by(node: &Node) -> Self {
        let named = |name: &Value| {
            let name = name.as_str().map(|name| if name == "integer" { "number" } else { name });
            Self::NAMES.iter().find(|(known, _)| Some(*known) == name).map_or(Self::NONE, |(_, kind)| *kind)
        };
        let typed = match node.keywords.get("type") {
            _ if node.forbidden => Self::NONE,
            None => Self::ANY,
            Some(Value::Array(names)) => names.iter().map(named).fold(Self::NONE, Self::or),
            Some(name) => named(name),
        };
        typed.and(listed_values(node).map_or(Self::ANY, Self::of_all))
    }

    pub fn has(self, other: Self) -> bool {
        self.and(other) != Self::NONE
    }

    #[must_use]
    pub fn and(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    #[must_use]
    pub fn or(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    #[must_use]
    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub fn each(self) -> impl Iterator<Item = Self> {
        Self::NAMES.into_iter().map(|(_, kind)| kind).filter(move |kind| self.has(*kind))
    }
}

impl fmt::Display for Kinds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = Self::NAMES.iter().filter(|(_, kind)| self.has(*kind)).map(|(name, _)| *name).collect();
        f.write_str(&names.join(" or "))
    }
}

fn listed_values(node: &Node) -> Option<&[Value]> {
    let listed = || node.keywords.get("enum")?.as_array().map(Vec::as_slice);
    node.keywords.get("const").map(std::slice::from_ref).or_else(listed)
}

/// The subschemas that can apply at one place. Each is marked with whether it is *certain*: whether it applies to
/// every value there, rather than under a branch or a condition.
#[derive(Clone)]
pub struct Place<'s> {
    schema: &'s Schema,
    /// What the parent says about this place.
    roots: BTreeMap<NodeId, bool>,
    /// The roots, and all that they bring in.
    reached: BTreeMap<NodeId, bool>,
}

impl<'s> Place<'s> {
    pub fn new(schema: &'s Schema, roots: impl IntoIterator<Item = (NodeId, bool)>) -> Self {
        let mut pending: Vec<_> = roots.into_iter().collect();
        pending.sort_unstable();
        let roots = pending.iter().copied().collect();
        let mut reached = BTreeMap::new();
        while let Some((id, certain)) = pending.pop() {
            if reached.get(&id) < Some(&certain) {
                reached.insert(id, certain);
                pending.extend(schema[id].all.iter().map(|&id| (id, certain)));
                pending.extend(schema[id].alternatives().map(|id| (id, false)));
            }
        }
        Self { schema, roots, reached }
    }

    /// Equal for two places that the same subschemas describe, such as two uses of one definition.
    pub fn identity(&self) -> Vec<(NodeId, bool)> {
        let is_mere_reference = |node: &Node| {
            node.all.len() == 1
                && node.keywords.is_empty()
                && node.properties.is_none()
                && node.patterns.is_empty()
                && node.prefix_items.is_empty()
                && node.additional.or(node.items).or(node.contains).or(node.alternatives().next()).is_none()
        };
        let telling = self.reached.iter().filter(|(id, _)| !is_mere_reference(&self.schema[**id]));
        telling.map(|(id, certain)| (*id, *certain)).collect()
    }

    /// The subschemas that the parent names for this place, and whether each is certain.
    pub fn roots(&self) -> impl Iterator<Item = (NodeId, bool)> {
        self.roots.iter().map(|(id, certain)| (*id, *certain))
    }

    pub fn nodes(&self) -> impl Iterator<Item = &'s Node> {
        self.reached.keys().map(|id| &self.schema[*id])
    }

    pub fn certain_nodes(&self) -> impl Iterator<Item = &'s Node> {
        self.reached.iter().filter(|(_, certain)| **certain).map(|(id, _)| &self.schema[*id])
    }

    /// The same place for a value that is known to be there, so that a lone subschema under a branch counts as certain.
    #[must_use]
    pub fn once_reached(&self) -> Self {
        Self::new(self.schema, self.roots().map(|(id, certain)| (id, certain || self.roots.len() == 1)))
    }

    fn below<I: IntoIterator<Item = NodeId>>(&self, children: impl Fn(&'s Node) -> I) -> Option<Self> {
        let marked = |(&id, &certain): (&NodeId, &bool)| {
            children(&self.schema[id]).into_iter().map(move |child| (child, certain))
        };
        let roots: Vec<_> = self.reached.iter().flat_map(marked).collect();
        let allowed = roots.iter().any(|(id, _)| !self.schema[*id].forbidden);
        allowed.then(|| Self::new(self.schema, roots))
    }

    /// The fields that the object here names.
    pub fn names(&self) -> BTreeSet<&'s str> {
        let declared = self.nodes().flat_map(|node| node.properties.iter().flatten());
        let allowed = declared.filter(|(_, id)| !self.schema[**id].forbidden).map(|(name, _)| name.as_str());
        allowed.chain(self.nodes().flat_map(Node::required)).collect()
    }

    pub fn field(&self, name: &str) -> Option<Self> {
        let only_required = || self.nodes().flat_map(Node::required).any(|required| required == name);
        self.below(|node| node.property(name)).or_else(|| only_required().then(|| self.anything()))
    }

    fn anything(&self) -> Self {
        Self::new(self.schema, [])
    }

    pub fn elements(&self) -> Option<Self> {
        let described = self.below(|node| node.prefix_items.iter().copied().chain(node.items).chain(node.contains));
        self.kinds().has(Kinds::ARRAY).then(|| described.unwrap_or_else(|| self.anything()))
    }

    /// What the object here says about fields that it does not name, if it takes any.
    pub fn map_values(&self) -> Option<Self> {
        let described = self.below(|node| node.patterns.iter().map(|(_, id)| *id).chain(node.additional));
        let silent = self.nodes().all(|node| node.properties.is_none() && node.additional.is_none());
        described.or_else(|| silent.then(|| self.anything())).filter(|_| self.kinds().has(Kinds::OBJECT))
    }

    pub fn requires(&self, name: &str) -> bool {
        self.fold(&|node| node.required().any(|required| required == name), &|a, b| a || b, &|a, b| a && b)
    }

    /// The default that a canonicalizer fills in here.
    pub fn default(&self) -> Option<&'s Value> {
        let nearest = self.roots().filter(|(_, certain)| *certain).map(|(id, _)| &self.schema[id]);
        nearest.chain(self.certain_nodes()).find_map(|node| node.keywords.get("default"))
    }

    pub fn kinds(&self) -> Kinds {
        self.fold(&Kinds::allowed_by, &Kinds::and, &Kinds::or)
    }

    /// The only values allowed here of the given kinds, where the schema lists them.
    pub fn listed(&self, kinds: Kinds) -> Option<Vec<&'s Value>> {
        type Listed<'s> = Option<Vec<&'s Value>>;
        let own = |node: &'s Node| match listed_values(node) {
            Some(values) => Some(values.iter().filter(|value| kinds.has(Kinds::of(value))).collect()),
            None => (!Kinds::allowed_by(node).has(kinds)).then(Vec::new),
        };
        let both = |one: Listed<'s>, other: Listed<'s>| match (one, other) {
            (Some(one), Some(other)) => Some(one.into_iter().filter(|value| other.contains(value)).collect()),
            (one, other) => one.or(other),
        };
        let either = |one: Listed<'s>, other: Listed<'s>| {
            let (mut one, mut other) = (one?, other?);
            other.retain(|value| !one.contains(value));
            one.append(&mut other);
            Some(one)
        };
        self.fold(&own, &both, &either)
    }

    /// Combines what each subschema says by itself: with `both` where two apply together, and with `either`
    /// where they are branches. Conditions only ever narrow, and are left out.
    pub fn fold<T: Clone>(
        &self,
        own: &dyn Fn(&'s Node) -> T,
        both: &dyn Fn(T, T) -> T,
        either: &dyn Fn(T, T) -> T,
    ) -> T {
        static UNCONSTRAINED: std::sync::LazyLock<Node> = std::sync::LazyLock::new(Node::default);
        let mut fold = Fold { schema: self.schema, own, both, either, known: HashMap::new() };
        let any_certain = self.roots.values().any(|certain| *certain);
        let roots = self.roots().filter(|(_, certain)| *certain == any_certain).map(|(id, _)| fold.node(id));
        roots.reduce(if any_certain { both } else { either }).unwrap_or_else(|| own(&UNCONSTRAINED))
    }
}

struct Fold<'s, 'f, T> {
    schema: &'s Schema,
    own: &'f dyn Fn(&'s Node) -> T,
    both: &'f dyn Fn(T, T) -> T,
    either: &'f dyn Fn(T, T) -> T,
    known: HashMap<NodeId, T>,
}

impl<T: Clone> Fold<'_, '_, T> {
    fn node(&mut self, id: NodeId) -> T {
        if let Some(known) = self.known.get(&id) {
            return known.clone();
        }
        let (node, both, either) = (&self.schema[id], self.both, self.either);
        let mut result = (self.own)(node);
        // Stands in for the final answer if a reference leads back here.
        self.known.insert(id, result.clone());
        for &part in &node.all {
            result = both(result, self.node(part));
        }
        for branches in &node.unions {
            result = branches.iter().map(|&branch| self.node(branch)).reduce(either).into_iter().fold(result, both);
        }
        self.known.insert(id, result.clone());
        result
    }
}
