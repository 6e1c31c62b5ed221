//! A method and a path pattern.

use std::fmt;

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String")]
pub struct Route {
    method: String,
    segments: Vec<Segment>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Segment {
    Literal(String),
    Parameter(String),
}

impl Route {
    pub fn method(&self) -> &str {
        &self.method
    }

    pub fn path(&self) -> String {
        let written = |segment: &Segment| match segment {
            Segment::Literal(text) => format!("/{text}"),
            Segment::Parameter(name) => format!("/{{{name}}}"),
        };
        self.segments.iter().map(written).collect()
    }

    pub fn parameters(&self) -> impl Iterator<Item = &str> {
        self.segments.iter().filter_map(|segment| match segment {
            Segment::Parameter(name) => Some(name.as_str()),
            Segment::Literal(_) => None,
        })
    }

    /// Segments are compared after decoding, so that no spelling of a path reaches another operation.
    pub fn matches_path(&self, path: &str) -> bool {
        let mut sent = path.split('/').skip(1);
        let fits = |segment: &Segment| match (segment, sent.next()) {
            (_, None) => false,
            (Segment::Literal(text), Some(sent)) => percent_decode_str(sent).eq(text.bytes()),
            (Segment::Parameter(_), Some(sent)) => !sent.is_empty(),
        };
        self.segments.iter().all(fits) && sent.next().is_none()
    }

    /// Each parameter's name and its still-encoded value, from a path that matches.
    pub fn captures<'a>(&'a self, path: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.segments.iter().zip(path.split('/').skip(1)).filter_map(|(segment, sent)| match segment {
            Segment::Parameter(name) => Some((name.as_str(), sent)),
            Segment::Literal(_) => None,
        })
    }

    /// Whether some request would match both.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.pairs_with(other, |pair| match pair {
            (Segment::Literal(one), Segment::Literal(other)) => one == other,
            (Segment::Literal(text), _) | (_, Segment::Literal(text)) => !text.is_empty(),
            _ => true,
        })
    }

    /// Whether they match the very same requests, whatever their parameters are called.
    pub fn is_equivalent(&self, other: &Self) -> bool {
        self.pairs_with(other, |pair| {
            matches!(pair, (Segment::Parameter(_), Segment::Parameter(_))) || pair.0 == pair.1
        })
    }

    fn pairs_with(&self, other: &Self, fits: impl Fn((&Segment, &Segment)) -> bool) -> bool {
        self.method == other.method
            && self.segments.len() == other.segments.len()
            && self.segments.iter().zip(&other.segments).all(fits)
    }
}

impl TryFrom<String> for Route {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let Some((method @ ("POST" | "PUT" | "PATCH" | "DELETE"), path)) = text.split_once(" /") else {
            return Err("a route is POST, PUT, PATCH or DELETE and then a path, as in \"POST /orders/{id}\"".into());
        };
        let mut segments = Vec::new();
        for written in path.split('/') {
            let name = written.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
            if name.unwrap_or(written).contains(|c: char| "{}?#%".contains(c) || c.is_whitespace() || c.is_control()) {
                return Err(format!("the route's segment `{written}` must be plain text or one whole {{parameter}}"));
            }
            let segment = name.map_or_else(|| Segment::Literal(written.into()), |name| Segment::Parameter(name.into()));
            if name.is_some_and(|name| name.is_empty() || segments.contains(&segment)) {
                return Err("each parameter of a route needs a name of its own".into());
            }
            segments.push(segment);
        }
        Ok(Self { method: method.into(), segments })
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.method, self.path())
    }
}

impl From<Route> for String {
    fn from(route: Route) -> Self {
        route.to_string()
    }
}
