//! `canonhost record explain`.

use std::path::{Path, PathBuf};

use crate::cli::arguments::{Arguments, ShowRecord};
use crate::cli::output::{Format, or_dash, say};
use crate::files::FileError;
use crate::service::admin::explain::{Explain, Explained};
use crate::service::admin::sample::SampleRequest;

/// All of a request but its body.
#[derive(clap::Args)]
pub struct RequestOptions {
    /// The request's Schema-Version [default: that of the record's first request]
    #[arg(long)]
    major: Option<u64>,
    /// The request's method, where no release describes its route [default: POST]
    #[arg(long)]
    method: Option<String>,
    /// The request's path and query, where its route has parameters or no release
    #[arg(long)]
    path: Option<String>,
    /// A header, as in 'X-Warehouse: north' or 'Content-Type: …'
    #[arg(long = "header", short = 'H', value_parser = header, value_name = "HEADER")]
    pub headers: Vec<(String, String)>,
}

fn header(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once(':').ok_or("a header has the form 'Name: value'")?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}

impl RequestOptions {
    /// The file's bytes are kept as they are, since they may be the very ones that a record was made from.
    pub fn with_body(&self, file: &Path) -> Result<SampleRequest, Box<FileError>> {
        let body = std::fs::read_to_string(file).map_err(|error| FileError::new(file, error))?;
        Ok(SampleRequest {
            body,
            major: self.major,
            method: self.method.clone(),
            path: self.path.clone(),
            media_type: None,
            headers: self.headers.clone(),
        })
    }
}

#[derive(clap::Args)]
pub struct Explaining {
    #[command(flatten)]
    record: ShowRecord,
    /// A file with the request's body. Give two to see where they differ
    #[arg(long = "request", required = true, value_name = "FILE")]
    requests: Vec<PathBuf>,
    #[command(flatten)]
    options: RequestOptions,
    /// The second request's Schema-Version, if it is another
    #[arg(long)]
    second_major: Option<u64>,
    #[command(flatten)]
    format: Format,
}

impl Explaining {
    pub async fn run(self) -> anyhow::Result<()> {
        let mut requests =
            self.requests.iter().map(|file| self.options.with_body(file)).collect::<Result<Vec<_>, _>>()?;
        if let Some(second) = requests.get_mut(1) {
            second.major = self.second_major.or(second.major);
        }
        self.format
            .print(Explain { record: self.record.into_command(), requests }, |explained| {
                print(&self.requests, explained)
            })
            .await
    }
}

fn print(files: &[PathBuf], Explained { record, requests, differences }: Explained) {
    match &record {
        Some(record) => say!("The record is {}, and pins release {}.", record.state, or_dash(record.release.as_ref())),
        None => say!("There is no record with this key."),
    }
    for (file, request) in files.iter().zip(requests) {
        say!("\n{}{}", file.display(), request.major.map(|major| format!(", as major {major}")).unwrap_or_default());
        for step in request.steps {
            let title =
                step.from.map_or(format!("read by {}", step.release), |from| format!("{from} to {}", step.release));
            say!("  {title:<18} {}", step.canonical.or(step.refusal).unwrap_or_default());
            step.inexact.iter().for_each(|reason| say!("  {:<18} {reason}", "  is inexact"));
        }
        say!("  {:<18} {}", "request's digest", or_dash(request.digest));
        say!("  {:<18} {}", "record's digest", or_dash(record.as_ref().and_then(|record| record.digest.as_ref())));
        say!("  {:<18} {}: {}", "verdict", request.verdict, request.detail);
    }
    match differences {
        Some(none) if none.is_empty() => say!("\nThe two requests are the same intent."),
        Some(places) => say!("\nThe two requests differ at {}.", places.join(", ")),
        None if files.len() > 1 => say!("\nThe two requests reach no common release, so they cannot be compared."),
        None => {}
    }
}
