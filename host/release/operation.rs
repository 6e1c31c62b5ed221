//! One operation's releases as the catalog lists them, and the reading of a request by them.

use std::sync::Arc;

use canonhost_mapping::Fault;
use semver::Version;

use super::{Definition, LoadError, PluginError, RawRequest, Release, RevisionSettings};
use crate::protocol::{
    CanonicalRequest, InterpretError, Interpreter, Lineage, Link, NewKeys, Node, Problem, ReleaseId, Replacement,
    State, Step,
};
use crate::sandbox::Meter;

/// A release as the catalog lists it, with the settings and the state that can change after it is published.
#[derive(Clone)]
pub struct Listed {
    pub release: Arc<Release>,
    pub settings: Arc<RevisionSettings>,
    pub revision: i64,
    pub state: State,
    pub first_activated: Option<i64>,
    /// Set if this host could not load the release. `release` and `settings` are then only stand-ins.
    pub load_error: Option<LoadError>,
}

impl Listed {
    /// A release in its first revision, not yet activated.
    pub fn published(release: Arc<Release>, settings: RevisionSettings) -> Self {
        Self {
            release,
            settings: Arc::new(settings),
            revision: 1,
            state: State::Published,
            first_activated: None,
            load_error: None,
        }
    }

    /// Whether its effect is not the service's, or cannot be told.
    pub fn may_run_on_host(&self) -> bool {
        let is_unreadable = self.load_error.as_ref().is_some_and(LoadError::is_unreadable);
        is_unreadable || (self.settings.effect.is_some() && !self.settings.is_for_service())
    }

    /// The release, unless it is only a stand-in.
    pub fn loaded(&self) -> Result<&Release, PluginError> {
        match &self.load_error {
            None => Ok(&self.release),
            Some(error) => Err(PluginError::Unloaded(format!("{}: {error}", self.release.definition))),
        }
    }
}

#[derive(Clone)]
pub struct Operation {
    pub name: Arc<str>,
    /// In ascending order of version, so that a `ReleaseId` indexes both this and `lineage`.
    pub releases: Vec<Listed>,
    pub lineage: Lineage,
}

impl Operation {
    pub fn new(name: &str, mut releases: Vec<Listed>) -> Self {
        releases.sort_by(|one, other| one.release.definition.version.cmp(&other.release.definition.version));
        let replacements = replacements(&releases);
        for (listed, _) in releases.iter_mut().zip(&replacements).filter(|(_, replacement)| replacement.is_some()) {
            listed.state = if listed.state == State::Retired { State::Retired } else { State::Deactivated };
        }
        let position = |version: &Version| releases.iter().position(|it| it.release.definition.version == *version);
        let node = |(listed, replacement): (&Listed, _)| {
            let (release, definition) = (&listed.release, &listed.release.definition);
            let parent = definition.adapter.as_ref().and_then(|adapter| position(&adapter.from));
            let has_service = |listed: &Listed| listed.settings.is_for_service();
            let new_keys = match definition.is_within_major() {
                // A service gets each request as it was sent, so none is ever translated for it or away from it.
                _ if has_service(listed) || parent.is_some_and(|parent| has_service(&releases[parent])) => {
                    NewKeys::Keep
                }
                true => NewKeys::UpgradeOrKeep,
                false => listed.settings.new_keys.unwrap_or(NewKeys::Upgrade),
            };
            let is_new = |version| parent.is_some_and(|parent| releases[parent].release.response_version != version);
            let response = definition.response.as_ref().filter(|response| is_new(response.version));
            Node {
                version: definition.version.clone(),
                state: listed.state,
                first_activated: listed.first_activated,
                route: definition.route.clone(),
                verify_only: definition.verify_only,
                algorithm: definition.digest,
                link: parent.map(|parent| Link { parent, map: release.entries.clone(), new_keys }),
                response_map: response.map(|_| release.response_map().to_vec()).unwrap_or_default(),
                has_response_adapter: response.is_some_and(|response| response.plugin.is_some()),
                declares_response: response.is_some()
                    || definition.response.as_ref().is_some_and(|it| it.map.is_empty()),
                is_readable: !listed.load_error.as_ref().is_some_and(LoadError::is_unreadable),
                replacement,
            }
        };
        Self { name: name.into(), lineage: Lineage(releases.iter().zip(replacements).map(node).collect()), releases }
    }

    pub fn get(&self, version: &Version) -> Option<&Listed> {
        self.lineage.find(version).map(|id| &self.releases[id])
    }

    /// A step's child and parent.
    fn ends_of(&self, step: Step) -> Result<(&Release, &Release), PluginError> {
        Ok((self.releases[step.child].loaded()?, self.releases[step.parent].loaded()?))
    }

    /// Why a step is inexact, in words.
    pub fn inexactness_notes(&self, step: Step) -> Result<Vec<String>, PluginError> {
        let (child, parent) = self.ends_of(step)?;
        child.inexactness_notes(parent)
    }

    /// The same operation with one release added or replaced.
    #[must_use]
    pub fn with(&self, listed: Listed) -> Self {
        let is_other = |other: &&Listed| other.release.definition.version != listed.release.definition.version;
        let mut releases: Vec<_> = self.releases.iter().filter(is_other).cloned().collect();
        releases.push(listed);
        Self::new(&self.name, releases)
    }
}

/// For each of the releases, which are in ascending order, what has taken its place or an ancestor's.
fn replacements(releases: &[Listed]) -> Vec<Option<Replacement>> {
    let definitions = || releases.iter().map(|listed| &listed.release.definition);
    let replaced = Definition::replaced_among(definitions());
    let replacement = |faulty: &Definition| {
        let by = Version::clone(replaced.get(&faulty.version)?);
        let mut standing = releases.iter().filter(|it| !replaced.contains_key(&it.release.definition.version));
        let upholds = |it: &Listed| {
            let definition = &it.release.definition;
            it.load_error.is_none() && definition.version.major == faulty.version.major && definition.reads_as(faulty)
        };
        Some(Replacement { by, upholds_reading: standing.any(upholds) })
    };
    definitions().map(replacement).collect()
}

/// Interprets one request with an operation's schemas and plugins.
pub struct Reading<'a> {
    pub operation: &'a Operation,
    pub request: &'a RawRequest,
    pub max_depth: usize,
    pub meter: Meter,
}

impl Reading<'_> {
    /// Leaves the request's own key and version out of what is fingerprinted. The effect still gets them.
    fn with_intent(&self, mut request: CanonicalRequest, release: &Release) -> CanonicalRequest {
        let mut fields = self.request.unfingerprinted_fields.iter().chain(&release.definition.key_field).peekable();
        if fields.peek().is_some() {
            let mut document = request.document.clone();
            fields.for_each(|field| _ = field.take(&mut document));
            if let Some(parts) = document.as_object_mut() {
                parts.retain(|name, part| name == "body" || part.as_object().is_none_or(|it| !it.is_empty()));
            }
            request.intent = Some(canonhost_mapping::json::canonical(&document));
        }
        request
    }
}

impl Interpreter for Reading<'_> {
    type Failure = PluginError;

    fn read(&mut self, release: ReleaseId) -> Result<CanonicalRequest, InterpretError<Problem, PluginError>> {
        let release = self.operation.releases[release].loaded()?;
        let request = release.read(&mut self.meter, self.request, self.max_depth)?;
        Ok(self.with_intent(request, release))
    }

    fn step(
        &mut self,
        step: Step,
        request: &CanonicalRequest,
    ) -> Result<CanonicalRequest, InterpretError<Fault, PluginError>> {
        let (child, parent) = self.operation.ends_of(step)?;
        let translated = child.translate(&mut self.meter, parent, step.direction, request)?.into_result();
        let target = if step.target() == step.child { child } else { parent };
        Ok(self.with_intent(translated.map_err(InterpretError::Refused)?, target))
    }

    fn step_loosely(
        &mut self,
        step: Step,
        request: &CanonicalRequest,
    ) -> Result<Option<CanonicalRequest>, PluginError> {
        let (child, parent) = self.operation.ends_of(step)?;
        let translated = child.translate_loosely(&mut self.meter, parent, step.direction, request)?;
        let target = if step.target() == step.child { child } else { parent };
        Ok(translated.map(|request| self.with_intent(request, target)))
    }

    fn is_inexact(&self, step: Step) -> Result<bool, PluginError> {
        Ok(!self.operation.inexactness_notes(step)?.is_empty())
    }
}
