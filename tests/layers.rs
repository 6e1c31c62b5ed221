//! Imports go one way, and each large library stays behind one module.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use walkdir::WalkDir;

use crate::support::repository;

/// Each of the host's modules, lowest first, with the modules that it may import.
const LAYERS: [(&str, &[&str]); 12] = [
    ("files", &[]),
    ("protocol", &[]),
    ("queue", &[]),
    ("sql", &[]),
    ("tls", &[]),
    ("sandbox", &["protocol"]),
    ("release", &["files", "protocol", "sandbox", "sql"]),
    ("store", &["protocol", "queue", "sql", "tls"]),
    ("delivery", &["protocol", "release", "store", "tls"]),
    ("service", &["delivery", "files", "protocol", "queue", "release", "sandbox", "sql", "store"]),
    ("api", &["files", "protocol", "release", "service", "tls"]),
    ("cli", &["api", "delivery", "files", "protocol", "release", "sandbox", "service", "tls"]),
];

const LIBRARIES: [(&str, &str); 5] = [
    ("actix_web", "api"),
    ("clap", "cli"),
    ("rusqlite", "store"),
    ("tokio_postgres", "store"),
    ("wasmtime", "sandbox"),
];

/// The code of each source file, without comments, by its module path. Plugin templates are not the host's own code.
fn sources() -> BTreeMap<Vec<String>, String> {
    let root = repository().join("host");
    let is_source =
        |path: &Path| path.extension().is_some_and(|it| it == "rs") && !path.iter().any(|it| it == "templates");
    let files = WalkDir::new(&root).into_iter().map(|entry| entry.unwrap().into_path()).filter(|path| is_source(path));
    let read = |path: std::path::PathBuf| {
        let module = path.strip_prefix(&root).unwrap().with_extension("");
        let module = module.iter().map(|part| part.to_str().unwrap().to_owned()).filter(|part| part != "mod");
        let text = std::fs::read_to_string(&path).unwrap();
        (
            module.collect(),
            text.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n"),
        )
    };
    files.map(read).filter(|(module, _): &(Vec<String>, _)| module[0] != "lib" && module[0] != "main").collect()
}

/// The name that follows each `prefix` in the code, or each name in the braces that follow it.
fn names_after<'a>(code: &'a str, prefix: &'a str) -> impl Iterator<Item = &'a str> {
    let first_name =
        |text: &'a str| text.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap();
    code.split(prefix).skip(1).flat_map(move |rest| match rest.strip_prefix('{') {
        Some(list) => list.split(';').next().unwrap().split(',').map(first_name).collect(),
        None => vec![first_name(rest)],
    })
}

#[test]
fn a_module_imports_only_lower_layers() {
    for (index, (layer, allowed)) in LAYERS.iter().enumerate() {
        assert!(
            allowed.iter().all(|name| LAYERS[..index].iter().any(|(lower, _)| lower == name)),
            "{layer} is too low"
        );
    }
    for (module, code) in sources() {
        let (layer, allowed) = LAYERS.iter().find(|(layer, _)| *layer == module[0]).expect("each module has a layer");
        for imported in names_after(&code, "crate::") {
            assert!(imported == *layer || allowed.contains(&imported), "{} imports {imported}", module.join("::"));
        }
    }
}

#[test]
fn each_large_library_stays_in_one_module() {
    for (library, owner) in LIBRARIES {
        let users: BTreeSet<_> = sources()
            .into_iter()
            .filter(|(_, code)| code.contains(&format!("{library}::")))
            .map(|(module, _)| module[0].clone())
            .collect();
        assert_eq!(users, BTreeSet::from([owner.to_owned()]), "the modules that use {library}");
    }
}

#[test]
fn the_files_of_the_store_form_no_circle() {
    let mut sources = sources();
    sources.retain(|module, _| module[0] == "store");
    let mut imports = BTreeMap::new();
    for (module, code) in &sources {
        let parent = &module[..module.len() - 1];
        let bases = [("super::", parent), ("self::", module.as_slice()), ("crate::store::", &module[..1])];
        // A name that is no file belongs to the module that it is reached through.
        let target = |base: &[String], name: &str| {
            let file = [base, &[name.to_owned()]].concat();
            if sources.contains_key(&file) { file } else { base.to_vec() }
        };
        let targets = bases.iter().flat_map(|(prefix, base)| names_after(code, prefix).map(|name| target(base, name)));
        imports.insert(module, targets.filter(|it| it != module && !it.is_empty()).collect::<BTreeSet<_>>());
    }
    assert!(imports.values().any(|targets| !targets.is_empty()));
    while let Some(leaf) = imports.iter().find(|(_, targets)| targets.iter().all(|it| !imports.contains_key(it))) {
        let leaf = *leaf.0;
        imports.remove(leaf);
    }
    assert!(imports.is_empty(), "these are in a circle, or import one: {:?}", imports.keys());
}
