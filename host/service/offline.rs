//! Publishing's checks without a host or a ledger. All of it blocks.

use std::sync::Arc;

use super::candidate::{Candidate, refusal};
use super::catalog::{ServedApi, ServedOperation, Snapshot, prepare_effect};
use super::head::Head;
use super::request::{FirstAttempt, RoutedRequest};
use super::settings::Settings;
use crate::protocol::{Code, Problem, new_key};
use crate::release::check::{self, Admitted};
use crate::release::project::Project;
use crate::release::{Effect, Listed, RawBody};
use crate::sandbox::{Meter, Sandbox, stock};
use crate::sql::Dialect;
use crate::store::{EffectError, ScratchDatabase};

/// A project whose releases have passed, with each of them active.
pub struct CheckedProject {
    pub releases: Vec<Admitted>,
    catalog: Snapshot,
    settings: Settings,
}

/// The user's own tables on SQLite.
pub struct Tables(ScratchDatabase);

impl Tables {
    pub fn new(setup_sql: &str, settings: &Settings) -> anyhow::Result<Self> {
        Ok(Self(ScratchDatabase::new(setup_sql, &settings.store)?))
    }

    fn check(&self, listed: &Listed) -> Result<(), Problem> {
        let (Some(Effect::Sql(sql)), Some(effect)) = (&listed.settings.effect, prepare_effect(listed, Dialect::Sqlite))
        else {
            return Ok(());
        };
        let refuse = |reason: String| refusal(&listed.release.definition, reason);
        self.0.check_effect(&effect).map_err(|error| match error {
            EffectError::Invalid(reason) => refuse(format!("[effect] `sqlite`: {reason}")),
            EffectError::Store(error) => error.into(),
        })?;
        sql.check_rejections(Dialect::Sqlite, self.0.error_names()?).map_err(refuse)
    }
}

impl CheckedProject {
    /// SQLite effects are prepared only if the tables are given.
    pub fn new(project: &Project, tables: Option<&Tables>, settings: Settings) -> anyhow::Result<Self> {
        let (sandbox, mut candidate) =
            (Sandbox::new(&settings.sandbox, check::CONCURRENT_CALLS * check::threads())?, Candidate::default());
        let stock = stock::COMPONENTS.into_iter().map(|bytes| ("a stock plugin".to_owned(), bytes));
        let own = project.plugins.iter().map(|(path, bytes)| (path.display().to_string(), bytes.as_slice()));
        for (label, bytes) in stock.chain(own) {
            candidate.add_plugin(&sandbox.admit(bytes).map_err(|error| anyhow::anyhow!("{label}: {error}"))?, None)?;
        }
        let releases = candidate.add_releases(&project.drafts)?;
        if let Some(tables) = tables {
            releases.iter().try_for_each(|admitted| tables.check(&admitted.listed)).map_err(Problem::for_operator)?;
        }
        candidate.check_against(project.api.as_ref())?;
        releases
            .iter()
            .map(|it| &it.listed.release.definition)
            .filter(|it| !it.verify_only)
            .for_each(|it| candidate.activate(&it.operation, &it.version));
        let plain = sandbox.admit(stock::PLAIN)?;
        let operations = candidate.operations.into_iter().map(|(name, operation)| {
            (name, Arc::new(ServedOperation { operation, effects: Vec::new(), slow_until: Default::default() }))
        });
        let mut catalog = Snapshot::new(0, operations.collect(), Vec::new());
        catalog.api = project.api.clone().map(|api| Arc::new(ServedApi::new(api, None, plain)));
        Ok(Self { releases, catalog, settings })
    }

    /// Whether a release would read a request if its key were new. It needs no token and no key.
    pub fn rehearse(&self, head: &Head<'_>, body: bytes::Bytes) -> Result<(), Problem> {
        let routed = RoutedRequest::new(&self.catalog, head)?;
        if body.len() > self.settings.max_body_bytes {
            return Err(Problem::new(Code::TooLarge, "the request is over the host's limit for bodies"));
        }
        let attempt = FirstAttempt::new(&routed, &RawBody::Whole(body), self.settings.max_depth)?;
        // A gateway forwards a request on a route without a release, and there is nothing to rehearse.
        let Some((mut reading, major)) = attempt.reading(Meter::default()) else { return Ok(()) };
        new_key::plan(&reading.operation.lineage, major, &mut reading)?.into_result().map(drop)
    }
}
