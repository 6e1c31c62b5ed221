//! `canonhost release new`: writes one release folder, or those of a whole API, from a schema or an OpenAPI file.

mod folder;
mod label;
mod map;
mod matching;
mod one_release;
pub mod openapi;
mod pattern;
mod report;
mod response_map;
mod shared_maps;
mod whole_api;

use std::path::{Path, PathBuf};

use anyhow::bail;
use semver::Version;

use self::openapi::{Document, Files};
pub use self::whole_api::WholeApi;
use crate::protocol::Route;
use crate::release::api;
use crate::release::project::Project;

#[derive(clap::Args)]
pub struct NewRelease {
    /// The project folder
    folder: PathBuf,
    /// Without it, every mutating route of --openapi is drafted
    #[arg(requires = "version", required_unless_present = "openapi")]
    operation: Option<String>,
    version: Option<Version>,
    /// The body's JSON Schema [default: that of the earlier release]
    #[arg(long, group = "source", value_name = "FILE")]
    schema: Option<PathBuf>,
    /// An OpenAPI 3 or Swagger 2.0 file, in JSON or YAML
    #[arg(long, group = "source", value_name = "FILE")]
    openapi: Option<PathBuf>,
    /// As in "POST /orders" [default: that of the earlier release, or POST /OPERATION]
    #[arg(long, requires = "operation", value_parser = |text: &str| Route::try_from(text.to_owned()))]
    route: Option<Route>,
    /// The release that this one comes from [default: the highest lower one]
    #[arg(long, requires = "operation", value_name = "VERSION")]
    from: Option<Version>,
    /// Make a new version of the whole API, with a major for each operation that needs one
    #[arg(long, conflicts_with = "operation", value_name = "NAME")]
    label: Option<String>,
    /// Write nothing, and fail if the project is behind the file
    #[arg(long, conflicts_with = "operation")]
    check: bool,
    #[command(flatten, next_help_heading = "Settings of the sandbox")]
    settings: crate::cli::settings::SandboxFlags,
}

impl NewRelease {
    pub fn run(self) -> anyhow::Result<()> {
        match (self.operation.as_ref().zip(self.version.clone()), &self.openapi) {
            (Some((operation, version)), _) => self.draft_one(operation, version),
            (None, Some(file)) => {
                let (files, sandbox) = (Files::read(file), self.settings.settings());
                let (document, project) = (Document::new(&files, file)?, read_project(&self.folder)?);
                let whole = WholeApi { folder: &self.folder, project: &project, document: &document };
                if self.check {
                    whole.check(self.label.as_deref())
                } else {
                    whole.draft(self.label.as_deref(), &sandbox)
                }
            }
            (None, None) => bail!("name an operation and a version, or give --openapi FILE"),
        }
    }
}

/// A folder that is no project yet becomes one when its first release is written.
pub fn read_project(folder: &Path) -> anyhow::Result<Project> {
    let exists = folder.join("releases").is_dir() || folder.join(api::FILE_NAME).symlink_metadata().is_ok();
    Ok(if exists { Project::read(folder)? } else { Project::default() })
}
