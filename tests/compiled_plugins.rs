//! The cache of compiled plugins, on volumes as deployments mount them.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use walkdir::WalkDir;

use crate::support::{Printed, canonhost, repository, skip};

const NOBODY: u32 = 65534;

struct Volume {
    root: TempDir,
}

impl Volume {
    fn with_mode(mode: u32) -> Self {
        let volume = Self { root: TempDir::new().unwrap() };
        set_mode(volume.root.path(), mode);
        fs::write(volume.root.path().join("request.json"), "{}").unwrap();
        volume
    }

    fn shared() -> Self {
        Self::with_mode(0o2775)
    }

    fn private_folder(&self) -> PathBuf {
        self.root.path().join(format!("user-{}", rustix::process::geteuid().as_raw()))
    }

    /// Loads one plugin, and gives the file that then holds its code.
    fn load_plugin_from(&self, cache: &Path) -> Option<CachedFile> {
        let mut run = canonhost();
        run.args(["plugin", "run"]).arg(repository().join("plugins/released/json-1.0.0.wasm"));
        Printed::by(run.arg("--request").arg(self.root.path().join("request.json")).arg("--cache-dir").arg(cache))
            .success();
        let mut entries = WalkDir::new(self.root.path()).into_iter().map(Result::unwrap);
        let file = entries.find(|entry| entry.path().extension().is_some_and(|it| it == "cwasm"))?;
        let metadata = file.metadata().unwrap();
        Some(CachedFile {
            path: file.into_path(),
            written: metadata.modified().unwrap(),
            mode: metadata.mode() & 0o777,
        })
    }

    fn load_plugin(&self) -> CachedFile {
        self.load_plugin_from(self.root.path()).expect("nothing was cached")
    }

    /// Asserts that the file is not loaded, and that the one that takes its place is.
    #[track_caller]
    fn replaces(&self, file: &CachedFile) {
        let replacement = self.load_plugin();
        assert_ne!(replacement.written, file.written, "the file was loaded");
        assert_eq!(replacement.mode, 0o600);
        assert_eq!(self.load_plugin(), replacement, "the plugin was compiled again");
    }
}

#[derive(Debug, PartialEq)]
struct CachedFile {
    path: PathBuf,
    written: std::time::SystemTime,
    mode: u32,
}

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

fn is_root() -> Option<()> {
    rustix::process::geteuid().is_root().then_some(()).or_else(|| skip("only root can give a file to another user"))
}

#[test]
fn a_group_writable_volume_caches_again_after_a_mount_has_opened_its_files_to_the_group() {
    let volume = Volume::shared();
    let file = volume.load_plugin();
    assert_eq!(volume.load_plugin(), file, "the plugin was compiled again");

    set_mode(&volume.private_folder(), 0o2770);
    set_mode(&file.path, 0o660);
    volume.replaces(&file);
}

#[test]
fn a_file_that_others_could_have_written_or_renamed_is_not_loaded() {
    let volume = Volume::shared();
    let file = volume.load_plugin();
    set_mode(&file.path, 0o620);
    volume.replaces(&file);

    let file = volume.load_plugin();
    set_mode(&volume.private_folder(), 0o770);
    volume.replaces(&file);
}

#[test]
fn what_another_user_owns_is_not_loaded() {
    let Some(()) = is_root() else { return };
    let volume = Volume::shared();
    let file = volume.load_plugin();
    chown(&file.path, Some(NOBODY), None).unwrap();
    volume.replaces(&file);

    fs::remove_file(&file.path).unwrap();
    chown(volume.private_folder(), Some(NOBODY), None).unwrap();
    assert_eq!(volume.load_plugin_from(volume.root.path()), None);
}

#[test]
fn a_link_in_place_of_the_private_folder_is_not_followed() {
    let (volume, elsewhere) = (Volume::shared(), TempDir::new().unwrap());
    symlink(elsewhere.path(), volume.private_folder()).unwrap();
    assert_eq!(volume.load_plugin_from(volume.root.path()), None);
    assert_eq!(elsewhere.path().read_dir().unwrap().count(), 0);
}

/// For a dynamic user, systemd links the cache directory to one under `private`, which the service does not own.
#[test]
fn the_cache_directory_of_a_dynamic_user_is_used() {
    let Some(()) = is_root() else { return };
    let volume = Volume::with_mode(0o755);
    let [private, link] = ["private", "canonhost"].map(|name| volume.root.path().join(name));
    fs::create_dir_all(private.join("canonhost")).unwrap();
    chown(&private, Some(NOBODY), None).unwrap();
    symlink("private/canonhost", &link).unwrap();
    let file = volume.load_plugin_from(&link).expect("nothing was cached");
    assert_eq!(volume.load_plugin_from(&link), Some(file), "the plugin was compiled again");
}
