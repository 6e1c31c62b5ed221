//! Publishes releases and runs lifecycle commands, on the hosts and in the oracle's tree alike.

use rand::RngExt;
use rand::seq::{IndexedRandom, IteratorRandom};

use super::Run;
use super::changes::{Change, Step, WITHIN_MAJOR};
use super::oracle::{Link, Release, State};
use crate::gallery::quirky_step;
use crate::support::project::{LOG_CALL, Spec};

const MAPPED_LINKS: [Link; 3] = [Link::Upgrade, Link::UpgradeOrKeep, Link::Keep];

impl Run<'_> {
    pub fn publish_next(&mut self) {
        let (tree, random) = (&self.tree.0, &mut self.random);
        let id = tree.len();
        let parent =
            id.checked_sub(1).map(|last| if random.random_bool(0.5) { last } else { random.random_range(0..id) });
        let (major, minor, link, step) = match parent.map(|parent| &tree[parent]) {
            None => (1, 0, Link::Minor, Step::first(random)),
            Some(from) => {
                let step = Step::from(from.dialect.clone(), from.facts_so_far, id);
                if from.state != State::Retired && random.random_bool(0.45) {
                    let minor = self.tree.next_minor(from.major);
                    let changes = [&WITHIN_MAJOR[..], &[Change::MergeSpellings]].concat();
                    (from.major, minor, Link::Minor, step.change(&changes, 1, random))
                } else {
                    let link = if random.random_bool(0.25) {
                        Link::Incompatible
                    } else {
                        *MAPPED_LINKS.choose(random).unwrap()
                    };
                    (
                        tree.iter().map(|release| release.major).max().unwrap() + 1,
                        0,
                        link,
                        step.change(self.changes, 5, random),
                    )
                }
            }
        };
        let Step { dialect, facts_so_far, entries, made, .. } = step;
        self.report.seen(format!("{link:?}"));
        made.iter().filter(|_| link != Link::Incompatible).for_each(|change| self.report.seen(format!("{change:?}")));
        self.tree.0.push(Release {
            major,
            minor,
            parent,
            link,
            state: State::Published,
            dialect,
            facts_so_far,
            entries,
            replaces: None,
        });
        self.publish(id);
        if self.random.random_bool(0.8) {
            self.set_state(id, State::Active);
        }
    }

    /// Gives a release's place to one with another schema and map.
    pub fn replace_a_release(&mut self) {
        let (tree, random, id) = (&self.tree, &mut self.random, self.tree.0.len());
        let candidates = (0..id).filter(|&id| !tree.is_replaced(id) && tree.0[id].state != State::Retired);
        let Some(faulty) = candidates.choose(random) else { return };
        let Release { major, parent, link, .. } = tree.0[faulty];
        let Step { dialect, facts_so_far, entries, .. } = match parent.map(|parent| &tree.0[parent]) {
            None => Step::first(random),
            Some(from) => {
                let (changes, count) = if link == Link::Minor { (&WITHIN_MAJOR[..], 1) } else { (self.changes, 5) };
                Step::from(from.dialect.clone(), from.facts_so_far, id).change(changes, count, random)
            }
        };
        let (minor, replaces) = (tree.next_minor(major), Some(faulty));
        let stopped: Vec<_> = (0..id).filter(|&id| tree.ancestry(id).contains(&faulty)).collect();
        for other in stopped {
            match self.tree.0[other] {
                Release { state: State::Retired, .. } => {}
                // It would be left with no release.
                Release { state: State::Active, major: own, .. } if own != major => {
                    self.set_state(other, State::Retired)
                }
                _ => self.tree.0[other].state = State::Deactivated,
            }
        }
        let state = State::Active;
        self.tree.0.push(Release { major, minor, parent, link, state, dialect, facts_so_far, entries, replaces });
        self.report.seen(if parent.is_some() { "a later release replaced" } else { "a first release replaced" });
        self.publish(id);
    }

    pub fn run_a_lifecycle_command(&mut self) {
        let id = self.random.random_range(0..self.tree.0.len());
        let Release { state, link, .. } = self.tree.0[id];
        match (state, self.random.random_range(0..10)) {
            (State::Retired, _) => {}
            _ if self.tree.is_replaced(id) => {}
            (_, 0) => self.set_state(id, State::Retired),
            (_, 1..4) if MAPPED_LINKS.contains(&link) => {
                self.tree.0[id].link = *MAPPED_LINKS.choose(&mut self.random).unwrap();
                self.report.seen("revision");
                self.publish(id);
            }
            (State::Active, _) => self.set_state(id, State::Deactivated),
            _ => self.set_state(id, State::Active),
        }
    }

    fn publish(&mut self, id: usize) {
        let release = &self.tree.0[id];
        let (version, schema) = (release.version(), release.dialect.schema());
        let effect = LOG_CALL.replace("'id', id", &format!("'id', id, 'release', '{version}'"));
        let mut spec = Spec::new(&version, &schema).operation(&self.operation).effect(&effect);
        if let Some((_, amount)) = release.dialect.amount().filter(|_| release.dialect.merges()) {
            let option = format!("canonicalizer_options.decimal = ['{}']", amount.scalar_pointer());
            spec = spec.canonicalizer("json@1.1.0").keys(&option);
        }
        if let Some(faulty) = release.replaces {
            spec = spec.keys(&format!("replaces = '{}'", self.tree.0[faulty].version()));
        }
        let (from, entries) = (release.parent.map(|id| self.tree.0[id].version()), release.entries.join(", "));
        let mapped = |spec: Spec, from| match entries.contains("{ custom") {
            true => quirky_step(spec, from, &entries, "adds-a-suffix"),
            false => spec.mapped(from, &entries),
        };
        let spec = match (&from, release.link) {
            (None, _) => spec,
            (Some(from), Link::Incompatible) => {
                spec.tables(&format!("[adapter]\nfrom = \"{from}\"\nincompatible = \"by chance\""))
            }
            (Some(from), Link::Minor) => mapped(spec, from),
            (Some(from), Link::Upgrade) => mapped(spec, from).tables("new_keys = \"upgrade\""),
            (Some(from), Link::UpgradeOrKeep) => mapped(spec, from).tables("new_keys = \"upgrade-or-keep\""),
            (Some(from), Link::Keep) => mapped(spec, from).tables("new_keys = \"keep\""),
        };
        self.history
            .push(format!("publish {version} from {from:?}, {:?} {}: [{entries}] {schema}", release.link, spec.keys));
        let folder = tempfile::tempdir().unwrap();
        let (written, replaces) = (spec.write(folder.path()), release.replaces);
        let printed = match replaces {
            Some(_) => self.any_host().cli_with("apply", &[&folder.path()]),
            None => self.any_host().cli_with("release publish", &[&written]),
        };
        assert!(printed.succeeded, "{}: {}\n{}", self.operation, printed.stderr, self.history.join("\n"));
    }

    fn set_state(&mut self, id: usize, state: State) {
        let (operation, version, major) = (&self.operation, self.tree.0[id].version(), self.tree.0[id].major);
        let command = match state {
            State::Active => format!("release activate {operation} {version}"),
            State::Retired => format!("release retire {operation} {major}"),
            _ => format!("release deactivate {operation} {version}"),
        };
        self.any_host().cli(&command).success();
        for (other, release) in self.tree.0.iter_mut().enumerate() {
            if other == id || (state == State::Retired && release.major == major) {
                release.state = state;
            }
        }
        self.report.seen(format!("{state:?}"));
        self.history.push(command);
    }
}
