//! Makes valid requests from a schema. It does not heed every keyword, so each request is validated before use.

use canonhost_mapping::schema::{Kinds, Node, NodeId, Place, Schema};
use canonhost_mapping::{Pointer, Segment, escape};
use rand::RngExt;
use rand::seq::IndexedRandom;
use serde_json::{Map, Value};

use super::samples::{Sampler, bound};
use crate::release::schema::RequestSchema;

const ATTEMPTS: usize = 12;
const MAX_DEPTH: usize = 48;
const MAX_VALUES: usize = 2_000;

/// A small valid request for showing to people, with the schema's own example as its body if it has one.
pub fn example(schema: &RequestSchema) -> Option<Value> {
    let mut document = Generator::new(schema).minimal()?;
    let given = schema
        .graph()
        .root()
        .field("body")
        .and_then(|body| body.nodes().find_map(|node| node.keywords.get("examples")?.get(0)));
    if let Some(body) = given.filter(|body| schema.check_body(body).is_ok()) {
        document["body"] = body.clone();
    }
    Some(document)
}

pub fn holds_scalar(document: &Value, field: &Pointer) -> bool {
    let mut found = false;
    _ = field.visit(&mut document.clone(), &mut |value| {
        found |= !value.is_object() && !value.is_array();
        Ok(())
    });
    found
}

pub struct Generator<'a> {
    schema: &'a RequestSchema,
    graph: &'a Schema,
    sampler: Sampler,
    /// A valid request, from which others borrow the required parts that lie outside their target field.
    base: Option<Value>,
    /// The chance of each optional field.
    fullness: f64,
    values_left: usize,
    /// The subschemas of the target field, whose value is being varied.
    target_schemas: Vec<NodeId>,
}

impl<'a> Generator<'a> {
    pub fn new(schema: &'a RequestSchema) -> Self {
        let sampler = Sampler::new();
        let mut this = Self {
            schema,
            graph: schema.graph(),
            sampler,
            base: None,
            fullness: 0.0,
            values_left: 0,
            target_schemas: Vec::new(),
        };
        this.base = (0..8).find_map(|_| this.valid(None, 0.0));
        this
    }

    /// Falls back on the first of the valid requests that it is given.
    pub fn seeded(schema: &'a RequestSchema, seeds: &[Value]) -> Self {
        let mut this = Self::new(schema);
        this.base = this.base.or_else(|| seeds.first().cloned());
        this
    }

    pub fn minimal(&self) -> Option<Value> {
        self.base.clone()
    }

    pub fn random(&mut self) -> Option<Value> {
        let base = self.base.take();
        let fullness = self.sampler.rng.random_range(0.1..0.9);
        let document = self.valid(None, fullness);
        self.base = base;
        document
    }

    /// Requests that differ only in their value at `field`. All but the first have yet to be validated.
    pub fn variants(&mut self, field: &Pointer, most: usize) -> Vec<Value> {
        let Some(document) = self.valid(Some(&field.0), 0.0) else { return Vec::new() };
        let Some(at) = locate(&document, &field.0) else { return Vec::new() };
        let mut variants = vec![document];
        let mut candidates = Vec::new();
        // Each round may take other branches and types.
        for round in 0..if most > 2 { 4 } else { 1 } {
            let nodes = self.resolve(self.target_schemas.clone(), &[]);
            for kind in kinds_of(&nodes).each().filter(|kind| round == 0 || nodes.len() > 1 || !kind.has(Kinds::NULL)) {
                candidates.push(self.samples(&nodes, kind));
            }
        }
        // Takes from each type in turn, so that a small budget still meets several.
        let longest = candidates.iter().map(Vec::len).max().unwrap_or(0);
        for value in (0..longest).flat_map(|index| candidates.iter().filter_map(move |values| values.get(index))) {
            if variants.len() < most && variants.iter().all(|variant| variant.pointer(&at) != Some(value)) {
                let mut variant = variants[0].clone();
                variant.pointer_mut(&at).into_iter().for_each(|place| *place = value.clone());
                variants.push(variant);
            }
        }
        variants
    }

    fn samples(&mut self, nodes: &[&'a Node], kind: Kinds) -> Vec<Value> {
        match kind {
            _ if let Some(listed) = listed(nodes) => {
                listed.into_iter().filter(|value| Kinds::of(value) == kind).collect()
            }
            Kinds::OBJECT => [0.0, 0.5].map(|fullness| self.refill(fullness).object(nodes, None, None, 4)).into(),
            Kinds::ARRAY => {
                let most = bound(nodes, "maxItems", usize::min).filter(|most| *most <= 200).unwrap_or(7);
                let mut lists = Vec::from([2, 0, 1, most].map(|length| self.refill(0.0).array(nodes, None, length, 4)));
                lists.extend(lists[0].get(0).map(|element| Value::from(vec![element.clone(); 2])));
                lists
            }
            _ => self.sampler.scalars(nodes, kind),
        }
    }

    fn refill(&mut self, fullness: f64) -> &mut Self {
        (self.fullness, self.values_left) = (fullness, MAX_VALUES);
        self
    }

    fn valid(&mut self, path: Option<&[Segment]>, fullness: f64) -> Option<Value> {
        let base = self.base.take();
        let document = (0..ATTEMPTS).find_map(|attempt| {
            // An optional field is often what tells one branch of a `oneOf` from the others.
            self.refill(if attempt < 2 { fullness } else { [fullness / 4.0, 0.5, 0.2][attempt % 3] });
            let mut document =
                self.value(vec![Schema::ROOT], path, base.as_ref().filter(|_| attempt < ATTEMPTS / 2), 0);
            let parts = document.as_object_mut()?;
            parts.retain(|name, part| name == "body" || part.as_object().is_some_and(|part| !part.is_empty()));
            let has_field = path.is_none_or(|path| locate(&document, path).is_some());
            (has_field && self.schema.check(&document).is_ok()).then_some(document)
        });
        self.base = base;
        document
    }

    /// Picks a branch wherever there is a choice, preferring those that lead along `path`.
    fn resolve(&mut self, mut ids: Vec<NodeId>, path: &[Segment]) -> Vec<&'a Node> {
        let graph = self.graph;
        let leads = |id: &NodeId| {
            let step = |place: Place<'a>, segment: &Segment| match segment {
                Segment::Key(name) => place.field(name),
                Segment::Each => place.elements().or_else(|| place.map_values()),
            };
            !path.is_empty() && path.iter().try_fold(Place::new(graph, [(*id, true)]), step).is_some()
        };
        let mut nodes: Vec<&Node> = Vec::new();
        while let Some(node) = ids.pop().map(|id| &graph[id]) {
            if nodes.iter().any(|known| std::ptr::eq(*known, node)) {
                continue;
            }
            nodes.push(node);
            ids.extend(&node.all);
            for branches in &node.unions {
                let leading: Vec<_> = branches.iter().copied().filter(leads).collect();
                ids.extend(if leading.is_empty() { branches } else { &leading }.choose(&mut self.sampler.rng));
            }
            ids.extend(node.dependent.iter().map(|(_, id)| *id).filter(leads));
            if let Some(condition) = &node.condition {
                let holds = condition.then.as_ref().is_some_and(leads)
                    || (!condition.otherwise.as_ref().is_some_and(leads) && self.sampler.rng.random_bool(0.5));
                ids.extend(
                    if holds { [Some(condition.test), condition.then] } else { [condition.otherwise, None] }
                        .iter()
                        .flatten(),
                );
            }
        }
        nodes
    }

    /// If this value contains the target field, `path` is the rest of the pointer to that field.
    fn value(&mut self, ids: Vec<NodeId>, path: Option<&[Segment]>, base: Option<&Value>, depth: usize) -> Value {
        if path == Some(&[]) {
            self.target_schemas.clone_from(&ids);
        }
        let path = path.filter(|path| !path.is_empty());
        let nodes = self.resolve(ids, path.unwrap_or_default());
        self.values_left = self.values_left.saturating_sub(1);
        if let Some(listed) = listed(&nodes).filter(|_| path.is_none()) {
            return listed.choose(&mut self.sampler.rng).cloned().unwrap_or_default();
        }
        let kinds = kinds_of(&nodes);
        let fitting = match path {
            Some([Segment::Each, ..]) if kinds.has(Kinds::ARRAY) => Kinds::ARRAY,
            Some(_) => Kinds::OBJECT,
            None if kinds == Kinds::NULL => kinds,
            None => kinds.without(Kinds::NULL),
        };
        let base = base.filter(|_| nodes.iter().all(|node| node.alternatives().next().is_none()));
        match fitting.each().collect::<Vec<_>>().choose(&mut self.sampler.rng).copied() {
            _ if depth > MAX_DEPTH || self.values_left == 0 => Value::Null,
            Some(Kinds::OBJECT) => self.object(&nodes, path, base, depth),
            Some(Kinds::ARRAY) => {
                let length = 1 + usize::from(self.sampler.rng.random_bool(self.fullness));
                self.array(&nodes, path, if depth > 12 && path.is_none() { 0 } else { length }, depth)
            }
            Some(kind) => self.sampler.scalar(&nodes, kind),
            None => Value::Null,
        }
    }

    fn array(&mut self, nodes: &[&'a Node], path: Option<&[Segment]>, length: usize, depth: usize) -> Value {
        let least = bound(nodes, "minItems", usize::max).unwrap_or(0).min(MAX_VALUES);
        let length = length.max(least).min(bound(nodes, "maxItems", usize::min).unwrap_or(usize::MAX));
        let element = |index: usize| {
            let listed = nodes.iter().filter_map(|node| node.prefix_items.get(index).copied().or(node.items));
            let ids = listed.chain(nodes.iter().filter_map(|node| node.contains.filter(|_| index == 0))).collect();
            self.value(ids, path.filter(|_| index == 0).map(|path| &path[1..]), None, depth + 1)
        };
        (0..length).map(element).collect()
    }

    fn object(&mut self, nodes: &[&'a Node], path: Option<&[Segment]>, base: Option<&Value>, depth: usize) -> Value {
        let chance = self.fullness / (1 + depth.saturating_sub(1).pow(2)) as f64;
        let least = bound(nodes, "minProperties", usize::max).unwrap_or(0).min(MAX_VALUES);
        let target_schemas = path.and_then(|path| match &path[0] {
            Segment::Key(name) => Some(name.as_str()),
            Segment::Each => None,
        });
        let mut names: Vec<&str> = nodes.iter().flat_map(|node| node.required()).chain(target_schemas).collect();
        let is_branch = nodes.iter().any(|node| !node.unions.is_empty());
        for (name, id) in nodes.iter().flat_map(|node| node.properties.iter().flatten()) {
            let is_tag =
                is_branch && ["const", "enum"].iter().any(|keyword| self.graph[*id].keywords.contains_key(*keyword));
            if !self.graph[*id].forbidden && (is_tag || names.len() < least || self.sampler.rng.random_bool(chance)) {
                names.push(name);
            }
        }
        let dependencies = nodes.iter().filter_map(|node| node.keywords.get("dependentRequired"));
        let needed = dependencies.flat_map(|needs| names.iter().filter_map(|name| needs[name].as_array()).flatten());
        let triggers = nodes
            .iter()
            .flat_map(|node| &node.dependent)
            .filter(|(_, id)| nodes.iter().any(|it| std::ptr::eq(*it, &self.graph[*id])));
        names.extend(
            needed.filter_map(Value::as_str).chain(triggers.map(|(name, _)| name.as_str())).collect::<Vec<_>>(),
        );

        let mut members = Map::new();
        for name in names {
            let path = path.filter(|_| target_schemas == Some(name)).map(|path| &path[1..]);
            let member = match base.and_then(|base| base.get(name)) {
                _ if members.contains_key(name) => continue,
                Some(borrowed) if path.is_none() => borrowed.clone(),
                base => {
                    let ids = nodes.iter().filter_map(|node| node.property(name).or(node.additional)).collect();
                    self.value(ids, path, base, depth + 1)
                }
            };
            members.insert(name.to_owned(), member);
        }
        let mut path = path.filter(|_| target_schemas.is_none()).map(|path| &path[1..]);
        let wanted = usize::from(path.is_some() || self.sampler.rng.random_bool(chance));
        for _ in 0..wanted.max(least.saturating_sub(members.len())) {
            if let Some((name, ids)) = self.map_entry(nodes) {
                members.insert(name, self.value(ids, path.take(), None, depth + 1));
            }
        }
        members.into()
    }

    fn map_entry(&mut self, nodes: &[&'a Node]) -> Option<(String, Vec<NodeId>)> {
        if let Some((pattern, id)) = nodes.iter().flat_map(|node| &node.patterns).next() {
            return Some((self.sampler.matching(pattern, 4)?, vec![*id]));
        }
        let additional: Vec<_> = nodes.iter().filter_map(|node| node.additional).collect();
        let is_closed = additional.iter().any(|id| self.graph[*id].forbidden)
            || (additional.is_empty() && nodes.iter().any(|node| node.properties.is_some()));
        let names = nodes.iter().find_map(|node| node.keywords.get("propertyNames")?.as_object());
        let names = Node { keywords: names.cloned().unwrap_or_default(), ..Node::default() };
        let name = listed(&[&names]).and_then(|listed| listed.into_iter().next());
        let name = name.unwrap_or_else(|| self.sampler.scalar(&[&names], Kinds::STRING));
        (!is_closed).then_some((name.as_str()?.to_owned(), additional))
    }
}

fn kinds_of(nodes: &[&Node]) -> Kinds {
    match nodes.iter().map(|node| Kinds::allowed_by(node)).fold(Kinds::ANY, Kinds::and) {
        Kinds::ANY if nodes.iter().any(|node| node.properties.is_some() || node.additional.is_some()) => Kinds::OBJECT,
        Kinds::ANY if nodes.iter().any(|node| node.items.is_some()) => Kinds::ARRAY,
        Kinds::ANY => Kinds::STRING.or(Kinds::NUMBER),
        kinds => kinds,
    }
}

fn listed(nodes: &[&Node]) -> Option<Vec<Value>> {
    let own = |node: &&Node| match node.keywords.get("const") {
        Some(value) => Some(vec![value.clone()]),
        None => node.keywords.get("enum")?.as_array().cloned(),
    };
    nodes.iter().filter_map(own).reduce(|one, other| one.into_iter().filter(|value| other.contains(value)).collect())
}

/// A JSON Pointer to the first value that lies along `path`.
pub fn locate(value: &Value, path: &[Segment]) -> Option<String> {
    let Some((first, rest)) = path.split_first() else { return Some(String::new()) };
    let below = |key: &str, child| Some(format!("/{}{}", escape(key), locate(child, rest)?));
    match (first, value) {
        (Segment::Key(key), _) => below(key, value.get(key)?),
        (Segment::Each, Value::Array(elements)) => below("0", elements.first()?),
        (Segment::Each, _) => value.as_object()?.iter().find_map(|(key, member)| below(key, member)),
    }
}
