//! The tree of one operation's releases.

use canonhost_mapping::{Direction, Entry, Pointer, Segment, Transform};
use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Algorithm, Code, Problem, Route};

/// `2`, `v2` and `2.1.0` all name major 2.
pub fn parse_major(named: &str) -> Option<u64> {
    let named = named.strip_prefix(['v', 'V']).unwrap_or(named);
    let full = [named.to_owned(), format!("{named}.0"), format!("{named}.0.0")];
    full.iter().find_map(|text| Version::parse(text).ok()).map(|version| version.major)
}

/// A release's position in its [`Lineage`]. A higher version has a higher id.
pub type ReleaseId = usize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// Understands retries, and awaits its first activation.
    Published,
    Active,
    Deactivated,
    Retired,
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            Self::Published => "published",
            Self::Active => "active",
            Self::Deactivated => "deactivated",
            Self::Retired => "retired",
        }
    }
}

/// What becomes of an older client's new key at a step.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum NewKeys {
    Upgrade,
    UpgradeOrKeep,
    Keep,
}

#[derive(Debug, Clone)]
pub struct Node {
    pub version: Version,
    pub state: State,
    /// Orders first activations.
    pub first_activated: Option<i64>,
    pub route: Route,
    pub verify_only: bool,
    pub algorithm: Algorithm,
    pub link: Option<Link>,
    /// The step from the parent's representation of outcomes.
    pub response_map: Vec<Entry>,
    /// Whether a plugin takes part in that step.
    pub has_response_adapter: bool,
    /// Whether the release says how its outcomes relate to its parent's, if only that they are alike.
    pub declares_response: bool,
    /// False if this host cannot read the stored release, so that its response map may be another.
    pub is_readable: bool,
    /// Set if a later release has taken the place of this one, or of one that it comes from.
    pub replacement: Option<Replacement>,
}

#[derive(Debug, Clone)]
pub struct Replacement {
    pub by: Version,
    /// Whether a release that stands reads requests as the replaced one did, so that the fault was not in its reading.
    pub upholds_reading: bool,
}

/// How a release relates to the one that it comes from.
#[derive(Debug, Clone)]
pub struct Link {
    pub parent: ReleaseId,
    /// Absent where the step is `incompatible`.
    pub map: Option<std::sync::Arc<[Entry]>>,
    pub new_keys: NewKeys,
}

/// One edge of the tree, in one direction. The adapter is always the child's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Step {
    pub child: ReleaseId,
    pub parent: ReleaseId,
    pub direction: Direction,
}

impl Step {
    pub fn source(self) -> ReleaseId {
        if self.direction == Direction::Up { self.parent } else { self.child }
    }

    pub fn target(self) -> ReleaseId {
        if self.direction == Direction::Up { self.child } else { self.parent }
    }
}

/// In ascending order of version.
#[derive(Debug, Clone, Default)]
pub struct Lineage(pub Vec<Node>);

impl std::ops::Index<ReleaseId> for Lineage {
    type Output = Node;

    fn index(&self, id: ReleaseId) -> &Node {
        &self.0[id]
    }
}

impl Lineage {
    pub fn find(&self, version: &Version) -> Option<ReleaseId> {
        self.0.binary_search_by(|node| node.version.cmp(version)).ok()
    }

    /// Highest first.
    pub fn of_major(&self, major: u64) -> impl Iterator<Item = ReleaseId> + Clone {
        (0..self.0.len()).rev().filter(move |&id| self[id].version.major == major)
    }

    /// Those of a major that have not been replaced, highest first.
    pub fn standing(&self, major: u64) -> impl Iterator<Item = ReleaseId> + Clone {
        self.of_major(major).filter(|&id| !self.is_replaced(id))
    }

    pub fn is_replaced(&self, id: ReleaseId) -> bool {
        self[id].replacement.is_some()
    }

    /// The release of `client`'s major in whose representation an outcome of `stored_by` is shown. One that `stored_by`
    /// comes from is the best, since its client got the first answer that way, whatever has been replaced since.
    pub fn counterpart(&self, stored_by: ReleaseId, client: ReleaseId) -> Option<ReleaseId> {
        let major = self[client].version.major;
        let is_related = |&id: &ReleaseId| self.ancestry(id).last() == self.ancestry(stored_by).last();
        let ancestor = self.ancestry(stored_by).find(|&id| self[id].version.major == major);
        ancestor.or_else(|| self.standing(major).last().filter(is_related))
    }

    /// The release that reads a major's new keys.
    pub fn reader(&self, major: u64) -> Option<ReleaseId> {
        self.of_major(major).find(|&id| self[id].state == State::Active)
    }

    pub fn highest_active_descendant(&self, ancestor: ReleaseId) -> ReleaseId {
        let fits = |&id: &ReleaseId| self[id].state == State::Active && self.descends_from(id, ancestor);
        (ancestor..self.0.len()).rev().find(fits).unwrap_or(ancestor)
    }

    /// A release counts as its own descendant.
    pub fn descends_from(&self, id: ReleaseId, ancestor: ReleaseId) -> bool {
        self.ancestry(id).any(|id| id == ancestor)
    }

    fn ancestry(&self, id: ReleaseId) -> impl Iterator<Item = ReleaseId> {
        std::iter::successors(Some(id), |&id| self[id].link.as_ref().map(|link| link.parent))
    }

    /// The one path between two releases: down to their common ancestor, and then up. A release that replaced the first
    /// has no ancestor, and the step that stands for one has no map.
    pub fn path(&self, mut from: ReleaseId, mut to: ReleaseId) -> Vec<Step> {
        let (mut down, mut up) = (Vec::new(), Vec::new());
        while from != to {
            // A parent is lower than its child, so the higher of the two cannot be the common ancestor.
            let (child, steps, direction) =
                if from > to { (&mut from, &mut down, Direction::Down) } else { (&mut to, &mut up, Direction::Up) };
            let parent = self[*child].link.as_ref().map_or(0, |link| link.parent);
            steps.push(Step { child: *child, parent, direction });
            *child = parent;
        }
        down.extend(up.into_iter().rev());
        down
    }

    /// Where a client of `ancestor` put the value that lies at `pointer` in the request of `descendant`.
    pub fn pointer_in(&self, ancestor: ReleaseId, descendant: ReleaseId, pointer: &str) -> String {
        let Ok(Pointer(mut keys)) = pointer.parse() else { return pointer.to_owned() };
        let steps = self.path(descendant, ancestor);
        for entry in steps.iter().flat_map(|step| self.map(step).unwrap_or_default().iter().rev()) {
            let lies_in = |at: &Pointer| {
                at.0.len() <= keys.len() && at.0.iter().zip(&keys).all(|(at, key)| *at == Segment::Each || at == key)
            };
            match Transform::new(entry, Direction::Down) {
                Transform::Move { from, to, .. } if lies_in(&from) => {
                    let holder = from.split_at_holder().0.0.len();
                    keys.splice(holder..from.0.len(), to.0[holder..].iter().cloned());
                }
                Transform::Unwrap(at) if lies_in(&at.child(Segment::Each)) => _ = keys.remove(at.0.len()),
                _ => {}
            }
        }
        Pointer(keys).to_string()
    }

    /// Whether requests can be compared along a path.
    pub fn is_compatible(&self, path: &[Step]) -> bool {
        let mapped = path.iter().all(|step| self.map(step).is_some());
        let (down, up) = path.split_at(path.partition_point(|step| step.direction == Direction::Down));
        if !mapped || down.is_empty() || up.is_empty() {
            return mapped;
        }
        let (one, other) = (self.legacy_defaults(down.iter().rev()), self.legacy_defaults(up.iter()));
        !one.iter().any(|(at, value)| other.iter().any(|(other_at, other)| at == other_at && value != other))
    }

    fn map(&self, step: &Step) -> Option<&[Entry]> {
        self[step.child].link.as_ref()?.map.as_deref()
    }

    /// The legacy defaults along one branch, from the fork outwards. Each is given under its pointer as written,
    /// and as the fork would name it, since a branch may have moved its parent first.
    fn legacy_defaults<'a>(&self, branch: impl Iterator<Item = &'a Step>) -> Vec<(Pointer, &Value)> {
        let entries: Vec<_> = branch.flat_map(|step| self.map(step).unwrap_or_default()).collect();
        let mut defaults = Vec::new();
        for (index, entry) in entries.iter().enumerate() {
            if let Entry::Added { at, legacy_default: Some(value) }
            | Entry::Removed { at, legacy_default: Some(value) } = entry
            {
                let undo = |pointer, earlier: &&Entry| Transform::new(earlier, Direction::Down).follow(pointer);
                defaults.extend([(at.clone(), value), (entries[..index].iter().rev().fold(at.clone(), undo), value)]);
            }
        }
        defaults
    }

    /// Lowest first.
    pub fn on_route(&self, method: &str, path: &str) -> impl Iterator<Item = ReleaseId> + Clone {
        (0..self.0.len()).filter(move |&id| self[id].route.method() == method && self[id].route.matches_path(path))
    }

    /// A release of the major that a request means. All releases of a major agree on its route and headers.
    pub fn resolve_major(&self, method: &str, path: &str, named: Option<u64>) -> Result<ReleaseId, Problem> {
        let on_route = self.on_route(method, path);
        let chosen = match named {
            Some(major) => on_route.clone().find(|&id| self[id].version.major == major),
            None => on_route.clone().min_by_key(|&id| self[id].first_activated.unwrap_or(i64::MAX)),
        };
        chosen.map(|id| self.standing(self[id].version.major).last().unwrap_or(id)).ok_or_else(|| {
            let mut majors: Vec<_> = on_route.map(|id| self[id].version.major.to_string()).collect();
            majors.dedup();
            let detail = format!("Name a version that this route has: {}.", majors.join(", "));
            Problem::new(Code::VersionUnknown, detail)
        })
    }
}
