//! `canonhost release new`: writes a release folder from a schema or an OpenAPI file.

mod map;
mod openapi;
mod openapi_schema;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use semver::Version;
use serde_json::Value;
use toml::Table;

use super::local_operation::LocalOperation;
use crate::cli::output::say;
use crate::files;
use crate::protocol::Route;
use crate::release::project::Project;
use crate::release::{check, is_plain_name, manifest};

const SCHEMA_FILE: &str = "request.schema.json";
const NEEDS_SOURCE: &str = "the first release of an operation needs --schema FILE or --openapi FILE";
const PLACEHOLDER: &str = include_str!("../starter/placeholder.sql");

#[derive(clap::Args)]
pub struct NewRelease {
    /// The project folder
    folder: PathBuf,
    operation: String,
    version: Version,
    /// The body's JSON Schema [default: that of the earlier release]
    #[arg(long, group = "source", value_name = "FILE")]
    schema: Option<PathBuf>,
    /// An OpenAPI 3.0 or 3.1 file, in JSON or YAML
    #[arg(long, group = "source", value_name = "FILE")]
    openapi: Option<PathBuf>,
    /// As in "POST /orders" [default: that of the earlier release, or POST /OPERATION]
    #[arg(long, value_parser = |text: &str| Route::try_from(text.to_owned()))]
    route: Option<Route>,
    /// The release that this one comes from [default: the highest lower one]
    #[arg(long, value_name = "VERSION")]
    from: Option<Version>,
    #[command(flatten, next_help_heading = "Settings of the sandbox")]
    settings: crate::cli::settings::SandboxFlags,
}

/// What a schema or an OpenAPI file says about a request. A setting that it omits is taken from the earlier release.
#[derive(Default)]
struct Described {
    schema: Option<Value>,
    query: Option<BTreeSet<String>>,
    headers: Option<BTreeSet<String>>,
    key_header: Option<String>,
    is_form: Option<bool>,
}

impl NewRelease {
    pub fn run(self) -> anyhow::Result<()> {
        let (name, version) = (&self.operation, &self.version);
        ensure!(is_plain_name(name), "an operation's name is 1 to 100 letters, digits, `-`, `_` or `.`");
        let releases = self.folder.join("releases");
        let target = releases.join(name).join(version.to_string());
        ensure!(!target.exists(), "{} exists already", target.display());
        ensure!(self.schema.is_some() || self.openapi.is_some() || releases.is_dir(), "{NEEDS_SOURCE}");
        fs::create_dir_all(&releases).with_context(|| releases.display().to_string())?;
        let project = Project::read(&self.folder)?;
        let local = LocalOperation::open(&project, name, &self.settings.settings())?;
        let mut earlier = local.operation.releases.iter().map(|listed| &listed.release);
        let parent = earlier.rfind(|it| {
            self.from.as_ref().map_or(it.definition.version < *version, |from| it.definition.version == *from)
        });
        ensure!(
            parent.is_some() || (self.from.is_none() && local.operation.releases.is_empty()),
            "{name} has no such earlier release"
        );

        let route = self.route.clone().or(parent.map(|parent| parent.definition.route.clone()));
        let route = route.map_or_else(|| format!("POST /{name}").try_into(), Ok).map_err(anyhow::Error::msg)?;
        let described = match (&self.openapi, &self.schema, parent) {
            (Some(file), ..) => openapi::describe(file, &route)?,
            (_, Some(file), _) => Described { schema: Some(files::read_json(file)?), ..Described::default() },
            (.., Some(parent)) => {
                let schema = parent.definition.schema.as_deref().map(serde_json::from_str).transpose()?;
                Described { schema, ..Described::default() }
            }
            (None, None, None) => bail!(NEEDS_SOURCE),
        };
        // The release is written to a temporary folder first, so that a failure leaves nothing behind.
        let staging = tempfile::Builder::new().prefix(".new").tempdir_in(&releases)?;
        let folder = staging.path().join("release");
        fs::create_dir(&folder)?;
        let parent_folder = parent.and_then(|parent| project.folders.get(&parent.definition.to_string()));
        let mut text = self.write_files(&folder, parent_folder.map(PathBuf::as_path), &route, described)?;
        fs::write(folder.join(manifest::FILE_NAME), &text)?;

        let draft = manifest::read(&folder)?;
        let (questions, refusal) = match parent {
            Some(parent) => {
                let drafted = map::draft(parent, draft, &local.context())?;
                text += &drafted.table;
                (drafted.questions, drafted.refusal)
            }
            None => (0, check::admit(draft, &local.context()).err()),
        };
        fs::write(folder.join(manifest::FILE_NAME), text)?;
        fs::create_dir_all(releases.join(name))?;
        fs::rename(&folder, &target)?;
        say!("wrote {}", target.display());
        match (questions, refusal) {
            (0, None) => say!("It passes the checks. See that its effect reads the request as it now is."),
            (0, Some(refusal)) => say!("It needs editing:{refusal}"),
            (count, _) => {
                say!("It needs editing: answer the `open_questions` in its {} ({count}).", manifest::FILE_NAME)
            }
        }
        Ok(())
    }

    /// Writes the schema and the effect, and gives the manifest without its `[adapter]`.
    fn write_files(
        &self,
        folder: &Path,
        parent: Option<&Path>,
        route: &Route,
        described: Described,
    ) -> anyhow::Result<String> {
        let mut keys = Table::new();
        if let Some(parent) = parent {
            keys = files::read_text(&parent.join(manifest::FILE_NAME))?.parse()?;
        }
        let dropped = ["operation", "version", "route", "schema", "adapter", "response", "verify_only", "digest"];
        if keys.contains_key("verify_only") && !keys.contains_key("effect") {
            keys.retain(|key, _| !key.starts_with("canonicalizer"));
        }
        keys.retain(|key, _| !dropped.contains(&key));

        let is_new_effect = !keys.contains_key("effect");
        let effect = keys.entry("effect").or_insert_with(|| Table::new().into());
        let effect = effect.as_table_mut().ok_or_else(|| anyhow!("the earlier release's `effect` is no table"))?;
        for engine in ["sqlite", "postgres"] {
            let carried = effect
                .get(engine)
                .and_then(|file| Some(files::read_text(&parent?.join(file.as_str()?))))
                .transpose()?;
            if let Some(sql) = carried.or(is_new_effect.then(|| PLACEHOLDER.into())) {
                let file = format!("effect.{engine}.sql");
                fs::write(folder.join(&file), sql)?;
                effect.insert(engine.into(), file.into());
            }
        }
        for (key, names) in [("query", described.query), ("headers", described.headers)] {
            match names {
                Some(none) if none.is_empty() => _ = keys.remove(key),
                Some(names) => _ = keys.insert(key.into(), Vec::from_iter(names).into()),
                None => {}
            }
        }
        keys.extend(described.key_header.map(|name| ("key_header".to_owned(), name.into())));
        let stock = |is_form| toml::Value::from(if is_form { "form@1.0.0" } else { "json@1.0.0" });
        let canonicalizer = keys.entry("canonicalizer").or_insert_with(|| stock(false));
        if let Some(is_form) = described.is_form.filter(|is_form| *canonicalizer == stock(!is_form)) {
            *canonicalizer = stock(is_form);
        }

        let quoted = toml::Value::from(route.to_string());
        let mut text =
            format!("operation = \"{}\"\nversion = \"{}\"\nroute = {quoted}\n", self.operation, self.version);
        if let Some(schema) = described.schema {
            fs::write(folder.join(SCHEMA_FILE), serde_json::to_string_pretty(&schema)? + "\n")?;
            text += &format!("schema = \"{SCHEMA_FILE}\"\n");
        }
        Ok(text + &toml::to_string(&keys)?)
    }
}
