//! Adds a version's label to `api.toml`, and leaves the rest of that file as its author wrote it.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use toml_edit::{Array, DocumentMut};

use crate::files::read_text;
use crate::release::api::{self, ApiSettings};
use crate::release::project::Project;

pub struct Label {
    pub name: String,
    pub major: u64,
    /// The file and its new text, unless it has the label already.
    edit: Option<(PathBuf, String)>,
}

impl Label {
    pub fn new(name: &str, folder: &Path, project: &Project) -> anyhow::Result<Self> {
        let mut labels = project.api.as_ref().map(|api| api.version.labels.clone()).unwrap_or_default();
        if let Some(index) = labels.iter().position(|label| label == name) {
            ensure!(index + 1 == labels.len(), "api.toml has the label {name:?} already, for an earlier version");
            return Ok(Self { name: name.to_owned(), major: labels.len() as u64, edit: None });
        }
        // Clients have named the majors without a label by their numbers, and go on doing so.
        let highest = project.drafts.iter().map(|draft| draft.definition.version.major).max().unwrap_or(0);
        labels.extend((labels.len() as u64 + 1..=highest).map(|major| major.to_string()));
        labels.push(name.to_owned());

        let path = folder.join(api::FILE_NAME);
        let mut document: DocumentMut =
            project.api.as_ref().map(|_| read_text(&path)).transpose()?.unwrap_or_default().parse()?;
        document.entry("version").or_insert_with(toml_edit::table)["labels"] =
            toml_edit::value(Array::from_iter(&labels));
        let text = document.to_string();
        toml::from_str::<ApiSettings>(&text)?.normalized().check().with_context(|| format!("--label {name:?}"))?;
        Ok(Self { name: name.to_owned(), major: labels.len() as u64, edit: Some((path, text)) })
    }

    pub fn is_new(&self) -> bool {
        self.edit.is_some()
    }

    pub fn write(&self) -> anyhow::Result<()> {
        let Some((path, text)) = &self.edit else { return Ok(()) };
        std::fs::write(path, text).with_context(|| path.display().to_string())
    }
}
