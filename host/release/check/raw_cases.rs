//! The host cannot make requests in a format that only the author's canonicalizer reads, so the cases must be enough to
//! show that it reads every field.

use std::collections::BTreeSet;

use canonhost_mapping::media::{self, Format};
use canonhost_mapping::schema::{Kinds, Schema};
use canonhost_mapping::{Pointer, Segment};
use serde_json::Value;

use super::cases::{self, Pair};
use super::{Refusal, trial};
use crate::release::Release;

const MAX_NAMED_FIELDS: usize = 20;

pub const EXAMPLE: &str = r#"{ "one": { "media_type": "application/xml", "raw": "<a>1</a>" }, "other": { "media_type": "application/xml", "raw": "<a>2</a>" }, "same": false }"#;

/// The types in the cases that no stock plugin reads.
pub fn media_types(pairs: &[Pair]) -> BTreeSet<String> {
    let types = cases::requests(pairs, false).filter_map(|request| Some(&request.raw.as_ref()?.media_type));
    types.filter(|it| Format::of(it).is_none()).map(|it| media::base_type(it)).collect()
}

/// Only pairs of two requests for which `counts` holds are evidence.
pub fn check_coverage(
    release: &Release,
    pairs: &[Pair],
    counts: impl Fn(&cases::CaseBody) -> bool,
) -> Result<(), Refusal> {
    let is_evidence =
        |pair: &&Pair| !pair.crosses_step && pair.requests.iter().all(|it| it.raw.as_ref().is_some_and(&counts));
    let (same, different): (Vec<_>, Vec<_>) = pairs.iter().filter(is_evidence).partition(|pair| pair.same);
    let (graph, mut reasons) = (release.schema()?.graph(), Vec::new());
    let differs_in = |field: &Pointer| {
        let values = |request: &cases::CaseRequest| values_at(field, &request.canonical.document);
        different.iter().any(|pair| values(&pair.requests[0]) != values(&pair.requests[1]))
    };
    let is_volatile = |field: &Pointer| release.definition.volatile.values().any(|at| field.starts_with(at));
    let mut fields = trial::fields(graph);
    fields.retain(|field| can_vary(graph, field) && !is_volatile(field) && !differs_in(field));
    if !fields.is_empty() {
        let mut named: Vec<_> = fields.iter().take(MAX_NAMED_FIELDS).map(ToString::to_string).collect();
        named.extend((fields.len() > named.len()).then(|| format!("and {} more", fields.len() - named.len())));
        reasons.push(format!(
            "nothing shows that {} reads {}. For each, cases.json needs two raw requests with \"same\": false whose \
             canonical forms differ there, such as\n{EXAMPLE}",
            release.definition.canonicalizer,
            named.join(", ")
        ));
    }
    if same.iter().all(|pair| pair.requests[0].raw == pair.requests[1].raw) {
        reasons.push("cases.json needs two raw requests with \"same\": true that are spelled differently".into());
    }
    Refusal(reasons).unless_empty()
}

fn values_at(field: &Pointer, document: &Value) -> Vec<Value> {
    let mut values = Vec::new();
    _ = field.visit(&mut document.clone(), &mut |value| {
        values.push(value.clone());
        Ok(())
    });
    values
}

/// Whether this is a scalar of the body with more than one value. A recursive definition counts only at its first use.
fn can_vary(graph: &Schema, field: &Pointer) -> bool {
    let Some(place) = graph.at(field).filter(|_| field.0[0] == Segment::Key("body".into())) else { return false };
    let scalars = place.kinds().without(Kinds::OBJECT).without(Kinds::ARRAY).without(Kinds::NULL);
    let is_container = !place.names().is_empty() || scalars.each().next().is_none();
    let holders = (1..field.0.len()).filter_map(|length| graph.at(&field.prefix(length)));
    let objects = holders.filter_map(|holder| holder.nodes().find(|node| node.properties.is_some()));
    let definitions: Vec<_> = objects.map(|node| &node.location).collect();
    let is_recursion = definitions.iter().collect::<BTreeSet<_>>().len() < definitions.len();
    !is_container && !is_recursion && place.listed(scalars).is_none_or(|values| values.len() > 1)
}
