//! A provider's URL. The release fixes its host, and a request's value never leaves its own path segment.

use canonhost_mapping::Fault;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use url::Url;

use crate::protocol::{Route, RouteSegment};

const UNRESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub struct Endpoint;

impl Endpoint {
    /// An address that an operator gave for the host to call.
    pub fn parse(text: &str) -> Result<Url, String> {
        let url = Url::parse(text).map_err(|error| format!("the URL is malformed: {error}"))?;
        if !["http", "https"].contains(&url.scheme()) || url.fragment().is_some() {
            return Err("the URL must be http or https, with no fragment".into());
        }
        if !url.username().is_empty() || url.password().is_some() {
            return Err("the URL may not hold credentials, since it is stored and shown".into());
        }
        Ok(url)
    }

    pub fn check(template: &str, route: &Route) -> Result<(), String> {
        let (origin, rest) = split(template);
        let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
        let is_known = |written: &str| {
            RouteSegment::parse(written)
                .is_some_and(|it| it.parameters().all(|name| route.parameters().any(|it| it == name)))
        };
        if origin.contains(['{', '}']) || query.contains(['{', '}']) || !path.split('/').all(is_known) {
            return Err("a {parameter} must be one of the route's, and lie in the URL's path".into());
        }
        Self::parse(origin).and(Self::parse(template)).map(drop)
    }

    /// The URL for one canonical request.
    pub fn expand(template: &str, parameters: &Value, query: &[(String, String)]) -> Result<Url, Fault> {
        let (origin, rest) = split(template);
        let (path, fixed_query) = rest.split_once('?').unwrap_or((rest, ""));
        let segment = |written: &str| {
            let Some(segment) = RouteSegment::parse(written) else { return Ok(written.to_owned()) };
            let value = |name: &str| parameters[name].as_str().unwrap_or_default();
            // Many servers decode a path before they resolve it, so no escaping makes these safe.
            let leaves_segment =
                segment.fill(|name| value(name).into()).split(['/', '\\', ';']).any(|it| it == "." || it == "..");
            match segment.parameters().find(|name| leaves_segment || value(name).is_empty()) {
                Some(name) => Err(Fault::here("this cannot be a segment of a path").within(name).within("path")),
                None => Ok(segment.fill(|name| utf8_percent_encode(value(name), UNRESERVED).to_string())),
            }
        };
        let path = path.split('/').map(segment).collect::<Result<Vec<_>, _>>()?.join("/");
        let mut url = Url::parse(&format!("{origin}{path}")).map_err(|error| Fault::new("/path", error.to_string()))?;
        let encode = |text| utf8_percent_encode(text, UNRESERVED);
        let sent = query.iter().map(|(name, value)| format!("{}={}", encode(name), encode(value)));
        let query: Vec<_> =
            [fixed_query.to_owned()].into_iter().filter(|fixed| !fixed.is_empty()).chain(sent).collect();
        url.set_query((!query.is_empty()).then(|| query.join("&")).as_deref());
        Ok(url)
    }
}

/// The scheme and host, and all that follows.
fn split(template: &str) -> (&str, &str) {
    let host = template.find("://").map_or(0, |at| at + 3);
    template.split_at(template[host..].find(['/', '?']).map_or(template.len(), |at| host + at))
}
