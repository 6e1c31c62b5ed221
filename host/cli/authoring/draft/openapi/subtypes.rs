//! Inheritance between a document's schemas, which generators write with `discriminator`, `oneOf` and `allOf`.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::files::Node;

const UNIONS: [&str; 2] = ["oneOf", "anyOf"];

pub struct Subtypes<'a> {
    /// Where the document names its schemas.
    named: Node<'a>,
    /// The named schemas that have each schema in their `allOf`, by its id.
    children: HashMap<usize, Vec<Node<'a>>>,
}

/// The field that tells a union's branches apart.
pub struct Discriminator<'a> {
    pub field: &'a str,
    /// Each listed value with its schema.
    pub mapping: Vec<(&'a str, Node<'a>)>,
}

/// What a schema refers to, itself and through `allOf`. A broken reference is reported when it is converted.
pub fn parts<'a>(schema: &Node<'a>) -> Vec<Node<'a>> {
    reach(vec![schema.clone()], &["allOf"], None)
}

/// The schemas that apply to the same value as these do, through `$ref` and `keywords` and not past `end`.
fn reach<'a>(mut pending: Vec<Node<'a>>, keywords: &[&str], end: Option<usize>) -> Vec<Node<'a>> {
    let (mut reached, mut seen) = (Vec::new(), HashSet::<usize>::from_iter(end));
    while let Some(node) = pending.pop() {
        if node.value.is_object() && seen.insert(node.id()) {
            pending.extend(node.target().ok().flatten());
            pending.extend(
                keywords.iter().filter(|it| node.value.get(it).is_some()).flat_map(|it| node.get(it).elements()),
            );
            reached.push(node);
        }
    }
    reached
}

pub fn branches<'a>(schema: &Node<'a>) -> Vec<Node<'a>> {
    UNIONS.iter().filter(|it| schema.value.get(it).is_some()).flat_map(|it| schema.get(it).elements()).collect()
}

impl<'a> Subtypes<'a> {
    pub fn new(named: Node<'a>) -> Self {
        let mut children = HashMap::<_, Vec<_>>::new();
        for child in named.members().into_iter().filter_map(|(_, schema)| schema.followed().ok()) {
            for parent in child.get("allOf").elements().iter().filter_map(|member| member.followed().ok()) {
                children.entry(parent.id()).or_default().push(child.clone());
            }
        }
        Self { named, children }
    }

    pub fn discriminator(&self, schema: &Node<'a>) -> anyhow::Result<Option<Discriminator<'a>>> {
        let written = &schema.value["discriminator"];
        let Some(field) = written.as_str().or(written["propertyName"].as_str()) else { return Ok(None) };
        let mut mapping = Vec::new();
        for (value, target) in schema.get("discriminator").get("mapping").members() {
            let Value::String(reference) = target.value else { continue };
            let named = Some(self.named.get(reference)).filter(|named| !named.value.is_null());
            // Generators leave out schemas that their mappings still name, and no request needs those.
            mapping.extend(
                named
                    .or_else(|| target.resolve(reference).ok())
                    .map(|it| it.followed())
                    .transpose()?
                    .map(|it| (value, it)),
            );
        }
        Ok(Some(Discriminator { field, mapping }))
    }

    /// The schemas that may stand in for one that has a discriminator and lists no branches.
    pub fn implied(&self, parent: &Node<'a>) -> anyhow::Result<Vec<Node<'a>>> {
        let Some(discriminator) = self.discriminator(parent)?.filter(|_| branches(parent).is_empty()) else {
            return Ok(Vec::new());
        };
        let (mut found, mut seen) = (Vec::new(), HashSet::from([parent.id()]));
        let children = |id: usize| self.children.get(&id).into_iter().flatten().cloned();
        let mut pending: Vec<_> =
            discriminator.mapping.into_iter().map(|(_, it)| it).chain(children(parent.id())).collect();
        while let Some(child) = pending.pop() {
            if seen.insert(child.id()) {
                pending.extend(children(child.id()));
                found.push(child);
            }
        }
        found.sort_by_cached_key(Node::name);
        Ok(found)
    }

    /// Whether `child` is among the branches of `parent`. It then inherits the parent's own fields but not its union,
    /// which would lead back to itself.
    pub fn is_branch_of(&self, child: &Node<'a>, parent: &Node<'a>) -> anyhow::Result<bool> {
        let all = [branches(parent), self.implied(parent)?].concat();
        Ok(reach(all, &["allOf", "anyOf", "oneOf"], Some(parent.id())).iter().any(|it| it.id() == child.id()))
    }
}
