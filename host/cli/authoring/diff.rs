//! `canonhost release diff`: a step between two releases, in words.

use std::path::PathBuf;

use anyhow::Context;
use canonhost_mapping::{Entry, Pointer, Retype};
use semver::Version;

use super::local_project::LocalProject;
use crate::cli::output::say;
use crate::protocol::NewKeys;
use crate::release::check::coverage;
use crate::release::project::Project;
use crate::release::{Relation, manifest};

#[derive(clap::Args)]
pub struct Diff {
    /// A release folder, or a project folder followed by an operation and a version
    folder: PathBuf,
    #[arg(requires = "version")]
    operation: Option<String>,
    version: Option<Version>,
    #[command(flatten, next_help_heading = "Settings of the sandbox")]
    settings: crate::cli::settings::SandboxFlags,
}

impl Diff {
    pub fn run(self) -> anyhow::Result<()> {
        let (project, name, version) = match self.operation.zip(self.version) {
            Some((name, version)) => (self.folder, name, version),
            None => {
                let definition = manifest::read(&self.folder)?.definition;
                (self.folder.join("../../.."), definition.operation, definition.version)
            }
        };
        let operation =
            LocalProject::open(&Project::read(&project)?, &self.settings.settings())?.operation(&name)?.operation;
        let id = operation.lineage.find(&version).with_context(|| format!("the project has no {name} {version}"))?;
        let (release, node) = (&operation.releases[id].release, &operation.lineage[id]);
        let link =
            node.link.as_ref().with_context(|| format!("{name} {version} comes from no release in the project"))?;
        let parent = &operation.releases[link.parent].release;
        let (old, new) = (&parent.definition, &release.definition);
        let is_major = !new.is_within_major();
        say!(
            "{new} comes from {}, as a {}.",
            old.version,
            if is_major { "new major" } else { "step within its major" }
        );

        let settings = old
            .changed_keys(new)
            .into_iter()
            .filter(|key| !["version", "schema", "query_schema", "adapter", "response"].contains(&&**key));
        let [was, is] = [old, new].map(|definition| {
            let mut keys = serde_json::json!(definition);
            keys["body_required"] = (!definition.body_optional).into();
            keys
        });
        section("Settings", settings.map(|key| format!("`{key}` changes from {} to {}.", was[&key], is[&key])));
        if let Some(Relation::Incompatible(reason)) = new.adapter.as_ref().map(|adapter| &adapter.relation) {
            say!(
                "\nThe step is incompatible: {reason}\nA retry across it needs reconciliation, and older clients run the older effect."
            );
            return Ok(());
        }
        let findings = coverage::compare(parent, release)?;
        section("Requests", release.entries.iter().flat_map(|entries| entries.iter()).map(in_words));
        let defaults =
            findings.reinterpretations.iter().filter(|note| note.what.contains("default") || note.what.contains("map"));
        section("Meanings that change", defaults.map(ToString::to_string));
        section("Old requests may have no equivalent at", findings.narrowings.iter().map(ToString::to_string));
        section(
            "The step is inexact, so a mismatch across it needs reconciliation",
            release.inexactness_notes(parent)?.into_iter(),
        );
        section("Publishing would refuse", findings.refusal(!is_major).0.into_iter());
        section("Outcomes", node.response_map.iter().map(in_words));
        say!(
            "\nAn older client's new key {}",
            match link.new_keys {
                NewKeys::Upgrade => "runs this release's effect, or is refused if it has no equivalent.",
                NewKeys::UpgradeOrKeep => "runs this release's effect, or the older one if it has no equivalent.",
                NewKeys::Keep => "runs the older effect.",
            }
        );
        Ok(())
    }
}

fn section(title: &str, lines: impl Iterator<Item = String>) {
    let lines: String = lines.map(|line| format!("\n  - {line}")).collect();
    if !lines.is_empty() {
        say!("\n{title}:{lines}");
    }
}

fn in_words(entry: &Entry) -> String {
    let list = |pointers: &[Pointer]| pointers.iter().map(ToString::to_string).collect::<Vec<_>>().join(" and ");
    match entry {
        Entry::Added { at, legacy_default: None } => format!("{at} is new, and the old release cannot say it."),
        Entry::Added { at, legacy_default: Some(value) } => {
            format!("{at} is new; the old release always means {value}.")
        }
        Entry::Removed { at, legacy_default: None } => format!("{at} is gone, and the new release cannot say it."),
        Entry::Removed { at, legacy_default: Some(value) } => {
            format!("{at} is gone; the new release always means {value}.")
        }
        Entry::Moved { from, to } => format!("{from} moves to {to}."),
        Entry::Values { at, pairs } => {
            let pairs: Vec<_> = pairs.iter().map(|(old, new)| format!("{old} becomes {new}")).collect();
            format!("At {at}, {}; other values have no equivalent.", pairs.join(", "))
        }
        Entry::Scaled { at, exponent } => format!("{at} is multiplied by 1e{exponent}, exactly."),
        Entry::Retyped { at, to: Retype::String } => format!("{at} changes from a number to its text."),
        Entry::Retyped { at, to: Retype::Number } => format!("{at} changes from text to a number."),
        Entry::Retyped { at, to: Retype::List } => format!("{at} becomes a list; an old value is a list of one."),
        Entry::Decimal { at, places } => {
            let zeros = "0".repeat((*places).into());
            let text = if zeros.is_empty() { "1".into() } else { format!("1.{zeros}") };
            format!("{at} changes from decimal text to a whole number, so \"{text}\" becomes 1{zeros}.")
        }
        Entry::Custom { from, to } => format!("The adapter turns {} into {}.", list(from), list(to)),
    }
}
