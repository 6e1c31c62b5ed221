//! Finds and removes the defaults that must not be filled in. An absent field of a PATCH means "leave it as it is",
//! and a `readOnly` property is not the client's to set, so a default in either place changes the mutation.
//!
//! Released plugins fill in every default that they are shown, so the host shows them a schema without these.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use canonhost_mapping::schema::{Node, NodeId, Place, Schema};
use canonhost_mapping::{Pointer, Segment, json};
use serde_json::Value;

use super::envelope::BODY_LOCATION;
use crate::release::Definition;

/// These never fill in a default from under `oneOf`, `anyOf` or a condition. Any other canonicalizer might.
const IGNORE_BRANCHES: [&str; 6] =
    ["content@1.0.0", "form@1.0.0", "form@1.1.0", "json@1.0.0", "json@1.1.0", "raw-body@1.0.0"];

/// After this many objects, a definition that has been searched once is not searched again at its other uses.
const MAX_REPEATED_VISITS: usize = 2_000;
/// References and `allOf` can combine subschemas in exponentially many ways.
const MAX_CONTEXTS: usize = 20_000;

/// What a release's schema, as its author wrote it, says about defaults for PATCH and for `readOnly` properties.
pub struct ExcludedDefaults {
    graph: Schema,
    /// The location of each subschema that says `readOnly`, which the graph does not keep.
    read_only: HashSet<String>,
    /// Indexed by node.
    leads_to_default: Vec<bool>,
    is_patch: bool,
    may_fill_branches: bool,
    pointers: Vec<Pointer>,
}

/// A place in the body, and whether it lies in a PATCH or in a `readOnly` value.
#[derive(Clone)]
struct Position<'a> {
    place: Place<'a>,
    is_excluded: bool,
}

/// Two positions with the same context have the same defaults excluded below them.
type Context = (bool, Vec<(NodeId, bool)>);

impl ExcludedDefaults {
    /// A schema that cannot be read has no such defaults here. Its fault is reported when the release is configured.
    pub fn of(definition: &Definition) -> Self {
        let unreadable = |_| (Value::Null, Schema::new(&Value::Null));
        let (envelope, graph) = super::Written::of(definition)
            .and_then(|written| written.envelope(definition, &BTreeMap::new()))
            .unwrap_or_else(unreadable);
        Self::new(definition, &envelope, graph)
    }

    /// `graph` must have been read from `envelope`.
    pub(super) fn new(definition: &Definition, envelope: &Value, graph: Schema) -> Self {
        let is_read_only = |node: &&Node| envelope.pointer(&node.location).is_some_and(|it| it["readOnly"] == true);
        let mut this = Self {
            read_only: graph.nodes().iter().filter(is_read_only).map(|node| node.location.clone()).collect(),
            leads_to_default: leads_to_default(&graph),
            is_patch: definition.route.method() == "PATCH",
            may_fill_branches: !IGNORE_BRANCHES.contains(&definition.canonicalizer.to_string().as_str()),
            pointers: Vec::new(),
            graph,
        };
        if this.is_patch || !this.read_only.is_empty() {
            this.pointers = this.find();
        }
        this
    }

    /// The fields that have such a default, shallowest first. A recursive definition is listed at one depth only.
    pub fn pointers(&self) -> &[Pointer] {
        &self.pointers
    }

    /// Whether the field has such a default.
    pub fn contains(&self, field: &Pointer) -> bool {
        self.position_of(field).is_some_and(|position| self.has_excluded_default(&position))
    }

    /// Whether the field has such a default, and a request may leave the field out.
    pub fn contains_optional(&self, field: &Pointer) -> bool {
        let is_optional = |(parent, name)| self.graph.at(&parent).is_some_and(|parent| !parent.requires(name));
        self.contains(field) && field.field().is_some_and(is_optional)
    }

    /// A schema that accepts the same requests as `envelope`, but does not have these defaults.
    pub(super) fn remove_from(&self, envelope: &Value) -> Result<Value, String> {
        let mut stripped = envelope.clone();
        if self.is_patch {
            let in_body = self.graph.nodes().iter().filter(|node| node.location.starts_with(BODY_LOCATION));
            in_body.for_each(|node| remove_default(&mut stripped, &node.location));
            return Ok(stripped);
        }
        let root = self.graph.nodes().iter().position(|node| node.location == BODY_LOCATION);
        let (Some(root), Some(body)) = (root, self.body()) else { return Ok(stripped) };
        let mut copies = Copies { defaults: self, names: HashMap::new(), pending: Vec::new() };
        copies.names.insert((root, self.context(&body)), "body".into());
        copies.pending.push(("body".into(), root, body));
        while let Some((name, id, position)) = copies.pending.pop() {
            if copies.names.len() > MAX_CONTEXTS {
                return Err("schema: it combines definitions with defaults in more than 20,000 ways; \
                            delete the `default` of each `readOnly` property"
                    .into());
            }
            let location = &self.graph[id].location;
            let mut copy = envelope.pointer(location).cloned().unwrap_or_default();
            if let Some(keywords) = copy.as_object_mut().filter(|_| name != "body") {
                // References never point into a copy, so its nested definitions would be dead weight.
                keywords.retain(|keyword, _| keyword != "$defs" && keyword != "definitions");
            }
            copies.edit(&mut copy, location, id, &position);
            stripped["$defs"][name] = copy;
        }
        Ok(stripped)
    }

    fn body(&self) -> Option<Position<'_>> {
        Some(self.enter(self.is_patch, self.graph.root().field("body")?))
    }

    /// `readOnly` counts even under a branch, because leaving a default out is the harmless mistake.
    fn enter<'a>(&self, parent_is_excluded: bool, place: Place<'a>) -> Position<'a> {
        let is_read_only = || place.nodes().any(|node| self.read_only.contains(&node.location));
        Position { is_excluded: parent_is_excluded || is_read_only(), place }
    }

    fn position_of(&self, field: &Pointer) -> Option<Position<'_>> {
        let (_, in_body) = field.0.split_first().filter(|(part, _)| **part == Segment::Key("body".into()))?;
        in_body.iter().try_fold(self.body()?, |parent, segment| {
            let place = match segment {
                Segment::Key(name) => parent.place.field(name),
                Segment::Each => parent.place.elements().or_else(|| parent.place.map_values()),
            };
            Some(self.enter(parent.is_excluded, place?))
        })
    }

    /// The subschemas at a position from which the release's canonicalizer may take a default.
    fn nodes_in_use<'a>(&self, position: &Position<'a>) -> Vec<&'a Node> {
        match self.may_fill_branches {
            true => position.place.nodes().collect(),
            false => position.place.certain_nodes().collect(),
        }
    }

    fn has_excluded_default(&self, position: &Position<'_>) -> bool {
        position.is_excluded && self.nodes_in_use(position).iter().any(|node| node.keywords.contains_key("default"))
    }

    fn context(&self, position: &Position<'_>) -> Context {
        let mut containers = position.place.identity();
        containers.retain(|(id, _)| inner_values(&self.graph[*id]).next().is_some());
        (position.is_excluded, containers)
    }

    fn find(&self) -> Vec<Pointer> {
        let (mut found, mut contexts, mut visits) = (Vec::new(), HashMap::new(), 0);
        let mut pending = VecDeque::from_iter(self.body().map(|body| (Pointer::default().key("body"), body, vec![])));
        while let Some((at, position, mut enclosing)) = pending.pop_front() {
            let next_number = contexts.len();
            if next_number > MAX_CONTEXTS {
                // The search cannot finish, so it must assume that there is such a default somewhere below.
                found.push(at);
                break;
            }
            let context = *contexts.entry(self.context(&position)).or_insert(next_number);
            let is_repeat = context != next_number && visits > MAX_REPEATED_VISITS;
            if is_repeat || enclosing.contains(&context) || at.0.len() > json::MAX_DEPTH {
                continue;
            }
            visits += 1;
            enclosing.push(context);
            let place = &position.place;
            let named = place.names().into_iter().filter_map(|name| Some((at.key(name), place.field(name)?)));
            let each = place.elements().into_iter().chain(place.map_values());
            for (at, place) in named.chain(each.map(|place| (at.child(Segment::Each), place))) {
                let child = self.enter(position.is_excluded, place);
                if at.field().is_some() && self.has_excluded_default(&child) {
                    found.push(at.clone());
                }
                let mut below = self.nodes_in_use(&child).into_iter().flat_map(inner_values);
                if below.any(|id| self.leads_to_default[id]) {
                    pending.push_back((at, child, enclosing.clone()));
                }
            }
        }
        found
    }
}

/// One definition may serve both a `readOnly` and a writable property, so it cannot be edited where it stands. Each
/// reference is pointed at a copy that is edited for the context of that reference.
struct Copies<'a> {
    defaults: &'a ExcludedDefaults,
    /// The name of each copy under the envelope's `$defs`.
    names: HashMap<(NodeId, Context), String>,
    pending: Vec<(String, NodeId, Position<'a>)>,
}

impl<'a> Copies<'a> {
    /// Edits the subschema `id`, and those written inside it, in a copy of the schema at `origin`.
    fn edit(&mut self, copy: &mut Value, origin: &str, id: NodeId, position: &Position<'a>) {
        let (defaults, node) = (self.defaults, &self.defaults.graph[id]);
        if !defaults.leads_to_default[id] {
            return;
        }
        let location = node.location.strip_prefix(origin).unwrap_or_default();
        if position.is_excluded {
            remove_default(copy, location);
        }
        // The graph lists the target of `$ref` after the members of `allOf`.
        let mut members = node.all.as_slice();
        if let Some(Value::String(reference)) = copy.pointer_mut(&format!("{location}/$ref"))
            && let Some((&target, others)) = members.split_last().filter(|_| reference.starts_with('#'))
        {
            members = others;
            if defaults.leads_to_default[target] {
                *reference = format!("#/$defs/{}", self.name_of_copy(target, position));
            }
        }
        for member in members.iter().copied().chain(node.alternatives()) {
            self.edit(copy, origin, member, position);
        }
        let place = &position.place;
        let named = node.properties.iter().flatten().map(|(name, id)| (*id, place.field(name)));
        let elements = element_schemas(node).map(|id| (id, place.elements()));
        let map_values = map_value_schemas(node).map(|id| (id, place.map_values()));
        for (id, place) in named.chain(elements).chain(map_values) {
            let place = place.unwrap_or_else(|| Place::new(&defaults.graph, [(id, false)]));
            self.edit(copy, origin, id, &defaults.enter(position.is_excluded, place));
        }
    }

    fn name_of_copy(&mut self, target: NodeId, position: &Position<'a>) -> &str {
        let number = self.names.len();
        self.names.entry((target, self.defaults.context(position))).or_insert_with(|| {
            let name = format!("copy-{number}");
            self.pending.push((name.clone(), target, position.clone()));
            name
        })
    }
}

fn remove_default(schema: &mut Value, location: &str) {
    if let Some(Value::Object(keywords)) = schema.pointer_mut(location) {
        keywords.remove("default");
    }
}

fn element_schemas(node: &Node) -> impl Iterator<Item = NodeId> {
    node.prefix_items.iter().copied().chain(node.items).chain(node.contains)
}

fn map_value_schemas(node: &Node) -> impl Iterator<Item = NodeId> {
    node.patterns.iter().map(|(_, id)| *id).chain(node.additional)
}

/// The subschemas that describe the members or elements of the value that `node` describes.
fn inner_values(node: &Node) -> impl Iterator<Item = NodeId> {
    let named = node.properties.iter().flatten().map(|(_, id)| *id);
    named.chain(element_schemas(node)).chain(map_value_schemas(node))
}

/// For each node, whether it has a default or brings in a subschema that does.
pub(super) fn leads_to_default(graph: &Schema) -> Vec<bool> {
    let mut parents = vec![Vec::new(); graph.nodes().len()];
    let mut pending = Vec::new();
    for (id, node) in graph.nodes().iter().enumerate() {
        pending.extend(node.keywords.contains_key("default").then_some(id));
        for child in inner_values(node).chain(node.all.iter().copied()).chain(node.alternatives()) {
            parents[child].push(id);
        }
    }
    let mut leads = vec![false; parents.len()];
    while let Some(id) = pending.pop() {
        if !std::mem::replace(&mut leads[id], true) {
            pending.extend(&parents[id]);
        }
    }
    leads
}
