//! This crate's own files, which `canonhost plugin new` writes into each Rust project.

macro_rules! files {
    ($($path:literal),+ $(,)?) => { &[$(($path, include_str!(concat!("../", $path)))),+] };
}

/// Each file's path in the crate, and its text.
pub const SOURCES: &[(&str, &str)] = files![
    "Cargo.toml",
    "src/entry.rs",
    "src/form/mod.rs",
    "src/form/tree.rs",
    "src/form/types.rs",
    "src/json/decimal.rs",
    "src/json/mod.rs",
    "src/json/parse.rs",
    "src/json/write.rs",
    "src/lib.rs",
    "src/media.rs",
    "src/pointer.rs",
    "src/program.rs",
    "src/schema/mod.rs",
    "src/schema/place.rs",
    "src/sources.rs",
    "src/spelling/limits.rs",
    "src/spelling/mod.rs",
    "src/spelling/timestamp.rs",
    "src/transform.rs",
];
