//! The catalog as it would be after some plugins and releases were added. Publishing and `release check` both build one.

use std::collections::BTreeMap;
use std::sync::Arc;

use rayon::prelude::*;

use crate::protocol::{Digest, Problem, State};
use crate::release::api::ApiSettings;
use crate::release::check::{self, Admitted, Change, Context};
use crate::release::{Definition, Draft, Listed, Operation};
use crate::sandbox::{Plugin, PluginId};

#[derive(Clone, Default)]
pub struct Candidate {
    pub operations: BTreeMap<Arc<str>, Arc<Operation>>,
    /// At least those that the new releases name.
    pub plugins: BTreeMap<PluginId, Arc<Plugin>>,
}

pub fn refusal(definition: &Definition, reasons: impl Into<check::Refusal>) -> Problem {
    Problem::refused(format!("{definition} is refused:{}", reasons.into()))
}

impl Candidate {
    /// Says whether the plugin is new. `stored` is the hash of an uploaded plugin with the same name and version.
    pub fn add_plugin(&mut self, plugin: &Arc<Plugin>, stored: Option<&Digest>) -> Result<bool, Problem> {
        let earlier = self.plugins.insert(plugin.id.clone(), plugin.clone());
        match earlier.as_ref().map(|earlier| &earlier.sha256).or(stored) {
            Some(sha256) if *sha256 != plugin.sha256 => Err(Problem::refused(format!(
                "{} belongs to the component with SHA-256 {sha256} for ever; give this one a new version",
                plugin.id
            ))),
            known => Ok(known.is_none()),
        }
    }

    /// Runs every check that needs no database, and gives the releases in the order of their drafts. It blocks while
    /// the plugins are tried.
    pub fn add_releases(&mut self, drafts: &[Draft]) -> Result<Vec<Admitted>, Problem> {
        let mut by_operation = BTreeMap::<_, Vec<_>>::new();
        drafts
            .iter()
            .enumerate()
            .for_each(|(index, it)| by_operation.entry(&it.definition.operation).or_default().push((index, it)));
        let add_all = |(name, drafts): (&String, Vec<(usize, &Draft)>)| {
            let known = self.operations.get(name.as_str()).cloned();
            let before = known.unwrap_or_else(|| Operation::new(name, Vec::new()).into());
            let mut operation = before.clone();
            let add = |(index, draft)| self.add_release(&mut operation, draft).map(|admitted| (index, admitted));
            let admitted = drafts.into_iter().map(add).collect::<Result<Vec<_>, _>>()?;
            check::check_replacements(&before, &operation, admitted.iter().map(|(_, admitted)| admitted))
                .map_err(|(definition, reason)| refusal(definition, reason))?;
            Ok::<_, Problem>((operation, admitted))
        };
        let threads =
            rayon::ThreadPoolBuilder::new().num_threads(check::threads()).build().map_err(Problem::unavailable)?;
        let results: Vec<_> =
            threads.install(|| Vec::from_iter(by_operation).into_par_iter().with_max_len(1).map(add_all).collect());
        let mut admitted = BTreeMap::new();
        for result in results {
            let (operation, own) = result?;
            self.operations.insert(operation.name.clone(), operation);
            admitted.extend(own);
        }
        let admitted: Vec<_> = admitted.into_values().collect();
        self.check_together(&admitted).map(|()| admitted)
    }

    fn add_release(&self, operation: &mut Arc<Operation>, draft: &Draft) -> Result<Admitted, Problem> {
        let definition = &draft.definition;
        // A stand-in for a release cannot be compared with anything. One that only lacks a plugin can still be revised.
        let needed = match operation.get(&definition.version) {
            Some(existing) => Some(existing).filter(|it| it.load_error.as_ref().is_some_and(|it| it.is_unreadable())),
            None => definition.adapter.as_ref().and_then(|adapter| operation.get(&adapter.from)),
        };
        needed.map(|listed| listed.loaded()).transpose().map_err(|error| refusal(definition, error))?;

        let context =
            Context { operations: &[(operation.name.clone(), operation.clone())].into(), plugins: &self.plugins };
        let admitted = check::admit(draft.clone(), &context).map_err(|reasons| refusal(definition, reasons))?;
        *operation = Arc::new(operation.with(admitted.listed.clone()));
        Ok(admitted)
    }

    /// Activates a release after all that are active.
    pub fn activate(&mut self, operation: &str, version: &semver::Version) {
        let Some(operation) = self.operations.get_mut(operation) else { return };
        let Some(listed) = operation.get(version) else { return };
        let latest = operation.releases.iter().filter_map(|listed| listed.first_activated).max().unwrap_or(0);
        let listed = Listed { state: State::Active, first_activated: Some(latest + 1), ..listed.clone() };
        *operation = Arc::new(operation.with(listed));
    }

    /// Checks that the releases which take new keys, or will, fit `api.toml`.
    pub fn check_against(&self, api: Option<&ApiSettings>) -> Result<(), Problem> {
        let service = api.and_then(|api| api.service.as_ref());
        let trusts_service = service.is_some_and(|it| it.observe)
            || api.and_then(|api| api.caller.as_ref()).is_some_and(|it| it.api_key);
        let releases = self.operations.values().flat_map(|operation| &operation.releases);
        for listed in releases.filter(|listed| matches!(listed.state, State::Published | State::Active)) {
            let definition = &listed.release.definition;
            let is_unprotected =
                service.is_some_and(|it| it.unprotected.iter().any(|route| route.overlaps(&definition.route)));
            let reason = match (listed.settings.is_for_service(), listed.may_run_on_host()) {
                (true, _) if service.is_none() => "[effect] `service` needs an api.toml with [service]",
                (_, true) if trusts_service => {
                    "the host runs its effect, so api.toml may have neither `api_key`, which only the service can check, nor `observe`"
                }
                (_, true) if is_unprotected => {
                    "the host runs its effect, so api.toml may not list its route as `unprotected`"
                }
                _ => continue,
            };
            return Err(refusal(definition, reason.to_owned()));
        }
        Ok(())
    }

    /// Checks what depends on several releases, once all of them have been added.
    fn check_together(&self, admitted: &[Admitted]) -> Result<(), Problem> {
        for Admitted { listed, .. } in admitted.iter().filter(|admitted| admitted.change != Change::Unchanged) {
            let definition = &listed.release.definition;
            let Some(operation) = self.operations.get(definition.operation.as_str()) else { continue };
            check::check_route(definition, self.operations.values()).map_err(|why| refusal(definition, why))?;
            check::check_provider_bodies(operation, definition.version.major)
                .map_err(|why| refusal(definition, why))?;
        }
        Ok(())
    }
}
