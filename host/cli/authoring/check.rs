//! `canonhost release check`: publishes a project folder to a host that lives only as long as the command.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::cli::output::say;
use crate::cli::release::{request_of, unexercised};
use crate::files::read_text;
use crate::protocol::Problem;
use crate::release::project::{Project, SQLITE_SETUP};
use crate::service::admin::Command;
use crate::service::admin::apply::{Apply, Mode};
use crate::service::{Head, Service, Settings};

#[derive(clap::Args)]
pub struct Check {
    /// The project folder
    #[arg(default_value = ".")]
    folder: PathBuf,
    /// Also report which of these recorded requests would be refused: JSON Lines of method, path, headers and body
    #[arg(long, value_name = "FILE")]
    requests: Option<PathBuf>,
    #[command(flatten, next_help_heading = "Settings of the host")]
    settings: Settings,
}

#[derive(Deserialize)]
struct Recorded<'a> {
    method: Option<String>,
    path: String,
    #[serde(default)]
    headers: std::collections::BTreeMap<String, String>,
    /// JSON as it was sent, or a string of any other body.
    #[serde(borrow)]
    body: Option<&'a RawValue>,
}

impl Check {
    pub async fn run(self) -> anyhow::Result<()> {
        let project = Project::read(&self.folder)?;
        ensure!(!project.drafts.is_empty(), "{} has no releases", self.folder.display());
        let scratch = tempfile::tempdir()?;
        let service =
            Service::start(&format!("sqlite://{}/ledger.db", scratch.path().display()), self.settings).await?;
        let setup = self.folder.join(SQLITE_SETUP);
        let has_tables = setup.exists();
        if has_tables {
            service.run_setup_sql(read_text(&setup)?).await.with_context(|| setup.display().to_string())?;
        }
        let apply = Apply { activate: true, mode: Mode::Offline { has_tables }, ..request_of(project) };
        for release in apply.run(&service, "check").await.map_err(Problem::for_operator)?.releases {
            say!("{} {} passes{}", release.operation, release.version, unexercised(&release.unexercised));
        }
        match &self.requests {
            Some(file) => rehearse(&service, file).await.with_context(|| file.display().to_string()),
            None => Ok(()),
        }
    }
}

async fn rehearse(service: &Service, file: &Path) -> anyhow::Result<()> {
    let (mut total, mut refused) = (0, 0);
    for (number, line) in (1..).zip(BufReader::new(File::open(file)?).lines()) {
        let line = line.with_context(|| format!("line {number}"))?;
        let line = line.trim_start_matches('\u{feff}').trim();
        if line.is_empty() {
            continue;
        }
        let usage = || {
            format!(
                r#"line {number} is not like {{"method": "POST", "path": "/orders", "headers": {{}}, "body": {{}}}}"#
            )
        };
        let recorded: Recorded<'_> = serde_json::from_str(line).with_context(usage)?;
        let body = recorded.body.map_or("", RawValue::get);
        let body = serde_json::from_str::<String>(body).unwrap_or_else(|_| body.to_owned());
        let mut headers =
            std::collections::BTreeMap::from([("content-type".to_owned(), "application/json".to_owned())]);
        headers.extend(recorded.headers.into_iter().map(|(name, value)| (name.to_ascii_lowercase(), value)));
        let head = Head {
            method: recorded.method.as_deref().unwrap_or("POST"),
            target: &recorded.path,
            headers: headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes())).collect(),
        };
        total += 1;
        if let Err(problem) = service.rehearse(&head, body.into()).await {
            refused += 1;
            say!("line {number}: {}: {}", problem.code.name(), problem.for_operator());
        }
    }
    ensure!(refused == 0, "{refused} of {total} requests would be refused");
    say!("all {total} requests would be taken");
    Ok(())
}
