//! Builds plugins from Rust source.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use crate::support::{Printed, World, canonhost, repository, skip};

/// Every test builds its Rust plugins here, so that the SDK's dependencies are compiled once. That holds only while all
/// of their manifests have the same `[profile.plugin]`.
pub const TARGET_DIR: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/plugins");

/// Sets a command up to build for WebAssembly. `None` if the test has been reported as skipped.
pub fn with_toolchain(command: &mut Command) -> Option<&mut Command> {
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    let preferred = std::env::var_os("CANONHOST_TEST_WASM_BIN").map(PathBuf::from);
    let path = std::env::join_paths(preferred.into_iter().chain(std::env::split_paths(&inherited))).unwrap();
    let mut rustc = Command::new("rustc");
    rustc.env("PATH", &path).args(["--print", "target-libdir", "--target", "wasm32-unknown-unknown"]);
    if !Path::new(Printed::by(&mut rustc).stdout.trim()).exists() {
        return skip("add Rust's wasm32-unknown-unknown target, or set CANONHOST_TEST_WASM_BIN");
    }
    Some(command.env("PATH", path).env("CARGO_TARGET_DIR", TARGET_DIR))
}

/// Builds the crate in a folder of the repository.
pub fn build(folder: &str) -> Option<Vec<u8>> {
    let out = tempfile::NamedTempFile::new().unwrap();
    let mut command = canonhost();
    command.args(["plugin", "build"]).arg(repository().join(folder)).arg("--out").arg(out.path());
    Printed::by(with_toolchain(&mut command)?).success();
    Some(std::fs::read(out.path()).unwrap())
}

#[derive(Clone, Copy)]
pub enum Guest {
    Adapter,
    Canonicalizer,
    Undeclared,
}

impl Guest {
    pub fn component(self) -> Option<&'static [u8]> {
        static BUILT: [OnceLock<Option<Vec<u8>>>; 3] = [const { OnceLock::new() }; 3];
        let name = ["adapter", "canonicalizer", "undeclared"][self as usize];
        with_toolchain(&mut canonhost())?;
        BUILT[self as usize].get_or_init(|| build(&format!("tests/gallery/guests/{name}"))).as_deref()
    }

    pub fn upload(self, world: &World) -> Option<String> {
        Some(world.host.cli_with("plugin upload", &[&world.file("guest.wasm", self.component()?)]).success())
    }

    /// A world whose host has this plugin.
    pub fn world(self) -> Option<World> {
        let world = World::on_sqlite();
        self.upload(&world).map(|_| world)
    }
}
