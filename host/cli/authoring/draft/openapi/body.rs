//! An operation's body: its media types, and one schema for all of them.

use anyhow::ensure;
use canonhost_mapping::media::{self, Format};
use canonhost_mapping::schema::Schema;
use canonhost_mapping::{escape, form};
use serde_json::{Map, Value, json};

use super::files::Node;
use super::parameters::{Parameter, delimiter, looks_like_key};
use super::schema::{Extraction, Purpose};
use super::{Described, Document, Listing, any_of};

const JSON: &str = "application/json";
const FORMS: [&str; 2] = ["application/x-www-form-urlencoded", "multipart/form-data"];

/// The bodies that an endpoint takes, as they are found.
struct Bodies<'d, 'a> {
    extraction: Extraction<'d, 'a>,
    schemas: Vec<Value>,
    described: &'d mut Described,
}

impl<'a> Bodies<'_, 'a> {
    fn add(&mut self, media_type: &str, schema: &Node<'a>, encoding: &Node<'a>) -> anyhow::Result<()> {
        let is_text = schema.text("type")?.is_none_or(|kind| kind == "string");
        let is_binary = schema.text("type")? == Some("file") || is_text && schema.text("format")? == Some("binary");
        // Springdoc writes `*/*` for any body that it reads as JSON.
        let name = Some(media::base_type(media_type)).filter(|name| name != "*/*" || is_binary).unwrap_or(JSON.into());
        if Format::of(&name).is_some_and(|format| !is_binary || format == Format::Multipart) {
            let mut converted = if is_binary { json!({}) } else { self.extraction.convert(schema)? };
            let delimited = |(name, how): (&str, Node<'a>)| {
                Some((name.to_owned(), json!({ form::DELIMITER: delimiter(how.value, false)? })))
            };
            let delimited: Map<_, _> = encoding.members().into_iter().filter_map(delimited).collect();
            if !delimited.is_empty() {
                converted = json!({ "allOf": [converted], "properties": delimited });
            }
            self.add_converted(name, converted);
        } else if !name.starts_with("multipart/") {
            // Clients name a file's real type where the document says no more than that it is bytes.
            let name = if name == "application/octet-stream" { "*/*".into() } else { name };
            self.described.accepted.binary_types.push(name);
            self.schemas.push(json!({ "type": "string", "format": "binary" }));
        }
        Ok(())
    }

    fn add_converted(&mut self, media_type: String, schema: Value) {
        self.described.accepted.media_types.push(media_type);
        self.schemas.push(schema);
    }
}

impl<'a> Document<'a> {
    pub(super) fn describe_body(
        &self,
        listings: &[Listing<'a>],
        parameters: &[Vec<Parameter<'a>>],
        described: &mut Described,
    ) -> anyhow::Result<()> {
        let mut bodies = Bodies { extraction: Extraction::new(self, Purpose::Request), schemas: Vec::new(), described };
        let mut is_required = true;
        for (Listing { operation, .. }, parameters) in listings.iter().zip(parameters) {
            let body = operation.field("requestBody")?;
            let content = body.field("content")?.followed()?.members();
            for (media_type, media) in &content {
                bodies.add(media_type, &media.field("schema")?, &media.field("encoding")?)?;
            }
            ensure!(
                content.is_empty() || !bodies.schemas.is_empty(),
                "{body}: of the multipart types, only multipart/form-data can be read"
            );
            is_required &= self.add_swagger_body(operation, parameters, &mut bodies)?
                || body.is_set("required")? && !content.is_empty();
        }
        let Bodies { extraction, schemas, described } = bodies;
        for names in [&mut described.accepted.media_types, &mut described.accepted.binary_types] {
            names.sort();
            names.dedup();
        }
        let Some(schema) = any_of(schemas) else { return Ok(()) };
        let schema = extraction.finish(schema)?;
        let graph = Schema::new(&schema);
        let key = graph.root().names().into_iter().find(|name| looks_like_key(name));
        described.key_like_field =
            key.map(|name| format!("/body/{}", escape(name))).or(described.key_like_field.take());
        (described.schema, described.body_optional) = (Some(schema), !is_required);
        Ok(())
    }

    /// Swagger 2.0 has the body among the parameters. Says whether one is required.
    fn add_swagger_body(
        &self,
        operation: &Node<'a>,
        parameters: &[Parameter<'a>],
        bodies: &mut Bodies<'_, 'a>,
    ) -> anyhow::Result<bool> {
        let consumes = [operation.field("consumes")?.value, &self.root.value["consumes"]];
        let consumes = consumes.into_iter().find_map(Value::as_array).into_iter().flatten();
        let (forms, others): (Vec<_>, Vec<_>) =
            consumes.filter_map(Value::as_str).partition(|name| FORMS.contains(&media::base_type(name).as_str()));
        if let Some(body) = parameters.iter().find(|parameter| parameter.place == "body") {
            for media_type in forms.iter().chain(if others.is_empty() { &[JSON] } else { others.as_slice() }) {
                bodies.add(media_type, &body.node.get("schema"), &body.node.get("encoding"))?;
            }
            return Ok(body.is_required);
        }
        let fields: Vec<_> = parameters.iter().filter(|parameter| parameter.place == "formData").collect();
        let required: Vec<_> = fields.iter().filter(|field| field.is_required).map(|field| field.name).collect();
        let mut schema = json!({ "type": "object", "required": required });
        for field in &fields {
            schema["properties"][field.name] = self.parameter_schema(field, &mut bodies.extraction)?;
        }
        // Grape lists a JSON body's fields in this way too.
        let json = others.into_iter().filter(|name| media::is_json(name));
        let media_types = if forms.is_empty() { FORMS.to_vec() } else { forms }.into_iter().chain(json);
        media_types
            .filter(|_| !fields.is_empty())
            .for_each(|name| bodies.add_converted(media::base_type(name), schema.clone()));
        Ok(!required.is_empty())
    }
}
