//! What `plugin new` writes, and what `plugin build` says when it cannot start.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::work_dir::WorkDir;
use crate::support::{Printed, canonhost, repository};

fn plugin(folder: &TempDir, words: &str) -> Printed {
    // With no PATH, no tool can be found.
    Printed::by(canonhost().current_dir(folder).env("PATH", "").arg("plugin").args(words.split(' ')))
}

fn files(folder: &Path) -> BTreeMap<PathBuf, String> {
    let paths = walkdir::WalkDir::new(folder).into_iter().map(|entry| entry.unwrap().into_path());
    let read = |path: PathBuf| (path.strip_prefix(folder).unwrap().into(), std::fs::read_to_string(path).unwrap());
    paths.filter(|path| path.is_file()).map(read).collect()
}

#[test]
fn a_rust_project_vendors_every_file_of_the_sdk() {
    let folder = TempDir::new().unwrap();
    plugin(&folder, "new mine --lang rust").success();
    let (vendor, plugins) = (folder.path().join("mine/vendor"), repository().join("plugins"));
    for (vendored, source) in [("sdk/src", "sdk-src"), ("mapping", "mapping")] {
        let (vendored, mut source) = (files(&vendor.join(vendored)), files(&plugins.join(source)));
        source.retain(|path, _| !path.starts_with("tests"));
        assert_eq!(Vec::from_iter(vendored.keys()), Vec::from_iter(source.keys()));
        assert!(vendored == source);
    }
    let [vendored, source] = [vendor, plugins].map(|folder| {
        let manifest = std::fs::read_to_string(folder.join("sdk/Cargo.toml")).unwrap();
        toml::from_str::<toml::Table>(&manifest).unwrap()["dependencies"].clone()
    });
    assert_eq!(vendored, source);
}

#[test]
fn an_existing_project_is_not_overwritten() {
    let folder = TempDir::new().unwrap();
    plugin(&folder, "new mine --lang js").success();
    let before = files(folder.path());
    plugin(&folder, "new mine --lang python").refusal(&["mine already exists"]);
    assert!(files(folder.path()) == before);
}

#[test]
fn an_invalid_package_name_is_refused() {
    let folder = TempDir::new().unwrap();
    for name in ["a\"b", "1st", "Upper", "a@1", "trailing-", ".."] {
        plugin(&folder, &format!("new {name}")).refusal(&[name, "cannot be a plugin's name"]);
    }
    assert!(files(folder.path()).is_empty());
}

#[test]
fn a_missing_tool_is_named_with_how_to_get_it() {
    let folder = TempDir::new().unwrap();
    for (language, tool, advice) in [
        ("rust", "`rustc`", "install Rust"),
        ("js", "`npm`", "install Node.js"),
        ("python", "`python3`", "install Python"),
    ] {
        plugin(&folder, &format!("new {language} --lang {language}")).success();
        plugin(&folder, &format!("build {language}")).refusal(&[tool, advice]);
    }
}

#[test]
fn a_folder_without_a_plugin_project_is_refused() {
    let folder = TempDir::new().unwrap();
    plugin(&folder, "build").refusal(&["no Cargo.toml, package.json or pyproject.toml"]);
    std::fs::write(folder.path().join("package.json"), "{}").unwrap();
    plugin(&folder, "build").refusal(&["package.json", "canonhost.world"]);
}

#[test]
fn a_crate_that_calls_javascript_is_refused_with_the_cure() {
    let Some(work_dir) = WorkDir::with_tools_for("rust") else { return };
    let manifest = r#"
        package = { name = "browser", edition = "2024" }
        lib = { path = "lib.rs", crate-type = ["cdylib"] }
        profile.plugin.inherits = "release"
    "#;
    // This is what wasm-bindgen leaves in a module. The crate itself would take far longer to compile.
    let source = r#"
        #[link(wasm_import_module = "__wbindgen_placeholder__")]
        unsafe extern "C" { safe fn __wbindgen_describe(word: u32); }
        #[unsafe(no_mangle)]
        extern "C" fn __wbindgen_describe_now() { __wbindgen_describe(0) }
    "#;
    std::fs::write(work_dir.path("Cargo.toml"), manifest).unwrap();
    std::fs::write(work_dir.path("lib.rs"), source).unwrap();
    work_dir.shell("canonhost plugin build").refusal(&["--invert wasm-bindgen", "default-features = false"]);
}
