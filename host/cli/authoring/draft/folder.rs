//! A release's folder while it is being drafted. Nothing is on disk until it is whole.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use canonhost_mapping::{Pointer, media};
use semver::Version;
use serde_json::{Value, json};
use toml::Table;

use super::openapi::Described;
use crate::files::{FileError, read_text};
use crate::protocol::Route;
use crate::release::api::ApiSettings;
use crate::release::{Draft, manifest};

const PLACEHOLDER: &str = include_str!("../starter/placeholder.sql");
const SCHEMA_FILE: &str = "request.schema.json";
const QUERY_FILE: &str = "query.schema.json";
/// The host never reads it. A later major's response map is drafted against it.
pub const RESPONSE_FILE: &str = "response.schema.json";

#[derive(Clone)]
pub struct Folder {
    pub operation: String,
    pub version: Version,
    route: Route,
    /// The manifest's other keys, but for `[adapter]` and `[response]`.
    keys: Table,
    files: BTreeMap<String, String>,
}

impl Folder {
    /// It starts as a copy of the folder `parent`, or else with the effect that a first release gets.
    pub fn new(
        (operation, version): (&str, Version),
        route: Route,
        parent: Option<&Path>,
        api: Option<&ApiSettings>,
    ) -> anyhow::Result<Self> {
        let mut keys = Table::new();
        if let Some(parent) = parent {
            keys = read_text(&parent.join(manifest::FILE_NAME))?.parse()?;
        }
        if keys.contains_key("verify_only") && !keys.contains_key("effect") {
            keys.retain(|key, _| !key.starts_with("canonicalizer"));
        }
        keys.retain(|key, _| {
            !["operation", "version", "replaces", "route", "adapter", "response", "verify_only", "digest"]
                .contains(&key)
        });
        keys.entry("canonicalizer").or_insert_with(|| "json@1.0.0".into());

        let mut files = BTreeMap::new();
        let mut carry = |table: &mut Table, key: &str, name: String| {
            let Some((parent, file)) = parent.zip(table.get(key).and_then(|file| file.as_str())) else { return Ok(()) };
            files.insert(name.clone(), read_text(&parent.join(file))?);
            table.insert(key.into(), name.into());
            anyhow::Ok(())
        };
        carry(&mut keys, "schema", SCHEMA_FILE.into())?;
        carry(&mut keys, "query_schema", QUERY_FILE.into())?;
        let engines = ["sqlite", "postgres"].map(|engine| (engine, format!("effect.{engine}.sql")));
        match keys.get_mut("effect") {
            Some(effect) => {
                let effect =
                    effect.as_table_mut().ok_or_else(|| anyhow!("the earlier release's `effect` is no table"))?;
                engines.into_iter().try_for_each(|(engine, name)| carry(effect, engine, name))?;
            }
            None if api.is_some_and(|api| api.service.is_some()) => {
                keys.insert("effect".into(), Table::from_iter([("service".to_owned(), true.into())]).into());
            }
            None => {
                files.extend(engines.clone().map(|(_, name)| (name, PLACEHOLDER.to_owned())));
                keys.insert(
                    "effect".into(),
                    Table::from_iter(engines.map(|(engine, name)| (engine.into(), name.into()))).into(),
                );
            }
        }
        Ok(Self { operation: operation.to_owned(), version, route, keys, files })
    }

    fn set(&mut self, key: &str, value: Option<impl Into<toml::Value>>) {
        match value {
            Some(value) => self.keys.insert(key.into(), value.into()),
            None => self.keys.remove(key),
        };
    }

    fn set_names(&mut self, key: &str, names: impl IntoIterator<Item = String>) {
        self.set(key, Some(Vec::from_iter(names)).filter(|names| !names.is_empty()));
    }

    pub fn set_file(&mut self, name: &str, schema: Option<&Value>) {
        match schema {
            Some(schema) => self.files.insert(name.into(), format!("{schema:#}\n")),
            None => self.files.remove(name),
        };
    }

    pub fn set_schema(&mut self, schema: Option<&Value>) {
        self.set("schema", schema.map(|_| SCHEMA_FILE));
        self.set_file(SCHEMA_FILE, schema);
    }

    /// Takes over what an OpenAPI file says, and keeps what the author has decided where the file is silent.
    pub fn describe(&mut self, described: &Described, api: Option<&ApiSettings>) -> anyhow::Result<()> {
        self.set_schema(described.schema.as_ref());
        self.set("body_required", described.body_optional.then_some(false));
        self.set_canonicalizer(described);
        self.set_query(described, api)?;

        let mut ignored = described.ignored_headers.clone();
        let listed = |key: &str| self.keys.get(key).and_then(|it| it.as_array()).into_iter().flatten();
        let [were_declared, were_ignored]: [BTreeSet<_>; 2] = ["headers", "ignored_headers"]
            .map(|key| listed(key).filter_map(|it| it.as_str()).map(str::to_ascii_lowercase).collect());
        ignored.retain(|name| !were_declared.contains(name));
        ignored.extend(were_ignored);
        let own_key = self.keys.get("key_header").and_then(|it| it.as_str());
        let for_host = api.into_iter().flat_map(|api| {
            let credentials = api.caller.iter().flat_map(|caller| &caller.credentials);
            credentials.chain(&api.key_header).chain(&api.version.header).map(String::as_str)
        });
        let for_host: Vec<_> = for_host.chain(own_key).map(str::to_ascii_lowercase).collect();
        let headers = described.headers.union(&described.ignored_headers);
        self.set_names("headers", headers.filter(|name| !ignored.contains(*name) && !for_host.contains(name)).cloned());
        self.set_names("ignored_headers", ignored);

        if let Some((header, is_required)) = described.key_header.as_ref().filter(|_| !self.has_key_field(api)) {
            let usual = api.and_then(|api| api.key_header.as_deref()).unwrap_or("idempotency-key");
            if !header.eq_ignore_ascii_case(usual) {
                self.set("key_header", Some(header.as_str()));
            }
            if api.is_none_or(|api| api.key_required.is_none())
                && api.is_none_or(ApiSettings::requires_key) != *is_required
            {
                self.keys.entry("key_required").or_insert_with(|| (*is_required).into());
            }
        }
        Ok(())
    }

    pub fn has_key_field(&self, api: Option<&ApiSettings>) -> bool {
        self.keys.contains_key("key_field") || api.is_some_and(|api| api.key_field.is_some())
    }

    fn set_canonicalizer(&mut self, Described { accepted, schema, .. }: &Described) {
        let only = |is_read: fn(&str) -> bool| accepted.binary_types.is_empty() && accepted.all().all(is_read);
        match self.keys["canonicalizer"].as_str().unwrap_or_default() {
            _ if schema.is_none() => return,
            "json@1.0.0" | "json@1.1.0" if only(media::is_json) => return,
            "form@1.0.0" | "form@1.1.0" if only(media::is_form) => return,
            "content@1.0.0" | "form@1.0.0" | "form@1.1.0" | "json@1.0.0" | "json@1.1.0" => {
                self.set("canonicalizer", Some("content@1.0.0"))
            }
            _ => return,
        }
        let options = self.keys.entry("canonicalizer_options").or_insert_with(|| Table::new().into());
        let Some(options) = options.as_table_mut() else { return };
        for (key, names) in [("media_types", &accepted.media_types), ("binary_types", &accepted.binary_types)] {
            options.remove(key);
            options.extend((!names.is_empty()).then(|| (key.to_owned(), toml::Value::from(names.clone()))));
        }
    }

    fn set_query(&mut self, described: &Described, api: Option<&ApiSettings>) -> anyhow::Result<()> {
        let in_query = |name: &str| Pointer::default().key("query").key(name);
        let mut schema = described.query_schema.clone().unwrap_or_default();
        // The host reads the version itself, and its label is no default of a release.
        if let Some(name) =
            api.and_then(|api| api.version.query.as_deref()).filter(|it| schema["properties"].get(it).is_some())
        {
            schema["properties"][name] = json!({ "type": "string" });
        }
        let parameters = schema["properties"].as_object().cloned().unwrap_or_default();
        let is_plain = ["required", "additionalProperties"].iter().all(|keyword| schema.get(keyword).is_none())
            && parameters
                .values()
                .all(|parameter| *parameter == json!({ "type": "string" }) || *parameter == json!({}));
        self.set_names("query", parameters.into_iter().map(|(name, _)| name).filter(|_| is_plain));
        self.set("query_schema", (!is_plain).then_some(QUERY_FILE));
        self.set_file(QUERY_FILE, (!is_plain).then_some(&schema));
        for name in &described.secret_query {
            let volatile = self.keys.entry("volatile").or_insert_with(|| Table::new().into());
            let (volatile, at) =
                (volatile.as_table_mut().context("`volatile` is no table")?, in_query(name).to_string());
            if volatile.values().all(|known| known.as_str() != Some(&at)) {
                volatile.insert(name.clone(), at.into());
            }
        }
        Ok(())
    }

    pub fn path(&self, project: &Path) -> PathBuf {
        project.join("releases").join(&self.operation).join(self.version.to_string())
    }

    fn manifest(&self) -> anyhow::Result<String> {
        let (Self { operation, version, .. }, route) = (self, toml::Value::from(self.route.to_string()));
        Ok(format!(
            "operation = \"{operation}\"\nversion = \"{version}\"\nroute = {route}\n{}",
            toml::to_string(&self.keys)?
        ))
    }

    /// The release without `[adapter]` and `[response]`.
    pub fn draft(&self, project: &Path) -> anyhow::Result<Draft> {
        let file = |name: &Path| {
            self.files
                .get(&*name.to_string_lossy())
                .cloned()
                .ok_or_else(|| FileError::new(name, "there is no such file"))
        };
        Ok(manifest::parse(&self.manifest()?, &self.path(project), &file)?)
    }

    /// `tables` follow the manifest's other keys.
    pub fn write(&self, project: &Path, tables: &str) -> anyhow::Result<PathBuf> {
        let (target, releases) = (self.path(project), project.join("releases"));
        ensure!(!target.exists(), "{} exists already", target.display());
        let manifest = self.manifest()? + tables;
        let write = || {
            // A running `dev` must never see half a release, and projects ignore hidden folders.
            let staging = releases.join(&self.operation).join(format!(".new-{:x}", rand::random::<u64>()));
            fs::create_dir_all(&staging)?;
            self.files.iter().try_for_each(|(name, text)| fs::write(staging.join(name), text))?;
            fs::write(staging.join(manifest::FILE_NAME), manifest)?;
            fs::rename(staging, &target)
        };
        write().with_context(|| target.display().to_string())?;
        Ok(target)
    }
}
