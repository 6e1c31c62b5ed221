//! What the documented rules say of a request, in terms of intents. It uses none of the product's code.

use serde_json::Value;

use super::dialect::{Dialect, Fact, Intent};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum State {
    Published,
    Active,
    Deactivated,
    Retired,
}

/// How a release relates to its parent.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Link {
    Minor,
    Upgrade,
    UpgradeOrKeep,
    Keep,
    Incompatible,
}

#[derive(Debug, Clone)]
pub struct Release {
    pub major: u64,
    pub minor: u64,
    pub parent: Option<usize>,
    pub link: Link,
    pub state: State,
    pub dialect: Dialect,
    pub facts_so_far: usize,
    pub entries: Vec<String>,
}

impl Release {
    pub fn version(&self) -> String {
        format!("{}.{}.0", self.major, self.minor)
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct RawRequest {
    pub major: u64,
    pub text: String,
}

impl RawRequest {
    fn body(&self) -> Value {
        serde_json::from_str(&self.text).unwrap()
    }
}

#[derive(Debug, Clone)]
pub struct Record {
    pub first: RawRequest,
    pub intent: Intent,
    pub reader: usize,
    pub release: usize,
}

/// The verdicts that the rules allow. There are two only where the rules leave the choice of a refusal open.
pub type Allowed = &'static [&'static str];

/// In order of publication.
#[derive(Default)]
pub struct Tree(pub Vec<Release>);

impl Tree {
    fn highest(&self, fits: impl Fn(usize, &Release) -> bool) -> Option<usize> {
        (0..self.0.len()).filter(|&id| fits(id, &self.0[id])).max_by_key(|&id| (self.0[id].major, self.0[id].minor))
    }

    pub fn latest_of(&self, major: u64) -> Option<usize> {
        self.highest(|_, release| release.major == major)
    }

    fn reader(&self, major: u64) -> Option<usize> {
        self.highest(|_, release| release.major == major && release.state == State::Active)
    }

    fn ancestry(&self, id: usize) -> Vec<usize> {
        std::iter::successors(Some(id), |&id| self.0[id].parent).collect()
    }

    /// The releases that lead to `id` and not to `other`, from `id` backwards.
    fn branch(&self, id: usize, other: usize) -> Vec<usize> {
        let shared = self.ancestry(other);
        self.ancestry(id).into_iter().filter(|id| !shared.contains(id)).collect()
    }

    /// Whether the branches to the two releases give one name different legacy defaults.
    pub fn defaults_clash(&self, one: usize, other: usize) -> bool {
        let brought_in = |branch: Vec<usize>| -> Vec<&Fact> {
            let facts = |id: usize| self.0[id].dialect.0.keys().filter(move |fact| fact.origin == id);
            branch.into_iter().flat_map(facts).filter(|fact| fact.implied.is_some()).collect()
        };
        let (ones, others) = (brought_in(self.branch(one, other)), brought_in(self.branch(other, one)));
        ones.iter().any(|one| others.iter().any(|it| it.first_name == one.first_name && it.implied != one.implied))
    }

    /// The record that a new key makes, or its refusal.
    pub fn new_key(&self, raw: &RawRequest) -> Result<Record, Allowed> {
        let read = self.reader(raw.major).and_then(|id| Some((id, self.0[id].dialect.read(&raw.body())?)));
        let (reader, intent) = read.ok_or_else(|| self.refusal(raw))?;
        let descends = |id, release: &Release| release.state == State::Active && self.ancestry(id).contains(&reader);
        let mut release = reader;
        for id in self.branch(self.highest(descends).unwrap(), reader).into_iter().rev() {
            let next = &self.0[id];
            match (next.link, next.dialect.can_say(&intent)) {
                (Link::Upgrade, false) => return Err(&["request-invalid"]),
                (Link::Keep | Link::Incompatible, _) | (_, false) => break,
                _ if next.state == State::Active => release = id,
                _ => {}
            }
        }
        Ok(Record { first: raw.clone(), intent, reader, release })
    }

    fn refusal(&self, raw: &RawRequest) -> Allowed {
        let in_state =
            |state| self.0.iter().filter(move |release| release.major == raw.major && release.state == state);
        if in_state(State::Retired).next().is_some() {
            &["version-retired"]
        } else if in_state(State::Published).any(|release| release.dialect.read(&raw.body()).is_some()) {
            &["release-not-active"]
        } else if in_state(State::Active).next().is_some() {
            &["request-invalid"]
        } else {
            &["request-invalid", "release-not-active"]
        }
    }

    pub fn known_key(&self, record: &Record, raw: &RawRequest) -> Allowed {
        if *raw == record.first {
            return &["replayed"];
        }
        let remembered = (record.first.major == raw.major).then_some(record.reader);
        let mut readers = [remembered, self.reader(raw.major), self.latest_of(raw.major)].into_iter().flatten();
        let Some((reader, intent)) = readers.find_map(|id| Some((id, self.0[id].dialect.read(&raw.body())?))) else {
            return &["request-invalid", "needs-reconciliation"];
        };
        let steps = [self.branch(reader, record.release), self.branch(record.release, reader)].concat();
        let can_cross =
            |&id: &usize| [id, self.0[id].parent.unwrap()].iter().all(|&id| self.0[id].dialect.can_say(&intent));
        if steps.iter().any(|&id| self.0[id].link == Link::Incompatible) || self.defaults_clash(reader, record.release)
        {
            &["needs-reconciliation"]
        } else if intent == record.intent && steps.iter().all(can_cross) {
            &["replayed"]
        } else {
            &["key-reused"]
        }
    }
}
