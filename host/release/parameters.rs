//! A request's headers, path parameters and query, as one release reads them.
//!
//! The plugin interface has one text for each parameter. So where a `query_schema` gives parameters types, the host
//! reads the query itself, and adds it to what the canonicalizer wrote. That works with any canonicalizer.

use canonhost_mapping::form::{self, Pair};
use canonhost_mapping::{Fault, Pointer, Segment, json};
use serde_json::{Map, Value};

use super::schema::MAX_FAULTS;
use super::{PluginError, RawRequest, Release};
use crate::protocol::CanonicalRequest;

#[derive(Clone, Default)]
pub struct Parameters {
    pub headers: Vec<Pair>,
    pub path: Vec<Pair>,
    pub query: Vec<Pair>,
    /// In place of `query`, if the release has a `query_schema`.
    pub typed_query: Map<String, Value>,
}

impl Release {
    /// The parameters that can be read, and what is wrong with the others.
    pub(super) fn parameters_sent(&self, raw: &RawRequest) -> Result<(Parameters, Vec<Fault>), PluginError> {
        let (definition, schema, mut faults) = (&self.definition, self.schema()?, Vec::new());
        let (path, query) = raw.target.split_once('?').unwrap_or((&raw.target, ""));
        let decode = |text: &str| percent_encoding::percent_decode_str(&text.replace('+', " ")).collect::<Vec<u8>>();
        let query = query.split('&').filter(|pair| !pair.is_empty()).map(|pair| {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            (String::from_utf8_lossy(&decode(name)).into_owned(), decode(value))
        });
        // A release need not declare the parameters that hold the API's key or version.
        let is_for_host = |name: &str| {
            let field = Pointer::default().key("query").key(name);
            raw.unfingerprinted_fields.iter().chain(&definition.key_field).any(|it| *it == field)
                && schema.graph().at(&field).is_none()
        };
        let query = query.filter(|(name, _)| !is_for_host(name));
        let path = definition.route.captures(path).into_iter().map(|(name, value)| (name.to_owned(), value));
        let mut parameters = Parameters {
            headers: unique_texts("headers", raw.headers.iter().cloned(), |_| true, &mut faults),
            path: unique_texts("path", path, |_| true, &mut faults),
            ..Parameters::default()
        };
        match schema.query_types() {
            None => parameters.query = unique_texts("query", query, |it| definition.query.contains(it), &mut faults),
            Some(types) => match types.read(query.map(|(name, value)| text(&name, value).map(|text| (name, text)))) {
                Ok(Value::Object(typed)) => parameters.typed_query = typed,
                Ok(_) => faults.push(Fault::new("/query", "this is no set of named parameters")),
                Err(fault) => faults.push(fault.within("query")),
            },
        }
        Ok((parameters, faults))
    }

    pub(super) fn parameters_in(&self, document: &Value) -> Parameters {
        let [headers, path, query] = ["headers", "path", "query"].map(|part| {
            let parameters = document[part].as_object().into_iter().flatten();
            parameters.filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned()))).collect()
        });
        match document["query"].as_object().filter(|_| self.definition.query_schema.is_some()) {
            Some(typed) => Parameters { headers, path, query: Vec::new(), typed_query: typed.clone() },
            None => Parameters { headers, path, query, typed_query: Map::new() },
        }
    }

    pub(super) fn fill_parameter_defaults(&self, parameters: &mut Parameters) -> Result<(), PluginError> {
        for (at, default) in &self.parameter_defaults {
            if let ([Segment::Key(part), Segment::Key(name)], Some(default)) = (at.0.as_slice(), default.as_str()) {
                let pairs = if part == "headers" { &mut parameters.headers } else { &mut parameters.query };
                pairs.extend(pairs.iter().all(|(given, _)| given != name).then(|| (name.clone(), default.to_owned())));
            }
        }
        for (name, default) in self.schema()?.query_defaults() {
            parameters.typed_query.entry(name).or_insert_with(|| default.clone());
        }
        Ok(())
    }

    pub(super) fn add_typed_query(&self, request: &mut CanonicalRequest, query: Map<String, Value>) {
        let Some(parts) = request.document.as_object_mut().filter(|_| !query.is_empty()) else { return };
        let mut own = Value::from_iter([("query", query)]);
        for (name, at) in &self.definition.volatile {
            request.volatile.extend(at.take(&mut own).map(|value| (name.clone(), value)));
        }
        if own["query"].as_object().is_some_and(|query| !query.is_empty()) {
            parts.insert("query".into(), own["query"].take());
            request.text = json::canonical(&request.document);
        }
    }

    /// A canonical request's query, spelled as this release's clients send it.
    pub fn query_pairs(&self, document: &Value) -> Result<Vec<Pair>, PluginError> {
        let (graph, mut pairs) = (self.schema()?.graph(), Vec::new());
        for (name, value) in document["query"].as_object().into_iter().flatten() {
            let place = graph.at(&Pointer::default().key("query").key(name));
            let delimiter =
                place.and_then(|it| it.nodes().find_map(|node| node.keywords.get(form::DELIMITER)?.as_str()));
            let own = super::form::pairs(name, value, super::FormLists::Repeated);
            match delimiter.filter(|_| own.iter().all(|(sent, _)| sent == name)) {
                Some(delimiter) => {
                    let texts: Vec<_> = own.into_iter().map(|(_, text)| text).collect();
                    pairs.push((name.clone(), texts.join(delimiter)));
                }
                None => pairs.extend(own),
            }
        }
        Ok(pairs)
    }
}

fn text(name: &str, value: Vec<u8>) -> Result<String, Fault> {
    let text = String::from_utf8(value).ok().filter(|text| !text.contains('\0') && !name.contains('\0'));
    text.ok_or_else(|| Fault::here("this must be UTF-8 text without a NUL").within(name))
}

fn unique_texts(
    part: &str,
    given: impl Iterator<Item = (String, Vec<u8>)>,
    is_declared: impl Fn(&str) -> bool,
    faults: &mut Vec<Fault>,
) -> Vec<Pair> {
    let mut pairs = Vec::<Pair>::new();
    for (name, value) in given {
        let read = if !is_declared(&name) {
            Err(Fault::here("this parameter is unknown").within(&name))
        } else if pairs.iter().any(|(earlier, _)| *earlier == name) {
            Err(Fault::here("this is repeated").within(&name))
        } else {
            text(&name, value)
        };
        match read {
            Ok(text) => pairs.push((name, text)),
            Err(fault) => faults.extend((faults.len() < MAX_FAULTS).then(|| fault.within(part))),
        }
    }
    pairs
}
