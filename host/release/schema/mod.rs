//! A release's schema for the whole canonical request: validation, and the closing of objects.

mod closure;
mod diagnosis;
pub mod dialect;
mod envelope;
mod excluded;
mod optional;
mod references;
mod unique_items;

use std::collections::BTreeMap;
use std::sync::OnceLock;

use canonhost_mapping::form::Types;
use canonhost_mapping::schema::{NodeId, Place, Schema};
use canonhost_mapping::{Fault, Pointer, json};
use jsonschema::{PatternOptions, Registry, ValidationOptions, Validator};
use serde_json::{Map, Value, json};

pub use self::diagnosis::{Effort, MAX_FAULTS};
use self::envelope::Written;
pub use self::envelope::is_changed_by;
pub use self::excluded::ExcludedDefaults;
pub use self::references::{check_expansion, make_plain};
use super::Definition;

const MAX_BACKTRACKS: usize = 100_000;
const ENVELOPE_URI: &str = "urn:canonhost:request";

pub struct RequestSchema {
    /// The text that plugins are configured with. Like `graph`, it has only the defaults that the release fills in.
    text: String,
    graph: Schema,
    body: Option<Part>,
    is_body_optional: bool,
    /// If the release has a `query_schema`, with the table of its types.
    query: Option<(Part, Vec<u8>)>,
    query_defaults: Map<String, Value>,
    volatile: Vec<String>,
    subschemas: Subschemas,
    without_unions: Subschemas,
    patterns: BTreeMap<String, Validator>,
}

/// The body or the query.
struct Part {
    name: &'static str,
    /// Compiled from the schema as its author wrote it.
    validator: Validator,
    root: NodeId,
}

/// A validator for each subschema, compiled when that subschema is first matched by itself.
#[derive(Default)]
struct Subschemas(OnceLock<Option<(Registry<'static>, Vec<LazyValidator>)>>);

type LazyValidator = OnceLock<Option<Box<Validator>>>;

impl Subschemas {
    /// `edit` may change the envelope before anything is compiled from it, and `location` is where it leaves the subschema.
    fn get(
        &self,
        schema: &RequestSchema,
        id: NodeId,
        location: &str,
        edit: impl FnOnce(&mut Value),
    ) -> Option<&Validator> {
        let prepare = || {
            let mut envelope = json::parse(schema.text.as_bytes()).ok()?;
            references::encode_for_uris(&mut envelope, &schema.graph);
            edit(&mut envelope);
            let registry = Registry::new().add(ENVELOPE_URI, envelope).ok()?.prepare().ok()?;
            Some((registry, schema.graph.nodes().iter().map(|_| OnceLock::new()).collect()))
        };
        let (registry, validators) = self.0.get_or_init(prepare).as_ref()?;
        let compile = || {
            let target = format!("{ENVELOPE_URI}#{}", references::encode(location));
            options().with_registry(registry).build(&json!({ "$ref": target })).ok().map(Box::new)
        };
        validators[id].get_or_init(compile).as_deref()
    }
}

fn options<'a>() -> ValidationOptions<'a> {
    jsonschema::options()
        .with_draft(jsonschema::Draft::Draft202012)
        .with_pattern_options(PatternOptions::fancy_regex().backtrack_limit(MAX_BACKTRACKS))
        .with_keyword("uniqueItems", unique_items::compile)
        .offline()
}

/// Compiles a schema as the host does, or says what is wrong with it.
pub fn compile(schema: &Value) -> Result<Validator, Fault> {
    options().build(schema).map_err(|error| diagnosis::describe(&error).swap_remove(0))
}

impl RequestSchema {
    pub fn new(definition: &Definition, parameter_defaults: &BTreeMap<Pointer, Value>) -> Result<Self, String> {
        let written = Written::of(definition)?;
        let (mut envelope, mut graph) = written.envelope(definition, parameter_defaults)?;
        if definition.skips_excluded_defaults() {
            envelope = ExcludedDefaults::new(definition, &envelope, graph).remove_from(&envelope)?;
            graph = Schema::new(&envelope);
        }
        let compile = |key: &str, schema: &Value| compile(schema).map_err(|fault| format!("{key}: {fault}"));
        let part = |name, key, schema: &Option<Value>| {
            let validator = schema.as_ref().map(|schema| compile(key, schema)).transpose()?;
            let root = graph[Schema::ROOT].property(name);
            Ok::<_, String>(validator.zip(root).map(|(validator, root)| Part { name, validator, root }))
        };
        let patterns = graph.nodes().iter().flat_map(|node| &node.patterns);
        let patterns =
            patterns.map(|(pattern, _)| Ok((pattern.clone(), compile("schema", &json!({ "pattern": pattern }))?)));
        let query = part("query", "query_schema", &written.query)?;
        let typed_query = graph.root().field("query").filter(|_| query.is_some());
        let query_defaults = typed_query.iter().flat_map(|place| {
            place.names().into_iter().filter_map(|name| Some((name.to_owned(), place.field(name)?.default()?.clone())))
        });
        Ok(Self {
            query_defaults: query_defaults.collect(),
            text: json::canonical(&envelope),
            body: part("body", "schema", &written.body)?,
            is_body_optional: definition.body_optional,
            query: query.map(|part| Types::encode(&graph, "query").map(|types| (part, types))).transpose()?,
            volatile: definition.volatile.values().map(Pointer::to_string).collect(),
            subschemas: Subschemas::default(),
            without_unions: Subschemas::default(),
            patterns: patterns.collect::<Result<_, String>>()?,
            graph,
        })
    }

    /// Absent unless the release has a `query_schema`.
    pub fn query_types(&self) -> Option<Types<'_>> {
        self.query.as_ref().map(|(_, table)| Types::new(table))
    }

    pub fn query_defaults(&self) -> &Map<String, Value> {
        &self.query_defaults
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn graph(&self) -> &Schema {
        &self.graph
    }

    pub fn check(&self, document: &Value) -> Result<(), Fault> {
        self.check_excusing(document, &[])
    }

    /// Volatile values never pass through an adapter, so their absence says nothing about a translation.
    pub fn check_without_volatile(&self, document: &Value) -> Result<(), Fault> {
        self.check_excusing(document, &self.volatile)
    }

    fn check_excusing(&self, document: &Value, excused: &[String]) -> Result<(), Fault> {
        self.check_parameters_excusing(document, excused)?;
        self.check_presence(document.get("body").is_some())?;
        let body = self.body.as_ref().zip(document.get("body"));
        body.map_or(Ok(()), |(part, body)| first(self.faults_in(part, body, excused, Effort::First)))
    }

    /// What is wrong with a document's query, and with its body if it has one.
    pub fn faults(&self, document: &Value, effort: Effort) -> Vec<Fault> {
        let body = self.body.as_ref().zip(document.get("body"));
        let in_body = body.into_iter().flat_map(|(part, body)| self.faults_in(part, body, &[], effort));
        self.faults_in_query(document, &[], effort).into_iter().chain(in_body).collect()
    }

    fn faults_in_query(&self, document: &Value, excused: &[String], effort: Effort) -> Vec<Fault> {
        let Some((part, _)) = &self.query else { return Vec::new() };
        self.faults_in(part, document.get("query").unwrap_or(&json!({})), excused, effort)
    }

    pub fn check_presence(&self, has_body: bool) -> Result<(), Fault> {
        match (self.body.is_some(), has_body) {
            (true, false) if !self.is_body_optional => Err(Fault::new("/body", "this request needs a body")),
            (false, true) => Err(Fault::new("/body", "this request takes no body")),
            _ => Ok(()),
        }
    }

    pub fn check_body(&self, body: &Value) -> Result<(), Fault> {
        let Some(part) = &self.body else { return self.check_presence(true) };
        first(self.faults_in(part, body, &[], Effort::First))
    }

    /// Checks a query that a `query_schema` has typed, before any default is filled in.
    pub fn check_query(&self, query: &Map<String, Value>) -> Result<(), Fault> {
        let Some((part, _)) = &self.query else { return Ok(()) };
        first(self.faults_in(part, &query.clone().into(), &[], Effort::First))
    }

    /// Checks all of a document but its body.
    pub fn check_parameters(&self, document: &Value) -> Result<(), Fault> {
        self.check_parameters_excusing(document, &[])
    }

    fn check_parameters_excusing(&self, document: &Value, excused: &[String]) -> Result<(), Fault> {
        let parts = document.as_object().ok_or_else(|| Fault::here("a canonical request is a JSON object"))?;
        let root = &self.graph[Schema::ROOT];
        for (part, parameters) in
            parts.iter().filter(|(part, _)| *part != "body" && (*part != "query" || self.query.is_none()))
        {
            let declared = root.property(part).map(|id| &self.graph[id]).zip(parameters.as_object());
            let (declared, parameters) = declared.ok_or_else(|| Fault::here("this part is unknown").within(part))?;
            for (name, value) in parameters {
                let reason = match (declared.property(name), value) {
                    (Some(_), Value::String(_)) => continue,
                    (Some(_), _) => "a parameter must be a string",
                    (None, _) => "this parameter is unknown",
                };
                return Err(Fault::here(reason).within(name).within(part));
            }
        }
        first(self.faults_in_query(document, excused, Effort::First))?;
        let mut required = root.property("path").into_iter().flat_map(|id| self.graph[id].required());
        let missing = required.find(|name| document["path"].get(name).is_none());
        missing.map_or(Ok(()), |name| Err(Fault::here("this parameter is required").within(name).within("path")))
    }

    /// Whether a value could stand at a place.
    pub fn admits(&self, place: &Place<'_>, value: &Value) -> bool {
        let mut roots = place.roots().peekable();
        roots.peek().is_none() || roots.any(|(id, _)| self.matches(id, value))
    }

    /// Whether one subschema accepts a value.
    pub fn matches(&self, id: NodeId, value: &Value) -> bool {
        self.subschemas
            .get(self, id, &self.graph[id].location, |_| {})
            .is_some_and(|validator| validator.is_valid(value))
    }
}

fn first(faults: Vec<Fault>) -> Result<(), Fault> {
    faults.into_iter().next().map_or(Ok(()), Err)
}
