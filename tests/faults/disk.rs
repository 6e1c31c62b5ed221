//! A tmpfs that can be made to run out of space.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::support::{Printed, eventually, skip};

/// Only what is written takes memory.
const ROOMY: &str = "size=4g";
const FILLER_BYTES: usize = 1 << 20;

pub struct Disk {
    /// Unmounts once its input closes, even if this process is killed.
    janitor: Child,
    folder: TempDir,
}

fn mount(options: &str, folder: &Path) -> Printed {
    Printed::by(Command::new("mount").args(["-t", "tmpfs", "-o", options, "tmpfs"]).arg(folder))
}

impl Disk {
    /// `None` if this has been reported as skipped.
    pub fn mount() -> Option<Self> {
        let folder = TempDir::new().unwrap();
        if !mount(ROOMY, folder.path()).succeeded {
            return skip("the full disk is left out, since this user may not mount a tmpfs");
        }
        let mut janitor = Command::new("sh");
        janitor.args(["-c", r#"read _; umount -l "$0""#]).arg(folder.path());
        Some(Self { janitor: janitor.stdin(Stdio::piped()).process_group(0).spawn().unwrap(), folder })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Shrinks the disk to a little more than it holds, and takes the rest. Space that is freed needs another call.
    pub fn fill(&self) {
        eventually("the disk is full", || {
            let space = rustix::fs::statvfs(self.path()).unwrap();
            let used = (space.f_blocks - space.f_bfree) * space.f_frsize;
            mount(&format!("remount,size={}", used + FILLER_BYTES as u64 / 2), self.path());
            let filler = self.path().join(format!("filler-{used}"));
            std::fs::write(filler, vec![1; FILLER_BYTES])
                .err()
                .filter(|it| it.kind() == std::io::ErrorKind::StorageFull)
        });
    }

    pub fn free(&self) {
        mount(&format!("remount,{ROOMY}"), self.path()).success();
        let entries = self.path().read_dir().unwrap().flatten();
        for filler in entries.filter(|entry| entry.file_name().to_string_lossy().starts_with("filler-")) {
            std::fs::remove_file(filler.path()).unwrap();
        }
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        _ = self.janitor.wait();
    }
}
