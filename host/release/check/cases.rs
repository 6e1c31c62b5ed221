//! Runs the author's own pairs of requests.

use canonhost_mapping::Direction;
use serde_json::{Value, json};

use super::Refusal;
use crate::protocol::{CanonicalRequest, InterpretError, Problem};
use crate::release::{Case, PluginError, Release};
use crate::sandbox::Meter;

pub fn check(parent: &Release, release: &Release, cases: &[Case]) -> Result<Refusal, PluginError> {
    let mut reasons = Vec::new();
    for (index, case) in cases.iter().enumerate() {
        let name = case.name.clone().unwrap_or_else(|| format!("case {}", index + 1));
        let reason = match (read(parent, &case.old), read(release, &case.new)) {
            (Err(InterpretError::Failed(error)), _) | (_, Err(InterpretError::Failed(error))) => return Err(error),
            (Err(InterpretError::Refused(problem)), _) => {
                format!("`old` is not a request of {}. {problem}", parent.definition.version)
            }
            (_, Err(InterpretError::Refused(problem))) => format!("`new` is not a request of this release. {problem}"),
            (Ok(old), Ok(new)) => {
                match release.translate(&mut Meter::default(), parent, Direction::Up, &old)?.into_result() {
                    Ok(upgraded) if (upgraded.text == new.text) == case.same => continue,
                    Ok(_) if !case.same => "the two should differ, but one would replay the other".into(),
                    Ok(upgraded) => format!(
                        "the two should be the same, but\n`old` becomes {}\n`new` is      {}",
                        upgraded.text, new.text
                    ),
                    Err(_) if !case.same => continue,
                    Err(fault) => format!("the two should be the same, but `old` has no equivalent: {fault}"),
                }
            }
        };
        reasons.push(format!("cases.json, {name}: {reason}"));
    }
    Ok(Refusal(reasons))
}

fn read(release: &Release, written: &Value) -> Result<CanonicalRequest, InterpretError<Problem, PluginError>> {
    let document = release.document_of(written.clone())?;
    release.read_document(&mut Meter::default(), &document).map_err(|error| error.map_refusal(Problem::from))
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
