//! Puts a component into releases: the user's own, or ones made up around some schemas.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context as _, anyhow, bail, ensure};
use canonhost_mapping::{Pointer, json};
use serde_json::{Map, Value, json};

use crate::cli::settings::SandboxFlags;
use crate::files::{read_bytes, read_json};
use crate::protocol::NewKeys;
use crate::release::check::{self, Context};
use crate::release::{Definition, Draft, Listed, Operation, Release, RevisionSettings, manifest};
use crate::sandbox::{Plugin, PluginId, PluginKind, Sandbox, stock};

const STOCK_CANONICALIZER: &str = "json@1.0.0";

#[derive(clap::Args)]
pub struct Subject {
    /// The component
    file: PathBuf,
    /// The body's JSON Schema. For an adapter, give the old one and then the new one
    #[arg(long, value_name = "FILE")]
    schema: Vec<PathBuf>,
    /// The plugin's options, as a JSON object
    #[arg(long, value_name = "JSON", value_parser = options)]
    options: Option<Map<String, Value>>,
    /// A release folder that names the plugin. Repeat it for any earlier releases that do not lie beside it
    #[arg(long, value_name = "DIR", conflicts_with_all = ["schema", "options"])]
    release: Vec<PathBuf>,
    #[command(flatten)]
    settings: SandboxFlags,
}

fn options(text: &str) -> Result<Map<String, Value>, String> {
    serde_json::from_str(text).map_err(|error| format!("this is not a JSON object: {error}"))
}

pub struct Harness {
    pub plugin: Arc<Plugin>,
    pub size_bytes: usize,
    pub load_time: Duration,
    subject: Subject,
    sandbox: Sandbox,
    plugins: BTreeMap<PluginId, Arc<Plugin>>,
}

/// A release that uses the plugin, and the line of releases that it comes from, oldest first.
pub struct Drafts {
    pub ancestors: Vec<Draft>,
    pub last: Draft,
}

impl Harness {
    pub fn new(subject: Subject) -> anyhow::Result<Self> {
        let sandbox = Sandbox::new(&subject.settings.settings(), check::CONCURRENT_CALLS)?.keeping_output();
        let bytes = read_bytes(&subject.file)?;
        let started = Instant::now();
        let plugin = sandbox.admit(&bytes).map_err(|error| anyhow!("{}: {error}", subject.file.display()))?;
        let load_time = started.elapsed();
        let plugins = BTreeMap::from([(plugin.id.clone(), plugin.clone())]);
        Ok(Self { plugin, size_bytes: bytes.len(), load_time, subject, sandbox, plugins })
    }

    pub fn is_adapter(&self) -> bool {
        matches!(self.plugin.kind, PluginKind::Adapter(_))
    }

    /// What plugins have printed since this was last called. A call that failed has its output in its error instead.
    pub fn take_output(&self) -> Option<String> {
        self.sandbox.take_output()
    }

    /// What the command line asks for. An adapter's schemas may also lie beside it, as `plugin new` leaves them.
    pub fn given_drafts(&self) -> anyhow::Result<Option<Drafts>> {
        if !self.subject.release.is_empty() {
            return self.read_releases().map(Some);
        }
        let beside = ["old.schema.json", "new.schema.json"].map(|name| self.subject.file.with_file_name(name));
        let files = match self.subject.schema.as_slice() {
            [] if self.is_adapter() && beside.iter().all(|file| file.exists()) => &beside[..],
            [] => return Ok(None),
            files => files,
        };
        let schemas = files.iter().map(|file| read_json(file)).collect::<Result<Vec<_>, _>>()?;
        match (schemas.as_slice(), self.is_adapter()) {
            ([schema], false) => self.canonicalizing(schema).map(Some),
            ([old, new], true) => self.adapting(old, new, &json!([])).map(Some),
            (_, false) => bail!("a canonicalizer takes one --schema"),
            (_, true) => bail!("an adapter takes two schemas: --schema OLD --schema NEW"),
        }
    }

    pub fn canonicalizing(&self, schema: &Value) -> anyhow::Result<Drafts> {
        let mut last = synthetic_draft("1.0.0", schema, &self.plugin.id.to_string(), &Value::Null)?;
        last.definition.canonicalizer_options = self.subject.options.clone().unwrap_or_default();
        Ok(Drafts { ancestors: Vec::new(), last })
    }

    pub fn adapting(&self, old: &Value, new: &Value, map: &Value) -> anyhow::Result<Drafts> {
        let options = self.subject.options.clone().unwrap_or_default();
        let mapped = json!({ "plugin": self.plugin.id, "map": map, "options": options });
        let adapter = json!({ "from": "1.0.0", "relation": { "mapped": mapped } });
        let mut last = synthetic_draft("2.0.0", new, STOCK_CANONICALIZER, &adapter)?;
        last.settings.new_keys = Some(NewKeys::UpgradeOrKeep);
        Ok(Drafts { ancestors: vec![synthetic_draft("1.0.0", old, STOCK_CANONICALIZER, &Value::Null)?], last })
    }

    fn read_releases(&self) -> anyhow::Result<Drafts> {
        let mut known = self.subject.release.iter().map(|it| manifest::read(it)).collect::<Result<Vec<_>, _>>()?;
        let id = &self.plugin.id;
        let users = known.iter().filter(|draft| draft.definition.plugins().any(|named| named == id));
        let last = users.max_by_key(|draft| &draft.definition.version).cloned();
        let last = last.with_context(|| format!("no --release names {id}"))?;
        known.extend(self.neighbours("..").filter_map(|folder| manifest::read(&folder).ok()));

        let mut ancestors: Vec<Draft> = Vec::new();
        while let child @ Definition { adapter: Some(adapter), .. } = &ancestors.first().unwrap_or(&last).definition {
            let from = &adapter.from;
            ensure!(*from < child.version, "{child}: [adapter] `from` must be lower than {}", child.version);
            let is_parent = |it: &&Draft| it.definition.operation == child.operation && it.definition.version == *from;
            let missing = || format!("{child} comes from {from}; add a --release with that release's folder");
            let parent = known.iter().find(is_parent).with_context(missing)?.clone();
            ancestors.insert(0, parent);
        }
        Ok(Drafts { ancestors, last })
    }

    /// What lies in a folder that is named relative to each --release.
    fn neighbours(&self, relative: &str) -> impl Iterator<Item = PathBuf> {
        let folders = self.subject.release.iter().filter_map(move |release| release.join(relative).read_dir().ok());
        folders.flatten().flatten().map(|entry| entry.path())
    }

    /// Loads the other plugins that the drafts name, from the stock and from the project's plugins folder.
    fn load_plugins(&mut self, drafts: &Drafts) -> anyhow::Result<()> {
        let is_component = |path: &PathBuf| path.extension() == Some("wasm".as_ref());
        let files: Vec<_> = self.neighbours("../../../plugins").filter(is_component).collect();
        let stock = stock::COMPONENTS.into_iter().map(|bytes| Ok(self.sandbox.load(bytes)?));
        let own = |file: &Path| self.sandbox.admit(&read_bytes(file)?).with_context(|| file.display().to_string());
        let mut candidates = stock.chain(files.iter().map(|file| own(file)));
        for id in drafts.ancestors.iter().chain([&drafts.last]).flat_map(|draft| draft.definition.plugins()) {
            while !self.plugins.contains_key(id)
                && let Some(plugin) = candidates.next().transpose()?
            {
                self.plugins.entry(plugin.id.clone()).or_insert(plugin);
            }
        }
        Ok(())
    }

    /// Every release of the line, oldest first, configured but not checked.
    pub fn configure(&mut self, drafts: &Drafts) -> anyhow::Result<Vec<Arc<Release>>> {
        self.load_plugins(drafts)?;
        let context = Context { operations: &BTreeMap::new(), plugins: &self.plugins };
        let mut releases: Vec<Arc<Release>> = Vec::new();
        for draft in drafts.ancestors.iter().chain([&drafts.last]) {
            let parent = releases.last().map(Arc::as_ref);
            releases.push(check::configure(draft.definition.clone(), parent, &context)?.into());
        }
        Ok(releases)
    }

    /// Only the checks need it, and it takes a moment to compile.
    fn load_reference(&mut self) -> anyhow::Result<()> {
        let reference = self.sandbox.load(stock::REFERENCE)?;
        self.plugins.entry(reference.id.clone()).or_insert(reference);
        Ok(())
    }

    /// Whether the release is one that was made up, and so has no file in which to declare anything.
    pub fn makes_up_releases(&self) -> bool {
        self.subject.release.is_empty()
    }

    /// The pointers that the last release would have to list in `normalizes`, each with an example.
    pub fn find_normalized(&mut self, drafts: &Drafts) -> anyhow::Result<BTreeMap<Pointer, String>> {
        self.load_reference()?;
        let release = self.configure(drafts)?.pop().context("there is no release")?;
        Ok(check::find_normalized(&release, &Context { operations: &BTreeMap::new(), plugins: &self.plugins })?)
    }

    /// Runs the checks of a publish on the last release.
    pub fn admit(&mut self, drafts: &Drafts) -> anyhow::Result<check::Admitted> {
        self.load_reference()?;
        let listed = |(release, draft): (_, &Draft)| Listed::published(release, draft.settings.clone());
        let published = self.configure(drafts)?.into_iter().zip(&drafts.ancestors).map(listed).collect();
        let operation = Operation::new(&drafts.last.definition.operation, published);
        let operations = BTreeMap::from([(operation.name.clone(), Arc::new(operation))]);
        Ok(check::admit(drafts.last.clone(), &Context { operations: &operations, plugins: &self.plugins })?)
    }
}

/// A release made up around a schema. It is `verify_only`, so that it needs no effect and its canonicalizer may
/// supply legacy bytes.
fn synthetic_draft(version: &str, schema: &Value, canonicalizer: &str, adapter: &Value) -> anyhow::Result<Draft> {
    let definition = serde_json::from_value(json!({
        "operation": "trial",
        "version": version,
        "route": "POST /trial",
        "schema": json::canonical(schema),
        "canonicalizer": canonicalizer,
        "verify_only": true,
        "adapter": adapter,
    }))?;
    let settings = RevisionSettings::default();
    Ok(Draft { definition, settings, cases: Vec::new() })
}
