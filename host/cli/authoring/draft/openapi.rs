//! Finds one operation's request in an OpenAPI document.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, anyhow, bail, ensure};
use canonhost_mapping::{escape, media};
use serde_json::Value;

use super::{Described, openapi_schema};
use crate::files::read_text;
use crate::protocol::Route;
use crate::release::check::is_reserved_header;
use crate::release::nearest;

const MAX_REFERENCE_CHAIN: usize = 32;

/// These differ between honest retries, so a fingerprint must not depend on them.
const INCIDENTAL_HEADERS: [&str; 7] =
    ["accept", "traceparent", "tracestate", "user-agent", "x-correlation-id", "x-request-id", "request-id"];

/// A value's file, and a JSON Pointer to it there.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Location {
    pub file: PathBuf,
    pub pointer: String,
}

impl Location {
    pub fn below(&self, key: &str) -> Self {
        Self { file: self.file.clone(), pointer: format!("{}/{}", self.pointer, escape(key)) }
    }
}

impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} at #{}", self.file.display(), self.pointer)
    }
}

/// The document, and the local files that it refers to.
#[derive(Default)]
pub struct Files(HashMap<PathBuf, Rc<Value>>);

impl Files {
    fn load(&mut self, file: &Path) -> anyhow::Result<Rc<Value>> {
        if !self.0.contains_key(file) {
            let text = read_text(file)?;
            let parsed = match file.extension().is_some_and(|extension| extension == "json") {
                true => serde_json::from_str(&text).map_err(anyhow::Error::from),
                // Without strict booleans, YAML would read the country code NO as false.
                false => serde_saphyr::from_str_with_options(
                    &text,
                    serde_saphyr::options! { strict_booleans: true, budget: Some(budget()) },
                )
                .map_err(|error| anyhow!("{error}")),
            };
            self.0.insert(file.to_owned(), Rc::new(parsed.with_context(|| file.display().to_string())?));
        }
        Ok(self.0[file].clone())
    }

    pub fn get(&mut self, location: &Location) -> anyhow::Result<Option<Value>> {
        Ok(self.load(&location.file)?.pointer(&location.pointer).cloned())
    }

    /// Where a `$ref` that stands at `from` leads.
    pub fn resolve(&mut self, from: &Location, reference: &str) -> anyhow::Result<Location> {
        let (file, pointer) = reference.split_once('#').unwrap_or((reference, ""));
        ensure!(
            !file.contains(':') && !file.starts_with("//"),
            "{from}: the $ref {reference} is remote; save it beside this file"
        );
        let decode = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
        let broken = || format!("{from}: the $ref {reference} leads nowhere");
        let file = if file.is_empty() {
            from.file.clone()
        } else {
            from.file.with_file_name(decode(file)).canonicalize().with_context(broken)?
        };
        let target = Location { file, pointer: decode(pointer) };
        self.load(&target.file)?.pointer(&target.pointer).with_context(broken)?;
        Ok(target)
    }

    /// The object at a location, past any references. It is null if there is none.
    fn dereference(&mut self, mut location: Location) -> anyhow::Result<(Value, Location)> {
        for _ in 0..MAX_REFERENCE_CHAIN {
            let value = self.get(&location)?.unwrap_or_default();
            let Some(reference) = value["$ref"].as_str() else { return Ok((value, location)) };
            location = self.resolve(&location, reference)?;
        }
        bail!("{location}: references run in a circle")
    }
}

/// Room for the largest real documents, while aliases that multiply without end are still stopped.
fn budget() -> serde_saphyr::Budget {
    let mut budget = serde_saphyr::Budget::default();
    (budget.max_events, budget.max_nodes, budget.max_depth) = (8_000_000, 4_000_000, 128);
    budget.enforce_alias_anchor_ratio = false;
    budget
}

pub fn describe(file: &Path, route: &Route) -> anyhow::Result<Described> {
    let (mut files, root) = (Files::default(), Location { file: file.to_owned(), pointer: String::new() });
    let document = files.load(file)?;
    let version = document["openapi"].as_str().map_or_else(|| document["openapi"].to_string(), str::to_owned);
    ensure!(version.starts_with("3."), "{} is not an OpenAPI 3.0 or 3.1 document", file.display());
    let (path, method) = (route.path(), route.method().to_ascii_lowercase());
    let (item, item_at) = files.dereference(root.below("paths").below(&path))?;
    if item.get(&method).is_none() {
        let near = nearest(&path, document["paths"].as_object().into_iter().flatten().map(|(path, _)| path.as_str()));
        bail!(
            "{} has no {route}; give --route{}",
            file.display(),
            near.map(|near| format!(", perhaps with {near}")).unwrap_or_default()
        );
    }

    let (mut query, mut headers, mut key_header) = (BTreeSet::new(), BTreeSet::new(), None);
    let operation_at = item_at.below(&method);
    for (owner, at) in [(&item, &item_at), (&item[&method], &operation_at)] {
        for index in 0..owner["parameters"].as_array().map_or(0, Vec::len) {
            let (parameter, at) = files.dereference(at.below("parameters").below(&index.to_string()))?;
            let name = parameter["name"].as_str().with_context(|| format!("{at}: the parameter has no name"))?;
            let lower = name.to_ascii_lowercase();
            match parameter["in"].as_str() {
                Some("query") => _ = query.insert(name.to_owned()),
                Some("header") if is_reserved_header(&lower) || INCIDENTAL_HEADERS.contains(&lower.as_str()) => {}
                Some("header") if lower.contains("idempotency") => key_header = Some(name.to_owned()),
                Some("header") => _ = headers.insert(lower),
                _ => {}
            }
        }
    }
    let mut described = Described { query: Some(query), headers: Some(headers), key_header, ..Described::default() };
    let (body, body_at) = files.dereference(operation_at.below("requestBody"))?;
    if let Some(content) = body["content"].as_object().filter(|content| !content.is_empty()) {
        let media_type = content
            .keys()
            .find(|it| media::is_json(it) || *it == "*/*")
            .or(content.keys().find(|it| media::is_form(it)));
        let media_type =
            media_type.with_context(|| format!("{body_at}: the body is neither JSON nor a URL-encoded form"))?;
        let schema_at = body_at.below("content").below(media_type).below("schema");
        described.schema = Some(openapi_schema::extract(&mut files, &schema_at, version.starts_with("3.0"))?);
        described.is_form = Some(media::is_form(media_type));
    }
    Ok(described)
}
