//! Runs the author's own pairs of requests.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use canonhost_mapping::Direction;
use serde_json::{Value, json};

use super::Refusal;
use crate::protocol::{CanonicalRequest, InterpretError, Problem};
use crate::release::reading::unless_refused;
use crate::release::{Case, PluginError, Release};
use crate::sandbox::Meter;

const PARTS: [&str; 3] = ["headers", "path", "query"];

/// A request of a case, and what its release makes of it.
pub struct CaseRequest {
    /// Its parameters, and its body unless that is raw.
    pub document: Value,
    pub raw: Option<CaseBody>,
    pub canonical: CanonicalRequest,
}

#[derive(Clone, PartialEq)]
pub struct CaseBody {
    pub media_type: String,
    pub bytes: Vec<u8>,
}

pub struct Pair {
    name: String,
    /// Whether the first request is the parent's.
    pub crosses_step: bool,
    pub requests: [CaseRequest; 2],
    pub same: bool,
}

/// Reads both requests of each case. `parent` is absent unless a mapping leads from it.
pub fn read(parent: Option<&Release>, release: &Release, cases: &[Case]) -> Result<Vec<Pair>, Refusal> {
    let (mut pairs, mut reasons) = (Vec::new(), Vec::new());
    for (index, case) in cases.iter().enumerate() {
        let name = format!("cases.json, {}", case.name.clone().unwrap_or_else(|| format!("case {}", index + 1)));
        let sides = match (&case.old, &case.new, &case.one, &case.other) {
            (Some(_), Some(_), None, None) if parent.is_none() && release.definition.adapter.is_some() => {
                Err("the step is `incompatible`, so give `one` and `other`, which are requests of this release")
            }
            (Some(old), Some(new), None, None) => Ok([("old", old, parent.unwrap_or(release)), ("new", new, release)]),
            (None, None, Some(one), Some(other)) => Ok([("one", one, release), ("other", other, release)]),
            _ => Err("a case has either `old` and `new`, or `one` and `other`"),
        };
        let read_side = |(key, written, reader): (&str, &Value, &Release)| {
            read_request(reader, written).map_err(|error| match error {
                InterpretError::Refused(why) => {
                    format!("`{key}` is not a request of {}. {why}", reader.definition.version)
                }
                InterpretError::Failed(error) => format!("`{key}`: {error}"),
            })
        };
        match sides.map_err(str::to_owned).and_then(|[first, second]| Ok([read_side(first)?, read_side(second)?])) {
            Ok(requests) => pairs.push(Pair {
                name,
                crosses_step: parent.is_some() && case.old.is_some(),
                requests,
                same: case.same,
            }),
            Err(reason) => reasons.push(format!("{name}: {reason}")),
        }
    }
    Refusal(reasons).unless_empty().map(|()| pairs)
}

fn read_request(release: &Release, written: &Value) -> Result<CaseRequest, InterpretError<String, PluginError>> {
    let has_field =
        |name| release.schema().map(|it| it.graph().root().field("body").and_then(|it| it.field(name)).is_some());
    let is_raw_key =
        |key: &String| ["media_type", "raw", "base64"].contains(&key.as_str()) || PARTS.contains(&key.as_str());
    let is_raw = written.as_object().is_some_and(|keys| keys.keys().all(is_raw_key))
        && (written.get("raw").is_some() && !has_field("raw")?
            || written.get("base64").is_some() && !has_field("base64")?);
    let (document, raw) = match is_raw {
        true => {
            let parts = PARTS.into_iter().filter_map(|part| Some((part, written.get(part)?.clone())));
            (parts.collect(), Some(raw_body(written).map_err(InterpretError::Refused)?))
        }
        false => (release.document_of(written.clone())?, None),
    };
    let canonical =
        read_as(release, &document, raw.as_ref()).map_err(|error| error.map_refusal(|it| it.to_string()))?;
    Ok(CaseRequest { document, raw, canonical })
}

fn raw_body(written: &Value) -> Result<CaseBody, String> {
    let media_type = written["media_type"].as_str().ok_or("A raw request needs its `media_type`.")?.to_owned();
    let bytes = match (written.get("raw"), written.get("base64")) {
        (Some(Value::String(text)), None) => text.clone().into(),
        (None, Some(Value::String(text))) => {
            BASE64_STANDARD.decode(text).map_err(|error| format!("`base64`: {error}"))?
        }
        _ => return Err("A raw request has its body as a string, in either `raw` or `base64`.".into()),
    };
    Ok(CaseBody { media_type, bytes })
}

pub fn read_as(
    release: &Release,
    document: &Value,
    raw: Option<&CaseBody>,
) -> Result<CanonicalRequest, InterpretError<Problem, PluginError>> {
    let meter = &mut Meter::default();
    let read = match raw {
        Some(CaseBody { media_type, bytes }) => release.read_sent(meter, document, media_type, bytes),
        None => release.read_document(meter, document),
    };
    read.map_err(|error| error.map_refusal(Problem::from))
}

/// The requests that are `release`'s own, or else those of its parent.
pub fn requests(pairs: &[Pair], of_parent: bool) -> impl Iterator<Item = &CaseRequest> {
    let own = move |pair: &Pair| if pair.crosses_step { 1..2 } else { 0..2 };
    pairs.iter().flat_map(move |pair| &pair.requests[if of_parent { 0..own(pair).start } else { own(pair) }])
}

pub fn check(parent: Option<&Release>, release: &Release, pairs: &[Pair]) -> Result<(), Refusal> {
    let mut reasons = Vec::new();
    for Pair { name, crosses_step, requests: [first, second], same } in pairs {
        let (one, other) = (&first.canonical.text, &second.canonical.text);
        let reason = match (parent.filter(|_| *crosses_step), same) {
            (None, true) => {
                (one != other).then(|| format!("the two should be the same, but they become\n{one}\n{other}"))
            }
            (None, false) => (one == other).then(|| format!("the two should differ, but both become {one}")),
            (Some(parent), true) => {
                match release.translate(&mut Meter::default(), parent, Direction::Up, &first.canonical)?.into_result() {
                    Ok(upgraded) => (upgraded.text != *other).then(|| {
                        format!(
                            "the two should be the same, but\n`old` becomes {}\n`new` is      {other}",
                            upgraded.text
                        )
                    }),
                    Err(fault) => Some(format!("the two should be the same, but `old` has no equivalent: {fault}")),
                }
            }
            (Some(parent), false) => match replays(parent, release, Direction::Up, first, second)? {
                true => Some("the two should differ, but `old` would replay `new`".into()),
                false => replays(parent, release, Direction::Down, second, first)?
                    .then(|| "the two should differ, but `new` would replay `old`".into()),
            },
        };
        reasons.extend(reason.map(|reason| format!("{name}: {reason}")));
    }
    Refusal(reasons).unless_empty()
}

/// Whether `retry` would replay a record of `first`, which is a request of the release that lies in `direction`.
fn replays(
    parent: &Release,
    release: &Release,
    direction: Direction,
    retry: &CaseRequest,
    first: &CaseRequest,
) -> Result<bool, PluginError> {
    let translated = release.translate(&mut Meter::default(), parent, direction, &retry.canonical)?.into_result();
    // Within a major, the release that read the first request reads the retry too.
    let first_reader = if direction == Direction::Up { release } else { parent };
    let reread =
        release.definition.is_within_major().then(|| read_as(first_reader, &retry.document, retry.raw.as_ref()));
    let reread = reread.map(unless_refused).transpose()?;
    Ok(translated.into_iter().chain(reread.flatten()).any(|request| request.text == first.canonical.text))
}

impl Release {
    /// Authors write a request as its body alone, or as a whole canonical request. An object is taken for a whole
    /// request if its only keys are `body`, `headers`, `path` and `query`, and the body's schema has no such fields.
    pub fn document_of(&self, written: Value) -> Result<Value, PluginError> {
        let Some(body) = self.schema()?.graph().root().field("body") else { return Ok(written) };
        let is_part =
            |key: &String| ["body", "headers", "path", "query"].contains(&key.as_str()) && body.field(key).is_none();
        let is_whole = written.as_object().is_some_and(|keys| {
            (keys.contains_key("body") || self.definition.body_optional && !keys.is_empty()) && keys.keys().all(is_part)
        });
        Ok(if is_whole { written } else { json!({ "body": written }) })
    }
}
