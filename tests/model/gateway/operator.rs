//! Changes the service and its description, on the hosts and in the oracle alike.

use rand::RngExt;
use rand::seq::IteratorRandom;
use rand_chacha::ChaCha8Rng;

use super::super::changes::Change::{self, *};
use super::super::changes::{Step, WITHIN_MAJOR};
use super::super::dialect::Dialect;
use super::Run;
use super::oracle::{Api, HEADERS, Route, Version};
use crate::support::project::Spec;

/// None of these takes anything away, so every older request has an equivalent.
const ACROSS_MAJORS: [Change; 8] = [AddOptional, AddRequired, Rename, Nest, Reword, Scale, Wrap, FlipDefault];

#[derive(Debug, Clone, Copy)]
pub enum Rollout {
    DescribeRoute,
    AppendLabel,
    AddMinor,
    ListHeader,
}

pub fn label_name(label: usize) -> String {
    format!("2030-01-{label:02}")
}

fn version(major: usize, minor: usize, has_like_responses: bool, step: Step) -> Version {
    let Step { dialect, facts_so_far, entries, .. } = step;
    Version { major, minor, dialect, facts_so_far, entries, has_like_responses, is_active: true }
}

impl Api {
    /// Routes that no release describes yet. Every other one has a field with a default.
    pub fn undescribed(routes: usize, random: &mut ChaCha8Rng) -> Self {
        let route = |index: usize| {
            let fields = [AddRequired, AddOptional, if index.is_multiple_of(2) { AddWithDefault } else { AddRequired }];
            let step = Step::from(Dialect::default(), 0, 0).change(&fields, fields.len(), random);
            Route { versions: vec![version(1, 0, true, step)], described: 0 }
        };
        Self { routes: (0..routes).map(route).collect(), labels: 1, listed_headers: 0 }
    }
}

impl Route {
    fn next_step(&self) -> Step {
        let last = self.versions.last().unwrap();
        Step::from(last.dialect.clone(), last.facts_so_far, self.versions.len())
    }

    fn is_behind(&self) -> bool {
        self.described < self.versions.len()
    }

    fn add_major(&mut self, major: usize, random: &mut ChaCha8Rng) {
        let (is_described, is_described_late) = (self.described > 0, random.random_bool(0.3));
        // The major before goes on reading the new label's requests until this one is described. That is honest only
        // if those that it accepts mean what they did.
        let changes = if is_described && is_described_late { &[Rename][..] } else { &ACROSS_MAJORS };
        let step = self.next_step().change(changes, 2, random);
        self.versions.push(version(major, 0, random.random(), step));
        if is_described {
            self.described = self.versions.len() - usize::from(is_described_late);
        }
    }
}

impl Run<'_> {
    /// Changes the oracle's API and the project folder. The hosts learn of it from `apply`.
    pub fn prepare(&mut self, rollout: Rollout) {
        let (api, random) = (&mut self.api, &mut self.random);
        match rollout {
            Rollout::DescribeRoute => {
                // The last route is never described.
                let describable = api.routes.iter_mut().rev().skip(1);
                if let Some(route) = describable.filter(|route| route.is_behind()).choose(random) {
                    route.described = route.versions.len();
                }
            }
            Rollout::AppendLabel => {
                api.labels += 1;
                for route in &mut api.routes {
                    if random.random_bool(0.7) {
                        route.add_major(api.labels, random);
                    }
                }
            }
            Rollout::AddMinor => {
                if let Some(route) = api.routes.iter_mut().filter(|route| !route.is_behind()).choose(random) {
                    let (last, step) = (route.versions.last().unwrap(), route.next_step());
                    route.versions.push(version(
                        last.major,
                        last.minor + 1,
                        true,
                        step.change(&WITHIN_MAJOR, 1, random),
                    ));
                    route.described += 1;
                }
            }
            Rollout::ListHeader => api.listed_headers = HEADERS.len().min(api.listed_headers + 1),
        }
        self.write_project();
        let releases = self.api.routes.iter().map(|route| route.versions[..route.described].iter().map(Version::name));
        self.history.push(format!("{rollout:?}: {:?}", Vec::from_iter(releases.map(Vec::from_iter))));
    }

    pub fn write_project(&self) {
        let labels: Vec<_> = (1..=self.api.labels).map(label_name).collect();
        let api = format!(
            "key_space = \"{}\"\nheaders = {:?}\n[service]\nurl = \"{}\"\n[caller]\nask = \"/me\"\nscope = \"/id\"\n\
             [version]\nheader = \"Api-Version\"\nlabels = {labels:?}\ndefault = \"{}\"\n",
            self.key_space,
            &HEADERS[..self.api.listed_headers],
            self.service.url,
            labels[0],
        );
        self.deployment.write_api(&api);
        for (index, route) in self.api.routes.iter().enumerate() {
            for (position, version) in route.versions[..route.described].iter().enumerate() {
                let mut spec = Spec::new(&version.name(), &version.dialect.schema())
                    .operation(&format!("route{index}"))
                    .route(&format!("POST /route{index}/{{target}}"))
                    .without_sql()
                    .tables("[effect]\nservice = true");
                if let Some(parent) = route.versions[..position].last() {
                    spec = spec.mapped(&parent.name(), &version.entries.join(", "));
                    if version.minor == 0 && version.has_like_responses {
                        spec = spec.tables("[response]\nmap = []");
                    }
                }
                spec.write(self.deployment.project.path());
            }
        }
    }

    pub fn activate_or_deactivate(&mut self) {
        let releases = self.api.routes.iter_mut().enumerate().flat_map(|(index, route)| {
            route.versions[..route.described].iter_mut().map(move |release| (index, release))
        });
        let (active, inactive): (Vec<_>, Vec<_>) = releases.partition(|(_, release)| release.is_active);
        let candidates = if inactive.is_empty() || self.random.random_bool(0.3) { active } else { inactive };
        let Some((index, release)) = candidates.into_iter().choose(&mut self.random) else { return };
        release.is_active = !release.is_active;
        let verb = if release.is_active { "activate" } else { "deactivate" };
        let command = format!("release {verb} route{index} {}", release.name());
        self.any_host().cli(&command).success();
        self.report.seen(verb);
        self.history.push(command);
    }
}
