//! A request's line and headers, apart from any HTTP library.

use std::net::IpAddr;

use crate::protocol::{Code, Problem, parse_major};

#[derive(Default)]
pub struct Head<'a> {
    pub method: &'a str,
    /// The path and query, still encoded.
    pub target: &'a str,
    /// Names are in lower case.
    pub headers: Vec<(&'a str, &'a [u8])>,
    /// Who opened the connection.
    pub peer: Option<IpAddr>,
    pub is_tls: bool,
    pub is_http2: bool,
}

impl<'a> Head<'a> {
    pub const MIDDLEWARE_HEADER: &'static str = "canonhost-middleware";

    pub fn path(&self) -> &'a str {
        self.target.split_once('?').map_or(self.target, |(path, _)| path)
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &'a [u8]> {
        self.headers.iter().filter(move |(sent, _)| *sent == name).map(|(_, value)| *value)
    }

    pub fn query_values(&self, name: &str) -> Vec<String> {
        form_values(self.target.split_once('?').map_or("", |(_, query)| query).as_bytes(), name)
    }

    /// HTTP gives repeated lines the meaning of one line with commas between the values.
    pub fn joined_bytes(&self, name: &str) -> Option<Vec<u8>> {
        let values: Vec<_> = self.all(name).map(<[u8]>::trim_ascii).collect();
        (!values.is_empty()).then(|| values.join(&b", "[..]))
    }

    /// The same as text, in which each byte is one character, so that different bytes stay different.
    pub fn joined(&self, name: &str) -> Option<String> {
        Some(self.joined_bytes(name)?.into_iter().map(char::from).collect())
    }

    /// Any but `identity`.
    pub fn content_encoding(&self) -> Option<String> {
        self.joined("content-encoding").map(|it| it.to_ascii_lowercase()).filter(|it| it != "identity")
    }

    pub fn is_read(&self) -> bool {
        ["GET", "HEAD", "OPTIONS", "TRACE"].contains(&self.method)
    }

    /// Whether an application's middleware sends it, to ask about a request of its own client's.
    pub fn is_from_middleware(&self) -> bool {
        self.all(Self::MIDDLEWARE_HEADER).next().is_some()
    }

    pub fn scheme(&self) -> &'static str {
        if self.is_tls { "https" } else { "http" }
    }

    /// Whether a value of `Authorization` has the form of the host's own tokens.
    pub fn holds_host_token(value: &[u8]) -> bool {
        let token = value.split_at_checked(7).filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"bearer "));
        let digits = token.and_then(|(_, token)| token.trim_ascii().strip_prefix(b"ch_"));
        digits.is_some_and(|digits| digits.len() == 48 && digits.iter().all(u8::is_ascii_hexdigit))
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

    pub fn major(&self) -> Result<Option<u64>, Problem> {
        let Some(named) = self.one("schema-version", Code::VersionUnknown)? else { return Ok(None) };
        let malformed = || Problem::new(Code::VersionUnknown, "Send a major version in Schema-Version, such as `2`.");
        parse_major(named).map(Some).ok_or_else(malformed)
    }
}

/// The values of one name in a query or a form.
pub fn form_values(form: &[u8], name: &str) -> Vec<String> {
    url::form_urlencoded::parse(form).filter(|(sent, _)| sent == name).map(|(_, value)| value.into_owned()).collect()
}
