//! What a release that `replaces` another must satisfy, and what must be left of its operation.

use std::collections::BTreeSet;

use super::rules::major_key_changes;
use super::{Admitted, Change};
use crate::protocol::{Node, State};
use crate::release::{Definition, Operation};

pub fn check(definition: &Definition, operation: &Operation) -> Result<(), String> {
    let (Some(replaces), version) = (&definition.replaces, &definition.version) else { return Ok(()) };
    if replaces.major != version.major || replaces >= version {
        return Err(format!("`replaces` must name a lower version of major {}", version.major));
    }
    let missing =
        || format!("`replaces` names {replaces}, which is not published; its folder must stay in the project");
    let replaced = &operation.get(replaces).ok_or_else(missing)?.release.definition;
    // A byte-identical retry is recognized by these. A wrong volatile value is a fault that may need repair.
    match major_key_changes(replaced, definition).into_iter().find(|key| key != "volatile") {
        Some(key) => Err(format!("only a major version may change `{key}`, even with `replaces`")),
        None => Ok(()),
    }
}

/// Checks an operation once all of one command's releases have joined it, and gives the release that is at fault.
pub fn check_result<'a>(
    before: &Operation,
    after: &Operation,
    admitted: impl Iterator<Item = &'a Admitted> + Clone,
) -> Result<(), (&'a Definition, String)> {
    let new = admitted.filter(|it| it.change == Change::Published).map(|it| &it.listed.release.definition);
    for definition in new.clone() {
        let parent = definition.adapter.as_ref().and_then(|adapter| before.lineage.find(&adapter.from));
        if let Some((parent, replacement)) =
            parent.and_then(|id| Some((&before.lineage[id].version, before.lineage[id].replacement.as_ref()?)))
        {
            return Err((
                definition,
                format!("[adapter] `from` names {parent}, which {} has replaced", replacement.by),
            ));
        }
    }
    let is_new = |node: &Node| new.clone().any(|definition| definition.version == node.version);
    let takes_new_keys = |node: &Node, state| !node.verify_only && (state == Some(State::Active) || is_new(node));
    let lineage = &after.lineage;
    let mut majors = BTreeSet::new();
    for node in lineage.0.iter().filter(|node| takes_new_keys(node, before.get(&node.version).map(|it| it.state))) {
        let (major, Some(replacement)) = (node.version.major, &node.replacement) else { continue };
        let is_served = || lineage.standing(major).any(|id| takes_new_keys(&lineage[id], Some(lineage[id].state)));
        if let Some(cause) = new.clone().find(|definition| definition.version == replacement.by)
            && majors.insert(major)
            && !is_served()
        {
            let (name, version) = (&after.name, &node.version);
            return Err((
                cause,
                format!(
                    "it stops {version}, and would leave major {major} with no release. Add one that comes from a \
                     release that stands, to the same `apply`, or first run: canonhost release retire {name} {major}"
                ),
            ));
        }
    }
    Ok(())
}
