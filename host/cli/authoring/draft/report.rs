//! What drafting a whole API did, and what it leaves to a person.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::ensure;

use super::openapi::Failure;
use crate::cli::output::say;
use crate::release::Definition;

const MAX_NAMED: usize = 10;

#[derive(Default)]
pub struct Report {
    pub new: Vec<String>,
    pub minors: Vec<String>,
    pub majors: Vec<String>,
    pub unchanged: usize,
    /// For `--check`, which does not find out whether a minor would do.
    pub changed: Vec<String>,
    /// Each with the reasons.
    pub need_major: Vec<String>,
    pub need_editing: Vec<String>,
    pub questions: Vec<(PathBuf, usize)>,
    /// The operations that have each field.
    pub key_like_fields: BTreeMap<String, Vec<String>>,
    pub gone: Vec<String>,
    pub failures: Vec<Failure>,
}

pub fn key_field_hint(field: &str) -> String {
    format!(
        "{field} looks like an idempotency key. If it is one, set key_field = {} before you apply.",
        toml::Value::from(field)
    )
}

fn some_of(names: &[String]) -> String {
    let (named, more) = names.split_at(names.len().min(MAX_NAMED));
    named.join(", ") + &if more.is_empty() { String::new() } else { format!(" and {} more", more.len()) }
}

fn section(title: &str, lines: impl IntoIterator<Item = String>) -> Option<String> {
    let lines: String = lines.into_iter().map(|line| format!("\n  {}", line.replace('\n', "\n  "))).collect();
    (!lines.is_empty()).then(|| format!("\n{title}:{lines}"))
}

impl Report {
    pub fn add_gone(&mut self, Definition { operation, version, route, .. }: &Definition) {
        self.gone.push(format!("{route}: canonhost release retire {operation} {}", version.major));
    }

    /// Fails if a route could not be drafted. `verb` says what became of the releases.
    pub fn print(mut self, verb: &str) -> anyhow::Result<()> {
        let kinds = [("first release", &self.new), ("minor", &self.minors), ("major", &self.majors)];
        for (kind, names) in kinds.into_iter().chain([("later release", &self.changed)]).filter(|it| !it.1.is_empty()) {
            say!("{verb} {} {kind}{}: {}", names.len(), if names.len() == 1 { "" } else { "s" }, some_of(names));
        }
        if self.unchanged > 0 {
            say!("{} {} unchanged", self.unchanged, if self.unchanged == 1 { "route is" } else { "routes are" });
        }
        self.questions.sort();
        let sections = [
            section("These need a major, which `--label NAME` drafts as a new version of the API", self.need_major),
            section(
                "Answer the `open_questions` in these files",
                self.questions.iter().map(|(file, count)| format!("{} ({count})", file.display())),
            ),
            section("These need editing", self.need_editing),
            section("The file does not have these routes. Each stays live until you retire it", self.gone),
        ];
        sections.into_iter().flatten().for_each(|section| say!("{section}"));
        for (field, operations) in &self.key_like_fields {
            say!("\n{} It is in {}.", key_field_hint(field), some_of(operations));
        }
        let failures = self.failures.iter().map(|Failure { route, cause }| format!("{route}: {cause:#}"));
        let failures = section("These cannot be drafted", failures).unwrap_or_default();
        ensure!(failures.is_empty(), "{}", failures.trim_start());
        Ok(())
    }
}
