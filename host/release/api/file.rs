//! Reads a project's `api.toml`.

use std::ops::Range;
use std::path::Path;

use toml::de::DeTable;

use super::ApiSettings;
use crate::files::{FileError, read_text};
use crate::release::manifest::with_nearest_key;

pub const FILE_NAME: &str = "api.toml";

/// `None` if the project has no such file.
pub fn read(folder: &Path) -> Result<Option<ApiSettings>, Box<FileError>> {
    let path = folder.join(FILE_NAME);
    // A broken link must not pass for a file that was deleted.
    if path.symlink_metadata().is_err() {
        return Ok(None);
    }
    let text = read_text(&path)?;
    let settings = toml::from_str::<ApiSettings>(&text)
        .map_err(|error| FileError::at(&path, &text, error.span(), &with_nearest_key(error.message())))?
        .normalized();
    match settings.check() {
        Ok(()) => Ok(Some(settings)),
        Err(mistake) => Err(FileError::at(&path, &text, place_of(&text, &mistake.keys), &mistake.to_string())),
    }
}

/// Where the last of the keys stands, each inside the one before it.
fn place_of(text: &str, keys: &[String]) -> Option<Range<usize>> {
    let document = DeTable::parse(text).ok()?;
    let (mut table, mut place) = (Some(document.get_ref()), None);
    for name in keys {
        let (key, value) = table?.iter().find(|(key, _)| key.get_ref() == name)?;
        (table, place) = (value.get_ref().as_table(), Some(key.span()));
    }
    place
}
