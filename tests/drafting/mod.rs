//! `release new --openapi` for a whole API: the drafts are applied unedited, and requests are sent to them.

mod bad_files;
mod generators;
mod later_files;
mod whole_api;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tempfile::TempDir;
use walkdir::WalkDir;

use crate::support::{Printed, Request, World, canonhost};

/// A project that is drafted from files, and a host for it.
struct Api {
    world: World,
    files: TempDir,
}

fn document(paths: Value, schemas: Value) -> Value {
    json!({ "openapi": "3.0.3", "paths": paths, "components": { "schemas": schemas } })
}

fn named(name: &str) -> Value {
    json!({ "$ref": format!("#/components/schemas/{name}") })
}

/// An operation that requires a JSON body.
fn taking(id: &str, schema: Value) -> Value {
    json!({ "operationId": id, "requestBody": { "required": true, "content": { "application/json": { "schema": schema } } } })
}

fn release_new(project: &Path, file: &Path, flags: &[&str]) -> Printed {
    Printed::by(canonhost().args(["release", "new"]).arg(project).arg("--openapi").arg(file).args(flags))
}

/// Every file under a folder.
fn contents(folder: &Path) -> BTreeMap<PathBuf, String> {
    let entries = WalkDir::new(folder).min_depth(1).into_iter().flatten();
    let read = |path: &Path| {
        (path.strip_prefix(folder).unwrap().to_owned(), std::fs::read_to_string(path).unwrap_or_default())
    };
    entries.map(|entry| read(entry.path())).collect()
}

impl Api {
    fn new() -> Self {
        Self { world: World::on_sqlite(), files: TempDir::new().unwrap() }
    }

    /// With each effect answering with the canonical request that it got.
    #[track_caller]
    fn serving(name: &str, text: impl ToString) -> Self {
        let api = Self::new();
        api.draft_file(name, text, &[]).success();
        api.apply().success();
        api
    }

    fn project(&self) -> &Path {
        self.world.project.path()
    }

    fn draft_file(&self, name: &str, text: impl ToString, flags: &[&str]) -> Printed {
        std::fs::write(self.files.path().join(name), text.to_string()).unwrap();
        release_new(self.project(), &self.files.path().join(name), flags)
    }

    fn draft(&self, document: &Value, flags: &[&str]) -> Printed {
        self.draft_file("api.json", document, flags)
    }

    fn apply(&self) -> Printed {
        for file in contents(self.project()).into_keys().filter(|file| file.ends_with("effect.sqlite.sql")) {
            std::fs::write(self.project().join(file), "select 201 as status, $1 as body").unwrap();
        }
        self.world.host.cli_with("apply", &[&self.project()])
    }

    fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.project().join(file)).unwrap()
    }

    /// With a key of its own.
    fn request(&self, line: &str, body: impl ToString) -> Request {
        let (method, target) = line.split_once(' ').unwrap();
        let key = format!("{:016x}", rand::random::<u64>());
        Request::new(method, &self.world.host.url, target).token(&self.world.token).key(&key).body(body)
    }

    #[track_caller]
    fn takes(&self, line: &str, body: impl ToString) -> Value {
        self.request(line, body).gets("executed").json()
    }

    /// Gives the pointer of the first wrong field.
    #[track_caller]
    fn refuses(&self, line: &str, body: impl ToString) -> Value {
        self.request(line, body).gets("request-invalid").json()["pointer"].take()
    }
}
