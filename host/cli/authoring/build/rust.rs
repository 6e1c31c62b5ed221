//! Builds a Rust crate into a core module, and wraps that as a component.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, ensure};
use serde_json::Value;
use wasmparser::{Parser, Payload};

use super::run;

const TARGET: &str = "wasm32-unknown-unknown";

const WASM_BINDGEN_CURE: &str = "a crate calls JavaScript through wasm-bindgen, and a plugin has no JavaScript to call. \
    `cargo tree --target wasm32-unknown-unknown --edges features --invert wasm-bindgen` shows which. Turn off the feature \
    that brings it in, such as chrono's `wasmbind` (with `default-features = false`), or `js` or `wasm_js` of uuid, \
    getrandom, jiff and others";

pub fn build(folder: &Path, out: &Path) -> anyhow::Result<()> {
    let to_install = "install Rust, which rustup.rs explains";
    let libraries = run(
        Command::new("rustc").current_dir(folder).args(["--print", "target-libdir", "--target", TARGET]),
        to_install,
    )?;
    ensure!(
        Path::new(libraries.trim()).exists(),
        "Rust lacks its WebAssembly target; run `rustup target add {TARGET}`"
    );

    // Panic messages would otherwise carry this machine's paths into the component. The last prefix that fits wins.
    let home = std::env::home_dir();
    let cargo_home =
        std::env::var_os("CARGO_HOME").map(PathBuf::from).or(home.as_ref().map(|home| home.join(".cargo")));
    let registries = cargo_home.iter().filter_map(|home| home.join("registry/src").read_dir().ok()).flatten().flatten();
    let prefixes = [(home, "home"), (cargo_home.clone(), "cargo")].into_iter();
    let prefixes = prefixes.chain(registries.map(|registry| (Some(registry.path()), "crates")));
    let flags: Vec<_> =
        prefixes.filter_map(|(path, name)| Some(format!("--remap-path-prefix={}={name}", path?.display()))).collect();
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
    ensure!(!calls_javascript(&module)?, WASM_BINDGEN_CURE);
    let component = wit_component::ComponentEncoder::default().validate(true).module(&module)?.encode()?;
    Ok(std::fs::write(out, component)?)
}

fn calls_javascript(module: &[u8]) -> anyhow::Result<bool> {
    for payload in Parser::new(0).parse_all(module) {
        if let Payload::ImportSection(imports) = payload? {
            return Ok(imports.into_imports().flatten().any(|import| import.module.starts_with("__wbindgen")));
        }
    }
    Ok(false)
}
