//! Writes release folders.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::Engine;

/// Logs the request in `calls`. `{object}` stands for the engine's function that makes a JSON object.
pub const LOG_CALL: &str =
    "insert into calls (request, scope, key) values ($1, $2, $3) returning 201 as status, {object}('id', id) as body;";

pub fn calls_table(engine: Engine) -> &'static str {
    match engine {
        Engine::Sqlite => "create table calls (id integer primary key, scope text, key text, request text);",
        Engine::Postgres => {
            "create table calls (id bigint generated always as identity primary key, scope text, key text, request jsonb);"
        }
    }
}

pub fn object(required: &[&str], properties: Value) -> Value {
    json!({ "type": "object", "required": required, "properties": properties })
}

/// A release of `POST /pay`, unless its fields say otherwise.
#[derive(Clone)]
#[must_use]
pub struct Spec {
    pub operation: String,
    pub version: String,
    pub route: String,
    pub canonicalizer: String,
    pub schema: Option<Value>,
    pub effect: Option<String>,
    pub cases: Option<Value>,
    /// More top-level keys.
    pub keys: String,
    /// Follows the `[effect]` table's own keys.
    pub tables: String,
}

impl Spec {
    pub fn new(version: &str, schema: &Value) -> Self {
        Self {
            operation: "pay".into(),
            version: version.into(),
            route: "POST /pay".into(),
            canonicalizer: "json@1.0.0".into(),
            schema: Some(schema.clone()),
            effect: Some(LOG_CALL.into()),
            cases: None,
            keys: String::new(),
            tables: String::new(),
        }
    }

    pub fn operation(self, name: &str) -> Self {
        Self { operation: name.into(), route: format!("POST /{name}"), ..self }
    }

    pub fn route(self, route: &str) -> Self {
        Self { route: route.into(), ..self }
    }

    pub fn canonicalizer(self, plugin: &str) -> Self {
        Self { canonicalizer: plugin.into(), ..self }
    }

    pub fn effect(self, sql: &str) -> Self {
        Self { effect: Some(sql.into()), ..self }
    }

    pub fn without_sql(self) -> Self {
        Self { effect: None, ..self }
    }

    pub fn keys(self, lines: &str) -> Self {
        Self { keys: format!("{}{lines}\n", self.keys), ..self }
    }

    pub fn tables(self, lines: &str) -> Self {
        Self { tables: format!("{}{lines}\n", self.tables), ..self }
    }

    /// An `[adapter]` with the stock plugin. Its further keys can follow through [`Spec::tables`].
    pub fn mapped(self, from: &str, entries: &str) -> Self {
        self.tables(&format!("[adapter]\nfrom = \"{from}\"\nplugin = \"mapping@1.0.0\"\nmap = [{entries}]"))
    }

    /// Gives the release's folder.
    pub fn write(&self, project: &Path) -> PathBuf {
        let Self { operation, version, route, canonicalizer, keys, tables, .. } = self;
        let folder = project.join("releases").join(operation).join(version);
        std::fs::create_dir_all(&folder).unwrap();
        let write = |name: &str, text: &str| std::fs::write(folder.join(name), text).unwrap();
        let mut manifest = format!(
            "operation = \"{operation}\"\nversion = \"{version}\"\nroute = \"{route}\"\ncanonicalizer = \"{canonicalizer}\"\n{keys}"
        );
        if let Some(schema) = &self.schema {
            write("schema.json", &schema.to_string());
            manifest += "schema = \"schema.json\"\n";
        }
        if let Some(sql) = &self.effect {
            write("sqlite.sql", &sql.replace("{object}", "json_object"));
            write("postgres.sql", &sql.replace("{object}", "jsonb_build_object"));
            manifest += "[effect]\nsqlite = \"sqlite.sql\"\npostgres = \"postgres.sql\"\n";
        }
        self.cases.iter().for_each(|cases| write("cases.json", &cases.to_string()));
        write("release.toml", &(manifest + tables));
        folder
    }
}

/// Answers a draft's open questions as an author would for whom nothing was renamed.
pub fn answer_questions(manifest: &Path) {
    let mut release: toml::Table = std::fs::read_to_string(manifest).unwrap().parse().unwrap();
    let Some(adapter) = release.get_mut("adapter").and_then(toml::Value::as_table_mut) else { return };
    for question in adapter.remove("open_questions").iter().flat_map(|questions| questions.as_array().unwrap()) {
        let question = question.as_str().unwrap();
        let at = question.split([' ', ':']).next().unwrap();
        let entries = match question.rsplit_once("If not, add ").map(|(_, cure)| cure.trim_end_matches('.')) {
            Some(cure) if !cure.contains('<') => cure.to_owned(),
            Some(_) => format!("{{ removed = \"{at}\" }}"),
            None if question.contains("is new and required") => format!("{{ added = \"{at}\" }}"),
            None => format!("{{ removed = \"{at}\" }}, {{ added = \"{at}\" }}"),
        };
        let parsed: toml::Table = format!("map = [{entries}]").parse().unwrap();
        adapter["map"].as_array_mut().unwrap().extend(parsed["map"].as_array().unwrap().clone());
        adapter.insert("new_keys".into(), "upgrade-or-keep".into());
    }
    std::fs::write(manifest, release.to_string()).unwrap();
}
