//! What the documented rules say of a request at the gateway, in terms of intents. It uses none of the product's code.

use serde_json::Value;

use super::super::dialect::{self, Dialect};

/// The headers that clients send, in the order in which `api.toml` comes to list them.
pub const HEADERS: [&str; 3] = ["x-account", "x-region", "x-warehouse"];

/// One state in the history of a route. The service has it whether or not a release describes it.
#[derive(Debug, Clone)]
pub struct Version {
    pub major: usize,
    pub minor: usize,
    pub dialect: Dialect,
    pub facts_so_far: usize,
    pub entries: Vec<String>,
    /// Whether its release states that its responses are like those of the version before.
    pub has_like_responses: bool,
    pub is_active: bool,
}

impl Version {
    pub fn name(&self) -> String {
        format!("{}.{}.0", self.major, self.minor)
    }

    pub fn has_defaults(&self) -> bool {
        self.dialect.0.values().any(|field| field.default.is_some())
    }
}

#[derive(Debug, Clone)]
pub struct Route {
    /// Each comes from the one before it.
    pub versions: Vec<Version>,
    /// How many of the versions have a release.
    pub described: usize,
}

impl Route {
    /// How the service reads requests that name this label.
    pub fn dialect(&self, label: usize) -> &Dialect {
        &self.versions.iter().rfind(|version| version.major <= label).unwrap().dialect
    }

    fn releases(&self) -> &[Version] {
        &self.versions[..self.described]
    }

    fn major_serving(&self, label: usize) -> Option<usize> {
        self.releases().iter().map(|release| release.major).rfind(|&major| major <= label)
    }

    fn reader(&self, attempt: &Attempt, may_read: impl Fn(&Version) -> bool) -> Option<usize> {
        let major = self.major_serving(attempt.label).filter(|_| attempt.path != PathSpelling::TrailingSlash)?;
        let reads = |release: &Version| release.dialect.read(&attempt.body).is_some();
        self.releases().iter().rposition(|release| release.major == major && may_read(release) && reads(release))
    }
}

/// What a client means.
#[derive(Debug, Clone, PartialEq)]
pub struct Intent {
    pub route: usize,
    /// The path's parameter.
    pub target: char,
    pub facts: dialect::Intent,
    /// Whether the body has a field that the service knows and no release does.
    pub has_note: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PathSpelling {
    Usual,
    Escaped,
    TrailingSlash,
}

/// An intent, as one request spells it.
#[derive(Debug, Clone, PartialEq)]
pub struct Attempt {
    pub intent: Intent,
    /// A value for each of [`HEADERS`]. One belongs to the intent only if it was listed at the first attempt.
    pub headers: [u8; HEADERS.len()],
    /// Counted from 1, like the majors.
    pub label: usize,
    /// Only the first label, which is the default, can go unnamed.
    pub names_label: bool,
    pub path: PathSpelling,
    pub body: Value,
    pub text: String,
}

/// How the gateway understood a first attempt.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Reading {
    /// An index into the route's versions, or `None` for a plain fingerprint.
    pub reader: Option<usize>,
    /// The major that its label stood for, if the route was described.
    pub major: Option<usize>,
    pub listed_headers: usize,
}

/// How a retry relates to the first attempt.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Relation {
    Identical,
    SameIntent,
    AnotherIntent,
}

pub type Allowed = &'static [&'static str];

#[derive(Debug, Clone)]
pub struct Api {
    pub routes: Vec<Route>,
    pub labels: usize,
    pub listed_headers: usize,
}

impl Api {
    pub fn reading(&self, first: &Attempt) -> Reading {
        let route = &self.routes[first.intent.route];
        let reader = route.reader(first, |release| release.is_active);
        Reading { reader, major: route.major_serving(first.label), listed_headers: self.listed_headers }
    }

    /// The verdicts that the rules allow for a retry of a settled key. There are several only where the rules leave a
    /// choice, and then none of them is unsafe.
    pub fn retry(&self, first: &Attempt, reading: Reading, retry: &Attempt) -> (Relation, Allowed) {
        if first == retry {
            return (Relation::Identical, &["replayed"]);
        }
        let route = &self.routes[retry.intent.route];
        let readers = (reading.reader, route.reader(retry, |_| true));
        let same_label = first.label == retry.label;
        let same_head = same_label && first.names_label == retry.names_label && first.path == retry.path;
        // A record keeps only a hash of its path. So at another path, a label that has gained a major since cannot be
        // told from a major with a route of its own.
        let has_gained_major = reading.major.is_some_and(|major| Some(major) != route.major_serving(first.label));
        let is_elsewhere = first.intent.target != retry.intent.target || first.path != retry.path;
        let may_be_other_major = has_gained_major && is_elsewhere && first.intent.route == retry.intent.route;
        let listed = ..reading.listed_headers;
        // Until a release declares a default, leaving a field out and sending its default are two requests.
        let differs_undeclared = readers == (None, None) && same_label && first.body != retry.body;
        if first.intent != retry.intent || first.headers[listed] != retry.headers[listed] || differs_undeclared {
            let first_route = &self.routes[first.intent.route];
            let has_defaults = [first_route, route].iter().any(|it| it.releases().iter().any(Version::has_defaults));
            let is_proven = match readers {
                (Some(_), Some(_)) => true,
                _ if may_be_other_major => false,
                (None, None) => same_head || first.intent.route != retry.intent.route,
                _ => same_head && !has_defaults,
            };
            let allowed: Allowed = if is_proven { &["key-reused"] } else { &["key-reused", "needs-reconciliation"] };
            return (Relation::AnotherIntent, allowed);
        }
        let allowed: Allowed = match readers {
            _ if same_head && first.body == retry.body => &["replayed"],
            (Some(_), Some(_)) if same_label && !may_be_other_major => &["replayed"],
            (Some(one), Some(other)) => across_labels(route, one, other, first.label),
            _ if same_label && first.body == retry.body => &["replayed", "needs-reconciliation"],
            _ => &["needs-reconciliation"],
        };
        (Relation::SameIntent, allowed)
    }
}

fn across_labels(route: &Route, first_reader: usize, reader: usize, first_label: usize) -> Allowed {
    if route.major_serving(first_label) != Some(route.versions[first_reader].major) {
        // The label gained its own major after the first attempt, so either major may count as the outcome's.
        return &["replayed", "representation-unavailable"];
    }
    let steps = &route.versions[first_reader.min(reader) + 1..=first_reader.max(reader)];
    if steps.iter().all(|step| step.has_like_responses) { &["replayed"] } else { &["representation-unavailable"] }
}
