//! `canonhost release check`: runs publishing's checks on a project folder, with no host.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::cli::output::say;
use crate::cli::release::{inexact, unexercised};
use crate::cli::settings::HostFlags;
use crate::files::read_text;
use crate::release::project::{Project, SQLITE_SETUP};
use crate::service::Head;
use crate::service::offline::{CheckedProject, Tables};

#[derive(clap::Args)]
pub struct Check {
    /// The project folder
    #[arg(default_value = ".")]
    folder: PathBuf,
    /// Also report which of these recorded requests would be refused: JSON Lines of method, path, headers and body
    #[arg(long, value_name = "FILE")]
    requests: Option<PathBuf>,
    #[command(flatten, next_help_heading = "Settings of the host")]
    settings: HostFlags,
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
    pub fn run(self) -> anyhow::Result<()> {
        let project = Project::read(&self.folder)?;
        ensure!(!project.drafts.is_empty() || project.api.is_some(), "{} has no releases", self.folder.display());
        let (settings, setup) = (self.settings.into(), self.folder.join(SQLITE_SETUP));
        let tables = || Tables::new(&read_text(&setup)?, &settings).with_context(|| setup.display().to_string());
        let tables = setup.exists().then(tables).transpose()?;
        let checked = CheckedProject::new(&project, tables.as_ref(), settings)?;
        project.api.iter().for_each(|_| say!("api.toml passes"));
        for release in &checked.releases {
            say!(
                "{} passes{}{}",
                release.listed.release.definition,
                unexercised(&release.unexercised),
                inexact(&release.inexact)
            );
        }
        match &self.requests {
            Some(file) => rehearse(&checked, file).with_context(|| file.display().to_string()),
            None => Ok(()),
        }
    }
}

fn rehearse(project: &CheckedProject, file: &Path) -> anyhow::Result<()> {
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
            ..Head::default()
        };
        total += 1;
        if let Err(problem) = project.rehearse(&head, body.into()) {
            refused += 1;
            say!("line {number}: {}: {}", problem.code.name(), problem.for_operator());
        }
    }
    ensure!(total > 0, "it holds no requests, so nothing was checked");
    ensure!(refused == 0, "{refused} of {total} requests would be refused");
    say!("all {total} requests would be taken");
    Ok(())
}
