//! Compiled plugins on local disk. Loading one runs its machine code, so nobody else may be able to write there.

use std::fs::DirBuilder;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::PathBuf;

use anyhow::Context;

use crate::protocol::Digest;

const WRITABLE_BY_OTHERS: u32 = 0o022;
const STICKY: u32 = 0o1000;

pub struct Cache {
    folder: PathBuf,
    engine_hash: u64,
}

impl Cache {
    pub fn open(folder: Option<PathBuf>, engine: &wasmtime::Engine) -> anyhow::Result<Self> {
        let base =
            || std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or(Some(std::env::home_dir()?.join(".cache")));
        let folder = folder.or_else(|| Some(base()?.join("canonhost"))).context("set --cache-dir")?;
        DirBuilder::new().recursive(true).mode(0o700).create(&folder).with_context(|| folder.display().to_string())?;
        let folder = folder.canonicalize()?;
        let user = rustix::process::geteuid().as_raw();
        // Whoever can write to a parent can swap the folder for another.
        for path in folder.ancestors() {
            let metadata = path.metadata()?;
            let guarded =
                metadata.mode() & WRITABLE_BY_OTHERS == 0 || (path != folder && metadata.mode() & STICKY != 0);
            anyhow::ensure!(guarded && [user, 0].contains(&metadata.uid()), "others can write to {}", path.display());
        }
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        Ok(Self { folder, engine_hash: hasher.finish() })
    }

    pub fn path(&self, sha256: &Digest) -> PathBuf {
        self.folder.join(format!("{sha256}-{:016x}.cwasm", self.engine_hash))
    }

    pub fn put(&self, sha256: &Digest, code: &[u8]) -> std::io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        file.write_all(code)?;
        file.as_file().sync_all()?;
        file.persist(self.path(sha256))?;
        Ok(())
    }
}
