//! Installs packages for tests, once for each version of what they are made from.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use sha2::{Digest, Sha256};

use crate::support::{self, Printed};

/// What the tools leave in a package's folder when someone works there.
const GENERATED: [&str; 6] = ["node_modules", "__pycache__", "build", "dist", "types", "venv"];

/// `None` if the test has been reported as skipped.
pub fn has_program(name: &str) -> Option<()> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let is_found = std::env::split_paths(&path).any(|folder| folder.join(name).is_file());
    is_found.then_some(()).or_else(|| support::skip(&format!("{name} is not on PATH")))
}

/// A folder that `install` has filled, now or for the same `source` in an earlier run.
pub fn installed(name: &str, source: &[u8], install: impl FnOnce(&Path)) -> PathBuf {
    fill(Path::new(env!("CARGO_TARGET_TMPDIR")).join(name), source, install)
}

fn fill(folder: PathBuf, source: &[u8], install: impl FnOnce(&Path)) -> PathBuf {
    let turn = File::create(folder.with_extension("lock")).unwrap();
    turn.lock().unwrap();
    let (stamp, digest) = (folder.join("installed"), hex::encode(Sha256::digest(source)));
    if std::fs::read_to_string(&stamp).ok().as_ref() != Some(&digest) {
        _ = std::fs::remove_dir_all(&folder);
        std::fs::create_dir(&folder).unwrap();
        install(&folder);
        std::fs::write(stamp, digest).unwrap();
    }
    folder
}

/// Copies files and folders of the repository, each to its place in a folder outside the checkout, and runs the commands there.
/// Nothing in the checkout can then stand in for a file or a dependency that a package lacks.
pub fn outside_checkout(name: &str, copies: &[(&str, &str)], commands: &[&str]) -> PathBuf {
    let with_places = |&(original, place): &(&str, &str)| {
        let (original, place) = (support::repository().join(original), PathBuf::from(place));
        let files = files_under(&original).into_iter();
        files.map(move |file| {
            (
                place.iter().chain(file.strip_prefix(&original).unwrap()).collect::<PathBuf>(),
                std::fs::read(file).unwrap(),
            )
        })
    };
    let files: Vec<_> = copies.iter().flat_map(with_places).collect();
    let parts = files.iter().flat_map(|(place, content)| [place.as_os_str().as_encoded_bytes(), content]);
    let source: Vec<_> = parts.chain(commands.iter().map(|command| command.as_bytes())).collect();
    let checkout = hex::encode(&Sha256::digest(env!("CARGO_TARGET_TMPDIR"))[..6]);
    let folder = std::env::temp_dir().join(format!("canonhost-{checkout}-{name}"));
    fill(folder, &source.concat(), |folder| {
        for (place, content) in &files {
            let copy = folder.join(place);
            std::fs::create_dir_all(copy.parent().unwrap()).unwrap();
            std::fs::write(copy, content).unwrap();
        }
        for command in commands {
            Printed::by(Command::new("sh").current_dir(folder).args(["-c", command])).success();
        }
    })
}

fn files_under(path: &Path) -> Vec<PathBuf> {
    let is_source = |name: &str| !name.starts_with('.') && !GENERATED.contains(&name);
    let walk = walkdir::WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
    let sources = walk.filter_entry(|entry| entry.file_name().to_str().is_some_and(is_source));
    sources.map(|entry| entry.unwrap().into_path()).filter(|path| path.is_file()).collect()
}
