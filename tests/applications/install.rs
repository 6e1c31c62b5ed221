//! Installs packages for tests, once for each version of what they are made from.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use sha2::{Digest, Sha256};

use crate::support::{self, Printed};

/// What the tools leave in an example's folder when someone works there.
const GENERATED: [&str; 5] = ["node_modules", "__pycache__", "build", "types", "venv"];

/// `None` if the test has been reported as skipped.
pub fn has_program(name: &str) -> Option<()> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let is_found = std::env::split_paths(&path).any(|folder| folder.join(name).is_file());
    is_found.then_some(()).or_else(|| support::skip(&format!("{name} is not on PATH")))
}

/// A folder that `install` has filled, now or for the same `source` in an earlier run.
pub fn installed(name: &str, source: &[u8], install: impl FnOnce(&Path)) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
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

/// A copy of an example, in which these commands have run.
pub fn example(name: &str, commands: &[&str]) -> PathBuf {
    let original = support::repository().join("examples").join(name);
    let files = files_under(&original);
    let source: Vec<_> = files.iter().flat_map(|file| std::fs::read(file).unwrap()).collect();
    installed(name, &source, |folder| {
        for file in &files {
            let copy = folder.join(file.strip_prefix(&original).unwrap());
            std::fs::create_dir_all(copy.parent().unwrap()).unwrap();
            std::fs::copy(file, copy).unwrap();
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
