//! Which releases take new keys.

use std::time::{Duration, Instant};

use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};

use super::{Access, Administration, Changed, Command};
use crate::protocol::{Code, Problem, State};
use crate::release::{Listed, Operation};
use crate::service::background::LIVENESS;
use crate::service::candidate::Candidate;
use crate::service::catalog::Snapshot;
use crate::store::{Audit, CatalogChange, HostStatus};

const MAX_WAIT_FOR_HOSTS: Duration = Duration::from_secs(180);
const HOST_POLL: Duration = Duration::from_millis(25);

/// Let a release take new keys, once every live host has loaded it.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Activate {
    pub operation: String,
    pub version: Version,
}

/// Undo an activation. The release's records still replay.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Deactivate {
    pub operation: String,
    pub version: Version,
}

/// End a whole major's activity for good. Its records still replay.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Retire {
    pub operation: String,
    pub major: u64,
}

impl Command for Activate {
    type Output = Changed;
    const ACCESS: Access = Access::Change;
    const PATH: &str = "/releases/activate";

    async fn run(self, admin: &Administration, actor: &str) -> Result<Changed, Problem> {
        let Self { operation, version } = self;
        activate(admin, &[(&operation, &version)], false, actor).await
    }
}

impl Command for Deactivate {
    type Output = Changed;
    const ACCESS: Access = Access::Change;
    const PATH: &str = "/releases/deactivate";

    async fn run(self, admin: &Administration, actor: &str) -> Result<Changed, Problem> {
        let Self { operation, version } = self;
        let decide = |catalog: &Snapshot| match catalog.listed(&operation, &version)?.state {
            State::Active | State::Published => Ok(vec![StateChange::of(&operation, &version)]),
            State::Deactivated | State::Retired => Ok(Vec::new()),
        };
        set_state(admin, State::Deactivated, (actor, "deactivate"), decide).await
    }
}

impl Command for Retire {
    type Output = Changed;
    const ACCESS: Access = Access::Change;
    const PATH: &str = "/releases/retire";

    async fn run(self, admin: &Administration, actor: &str) -> Result<Changed, Problem> {
        let Self { operation, major } = self;
        let decide = |catalog: &Snapshot| {
            let lineage = &catalog.served(&operation)?.operation.lineage;
            if lineage.of_major(major).next().is_none() {
                return Err(Problem::new(Code::NotFound, format!("{operation} has no major {major}")));
            }
            let nodes = lineage.of_major(major).map(|id| &lineage[id]).filter(|node| node.state != State::Retired);
            let (versions, subject) =
                (Vec::from_iter(nodes.map(|node| node.version.clone())), format!("{operation} {major}"));
            Ok(Vec::from_iter((!versions.is_empty()).then_some(StateChange {
                operation: &operation,
                versions,
                subject,
            })))
        };
        set_state(admin, State::Retired, (actor, "retire"), decide).await
    }
}

/// Releases of one operation whose state is to change, and what the audit log calls them.
struct StateChange<'a> {
    operation: &'a str,
    versions: Vec<Version>,
    subject: String,
}

impl<'a> StateChange<'a> {
    fn of(operation: &'a str, version: &Version) -> Self {
        Self { operation, versions: vec![version.clone()], subject: format!("{operation} {version}") }
    }
}

/// With `only_first`, a release that someone has deactivated or retired is left as it is.
fn needs_activation(catalog: &Snapshot, operation: &str, version: &Version, only_first: bool) -> Result<bool, Problem> {
    let listed = catalog.listed(operation, version)?;
    let lineage = &catalog.served(operation)?.operation.lineage;
    let replacement = lineage.find(version).and_then(|id| lineage[id].replacement.as_ref());
    let never = |why: &str| Err(Problem::refused(format!("{operation} {version} is {why}, so it can never be active")));
    match listed.state {
        _ if listed.release.definition.verify_only => never("`verify_only`"),
        State::Published => Ok(true),
        _ if only_first => Ok(false),
        _ if let Some(replacement) = replacement => never(&format!("replaced by {}", replacement.by)),
        State::Active => Ok(false),
        State::Deactivated => {
            // api.toml may have changed while the release was out of use.
            let alone = Operation::new(operation, vec![Listed { state: State::Active, ..listed.clone() }]);
            let candidate = Candidate { operations: [(operation.into(), alone.into())].into(), ..Candidate::default() };
            candidate.check_against(catalog.api_settings()).map(|()| true)
        }
        State::Retired => never("retired"),
    }
}

/// Activates all of them in one transaction, so that hosts load the catalog once.
pub(super) async fn activate(
    admin: &Administration,
    releases: &[(&str, &Version)],
    only_first: bool,
    actor: &str,
) -> Result<Changed, Problem> {
    let decide = |catalog: &Snapshot| {
        let mut changes = Vec::new();
        for &(operation, version) in releases {
            changes.extend(
                needs_activation(catalog, operation, version, only_first)?.then(|| StateChange::of(operation, version)),
            );
        }
        Ok(changes)
    };
    let catalog = admin.catalog.current().await?;
    let names: Vec<_> = decide(&catalog)?.into_iter().map(|change| change.subject).collect();
    if !names.is_empty() {
        wait_for_hosts(admin, &catalog, &names).await?;
    }
    set_state(admin, State::Active, (actor, "activate"), decide).await
}

/// Waits until every live host has loaded `catalog`, and with it the releases or the file of these names.
pub(super) async fn wait_for_hosts(
    admin: &Administration,
    catalog: &Snapshot,
    names: &[String],
) -> Result<(), Problem> {
    let refuse = |hosts: Vec<&str>, how: &str, name: &str| {
        Err(Problem::refused(format!("these hosts {how} {name}; see their logs: {}", hosts.join(", "))))
    };
    if let Some(name) =
        catalog.unloaded().map(|(it, _)| it.release.definition.to_string()).find(|it| names.contains(it))
    {
        return refuse(vec![&admin.host_id], "cannot load", &name);
    }
    let started = Instant::now();
    loop {
        let mut hosts = admin.store.hosts_seen_within(LIVENESS).await?;
        hosts.retain(|host| host.id != admin.host_id);
        let ids = |wanted: &dyn Fn(&HostStatus) -> bool| -> Vec<_> {
            hosts.iter().filter(|host| wanted(host)).map(|host| host.id.as_str()).collect()
        };
        let behind = ids(&|host| host.generation < catalog.generation);
        if let Some(name) = hosts.iter().flat_map(|host| &host.unloaded_releases).find(|name| names.contains(name)) {
            return refuse(ids(&|host| host.unloaded_releases.contains(name)), "cannot load", name);
        } else if behind.is_empty() {
            return Ok(());
        } else if started.elapsed() > MAX_WAIT_FOR_HOSTS {
            return refuse(behind, "have not loaded", names.first().map_or("the catalog", String::as_str));
        }
        tokio::time::sleep(HOST_POLL).await;
    }
}

async fn set_state<'a>(
    admin: &Administration,
    state: State,
    (actor, action): (&str, &'static str),
    decide: impl Fn(&Snapshot) -> Result<Vec<StateChange<'a>>, Problem>,
) -> Result<Changed, Problem> {
    loop {
        let catalog = admin.catalog.current().await?;
        let mut change = CatalogChange::new(catalog.generation);
        for StateChange { operation, versions, subject } in decide(&catalog)? {
            versions.iter().for_each(|version| change.set_state(operation, version, state));
            change.audit(&Audit::new(actor, action, subject));
        }
        if change.is_empty() {
            return Ok(Changed { changed: false });
        }
        if admin.catalog.commit(change, false).await? {
            return Ok(Changed { changed: true });
        }
    }
}
