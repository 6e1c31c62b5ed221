//! One operation of a project folder, with its plugins loaded and configured. The checks of a publish are not run.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::anyhow;

use crate::release::check::{self, Context};
use crate::release::project::Project;
use crate::release::{Listed, Operation};
use crate::sandbox::{Plugin, PluginId, Sandbox, Settings, stock};

pub struct LocalOperation {
    pub operation: Arc<Operation>,
    operations: BTreeMap<Arc<str>, Arc<Operation>>,
    plugins: BTreeMap<PluginId, Arc<Plugin>>,
}

impl LocalOperation {
    pub fn open(project: &Project, name: &str, settings: &Settings) -> anyhow::Result<Self> {
        let sandbox = Sandbox::new(settings, check::CONCURRENT_CALLS)?;
        let stock = stock::COMPONENTS.into_iter().map(|bytes| ("a stock plugin".to_owned(), bytes));
        let mut plugins = BTreeMap::new();
        for (label, bytes) in
            stock.chain(project.plugins.iter().map(|(path, bytes)| (path.display().to_string(), &**bytes)))
        {
            let plugin = sandbox.admit(bytes).map_err(|error| anyhow!("{label}: {error}"))?;
            plugins.insert(plugin.id.clone(), plugin);
        }
        let mut this =
            Self { operation: Arc::new(Operation::new(name, Vec::new())), operations: BTreeMap::new(), plugins };
        for draft in project.drafts.iter().filter(|draft| draft.definition.operation == name) {
            let parent = draft.definition.adapter.as_ref().and_then(|adapter| this.operation.get(&adapter.from));
            let release = check::configure(draft.definition.clone(), parent.map(|it| &*it.release), &this.context());
            let release = Arc::new(release.map_err(|refusal| anyhow!("{} is refused:{refusal}", draft.definition))?);
            this.operation = Arc::new(this.operation.with(Listed::published(release, draft.settings.clone())));
        }
        this.operations.insert(name.into(), this.operation.clone());
        Ok(this)
    }

    pub fn context(&self) -> Context<'_> {
        Context { operations: &self.operations, plugins: &self.plugins }
    }
}
