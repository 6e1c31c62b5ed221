//! Random changes from one release to the next, each with the entry that declares it.

use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use super::dialect::{Dialect, Fact, Field, Spelling};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    AddOptional,
    AddWithDefault,
    Widen,
    AddRequired,
    Remove,
    Rename,
    Nest,
    Reword,
    Scale,
    Retype,
    Wrap,
    Narrow,
    FlipDefault,
    Custom,
    Decimal,
    RetypeAmount,
    MergeSpellings,
}

use Change::*;

pub const WITHIN_MAJOR: [Change; 3] = [AddOptional, AddWithDefault, Widen];
pub const ALL: [Change; 17] = [
    AddOptional,
    AddWithDefault,
    Widen,
    AddRequired,
    Remove,
    Rename,
    Nest,
    Reword,
    Scale,
    Retype,
    Wrap,
    Narrow,
    FlipDefault,
    Custom,
    Decimal,
    RetypeAmount,
    MergeSpellings,
];

/// A release in the making.
pub struct Step {
    pub dialect: Dialect,
    /// How many facts this line of releases has had. It names the next, so branches come to share names.
    pub facts_so_far: usize,
    pub entries: Vec<String>,
    pub made: Vec<Change>,
    /// The release's position among those published.
    id: usize,
}

impl Step {
    pub fn first(random: &mut ChaCha8Rng) -> Self {
        let mut step = Self::from(Dialect::default(), 0, 0);
        [AddRequired, AddRequired, AddWithDefault, AddOptional].into_iter().for_each(|change| step.add(change, random));
        step.add(AddOptional, random);
        let amount = step.dialect.0.values_mut().next_back().unwrap();
        amount.spelling = Spelling::Amount { merges: false };
        Self::from(step.dialect, step.facts_so_far, 0)
    }

    pub fn from(dialect: Dialect, facts_so_far: usize, id: usize) -> Self {
        Self { dialect, facts_so_far, entries: Vec::new(), made: Vec::new(), id }
    }

    pub fn change(mut self, changes: &[Change], count: usize, random: &mut ChaCha8Rng) -> Self {
        let mut untouched: Vec<_> = self.dialect.0.keys().cloned().collect();
        untouched.shuffle(random);
        for &change in changes.sample(random, count) {
            if matches!(change, AddOptional | AddWithDefault | AddRequired) {
                self.add(change, random);
            } else if let Some(at) = untouched.iter().position(|fact| self.alter(change, fact)) {
                untouched.remove(at);
            } else {
                continue;
            }
            self.made.push(change);
        }
        self
    }

    fn add(&mut self, change: Change, random: &mut ChaCha8Rng) {
        let implied = (change != AddOptional).then(|| random.random_range(0..=1));
        let fact = Fact { origin: self.id, first_name: format!("field{}", self.facts_so_far), implied };
        let field = Field {
            path: vec![fact.first_name.clone()],
            spelling: Spelling::Number { exponent: 0 },
            is_list: false,
            highest: 2,
            default: implied.filter(|_| change == AddWithDefault),
        };
        self.entries.push(presence_entry("added", &fact, &field));
        self.dialect.0.insert(fact, field);
        self.facts_so_far += 1;
    }

    /// Whether the change suits this fact's field.
    fn alter(&mut self, change: Change, fact: &Fact) -> bool {
        let old = self.dialect.0[fact].clone();
        let (mut new, at) = (old.clone(), old.pointer());
        let scalar_at = old.scalar_pointer();
        let retyped = |at: &str, kind: &str| format!(r#"{{ retyped = "{at}", as = "{kind}" }}"#);
        match (change, old.spelling) {
            (Decimal, Spelling::Amount { .. }) => {
                new.spelling = Spelling::Number { exponent: 2 };
                self.entries.push(format!(r#"{{ decimal = "{scalar_at}", places = 2 }}"#));
            }
            (RetypeAmount, Spelling::Amount { .. }) => {
                new.spelling = Spelling::Number { exponent: 0 };
                self.entries.push(retyped(&scalar_at, "number"));
            }
            (MergeSpellings, Spelling::Amount { merges }) => new.spelling = Spelling::Amount { merges: !merges },
            (Widen | Narrow | Reword | Custom, Spelling::Amount { .. }) => return false,
            (Widen, _) => new.highest += 1,
            // Implied values and defaults are 0 or 1, and so stay allowed.
            (Narrow, _) if old.highest > 1 => new.highest -= 1,
            (FlipDefault, _) if old.default.is_some() => new.default = old.default.map(|default| 1 - default),
            (Remove, _) if old.path.len() == 1 && self.dialect.0.len() > 2 => {
                self.entries.push(presence_entry("removed", fact, &old));
                self.dialect.0.remove(fact);
                return true;
            }
            (Rename, _) => new.path = vec![format!("renamed{}", self.id)],
            (Nest, _) if old.default.is_none() => new.path.push("inner".into()),
            (Reword, _) => {
                new.spelling = Spelling::Word { table: self.id };
                let pairs: Value =
                    (0..=old.highest).map(|value| json!([old.scalar(value), new.scalar(value)])).collect();
                self.entries.push(format!(r#"{{ values = "{scalar_at}", pairs = {pairs} }}"#));
            }
            (Scale, Spelling::Number { exponent }) => {
                let (exponent, by) = if exponent < 0 { (exponent + 3, "1000") } else { (exponent - 2, "0.01") };
                new.spelling = Spelling::Number { exponent };
                self.entries.push(format!(r#"{{ scaled = "{scalar_at}", by = {by} }}"#));
            }
            (Retype, Spelling::Number { exponent }) => {
                new.spelling = Spelling::Digits { exponent };
                self.entries.push(retyped(&scalar_at, "string"));
            }
            (Retype, Spelling::Digits { exponent }) => {
                new.spelling = Spelling::Number { exponent };
                self.entries.push(retyped(&scalar_at, "number"));
            }
            (Wrap, _) if !old.is_list => {
                new.is_list = true;
                self.entries.push(retyped(&at, "list"));
            }
            (Custom, _) if old.path.len() == 1 => {
                new.path[0] += "-custom";
                self.entries.push(format!(r#"{{ custom = ["{at}"], to = ["{}"] }}"#, new.pointer()));
            }
            _ => return false,
        }
        if matches!(change, Rename | Nest) {
            self.entries.push(format!(r#"{{ moved = "{at}", to = "{}" }}"#, new.pointer()));
        }
        self.dialect.0.insert(fact.clone(), new);
        true
    }
}

fn presence_entry(verb: &str, fact: &Fact, field: &Field) -> String {
    let legacy = fact.implied.map(|value| format!(", legacy_default = {}", field.spell(value))).unwrap_or_default();
    format!(r#"{{ {verb} = "{}"{legacy} }}"#, field.pointer())
}
