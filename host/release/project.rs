//! Reads a project folder: `api.toml`, `plugins/*.wasm` and `releases/<operation>/<version>/`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::api::{self, ApiSettings};
use super::{Definition, Draft, manifest};
use crate::files::{FileError, read_bytes};

pub const SQLITE_SETUP: &str = "setup.sqlite.sql";

#[derive(Default)]
pub struct Project {
    pub api: Option<ApiSettings>,
    pub plugins: Vec<(PathBuf, Vec<u8>)>,
    /// Each operation's releases in ascending order.
    pub drafts: Vec<Draft>,
    /// Each release's folder, by its operation and version.
    pub folders: HashMap<String, PathBuf>,
}

impl Project {
    pub fn read(folder: &Path) -> Result<Self, Box<FileError>> {
        let api = api::read(folder)?;
        if api.is_none() && !folder.join("releases").is_dir() {
            return Err(FileError::new(
                folder,
                "this is not a project folder: it has no `releases` folder and no api.toml",
            ));
        }
        let mut plugins = Vec::new();
        for path in entries(&folder.join("plugins"))? {
            if path.extension().is_some_and(|extension| extension == "wasm") {
                plugins.push((path.clone(), read_bytes(&path)?));
            }
        }
        let (mut drafts, mut folders) = (Vec::new(), HashMap::new());
        for operation in entries(&folder.join("releases"))? {
            if operation.join(manifest::FILE_NAME).exists() {
                return Err(FileError::new(&operation, "a release belongs in releases/<operation>/<version>/"));
            }
            for release in entries(&operation)?.into_iter().filter(|path| path.is_dir()) {
                let draft = manifest::read(&release)?;
                // A copied folder whose `version` was not raised would otherwise revise the older release.
                if let Some(twin) = folders.insert(draft.definition.to_string(), release.clone()) {
                    let reason = format!("{} is also in {}; raise `version`", draft.definition, twin.display());
                    return Err(FileError::new(&release.join(manifest::FILE_NAME), reason));
                }
                drafts.push(draft);
            }
        }
        drafts.sort_by_cached_key(|draft| (draft.definition.operation.clone(), draft.definition.version.clone()));
        Ok(Self { api, plugins, drafts, folders })
    }

    /// The drafts that no other has replaced, in their order.
    pub fn standing(&self) -> impl Iterator<Item = &Draft> {
        self.drafts.chunk_by(|one, other| one.definition.operation == other.definition.operation).flat_map(|drafts| {
            let replaced = Definition::replaced_among(drafts.iter().map(|draft| &draft.definition));
            drafts.iter().filter(move |draft| !replaced.contains_key(&draft.definition.version))
        })
    }
}

/// What a folder holds, in order and without hidden files. Anything but a folder holds nothing.
fn entries(folder: &Path) -> Result<Vec<PathBuf>, Box<FileError>> {
    if !folder.is_dir() {
        return Ok(Vec::new());
    }
    let listed = folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = listed.map_err(|error| FileError::new(folder, error))?;
    paths.retain(|path| path.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b".")));
    paths.sort();
    Ok(paths)
}
