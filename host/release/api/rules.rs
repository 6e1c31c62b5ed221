//! What `api.toml` must satisfy by itself.

use canonhost_mapping::{Pointer, Segment};

use super::{ApiSettings, CallerSettings, ServiceSettings, VersionSettings};
use crate::protocol::call_ending::check_not_executed;
use crate::protocol::{Outcome, parse_major};
use crate::release::check::is_reserved_header;
use crate::release::{Endpoint, RevisionSettings};

/// A key of the file, with the tables that lead to it, and what is wrong there.
#[derive(Debug, thiserror::Error)]
#[error("`{}`: {reason}", keys.join("."))]
pub struct Mistake {
    pub keys: Vec<String>,
    pub reason: String,
}

fn at(keys: &str) -> impl Fn(String) -> Mistake {
    move |reason| Mistake { keys: keys.split('.').map(str::to_owned).collect(), reason }
}

fn require(holds: bool, keys: &str, reason: &str) -> Result<(), Mistake> {
    if holds { Ok(()) } else { Err(at(keys)(reason.to_owned())) }
}

/// The scheme, host and port of a service's URL, which may have nothing else.
pub fn origin(text: &str) -> Result<String, String> {
    if !text.contains("://") {
        return Err("start the URL with http:// or https://".into());
    }
    let url = Endpoint::parse(text)?;
    match (url.path(), url.query()) {
        ("/", None) => Ok(url.origin().ascii_serialization()),
        _ => Err("give only a scheme, a host and a port; requests keep their own path and query".into()),
    }
}

pub fn check_key_field(field: &Pointer) -> Result<(), String> {
    let is_plain = field.0.iter().all(|segment| matches!(segment, Segment::Key(_)));
    match field.0.as_slice() {
        [Segment::Key(part), _, ..] if is_plain && part == "body" => Ok(()),
        [Segment::Key(part), _] if is_plain && part == "query" => Ok(()),
        _ => {
            Err("name one field of the body or the query, such as \"/body/request_id\" or \"/query/ClientToken\""
                .into())
        }
    }
}

impl ApiSettings {
    /// The settings must be normalized.
    pub fn check(&self) -> Result<(), Mistake> {
        let has_both = self.key_header.is_some() && self.key_field.is_some();
        require(!has_both, "key_field", "a key is in `key_header` or in `key_field`, not in both")?;
        self.key_field.iter().try_for_each(check_key_field).map_err(at("key_field"))?;
        let credentials = || self.caller.iter().flat_map(|caller| &caller.credentials);
        let is_usable = |name: &String| !is_reserved_header(name) && !credentials().any(|it| it == name);
        require(
            self.key_header.iter().all(is_usable),
            "key_header",
            "this header is reserved, malformed or a credential",
        )?;
        let is_version_usable = |name: &String| is_usable(name) && self.key_header.as_ref() != Some(name);
        require(
            self.version.header.iter().all(is_version_usable),
            "version.header",
            "this header is reserved, malformed or in use",
        )?;
        // A host name is the same on every retry, and tells tenants apart.
        let may_differ =
            |name: &&String| (*name != "host" && !is_version_usable(name)) || *name == self.version_header();
        if let Some(name) = self.headers.iter().find(may_differ) {
            let reason = format!(
                "{name:?} is malformed, or says who sent a request or how, and may differ between honest retries"
            );
            return Err(at("headers")(reason));
        }
        self.service.iter().try_for_each(ServiceSettings::check)?;
        require(
            self.application().is_none() || self.caller.is_none(),
            "caller",
            "with `application = true` the middleware names the caller, so leave this table out",
        )?;
        self.caller.iter().try_for_each(|caller| caller.check(self.service.is_some()))?;
        self.version.check()?;
        self.errors.check().map_err(|(key, reason)| Mistake { keys: vec!["errors".into(), key.into()], reason })
    }
}

impl ServiceSettings {
    fn check(&self) -> Result<(), Mistake> {
        require(
            self.url.is_some() != self.application,
            "service",
            "give either `url`, for the host to stand in front as a gateway, or `application = true` for middleware",
        )?;
        self.url.as_deref().map(origin).transpose().map_err(at("service.url"))?;
        require(
            !(self.application && self.observe),
            "service.observe",
            "only a gateway can observe, so this needs `url`",
        )?;
        require(
            !(self.application && self.deduplicates_for.is_some()),
            "service.deduplicates_for",
            "middleware leaves no call in doubt to repeat, so leave this out",
        )?;
        check_not_executed(&self.not_executed).map_err(at("service.not_executed"))?;
        RevisionSettings::check_retention(self.retention).map_err(at("service.retention"))
    }
}

impl CallerSettings {
    fn check(&self, has_service: bool) -> Result<(), Mistake> {
        require(
            self.ask.is_some() != self.api_key,
            "caller",
            "give either `ask`, or `api_key = true` if the credential outlives every retry; a token that is refreshed \
             between two tries would otherwise execute twice",
        )?;
        let is_sendable =
            |name: &String| Outcome::is_header_name(name) && !Outcome::UNSTORED_HEADERS.contains(&name.as_str());
        let are_usable = !self.credentials.is_empty() && self.credentials.iter().all(is_sendable);
        require(
            are_usable,
            "caller.credentials",
            "name at least one header, and none that is malformed or hop-by-hop",
        )?;
        let is_no_credential = |name: &String| {
            is_sendable(name) && !self.credentials.contains(name) && name != "authorization" && name != "cookie"
        };
        require(
            self.scope_headers.iter().all(is_no_credential),
            "caller.scope_headers",
            "these are stored, so none may be a credential, and none malformed",
        )?;
        let Some(ask) = &self.ask else {
            require(
                has_service,
                "caller.api_key",
                "this needs [service], since only the service can tell whether a key is valid",
            )?;
            return require(
                self.scope.is_none(),
                "caller.scope",
                "this goes with `ask`; with `api_key` the key's hash is the scope",
            );
        };
        if ask.starts_with('/') {
            require(has_service, "caller.ask", "without [service], give a whole URL")?;
            require(
                ask.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'#'),
                "caller.ask",
                "percent-encode this path",
            )?;
        } else {
            Endpoint::parse(ask)
                .map_err(|reason| at("caller.ask")(format!("give a path that starts with /, or a URL ({reason})")))?;
        }
        let usage =
            "say where the answer of `ask` has the caller's id: a pointer such as scope = \"/id\", or a header's name";
        match &self.scope {
            Some(scope) => require(scope.starts_with('/') || Outcome::is_header_name(scope), "caller.scope", usage),
            None => require(false, "caller.ask", usage),
        }
    }
}

impl VersionSettings {
    fn check(&self) -> Result<(), Mistake> {
        require(
            self.header.is_none() || self.query.is_none(),
            "version.query",
            "a version is in `header` or in `query`, not in both",
        )?;
        require(self.query.as_ref().is_none_or(|name| !name.is_empty()), "version.query", "the name is empty")?;
        for (index, label) in self.labels.iter().enumerate() {
            let is_usable = !label.is_empty() && label.trim() == label && !self.labels[..index].contains(label);
            require(is_usable, "version.labels", &format!("{label:?} is empty, repeated, or has spaces around it"))?;
        }
        match &self.default {
            Some(name) if self.labels.is_empty() => require(
                parse_major(name).is_some(),
                "version.default",
                "without `labels`, this is a major such as \"1\"",
            ),
            Some(name) => require(self.labels.contains(name), "version.default", "this must be one of `labels`"),
            None => Ok(()),
        }
    }
}
