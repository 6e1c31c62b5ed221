//! Compiled plugins on local disk. Loading one runs its machine code, so it must be a file that nobody else could have
//! written or put under that name.
//!
//! The folder that the operator names may be open to others, so each user has a private folder inside it. The host never
//! takes a permission away again: what is private now has therefore always been private.

use std::fs::{DirBuilder, File, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use rustix::fs::{AtFlags, Dir, Mode, OFlags, openat, renameat, unlinkat};
use wasmtime::Engine;
use wasmtime::component::Component;

use crate::protocol::Digest;

const WRITABLE_BY_OTHERS: u32 = 0o022;
const STICKY: u32 = 0o1000;
/// Without `NONBLOCK`, a pipe under a file's name would hold the host up for good.
const READ: OFlags = OFlags::RDONLY.union(OFlags::NOFOLLOW).union(OFlags::NONBLOCK).union(OFlags::CLOEXEC);

pub struct Cache {
    folder: PathBuf,
    engine: Engine,
    engine_hash: u64,
    /// A mapped file costs less memory than a copy, but it follows later changes. On a shared volume those can come from
    /// others, since each new mount opens every file to the group.
    may_map_files: bool,
}

impl Cache {
    pub fn open(parent: Option<PathBuf>, engine: &Engine) -> anyhow::Result<Self> {
        let base =
            || std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or(Some(std::env::home_dir()?.join(".cache")));
        let parent = parent.or_else(|| Some(base()?.join("canonhost"))).context("set --cache-dir")?;
        let created = DirBuilder::new().recursive(true).mode(0o700).create(&parent);
        let parent = created.and_then(|()| parent.canonicalize()).with_context(|| parent.display().to_string())?;
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        Ok(Self {
            folder: parent.join(format!("user-{}", user())),
            engine: engine.clone(),
            engine_hash: hasher.finish(),
            may_map_files: is_out_of_others_reach(&parent),
        })
    }

    pub fn get(&self, sha256: &Digest) -> Option<Component> {
        let (folder, name) = (self.open_folder().ok()?, self.file_name(sha256));
        let mut file = File::from(openat(&folder, &name, READ, Mode::empty()).ok()?);
        let is_trusted = |file: &File| is_private(&folder) && is_private(file);
        if !is_trusted(&file) {
            return None;
        }
        // SAFETY: only this user can write to the file or change where its path leads, and the cache replaces files whole.
        let map = || unsafe { Component::deserialize_file(&self.engine, self.folder.join(&name)) }.ok();
        // Mapping fails on a volume that is mounted `noexec`, where a copy still works.
        self.may_map_files.then(map).flatten().or_else(|| {
            let mut code = Vec::new();
            file.read_to_end(&mut code).ok()?;
            // SAFETY: the file and its folder are private even after the last byte was read.
            is_trusted(&file).then(|| unsafe { Component::deserialize(&self.engine, &code) }.ok())?
        })
    }

    pub fn put(&self, sha256: &Digest, code: &[u8]) -> anyhow::Result<()> {
        let write = || -> anyhow::Result<()> {
            let (folder, temporary) = (self.private_folder()?, format!(".{:016x}", rand::random::<u64>()));
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let mut file = File::from(openat(&folder, &temporary, flags, Mode::RUSR | Mode::WUSR)?);
            let written = file.write_all(code).and_then(|()| file.sync_all());
            let renamed = written.and_then(|()| Ok(renameat(&folder, &temporary, &folder, self.file_name(sha256))?));
            Ok(renamed.inspect_err(|_| _ = unlinkat(&folder, &temporary, AtFlags::empty()))?)
        };
        write().with_context(|| self.folder.display().to_string())
    }

    fn file_name(&self, sha256: &Digest) -> String {
        format!("{sha256}-{:016x}.cwasm", self.engine_hash)
    }

    fn open_folder(&self) -> io::Result<File> {
        Ok(rustix::fs::open(&self.folder, READ | OFlags::DIRECTORY, Mode::empty())?.into())
    }

    /// Makes the folder, in place of one that has been opened to others, as Kubernetes does for `fsGroup`.
    fn private_folder(&self) -> anyhow::Result<File> {
        if let Ok(folder) = self.open_folder() {
            if is_private(&folder) {
                return Ok(folder);
            }
            ensure!(folder.metadata()?.uid() == user(), "it belongs to another user");
            tracing::info!("others could write to {}, so its plugins are compiled again", self.folder.display());
            // The path may lead elsewhere by now, so files are removed through the open folder.
            for entry in Dir::read_from(&folder)? {
                _ = unlinkat(&folder, entry?.file_name(), AtFlags::empty());
            }
            // Another host may be doing the same, so only the result counts.
            _ = std::fs::remove_dir(&self.folder);
        }
        let created = DirBuilder::new().mode(0o700).create(&self.folder);
        let folder = self.open_folder().map_err(|error| created.err().unwrap_or(error))?;
        ensure!(is_private(&folder), "others can write to it");
        Ok(folder)
    }
}

fn user() -> u32 {
    rustix::process::geteuid().as_raw()
}

fn is_private(file: &File) -> bool {
    file.metadata().is_ok_and(|metadata| metadata.uid() == user() && metadata.mode() & WRITABLE_BY_OTHERS == 0)
}

/// Whoever can write to a folder above can swap this one for another, unless that folder is sticky.
fn is_out_of_others_reach(folder: &Path) -> bool {
    folder.ancestors().all(|path| {
        let is_guarded = |metadata: Metadata| {
            let is_sticky_above = path != folder && metadata.mode() & STICKY != 0;
            [user(), 0].contains(&metadata.uid()) && (metadata.mode() & WRITABLE_BY_OTHERS == 0 || is_sticky_above)
        };
        path.metadata().is_ok_and(is_guarded)
    })
}
