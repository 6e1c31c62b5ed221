//! `canonhost plugin build`: runs the language's own tools, and leaves one component.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, bail, ensure};
use serde_json::Value;

use crate::cli::output::say;

const TARGET: &str = "wasm32-unknown-unknown";

/// Where a project's component goes, and where the other commands look for it.
pub const COMPONENT: &str = "plugin.wasm";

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
        let out = std::path::absolute(self.out.unwrap_or_else(|| self.folder.join(COMPONENT)))?;
        std::fs::create_dir_all(out.parent().unwrap_or(&out))?;
        let has = |file: &str| self.folder.join(file).exists();
        match (has("Cargo.toml"), has("package.json"), has("pyproject.toml")) {
            (true, ..) => build_rust(&self.folder, &out)?,
            (_, true, _) => build_javascript(&self.folder, &out)?,
            (.., true) => build_python(&self.folder, &out)?,
            _ => bail!("{} has no Cargo.toml, package.json or pyproject.toml", self.folder.display()),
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

fn build_rust(folder: &Path, out: &Path) -> anyhow::Result<()> {
    let to_install = "install Rust, which rustup.rs explains";
    let libraries = run(
        Command::new("rustc").current_dir(folder).args(["--print", "target-libdir", "--target", TARGET]),
        to_install,
    )?;
    ensure!(
        Path::new(libraries.trim()).exists(),
        "Rust lacks its WebAssembly target; run `rustup target add {TARGET}`"
    );

    // Panic messages would otherwise carry this machine's paths into the component.
    let home =
        std::env::var_os("CARGO_HOME").map(PathBuf::from).or(std::env::home_dir().map(|home| home.join(".cargo")));
    let registries = home.and_then(|home| home.join("registry/src").read_dir().ok()).into_iter().flatten().flatten();
    let flags: Vec<_> =
        registries.map(|registry| format!("--remap-path-prefix={}=crates", registry.path().display())).collect();
    let mut cargo = Command::new("cargo");
    cargo.current_dir(folder).args(["build", "--profile", "plugin", "--target", TARGET]);
    cargo
        .args(["--message-format", "json-render-diagnostics", "--config"])
        .arg(format!("target.{TARGET}.rustflags={flags:?}"));
    let messages = run(&mut cargo, to_install)?;

    let files =
        messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()?["filenames"].as_array().cloned());
    let module = files
        .flatten()
        .filter_map(|file| file.as_str().map(PathBuf::from))
        .rfind(|file| file.extension() == Some("wasm".as_ref()));
    let module = std::fs::read(module.context("cargo made no .wasm file; set crate-type = [\"cdylib\"]")?)?;
    let component = wit_component::ComponentEncoder::default().validate(true).module(&module)?.encode()?;
    Ok(std::fs::write(out, component)?)
}

fn build_javascript(_folder: &Path, _out: &Path) -> anyhow::Result<()> {
    todo!()
}
fn build_python(_folder: &Path, _out: &Path) -> anyhow::Result<()> {
    todo!()
}
