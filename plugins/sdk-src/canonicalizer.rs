//! The `canonicalizer` world, and the stock JSON canonicalizer.

use canonhost_mapping::schema::{Kinds, Schema};
use canonhost_mapping::spelling::{Limits, Notation};
use regex_lite::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Map;

pub use self::bindings::exports::canonhost::plugin::canonicalization::{
    Body, Canonical, Description, Guest, LegacyInput, Payload, Refusal, Request, Setup,
};
use crate::defaults::{Defaults, Pattern};
use crate::{Fault, Pointer, Value, decode, encode, json, media, parse_schema};

#[doc(hidden)]
pub mod bindings {
    wit_bindgen::generate!({
        world: "canonicalizer",
        path: "../../wit",
        pub_export_macro: true,
        export_macro_name: "export_canonicalizer",
        default_bindings_module: "canonhost_sdk::canonicalizer::bindings",
    });
}

/// Makes a type that implements [`Guest`] the component's export.
pub use self::bindings::export_canonicalizer as export;

impl From<Fault> for Refusal {
    fn from(Fault { pointer, reason }: Fault) -> Self {
        Self::Invalid(bindings::exports::canonhost::plugin::canonicalization::Fault { pointer, reason })
    }
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Options {
    unordered: Vec<Pointer>,
    decimal: Vec<Pointer>,
    timestamp: Vec<Pointer>,
    ignore_case: Vec<Pointer>,
}

/// Text that gets a standard spelling, and what the schema asks of that spelling.
#[derive(Serialize, Deserialize)]
struct Respelling(Pointer, Notation, Limits<Pattern>);

impl Options {
    fn respellings(&self, schema: &Schema) -> Result<Vec<Respelling>, String> {
        let mut respellings: Vec<Respelling> = Vec::new();
        for (notation, pointers) in Notation::ALL.into_iter().zip([&self.decimal, &self.timestamp, &self.ignore_case]) {
            for at in pointers {
                let refusal = |reason: &str| format!("`{}` names {at}, which {reason}", notation.option());
                let place = schema.at(at).filter(|place| place.kinds().has(Kinds::STRING));
                let place = place.ok_or_else(|| refusal("is not text in the schema"))?;
                if let Some(Respelling(_, other, _)) = respellings.iter().find(|it| it.0 == *at && it.1 != notation) {
                    return Err(refusal(&format!("`{}` names too; keep one", other.option())));
                }
                let limits = Limits::at(&place, |pattern| Regex::new(pattern).ok().map(Pattern));
                respellings.push(Respelling(at.clone(), notation, limits));
            }
        }
        Ok(respellings)
    }
}

/// What `json@1.1.0` does: fills defaults, sets volatile values aside, respells the text that its options name, sorts
/// unordered lists and writes RFC 8785.
#[derive(Serialize, Deserialize)]
pub struct Stock(Defaults, Vec<(String, Pointer)>, Vec<Respelling>, Vec<Pointer>);

impl Stock {
    pub fn configure(setup: &Setup) -> Result<Vec<u8>, String> {
        Self::configure_for(&parse_schema(&setup.schema)?, setup)
    }

    pub(crate) fn configure_for(schema: &Schema, setup: &Setup) -> Result<Vec<u8>, String> {
        let options: Options = serde_json::from_str(&setup.options).map_err(|error| error.to_string())?;
        let (respellings, mut unordered) = (options.respellings(schema)?, options.unordered);
        let is_list = |pointer: &Pointer| schema.at(pointer).is_some_and(|place| place.kinds().has(Kinds::ARRAY));
        if let Some(pointer) = unordered.iter().find(|pointer| !is_list(pointer)) {
            return Err(format!("`unordered` names {pointer}, which is not a list in the schema"));
        }
        // An outer list sorts by its elements' final bytes, so inner lists go first.
        unordered.sort_by_key(|pointer| std::cmp::Reverse(pointer.0.len()));
        let volatile = setup.volatile.iter().map(|(name, pointer)| Ok((name.clone(), pointer.parse()?)));
        encode(&Self(Defaults::new(schema)?, volatile.collect::<Result<_, String>>()?, respellings, unordered))
    }

    pub fn load(configuration: &[u8]) -> Self {
        decode(configuration)
    }

    /// Reads a request with a JSON body into a document whose defaults are filled.
    pub fn read(&self, request: Request) -> Result<Value, Refusal> {
        self.read_with(request, |payload| {
            if !media::is_json(&payload.media_type) {
                return Err(Refusal::UnsupportedMediaType("application/json in UTF-8".into()));
            }
            Ok(parse_body(&payload.bytes)?)
        })
    }

    /// Like [`Stock::read`], for a body in any format that `decode` can turn into JSON.
    pub fn read_with(
        &self,
        request: Request,
        decode: impl FnOnce(Payload) -> Result<Value, Refusal>,
    ) -> Result<Value, Refusal> {
        let mut parts = Map::new();
        match request.body {
            Body::Absent => {}
            Body::Sent(payload) => _ = parts.insert("body".into(), decode(payload)?),
            Body::Translated(text) => _ = parts.insert("body".into(), parse_body(text.as_bytes())?),
        }
        for (part, pairs) in [("headers", request.headers), ("path", request.path), ("query", request.query)] {
            if let Some((name, _)) = pairs.iter().find(|(_, value)| value.contains('\0')) {
                return Err(Fault::here("a value may not hold a NUL").within(name).within(part).into());
            }
            if !pairs.is_empty() {
                parts.insert(part.into(), pairs.into_iter().collect());
            }
        }
        let mut document = parts.into();
        self.0.fill(&mut document)?;
        Ok(document)
    }

    pub fn write(&self, mut document: Value) -> Canonical {
        let Self(_, volatile, respellings, unordered) = self;
        let set_aside =
            |(name, pointer): &(String, Pointer)| Some((name.clone(), json::canonical(&pointer.take(&mut document)?)));
        let volatile = volatile.iter().filter_map(set_aside).collect();
        if let Value::Object(parts) = &mut document {
            parts.retain(|name, part| name == "body" || !part.as_object().is_some_and(Map::is_empty));
        }
        for Respelling(at, notation, limits) in respellings {
            let fits = |text: &str| limits.allow(text, |pattern, text| pattern.0.is_match(text));
            at.rewrite_text(&mut document, |text| notation.respell(text, fits));
        }
        for pointer in unordered {
            _ = pointer.visit(&mut document, &mut |value| {
                if let Value::Array(elements) = value {
                    elements.sort_by_cached_key(json::canonical);
                }
                Ok(())
            });
        }
        let text = json::canonical(&document);
        // The instance is thrown away after this call, so freeing the tree would be wasted work.
        std::mem::forget(document);
        Canonical { document: text, volatile, legacy: None }
    }
}

/// Reads a JSON body. It leaves one level of nesting for the document around it.
pub fn parse_body(bytes: &[u8]) -> Result<Value, Fault> {
    json::parse_to_depth(bytes, json::MAX_DEPTH - 1).map_err(|fault| fault.within("body"))
}
