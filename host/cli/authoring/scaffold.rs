//! `canonhost plugin new`: a plugin project that needs nothing from canonhost but the binary.

use std::path::PathBuf;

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

/// Files that keep their names on the way from a template folder to a project folder.
macro_rules! templates {
    ($from:literal => $to:literal: $($name:literal),+) => {
        &[$(template!(concat!($to, $name), concat!($from, $name))),+]
    };
}

const WIT: &str = include_str!("../../../wit/plugin.wit");

const COMMON: &[File] =
    &[template!("README.md", "README.md.in"), template!(".gitignore", "gitignore.in"), ("wit/plugin.wit", WIT)];

/// `cargo package` leaves out each folder that holds a Cargo.toml, so these are reached through symbolic links.
const VENDORED: [&[File]; 3] = [
    &[
        template!("vendor/sdk/Cargo.toml", "rust/sdk.toml.in"),
        template!("vendor/mapping/Cargo.toml", "rust/mapping.toml.in"),
        ("vendor/sdk/wit/plugin.wit", WIT),
    ],
    templates!("rust/sdk/" => "vendor/sdk/src/":
        "adapter.rs", "arena.rs", "canonicalizer.rs", "defaults.rs", "form/mod.rs", "form/tree.rs", "form/types.rs",
        "lib.rs"),
    templates!("rust/mapping/" => "vendor/mapping/src/":
        "entry.rs", "json/decimal.rs", "json/mod.rs", "json/parse.rs", "json/write.rs", "lib.rs", "media.rs",
        "pointer.rs", "program.rs", "schema/mod.rs", "schema/place.rs", "transform.rs"),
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

        let own = self.files().concat().into_iter().map(|(path, text)| (path, self.fill_in(text, name)));
        let vendored = if self.lang == Language::Rust { VENDORED.concat() } else { Vec::new() };
        for (path, text) in own.chain(vendored.into_iter().map(|(path, text)| (path, text.to_owned()))) {
            let path = self.folder.join(path);
            let parent = std::fs::create_dir_all(path.parent().unwrap_or(&self.folder));
            parent.and_then(|()| std::fs::write(&path, text)).with_context(|| path.display().to_string())?;
        }
        say!("made {folder}; its README.md says how to try it. To build it: canonhost plugin build {folder}");
        Ok(())
    }

    fn files(&self) -> [&'static [File]; 4] {
        let frame: &[File] = match self.lang {
            Language::Rust => {
                &[template!("Cargo.toml", "rust/Cargo.toml.in"), template!("src/last_words.rs", "rust/last_words.rs")]
            }
            Language::Js => &[template!("package.json", "js/package.json.in")],
            Language::Python => &[template!("pyproject.toml", "python/pyproject.toml.in")],
        };
        let sources: &[File] = match (self.lang, self.kind) {
            (Language::Rust, Kind::Canonicalizer) => templates!("rust/canonicalizer/" => "src/": "lib.rs", "tests.rs"),
            (Language::Rust, Kind::Adapter) => templates!("rust/adapter/" => "src/": "lib.rs", "tests.rs"),
            (Language::Js, Kind::Canonicalizer) => {
                templates!("js/canonicalizer/" => "": "plugin.js", "plugin.test.js", "exact-json.js", "stock.js")
            }
            (Language::Js, Kind::Adapter) => {
                templates!("js/adapter/" => "": "plugin.js", "plugin.test.js", "exact-json.js")
            }
            (Language::Python, Kind::Canonicalizer) => {
                templates!("python/canonicalizer/" => "": "plugin.py", "test_plugin.py", "exact_json.py", "stock.py")
            }
            (Language::Python, Kind::Adapter) => {
                templates!("python/adapter/" => "": "plugin.py", "test_plugin.py", "exact_json.py")
            }
        };
        let samples: &[File] = match self.kind {
            Kind::Canonicalizer => templates!("samples/canonicalizer/" => "": "request.json", "request.schema.json"),
            Kind::Adapter => templates!("samples/adapter/" => "": "request.json", "old.schema.json", "new.schema.json"),
        };
        [COMMON, frame, sources, samples]
    }

    fn fill_in(&self, template: &str, name: &str) -> String {
        let (source, tests) = match self.lang {
            Language::Rust => ("src/lib.rs", "cargo test"),
            Language::Js => ("plugin.js", "npm test"),
            Language::Python => ("plugin.py", "PYTHONPATH=bindings .venv/bin/python -m unittest"),
        };
        let (schemas, usage) = match self.kind {
            Kind::Canonicalizer => ("--schema request.schema.json", "canonicalizer = \"plugin-name@1.0.0\""),
            Kind::Adapter => (
                "--schema old.schema.json --schema new.schema.json",
                "[adapter]\nfrom = \"1.0.0\"\nplugin = \"plugin-name@1.0.0\"\nnew_keys = \"upgrade-or-keep\"",
            ),
        };
        let kind = self.kind.to_possible_value().unwrap_or_default();
        // The name goes in last, since it may itself look like a placeholder.
        let values = [
            ("plugin-source", source),
            ("plugin-tests", tests),
            ("plugin-schemas", schemas),
            ("plugin-usage", usage),
            ("plugin-kind", kind.get_name()),
            ("sdk-version", env!("CARGO_PKG_VERSION")),
            ("plugin-name", name),
        ];
        values.iter().fold(template.to_owned(), |text, (placeholder, value)| text.replace(placeholder, value))
    }
}

fn is_package_name(name: &str) -> bool {
    let is_plain = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit();
    name.len() <= MAX_NAME_BYTES
        && name.starts_with(|letter: char| letter.is_ascii_lowercase())
        && name.ends_with(is_plain)
        && name.chars().all(|letter| is_plain(letter) || "-_".contains(letter))
}
