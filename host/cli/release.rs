//! `canonhost apply` and `canonhost release`.

use std::path::PathBuf;

use super::arguments::{Activate, Arguments, Deactivate, ListReleases, Retire};
use super::authoring::{check, diff, draft};
use super::client::Client;
use super::output::{self, Listing, say};
use crate::protocol::Digest;
use crate::release::check::Change;
use crate::release::project::Project;
use crate::release::{api, manifest};
use crate::service::admin::Changed;
use crate::service::admin::api_file::{ApiChange, AppliedApi};
use crate::service::admin::apply::{Applied, Apply, Upload};
use crate::service::admin::listing::{ListPlugins, ReleaseInfo};

const MAX_NAMED_FIELDS: usize = 20;

#[derive(clap::Args)]
pub struct ApplyFolder {
    /// The project folder
    #[arg(default_value = ".")]
    folder: PathBuf,
    /// Run every check on the host, and change nothing
    #[arg(long)]
    dry_run: bool,
}

impl ApplyFolder {
    pub async fn run(self) -> anyhow::Result<()> {
        let (mut project, client) = (Project::read(&self.folder)?, Client::new()?);
        let uploaded = client.send(ListPlugins {}).await?;
        project.plugins.retain(|(_, bytes)| {
            let sha256 = Digest::of(bytes);
            uploaded.iter().all(|plugin| plugin.sha256 != sha256)
        });
        let applied = client.send(Apply { activate: true, dry_run: self.dry_run, ..request_of(project) }).await?;
        print_applied(&applied, self.dry_run);
        Ok(())
    }
}

pub fn request_of(project: Project) -> Apply {
    let upload =
        |(path, bytes): (PathBuf, Vec<u8>)| Upload { label: path.display().to_string(), component: bytes.into() };
    let api = project.api.map_or(ApiChange::Remove, |api| ApiChange::Set(api.into()));
    Apply {
        plugins: project.plugins.into_iter().map(upload).collect(),
        releases: project.drafts,
        api,
        ..Apply::default()
    }
}

pub fn print_applied(applied: &Applied, dry_run: bool) {
    let mut lines = Vec::new();
    let mut tell = |would: &str, did: &str, what: String| {
        lines.push(if dry_run { format!("would {would} {what}") } else { format!("{did} {what}") })
    };
    for plugin in applied.plugins.iter().filter(|plugin| plugin.is_new) {
        tell("upload", "uploaded", format!("the {} {} (SHA-256 {})", plugin.role, plugin.id, plugin.sha256));
    }
    match applied.api {
        AppliedApi::Applied => tell("apply", "applied", api::FILE_NAME.into()),
        AppliedApi::Removed => tell("remove", "removed", api::FILE_NAME.into()),
        AppliedApi::Unchanged => {}
    }
    for release in &applied.releases {
        let name = format!("{} {}", release.operation, release.version);
        match release.change {
            Change::Published if release.replaced => {
                tell("replace", "replaced", format!("{name}, and dropped its records"))
            }
            Change::Published => tell(
                "publish",
                "published",
                format!("{name}{}{}", unexercised(&release.unexercised), inexact(&release.inexact)),
            ),
            Change::Revised => tell("revise", "revised", format!("{name} (revision {})", release.revision)),
            Change::Unchanged => {}
        }
    }
    for release in applied.releases.iter().filter(|release| release.activated) {
        tell("activate", "activated", format!("{} {}", release.operation, release.version));
    }
    say!("{}", if lines.is_empty() { "nothing is new".into() } else { lines.join("\n") });
    applied.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
}

pub fn unexercised(fields: &[String]) -> String {
    let (named, more) = fields.split_at(fields.len().min(MAX_NAMED_FIELDS));
    let more = if more.is_empty() { String::new() } else { format!(" and {} more", more.len()) };
    if named.is_empty() {
        String::new()
    } else {
        format!("\n  the trial could not exercise {}{more}", named.join(", "))
    }
}

pub fn inexact(reasons: &[String]) -> String {
    match reasons.join("\n    - ") {
        none if none.is_empty() => none,
        all => format!("\n  its step is inexact, so a mismatch across it is needs-reconciliation:\n    - {all}"),
    }
}

#[derive(clap::Subcommand)]
pub enum ReleaseCommand {
    /// Draft one release, or a whole API from its OpenAPI file
    New(draft::NewRelease),
    /// Run publish's checks on a project folder, with no host
    Check(check::Check),
    /// Explain the step that leads to a release
    Diff(diff::Diff),
    /// Publish one release folder. Its retries are then understood, but it takes no new keys yet
    Publish { folder: PathBuf },
    /// Let a release take new keys, once every live host has loaded it
    Activate(Activate),
    /// Undo an activation. The release's records still replay
    Deactivate(Deactivate),
    /// End a whole major's activity for good. Its records still replay
    Retire(Retire),
    /// Show each operation's tree of releases, and how many records pin each
    List(Listing<ListReleases>),
    /// Print the JSON Schema of release.toml, for editors
    Schema {
        /// Print that of api.toml instead
        #[arg(long)]
        api: bool,
    },
}

impl ReleaseCommand {
    pub async fn run(self) -> anyhow::Result<()> {
        let tell = |what: String, state: &str, Changed { changed }| {
            say!("{what} is {} {state}", if changed { "now" } else { "already" })
        };
        match self {
            Self::New(new) => new.run()?,
            Self::Check(check) => check.run()?,
            Self::Diff(diff) => diff.run()?,
            Self::Publish { folder } => {
                let apply = Apply { releases: vec![manifest::read(&folder)?], ..Apply::default() };
                print_applied(&Client::new()?.send(apply).await?, false);
            }
            Self::Activate(it) => tell(format!("{} {}", it.operation, it.version), "active", it.send().await?),
            Self::Deactivate(it) => tell(format!("{} {}", it.operation, it.version), "inactive", it.send().await?),
            Self::Retire(it) => tell(format!("major {} of {}", it.major, it.operation), "retired", it.send().await?),
            Self::List(listing) => listing.print_with(|releases| print_trees(&releases)).await?,
            Self::Schema { api: true } => output::json(&schemars::schema_for!(api::ApiSettings))?,
            Self::Schema { api: false } => output::json(&schemars::schema_for!(manifest::Manifest))?,
        }
        Ok(())
    }
}

fn print_trees(releases: &[ReleaseInfo]) {
    let mut rows = Vec::new();
    let mut pending: Vec<_> =
        releases.iter().rev().filter(|it| it.from.is_none()).map(|root| (root, String::new(), String::new())).collect();
    while let Some((release, branch, below)) = pending.pop() {
        rows.push([
            if release.from.is_none() { release.operation.clone() } else { String::new() },
            format!("{branch}{}", release.version),
            format!("{}{}", release.state.name(), if release.load_error.is_some() { " (not loaded)" } else { "" }),
            release.revision.to_string(),
            release.canonicalizer.to_string(),
            if release.incompatible.is_some() {
                "incompatible".into()
            } else {
                output::or_dash(release.adapter.as_ref())
            },
            release.records.to_string(),
            output::or_dash(release.last_expires_at_ms.map(output::time)),
        ]);
        let children = releases
            .iter()
            .rev()
            .filter(|it| it.operation == release.operation && it.from.as_ref() == Some(&release.version));
        for (index, child) in children.enumerate() {
            let (branch, indent) = if index == 0 { ("└ ", "  ") } else { ("├ ", "│ ") };
            pending.push((child, format!("{below}{branch}"), format!("{below}{indent}")));
        }
    }
    output::table(
        ["OPERATION", "RELEASE", "STATE", "REVISION", "CANONICALIZER", "ADAPTER", "RECORDS", "LAST EXPIRES"],
        rows,
    );
}
