//! Reads a request's key. The host does this itself, so that no plugin can change a key.

use canonhost_mapping::{Pointer, Segment, media};
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::RoutedRequest;
use crate::protocol::{Code, IdempotencyKey, Problem};
use crate::release::api::KeyLocation;
use crate::release::{Listed, RawBody};
use crate::service::head::form_values;

const USUAL_HEADER: KeyLocation<'static> = KeyLocation::Header("idempotency-key");

pub enum SentKey {
    /// The request has none, and needs none.
    Absent,
    One(IdempotencyKey),
    /// `usable` are the keys that it has all the same. One of them may have a record from before another location was read.
    Refused {
        problem: Problem,
        usable: Vec<IdempotencyKey>,
    },
}

/// The names that lead from the body to a field, if it is in the body.
fn body_names(field: &Pointer) -> Option<Vec<&str>> {
    let mut names = field.0.iter().filter_map(|segment| match segment {
        Segment::Key(name) => Some(name.as_str()),
        _ => None,
    });
    (names.next() == Some("body")).then(|| names.collect())
}

fn shown(header: &str) -> &str {
    if header == "idempotency-key" { "Idempotency-Key" } else { header }
}

impl<'a> RoutedRequest<'a> {
    /// The one to recommend comes first.
    fn key_locations(&self) -> Vec<KeyLocation<'a>> {
        let api = self.catalog.api_settings();
        let of_api = api.map_or(USUAL_HEADER, |api| api.key_location());
        let of = |listed: &'a Listed| listed.release.definition.key_location().unwrap_or(of_api.clone());
        let mut locations = vec![self.leading_release().map_or(of_api.clone(), of)];
        let Some(api) = api else { return locations };
        // The request may have been another operation's before its own route was published.
        let on_path = self.catalog.router.on_path(self.head.path());
        let on_route = on_path.into_iter().map(|(_, served)| &served.operation).flat_map(|operation| {
            operation.lineage.on_route(self.head.method, self.head.path()).map(|id| of(&operation.releases[id]))
        });
        // A gateway read the API's own location before the route had any release.
        for location in on_route.chain(api.service.as_ref().map(|_| of_api.clone())) {
            if !locations.contains(&location) {
                locations.push(location);
            }
        }
        locations
    }

    fn requires_key(&self) -> bool {
        let own = self.leading_release().and_then(|listed| listed.settings.key_required);
        own.unwrap_or_else(|| self.catalog.api_settings().is_none_or(|api| api.requires_key()))
    }

    /// Whether the head alone shows that the request has no key, and needs none.
    pub fn is_plainly_keyless(&self) -> bool {
        let is_unused = |location: &KeyLocation<'_>| match location {
            KeyLocation::Header(name) => self.head.all(name).next().is_none(),
            KeyLocation::Field(field) => body_names(field).is_none() && self.in_query(field).is_empty(),
        };
        !self.requires_key() && self.key_locations().iter().all(is_unused)
    }

    pub fn may_have_key_in_body(&self) -> bool {
        self.key_locations()
            .iter()
            .any(|location| matches!(location, KeyLocation::Field(field) if body_names(field).is_some()))
    }

    pub fn read_key(&self, body: &RawBody) -> SentKey {
        let (locations, mut usable, mut problem) = (self.key_locations(), Vec::new(), None);
        for location in &locations {
            match self.read_key_at(location, body) {
                Ok(key) => usable.extend(key.filter(|key| !usable.contains(key))),
                Err(refusal) => _ = problem.get_or_insert(refusal),
            }
        }
        // The release may keep its key in a place that this host does not know of.
        let unreadable =
            self.leading_release().and_then(|listed| listed.load_error.as_ref().filter(|it| it.is_unreadable()));
        let problem = match (problem, usable.len(), unreadable) {
            (None, 1, _) => return SentKey::One(usable.remove(0)),
            (.., Some(error)) => Problem::unavailable(error),
            (Some(problem), ..) => problem,
            (None, 0, _) if !self.requires_key() => return SentKey::Absent,
            (None, 0, _) => self.key_missing(),
            (None, ..) => Problem::new(Code::KeyInvalid, "This request has two different keys. Send one."),
        };
        SentKey::Refused { problem, usable }
    }

    pub fn key_missing(&self) -> Problem {
        let place = match &self.key_locations()[0] {
            KeyLocation::Header(name) => format!("{} header", shown(name)),
            KeyLocation::Field(field) => format!("key at {field}"),
        };
        Problem::new(Code::KeyMissing, format!("Send a unique {place}, and the same one on every retry."))
    }

    fn read_key_at(&self, location: &KeyLocation<'_>, body: &RawBody) -> Result<Option<IdempotencyKey>, Problem> {
        let field = match location {
            KeyLocation::Header(name) => return IdempotencyKey::from_header(shown(name), self.head.all(name)),
            KeyLocation::Field(field) => field,
        };
        let invalid = |reason: &str| {
            Problem::new(Code::KeyInvalid, format!("Correct the key at {field}: {reason}.")).at(field.to_string())
        };
        let values = match body_names(field) {
            Some(names) => self.in_body(body, &names).map_err(|problem| problem.at(field.to_string()))?,
            None => self.in_query(field),
        };
        match values.as_slice() {
            [] => Ok(None),
            [first, rest @ ..] if rest.iter().all(|other| other == first) => {
                IdempotencyKey::from_client(first).map(Some).map_err(|reason| invalid(&reason))
            }
            _ => Err(invalid("it is repeated, with different values")),
        }
    }

    fn in_query(&self, field: &Pointer) -> Vec<String> {
        field.field().map(|(_, name)| self.head.query_values(name)).unwrap_or_default()
    }

    fn in_body(&self, body: &RawBody, names: &[&str]) -> Result<Vec<String>, Problem> {
        let bytes = match body {
            RawBody::Whole(bytes) if bytes.is_empty() => return Ok(Vec::new()),
            RawBody::Whole(bytes) => bytes,
            RawBody::Refused { problem, .. } => return Err(problem.clone()),
        };
        if self.head.content_encoding().is_some() {
            return Err(Problem::new(
                Code::MediaTypeUnsupported,
                "The key is in the body, so send that without a Content-Encoding.",
            ));
        }
        // Services read JSON under many media types, so the bytes decide.
        let json = serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes));
        let media_type = self.head.joined("content-type").unwrap_or_default();
        match json.and_then(|json| json_values(json, names)) {
            Ok(values) => Ok(values),
            Err(_) if media::is_form(&media_type) => {
                let nested: String = names[1..].iter().map(|name| format!("[{name}]")).collect();
                Ok(form_values(bytes, &format!("{}{nested}", names[0])))
            }
            Err(error) if media::is_json(&media_type) => Err(Problem::new(
                Code::RequestInvalid,
                format!("The key is in the body, so correct its JSON: {error}."),
            )),
            Err(_) => Err(Problem::new(
                Code::MediaTypeUnsupported,
                "The key is in the body, so send that as JSON or as a URL-encoded form.",
            )),
        }
    }
}

/// The text of every value that the names lead to. A `null` is none, and what cannot be a key gives an empty text.
fn json_values(json: &RawValue, names: &[&str]) -> serde_json::Result<Vec<String>> {
    let text = json.get();
    Ok(match (names, text.as_bytes().first()) {
        ([name, inner @ ..], Some(b'{')) => {
            let Members(members) = serde_json::from_str(text)?;
            let named = members.into_iter().filter(|(found, _)| found == name);
            named.map(|(_, value)| json_values(value, inner)).collect::<Result<Vec<_>, _>>()?.concat()
        }
        ([_, ..], _) | ([], Some(b'n')) => Vec::new(),
        ([], Some(b'"')) => vec![serde_json::from_str(text)?],
        ([], Some(b'-' | b'0'..=b'9')) => vec![text.to_owned()],
        ([], _) => vec![String::new()],
    })
}

/// An object's members with every repeat, since services differ in which of those they take.
struct Members<'a>(Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}
