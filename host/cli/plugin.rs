//! `canonhost plugin`.

use std::path::PathBuf;

use super::arguments::ListPlugins;
use super::authoring::{build, plugin_test, scaffold};
use super::client::Client;
use super::output::Listing;
use super::release::{print_applied, request_of};
use crate::files::read_bytes;
use crate::release::project::Project;
use crate::service::admin::PluginInfo;

#[derive(clap::Subcommand)]
pub enum PluginCommand {
    /// Start a plugin project
    New(scaffold::NewPlugin),
    /// Build a plugin project into a component
    Build(build::Build),
    /// Show a request's canonical form, digest, fuel and memory, with no host
    Run(plugin_test::Run),
    /// Run the conformance checks on a component, with no host
    Test(plugin_test::Test),
    /// Upload a component. Its name and version then belong to these bytes for ever
    Upload { file: PathBuf },
    /// List the uploaded plugins
    List(Listing<ListPlugins>),
}

impl PluginCommand {
    pub async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::New(new) => new.run(),
            Self::Build(build) => build.run(),
            Self::Run(run) => run.run(),
            Self::Test(test) => test.run(),
            Self::Upload { file } => {
                let project = Project { plugins: vec![(file.clone(), read_bytes(&file)?)], ..Project::default() };
                print_applied(&Client::new()?.send(request_of(project)).await?, false);
                Ok(())
            }
            Self::List(listing) => {
                let row = |it: PluginInfo| {
                    [format!("{}@{}", it.name, it.version), it.role, it.size_bytes.to_string(), it.sha256.to_string()]
                };
                listing.print(["PLUGIN", "ROLE", "BYTES", "SHA-256"], row).await
            }
        }
    }
}
