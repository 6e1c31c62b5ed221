//! A project folder with its plugins loaded. The checks of a publish are not run.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::anyhow;

use crate::release::check::{self, Context};
use crate::release::project::Project;
use crate::release::{Listed, Operation};
use crate::sandbox::{Plugin, PluginId, Sandbox, Settings, stock};

pub struct LocalProject<'a> {
    project: &'a Project,
    plugins: BTreeMap<PluginId, Arc<Plugin>>,
}

/// One operation, with each of its releases configured.
pub struct LocalOperation<'a> {
    pub operation: Arc<Operation>,
    operations: BTreeMap<Arc<str>, Arc<Operation>>,
    plugins: &'a BTreeMap<PluginId, Arc<Plugin>>,
}

impl<'a> LocalProject<'a> {
    pub fn open(project: &'a Project, settings: &Settings) -> anyhow::Result<Self> {
        let sandbox = Sandbox::new(settings, check::CONCURRENT_CALLS * rayon::current_num_threads())?;
        let stock = stock::COMPONENTS.into_iter().map(|bytes| ("a stock plugin".to_owned(), bytes));
        let mut plugins = BTreeMap::new();
        for (label, bytes) in
            stock.chain(project.plugins.iter().map(|(path, bytes)| (path.display().to_string(), &**bytes)))
        {
            let plugin = sandbox.admit(bytes).map_err(|error| anyhow!("{label}: {error}"))?;
            plugins.insert(plugin.id.clone(), plugin);
        }
        Ok(Self { project, plugins })
    }

    pub fn operation(&self, name: &str) -> anyhow::Result<LocalOperation<'_>> {
        let operation = Arc::new(Operation::new(name, Vec::new()));
        let mut local = LocalOperation { operation, operations: BTreeMap::new(), plugins: &self.plugins };
        for draft in self.project.drafts.iter().filter(|draft| draft.definition.operation == name) {
            let parent = draft.definition.adapter.as_ref().and_then(|adapter| local.operation.get(&adapter.from));
            let release = check::configure(draft.definition.clone(), parent.map(|it| &*it.release), &local.context());
            let release = Arc::new(release.map_err(|refusal| anyhow!("{} is refused:{refusal}", draft.definition))?);
            local.operation = Arc::new(local.operation.with(Listed::published(release, draft.settings.clone())));
        }
        local.operations.insert(name.into(), local.operation.clone());
        Ok(local)
    }
}

impl LocalOperation<'_> {
    pub fn context(&self) -> Context<'_> {
        Context { operations: &self.operations, plugins: self.plugins }
    }
}
