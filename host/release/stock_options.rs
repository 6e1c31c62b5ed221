//! What a definition asks of the stock plugins, and which of their versions can do it.

use canonhost_mapping::spelling::Notation;
use canonhost_mapping::{Entry, Pointer};
use semver::Version;
use serde::Deserialize;

use super::{Definition, Relation};
use crate::sandbox::PluginId;

/// The options by which a stock canonicalizer takes several requests for one, each with its notation if it is for text.
pub fn merging_options() -> impl Iterator<Item = (&'static str, Option<Notation>)> {
    Notation::ALL.into_iter().map(|it| (it.option(), Some(it))).chain([("unordered", None)])
}

pub fn has_decimal_entry(entries: &[Entry]) -> bool {
    entries.iter().any(|entry| matches!(entry, Entry::Decimal { .. }))
}

/// The version of a stock plugin that added the `decimal` entry and the options for text, if `id` is the one before.
fn successor(id: &PluginId) -> Option<PluginId> {
    let is_first = ["form", "json", "mapping"].contains(&id.name.as_str()) && id.version == Version::new(1, 0, 0);
    is_first.then(|| PluginId { name: id.name.clone(), version: Version::new(1, 1, 0) })
}

impl Definition {
    /// The pointers that one of the [`merging_options`] lists.
    pub fn option_pointers(&self, option: &str) -> Vec<Pointer> {
        self.canonicalizer_options.get(option).and_then(|list| Vec::deserialize(list).ok()).unwrap_or_default()
    }

    /// Lets a manifest name `mapping@1.0.0` beside a `decimal` entry. That version refuses such a map, so no stored
    /// release can have meant it, and its successor does the same for every other entry.
    pub(super) fn choose_mapping_version(&mut self) {
        if let Some(Relation::Mapped { plugin, map, .. }) = self.adapter.as_mut().map(|adapter| &mut adapter.relation)
            && let Some(newer) = successor(plugin).filter(|it| it.name == "mapping" && has_decimal_entry(map))
        {
            *plugin = newer;
        }
    }

    /// Refuses an option that the canonicalizer is too old for, since its own error would not name the cure.
    pub(super) fn check_canonicalizer_version(&self) -> Result<(), String> {
        let option =
            Notation::ALL.map(Notation::option).into_iter().find(|it| self.canonicalizer_options.contains_key(*it));
        match option.zip(successor(&self.canonicalizer).filter(|it| it.name != "mapping")) {
            Some((option, newer)) => {
                Err(format!("{} has no option `{option}`; set canonicalizer = \"{newer}\"", self.canonicalizer))
            }
            None => Ok(()),
        }
    }
}

/// Adds the cure to an adapter's refusal of its entries, if the adapter is older than one of them.
pub fn with_adapter_cure(plugin: &PluginId, reason: String) -> String {
    match successor(plugin) {
        _ if !reason.contains("unknown field `decimal`") => reason,
        Some(newer) => format!("it has no `decimal` entry; set plugin = \"{newer}\""),
        None => "it has no `decimal` entry; build it again with the SDK that `canonhost plugin new` writes".into(),
    }
}
