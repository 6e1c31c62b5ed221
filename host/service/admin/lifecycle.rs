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
        activate(admin, &operation, &version, false, actor).await
    }
}

impl Command for Deactivate {
    type Output = Changed;
    const ACCESS: Access = Access::Change;
    const PATH: &str = "/releases/deactivate";

    async fn run(self, admin: &Administration, actor: &str) -> Result<Changed, Problem> {
        let Self { operation, version } = self;
        let audit = Audit::new(actor, "deactivate", format!("{operation} {version}"));
        let decide = |catalog: &Snapshot| match catalog.listed(&operation, &version)?.state {
            State::Active | State::Published => Ok(vec![version.clone()]),
            State::Deactivated | State::Retired => Ok(Vec::new()),
        };
        set_state(admin, &operation, State::Deactivated, &audit, decide).await
    }
}

impl Command for Retire {
    type Output = Changed;
    const ACCESS: Access = Access::Change;
    const PATH: &str = "/releases/retire";

    async fn run(self, admin: &Administration, actor: &str) -> Result<Changed, Problem> {
        let Self { operation, major } = self;
        let audit = Audit::new(actor, "retire", format!("{operation} {major}"));
        let decide = |catalog: &Snapshot| {
            let lineage = &catalog.served(&operation)?.operation.lineage;
            if lineage.of_major(major).next().is_none() {
                return Err(Problem::new(Code::NotFound, format!("{operation} has no major {major}")));
            }
            let nodes = lineage.of_major(major).map(|id| &lineage[id]).filter(|node| node.state != State::Retired);
            Ok(nodes.map(|node| node.version.clone()).collect())
        };
        set_state(admin, &operation, State::Retired, &audit, decide).await
    }
}

/// With `only_first`, a release that someone has deactivated or retired is left as it is.
pub(super) async fn activate(
    admin: &Administration,
    operation: &str,
    version: &Version,
    only_first: bool,
    actor: &str,
) -> Result<Changed, Problem> {
    let decide = |catalog: &Snapshot| {
        let listed = catalog.listed(operation, version)?;
        let never = |why| Err(Problem::refused(format!("{operation} {version} is {why}, so it can never be active")));
        match listed.state {
            _ if listed.release.definition.verify_only => never("`verify_only`"),
            State::Published => Ok(vec![version.clone()]),
            _ if only_first => Ok(Vec::new()),
            State::Active => Ok(Vec::new()),
            State::Deactivated => {
                // api.toml may have changed while the release was out of use.
                let alone = Operation::new(operation, vec![Listed { state: State::Active, ..listed.clone() }]);
                let candidate =
                    Candidate { operations: [(operation.into(), alone.into())].into(), ..Candidate::default() };
                candidate.check_against(catalog.api_settings()).map(|()| vec![version.clone()])
            }
            State::Retired => never("retired"),
        }
    };
    let catalog = admin.catalog.current().await?;
    if !decide(&catalog)?.is_empty() {
        wait_for_hosts(admin, &catalog, &format!("{operation} {version}")).await?;
    }
    set_state(admin, operation, State::Active, &Audit::new(actor, "activate", format!("{operation} {version}")), decide)
        .await
}

/// Waits until every live host has loaded `catalog`, and with it the release or file of this name.
pub(super) async fn wait_for_hosts(admin: &Administration, catalog: &Snapshot, release: &str) -> Result<(), Problem> {
    let refuse = |hosts: Vec<&str>, how: &str| {
        Err(Problem::refused(format!("these hosts {how} {release}; see their logs: {}", hosts.join(", "))))
    };
    if catalog.unloaded().any(|(listed, _)| listed.release.definition.to_string() == release) {
        return refuse(vec![&admin.host_id], "cannot load");
    }
    let started = Instant::now();
    loop {
        let mut hosts = admin.store.hosts_seen_within(LIVENESS).await?;
        hosts.retain(|host| host.id != admin.host_id);
        let ids = |wanted: &dyn Fn(&HostStatus) -> bool| -> Vec<_> {
            hosts.iter().filter(|host| wanted(host)).map(|host| host.id.as_str()).collect()
        };
        let failed = ids(&|host| host.unloaded_releases.iter().any(|unloaded| unloaded == release));
        let behind = ids(&|host| host.generation < catalog.generation);
        if !failed.is_empty() {
            return refuse(failed, "cannot load");
        } else if behind.is_empty() {
            return Ok(());
        } else if started.elapsed() > MAX_WAIT_FOR_HOSTS {
            return refuse(behind, "have not loaded");
        }
        tokio::time::sleep(HOST_POLL).await;
    }
}

async fn set_state(
    admin: &Administration,
    operation: &str,
    state: State,
    audit: &Audit,
    decide: impl Fn(&Snapshot) -> Result<Vec<Version>, Problem>,
) -> Result<Changed, Problem> {
    loop {
        let catalog = admin.catalog.current().await?;
        let mut change = CatalogChange::new(catalog.generation);
        decide(&catalog)?.iter().for_each(|version| change.set_state(operation, version, state));
        if change.is_empty() {
            return Ok(Changed { changed: false });
        }
        change.audit(audit);
        if admin.catalog.commit(change, false).await? {
            return Ok(Changed { changed: true });
        }
    }
}
