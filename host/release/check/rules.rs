//! What a definition must satisfy by itself, in its tree, and beside other operations.

use std::sync::Arc;

use canonhost_mapping::{Pointer, Segment, json};

use super::{Context, Refusal, replacement};
use crate::protocol::{Algorithm, Outcome, State};
use crate::release::api::check_key_field;
use crate::release::response::{is_custom, is_in_outcome};
use crate::release::stock_options::merging_options;
use crate::release::{Definition, Operation, PluginError, Release};

/// These say who sent a request or how, and may differ between honest retries.
const RESERVED_HEADERS: [&str; 7] = [
    "authorization",
    "canonhost-scope",
    "content-encoding",
    "content-type",
    "host",
    "idempotency-key",
    "schema-version",
];

/// The keys that are the same in every release of a major.
const MAJOR_KEYS: [&str; 5] = ["route", "headers", "key_field", "key_header", "volatile"];

/// Gives a definition the one form in which it is stored and compared.
pub fn normalize(definition: &mut Definition) -> Result<(), Refusal> {
    definition.headers = definition.headers.iter().map(|name| name.to_ascii_lowercase()).collect();
    let key_header = definition.key_header().to_ascii_lowercase();
    definition.key_header = Some(key_header).filter(|name| name != "idempotency-key");
    for (key, text) in [("schema", &mut definition.schema), ("query_schema", &mut definition.query_schema)] {
        let Some(text) = text else { continue };
        *text = json::canonical(&json::parse(text.as_bytes()).map_err(|fault| format!("{key}: {fault}"))?);
    }
    Ok(())
}

pub fn is_reserved_header(name: &str) -> bool {
    !Outcome::is_header_name(name) || RESERVED_HEADERS.iter().chain(&Outcome::UNSTORED_HEADERS).any(|it| *it == name)
}

pub fn check(
    definition: &Definition,
    parent: Option<&Release>,
    operation: &Operation,
    context: &Context<'_>,
) -> Refusal {
    let mut reasons = by_itself(definition);
    reasons
        .extend(replacement::check(definition, operation).and_then(|()| in_tree(definition, parent, operation)).err());
    reasons.extend(response(definition, parent).err());
    if let Some(parent) = parent.filter(|_| definition.is_within_major()) {
        let changed = major_key_changes(&parent.definition, definition);
        reasons.extend(changed.iter().map(|key| format!("only a major version may change `{key}`")));
        if definition.adapter_plugin().is_none() {
            reasons.push("only a major version may be `incompatible`".into());
        }
    }
    reasons.extend(check_route(definition, context.operations.values()).err());
    Refusal(reasons)
}

pub fn major_key_changes(one: &Definition, other: &Definition) -> Vec<String> {
    one.changed_keys(other).into_iter().filter(|key| MAJOR_KEYS.contains(&key.as_str())).collect()
}

pub fn check_route<'a>(
    definition: &Definition,
    operations: impl Iterator<Item = &'a Arc<Operation>>,
) -> Result<(), String> {
    let route = &definition.route;
    for other in operations {
        // Within one operation, a request on two unlike routes could change its major when the second is published.
        let is_own = *other.name == definition.operation;
        if let Some(node) =
            other.lineage.0.iter().find(|it| it.route.overlaps(route) && is_own != it.route.is_equivalent(route))
        {
            return Err(format!("`route` {route} overlaps {}, which belongs to {} for ever", node.route, other.name));
        }
    }
    Ok(())
}

fn by_itself(definition: &Definition) -> Vec<String> {
    let mut reasons = Vec::new();
    if !crate::release::is_plain_name(&definition.operation) {
        reasons.push("`operation` is 1 to 100 letters, digits, `-`, `_` or `.`, and does not start with `.`".into());
    }
    if !definition.version.build.is_empty() {
        reasons.push("`version` may not have build metadata".into());
    }
    for header in definition.headers.iter().chain(&definition.key_header) {
        if is_reserved_header(header) {
            reasons.push(format!("{header:?} cannot be a declared header"));
        }
    }
    if let Some(field) = &definition.key_field {
        reasons.extend(check_key_field(field).err().map(|reason| format!("`key_field`: {reason}")));
        if definition.key_header.is_some() {
            reasons.push("a key is in `key_header` or in `key_field`, not in both".into());
        }
    }
    if definition.body_optional && definition.schema.is_none() {
        reasons.push("`body_required = false` needs a `schema`; without one, a body is refused".into());
    }
    if let Some(text) = &definition.query_schema {
        let schema = json::parse(text.as_bytes()).unwrap_or_default();
        let rules = [
            (!definition.query.is_empty(), "`query_schema` stands in place of `query`; name every parameter there"),
            (
                schema["type"] != "object" || !schema["properties"].is_object(),
                "`query_schema` needs \"type\": \"object\", with the parameters as its `properties`",
            ),
        ];
        reasons.extend(rules.into_iter().filter(|(is_broken, _)| *is_broken).map(|(_, reason)| reason.into()));
        let query = Pointer::default().key("query");
        for (option, _) in merging_options() {
            if definition.option_pointers(option).iter().any(|at| at.starts_with(&query)) {
                reasons.push(format!(
                    "`{option}` cannot name a query parameter, which the host reads and not the canonicalizer"
                ));
            }
        }
    }
    if definition.digest != Algorithm::Sha256 && !definition.verify_only {
        reasons.push("`digest` may be set only with `verify_only = true`".into());
    }
    reasons
}

fn in_tree(definition: &Definition, parent: Option<&Release>, operation: &Operation) -> Result<(), String> {
    let (lineage, version) = (&operation.lineage, &definition.version);
    let replaced = definition.replaces.as_ref().and_then(|version| lineage.find(version));
    let is_displaced = |id| replaced.is_some_and(|replaced| lineage.descends_from(id, replaced));
    let stands = |&id: &usize| !lineage.is_replaced(id) && !is_displaced(id);
    let Some(adapter) = &definition.adapter else {
        return (0..lineage.0.len()).rfind(stands).map_or(Ok(()), |latest| {
            Err(format!(
                "every release but the first needs an [adapter], such as one with from = \"{}\"",
                lineage[latest].version
            ))
        });
    };
    let mut siblings = lineage.of_major(version.major);
    if adapter.from >= *version {
        Err(format!("[adapter] `from` must be lower than {version}"))
    } else if parent.is_none() {
        Err(format!("[adapter] `from` names {}, which is not published", adapter.from))
    } else if lineage.find(&adapter.from).is_some_and(is_displaced) {
        Err(format!("[adapter] `from` names {}, which this release replaces; name one that stands", adapter.from))
    } else if siblings.clone().any(|id| stands(&id)) && !definition.is_within_major() {
        Err(format!(
            "only the first release of a major, or one that `replaces` it, may come from another major; `from` must be {}.x",
            version.major
        ))
    } else if siblings.any(|id| lineage[id].state == State::Retired) {
        Err(format!("major {} is retired", version.major))
    } else {
        Ok(())
    }
}

fn response(definition: &Definition, parent: Option<&Release>) -> Result<(), String> {
    let Some(response) = &definition.response else { return Ok(()) };
    let inherited = parent.map_or(1, |parent| parent.response_version);
    let is_repeated = parent.is_some_and(|parent| parent.definition.response.as_ref() == Some(response));
    if response.plugin.is_none() && !response.options.is_empty() {
        Err("[response] `options` are for an adapter; name it in `plugin`".into())
    } else if is_repeated || (response.version == inherited && response.map.is_empty() && response.plugin.is_none()) {
        Ok(())
    } else if parent.is_none() || definition.is_within_major() {
        Err("only a later major version may change [response]".into())
    } else if response.version <= inherited || i32::try_from(response.version).is_err() {
        Err(format!("[response] `version` must be higher than {inherited}"))
    } else if !response.map.iter().all(is_in_outcome) {
        Err("the pointers of [response] `map` start with /body or /headers".into())
    } else if response.plugin.is_none() && response.map.iter().any(is_custom) {
        Err("a `custom` entry in [response] needs an adapter of your own; name that in its `plugin`".into())
    } else {
        Ok(())
    }
}

pub fn check_named_fields(release: &Release) -> Result<Refusal, PluginError> {
    let (schema, volatile) = (release.schema()?.graph(), &release.definition.volatile);
    let reasons = volatile.iter().filter_map(|(name, at)| {
        let reason = if at.0.len() < 2 || at.0.contains(&Segment::Each) || at.0[0] == Segment::Key("path".into()) {
            "must be one field of the body, a header or a query parameter"
        } else if schema.at(at).is_none() {
            "is not in the schema"
        } else if volatile.iter().any(|(other, outer)| other != name && at.starts_with(outer)) {
            "is already part of another volatile value"
        } else {
            return None;
        };
        Some(format!("[volatile] `{name}`: {at} {reason}"))
    });
    let is_missing = |field: &&Pointer| !field.is_parameter() && schema.at(field).is_none();
    let key_field = release.definition.key_field.iter().filter(is_missing);
    Ok(Refusal(
        reasons
            .chain(key_field.map(|field| format!("`key_field` names {field}, which the schema does not have")))
            .collect(),
    ))
}
