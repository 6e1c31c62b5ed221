//! An operation's query and headers: which of them say what a request does, who sends it, and what its key is.

use std::collections::BTreeMap;

use anyhow::Context;
use canonhost_mapping::{escape, form};
use serde_json::{Map, Value, json};

use super::files::Node;
use super::schema::{Extraction, Purpose};
use super::{Described, Document, Listing, any_of};
use crate::release::check::is_reserved_header;

// These lists hold names in lower case and without punctuation. A header that is wrongly left out of the fingerprint
// gives false replays, so they hold only names that mean one thing everywhere.
const INCIDENTAL_HEADERS: [&str; 9] =
    ["accept", "baggage", "date", "sentrytrace", "traceparent", "tracestate", "useragent", "xamzdate", "xforwardedfor"];
const INCIDENTAL_ENDINGS: [&str; 4] = ["correlationid", "requestid", "retrycount", "traceid"];
const CREDENTIAL_ENDINGS: [&str; 14] = [
    "accesstoken",
    "apikey",
    "apisecret",
    "apitoken",
    "auth",
    "authorization",
    "authtoken",
    "cookie",
    "csrftoken",
    "jwt",
    "securitytoken",
    "sessiontoken",
    "signature",
    "xsrftoken",
];
const CREDENTIALS_IN_QUERY: [&str; 4] = ["accesstoken", "apikey", "apitoken", "authtoken"];
const KEY_HEADERS: [&str; 2] = ["paypalrequestid", "repeatabilityrequestid"];
const KEY_FIELDS: [&str; 5] = ["clientrequestid", "clientrequesttoken", "clienttoken", "dedupkey", "requestid"];

pub struct Parameter<'a> {
    pub name: &'a str,
    pub place: &'a str,
    pub is_required: bool,
    pub node: Node<'a>,
}

/// An operation's own parameters, and those of its path that it does not replace.
pub fn of<'a>(listing: &Listing<'a>) -> anyhow::Result<Vec<Parameter<'a>>> {
    let mut parameters = BTreeMap::new();
    for owner in [&listing.item, &listing.operation] {
        for node in owner.field("parameters")?.followed()?.elements() {
            let text = |key| node.text(key)?.with_context(|| format!("{node}: the parameter has no `{key}`"));
            let (name, place, is_required) = (text("name")?, text("in")?, node.is_set("required")?);
            parameters.insert((place, name), Parameter { name, place, is_required, node: node.followed()? });
        }
    }
    Ok(parameters.into_values().collect())
}

fn bare(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_ascii_lowercase()
}

pub fn looks_like_key(name: &str) -> bool {
    bare(name).contains("idempoten") || KEY_FIELDS.contains(&bare(name).as_str())
}

pub fn key_header<'p, 'a>(parameters: &'p [Parameter<'a>]) -> Option<&'p Parameter<'a>> {
    let headers = || parameters.iter().filter(|parameter| parameter.place == "header");
    let by_name = |it: &&Parameter<'_>| {
        let name = bare(it.name);
        name.contains("idempoten") && !name.contains("expir") || KEY_HEADERS.contains(&name.as_str())
    };
    let by_description = |it: &&Parameter<'_>| {
        looks_like_key(it.name.trim_start_matches(['x', 'X', '-']))
            && it.node.value["description"].as_str().is_some_and(|text| bare(text).contains("idempoten"))
    };
    headers().find(by_name).or_else(|| headers().find(by_description))
}

/// The text between a list's elements, unless each is sent under the name again. `how` is a parameter or an encoding.
pub fn delimiter(how: &Value, is_swagger: bool) -> Option<&'static str> {
    match how["collectionFormat"].as_str().or(how["style"].as_str()) {
        _ if how["explode"] == true => None,
        Some("ssv" | "spaceDelimited") => Some(" "),
        Some("pipes" | "pipeDelimited") => Some("|"),
        Some("tsv") => Some("\t"),
        Some("multi" | "deepObject") => None,
        _ => (is_swagger || how["explode"] == false).then_some(","),
    }
}

impl<'a> Document<'a> {
    /// The names of the API keys that are sent in this place.
    fn api_keys(&self, place: &str) -> anyhow::Result<Vec<&'a str>> {
        let schemes = [self.root.get("securityDefinitions"), self.root.get("components").get("securitySchemes")];
        let mut names = Vec::new();
        for schemes in schemes {
            for (_, scheme) in schemes.followed()?.members() {
                names.extend(scheme.text("name")?.filter(|_| scheme.text("in").is_ok_and(|it| it == Some(place))));
            }
        }
        Ok(names)
    }

    /// `parameters` has those of each listing.
    pub(super) fn describe_parameters(
        &self,
        listings: &[Listing<'a>],
        parameters: &[Vec<Parameter<'a>>],
        described: &mut Described,
    ) -> anyhow::Result<()> {
        let key = parameters.iter().find_map(|parameters| key_header(parameters));
        described.key_header = key.map(|key| (key.name.to_owned(), key.is_required));
        let api_keys = self.api_keys("header")?;
        for header in parameters.iter().flatten().filter(|parameter| parameter.place == "header") {
            let (lower, bare) = (header.name.to_ascii_lowercase(), bare(header.name));
            if is_reserved_header(&lower) || key.is_some_and(|key| key.name.eq_ignore_ascii_case(header.name)) {
                continue;
            }
            let is_ignored = INCIDENTAL_HEADERS.contains(&bare.as_str())
                || INCIDENTAL_ENDINGS.iter().chain(&CREDENTIAL_ENDINGS).any(|ending| bare.ends_with(ending))
                || api_keys.iter().any(|name| name.eq_ignore_ascii_case(header.name));
            if is_ignored { &mut described.ignored_headers } else { &mut described.headers }.insert(lower);
        }
        self.describe_query(listings, parameters, described)
    }

    fn describe_query(
        &self,
        listings: &[Listing<'a>],
        parameters: &[Vec<Parameter<'a>>],
        described: &mut Described,
    ) -> anyhow::Result<()> {
        let mut extraction = Extraction::new(self, Purpose::Request);
        let (mut query, mut schemas, mut times_required) =
            (json!({ "type": "object" }), BTreeMap::new(), BTreeMap::new());
        let mut add = |name: &str, schema| schemas.entry(name.to_owned()).or_insert_with(Vec::new).push(schema);
        for parameter in parameters.iter().flatten().filter(|parameter| parameter.place == "query") {
            let (how, schema) = (parameter.node.value, parameter.node.get("schema"));
            let is_exploded = how["explode"] != false && how["style"].as_str().is_none_or(|style| style == "form");
            // Clients send each field of such an object as a parameter of its own.
            if is_exploded && schema.text("type")? == Some("object") {
                let fields = schema.field("properties")?.members();
                for (name, field) in &fields {
                    add(name, extraction.convert(field)?);
                }
                if fields.is_empty() {
                    query["additionalProperties"] = extraction.convert(&schema.field("additionalProperties")?)?;
                }
            } else if parameter.is_required {
                *times_required.entry(parameter.name).or_insert(0) += 1;
            }
            add(parameter.name, self.parameter_schema(parameter, &mut extraction)?);
        }
        let in_paths = listings.iter().filter_map(|listing| listing.path.split('#').next()?.split_once('?'));
        let in_paths = in_paths.flat_map(|(_, query)| query.split('&')).filter_map(|pair| pair.split('=').next());
        let api_keys = self.api_keys("query")?;
        for name in in_paths.chain(api_keys.iter().copied()).filter(|name| !name.is_empty()) {
            schemas.entry(name.to_owned()).or_insert_with(|| vec![json!({ "type": "string" })]);
        }
        let is_secret =
            |name: &&String| api_keys.contains(&name.as_str()) || CREDENTIALS_IN_QUERY.contains(&bare(name).as_str());
        described.secret_query = schemas.keys().filter(is_secret).cloned().collect();
        described.key_like_field =
            schemas.keys().find(|it| looks_like_key(it)).map(|it| format!("/query/{}", escape(it)));
        if schemas.is_empty() {
            return Ok(());
        }
        times_required.retain(|_, times| *times == listings.len());
        if !times_required.is_empty() {
            query["required"] = times_required.into_keys().collect();
        }
        query["properties"] =
            schemas.into_iter().filter_map(|(name, all)| Some((name, any_of(all)?))).collect::<Map<_, _>>().into();
        described.query_schema = Some(extraction.finish(query)?);
        Ok(())
    }

    /// Of a parameter in the query, or in a form of Swagger 2.0.
    pub(super) fn parameter_schema(
        &self,
        parameter: &Parameter<'a>,
        extraction: &mut Extraction<'_, 'a>,
    ) -> anyhow::Result<Value> {
        let (node, has_schema) = (&parameter.node, parameter.node.value.get("schema").is_some());
        if node.value.get("content").is_some() {
            return Ok(json!({ "type": "string" }));
        }
        let source = if has_schema { node.get("schema") } else { node.clone() };
        let mut schema = extraction.convert(&source)?;
        let is_list = |node: &Node<'a>| node.field("items").is_ok_and(|items| !items.value.is_null());
        let is_list = is_list(&source) || source.field("anyOf")?.elements().iter().any(is_list);
        if let Value::Object(keywords) = &mut schema {
            // Neither can be sent, so they only say that the parameter may be absent.
            keywords.retain(|keyword, value| keyword != "default" || !(value.is_null() || *value == json!([])));
            let delimiter = delimiter(node.value, self.is_swagger).filter(|_| is_list);
            keywords.extend(delimiter.map(|delimiter| (form::DELIMITER.to_owned(), delimiter.into())));
        }
        Ok(schema)
    }
}
