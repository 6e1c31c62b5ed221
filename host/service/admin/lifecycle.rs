//! Which releases take new keys.

use std::time::{Duration, Instant};

use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};

use super::{Access, Changed, Command};
use crate::protocol::{Code, Problem, State};
use crate::service::Service;
use crate::service::background::LIVENESS;
use crate::service::catalogue::Catalogue;
use crate::store::{Audit, CatalogueChange};

const MAX_WAIT_FOR_HOSTS: Duration = Duration::from_secs(180);
const HOST_POLL: Duration = Duration::from_millis(25);

/// Let a release take new keys, once every live host has loaded it.
#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct Activate {
    pub operation: String,
    pub version: Version,
}

/// Undo an activation. The release's records still replay.
#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct Deactivate {
    pub operation: String,
    pub version: Version,
}

/// End a whole major's activity for good. Its records still replay.
#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct Retire {
    pub operation: String,
    pub major: u64,
}

impl Command for Activate {
    type Output = Changed;
    const ACCESS: Access = Access::Change;
    const PATH: &str = "/releases/activate";

    async fn run(self, service: &Service, actor: &str) -> Result<Changed, Problem> {
        let Self { operation, version } = self;
        service.activate(&operation, &version, false, actor).await
    }
}

impl Command for Deactivate {
    type Output = Changed;
    const ACCESS: Access = Access::Change;
    const PATH: &str = "/releases/deactivate";

    async fn run(self, service: &Service, actor: &str) -> Result<Changed, Problem> {
        let Self { operation, version } = self;
        let audit = Audit::new(actor, "deactivate", format!("{operation} {version}"));
        let decide = |catalogue: &Catalogue| match catalogue.listed(&operation, &version)?.state {
            State::Active | State::Published => Ok(vec![version.clone()]),
            State::Deactivated | State::Retired => Ok(Vec::new()),
        };
        service.set_state(&operation, State::Deactivated, &audit, decide).await
    }
}

impl Command for Retire {
    type Output = Changed;
    const ACCESS: Access = Access::Change;
    const PATH: &str = "/releases/retire";

    async fn run(self, service: &Service, actor: &str) -> Result<Changed, Problem> {
        let Self { operation, major } = self;
        let audit = Audit::new(actor, "retire", format!("{operation} {major}"));
        let decide = |catalogue: &Catalogue| {
            let lineage = &catalogue.served(&operation)?.operation.lineage;
            if lineage.of_major(major).next().is_none() {
                return Err(Problem::new(Code::NotFound, format!("{operation} has no major {major}")));
            }
            let nodes = lineage.of_major(major).map(|id| &lineage[id]).filter(|node| node.state != State::Retired);
            Ok(nodes.map(|node| node.version.clone()).collect())
        };
        service.set_state(&operation, State::Retired, &audit, decide).await
    }
}

impl Service {
    /// With `only_first`, a release that someone has deactivated or retired is left as it is.
    pub(super) async fn activate(
        &self,
        operation: &str,
        version: &Version,
        only_first: bool,
        actor: &str,
    ) -> Result<Changed, Problem> {
        let decide = |catalogue: &Catalogue| {
            let listed = catalogue.listed(operation, version)?;
            let never =
                |why| Err(Problem::refused(format!("{operation} {version} is {why}, so it can never be active")));
            match listed.state {
                _ if listed.release.definition.verify_only => never("`verify_only`"),
                State::Published => Ok(vec![version.clone()]),
                _ if only_first => Ok(Vec::new()),
                State::Active => Ok(Vec::new()),
                State::Deactivated => Ok(vec![version.clone()]),
                State::Retired => never("retired"),
            }
        };
        let catalogue = self.current_catalogue().await?;
        if !decide(&catalogue)?.is_empty() {
            self.wait_for_hosts(catalogue.generation).await?;
        }
        self.set_state(
            operation,
            State::Active,
            &Audit::new(actor, "activate", format!("{operation} {version}")),
            decide,
        )
        .await
    }

    async fn wait_for_hosts(&self, generation: i64) -> Result<(), Problem> {
        let started = Instant::now();
        loop {
            let mut behind = self.store.hosts_behind(generation, LIVENESS).await?;
            behind.retain(|host| *host != self.host_id);
            if behind.is_empty() {
                return Ok(());
            } else if started.elapsed() > MAX_WAIT_FOR_HOSTS {
                let hosts = behind.join(", ");
                return Err(Problem::refused(format!(
                    "these hosts have not loaded the release; see their logs: {hosts}"
                )));
            }
            tokio::time::sleep(HOST_POLL).await;
        }
    }

    async fn set_state(
        &self,
        operation: &str,
        state: State,
        audit: &Audit,
        decide: impl Fn(&Catalogue) -> Result<Vec<Version>, Problem>,
    ) -> Result<Changed, Problem> {
        loop {
            let catalogue = self.current_catalogue().await?;
            let mut change = CatalogueChange::new(catalogue.generation);
            decide(&catalogue)?.iter().for_each(|version| change.set_state(operation, version, state));
            if change.is_empty() {
                return Ok(Changed { changed: false });
            }
            change.audit(audit);
            if self.commit(change, false).await? {
                return Ok(Changed { changed: true });
            }
        }
    }
}
