//! A request's line and headers, apart from any HTTP library.

use crate::protocol::{Code, IdempotencyKey, Problem};
use crate::release::{Definition, RawBody, RawRequest};

pub struct Head<'a> {
    pub method: &'a str,
    /// The path and query, still encoded.
    pub target: &'a str,
    /// Names are in lower case.
    pub headers: Vec<(&'a str, &'a [u8])>,
}

impl<'a> Head<'a> {
    pub fn path(&self) -> &'a str {
        self.target.split_once('?').map_or(self.target, |(path, _)| path)
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &'a [u8]> {
        self.headers.iter().filter(move |(sent, _)| *sent == name).map(|(_, value)| *value)
    }

    /// A header that may be sent at most once, as text. Only ASCII white space is trimmed: any other may be all that
    /// tells two scopes apart.
    pub fn one(&self, name: &str, code: Code) -> Result<Option<&'a str>, Problem> {
        let mut values = self.all(name).map(str::from_utf8);
        match (values.next(), values.next()) {
            (None, _) => Ok(None),
            (Some(Ok(value)), None) => Ok(Some(value.trim_ascii())),
            _ => Err(Problem::new(code, format!("Send the {name} header once, as UTF-8 text."))),
        }
    }

    pub fn bearer(&self) -> Result<&'a str, Problem> {
        let credentials = self.one("authorization", Code::Unauthenticated)?.and_then(|value| value.split_once(' '));
        let token = credentials
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map(|(_, token)| token.trim_ascii());
        token.ok_or_else(|| Problem::new(Code::Unauthenticated, "Send a token, as in `Authorization: Bearer <token>`."))
    }

    /// `2`, `v2` and `2.1.0` all name major 2.
    pub fn major(&self) -> Result<Option<u64>, Problem> {
        let Some(named) = self.one("schema-version", Code::VersionUnknown)? else { return Ok(None) };
        let named = named.strip_prefix(['v', 'V']).unwrap_or(named);
        let full = [named.to_owned(), format!("{named}.0"), format!("{named}.0.0")];
        let version = full.iter().find_map(|text| semver::Version::parse(text).ok());
        let malformed = || Problem::new(Code::VersionUnknown, "Send a major version in Schema-Version, such as `2`.");
        version.map(|version| Some(version.major)).ok_or_else(malformed)
    }

    pub fn key(&self, major: &Definition) -> Result<IdempotencyKey, Problem> {
        IdempotencyKey::from_header(major.key_header_as_shown(), self.all(major.key_header()))
    }

    pub fn raw_request(&self, major: &Definition, body: RawBody) -> Result<RawRequest, Problem> {
        let declared = major.headers.iter().flat_map(|name| self.all(name).map(|value| (name.clone(), value.to_vec())));
        Ok(RawRequest {
            method: self.method.to_owned(),
            target: self.target.to_owned(),
            media_type: self.one("content-type", Code::MediaTypeUnsupported)?.unwrap_or_default().to_owned(),
            headers: declared.collect(),
            body,
        })
    }
}
