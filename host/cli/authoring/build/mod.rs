//! `canonhost plugin build`: runs the language's own tools, and leaves one component.

mod compose;
mod interpreted;
mod rust;

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, bail, ensure};

use crate::cli::output::say;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Language {
    Rust,
    #[value(alias = "javascript")]
    Js,
    Python,
}

/// The WIT world that a plugin implements.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Kind {
    Canonicalizer,
    Adapter,
}

#[derive(clap::Args)]
pub struct Build {
    /// The plugin project
    #[arg(default_value = ".")]
    folder: PathBuf,
    /// Where to write the component [default: plugin.wasm in the project]
    #[arg(long, short)]
    out: Option<PathBuf>,
}

impl Build {
    pub fn run(self) -> anyhow::Result<()> {
        let has = |file: &str| self.folder.join(file).exists();
        let build = match (has("Cargo.toml"), has("package.json"), has("pyproject.toml")) {
            (true, ..) => rust::build,
            (_, true, _) => interpreted::build_javascript,
            (.., true) => interpreted::build_python,
            _ => bail!("{} has no Cargo.toml, package.json or pyproject.toml", self.folder.display()),
        };
        let out = std::path::absolute(self.out.unwrap_or_else(|| self.folder.join("plugin.wasm")))?;
        std::fs::create_dir_all(out.parent().unwrap_or(&out)).with_context(|| out.display().to_string())?;
        build(&std::path::absolute(&self.folder)?, &out)?;
        if let Some(composed) = compose::with_stock(&std::fs::read(&out)?)? {
            std::fs::write(&out, composed)?;
        }
        say!("wrote {} ({} bytes)", out.display(), out.metadata()?.len());
        Ok(())
    }
}

/// Runs a tool with its messages on the terminal, and gives its output.
fn run(command: &mut Command, to_install: &str) -> anyhow::Result<String> {
    let tool = command.get_program().display().to_string();
    let output =
        command.stderr(Stdio::inherit()).output().with_context(|| format!("`{tool}` cannot be run; {to_install}"))?;
    let printed = String::from_utf8_lossy(&output.stdout).into_owned();
    let messages = printed.lines().filter(|line| !line.starts_with('{')).collect::<Vec<_>>().join("\n");
    ensure!(output.status.success(), "`{tool}` failed\n{messages}");
    Ok(printed)
}
