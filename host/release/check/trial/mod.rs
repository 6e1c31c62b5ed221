//! The trial check: seeded requests, made from the schemas, go through the real plugins.

mod fields;
mod generator;
mod samples;
mod shrink;
mod spellings;

use std::collections::HashSet;

use canonhost_mapping::{Direction, Pointer};
use serde_json::Value;

use self::generator::Generator;
pub use self::generator::example;
use self::spellings::Spelled;
use super::Refusal;
use super::findings::Findings;
use crate::protocol::CanonicalRequest;
use crate::release::reading::unless_refused;
use crate::release::stock_options::merging_options;
use crate::release::{PluginError, ReadError, ReadRefusal, Release, Translation};
use crate::sandbox::Meter;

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

pub fn of_canonicalizer(release: &Release) -> Result<Report, Refusal> {
    let (definition, trial) = (&release.definition, Trial { release, step: None, changed: &[] });
    let is_stock = ["content", "form", "json"].contains(&definition.canonicalizer.name.as_str());
    let is_unedited = definition.volatile.values().all(Pointer::is_parameter)
        && merging_options().all(|(option, _)| !definition.canonicalizer_options.contains_key(option));
    Ok(if is_stock && is_unedited { trial.run_on_defaults()? } else { trial.run()? }.report)
}

pub fn of_step(parent: &Release, release: &Release, findings: &Findings) -> Result<Report, Refusal> {
    let named = release.entries.iter().flat_map(|entries| entries.iter()).flat_map(|entry| entry.pointers());
    let changed: Vec<_> = named.chain(findings.narrowings.iter().map(|note| &note.at)).cloned().collect();
    let trial = |side, direction| Trial { release: side, step: Some((parent, release, direction)), changed: &changed };
    let (up, down) = std::thread::scope(|scope| {
        let up = scope.spawn(|| trial(parent, Direction::Up).run());
        let down = trial(release, Direction::Down).run();
        (up.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), down)
    });
    let (down, up) = (down?, up?);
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
}

#[derive(Default)]
struct Tally {
    report: Report,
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
        let mut generator = Generator::new(self.release.schema()?);
        let fields = fields::of(self.release.schema()?.graph());
        let usual = (REQUEST_BUDGET / fields.len().max(1)).clamp(*SAMPLES_PER_FIELD.start(), *SAMPLES_PER_FIELD.end());
        let mut tally = Tally::default();
        let spelled_fields = self.spelled_fields()?;
        if let Some(minimal) = generator.minimal() {
            self.count(&minimal, true, &mut tally)?;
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
                tally.equivalents += 1;
                Ok(Some(canonical))
            }
            Finding::NoEquivalent(canonical, _) => {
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
