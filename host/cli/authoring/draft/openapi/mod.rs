//! Reads the mutating operations of an OpenAPI 3 or Swagger 2.0 document.

mod body;
mod files;
mod keywords;
mod parameters;
mod schema;
mod subtypes;
mod yaml;

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use canonhost_mapping::media::{self, Accepted, Format};
use parking_lot::Mutex;
use serde_json::{Value, json};

pub use self::files::Files;
use self::files::Node;
use self::schema::{Extraction, Purpose};
use self::subtypes::Subtypes;
use crate::protocol::Route;

const METHODS: [&str; 4] = ["post", "put", "patch", "delete"];

pub struct Document<'a> {
    root: Node<'a>,
    is_swagger: bool,
    /// Before 3.1, the siblings of a `$ref` mean nothing.
    ignores_siblings: bool,
    subtypes: Subtypes<'a>,
    /// Whether each default that has been checked fits its own schema, by that schema's id.
    valid_defaults: Mutex<HashMap<usize, bool>>,
}

/// One operation as the file lists it.
#[derive(Clone)]
struct Listing<'a> {
    path: &'a str,
    item: Node<'a>,
    operation: Node<'a>,
}

/// The operations that have one route. There are several where paths differ only in their query or in the names of
/// their parameters.
pub struct Endpoint<'a> {
    pub route: Route,
    /// Without the prefix from `servers`.
    pub bare_route: Route,
    listings: Vec<Listing<'a>>,
}

/// A route that cannot be drafted.
pub struct Failure {
    pub route: String,
    pub cause: anyhow::Error,
}

/// What the file says about a request.
#[derive(Default)]
pub struct Described {
    pub schema: Option<Value>,
    pub body_optional: bool,
    pub accepted: Accepted,
    pub query_schema: Option<Value>,
    /// Query parameters that are credentials.
    pub secret_query: BTreeSet<String>,
    /// In lower case, as the next are.
    pub headers: BTreeSet<String>,
    /// Those that may differ between a request and its retry.
    pub ignored_headers: BTreeSet<String>,
    /// With whether the file requires it.
    pub key_header: Option<(String, bool)>,
    /// A pointer to a field of the body or query that looks like a key.
    pub key_like_field: Option<String>,
}

impl<'a> Document<'a> {
    pub fn new(files: &'a Files, path: &Path) -> anyhow::Result<Self> {
        let root = files.root(path)?;
        let version = |key: &str| root.value[key].to_string().trim_matches('"').to_owned();
        let is_swagger = version("swagger").starts_with('2');
        ensure!(
            is_swagger || version("openapi").starts_with('3'),
            "{root}: this is not an OpenAPI 3 or Swagger 2.0 document, since it has neither `openapi` nor `swagger` with such a version"
        );
        let named = if is_swagger { root.get("definitions") } else { root.get("components").get("schemas") };
        Ok(Self {
            ignores_siblings: is_swagger || version("openapi").starts_with("3.0"),
            subtypes: Subtypes::new(named),
            valid_defaults: Mutex::default(),
            is_swagger,
            root,
        })
    }

    pub fn endpoints(&self) -> anyhow::Result<(Vec<Endpoint<'a>>, Vec<Failure>)> {
        let (mut endpoints, mut failures, mut by_shape) = (Vec::<Endpoint<'a>>::new(), Vec::new(), HashMap::new());
        let paths = self.root.get("paths").followed()?;
        for (path, item) in paths.members().into_iter().filter(|(path, _)| !path.starts_with("x-")) {
            if let Err(cause) = item.followed() {
                failures.push(Failure { route: path.to_owned(), cause });
                continue;
            }
            for method in METHODS {
                let listing = Listing { path, item: item.clone(), operation: item.field(method)? };
                let method = method.to_ascii_uppercase();
                let routes = || {
                    Ok((
                        route(&method, &(self.prefix(&listing)? + &bare_path(path)))?,
                        route(&method, &bare_path(path))?,
                    ))
                };
                match listing.operation.value.is_object().then(routes) {
                    None => {}
                    Some(Err(cause)) => failures.push(Failure { route: format!("{method} {path}"), cause }),
                    Some(Ok((route, bare_route))) => {
                        let index = *by_shape.entry(route.shape()).or_insert(endpoints.len());
                        endpoints.extend((index == endpoints.len()).then(|| Endpoint {
                            route,
                            bare_route,
                            listings: Vec::new(),
                        }));
                        endpoints[index].listings.push(listing);
                    }
                }
            }
        }
        ensure!(
            !endpoints.is_empty() || !failures.is_empty(),
            "{paths}: there is no POST, PUT, PATCH or DELETE to draft"
        );
        Ok((endpoints, failures))
    }

    /// The path of the operation's first server, to which its own path is relative.
    fn prefix(&self, listing: &Listing<'a>) -> anyhow::Result<String> {
        let servers = [listing.operation.field("servers")?, listing.item.field("servers")?, self.root.get("servers")];
        let server = servers.iter().find_map(|servers| servers.value.get(0)).unwrap_or(&Value::Null);
        let mut url = server["url"].as_str().or(self.root.value["basePath"].as_str()).unwrap_or_default().to_owned();
        for (name, variable) in server["variables"].as_object().into_iter().flatten() {
            let default = variable["default"].as_str().map_or_else(|| variable["default"].to_string(), str::to_owned);
            url = url.replace(&format!("{{{name}}}"), &default);
        }
        // Only a relative URL starts with its path. Files also write `api.example.com/v1` and `{baseUrl}/v1`.
        let first = url.split('/').next().unwrap_or_default();
        let path = match url.split_once("//").map(|(_, rest)| rest).or(first.contains(['.', ':', '{']).then_some(&url))
        {
            Some(with_host) => with_host.split_once('/').map_or("", |(_, path)| path),
            None => &url,
        };
        Ok(path.split('/').filter(|segment| !segment.is_empty()).map(|segment| format!("/{segment}")).collect())
    }

    pub fn describe(&self, endpoint: &Endpoint<'a>) -> anyhow::Result<Described> {
        let mut described = Described::default();
        let parameters = endpoint.listings.iter().map(parameters::of).collect::<anyhow::Result<Vec<_>>>()?;
        self.describe_parameters(&endpoint.listings, &parameters, &mut described)?;
        self.describe_body(&endpoint.listings, &parameters, &mut described)?;
        Ok(described)
    }

    /// The key's header as each operation names it, if it does.
    pub fn key_header(&self, endpoint: &Endpoint<'a>) -> Option<&'a str> {
        let parameters = parameters::of(endpoint.listings.first()?).ok()?;
        parameters::key_header(&parameters).map(|parameter| parameter.name)
    }

    /// The fields of a successful answer: `false` if it has no body. `None` if they cannot be told, or are too many.
    pub fn response_schema(&self, endpoint: &Endpoint<'a>) -> Option<Value> {
        let (mut extraction, mut schemas) = (Extraction::new(self, Purpose::Response), Vec::new());
        for listing in &endpoint.listings {
            let responses = listing.operation.field("responses").ok()?.followed().ok()?.members();
            for (_, response) in responses.iter().filter(|(status, _)| status.starts_with('2')) {
                let content = response.field("content").ok()?.members();
                let is_json = |name: &str| Format::of(name) == Some(Format::Json) || media::base_type(name) == "*/*";
                let schema = match content.iter().find(|(name, _)| is_json(name)) {
                    Some((_, media)) => media.get("schema"),
                    None if content.is_empty() => response.field("schema").ok()?,
                    None => return None,
                };
                schemas.extend((!schema.value.is_null()).then(|| extraction.convert(&schema)).transpose().ok()?);
            }
        }
        extraction.finish(any_of(schemas).unwrap_or(json!(false))).ok()
    }
}

impl Endpoint<'_> {
    pub fn operation_id(&self) -> Option<&str> {
        self.listings.first()?.operation.text("operationId").ok()?
    }
}

/// Some files tell operations on one path apart by a query or a fragment.
fn bare_path(path: &str) -> String {
    format!("/{}", path.split(['?', '#']).next().unwrap_or_default().trim_start_matches('/'))
}

fn route(method: &str, path: &str) -> anyhow::Result<Route> {
    let decoded = percent_encoding::percent_decode_str(path).decode_utf8().context("its path is not UTF-8")?;
    // A path may use one name twice, as in `/users/{id}/keys/{id}`, but a canonical request needs both values.
    let (mut pieces, mut names) = (decoded.split('{'), BTreeSet::new());
    let mut unique = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (name, rest) = piece.split_at(piece.find('}').unwrap_or(0));
        let mut name = name.replace(char::is_whitespace, "_");
        while !names.insert(name.clone()) {
            name.push('_');
        }
        unique += &format!("{{{name}{rest}");
    }
    format!("{method} {unique}").try_into().map_err(|reason: String| anyhow!(reason))
}

/// A schema that takes what any of these takes.
fn any_of(schemas: Vec<Value>) -> Option<Value> {
    let mut distinct = Vec::new();
    for schema in schemas {
        distinct.extend((!distinct.contains(&schema)).then_some(schema));
    }
    if distinct.len() > 1 { Some(json!({ "anyOf": distinct })) } else { distinct.pop() }
}
