//! Reads a release folder into a [`Draft`].

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use canonhost_mapping::{Entry, Pointer, json};
use schemars::JsonSchema;
use semver::Version;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{
    Adaptation, Definition, Draft, Effect, HttpEffect, Rejection, Relation, Response, RevisionSettings, SqlEffect,
    nearest,
};
use crate::files::{FileError, read_text};
use crate::protocol::{Algorithm, NewKeys, Route};
use crate::sandbox::PluginId;

pub const FILE_NAME: &str = "release.toml";
const CASES_FILE_NAME: &str = "cases.json";

/// One release of an operation.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    /// The key space, shared by all of its routes and releases.
    operation: String,
    version: Version,
    /// A faulty release of the same major. It and all that come from it stop taking new keys for good.
    replaces: Option<Version>,
    /// POST, PUT, PATCH or DELETE, and a path that may hold `{parameters}`.
    route: Route,
    /// The file of the body's JSON Schema. Without one, a body is refused.
    schema: Option<PathBuf>,
    /// With false, the body may be absent.
    body_required: Option<bool>,
    /// The query parameters. Any other is refused.
    #[serde(default)]
    query: BTreeSet<String>,
    /// In place of `query`: the file of a JSON Schema that gives the query parameters their types and defaults.
    query_schema: Option<PathBuf>,
    /// The headers that affect the effect.
    #[serde(default)]
    headers: Vec<String>,
    /// Headers of the OpenAPI file that `release new` is to keep out of `headers`.
    #[serde(default)]
    #[expect(dead_code, reason = "drafting reads it, and the host has no use for it")]
    ignored_headers: Vec<String>,
    /// The header that holds the key, if not `Idempotency-Key`.
    key_header: Option<String>,
    /// Where the key is instead, such as "/body/request_id" or "/query/ClientToken".
    #[schemars(with = "Option<String>")]
    key_field: Option<Pointer>,
    /// Whether a request without a key is refused, if not as api.toml says. Otherwise it runs each time.
    key_required: Option<bool>,
    /// A plugin's name and exact version.
    canonicalizer: PluginId,
    #[serde(default)]
    canonicalizer_options: Map<String, Value>,
    /// Where a canonicalizer of your own may differ from the stock reading, such as ["/body/email"].
    #[schemars(with = "Option<Vec<String>>")]
    normalizes: Option<BTreeSet<Pointer>>,
    /// How long a record replays, such as "30d".
    #[serde(with = "humantime_serde", default = "RevisionSettings::default_retention")]
    #[schemars(with = "String")]
    retention: Duration,
    /// Names for inputs that differ between honest retries.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, String>")]
    volatile: BTreeMap<String, Pointer>,
    /// The release only verifies imported records.
    #[serde(default)]
    verify_only: bool,
    /// The hash of the earlier system, in a `verify_only` release.
    #[serde(default)]
    digest: Algorithm,
    effect: Option<EffectTable>,
    adapter: Option<AdapterTable>,
    response: Option<ResponseTable>,
}

/// A new representation of outcomes.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ResponseTable {
    version: Option<u32>,
    /// The adapter that carries out the `custom` entries of `map`.
    plugin: Option<PluginId>,
    #[serde(default)]
    options: Map<String, Value>,
    #[serde(default)]
    shared_maps: Vec<SharedMap>,
    /// Mapping entries from the earlier representation to this one.
    #[serde(default)]
    #[schemars(with = "Vec<Map<String, Value>>")]
    map: Vec<Entry>,
    /// What the author has yet to decide. A release with any is refused.
    #[serde(default)]
    open_questions: Vec<String>,
}

/// The entries for a schema that several places share. They run before those of `map`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SharedMap {
    /// A TOML file with a `map` in which `/body` stands for that schema.
    file: PathBuf,
    /// Where this release has that schema.
    #[schemars(with = "String")]
    at: Pointer,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SharedMapFile {
    map: Vec<Entry>,
    #[serde(default)]
    open_questions: Vec<String>,
}

/// What a new key runs: SQL files, the application's own transaction, the service behind the gateway, or an HTTP provider.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct EffectTable {
    sqlite: Option<PathBuf>,
    postgres: Option<PathBuf>,
    /// States that the SQL keeps no transaction-local state, so that waiting requests may share a transaction.
    #[serde(default)]
    shared_transaction: bool,
    #[serde(default)]
    reject: Vec<Rejection>,
    #[serde(default)]
    application: bool,
    /// The service of api.toml gets the request as it was sent.
    #[serde(default)]
    service: bool,
    http: Option<HttpEffect>,
}

/// How the release relates to an earlier one.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct AdapterTable {
    from: Version,
    plugin: Option<PluginId>,
    #[serde(default)]
    shared_maps: Vec<SharedMap>,
    #[serde(default)]
    #[schemars(with = "Vec<Map<String, Value>>")]
    map: Vec<Entry>,
    #[serde(default)]
    options: Map<String, Value>,
    /// Why no mapping exists. It stands in place of `plugin` and `map`.
    incompatible: Option<String>,
    new_keys: Option<NewKeys>,
    /// What the author has yet to decide. A release with any is refused.
    #[serde(default)]
    open_questions: Vec<String>,
}

pub fn read(folder: &Path) -> Result<Draft, Box<FileError>> {
    parse(&read_text(&folder.join(FILE_NAME))?, folder, &|file| read_text(&folder.join(file)))
}

/// Gives the text of a file that a manifest names.
type Files<'a> = &'a dyn Fn(&Path) -> Result<String, Box<FileError>>;

fn parse_toml<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T, Box<FileError>> {
    toml::from_str(text).map_err(|error| FileError::at(path, text, error.span(), &with_nearest_key(error.message())))
}

/// Reads a manifest whose files need not be on disk yet.
pub fn parse(text: &str, folder: &Path, files: Files<'_>) -> Result<Draft, Box<FileError>> {
    let path = folder.join(FILE_NAME);
    let mut manifest: Manifest = parse_toml(&path, text)?;
    let (adapter, new_keys) = match manifest.adapter {
        Some(mut table) => {
            table.map = whole_map(folder, files, &table.shared_maps, table.map, &table.open_questions)?;
            table.resolve().map_err(|reason| FileError::new(&path, reason))?
        }
        None => (None, None),
    };
    let response =
        manifest.response.take().map(|ResponseTable { version, plugin, options, shared_maps, map, open_questions }| {
            let map = whole_map(folder, files, &shared_maps, map, &open_questions);
            map.map(|map| Response { version: version.unwrap_or(1), map, plugin, options })
        });
    let read_schema = |file: PathBuf| match json::parse(files(&file)?.as_bytes()) {
        Ok(schema) => Ok(json::canonical(&schema)),
        Err(fault) => Err(FileError::new(&folder.join(file), fault)),
    };
    let cases_path = folder.join(CASES_FILE_NAME);
    let cases = match cases_path.exists() {
        true => serde_json::from_str(&read_text(&cases_path)?).map_err(|error| FileError::new(&cases_path, error))?,
        false => Vec::new(),
    };
    let effect = manifest.effect.map(|table| table.resolve(folder, files)).transpose()?;
    let mut definition = Definition {
        operation: manifest.operation,
        version: manifest.version,
        replaces: manifest.replaces,
        route: manifest.route,
        schema: manifest.schema.map(read_schema).transpose()?,
        body_optional: manifest.body_required == Some(false),
        query: manifest.query,
        query_schema: manifest.query_schema.map(read_schema).transpose()?,
        headers: manifest.headers.into_iter().collect(),
        key_header: manifest.key_header,
        key_field: manifest.key_field,
        canonicalizer: manifest.canonicalizer,
        canonicalizer_options: manifest.canonicalizer_options,
        volatile: manifest.volatile,
        verify_only: manifest.verify_only,
        digest: manifest.digest,
        adapter,
        response: response.transpose()?,
        reading_rules: BTreeSet::new(),
    };
    definition.choose_mapping_version();
    Ok(Draft {
        definition,
        settings: RevisionSettings {
            effect,
            retention: manifest.retention,
            new_keys,
            key_required: manifest.key_required,
            normalizes: manifest.normalizes,
            raw_media_types: BTreeSet::new(),
        },
        cases,
    })
}

fn whole_map(
    folder: &Path,
    files: Files<'_>,
    shared: &[SharedMap],
    own: Vec<Entry>,
    questions: &[String],
) -> Result<Vec<Entry>, Box<FileError>> {
    let refuse_open = |path: &Path, questions: &[String]| match questions.join("\n  - ") {
        none if none.is_empty() => Ok(()),
        open => {
            Err(FileError::new(path, format!("answer these in `map`, and then delete `open_questions`:\n  - {open}")))
        }
    };
    refuse_open(&folder.join(FILE_NAME), questions)?;
    let mut entries = Vec::new();
    for SharedMap { file, at } in shared {
        let shared: SharedMapFile = parse_toml(&folder.join(file), &files(file)?)?;
        refuse_open(&folder.join(file), &shared.open_questions)?;
        entries.extend(shared.map.into_iter().map(|entry| entry.within(at)));
    }
    Ok([entries, own].concat())
}

/// Rewords serde's "unknown field `a`, expected one of `b`, `c`".
pub(super) fn with_nearest_key(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let suggestion = quoted.next().and_then(|typed| Some((typed, nearest(typed, quoted)?)));
    match suggestion.filter(|_| message.starts_with("unknown field")) {
        Some((typed, known)) => format!("unknown key `{typed}`; the nearest known key is `{known}`"),
        None => message.to_owned(),
    }
}

impl AdapterTable {
    fn resolve(self) -> Result<(Option<Adaptation>, Option<NewKeys>), String> {
        let relation = match (self.plugin, self.incompatible) {
            (Some(plugin), None) => Relation::Mapped { plugin, map: self.map, options: self.options },
            (None, Some(reason)) if self.map.is_empty() && self.options.is_empty() => Relation::Incompatible(reason),
            _ => return Err("[adapter] takes either `plugin` with its `map`, or `incompatible`".into()),
        };
        Ok((Some(Adaptation { from: self.from, relation }), self.new_keys))
    }
}

impl EffectTable {
    fn resolve(self, folder: &Path, files: Files<'_>) -> Result<Effect, Box<FileError>> {
        let has_sql = self.sqlite.is_some() || self.postgres.is_some();
        let tunes_sql = self.shared_transaction || !self.reject.is_empty();
        let sql = |file: Option<PathBuf>| file.as_deref().map(files).transpose();
        match (has_sql, self.application, self.http) {
            (false, false, None) if self.service && !tunes_sql => Ok(Effect::Service),
            (true, false, None) if !self.service => Ok(Effect::Sql(SqlEffect {
                sqlite: sql(self.sqlite)?,
                postgres: sql(self.postgres)?,
                shared_transaction: self.shared_transaction,
                reject: self.reject,
            })),
            (false, true, None) if !tunes_sql && !self.service => Ok(Effect::Application),
            (false, false, Some(http)) if !tunes_sql && !self.service => Ok(Effect::Http(http)),
            _ => Err(FileError::new(
                &folder.join(FILE_NAME),
                "[effect] takes exactly one of: `sqlite` and `postgres` files (with `reject` and \
                 `shared_transaction`), `application = true`, `service = true`, or [effect.http]",
            )),
        }
    }
}
