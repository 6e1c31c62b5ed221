//! What the documented rules say of a request, in terms of intents. It uses none of the product's code.

use serde_json::Value;

use super::dialect::{Dialect, Fact, Intent, Spelling};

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
    pub replaces: Option<usize>,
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

    /// Whether its amount is still padded once this release has read it.
    fn is_padded_in(&self, release: &Release) -> bool {
        self.text.contains(".00\"") && !release.dialect.merges()
    }
}

#[derive(Debug, Clone)]
pub struct Record {
    pub first: RawRequest,
    pub intent: Intent,
    pub reader: usize,
    pub release: usize,
    /// How that release got the amount.
    pub is_padded: bool,
}

/// A request on its way from one release to another.
#[derive(Clone, Copy)]
struct Carried {
    is_padded: bool,
    /// Every step so far has an equivalent for it.
    has_equivalent: bool,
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

    fn latest_of(&self, major: u64) -> Option<usize> {
        self.highest(|id, release| release.major == major && !self.is_replaced(id))
    }

    pub fn next_minor(&self, major: u64) -> u64 {
        self.0.iter().filter(|release| release.major == major).map(|release| release.minor + 1).max().unwrap_or(0)
    }

    pub fn is_replaced(&self, id: usize) -> bool {
        self.0.iter().any(|release| release.replaces.is_some_and(|faulty| self.ancestry(id).contains(&faulty)))
    }

    /// Whether what this release tells apart is still told apart, so that its mismatch proves another intent.
    fn is_upheld(&self, id: usize) -> bool {
        let reading = |release: &Release| (release.major, release.dialect.schema(), release.dialect.merges());
        self.highest(|other, it| !self.is_replaced(other) && reading(it) == reading(&self.0[id])).is_some()
    }

    fn reader(&self, major: u64) -> Option<usize> {
        self.highest(|_, release| release.major == major && release.state == State::Active)
    }

    pub fn ancestry(&self, id: usize) -> Vec<usize> {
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

    /// Each step from one release to another, as the release that it leaves and the one that it reaches.
    fn steps(&self, from: usize, to: usize) -> Vec<(usize, usize)> {
        let down = self.branch(from, to).into_iter().filter_map(|id| Some((id, self.0[id].parent?)));
        down.chain(self.branch(to, from).into_iter().rev().filter_map(|id| Some((self.0[id].parent?, id)))).collect()
    }

    /// How the two sides of a step spell the amount, the parent first, if the parent has it as text and the child has it.
    fn amount_across(&self, (from, to): (usize, usize)) -> Option<(&Fact, Spelling, Spelling)> {
        let (fact, older) = self.0[from.min(to)].dialect.amount()?;
        Some((fact, older.spelling, self.0[from.max(to)].dialect.0.get(fact)?.spelling))
    }

    pub fn is_inexact_between(&self, one: usize, other: usize) -> bool {
        self.steps(one, other).into_iter().filter_map(|step| self.amount_across(step)).any(|(_, old, new)| old != new)
    }

    fn carry(&self, intent: &Intent, carried: Carried, step @ (from, to): (usize, usize)) -> Carried {
        let target = &self.0[to].dialect;
        let (is_padded, takes_spelling) = match self.amount_across(step).filter(|(fact, ..)| intent.contains_key(fact))
        {
            None => (false, true),
            // A `decimal` entry takes both spellings, and gives back the padded one.
            Some((.., Spelling::Number { exponent: 2 })) => (to < from && !target.merges(), true),
            Some(_) if target.amount().is_none() || target.merges() => (false, !carried.is_padded),
            Some(_) => (carried.is_padded, true),
        };
        Carried { is_padded, has_equivalent: carried.has_equivalent && takes_spelling && target.can_say(intent) }
    }

    /// The record that a new key makes, or its refusal.
    pub fn new_key(&self, raw: &RawRequest) -> Result<Record, Allowed> {
        let read = self.reader(raw.major).and_then(|id| Some((id, self.0[id].dialect.read(&raw.body())?)));
        let (reader, intent) = read.ok_or_else(|| self.refusal(raw))?;
        let descends = |id, release: &Release| release.state == State::Active && self.ancestry(id).contains(&reader);
        let mut carried = Carried { is_padded: raw.is_padded_in(&self.0[reader]), has_equivalent: true };
        let (mut release, mut is_padded) = (reader, carried.is_padded);
        for step @ (_, id) in self.steps(reader, self.highest(descends).unwrap()) {
            let next = &self.0[id];
            carried = self.carry(&intent, carried, step);
            match (next.link, carried.has_equivalent) {
                (Link::Upgrade, false) => return Err(&["request-invalid"]),
                (Link::Keep | Link::Incompatible, _) | (_, false) => break,
                _ if next.state == State::Active => (release, is_padded) = (id, carried.is_padded),
                _ => {}
            }
        }
        Ok(Record { first: raw.clone(), intent, reader, release, is_padded })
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

    /// The release that reads a retry, and what it reads.
    pub fn read_retry(&self, record: &Record, raw: &RawRequest) -> Option<(usize, Intent)> {
        let remembered = (record.first.major == raw.major).then_some(record.reader);
        let mut readers = [remembered, self.reader(raw.major), self.latest_of(raw.major)].into_iter().flatten();
        readers.find_map(|id| Some((id, self.0[id].dialect.read(&raw.body())?)))
    }

    /// Whether the two ask for the same. A table says that a value which it does not list is no value of the other side.
    fn has_same_facts(&self, record: &Record, reader: usize, intent: &Intent) -> bool {
        let is_unlisted = |(from, to): (usize, usize)| {
            let (parent, child) = (from.min(to), from.max(to));
            let has_table = |fact| {
                self.0[child].dialect.0.get(fact).is_some_and(|it| it.spelling == Spelling::Word { table: child })
            };
            intent.iter().any(|(fact, value)| has_table(fact) && !self.0[parent].dialect.has_word_for(fact, *value))
        };
        *intent == record.intent && !self.steps(reader, record.release).into_iter().any(is_unlisted)
    }

    /// Whether a new key for this retry would run the recorded mutation again. Two spellings of an amount are two
    /// intents only where releases that tell them apart have read both.
    pub fn is_same_intent(&self, record: &Record, raw: &RawRequest) -> bool {
        self.read_retry(record, raw).is_some_and(|(reader, intent)| {
            let is_spelled_alike =
                raw.is_padded_in(&self.0[reader]) == record.first.is_padded_in(&self.0[record.reader]);
            self.has_same_facts(record, reader, &intent)
                && (is_spelled_alike || self.is_inexact_between(reader, record.reader))
        })
    }

    pub fn known_key(&self, record: &Record, raw: &RawRequest) -> Allowed {
        if *raw == record.first {
            return &["replayed"];
        }
        let Some((reader, intent)) = self.read_retry(record, raw) else {
            return &["request-invalid", "needs-reconciliation"];
        };
        let steps = self.steps(reader, record.release);
        let is_incompatible = steps.iter().any(|&(from, to)| self.0[from.max(to)].link == Link::Incompatible);
        let read = Carried { is_padded: raw.is_padded_in(&self.0[reader]), has_equivalent: true };
        let carried = steps.into_iter().fold(read, |carried, step| self.carry(&intent, carried, step));
        let is_recorded = self.has_same_facts(record, reader, &intent) && carried.is_padded == record.is_padded;
        let takes_another_way = self.is_replaced(record.release) && reader != record.reader;
        if is_incompatible || takes_another_way || self.defaults_clash(reader, record.release) {
            &["needs-reconciliation"]
        } else if is_recorded && carried.has_equivalent {
            &["replayed"]
        } else if is_recorded || self.is_inexact_between(reader, record.reader) || !self.is_upheld(reader) {
            &["needs-reconciliation"]
        } else {
            &["key-reused"]
        }
    }
}
