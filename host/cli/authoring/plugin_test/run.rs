//! `canonhost plugin run`: one request, and what it cost.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, bail};
use canonhost_mapping::{Direction, json, media};
use serde_json::{Value, json};

use super::harness::{Harness, Subject};
use super::request_with_body;
use crate::cli::output::{self, say};
use crate::files::{read_bytes, read_text};
use crate::protocol::known_key::fingerprint;
use crate::protocol::{CanonicalRequest, Problem};
use crate::release::Release;
use crate::sandbox::Meter;

/// A cost is the median of this many runs, since the first also pays to page the code in.
const TIMED_RUNS: usize = 5;

#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    subject: Subject,
    /// A body, or a whole canonical request with `body`, `headers`, `path` and `query`
    #[arg(long, value_name = "FILE")]
    request: PathBuf,
    /// The body's Content-Type
    #[arg(long, default_value = "application/json")]
    media_type: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// A request in one release, and the cost of bringing it there.
#[derive(serde::Serialize)]
struct Report {
    step: &'static str,
    canonical: String,
    volatile: Value,
    legacy: Option<String>,
    digest: String,
    fuel: u64,
    memory_bytes: usize,
    time_us: u128,
}

struct Input {
    file: PathBuf,
    media_type: String,
    bytes: Vec<u8>,
}

impl Run {
    pub fn run(self) -> anyhow::Result<()> {
        let input = Input::new(self.request, self.media_type)?;
        let mut harness = Harness::new(self.subject)?;
        let drafts = match harness.given_drafts()? {
            Some(drafts) => drafts,
            None if harness.is_adapter() => bail!("an adapter needs --schema OLD --schema NEW, or --release DIR"),
            None => harness.canonicalizing(&json!({}))?,
        };
        let reports = harness.configure(&drafts).and_then(|releases| match releases.as_slice() {
            [.., parent, child] if harness.is_adapter() => round_trip(&harness, parent, child, &input),
            [.., release] => Ok(vec![measure(&harness, "canonicalize", release, |it| input.read_by(release, it))?.1]),
            [] => Ok(Vec::new()),
        });
        // A plugin may have printed before it refused the release or the request.
        show_output(&harness);
        let reports = reports?;
        let (plugin, load_ms) = (&harness.plugin, harness.load_time.as_millis());
        if self.json {
            let size_bytes = harness.size_bytes;
            return output::json(
                &json!({ "plugin": plugin.id, "size_bytes": size_bytes, "load_ms": load_ms, "steps": reports }),
            );
        }
        say!("{} {}: {} bytes, loaded in {load_ms} ms", plugin.kind.name(), plugin.id, harness.size_bytes);
        reports.iter().for_each(Report::print);
        Ok(())
    }
}

/// It goes to standard error, which leaves standard output to `--json`.
fn show_output(harness: &Harness) {
    if let Some(text) = harness.take_output() {
        eprintln!("{}", output::printable(&text));
    }
}

/// Starts from whichever of the two releases accepts the request, the older by preference.
fn round_trip(harness: &Harness, parent: &Release, child: &Release, input: &Input) -> anyhow::Result<Vec<Report>> {
    let (mut request, directions) = match input.read_by(parent, &mut Meter::default()) {
        Ok(request) => (request, [Direction::Up, Direction::Down]),
        Err(as_old) => match input.read_by(child, &mut Meter::default()) {
            Ok(request) => (request, [Direction::Down, Direction::Up]),
            Err(as_new) => bail!("neither release accepts the request\nold: {as_old}\nnew: {as_new}"),
        },
    };
    let mut reports = Vec::new();
    for direction in directions {
        let (step, target) = if direction == Direction::Up { ("upgrade", child) } else { ("downgrade", parent) };
        let (translated, report) = measure(harness, step, target, |meter| {
            let translation = child.translate(meter, parent, direction, &request)?;
            translation.into_result().with_context(|| format!("`{step}` finds no equivalent"))
        })?;
        request = translated;
        reports.push(report);
    }
    Ok(reports)
}

fn measure(
    harness: &Harness,
    step: &'static str,
    release: &Release,
    work: impl Fn(&mut Meter) -> anyhow::Result<CanonicalRequest>,
) -> anyhow::Result<(CanonicalRequest, Report)> {
    let mut meter = Meter::default();
    let request = work(&mut meter)?;
    show_output(harness);
    let mut times = Vec::new();
    for _ in 0..TIMED_RUNS {
        let started = Instant::now();
        work(&mut Meter::default())?;
        times.push(started.elapsed().as_micros());
    }
    // The timed runs have only printed the same again.
    harness.take_output();
    times.sort_unstable();
    let report = Report {
        step,
        canonical: request.text.clone(),
        volatile: json!(request.volatile),
        legacy: request.legacy.as_ref().map(|legacy| String::from_utf8_lossy(&legacy.bytes).into_owned()),
        digest: fingerprint(release.definition.digest, &request).to_string(),
        fuel: meter.fuel,
        memory_bytes: meter.peak_memory_bytes,
        time_us: times[TIMED_RUNS / 2],
    };
    Ok((request, report))
}

impl Report {
    fn print(&self) {
        say!("\n{}\n  canonical  {}", self.step, self.canonical);
        if self.volatile != json!({}) {
            say!("  volatile   {}", self.volatile);
        }
        if let Some(legacy) = &self.legacy {
            say!("  hashed     {legacy}");
        }
        say!("  digest     {}\n  fuel       {}", self.digest, self.fuel);
        say!("  memory     {} KiB\n  time       {} µs", self.memory_bytes >> 10, self.time_us);
    }
}

impl Input {
    fn new(file: PathBuf, media_type: String) -> anyhow::Result<Self> {
        // An editor's last line end would become part of a form's last value.
        let bytes = match media::is_form(&media_type) {
            true => read_text(&file)?.trim().into(),
            false => read_bytes(&file)?,
        };
        Ok(Self { file, media_type, bytes })
    }

    fn read_by(&self, release: &Release, meter: &mut Meter) -> anyhow::Result<CanonicalRequest> {
        let read = match self.whole_request(release)? {
            Some(document) => release.read_document(meter, &document).map_err(|error| error.map_refusal(Problem::from)),
            None => release.read(meter, &request_with_body(&self.media_type, &self.bytes), json::MAX_DEPTH - 1),
        };
        read.or_else(|error| bail!("{} is refused: {}", self.file.display(), error.into_refusal()?))
    }

    /// `None` for a body alone, which must reach the plugin byte for byte.
    fn whole_request(&self, release: &Release) -> anyhow::Result<Option<Value>> {
        match json::parse(&self.bytes).ok().filter(|_| media::is_json(&self.media_type)) {
            // Read again to keep each number's spelling, on which a legacy digest may depend.
            Some(written) if release.document_of(written.clone())? == written => {
                Ok(Some(serde_json::from_str(&read_text(&self.file)?)?))
            }
            _ => Ok(None),
        }
    }
}
