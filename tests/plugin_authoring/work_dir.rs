//! An empty folder outside the checkout, in which commands run with a language's build tools on the PATH.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::UNIX_EPOCH;

use tempfile::TempDir;

use crate::gallery::guests::TARGET_DIR;
use crate::support::{Printed, World, canonhost, free_port, repository, skip};

/// The package managers' caches, which all of these tests share.
const DOWNLOADS: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/plugin-tools");

pub struct WorkDir {
    pub folder: TempDir,
    /// Compiled plugins. Each JavaScript or Python build gives different bytes, so a shared cache would only grow.
    cache: TempDir,
}

impl WorkDir {
    /// `None` if the test has been reported as skipped.
    pub fn with_tools_for(language: &str) -> Option<Self> {
        let probe = match language {
            "rust" => "test -d \"$(rustc --print target-libdir --target wasm32-unknown-unknown)\"",
            "js" => "node --version && npm --version",
            _ => "python3 -c 'import ensurepip, tomllib, venv'",
        };
        let work_dir = Self { folder: TempDir::new().unwrap(), cache: TempDir::new().unwrap() };
        match work_dir.shell(probe).succeeded {
            true => Some(work_dir),
            false => skip(&format!("the tools for {language} plugins are missing: `{probe}` fails")),
        }
    }

    /// Stops at the first command that fails, and leaves nothing running.
    pub fn shell(&self, script: &str) -> Printed {
        let mut bash = Command::new("bash");
        let script = with_shared_dependencies(script);
        bash.args(["-ec", &format!("trap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n{script}")]);
        bash.current_dir(&self.folder).env("PATH", search_path()).env("CANONHOST_CACHE_DIR", self.cache.path());
        for (variable, name) in [("npm_config_cache", "npm"), ("PIP_CACHE_DIR", "pip")] {
            bash.env(variable, Path::new(DOWNLOADS).join(name));
        }
        bash.env("CARGO_TARGET_DIR", TARGET_DIR).env("CARGO_PROFILE_DEV_DEBUG", "false");
        bash.env("LOCK_FILE", repository().join("Cargo.lock"));
        bash.env("npm_config_prefer_offline", "true").env("no_proxy", no_proxy());
        bash.env("CANONHOST_LISTEN", format!("127.0.0.1:{}", free_port())).env("CANONHOST_ADMIN_LISTEN", "127.0.0.1:0");
        Printed::by(&mut bash)
    }

    /// Like [`Self::shell`], for commands that talk to the world's host.
    pub fn shell_for(&self, world: &World, script: &str) -> Printed {
        let mut exports = String::new();
        for (variable, value) in world.host.command().get_envs().filter(|(name, _)| *name != "CANONHOST_CACHE_DIR") {
            exports += &format!("export {}='{}'\n", variable.display(), value.unwrap().display());
        }
        self.shell(&(exports + script))
    }

    /// Gives the world a host that uses the plugins that commands in this folder have already compiled.
    pub fn restart(&self, world: &mut World) {
        world.restart(&[("CANONHOST_CACHE_DIR", self.cache.path().to_str().unwrap())]);
    }

    pub fn compiled_files(&self) -> Vec<(PathBuf, std::time::SystemTime)> {
        let entries = self.cache.path().read_dir().unwrap().map(Result::unwrap);
        let mut files: Vec<_> = entries.map(|it| (it.path(), it.metadata().unwrap().modified().unwrap())).collect();
        files.sort();
        files
    }

    pub fn path(&self, inside: &str) -> PathBuf {
        self.folder.path().join(inside)
    }
}

/// Lets Cargo reuse for a new Rust project what other tests have compiled. Without the repository's lock file it would
/// pick the newest dependencies, and unless every copy of the SDK had one date it would compile each copy again.
fn with_shared_dependencies(script: &str) -> String {
    static FIRST_USE_SECONDS: LazyLock<u64> = LazyLock::new(|| UNIX_EPOCH.elapsed().unwrap().as_secs());
    let share = |line: &str| match line.strip_prefix("canonhost plugin new ").and_then(|rest| rest.split(' ').next()) {
        Some(name) if line.contains("--lang rust") => format!(
            "{line}\ncp \"$LOCK_FILE\" {name}/Cargo.lock\nfind {name}/vendor {name}/wit -exec touch -d @{} {{}} +\n",
            *FIRST_USE_SECONDS
        ),
        _ => format!("{line}\n"),
    };
    script.lines().map(share).collect()
}

fn no_proxy() -> String {
    format!("127.0.0.1,{}", std::env::var("no_proxy").unwrap_or_default())
}

fn search_path() -> OsString {
    let binary = Path::new(canonhost().get_program()).parent().map(Path::to_owned);
    let wasm = std::env::var_os("CANONHOST_TEST_WASM_BIN").map(PathBuf::from);
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    std::env::join_paths(binary.into_iter().chain(wasm).chain(std::env::split_paths(&inherited))).unwrap()
}

/// The text of each fenced block of one kind. Of the `###` sections, only the one with this title counts.
pub fn code_blocks(page: &str, kind: &str, title: &str) -> String {
    let (mut text, mut fence, mut applies) = (String::new(), None, true);
    for line in page.lines() {
        match (fence, line.strip_prefix("```")) {
            (None, Some(opened)) => fence = Some(opened),
            (Some(_), Some(_)) => fence = None,
            (Some(open), None) if open == kind && applies => text.extend([line, "\n"]),
            (None, None) if line.starts_with("##") => applies = line.strip_prefix("### ").is_none_or(|it| it == title),
            _ => {}
        }
    }
    assert!(!text.is_empty(), "the page has no {kind} block");
    text
}
