//! A method and a path pattern.

use std::cmp::Reverse;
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

/// What stands between two slashes, such as `orders`, `{id}` or `{id}.json`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Segment {
    /// The text before the first parameter, between any two, and after the last.
    texts: Vec<String>,
    parameters: Vec<String>,
}

impl Segment {
    pub fn parse(written: &str) -> Option<Self> {
        let mut pieces = written.split('{');
        let mut this = Self { texts: vec![pieces.next()?.to_owned()], parameters: Vec::new() };
        for piece in pieces {
            let (name, text) = piece.split_once('}')?;
            // Nothing would tell where one parameter ends and the next begins.
            if name.is_empty() || (!this.parameters.is_empty() && this.texts.last()?.is_empty()) {
                return None;
            }
            this.parameters.push(name.to_owned());
            this.texts.push(text.to_owned());
        }
        this.texts.iter().chain(&this.parameters).all(|text| !text.contains('}')).then_some(this)
    }

    pub fn parameters(&self) -> impl Iterator<Item = &str> {
        self.parameters.iter().map(String::as_str)
    }

    /// Its text, unless it has a parameter.
    pub fn literal(&self) -> Option<&str> {
        self.parameters.is_empty().then(|| self.texts[0].as_str())
    }

    pub fn fill(&self, mut value: impl FnMut(&str) -> String) -> String {
        let rest = self.parameters().zip(&self.texts[1..]);
        rest.fold(self.texts[0].clone(), |filled, (name, text)| filled + &value(name) + text)
    }

    /// Each parameter's value in a decoded segment. None is empty, and an earlier one takes as much as it can.
    fn split<'a>(&self, sent: &'a [u8]) -> Option<Vec<&'a [u8]>> {
        let mut rest = sent.strip_prefix(self.texts[0].as_bytes())?;
        let [_, between @ .., last] = self.texts.as_slice() else { return rest.is_empty().then(Vec::new) };
        rest = rest.strip_suffix(last.as_bytes())?;
        let mut values = Vec::new();
        for text in between.iter().rev() {
            let start = rest.split_last()?.1.windows(text.len()).rposition(|window| window == text.as_bytes())?;
            values.push(&rest[start + text.len()..]);
            rest = &rest[..start];
        }
        values.push(Some(rest).filter(|first| !first.is_empty())?);
        values.reverse();
        Some(values)
    }

    /// Segments are compared after decoding, so that no spelling of a path reaches another operation.
    fn matches(&self, sent: &str) -> bool {
        match self.texts.as_slice() {
            [literal] => percent_decode_str(sent).eq(literal.bytes()),
            [before, after] if before.is_empty() && after.is_empty() => !sent.is_empty(),
            _ => self.split(&percent_decode_str(sent).collect::<Vec<_>>()).is_some(),
        }
    }

    fn overlaps(&self, other: &Self) -> bool {
        match (self.texts.as_slice(), other.texts.as_slice()) {
            ([literal], _) => other.split(literal.as_bytes()).is_some(),
            (_, [literal]) => self.split(literal.as_bytes()).is_some(),
            ([start, .., end], [other_start, .., other_end]) => {
                (start.starts_with(other_start) || other_start.starts_with(start))
                    && (end.ends_with(other_end) || other_end.ends_with(end))
            }
            _ => false,
        }
    }
}

impl Route {
    pub fn method(&self) -> &str {
        &self.method
    }

    pub fn segments(&self) -> &[Segment] {
        &self.segments
    }

    pub fn path(&self) -> String {
        self.fill(|name| format!("{{{name}}}"))
    }

    /// The method and the path without its parameters' names. Equivalent routes have the same one.
    pub fn shape(&self) -> String {
        format!("{} {}", self.method, self.fill(|_| "{}".into()))
    }

    /// The path with a value in place of each parameter.
    pub fn fill(&self, mut value: impl FnMut(&str) -> String) -> String {
        self.segments.iter().map(|segment| format!("/{}", segment.fill(&mut value))).collect()
    }

    pub fn parameters(&self) -> impl Iterator<Item = &str> {
        self.segments.iter().flat_map(Segment::parameters)
    }

    pub fn matches_path(&self, path: &str) -> bool {
        let mut sent = path.split('/').skip(1);
        self.segments.iter().all(|segment| sent.next().is_some_and(|it| segment.matches(it))) && sent.next().is_none()
    }

    /// Each parameter's name and its decoded value, from a path that matches.
    pub fn captures(&self, path: &str) -> Vec<(&str, Vec<u8>)> {
        let mut captures = Vec::new();
        for (segment, sent) in self.segments.iter().zip(path.split('/').skip(1)).filter(|it| it.0.literal().is_none()) {
            let decoded: Vec<u8> = percent_decode_str(sent).collect();
            captures.extend(segment.parameters().zip(segment.split(&decoded).into_iter().flatten().map(Vec::from)));
        }
        captures
    }

    /// Whether some request would match both.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.pairs_with(other, Segment::overlaps)
    }

    /// Whether they match the very same requests, whatever their parameters are called.
    pub fn is_equivalent(&self, other: &Self) -> bool {
        self.pairs_with(other, |one, other| one.texts == other.texts)
    }

    /// Of two routes that match a request, the one with the lower rank gets it. The first segment in which they
    /// differ decides: a literal one wins, and then the one with more text. Records depend on this order.
    pub fn rank(&self) -> Vec<impl Ord + use<'_>> {
        let rank = |it: &Segment| (it.literal().is_none(), Reverse(it.texts.iter().map(String::len).sum::<usize>()));
        self.segments.iter().map(|segment| (rank(segment), &segment.texts)).collect()
    }

    /// Whether it would get some requests that `other` matches too.
    pub fn takes_requests_from(&self, other: &Self) -> bool {
        self.overlaps(other) && self.rank() < other.rank()
    }

    pub fn has_text_around_parameter(&self) -> bool {
        self.segments.iter().any(|it| it.literal().is_none() && it.texts.iter().any(|text| !text.is_empty()))
    }

    fn pairs_with(&self, other: &Self, fits: impl Fn(&Segment, &Segment) -> bool) -> bool {
        self.method == other.method
            && self.segments.len() == other.segments.len()
            && self.segments.iter().zip(&other.segments).all(|(one, other)| fits(one, other))
    }
}

impl TryFrom<String> for Route {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let Some((method @ ("POST" | "PUT" | "PATCH" | "DELETE"), path)) = text.split_once(" /") else {
            return Err("a route is POST, PUT, PATCH or DELETE and then a path, as in \"POST /orders/{id}\"".into());
        };
        let parse = |written: &str| {
            let is_plain = !written.contains(|c: char| "?#%".contains(c) || c.is_whitespace() || c.is_control());
            Segment::parse(written).filter(|_| is_plain).ok_or_else(|| {
                format!(
                    "the route's segment `{written}` must be plain text and {{parameters}}, with text between any two"
                )
            })
        };
        let route = Self { method: method.into(), segments: path.split('/').map(parse).collect::<Result<_, _>>()? };
        let mut names = std::collections::HashSet::new();
        if !route.parameters().all(|name| names.insert(name)) {
            return Err("each parameter of a route needs a name of its own".into());
        }
        Ok(route)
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
