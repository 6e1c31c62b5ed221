//! Builds JavaScript and Python projects, with tools that are installed inside the project.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Context;
use serde_json::Value;
use tempfile::TempDir;
use walkdir::{DirEntry, WalkDir};

use super::run;
use crate::files::{FileError, read_json, read_text};

const GET_NODE: &str = "install Node.js 20 or later, with npm";
const GET_PYTHON: &str = "install Python 3.11 or later, with its venv module";

const BINDINGS: &str = "bindings";
const ENTRY_MODULE: &str = "canonhost_entry";

pub fn build_javascript(folder: &Path, out: &Path) -> anyhow::Result<()> {
    let path = folder.join("package.json");
    let manifest = read_json(&path)?;
    let world = world(&path, &manifest, "/canonhost/world")?;
    let tools = folder.join("node_modules");
    install_once(&tools, &format!("{} {}", manifest["dependencies"], manifest["devDependencies"]), || {
        let install = ["install", "--include=dev", "--no-audit", "--no-fund"];
        run(Command::new("npm").current_dir(folder).args(install), GET_NODE).map(drop)
    })?;
    let (program, sources) = (tool(&tools, ".bin/componentize-js", &path)?, stage(folder)?);
    let main = Value::from(format!("./{}", manifest["main"].as_str().unwrap_or("plugin.js").trim_start_matches("./")));
    let entry = Path::new(ENTRY_MODULE).with_extension("js");
    fs::write(sources.path().join(&entry), include_str!("entry.js").replace(r#""./plugin.js""#, &main.to_string()))?;
    let mut componentize = Command::new("node");
    componentize.current_dir(&sources).arg(program).arg(entry).args(["--wit", "wit", "--world-name", world]);
    run(componentize.arg("--out").arg(out), GET_NODE).map(drop)
}

pub fn build_python(folder: &Path, out: &Path) -> anyhow::Result<()> {
    let path = folder.join("pyproject.toml");
    let manifest: Value = toml::from_str(&read_text(&path)?).map_err(|error| FileError::new(&path, error))?;
    let world = world(&path, &manifest, "/tool/canonhost/world")?;
    let lists = [&manifest["dependency-groups"]["build"], &manifest["project"]["dependencies"]];
    let requirements: Vec<_> =
        lists.into_iter().filter_map(Value::as_array).flatten().filter_map(Value::as_str).collect();
    let tools = folder.join(".venv");
    // A virtual environment stops working when it is moved, so its path is part of what was installed.
    install_once(&tools, &format!("{} {requirements:?}", tools.display()), || {
        run(Command::new("python3").args(["-m", "venv", "--clear"]).arg(&tools), GET_PYTHON)?;
        let install = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--"];
        run(Command::new(tools.join("bin/python")).args(install).args(&requirements), GET_PYTHON).map(drop)
    })?;
    let (program, sources) = (tool(&tools, "bin/componentize-py", &path)?, stage(folder)?);
    let componentize = |arguments: &[&str], destination: &Path| {
        let mut command = Command::new(&program);
        command.current_dir(&sources).env("VIRTUAL_ENV", &tools).args(["--wit-path", "wit", "--world", world]);
        run(command.args(arguments).arg(destination), "delete .venv and build again").map(drop)
    };
    // The build makes its own bindings for the component. These serve the project's tests, type checker and editor.
    if !folder.join(BINDINGS).exists() {
        componentize(&["bindings"], &folder.join(BINDINGS))?;
    }
    fs::write(sources.path().join(ENTRY_MODULE).with_extension("py"), include_str!("entry.py"))?;
    componentize(&["componentize", ENTRY_MODULE, "--output"], out)
}

fn world<'a>(path: &Path, manifest: &'a Value, pointer: &str) -> Result<&'a str, Box<FileError>> {
    let key = pointer.trim_start_matches('/').replace('/', ".");
    let world = manifest.pointer(pointer).and_then(Value::as_str);
    world
        .filter(|world| matches!(*world, "canonicalizer" | "adapter"))
        .ok_or_else(|| FileError::new(path, format!("set `{key}` to \"canonicalizer\" or \"adapter\"")))
}

/// Skips an installation that has already succeeded for the same `wanted`, so that later builds need no network.
fn install_once(tools: &Path, wanted: &str, install: impl FnOnce() -> anyhow::Result<()>) -> anyhow::Result<()> {
    let receipt = tools.join(".canonhost-installed");
    if !fs::read_to_string(&receipt).is_ok_and(|installed| installed == wanted) {
        eprintln!("installing the build tools in {}", tools.display());
        install()?;
        fs::create_dir_all(tools)?;
        fs::write(receipt, wanted)?;
    }
    Ok(())
}

fn tool(tools: &Path, inside: &str, manifest: &Path) -> Result<PathBuf, Box<FileError>> {
    let name = inside.rsplit('/').next().unwrap_or(inside);
    let missing = || FileError::new(manifest, format!("{name} is not among the build dependencies; add it"));
    Some(tools.join(inside)).filter(|path| path.exists()).ok_or_else(missing)
}

/// Copies the sources. Both tools read them from inside a sandbox, which follows no link out of the project.
fn stage(folder: &Path) -> anyhow::Result<TempDir> {
    let is_source = |entry: &DirEntry| {
        let name = entry.file_name();
        let is_made = ["node_modules", "__pycache__", BINDINGS].iter().any(|made| name == *made)
            || entry.path().extension() == Some("wasm".as_ref());
        !is_made && !name.as_encoded_bytes().starts_with(b".")
    };
    let staged = TempDir::new()?;
    for entry in WalkDir::new(folder).min_depth(1).follow_links(true).into_iter().filter_entry(is_source) {
        let entry = entry?;
        let copy = staged.path().join(entry.path().strip_prefix(folder)?);
        let copied =
            if entry.file_type().is_dir() { fs::create_dir(copy) } else { fs::copy(entry.path(), copy).map(drop) };
        copied.with_context(|| entry.path().display().to_string())?;
    }
    Ok(staged)
}
