//! An OpenAPI file with the local files that it refers to, and places in them.

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use canonhost_mapping::escape;
use serde_json::Value;

use super::yaml;
use crate::files::read_text;

const MAX_REFERENCE_CHAIN: usize = 32;

/// A file that cannot be read is a fault only of the routes that need it.
pub struct Files(HashMap<PathBuf, File>);

struct File {
    /// As messages name it.
    path: PathBuf,
    content: Result<Value, String>,
}

/// A value and where it stands. One that is absent is null.
#[derive(Clone)]
pub struct Node<'a> {
    pub value: &'a Value,
    files: &'a Files,
    file: &'a File,
    pointer: String,
}

fn parse(path: &Path) -> anyhow::Result<Value> {
    ensure!(path.is_file(), "{}: there is no such file", path.display());
    let text = read_text(path)?;
    let is_json = path.extension().is_some_and(|extension| extension == "json");
    if is_json { serde_json::from_str(&text).map_err(Into::into) } else { yaml::parse(&text) }
        .with_context(|| path.display().to_string())
}

fn decode(text: &str) -> String {
    percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned()
}

fn is_remote(file: &str) -> bool {
    file.contains(':') || file.starts_with("//")
}

/// One file has one key, however references spell its path.
fn key_of(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

impl Files {
    pub fn read(first: &Path) -> Self {
        let (mut files, mut pending) = (HashMap::new(), vec![first.to_owned()]);
        while let Some(path) = pending.pop() {
            files.entry(key_of(&path)).or_insert_with(|| {
                let content = parse(&path).map_err(|error| format!("{error:#}"));
                let mut values = Vec::from_iter(&content);
                while let Some(value) = values.pop() {
                    let mapped = value["discriminator"]["mapping"].as_object().into_iter().flat_map(|it| it.values());
                    let references = mapped.chain([&value["$ref"]]).filter_map(|it| it.as_str()?.split('#').next());
                    let local = references.filter(|file| !file.is_empty() && !is_remote(file));
                    pending.extend(local.map(|file| path.with_file_name(decode(file))));
                    values.extend(value.as_object().into_iter().flat_map(|members| members.values()));
                    values.extend(value.as_array().into_iter().flatten());
                }
                File { path, content }
            });
        }
        Self(files)
    }

    pub fn root(&self, path: &Path) -> anyhow::Result<Node<'_>> {
        self.root_of(self.0.get(&key_of(path)).with_context(|| format!("{}: there is no such file", path.display()))?)
    }

    fn root_of<'a>(&'a self, file: &'a File) -> anyhow::Result<Node<'a>> {
        let value = file.content.as_ref().map_err(|cause| anyhow!("{cause}"))?;
        Ok(Node { value, files: self, file, pointer: String::new() })
    }
}

impl<'a> Node<'a> {
    /// Equal for two nodes at one place.
    pub fn id(&self) -> usize {
        std::ptr::from_ref(self.value).addr()
    }

    /// The last key on the way to it, or else its file's name.
    pub fn name(&self) -> String {
        match self.pointer.rsplit_once('/') {
            Some((_, key)) => key.replace("~1", "/").replace("~0", "~"),
            None => self.file.path.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
        }
    }

    fn child(&self, key: &str, value: &'a Value) -> Self {
        Self { value, files: self.files, file: self.file, pointer: format!("{}/{}", self.pointer, escape(key)) }
    }

    pub fn get(&self, key: &str) -> Self {
        self.child(key, &self.value[key])
    }

    pub fn members(&self) -> Vec<(&'a str, Self)> {
        self.value
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, value)| (key.as_str(), self.child(key, value)))
            .collect()
    }

    pub fn elements(&self) -> Vec<Self> {
        let elements = self.value.as_array().into_iter().flatten().enumerate();
        elements.map(|(index, value)| self.child(&index.to_string(), value)).collect()
    }

    /// Where a reference that stands here leads.
    pub fn resolve(&self, reference: &str) -> anyhow::Result<Self> {
        let (file, pointer) = reference.split_once('#').unwrap_or((reference, ""));
        ensure!(!is_remote(file), "{self}: the $ref {reference} is remote; save it beside this file");
        let broken = || format!("{self}: the $ref {reference} leads nowhere");
        let root = match file {
            "" => self.files.root_of(self.file),
            _ => self.files.root(&self.file.path.with_file_name(decode(file))),
        };
        let (root, pointer) = (root.with_context(broken)?, decode(pointer));
        Ok(Self { value: root.value.pointer(&pointer).with_context(broken)?, pointer, ..root })
    }

    /// Where its own `$ref` leads, if it has one.
    pub fn target(&self) -> anyhow::Result<Option<Self>> {
        self.value["$ref"].as_str().map(|reference| self.resolve(reference)).transpose()
    }

    fn follow_until(&self, is_found: impl Fn(&Self) -> bool) -> anyhow::Result<Self> {
        let mut node = self.clone();
        for _ in 0..MAX_REFERENCE_CHAIN {
            match if is_found(&node) { None } else { node.target()? } {
                Some(target) => node = target,
                None => return Ok(node),
            }
        }
        bail!("{self}: references run in a circle")
    }

    /// What it stands for, past any references.
    pub fn followed(&self) -> anyhow::Result<Self> {
        self.follow_until(|_| false)
    }

    /// Its own member, or else that of what it refers to.
    pub fn field(&self, key: &str) -> anyhow::Result<Self> {
        Ok(self.follow_until(|node| node.value.get(key).is_some())?.get(key))
    }

    pub fn text(&self, key: &str) -> anyhow::Result<Option<&'a str>> {
        Ok(self.field(key)?.value.as_str())
    }

    pub fn is_set(&self, key: &str) -> anyhow::Result<bool> {
        Ok(*self.field(key)?.value == true)
    }
}

impl fmt::Display for Node<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at #{}", self.file.path.display(), self.pointer)
    }
}
