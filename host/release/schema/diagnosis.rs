//! Finds what is wrong with a value: what its schema refuses, and fields that the schema does not name. A later release
//! may give such a field a meaning.
//!
//! The validator's own account of a failed `oneOf` or `anyOf` holds every error of every branch, which for a recursive
//! schema doubles with each level of the request. So unions are checked separately.

use canonhost_mapping::schema::{Kinds, NodeId, Place};
use canonhost_mapping::{Fault, escape};
use jsonschema::error::ValidationErrorKind as Kind;
use jsonschema::{ValidationError, Validator};
use serde_json::Value;

use super::{Part, RequestSchema};

pub const MAX_FAULTS: usize = 20;

const UNIONS: [&str; 2] = ["anyOf", "oneOf"];

const UNKNOWN_FIELD: &str = "the schema does not have this field";

#[derive(Clone, Copy, PartialEq)]
pub enum Effort {
    First,
    /// The validator then makes every error, however many there are, so the value must be small.
    All,
}

struct Search<'a> {
    schema: &'a RequestSchema,
    effort: Effort,
    /// False if the value is valid, so that only its unknown fields remain to be found.
    checks_unions: bool,
    limit: usize,
    faults: Vec<Fault>,
}

impl RequestSchema {
    /// Leaves out that `excused` fields are missing.
    pub(super) fn faults_in(&self, part: &Part, value: &Value, excused: &[String], effort: Effort) -> Vec<Fault> {
        let limit = excused.len() + if effort == Effort::All { MAX_FAULTS } else { 1 };
        let effort = if excused.is_empty() { effort } else { Effort::All };
        let is_invalid = !part.validator.is_valid(value);
        let mut search = Search { schema: self, effort, checks_unions: is_invalid, limit, faults: Vec::new() };
        if is_invalid {
            let has_unions = self.graph.nodes().iter().any(|node| !node.unions.is_empty());
            search.validate(if has_unions { self.without_unions(part.root) } else { Some(&part.validator) }, value);
        }
        search.walk(vec![part.root], value);
        if is_invalid && search.faults.is_empty() {
            search.add(Fault::here("this fits more than one alternative of a `oneOf`, or breaks a rule across them"));
        }
        let faults = search.faults.into_iter().map(|fault| fault.within(part.name));
        faults.filter(|fault| !excused.contains(&fault.pointer)).collect()
    }

    fn without_unions(&self, id: NodeId) -> Option<&Validator> {
        let location = without_union_keywords(&self.graph[id].location);
        self.without_unions.get(self, id, &location, |envelope| {
            // An inner subschema goes first, while its location is still right.
            let mut locations: Vec<_> = self.graph.nodes().iter().map(|node| node.location.as_str()).collect();
            locations.sort_unstable_by_key(|location| std::cmp::Reverse(location.len()));
            for location in locations {
                let Some(Value::Object(keywords)) = envelope.pointer_mut(location) else { continue };
                for keyword in UNIONS {
                    let branches = keywords.remove(keyword);
                    keywords.extend(branches.map(|branches| (format!("x-{keyword}"), branches)));
                }
                if let Some(Value::String(target)) = keywords.get_mut("$ref") {
                    *target = without_union_keywords(target);
                }
                // Without the branches, their fields would count as unevaluated.
                keywords.retain(|keyword, _| keyword != "unevaluatedItems" && keyword != "unevaluatedProperties");
            }
        })
    }

    /// The one branch that a value can be meant for, going by its type and by the fields that tell branches apart.
    fn intended_branch(&self, branches: &[NodeId], value: &Value) -> Option<NodeId> {
        let place = |id: NodeId| Place::new(&self.graph, [(id, true)]);
        let mut fitting: Vec<_> =
            branches.iter().copied().filter(|id| place(*id).kinds().has(Kinds::of(value))).collect();
        if let (Value::Object(members), [_, _, ..]) = (value, &fitting[..]) {
            let has_its_tag = |id: &NodeId| {
                let place = place(*id);
                let listed = |name: &str| place.field(name)?.listed(Kinds::ANY);
                place
                    .names()
                    .into_iter()
                    .any(|name| listed(name).is_some_and(|it| it.len() == 1 && members.get(name) == Some(it[0])))
            };
            fitting.retain(has_its_tag);
        }
        fitting.pop().filter(|_| fitting.is_empty())
    }
}

impl Search<'_> {
    fn add(&mut self, fault: Fault) {
        if self.faults.len() < self.limit {
            self.faults.push(fault);
        }
    }

    fn validate(&mut self, validator: Option<&Validator>, value: &Value) {
        let errors: Vec<_> = match (validator, self.effort) {
            (None, _) => Vec::new(),
            (Some(validator), Effort::First) => validator.validate(value).err().into_iter().collect(),
            (Some(validator), Effort::All) => validator.iter_errors(value).take(self.limit).collect(),
        };
        errors.iter().flat_map(describe).for_each(|fault| self.add(fault));
    }

    fn walk(&mut self, mut ids: Vec<NodeId>, value: &Value) {
        let schema = self.schema;
        if ids.is_empty() || self.faults.len() >= self.limit {
            return;
        }
        let mut nodes = schema.applying(if self.checks_unions { ids.clone() } else { std::mem::take(&mut ids) }, value);
        let fails = |branches: &&Vec<NodeId>, chosen: &[NodeId]| {
            !branches.iter().any(|id| chosen.contains(id) || schema.matches(*id, value))
        };
        while self.checks_unions
            && let Some(branches) = nodes.iter().flat_map(|node| &node.unions).find(|it| fails(it, &ids))
        {
            let Some(branch) = schema.intended_branch(branches, value) else {
                return self.add(Fault::here("the value fits none of the schema's alternatives"));
            };
            self.validate(schema.without_unions(branch), value);
            ids.push(branch);
            nodes = schema.applying(ids.clone(), value);
        }
        let checks_unions = self.checks_unions;
        let needs_look = |value: &Value| checks_unions || value.is_object() || value.is_array();
        match value {
            Value::Object(members) => {
                let is_map = schema.is_map(&nodes);
                for (name, member) in members {
                    if !is_map && !schema.names(&nodes, name) {
                        self.add(Fault::here(UNKNOWN_FIELD).within(name));
                    } else if needs_look(member) {
                        self.walk_within(|| name.clone(), schema.for_member(&nodes, name), member);
                    }
                }
            }
            Value::Array(elements) => {
                for (index, element) in elements.iter().enumerate().filter(|(_, element)| needs_look(element)) {
                    self.walk_within(|| index.to_string(), schema.for_element(&nodes, index, element), element);
                }
            }
            _ => {}
        }
    }

    /// The key is made only for a fault, so that a valid request builds no pointers.
    fn walk_within(&mut self, key: impl Fn() -> String, ids: Vec<NodeId>, value: &Value) {
        let before = self.faults.len();
        self.walk(ids, value);
        self.faults[before..].iter_mut().for_each(|fault| *fault = fault.clone().within(&key()));
    }
}

/// Where a subschema lies once each union has a keyword that validators ignore. Its branches can still be compiled.
fn without_union_keywords(location: &str) -> String {
    let keys: Vec<_> = location.split('/').collect();
    let is_index = |at: usize| keys.get(at).is_some_and(|key| key.parse::<usize>().is_ok());
    let renamed = |(at, key): (usize, &&str)| match UNIONS.contains(key) && is_index(at + 1) {
        true => format!("x-{key}"),
        false => (*key).to_owned(),
    };
    keys.iter().enumerate().map(renamed).collect::<Vec<_>>().join("/")
}

/// Gives at least one fault. It names the offending field, and never quotes the value, which may be large or secret.
pub(super) fn describe(error: &ValidationError<'_>) -> Vec<Fault> {
    let at = error.instance_path().as_str();
    let field = |name: &str, reason| Fault::new(format!("{at}/{}", escape(name)), reason);
    match error.kind() {
        Kind::Required { property } => vec![field(property.as_str().unwrap_or_default(), "this field is required")],
        Kind::AdditionalProperties { unexpected } | Kind::UnevaluatedProperties { unexpected }
            if !unexpected.is_empty() =>
        {
            unexpected.iter().take(MAX_FAULTS).map(|name| field(name, UNKNOWN_FIELD)).collect()
        }
        _ => vec![Fault::new(at, error.masked_with("the value").to_string())],
    }
}
