//! Puts a repaired release in the place of a faulty one, in the transaction that publishes it.

use super::apply::AppliedRelease;
use crate::protocol::{Problem, State};
use crate::service::candidate::{Candidate, refusal};
use crate::service::catalog::Snapshot;
use crate::store::{Audit, CatalogChange};

/// Stops the releases that this command replaces, and gives their names. The other new releases of their operations are
/// activated with that, since their majors would take no new key in between.
pub(super) fn switch_over(
    (catalog, candidate): (&Snapshot, &Candidate),
    releases: &mut [AppliedRelease],
    may_activate: bool,
    change: &mut CatalogChange,
    actor: &str,
) -> Result<Vec<String>, Problem> {
    let mut stopped = Vec::new();
    for (name, operation) in &candidate.operations {
        let before = catalog.operations.get(name).map(|served| &served.operation.lineage);
        let was_replaced = |version| before.is_some_and(|it| it.find(version).is_some_and(|id| it.is_replaced(id)));
        let nodes = operation.lineage.0.iter();
        let replaced: Vec<_> = nodes.filter(|it| it.replacement.is_some() && !was_replaced(&it.version)).collect();
        let Some(cause) = replaced.first().and_then(|node| operation.get(&node.replacement.as_ref()?.by)) else {
            continue;
        };
        if !may_activate {
            let reason =
                "`replaces` stops a release at once, so send it with `canonhost apply`, which activates it too";
            return Err(refusal(&cause.release.definition, reason.to_owned()));
        }
        for node in &replaced {
            change.set_state(name, &node.version, node.state);
            change.audit(&Audit::new(actor, "replace", format!("{name} {}", node.version)));
            stopped.push(format!("{name} {}", node.version));
        }
        for release in releases.iter_mut().filter(|release| release.operation == **name) {
            release.activated &= replaced.iter().all(|node| node.version != release.version);
            if release.activated {
                change.set_state(name, &release.version, State::Active);
                change.audit(&Audit::new(actor, "activate", format!("{name} {}", release.version)));
            }
        }
    }
    Ok(stopped)
}
