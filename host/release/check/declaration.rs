//! Tries a canonicalizer of the author's own beside the stock one, to find what it merges.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use canonhost_mapping::media::Format;
use canonhost_mapping::{Pointer, Segment};
use serde_json::Value;

use super::cases::{self, CaseBody, Pair};
use super::{Context, Refusal, raw_cases, trial};
use crate::release::normalizing::{Declaration, FORM, JSON, REFERENCE_SHA256};
use crate::release::reading::unless_refused;
use crate::release::{FormLists, PluginError, Release, RevisionSettings, form};
use crate::sandbox::stock::is_stock;

/// A request as the stock canonicalizer reads it, and as the release's own does.
struct Change {
    stock: Value,
    own: Value,
}

/// Checks the release against what `settings` declares, completes those, and holds it to them. The notes show what it
/// merges at each declared pointer.
pub fn check(
    release: Arc<Release>,
    settings: &mut RevisionSettings,
    pairs: &[Pair],
    context: &Context<'_>,
) -> Result<(Arc<Release>, Vec<String>), Refusal> {
    let declared = settings.normalizes.take().unwrap_or_default();
    Refusal(declared.iter().filter_map(|at| check_pointer(&release, at).err()).collect()).unless_empty()?;
    if is_stock(&release.canonicalizer.plugin) {
        return Ok((release, Vec::new()));
    }
    (settings.normalizes, settings.raw_media_types) = (Some(declared.clone()), raw_cases::media_types(pairs));
    let declaration = declaration_of(settings, context)?;
    let survey = Survey::new(&release, &declaration, &declared, pairs)?;
    if !survey.undeclared.is_empty() {
        return Err(survey.refusal());
    }
    let has_body = release.definition.schema.is_some();
    if !settings.raw_media_types.is_empty() {
        raw_cases::check_coverage(&release, pairs, |raw| Format::of(&raw.media_type).is_none())?;
    } else if has_body && !survey.reads_generated_bodies {
        let lead =
            format!("{} took none of the JSON bodies and forms that the trial made", release.definition.canonicalizer);
        raw_cases::check_coverage(&release, pairs, |_| true)
            .map_err(|Refusal(reasons)| Refusal([vec![lead], reasons].concat()))?;
    }
    let note = |at| match survey.declared.get(at) {
        Some(change) => format!("it normalizes {at}: {}", change.describe(&release)),
        None => format!("the trial saw no change at {at}, which `normalizes` lists"),
    };
    let notes = declared.iter().map(note).collect();
    Ok((Arc::new(release.held_to(Some(declaration))), notes))
}

/// The pointers that a release with no declaration yet would have to list, each with an example.
pub fn find(release: &Release, context: &Context<'_>) -> Result<BTreeMap<Pointer, String>, Refusal> {
    if is_stock(&release.canonicalizer.plugin) {
        return Ok(BTreeMap::new());
    }
    let nothing = RevisionSettings { normalizes: Some(BTreeSet::new()), ..RevisionSettings::default() };
    let (declaration, declared) = (declaration_of(&nothing, context)?, BTreeSet::new());
    let survey = Survey::new(release, &declaration, &declared, &[])?;
    Ok(survey.undeclared.iter().map(|(at, change)| (at.clone(), change.describe(release))).collect())
}

fn declaration_of(settings: &RevisionSettings, context: &Context<'_>) -> Result<Declaration, String> {
    let reference = context.plugins.values().find(|plugin| plugin.sha256 == *REFERENCE_SHA256);
    let declaration = reference.and_then(|reference| Declaration::of(settings, reference.clone()));
    declaration.ok_or_else(|| "the stock plugin that others are compared with is not loaded".into())
}

fn check_pointer(release: &Release, at: &Pointer) -> Result<(), String> {
    let is_known = || release.schema().is_ok_and(|schema| schema.graph().at(at).is_some());
    match at.0.as_slice() {
        [] | [_] | [Segment::Each, ..] | [_, Segment::Each] => {
            Err(format!("`normalizes` may not list \"{at}\", which would allow any change; name each field"))
        }
        _ if !is_known() => Err(format!("`normalizes` lists {at}, which is not in the schema")),
        _ => Ok(()),
    }
}

impl Change {
    fn describe(&self, release: &Release) -> String {
        let Self { stock, own } = self;
        let text = |document| cases::read_as(release, document, None).ok().map(|request| request.text);
        match text(stock) == text(own) {
            true => format!("these two get one fingerprint\n{stock}\n{own}"),
            false => format!("the stock reading is the first of these, and its own is the second\n{stock}\n{own}"),
        }
    }
}

/// The first change that was seen at each pointer.
struct Survey<'a> {
    release: &'a Release,
    declaration: &'a Declaration,
    normalizes: &'a BTreeSet<Pointer>,
    declared: BTreeMap<Pointer, Change>,
    undeclared: BTreeMap<Pointer, Change>,
    reads_generated_bodies: bool,
}

impl<'a> Survey<'a> {
    fn new(
        release: &'a Release,
        declaration: &'a Declaration,
        normalizes: &'a BTreeSet<Pointer>,
        pairs: &[Pair],
    ) -> Result<Self, Refusal> {
        let (declared, undeclared) = Default::default();
        let mut this = Self { release, declaration, normalizes, declared, undeclared, reads_generated_bodies: false };
        let documents = trial::documents(release, &trial::seeds(release, pairs, false)?)?;
        let is_taken = |media_type| {
            documents.iter().take(8).any(|it| cases::read_as(release, it, Some(&encode(it, media_type))).is_ok())
        };
        let taken: Vec<_> = [JSON, FORM].into_iter().filter(|media_type| is_taken(media_type)).collect();
        this.reads_generated_bodies = !taken.is_empty();
        // A body that was translated reaches every canonicalizer as JSON, whatever its clients send.
        let translated = (!taken.contains(&JSON)).then_some(None);
        for media_type in taken.into_iter().map(Some).chain(translated) {
            for document in &documents {
                this.try_one(document, &|document| media_type.map(|media_type| encode(document, media_type)))?;
            }
        }
        for request in cases::requests(pairs, false) {
            this.try_one(&request.document, &|_| request.raw.clone())?;
        }
        Ok(this)
    }

    /// `None` unless both canonicalizers take the request.
    fn read(&self, document: &Value, raw: Option<CaseBody>) -> Result<Option<Change>, PluginError> {
        let Some(format) = raw.as_ref().map_or(Some(Format::Json), |raw| Format::of(&raw.media_type)) else {
            return Ok(None);
        };
        let whole = |reader: &Release| {
            let request = unless_refused(cases::read_as(reader, document, raw.as_ref()))?;
            request.map(|request| reader.with_volatile(&request).map(Cow::into_owned)).transpose()
        };
        let Some(stock) = whole(&self.release.with_stock_reading(self.declaration, format)?)? else { return Ok(None) };
        Ok(whole(self.release)?.map(|own| Change { stock, own }))
    }

    fn try_one(&mut self, document: &Value, encode: &dyn Fn(&Value) -> Option<CaseBody>) -> Result<(), Refusal> {
        let read = |document: &Value| self.read(document, encode(document));
        let change = read(document).map_err(|error| format!("{error}\nfor this request: {document}"))?;
        let Some(Change { stock, own }) = change.filter(|change| change.stock != change.own) else { return Ok(()) };
        let smallest = |shows: &dyn Fn(&Change) -> bool| {
            let change = |document: &Value| read(document).ok().flatten().filter(shows);
            change(&trial::shrink(document.clone(), |smaller| change(smaller).is_some()))
        };
        let beyond = |change: &Change, excused: Option<&Pointer>| {
            let others = self.normalizes.iter().filter(|at| Some(*at) != excused);
            self.release.departures(&change.stock, &change.own, others).unwrap_or_default()
        };
        let (change, mut undeclared, mut declared) = (Change { stock, own }, Vec::new(), Vec::new());
        for at in beyond(&change, None).into_iter().filter(|at| !self.undeclared.contains_key(at)) {
            undeclared.extend(smallest(&|change| beyond(change, None).contains(&at)).map(|change| (at, change)));
        }
        for at in self.normalizes.iter().filter(|at| !self.declared.contains_key(at)) {
            let shows = |change: &Change| beyond(change, Some(at)) != beyond(change, None);
            declared.extend(shows(&change).then(|| smallest(&shows)).flatten().map(|change| (at.clone(), change)));
        }
        self.undeclared.extend(undeclared);
        self.declared.extend(declared);
        Ok(())
    }

    fn refusal(&self) -> Refusal {
        let (release, plugin) = (self.release, &self.release.definition.canonicalizer);
        let is_outermost = |at: &&Pointer| !self.undeclared.keys().any(|outer| outer != *at && at.starts_with(outer));
        let found: Vec<_> = self.undeclared.keys().filter(is_outermost).collect();
        let describe = |at| {
            format!(
                "{plugin} changes {at}, which `normalizes` does not list: {}",
                self.undeclared[at].describe(release)
            )
        };
        let mut reasons: Vec<_> = found.iter().copied().map(describe).collect();
        let all: BTreeSet<_> = found.iter().copied().chain(self.normalizes).map(ToString::to_string).collect();
        reasons.push(match found.iter().all(|at| check_pointer(release, at).is_ok()) {
            true => format!(
                "if each such pair is one intent, declare that in release.toml with the line below; otherwise correct the \
                 plugin\nnormalizes = [{}]",
                Vec::from_iter(all.into_iter().map(|at| Value::from(at).to_string())).join(", ")
            ),
            false => "only a field of the schema can be declared, so correct the plugin".into(),
        });
        Refusal(reasons)
    }
}

fn encode(document: &Value, media_type: &str) -> CaseBody {
    let text = document.get("body").map(|body| match media_type {
        JSON => body.to_string(),
        _ => form::encode(body, FormLists::Indexed),
    });
    CaseBody { media_type: media_type.into(), bytes: text.unwrap_or_default().into() }
}
