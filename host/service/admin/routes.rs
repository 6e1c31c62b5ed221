//! What applying releases does to the routes that are live already.

use std::collections::{BTreeMap, HashSet};

use super::Administration;
use super::api_file::AppliedApi;
use crate::protocol::{KeySpace, Problem, Route, State};
use crate::release::{Definition, Draft};
use crate::service::candidate::{Candidate, refusal};
use crate::service::catalog::Snapshot;
use crate::store::CatalogChange;

/// Each operation that would lose requests to a new route, with a release that takes them and the route that they leave.
fn losers<'a>(catalog: &'a Snapshot, drafts: &'a [Draft]) -> BTreeMap<&'a str, (&'a Definition, &'a Route)> {
    let mut losers = BTreeMap::new();
    for new in drafts.iter().map(|draft| &draft.definition) {
        let own = catalog.operations.get(new.operation.as_str());
        if own.is_some_and(|own| own.operation.lineage.0.iter().any(|node| node.route.is_equivalent(&new.route))) {
            continue;
        }
        for other in catalog.operations.values().map(|served| &served.operation) {
            let lost = other.lineage.0.iter().find(|node| new.route.takes_requests_from(&node.route));
            losers.extend(lost.map(|node| (&*other.name, (new, &node.route))));
        }
    }
    losers
}

/// A route gets its requests from the moment that it is published. If its release were left inactive, requests that
/// another operation serves today would be served by none.
pub(super) fn refuse_takeover_without_activation(catalog: &Snapshot, drafts: &[Draft]) -> Result<(), Problem> {
    losers(catalog, drafts).into_iter().next().map_or(Ok(()), |(operation, (new, route))| {
        let reason = format!(
            "`route` {} would take requests from {route} of {operation} before this release is active; use `apply`, which \
             activates it too",
            new.route
        );
        Err(refusal(new, reason))
    })
}

/// Where each operation has keys of its own, a retry that reached another operation would find its key new. So a new
/// route may take requests only from an operation without records.
pub(super) async fn protect_records(
    admin: &Administration,
    catalog: &Snapshot,
    drafts: &[Draft],
    change: &mut CatalogChange,
    api: AppliedApi,
) -> Result<(), Problem> {
    if catalog.key_space() != KeySpace::Operation {
        return Ok(());
    }
    let losers = losers(catalog, drafts);
    for (operation, (new, route)) in &losers {
        if admin.store.has_records(Some(operation)).await? {
            return Err(refusal(
                new,
                format!(
                    "`route` {} would take requests from {route}, and {operation} has records whose retries could then \
                     execute twice; give it another path, or retire {operation} and wait until its records have expired",
                    new.route
                ),
            ));
        }
        change.require_no_records(Some(operation));
    }
    // A ticket that is out would become such a record. Every ticket ends when api.toml is stored.
    if !losers.is_empty() && api == AppliedApi::Unchanged {
        change.set_api_settings(&serde_json::json!(catalog.api_settings()).to_string());
    }
    Ok(())
}

/// A warning for each release that still takes new keys although the project no longer has its folder.
pub(super) fn missing_from_project(candidate: &Candidate, drafts: &[Draft]) -> Vec<String> {
    let present: HashSet<_> =
        drafts.iter().map(|draft| (&*draft.definition.operation, &draft.definition.version)).collect();
    let mut warnings = Vec::new();
    for (name, operation) in &candidate.operations {
        let lineage = &operation.lineage;
        let is_present = |id: usize| present.contains(&(&**name, &lineage[id].version));
        for (id, node) in
            lineage.0.iter().enumerate().filter(|(id, node)| node.state == State::Active && !is_present(*id))
        {
            let (version, major) = (&node.version, node.version.major);
            let cure = match lineage.of_major(major).any(is_present) {
                _ if lineage.reader(major) != Some(id) => continue,
                true => format!("canonhost release deactivate {name} {version}"),
                false => format!("canonhost release retire {name} {major}"),
            };
            warnings.push(format!(
                "{name} {version} is not in the project, but {} still runs it; to stop that: {cure}",
                node.route
            ));
        }
    }
    warnings
}
