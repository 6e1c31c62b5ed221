//! `canonhost plugin test`: the checks of a publish, and probes for the mistakes that a trial can miss.

use std::sync::Arc;

use anyhow::{Context, anyhow, bail, ensure};
use canonhost_mapping::json;
use serde_json::{Map, Value, json};

use super::harness::{Drafts, Harness, Subject};
use super::request_with_body;
use crate::cli::output::say;
use crate::protocol::{CanonicalRequest, InterpretError, Problem};
use crate::release::Release;
use crate::sandbox::{Adapter, Body, Mappings, Meter, Payload, PluginKind, Request};

/// The schemas and the map for a plugin that comes with none.
const FIXTURES: &str = include_str!("fixtures.json");

/// Bodies that fit the fixture and differ in intent, but that a careless JSON library makes one.
const DISTINCT: [(&str, [&str; 2]); 4] = [
    ("keeps every digit of an integer", [r#"{"amount":9007199254740992}"#, r#"{"amount":9007199254740993}"#]),
    ("keeps every digit of a fraction", [r#"{"amount":0.1}"#, r#"{"amount":0.10000000000000000001}"#]),
    ("tells null from absent", [r#"{"amount":1}"#, r#"{"amount":1,"note":null}"#]),
    ("keeps a key named __proto__", [r#"{"amount":1,"labels":{}}"#, r#"{"amount":1,"labels":{"__proto__":"a"}}"#]),
];

const MALFORMED: [&[u8]; 5] = [b"{", b"\xff\xfe", b"%zz=[", b"{\"a\":1,\"a\":2}", b"null"];

#[derive(clap::Args)]
pub struct Test {
    #[command(flatten)]
    subject: Subject,
}

#[derive(Default)]
struct Tally {
    failed: Vec<&'static str>,
}

impl Tally {
    fn check<T>(&mut self, claim: &'static str, result: anyhow::Result<T>) -> Option<T> {
        match &result {
            Ok(_) => say!("ok       {claim}"),
            Err(error) => {
                say!("FAILED   {claim}\n    {}", format!("{error:#}").trim().replace('\n', "\n    "));
                self.failed.push(claim);
            }
        }
        result.ok()
    }
}

impl Test {
    pub fn run(self) -> anyhow::Result<()> {
        let mut harness = Harness::new(self.subject)?;
        let given = harness.given_drafts()?;
        let plugin = harness.plugin.clone();
        say!("ok       loads, and describes itself as the {} {}", plugin.kind.name(), plugin.id);
        let (mut tally, fixtures) = (Tally::default(), serde_json::from_str::<Value>(FIXTURES)?);
        let mut drafts = match (given, &plugin.kind) {
            (Some(drafts), _) => drafts,
            (None, PluginKind::Unloaded) => anyhow::bail!("the plugin is not loaded"),
            (None, PluginKind::Canonicalizer(_)) => fixture_drafts(&harness, &fixtures)?,
            (None, PluginKind::Adapter(Adapter { mappings: Mappings::FromRelease, .. })) => {
                harness.adapting(&fixtures["old"], &fixtures["new"], &fixtures["map"])?
            }
            (None, PluginKind::Adapter(_)) => {
                say!("skipped  the checks of a publish; give --schema OLD --schema NEW, or --release DIR");
                return Ok(());
            }
        };
        check_publish(&mut harness, &mut drafts, &mut tally);
        if !harness.is_adapter()
            && let Some(release) = harness.configure(&drafts).ok().and_then(|mut releases| releases.pop())
        {
            tally.check("answers a malformed body without a trap", survives_malformed_bodies(&release));
            match probed_release(&mut harness, &fixtures, &release.definition.canonicalizer_options) {
                Ok(release) => probe(&release, &mut tally),
                Err(refusal) => say!("skipped  the probes, since the plugin does not take their schema: {refusal:#}"),
            }
        }
        ensure!(tally.failed.is_empty(), "{} failed these checks: {}", plugin.id, tally.failed.join("; "));
        Ok(())
    }
}

fn fixture_drafts(harness: &Harness, fixtures: &Value) -> anyhow::Result<Drafts> {
    let mut drafts = harness.canonicalizing(&fixtures["old"])?;
    drafts.last.definition.volatile = serde_json::from_value(fixtures["volatile"].clone())?;
    Ok(drafts)
}

/// The probes' bodies fit only the fixture. It gets the user's options, unless those need the user's own schema.
fn probed_release(
    harness: &mut Harness,
    fixtures: &Value,
    options: &Map<String, Value>,
) -> anyhow::Result<Arc<Release>> {
    let mut configure = |options| {
        let mut drafts = fixture_drafts(harness, fixtures)?;
        drafts.last.definition.canonicalizer_options = options;
        harness.configure(&drafts)?.pop().context("the fixture has no release")
    };
    configure(options.clone()).or_else(|_| configure(Map::new()))
}

fn check_publish(harness: &mut Harness, drafts: &mut Drafts, tally: &mut Tally) {
    if harness.makes_up_releases() && !harness.is_adapter() {
        // Any failure here is met again below, and reported there.
        let normalized = harness.find_normalized(drafts).unwrap_or_default();
        for (at, example) in &normalized {
            say!("declare  {at} in a release's `normalizes`: {}", example.replace('\n', "\n    "));
        }
        drafts.last.settings.normalizes = Some(normalized.into_keys().collect());
    }
    let claim = match harness.is_adapter() {
        true => "accounts for every field, does as it declares, and loses nothing",
        false => "is deterministic, leaves its own output unchanged, and ignores no field",
    };
    let admitted = harness.admit(drafts).map_err(|error| match error.to_string() {
        text if harness.makes_up_releases() && text.contains("cases.json") => {
            anyhow!("{text}\n  - give --release DIR, with that file in it")
        }
        _ => error,
    });
    for field in tally.check(claim, admitted).into_iter().flat_map(|admitted| admitted.unexercised) {
        say!("skipped  {field}, for which no valid request was found");
    }
}

/// Calls the plugin directly, since the host turns malformed JSON away before a plugin sees it.
fn survives_malformed_bodies(release: &Release) -> anyhow::Result<()> {
    let PluginKind::Canonicalizer(canonicalizer) = &release.canonicalizer.plugin.kind else { return Ok(()) };
    let media_type = release.media_type()?;
    for bytes in MALFORMED {
        let body = Body::Sent(Payload { media_type: media_type.into(), bytes: bytes.into() });
        let request = Request { body, headers: Vec::new(), path: Vec::new(), query: Vec::new() };
        let answer = canonicalizer.canonicalize(&mut Meter::default(), &release.canonicalizer.configuration, &request);
        if let Err(InterpretError::Failed(error)) = answer {
            bail!("for the body {}: {error}", bytes.escape_ascii());
        }
    }
    Ok(())
}

fn probe(release: &Release, tally: &mut Tally) {
    let read = |body: &str| -> anyhow::Result<CanonicalRequest> {
        let document = json!({ "body": json::parse(body.as_bytes())? });
        release
            .read_document(&mut Meter::default(), &document)
            .or_else(|error| Err(Problem::from(error.into_refusal()?).into()))
    };
    for (claim, [one, other]) in DISTINCT {
        let differ = || {
            ensure!(read(one)?.text != read(other)?.text, "these get one canonical form: {one} and {other}");
            Ok(())
        };
        tally.check(claim, differ());
    }
    let set_aside = read(r#"{"amount":1,"trace":"a"}"#).and_then(|request| {
        ensure!(request.volatile.get("trace") == Some(&json!("a")), "it does not hand /body/trace over");
        Ok(())
    });
    tally.check("sets a volatile value aside", set_aside);
    if release.media_type().is_ok_and(|media_type| media_type == "application/json") {
        tally.check("ignores spaces, escapes and the order of keys", ignores_spelling(release));
    }
    let lines = vec![json!({ "sku": "A".repeat(24), "count": 2 }); 20_000];
    let large = json!({ "amount": 1, "lines": lines }).to_string();
    tally.check("reads a body of 0.9 MB within its fuel and memory", read(&large));
}

fn ignores_spelling(release: &Release) -> anyhow::Result<()> {
    let read = |body: &str| -> anyhow::Result<String> {
        let raw = request_with_body("application/json", body.as_bytes());
        let request = release.read(&mut Meter::default(), &raw, json::MAX_DEPTH - 1);
        Ok(request.or_else(|error| bail!("{body} is refused: {}", error.into_refusal()?))?.text)
    };
    let (one, other) = (read(r#"{"amount":1,"note":"é"}"#)?, read(r#"{ "note": "\u00e9", "amount": 1 }"#)?);
    ensure!(one == other, "one request gets two canonical forms: {one} and {other}");
    Ok(())
}
