//! A release's schema for the whole canonical request: validation, and the closing of objects.

mod closure;
mod diagnosis;
mod envelope;
mod excluded;
mod references;

use std::collections::BTreeMap;
use std::sync::OnceLock;

use canonhost_mapping::schema::{NodeId, Place, Schema};
use canonhost_mapping::{Fault, Pointer, json};
use jsonschema::{PatternOptions, Registry, ValidationOptions, Validator};
use serde_json::{Value, json};

pub use self::excluded::ExcludedDefaults;
pub use self::references::make_plain;
use super::Definition;

const MAX_SCHEMA_DEPTH: usize = 128;
const MAX_BACKTRACKS: usize = 100_000;
const ENVELOPE_URI: &str = "urn:canonhost:request";

pub struct RequestSchema {
    /// The text that plugins are configured with. Like `graph`, it has only the defaults that the release fills in.
    text: String,
    graph: Schema,
    /// Compiled from the schema exactly as its author wrote it.
    body: Option<(Validator, NodeId)>,
    volatile: Vec<String>,
    without_unions: OnceLock<Option<Validator>>,
    registry: OnceLock<Option<Registry<'static>>>,
    /// A validator for each subschema, compiled when that subschema is first matched by itself.
    parts: Vec<OnceLock<Option<Box<Validator>>>>,
    patterns: BTreeMap<String, Validator>,
}

fn options<'a>() -> ValidationOptions<'a> {
    jsonschema::options()
        .with_draft(jsonschema::Draft::Draft202012)
        .with_pattern_options(PatternOptions::fancy_regex().backtrack_limit(MAX_BACKTRACKS))
        .offline()
}

/// The body's schema as its author wrote it.
fn parse(definition: &Definition) -> Result<Option<Value>, String> {
    let parse = |text: &String| json::parse_to_depth(text.as_bytes(), MAX_SCHEMA_DEPTH);
    definition.schema.as_ref().map(parse).transpose().map_err(|fault| format!("schema: {fault}"))
}

/// The schema of the whole request and its graph, which is safe to walk.
fn checked_envelope(
    body: Option<Value>,
    definition: &Definition,
    parameter_defaults: &BTreeMap<Pointer, Value>,
) -> Result<(Value, Schema), String> {
    let envelope = envelope::around(body, definition, parameter_defaults);
    let graph = Schema::new(&envelope);
    references::check_expansion(&graph).map_err(|fault| format!("schema: {fault}"))?;
    Ok((envelope, graph))
}

impl RequestSchema {
    pub fn new(definition: &Definition, parameter_defaults: &BTreeMap<Pointer, Value>) -> Result<Self, String> {
        let written = parse(definition)?;
        let (mut envelope, mut graph) = checked_envelope(written.clone(), definition, parameter_defaults)?;
        if definition.skips_excluded_defaults() {
            envelope = ExcludedDefaults::new(definition, &envelope, graph).remove_from(&envelope)?;
            graph = Schema::new(&envelope);
        }
        let compile = |schema: &Value| {
            options().build(schema).map_err(|error| format!("schema: {}", diagnosis::describe(&error)))
        };
        let patterns = graph.nodes().iter().flat_map(|node| &node.patterns);
        let patterns = patterns.map(|(pattern, _)| Ok((pattern.clone(), compile(&json!({ "pattern": pattern }))?)));
        Ok(Self {
            text: json::canonical(&envelope),
            body: written.as_ref().map(compile).transpose()?.zip(graph[Schema::ROOT].property("body")),
            volatile: definition.volatile.values().map(Pointer::to_string).collect(),
            without_unions: OnceLock::new(),
            registry: OnceLock::new(),
            parts: graph.nodes().iter().map(|_| OnceLock::new()).collect(),
            patterns: patterns.collect::<Result<_, String>>()?,
            graph,
        })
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
        self.check_parameters(document)?;
        self.check_presence(document.get("body").is_some())?;
        document.get("body").map_or(Ok(()), |body| self.check_body_excusing(body, excused))
    }

    pub fn check_presence(&self, has_body: bool) -> Result<(), Fault> {
        match (self.body.is_some(), has_body) {
            (true, false) => Err(Fault::new("/body", "this request needs a body")),
            (false, true) => Err(Fault::new("/body", "this request takes no body")),
            _ => Ok(()),
        }
    }

    pub fn check_body(&self, body: &Value) -> Result<(), Fault> {
        self.check_body_excusing(body, &[])
    }

    fn check_body_excusing(&self, body: &Value, excused: &[String]) -> Result<(), Fault> {
        let Some((validator, root)) = &self.body else { return self.check_presence(true) };
        let fault = (!validator.is_valid(body)).then(|| self.diagnose(validator, *root, body, excused)).flatten();
        fault.map_or_else(|| self.check_closed(vec![*root], body).map_err(|fault| fault.within("body")), Err)
    }

    /// Checks all of a document but its body.
    pub fn check_parameters(&self, document: &Value) -> Result<(), Fault> {
        let parts = document.as_object().ok_or_else(|| Fault::here("a canonical request is a JSON object"))?;
        let root = &self.graph[Schema::ROOT];
        for (part, parameters) in parts.iter().filter(|(part, _)| *part != "body") {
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
        let mut required = root.property("path").into_iter().flat_map(|id| self.graph[id].required());
        let missing = required.find(|name| document["path"].get(name).is_none());
        missing.map_or(Ok(()), |name| Err(Fault::here("this parameter is required").within(name).within("path")))
    }

    fn envelope_for_validators(&self) -> Option<Value> {
        let mut envelope = json::parse(self.text.as_bytes()).ok()?;
        references::encode_for_uris(&mut envelope, &self.graph);
        Some(envelope)
    }

    /// Whether a value could stand at a place.
    pub fn admits(&self, place: &Place<'_>, value: &Value) -> bool {
        let mut roots = place.roots().peekable();
        roots.peek().is_none() || roots.any(|(id, _)| self.matches(id, value))
    }

    /// Whether one subschema accepts a value.
    pub fn matches(&self, id: NodeId, value: &Value) -> bool {
        let validator = self.parts[id].get_or_init(|| {
            let prepare = || Registry::new().add(ENVELOPE_URI, self.envelope_for_validators()?).ok()?.prepare().ok();
            let registry = self.registry.get_or_init(prepare);
            let target = format!("{ENVELOPE_URI}#{}", references::encode(&self.graph[id].location));
            options().with_registry(registry.as_ref()?).build(&json!({ "$ref": target })).ok().map(Box::new)
        });
        validator.as_ref().is_some_and(|validator| validator.is_valid(value))
    }
}
