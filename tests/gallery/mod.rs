//! Bad plugins and declarations, as real components, and good custom ones. The snapshots show each refusal's wording.

mod adapters;
mod canonicalizers;
mod declarations;
pub mod guests;
mod ingress;
mod normalizing;
mod uploads;

use crate::support::World;
use crate::support::project::Spec;

/// The text on which some quirks act. No trial makes it.
const RARE: &str = "a rare value";

/// Publishes the first release, and gives the words in which the second is refused.
#[track_caller]
fn refusal_of_step(world: &World, old: Spec, new: Spec, pointer: &str) -> String {
    world.publish(old).success();
    let version = new.version.clone();
    let refusal = world.publish(new).refusal(&[pointer]);
    assert!(!world.host.cli("release list").success().contains(&version));
    refusal
}

/// Uses the gallery's adapter, which does as `entries` say but for its quirk.
pub fn quirky_step(spec: Spec, from: &str, entries: &str, quirk: &str) -> Spec {
    spec.tables(&format!(
        "[adapter]\nfrom = \"{from}\"\nplugin = \"quirky-mapping@1.0.0\"\nmap = [{entries}]\noptions.quirk = \"{quirk}\""
    ))
}
