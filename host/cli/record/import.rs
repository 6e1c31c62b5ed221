//! `canonhost record import`.

use std::path::PathBuf;

use anyhow::{Context, bail};
use futures_util::TryStreamExt;
use indicatif::{ProgressBar, ProgressStyle};
use reqwest::{Body, Method};
use tokio::io::AsyncBufReadExt;
use tokio_util::io::{ReaderStream, StreamReader};

use crate::api::IMPORT_PATH;
use crate::cli::client::Client;
use crate::cli::output::{printable, say};
use crate::service::admin::import::{ImportEvent, ImportReport};

const CHUNK_BYTES: usize = 256 << 10;

#[derive(clap::Args)]
pub struct Import {
    /// JSON Lines of scope, operation, key, status, body or body_text, and optionally digest, headers and created_at
    file: PathBuf,
    /// Vouch that this release's algorithm made the digests
    #[arg(long, value_name = "VERSION")]
    release: Option<semver::Version>,
}

impl Import {
    pub async fn run(self) -> anyhow::Result<()> {
        let file = tokio::fs::File::open(&self.file).await.with_context(|| self.file.display().to_string())?;
        let client = Client::new()?;
        let body = Body::wrap_stream(ReaderStream::with_capacity(file, CHUNK_BYTES));
        let request = client.request(Method::POST, IMPORT_PATH).query(&[("release", self.release)]).body(body);
        let bar =
            ProgressBar::no_length().with_style(ProgressStyle::with_template("{msg} {wide_bar} {human_pos} records")?);
        bar.set_message("sending");
        let answer = client.fetch(request).await?.bytes_stream().map_err(std::io::Error::other);
        let mut lines = StreamReader::new(answer).lines();
        while let Ok(Some(line)) = lines.next_line().await {
            match serde_json::from_str(&line)? {
                ImportEvent::Checked(lines) => {
                    bar.set_message("checking");
                    bar.set_position(lines);
                }
                ImportEvent::Stored { done, lines } => {
                    bar.set_message("storing");
                    bar.set_length(lines);
                    bar.set_position(done);
                }
                ImportEvent::Failed(reason) => bail!("{}: {reason}", self.file.display()),
                ImportEvent::Done(report) => {
                    bar.finish_and_clear();
                    print(&report);
                    return Ok(());
                }
            }
        }
        bail!("the host went away; run the same import again to finish it")
    }
}

fn print(report: &ImportReport) {
    say!("imported {} of {} records; {} were there already", report.imported, report.lines, report.unchanged);
    if report.ambiguous > 0 {
        say!(
            "{} of the imported records held a 5xx status and are ambiguous: their retries get needs-reconciliation; \
             `canonhost record reconciliations` lists them",
            report.ambiguous
        );
    }
    let lists = [
        (&report.possible_double_executions, "possible double execution: this host has itself executed"),
        (&report.differing, "kept as it was: an earlier import gave another outcome or digest for"),
    ];
    for (list, warning) in lists {
        for key in &list.keys {
            eprintln!("{warning} {}", printable(&key.describe()));
        }
        if list.count > list.keys.len() as u64 {
            eprintln!("and {} more of those", list.count - list.keys.len() as u64);
        }
    }
}
