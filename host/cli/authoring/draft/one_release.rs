//! Drafts the next release of one operation.

use std::path::Path;

use anyhow::{anyhow, ensure};
use semver::Version;

use super::folder::{Folder, RESPONSE_FILE};
use super::openapi::{Document, Files};
use super::report::key_field_hint;
use super::{NewRelease, map, pattern, read_project};
use crate::cli::authoring::local_project::LocalProject;
use crate::cli::output::say;
use crate::files::read_json;
use crate::protocol::Route;
use crate::release::api::ApiSettings;
use crate::release::{check, is_plain_name, manifest, nearest};

impl NewRelease {
    pub(super) fn draft_one(&self, name: &str, version: Version) -> anyhow::Result<()> {
        ensure!(is_plain_name(name), "an operation's name is 1 to 100 letters, digits, `-`, `_` or `.`");
        let target = self.folder.join("releases").join(name).join(version.to_string());
        ensure!(!target.exists(), "{} exists already", target.display());
        let project = read_project(&self.folder)?;
        ensure!(
            self.schema.is_some()
                || self.openapi.is_some()
                || project.drafts.iter().any(|it| it.definition.operation == name),
            "the first release of an operation needs --schema FILE or --openapi FILE"
        );
        let local = LocalProject::open(&project, &self.settings.settings())?;
        let local = local.operation(name)?;
        let releases = local.operation.releases.iter().zip(&local.operation.lineage.0);
        let parent =
            releases.filter(|(_, node)| node.replacement.is_none()).map(|(listed, _)| &listed.release).rfind(|it| {
                self.from.as_ref().map_or(it.definition.version < version, |from| it.definition.version == *from)
            });
        let route = self.route.clone().or(parent.map(|parent| parent.definition.route.clone()));
        let route = route.map_or_else(|| format!("POST /{name}").try_into(), Ok).map_err(anyhow::Error::msg)?;
        let parent_folder = parent.and_then(|parent| project.folders.get(&parent.definition.to_string()));
        let mut folder =
            Folder::new((name, version), route.clone(), parent_folder.map(|it| &**it), project.api.as_ref())?;
        ensure!(
            parent.is_some() || (self.from.is_none() && local.operation.releases.is_empty()),
            "{name} has no such earlier release, or it has been replaced"
        );

        let mut notes = Vec::new();
        if let Some(file) = &self.openapi {
            notes = describe(&mut folder, file, &route, project.api.as_ref())?;
        } else if let Some(file) = &self.schema {
            let mut schema = read_json(file)?;
            pattern::rewrite_all(&mut schema);
            folder.set_schema(Some(&schema));
        }
        let draft = folder.draft(&self.folder)?;
        let (tables, questions, refusal) = match parent {
            Some(parent) => {
                let step = map::draft(parent, draft, &local.context())?;
                (step.table(""), step.map.open.len(), step.refusal)
            }
            None => (String::new(), 0, check::admit(draft, &local.context()).err()),
        };
        say!("wrote {}", folder.write(&self.folder, &tables)?.display());
        match (questions, refusal) {
            (0, None) => say!("It passes the checks. See that its effect reads the request as it now is."),
            (0, Some(refusal)) => say!("It needs editing:{refusal}"),
            (count, _) => {
                say!("It needs editing: answer the `open_questions` in its {} ({count}).", manifest::FILE_NAME)
            }
        }
        notes.iter().for_each(|note| say!("{note}"));
        Ok(())
    }
}

/// Gives what the author should know of it.
fn describe(folder: &mut Folder, file: &Path, route: &Route, api: Option<&ApiSettings>) -> anyhow::Result<Vec<String>> {
    let files = Files::read(file);
    let document = Document::new(&files, file)?;
    let (endpoints, failures) = document.endpoints()?;
    let found = endpoints.iter().find(|it| it.route.is_equivalent(route));
    let Some(endpoint) = found.or_else(|| endpoints.iter().find(|it| it.bare_route.is_equivalent(route))) else {
        let is_wanted = |listed: &str| listed.rsplit(' ').next().is_some_and(|path| route.path().ends_with(path));
        let routes: Vec<_> = endpoints.iter().map(|endpoint| endpoint.route.to_string()).collect();
        let near = nearest(&route.to_string(), routes.iter().map(String::as_str));
        let hint = near.map(|near| format!(", perhaps with {near}")).unwrap_or_default();
        let cause = failures.into_iter().find(|failure| is_wanted(&failure.route)).map(|failure| failure.cause);
        return Err(cause.unwrap_or_else(|| anyhow!("{} has no {route}; give --route{hint}", file.display())));
    };
    let described = document.describe(endpoint)?;
    folder.describe(&described, api)?;
    folder.set_file(RESPONSE_FILE, document.response_schema(endpoint).as_ref());
    let prefix = found.is_none().then(|| format!("By the file's `servers`, clients send this as {}.", endpoint.route));
    let key = described.key_like_field.filter(|_| !folder.has_key_field(api)).map(|field| key_field_hint(&field));
    Ok(prefix.into_iter().chain(key).collect())
}
