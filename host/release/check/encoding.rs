//! Whether a request that was translated from an older major can be written as its provider reads it.

use canonhost_mapping::media;
use canonhost_mapping::schema::Node;

use super::Refusal;
use crate::protocol::NewKeys;
use crate::release::{Effect, Operation};

/// Checks each release of a major, since a revision of its first release can open the way to all of them.
pub fn check_provider_bodies(operation: &Operation, major: u64) -> Result<(), Refusal> {
    let lineage = &operation.lineage;
    let step_into_major = lineage.standing(major).last().and_then(|first| lineage[first].link.as_ref());
    if !step_into_major.is_some_and(|link| link.map.is_some() && link.new_keys != NewKeys::Keep) {
        return Ok(());
    }
    for listed in lineage.standing(major).map(|id| &operation.releases[id]) {
        let (Some(Effect::Http(http)), definition) = (&listed.settings.effect, &listed.release.definition) else {
            continue;
        };
        if http.media_type.is_some() || definition.schema.is_none() {
            continue;
        }
        let release = listed.loaded()?;
        let nodes = release.schema()?.graph().nodes();
        let has_lists = || nodes.iter().any(may_be_list);
        let (fault, cure) = match release.media_type()? {
            media_type if media::is_json(media_type) => continue,
            media_type if !media::is_form(media_type) => {
                ("is neither JSON nor a form, so the host cannot write it", "set `media_type` to a type that it takes")
            }
            _ if http.form_lists.is_none() && has_lists() => (
                "is a form with lists, which services spell in different ways",
                "set `form_lists` to \"repeated\", \"brackets\" or \"indexed\"",
            ),
            _ => continue,
        };
        return Err(format!(
            "an older major's request would be translated for the provider of {}, but its body {fault}; \
             in [effect.http], {cure}, or set [adapter] new_keys = \"keep\"",
            definition.version
        )
        .into());
    }
    Ok(())
}

fn may_be_list(node: &Node) -> bool {
    let is_array = |name: &serde_json::Value| name == "array";
    let names_array =
        |kind: &serde_json::Value| is_array(kind) || kind.as_array().is_some_and(|all| all.iter().any(is_array));
    node.items.is_some() || !node.prefix_items.is_empty() || node.keywords.get("type").is_some_and(names_array)
}
