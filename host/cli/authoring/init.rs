//! `canonhost init`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use super::draft::openapi::{Document, Files};
use super::draft::{WholeApi, read_project};
use crate::cli::output::say;
use crate::release::api::{self, ApiSettings};

const RELEASE: &str = "releases/create-note/1.0.0";

macro_rules! starter {
    ($folder:expr, $name:literal) => {
        ($folder, $name, include_str!(concat!("starter/", $name)))
    };
}

const FILES: [(&str, &str, &str); 6] = [
    starter!("", "setup.sqlite.sql"),
    starter!("", "setup.postgres.sql"),
    starter!(RELEASE, "release.toml"),
    starter!(RELEASE, "request.schema.json"),
    starter!(RELEASE, "effect.sqlite.sql"),
    starter!(RELEASE, "effect.postgres.sql"),
];

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("caller").requires("upstream"))]
#[command(group = clap::ArgGroup::new("service"))]
pub struct Init {
    folder: PathBuf,
    /// Stand in front of the service at this scheme, host and port. It needs --ask or --api-key-header
    #[arg(long, value_name = "URL", group = "service", requires = "caller", value_parser = api::origin)]
    upstream: Option<String>,
    /// Serve middleware inside an existing service, which shares the host's PostgreSQL database
    #[arg(long, group = "service", conflicts_with = "caller")]
    application: bool,
    /// A path on the service, such as /me, that answers a GET with who the caller is
    #[arg(long, value_name = "PATH", group = "caller")]
    ask: Option<String>,
    /// Where that answer has the caller's id: a JSON pointer, or the name of a header
    #[arg(long, value_name = "POINTER_OR_HEADER", default_value = "/id", requires = "ask")]
    ask_scope: String,
    /// The header with a credential that outlives every retry. For tokens that are refreshed, use --ask
    #[arg(long, value_name = "NAME", group = "caller")]
    api_key_header: Option<String>,
    /// Also draft a release for each mutating route of this OpenAPI or Swagger file
    #[arg(long, value_name = "FILE", requires = "service")]
    openapi: Option<PathBuf>,
    #[command(flatten, next_help_heading = "Settings of the sandbox")]
    settings: crate::cli::settings::SandboxFlags,
}

impl Init {
    pub fn run(self) -> anyhow::Result<()> {
        let (settings, next_step) = match &self.upstream {
            Some(url) => (self.gateway_settings(url), "Run the gateway with: canonhost dev"),
            None if self.application => (
                include_str!("starter/application.toml").to_owned(),
                "Start a host on the application's PostgreSQL database, and then: canonhost apply",
            ),
            None => return write_starter(&self.folder),
        };
        let files = self.openapi.as_deref().map(|file| (Files::read(file), file));
        let document = files.as_ref().map(|(files, file)| Document::new(files, file)).transpose()?;
        let key_header = document.as_ref().map(commonest_key_header).transpose()?.flatten();
        let key_header = key_header.map(|name| format!("key_header = {}\n", quote(name))).unwrap_or_default();
        let text = key_header + &settings;
        toml::from_str::<ApiSettings>(&text)?.normalized().check()?;
        let path = self.folder.join(api::FILE_NAME);
        ensure!(!path.exists(), "{} exists already, so nothing was written", path.display());
        std::fs::create_dir_all(&self.folder).with_context(|| self.folder.display().to_string())?;
        std::fs::write(&path, text).with_context(|| path.display().to_string())?;
        say!("Made {}. {next_step} {}", path.display(), self.folder.display());
        let Some(document) = &document else { return Ok(()) };
        WholeApi { folder: &self.folder, project: &read_project(&self.folder)?, document }
            .draft(None, &self.settings.settings())
    }

    fn gateway_settings(&self, url: &str) -> String {
        let caller = match (&self.ask, &self.api_key_header) {
            (Some(ask), _) => {
                format!("credentials = [\"Authorization\"]\nask = {}\nscope = {}", quote(ask), quote(&self.ask_scope))
            }
            (None, header) => {
                format!("credentials = [{}]\napi_key = true", quote(header.as_deref().unwrap_or_default()))
            }
        };
        format!(include_str!("starter/api.toml.in"), url = quote(url), caller = caller)
    }
}

fn quote(text: &str) -> String {
    toml::Value::from(text).to_string()
}

/// Routes that the file leaves out most likely use it too.
fn commonest_key_header<'a>(document: &Document<'a>) -> anyhow::Result<Option<&'a str>> {
    let mut counts = BTreeMap::new();
    for name in document.endpoints()?.0.iter().filter_map(|endpoint| document.key_header(endpoint)) {
        counts.entry(name.to_ascii_lowercase()).or_insert((0, name)).0 += 1;
    }
    Ok(counts.into_values().max().map(|(_, name)| name).filter(|name| !name.eq_ignore_ascii_case("idempotency-key")))
}

fn write_starter(project: &Path) -> anyhow::Result<()> {
    let files = FILES.map(|(folder, name, text)| (project.join(folder).join(name), text));
    for (path, _) in &files {
        ensure!(!path.exists(), "{} exists already, so nothing was written", path.display());
    }
    for folder in [RELEASE, "plugins"].map(|folder| project.join(folder)) {
        std::fs::create_dir_all(&folder).with_context(|| folder.display().to_string())?;
    }
    files.iter().try_for_each(|(path, text)| std::fs::write(path, text))?;
    say!("Made {0}, with the operation create-note. Run it with: canonhost dev {0}", project.display());
    Ok(())
}
