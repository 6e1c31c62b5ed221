//! `canonhost plugin new`: a plugin project that needs nothing from canonhost but the binary.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::ValueEnum;

use super::build::{Kind, Language};
use crate::cli::output::say;

/// A file's path in the project, and its text.
type File = (&'static str, &'static str);

macro_rules! template {
    ($path:expr, $source:expr) => {
        ($path, include_str!(concat!("templates/", $source)))
    };
}

/// Files that have the same names in a project's folder as in a folder that is given relative to `templates/`.
macro_rules! templates {
    ($from:literal => $to:literal: $($name:literal),+) => {
        &[$(template!(concat!($to, $name), concat!($from, $name))),+]
    };
}

const COMMON: &[File] = &[template!("README.md", "README.md.in"), template!(".gitignore", "gitignore.in")];

const INTERFACE: &str = include_str!("../../../wit/plugin.wit");

/// The libraries that a Rust project gets in its `vendor` folder: each folder, and the files in it.
const VENDORED: [(&str, &[File]); 3] = [
    ("vendor/mapping", canonhost_mapping::SOURCES),
    ("vendor/sdk", &[template!("Cargo.toml", "rust/sdk.toml.in")]),
    (
        "vendor/sdk",
        templates!("../../../../plugins/sdk-src/" => "src/":
            "adapter.rs", "arena.rs", "canonicalizer.rs", "defaults.rs", "form.rs", "lib.rs", "output.rs"),
    ),
];

/// The name is also a crate's, an npm package's and a Python project's.
const MAX_NAME_BYTES: usize = 64;

#[derive(clap::Args)]
pub struct NewPlugin {
    /// The folder to make. Its last part is the plugin's name
    #[arg(value_name = "NAME")]
    folder: PathBuf,
    #[arg(long, default_value = "canonicalizer")]
    kind: Kind,
    #[arg(long, default_value = "rust")]
    lang: Language,
}

impl NewPlugin {
    pub fn run(self) -> anyhow::Result<()> {
        let folder = self.folder.display();
        let name = self.folder.file_name().and_then(|name| name.to_str()).filter(|name| is_package_name(name));
        let name = name.with_context(|| {
            format!(
                "{folder} cannot be a plugin's name: use up to {MAX_NAME_BYTES} lower-case letters, digits, `-` and \
                 `_`, start with a letter, and end with a letter or digit"
            )
        })?;
        let is_empty = self.folder.read_dir().is_ok_and(|mut entries| entries.next().is_none());
        ensure!(is_empty || !self.folder.exists(), "{folder} already exists; choose another name");

        for (path, template) in self.files().concat() {
            write(&self.folder.join(path), &self.fill_in(template, name))?;
        }
        if self.lang == Language::Rust {
            for (library, files) in VENDORED {
                files.iter().try_for_each(|(path, text)| write(&self.folder.join(library).join(path), text))?;
            }
        }
        say!("made {folder}; its README.md says how to try it. To build it: canonhost plugin build {folder}");
        Ok(())
    }

    /// The file with the plugin interface comes first.
    fn wit(&self) -> &'static [File] {
        match (self.lang, self.kind) {
            (Language::Js | Language::Python, Kind::Canonicalizer) => {
                &[("wit/deps/plugin.wit", INTERFACE), template!("wit/world.wit", "world.wit")]
            }
            _ => &[("wit/plugin.wit", INTERFACE)],
        }
    }

    fn files(&self) -> [&'static [File]; 5] {
        let for_language: &[File] = match self.lang {
            Language::Rust => &[template!("Cargo.toml", "rust/Cargo.toml.in")],
            Language::Js => {
                &[template!("package.json", "js/package.json.in"), template!("exact-json.js", "js/exact-json.js")]
            }
            Language::Python => &[
                template!("pyproject.toml", "python/pyproject.toml.in"),
                template!("exact_json.py", "python/exact_json.py"),
            ],
        };
        let sources: &[File] = match (self.lang, self.kind) {
            (Language::Rust, Kind::Canonicalizer) => templates!("rust/canonicalizer/" => "src/": "lib.rs", "tests.rs"),
            (Language::Rust, Kind::Adapter) => templates!("rust/adapter/" => "src/": "lib.rs", "tests.rs"),
            (Language::Js, Kind::Canonicalizer) => {
                templates!("js/canonicalizer/" => "": 
                    "plugin.js", "normalize.js", "normalize.test.js", "canonicalization.d.ts")
            }
            (Language::Js, Kind::Adapter) => {
                templates!("js/adapter/" => "": "plugin.js", "plugin.test.js")
            }
            (Language::Python, Kind::Canonicalizer) => {
                templates!("python/canonicalizer/" => "": "plugin.py", "test_plugin.py")
            }
            (Language::Python, Kind::Adapter) => {
                templates!("python/adapter/" => "": "plugin.py", "test_plugin.py")
            }
        };
        let samples: &[File] = match self.kind {
            Kind::Canonicalizer => templates!("samples/canonicalizer/" => "": "request.json", "request.schema.json"),
            Kind::Adapter => templates!("samples/adapter/" => "": "request.json", "old.schema.json", "new.schema.json"),
        };
        [COMMON, self.wit(), for_language, sources, samples]
    }

    fn fill_in(&self, template: &str, name: &str) -> String {
        let (source, tests, print) = match self.lang {
            Language::Rust => ("src/lib.rs", "cargo test", "canonhost_sdk::print"),
            Language::Js => ("plugin.js", "npm test", "console.log"),
            Language::Python => ("plugin.py", "PYTHONPATH=bindings .venv/bin/python -m unittest", "print"),
        };
        let (schemas, usage) = match self.kind {
            Kind::Canonicalizer => (
                "--schema request.schema.json",
                "canonicalizer = \"plugin-name@1.0.0\"\nnormalizes = [\"/body/email\"]",
            ),
            Kind::Adapter => (
                "--schema old.schema.json --schema new.schema.json",
                "[adapter]\nfrom = \"1.0.0\"\nplugin = \"plugin-name@1.0.0\"\nnew_keys = \"upgrade-or-keep\"",
            ),
        };
        let duties = match self.kind {
            Kind::Canonicalizer => {
                "`normalizes` lists each place where the plugin's document may differ from the stock reading. If the \
                 plugin reads a\nmedia type that no stock plugin does, the release also needs a `cases.json` of raw \
                 requests."
            }
            Kind::Adapter => "The host holds each translation to the entries that `describe` gives.",
        };
        let kind = self.kind.to_possible_value().unwrap_or_default();
        // The name goes in last, since it may itself look like a placeholder.
        let values = [
            ("plugin-source", source),
            ("plugin-interface", self.wit()[0].0),
            ("plugin-tests", tests),
            ("plugin-print", print),
            ("plugin-duties", duties),
            ("plugin-schemas", schemas),
            ("plugin-usage", usage),
            ("plugin-kind", kind.get_name()),
            ("sdk-version", env!("CARGO_PKG_VERSION")),
            ("plugin-name", name),
        ];
        values.iter().fold(template.to_owned(), |text, (placeholder, value)| text.replace(placeholder, value))
    }
}

fn write(path: &Path, text: &str) -> anyhow::Result<()> {
    let folder = path.parent().map_or(Ok(()), std::fs::create_dir_all);
    folder.and_then(|()| std::fs::write(path, text)).with_context(|| path.display().to_string())
}

fn is_package_name(name: &str) -> bool {
    let is_plain = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit();
    name.len() <= MAX_NAME_BYTES
        && name.starts_with(|letter: char| letter.is_ascii_lowercase())
        && name.ends_with(is_plain)
        && name.chars().all(|letter| is_plain(letter) || "-_".contains(letter))
}
