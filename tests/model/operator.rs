//! Publishes releases and runs lifecycle commands, on the hosts and in the oracle's tree alike.

use rand::RngExt;
use rand::seq::IndexedRandom;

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
                    let minor = tree[self.tree.latest_of(from.major).unwrap()].minor + 1;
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
        });
        self.publish(id);
        if self.random.random_bool(0.8) {
            self.set_state(id, State::Active);
        }
    }

    pub fn run_a_lifecycle_command(&mut self) {
        let id = self.random.random_range(0..self.tree.0.len());
        let Release { state, link, .. } = self.tree.0[id];
        match (state, self.random.random_range(0..10)) {
            (State::Retired, _) => {}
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
        self.history.push(format!("publish {version} from {from:?}, {:?}: [{entries}] {schema}", release.link));
        let folder = tempfile::tempdir().unwrap();
        let printed = self.any_host().cli_with("release publish", &[&spec.write(folder.path())]);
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
