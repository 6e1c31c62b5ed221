//! Drafts a release for each mutating route of an OpenAPI file that a project lacks or is behind on.

use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use rayon::prelude::*;
use semver::Version;
use serde_json::Value;

use super::folder::{Folder, RESPONSE_FILE};
use super::label::Label;
use super::map::{self, Map, Step};
use super::matching::{self, Match};
use super::openapi::{Described, Document, Endpoint, Failure};
use super::report::Report;
use super::response_map;
use super::shared_maps::{self, Section, SharedMaps};
use crate::cli::authoring::local_project::LocalProject;
use crate::cli::output::say;
use crate::files::read_json;
use crate::protocol::NewKeys;
use crate::release::check::{self, findings::GapKind};
use crate::release::project::Project;
use crate::release::{Definition, Draft, Release, manifest};
use crate::sandbox;

pub struct WholeApi<'p, 'a> {
    pub folder: &'p Path,
    pub project: &'p Project,
    pub document: &'p Document<'a>,
}

/// A route on which the project is behind the file.
struct Behind<'p, 'a> {
    endpoint: &'p Endpoint<'a>,
    described: Described,
    latest: Option<&'p Definition>,
    /// As a first release or a minor.
    folder: Folder,
    draft: Draft,
}

enum Drafted {
    First(Folder),
    Minor(Folder, Step),
    Major(Box<Major>),
    NeedsMajor(String),
}

struct Major {
    folder: Folder,
    step: Step,
    /// The new schema, and the parts of the step's map that other operations may share.
    request: (Option<Value>, Vec<Section>),
    /// The representation's version and map. Absent if nothing can be said of how the two answers relate.
    response_map: Option<(u32, Map)>,
    response: (Option<Value>, Vec<Section>),
}

impl<'p, 'a> WholeApi<'p, 'a> {
    pub fn check(&self, label: Option<&str>) -> anyhow::Result<()> {
        let label = label.map(|name| Label::new(name, self.folder, self.project)).transpose()?;
        let (endpoints, failures) = self.document.endpoints()?;
        let mut report = Report { failures, ..Report::default() };
        let behind = self.compare(&endpoints, &mut report);
        for Behind { latest, folder, .. } in &behind {
            if latest.is_some() { &mut report.changed } else { &mut report.new }.push(folder.operation.clone());
        }
        report.print("the project lacks")?;
        ensure!(behind.is_empty(), "the project is behind the file; run this command without --check");
        ensure!(
            label.is_none_or(|label| !label.is_new()),
            "api.toml lacks that label; run this command without --check"
        );
        Ok(())
    }

    pub fn draft(&self, label: Option<&str>, sandbox: &sandbox::Settings) -> anyhow::Result<()> {
        let label = label.map(|name| Label::new(name, self.folder, self.project)).transpose()?;
        let (endpoints, failures) = self.document.endpoints()?;
        let mut report = Report { failures, ..Report::default() };
        let behind = self.compare(&endpoints, &mut report);
        let mut drafted = Vec::new();
        if !behind.is_empty() {
            let local = LocalProject::open(self.project, sandbox)?;
            let results = with_progress("drafting", &behind, |it| self.draft_route(it, &local, label.as_ref()));
            for (Behind { endpoint, described, folder, latest, .. }, result) in behind.iter().zip(results) {
                let key = described.key_like_field.clone().filter(|_| latest.is_none() && result.is_ok());
                if let Some(field) = key.filter(|_| !folder.has_key_field(self.project.api.as_ref())) {
                    report.key_like_fields.entry(field).or_default().push(folder.operation.clone());
                }
                match result {
                    Ok(release) => drafted.push(release),
                    Err(cause) => report.failures.push(Failure { route: endpoint.route.to_string(), cause }),
                }
            }
        }
        // A label says that every operation without its major is unchanged, which is unknown of one that failed.
        if label.as_ref().is_some_and(Label::is_new) && !report.failures.is_empty() && !self.project.drafts.is_empty() {
            say!("warning: the new label also covers the routes that cannot be drafted; see that those are unchanged");
        }
        if !drafted.is_empty() || report.failures.is_empty() {
            self.write(drafted, label.as_ref(), &mut report)?;
        }
        report.print("wrote")
    }

    /// Needs no plugin, so a run in which nothing has changed is quick.
    fn compare<'e>(&self, endpoints: &'e [Endpoint<'a>], report: &mut Report) -> Vec<Behind<'e, 'a>>
    where
        'p: 'e,
    {
        let (matches, gone) = matching::pair(self.project, endpoints);
        let has_failed = |gone: &Definition| {
            report
                .failures
                .iter()
                .any(|it| it.route.rsplit(' ').next().is_some_and(|path| gone.route.path().ends_with(path)))
        };
        let gone: Vec<_> = gone.into_iter().filter(|gone| !has_failed(gone)).collect();
        gone.into_iter().for_each(|definition| report.add_gone(definition));
        let pairs: Vec<_> = endpoints.iter().zip(matches).collect();
        let mut behind = Vec::new();
        for (endpoint, result) in
            endpoints.iter().zip(with_progress("reading", &pairs, |(it, own)| self.compare_route(it, own)))
        {
            match result {
                Ok(Some(route)) => behind.push(route),
                Ok(None) => report.unchanged += 1,
                Err(cause) => report.failures.push(Failure { route: endpoint.route.to_string(), cause }),
            }
        }
        behind
    }

    fn compare_route<'e>(&self, endpoint: &'e Endpoint<'a>, own: &Match<'e>) -> anyhow::Result<Option<Behind<'e, 'a>>> {
        let (api, latest) = (self.project.api.as_ref(), own.latest.map(|draft| &draft.definition));
        let version = latest.map_or(Version::new(1, 0, 0), |Definition { operation, version, .. }| {
            // A replaced release may have a higher number than the one that stands.
            let mut next = (version.minor + 1..).map(|minor| Version::new(version.major, minor, 0));
            next.find(|it| !self.project.folders.contains_key(&format!("{operation} {it}"))).unwrap_or(version.clone())
        });
        let mut folder =
            Folder::new((&own.operation, version), own.route.clone(), latest.and_then(|it| self.folder_of(it)), api)?;
        let described = self.document.describe(endpoint)?;
        folder.describe(&described, api)?;
        let mut draft = folder.draft(self.folder)?;
        if let Some(mut latest) = latest.cloned() {
            [&mut latest, &mut draft.definition]
                .into_iter()
                .try_for_each(check::normalize)
                .map_err(|it| anyhow!("{it}"))?;
            let Definition { version, replaces, adapter, response, .. } = latest.clone();
            if latest == (Definition { version, replaces, adapter, response, ..draft.definition.clone() }) {
                return Ok(None);
            }
        }
        Ok(Some(Behind { endpoint, described, latest, folder, draft }))
    }

    fn folder_of(&self, release: &Definition) -> Option<&'p Path> {
        self.project.folders.get(&release.to_string()).map(|folder| &**folder)
    }

    fn draft_route(
        &self,
        behind: &Behind<'_, 'a>,
        local: &LocalProject<'_>,
        label: Option<&Label>,
    ) -> anyhow::Result<Drafted> {
        let (mut folder, local) = (behind.folder.clone(), local.operation(&behind.folder.operation)?);
        let response = self.document.response_schema(behind.endpoint);
        folder.set_file(RESPONSE_FILE, response.as_ref());
        let Some(parent) = behind.latest.and_then(|latest| local.operation.get(&latest.version)) else {
            check::admit(behind.draft.clone(), &local.context())
                .map_err(|refusal| anyhow!("it is refused:{refusal}"))?;
            return Ok(Drafted::First(folder));
        };
        let step = map::draft(&parent.release, behind.draft.clone(), &local.context())?;
        let (Some(refusal), name) = (&step.refusal, &folder.operation) else { return Ok(Drafted::Minor(folder, step)) };
        let Some(label) = label else { return Ok(Drafted::NeedsMajor(format!("{name}:{refusal}"))) };
        if local.operation.lineage.0.iter().any(|node| node.version.major >= label.major) {
            bail!("it needs a major, but has one for the label {:?} already; give a new label", label.name);
        }
        folder.version = Version::new(label.major, 0, 0);
        let step = map::draft(&parent.release, folder.draft(self.folder)?, &local.context())?;
        Ok(Drafted::Major(self.complete_major(folder, step, &parent.release, behind, response)?.into()))
    }

    fn complete_major(
        &self,
        folder: Folder,
        mut step: Step,
        parent: &Release,
        behind: &Behind<'_, 'a>,
        response: Option<Value>,
    ) -> anyhow::Result<Major> {
        let earlier = self.folder_of(&parent.definition).map(|it| it.join(RESPONSE_FILE)).filter(|file| file.exists());
        let earlier = earlier.map(|file| read_json(&file)).transpose()?;
        let map = earlier.zip(response.as_ref()).and_then(|(old, new)| response_map::draft(&old, new));
        let gaps = || map.iter().flat_map(|map| map.settled.iter().chain(&map.open));
        let withholds = gaps().any(|gap| matches!(gap.kind, GapKind::Removed { default: None, .. }));
        if withholds && !behind.draft.settings.is_for_service() {
            step.new_keys = Some(NewKeys::Keep);
        }
        let version = parent.response_version + u32::from(gaps().next().is_some());
        let in_response =
            map.iter().flat_map(|map| shared_maps::sections(map, response.as_ref(), response_map::question));
        let (in_response, schema) = (in_response.collect(), behind.described.schema.clone());
        let in_request = shared_maps::sections(&step.map, schema.as_ref(), map::request_question);
        let response_map = map.map(|map| (version, map));
        Ok(Major { folder, step, request: (schema, in_request), response_map, response: (response, in_response) })
    }

    fn write(&self, drafted: Vec<Drafted>, label: Option<&Label>, report: &mut Report) -> anyhow::Result<()> {
        std::fs::create_dir_all(self.folder).with_context(|| self.folder.display().to_string())?;
        label.map_or(Ok(()), Label::write)?;
        let sections = drafted.iter().flat_map(|it| match it {
            Drafted::Major(major) => major.request.1.iter().chain(&major.response.1).collect(),
            _ => Vec::new(),
        });
        let shared = SharedMaps::new(self.folder, label.map_or(0, |label| label.major), sections);
        report.questions = shared.write(self.folder).with_context(|| self.folder.display().to_string())?;
        for release in drafted {
            let (folder, tables, written) = match release {
                Drafted::First(folder) => (folder, String::new(), &mut report.new),
                Drafted::Minor(folder, step) => (folder, step.table(""), &mut report.minors),
                Drafted::Major(mut major) => {
                    let (tables, questions) = major.tables(&shared);
                    let file = major.folder.path(self.folder).join(manifest::FILE_NAME);
                    report
                        .need_editing
                        .extend(major.step.refusal.map(|refusal| format!("{}:{refusal}", file.display())));
                    report.questions.extend((questions > 0).then_some((file, questions)));
                    (major.folder, tables, &mut report.majors)
                }
                Drafted::NeedsMajor(reasons) => {
                    report.need_major.push(reasons);
                    continue;
                }
            };
            folder.write(self.folder, &tables)?;
            written.push(format!("{} {}", folder.operation, folder.version));
        }
        if let Some(Label { name, major, .. }) = label.filter(|label| label.is_new()) {
            say!("api.toml now names major {major} {name:?}");
        }
        Ok(())
    }
}

impl Major {
    /// Its `[adapter]` and `[response]`, and how many questions they hold.
    fn tables(&mut self, shared: &SharedMaps) -> (String, usize) {
        let shared_maps = shared.take_from(&mut self.step.map, self.request.0.as_ref(), &self.request.1);
        let (mut tables, mut questions) = (self.step.table(&shared_maps), self.step.map.open.len());
        if let Some((version, map)) = &mut self.response_map {
            let shared_maps = shared.take_from(map, self.response.0.as_ref(), &self.response.1);
            tables += &format!("\n[response]\nversion = {version}\n{shared_maps}{}", map.lines(response_map::question));
            questions += map.open.len();
        }
        (tables, questions)
    }
}

/// Works on all processors, and keeps the order.
fn with_progress<T: Sync, R: Send>(what: &'static str, items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {pos} of {len} routes")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new(items.len() as u64).with_style(style).with_message(what);
    let results = items.par_iter().with_max_len(1).map(|item| (work(item), bar.inc(1)).0).collect();
    bar.finish_and_clear();
    results
}
