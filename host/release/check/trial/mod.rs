//! The trial check: seeded requests, made from the schemas, go through the real plugins.

mod fields;
mod generator;
mod samples;
mod shrink;
mod spellings;

use std::collections::HashSet;

use canonhost_mapping::{Direction, Pointer};
use serde_json::Value;

pub use self::fields::of as fields;
use self::generator::Generator;
pub use self::generator::example;
pub use self::shrink::shrink;
use self::spellings::Spelled;
use super::Refusal;
use super::cases::{self, Pair};
use super::findings::Findings;
use crate::protocol::CanonicalRequest;
use crate::release::reading::unless_refused;
use crate::release::stock_options::merging_options;
use crate::release::{PluginError, ReadError, ReadRefusal, Release, Translation};
use crate::sandbox::Meter;
use crate::sandbox::stock::is_stock;

/// How many plugin calls the checks make at a time, because the two directions of a step are tried at once.
pub const CONCURRENT_CALLS: usize = 2;

/// The number of requests that a schema's fields share, which bounds the time that a large schema takes.
const REQUEST_BUDGET: usize = 3_000;
const SAMPLES_PER_FIELD: std::ops::RangeInclusive<usize> = 2..=24;
const SAMPLES_PER_CHANGED_FIELD: usize = 300;
const RANDOM_REQUESTS: usize = 48;

#[derive(Default)]
pub struct Report {
    pub unexercised: Vec<String>,
    /// An old request with no equivalent, and why.
    pub without_equivalent: Option<String>,
}

/// The cases' requests of one side, whole. The trial starts from them where it can make no valid request itself.
pub fn seeds(release: &Release, pairs: &[Pair], of_parent: bool) -> Result<Vec<Value>, PluginError> {
    cases::requests(pairs, of_parent).map(|it| Ok(release.with_volatile(&it.canonical)?.into_owned())).collect()
}

/// Requests that vary each field in turn, and some at random. Not all of them are valid.
pub fn documents(release: &Release, seeds: &[Value]) -> Result<Vec<Value>, PluginError> {
    let (mut generator, fields) = (Generator::seeded(release.schema()?, seeds), fields(release.schema()?.graph()));
    let mut documents = [Vec::from_iter(generator.minimal()), seeds.to_vec()].concat();
    documents.extend(fields.iter().flat_map(|field| generator.variants(field, samples_per_field(&fields))));
    documents.extend((0..RANDOM_REQUESTS).filter_map(|_| generator.random()));
    Ok(documents)
}

fn samples_per_field(fields: &[Pointer]) -> usize {
    (REQUEST_BUDGET / fields.len().max(1)).clamp(*SAMPLES_PER_FIELD.start(), *SAMPLES_PER_FIELD.end())
}

fn nothing_exercised() -> Refusal {
    "the trial could make no request that the release takes, so it checked nothing; give it some in cases.json"
        .to_owned()
        .into()
}

pub fn of_canonicalizer(release: &Release, pairs: &[Pair]) -> Result<Report, Refusal> {
    let (definition, seeds) = (&release.definition, seeds(release, pairs, false)?);
    let trial = Trial { release, step: None, changed: &[], seeds };
    let is_stock = is_stock(&release.canonicalizer.plugin) && definition.canonicalizer.name != "raw-body";
    let is_unedited = definition.volatile.values().all(Pointer::is_parameter)
        && merging_options().all(|(option, _)| !definition.canonicalizer_options.contains_key(option));
    if is_stock && is_unedited {
        return Ok(trial.run_on_defaults()?.report);
    }
    Some(trial.run()?).filter(|tally| tally.requests > 0).map(|tally| tally.report).ok_or_else(nothing_exercised)
}

pub fn of_step(parent: &Release, release: &Release, findings: &Findings, pairs: &[Pair]) -> Result<Report, Refusal> {
    let named = release.entries.iter().flat_map(|entries| entries.iter()).flat_map(|entry| entry.pointers());
    let changed: Vec<_> = named.chain(findings.narrowings.iter().map(|note| &note.at)).cloned().collect();
    let run = |side, direction| {
        let seeds = seeds(side, pairs, direction == Direction::Up)?;
        Trial { release: side, step: Some((parent, release, direction)), changed: &changed, seeds }.run()
    };
    let (up, down) = std::thread::scope(|scope| {
        let up = scope.spawn(|| run(parent, Direction::Up));
        let down = run(release, Direction::Down);
        (up.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), down)
    });
    let (down, up) = (down?, up?);
    if up.requests + down.requests == 0 {
        return Err(nothing_exercised());
    }
    if let Some(example) = up.report.without_equivalent.as_ref().filter(|_| up.equivalents + down.equivalents == 0) {
        return Err(
            format!("no request has an equivalent; mend `map`, or declare the step `incompatible`\n{example}").into()
        );
    }
    let mut unexercised = [up.report.unexercised, down.report.unexercised].concat();
    unexercised.sort();
    unexercised.dedup();
    Ok(Report { unexercised, without_equivalent: up.report.without_equivalent })
}

/// Generates requests from one release's schema, and runs them through its canonicalizer and any step under trial.
struct Trial<'a> {
    release: &'a Release,
    /// The parent and the child, and the way that the requests go.
    step: Option<(&'a Release, &'a Release, Direction)>,
    changed: &'a [Pointer],
    seeds: Vec<Value>,
}

#[derive(Default)]
struct Tally {
    report: Report,
    /// Those that the release took, and those of them that also passed any step.
    requests: usize,
    equivalents: usize,
}

enum Finding {
    /// The release does not take this request, so it shows nothing.
    Skipped,
    Passed(String),
    NoEquivalent(String, String),
    Faulty(String),
}

impl Trial<'_> {
    fn run(&self) -> Result<Tally, Refusal> {
        let mut generator = Generator::seeded(self.release.schema()?, &self.seeds);
        let fields = fields::of(self.release.schema()?.graph());
        let spelled_fields = self.spelled_fields()?;
        let (usual, mut tally) = (samples_per_field(&fields), Tally::default());
        for document in generator.minimal().iter().chain(&self.seeds) {
            self.count(document, true, &mut tally)?;
        }
        for field in &fields {
            let is_changed = self.changed.iter().any(|at| field.starts_with(at) && field.0.len() <= at.0.len() + 1);
            let mut variants = generator.variants(field, if is_changed { SAMPLES_PER_CHANGED_FIELD } else { usual });
            let spelled = spelled_fields.iter().find(|spelled| spelled.is_at(field));
            spelled.iter().for_each(|spelled| spelled.add_variants(&mut variants));
            let mut read = Vec::new();
            for (index, document) in variants.iter().enumerate() {
                read.extend(self.count(document, index == 0, &mut tally)?.map(|canonical| (document, canonical)));
            }
            match read.as_slice() {
                [] => tally.report.unexercised.push(field.to_string()),
                _ if let Some(merged) = spelled.filter(|spelled| spelled.is_merged) => merged.check_merged(&read)?,
                _ => self.check_not_ignored(field, &read)?,
            }
        }
        for document in (0..RANDOM_REQUESTS).filter_map(|_| generator.random()) {
            self.count(&document, true, &mut tally)?;
        }
        Ok(tally)
    }

    /// For a stock canonicalizer that only fills in defaults. It keeps every field, so only a default can be at fault.
    fn run_on_defaults(&self) -> Result<Tally, Refusal> {
        let (schema, mut tally) = (self.release.schema()?, Tally::default());
        let mut generator = Generator::new(schema);
        match generator.minimal() {
            Some(minimal) => _ = self.count(&minimal, true, &mut tally)?,
            None => tally.report.unexercised.push("/body".into()),
        }
        for field in fields::with_defaults(schema.graph()) {
            let variants = generator.variants(&field, 1);
            tally.report.unexercised.extend(variants.is_empty().then(|| field.to_string()));
            for mut document in variants {
                // Without the field, the request gets its default.
                let Some((parents, name)) = field.field() else { continue };
                _ = parents.visit(&mut document, &mut |parent| {
                    parent.as_object_mut().map(|members| members.remove(name));
                    Ok(())
                });
                self.count(&document, false, &mut tally)?;
            }
        }
        Ok(tally)
    }

    fn spelled_fields(&self) -> Result<Vec<Spelled>, PluginError> {
        let program = self.step.map(|(parent, child, direction)| child.program(parent, direction)).transpose()?;
        let numbers_as_text = program.into_iter().flat_map(|program| program.numbers_as_text());
        Ok(spellings::fields_of(self.release, numbers_as_text.filter_map(|(at, places)| places.map(|_| at))))
    }

    /// Whether the requests are the new release's. The parent's canonicalizer was tried when it was published.
    fn tries_canonicalizer(&self) -> bool {
        self.step.is_none_or(|(_, _, direction)| direction == Direction::Down)
    }

    /// Tries one request, and gives its canonical text if the release takes it.
    fn count(&self, document: &Value, thorough: bool, tally: &mut Tally) -> Result<Option<String>, Refusal> {
        let smallest = |is_alike: fn(&Finding) -> bool| {
            let document = shrink::shrink(document.clone(), |smaller| is_alike(&self.try_one(smaller, thorough)));
            match self.try_one(&document, thorough) {
                Finding::Faulty(why) | Finding::NoEquivalent(_, why) => {
                    format!("{why}\nfor this request of {}: {document}", self.release.definition.version)
                }
                _ => String::new(),
            }
        };
        match self.try_one(document, thorough) {
            Finding::Skipped => Ok(None),
            Finding::Faulty(_) => Err(smallest(|finding| matches!(finding, Finding::Faulty(_))).into()),
            Finding::Passed(canonical) => {
                (tally.requests, tally.equivalents) = (tally.requests + 1, tally.equivalents + 1);
                Ok(Some(canonical))
            }
            Finding::NoEquivalent(canonical, _) => {
                tally.requests += 1;
                if !self.tries_canonicalizer() && tally.report.without_equivalent.is_none() {
                    tally.report.without_equivalent =
                        Some(smallest(|finding| matches!(finding, Finding::NoEquivalent(..))));
                }
                Ok(Some(canonical))
            }
        }
    }

    fn try_one(&self, document: &Value, thorough: bool) -> Finding {
        self.try_fallibly(document, thorough).unwrap_or_else(|error| Finding::Faulty(error.to_string()))
    }

    fn try_fallibly(&self, document: &Value, thorough: bool) -> Result<Finding, PluginError> {
        let meter = &mut Meter::default();
        let plugin = &self.release.definition.canonicalizer;
        let request = match self.release.read_document(meter, document) {
            Ok(request) => request,
            Err(ReadError::Refused(ReadRefusal::CanonicalFormInvalid(fault))) if self.tries_canonicalizer() => {
                let cure = self.spelled_fields()?.iter().find_map(|spelled| spelled.cure(document, &fault.pointer));
                let cure = cure.as_deref().unwrap_or("correct the schema's `default` there, or the plugin");
                return Ok(Finding::Faulty(format!(
                    "{plugin} turns a valid request into an invalid one ({fault}); {cure}"
                )));
            }
            Err(ReadError::Refused(_)) => return Ok(Finding::Skipped),
            Err(ReadError::Failed(error)) => return Err(error),
        };
        if thorough && self.tries_canonicalizer() {
            if unless_refused(self.release.read_document(meter, document))?.as_ref() != Some(&request) {
                return Ok(Finding::Faulty(format!(
                    "{plugin} gives two answers to one request; make it deterministic"
                )));
            }
            let again = unless_refused(self.release.read_translated(meter, &request.document))?;
            if again.as_ref().is_none_or(|again| again.text != request.text) {
                let at =
                    again.and_then(|again| canonhost_mapping::json::difference(&request.document, &again.document));
                return Ok(Finding::Faulty(format!(
                    "{plugin} changes its own output at {}; a canonical request must be left as it is",
                    at.unwrap_or_else(|| "/body".into())
                )));
            }
        }
        match self.step {
            Some((parent, child, direction)) => try_step(parent, child, direction, document, request),
            None => Ok(Finding::Passed(request.text)),
        }
    }

    fn check_not_ignored(&self, field: &Pointer, read: &[(&Value, String)]) -> Result<(), Refusal> {
        let definition = &self.release.definition;
        let is_volatile = definition.volatile.values().any(|at| field.starts_with(at));
        // Two spellings of a list or an object may well be one intent. Their own fields are tried in turn.
        let scalars: Vec<_> = read.iter().filter(|(document, _)| generator::holds_scalar(document, field)).collect();
        let outputs: HashSet<_> = scalars.iter().map(|(_, canonical)| canonical).collect();
        match scalars.as_slice() {
            [(one, _), (other, _), ..] if outputs.len() == 1 && !is_volatile && self.tries_canonicalizer() => {
                Err(format!(
                    "{} ignores {field}; keep it in the canonical request, or declare it in [volatile]\n\
                 these two get one fingerprint: {one} and {other}",
                    definition.canonicalizer
                )
                .into())
            }
            _ => Ok(()),
        }
    }
}

fn try_step(
    parent: &Release,
    child: &Release,
    direction: Direction,
    document: &Value,
    request: CanonicalRequest,
) -> Result<Finding, PluginError> {
    let meter = &mut Meter::default();
    if direction == Direction::Up
        && child.definition.is_within_major()
        && let Err(error) = child.read_document(meter, document)
        && let ReadRefusal::Invalid(fault) = error.into_refusal()?
    {
        return Ok(Finding::Faulty(format!(
            "an old request becomes invalid ({fault}); only a major version may do that"
        )));
    }
    let translation = child.translate(meter, parent, direction, &request)?;
    let program = child.program(parent, direction)?;
    // A stock entry's losses follow from its declaration, and simply have no equivalent.
    let is_custom = |at: &str| program.has_custom() && fields::touches_custom(program, at);
    Ok(match translation {
        Translation::Lossy { at, returned } if is_custom(&at) => Finding::Faulty(format!(
            "{} loses information at {at}: the request {}; keep the distinction, or answer \"no equivalent\"",
            child.definition.adapter_plugin().unwrap_or(&child.definition.canonicalizer),
            returned.map_or("cannot come back".into(), |returned| format!("comes back as {returned}")),
        )),
        translation => match translation.into_result() {
            Ok(_) => Finding::Passed(request.text),
            Err(fault) => Finding::NoEquivalent(request.text, fault.to_string()),
        },
    })
}
