//! The parsers and translators that we wrote, against public vectors, other implementations and seeded inputs.
//! `PROPTEST_CASES` raises the number of inputs.

mod canonical_request;
mod components;
mod content;
mod forms;
mod inputs;
mod json_text;
mod key_header;
mod mappings;
mod numbers;
mod plain;
mod pointers;
mod released;
mod schemas;
mod spellings;

use std::path::Path;

use canonhost::release::Definition;
use canonhost::release::schema::RequestSchema;
use serde_json::{Value, json};

/// The schema of a release with this body, the query parameter `q` and the header `x-h`.
fn request_schema(body: &Value) -> Result<RequestSchema, String> {
    let definition = json!({
        "operation": "pay", "version": "1.0.0", "route": "POST /pay", "canonicalizer": "json@1.0.0",
        "schema": body.to_string(), "query": ["q"], "headers": ["x-h"],
    });
    RequestSchema::new(&serde_json::from_value::<Definition>(definition).unwrap(), &Default::default())
}

/// The name and content of each JSON file in a folder of vectors.
fn vector_files(folder: &Path) -> Vec<(String, Vec<u8>)> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = (paths.filter(|path| path.extension() == Some("json".as_ref())))
        .map(|path| (path.file_stem().unwrap().to_str().unwrap().to_owned(), std::fs::read(&path).unwrap()))
        .collect();
    assert!(!files.is_empty(), "{} holds no vectors", folder.display());
    files.sort();
    files
}
