//! Pairs the routes of an OpenAPI file with the operations that a project has, and names the others.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::openapi::Endpoint;
use crate::protocol::Route;
use crate::release::project::Project;
use crate::release::{Definition, Draft};

/// Leaves room for a number that makes it unique.
const MAX_NAME_BYTES: usize = 94;

pub struct Match<'a> {
    pub operation: String,
    pub route: Route,
    /// The release that a new one would come from.
    pub latest: Option<&'a Draft>,
}

/// A match for each endpoint, and the highest release of each operation that the file does not have.
pub fn pair<'a>(project: &'a Project, endpoints: &[Endpoint<'_>]) -> (Vec<Match<'a>>, Vec<&'a Definition>) {
    // Each operation's releases are in ascending order, so the highest is the one that stays in a map.
    let by_route: HashMap<_, _> = project.standing().map(|draft| (draft.definition.route.shape(), draft)).collect();
    let mut unlisted: BTreeMap<_, _> = project.standing().map(|it| (it.definition.operation.as_str(), it)).collect();
    // Some file systems ignore case.
    let mut taken: HashSet<_> = unlisted.keys().map(|name| name.to_lowercase()).collect();
    let on_route = |endpoint: &Endpoint<'_>| by_route.get(&endpoint.route.shape()).copied();
    endpoints.iter().filter_map(on_route).for_each(|draft| _ = unlisted.remove(draft.definition.operation.as_str()));

    let pair = |endpoint: &Endpoint<'_>| {
        let name = name_of(endpoint);
        let (latest, route) = match on_route(endpoint) {
            // Its parameters keep their names, which records depend on and clients never see.
            Some(latest) => (Some(latest), latest.definition.route.clone()),
            None => (unlisted.remove(name.as_str()), endpoint.route.clone()),
        };
        let unique = || {
            let numbered = (2..).map(|number| format!("{name}-{number}"));
            [name.clone()]
                .into_iter()
                .chain(numbered)
                .find(|name| taken.insert(name.to_lowercase()))
                .unwrap_or_default()
        };
        Match { operation: latest.map_or_else(unique, |latest| latest.definition.operation.clone()), route, latest }
    };
    let matches = endpoints.iter().map(pair).collect();
    (matches, unlisted.into_values().map(|draft| &draft.definition).collect())
}

fn name_of(endpoint: &Endpoint<'_>) -> String {
    let plain = |text: &str| {
        let words =
            text.split(|it: char| !it.is_ascii_alphanumeric() && !"-_.".contains(it)).filter(|it| !it.is_empty());
        let name = words.collect::<Vec<_>>().join("-");
        name[..name.len().min(MAX_NAME_BYTES)].trim_matches(['.', '-']).to_owned()
    };
    let by_route = || plain(&endpoint.bare_route.to_string().to_lowercase());
    endpoint.operation_id().map(plain).filter(|name| !name.is_empty()).unwrap_or_else(by_route)
}
