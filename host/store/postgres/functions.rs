//! Keeps each effect installed as database functions, so that a first attempt is a single round trip.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::RwLock;
use tokio_postgres::error::{DbError, SqlState};

use super::affinity::MAX_FUNCTIONS;
use super::compile::{Compiled, compile, name_prefix};
use super::migrate::lock_schema;
use super::pool::{Pool, Purpose, QUERY_TIMEOUT, within};
use super::statements::EffectStatements;
use super::transaction;
use crate::protocol::Digest;
use crate::store::effect::PreparedEffect;
use crate::store::error::{EffectError, Result, StoreError};
use crate::store::query::{only_row, queries};

queries! {
    only "queries/engine.sql";
    fn has_function(name: &str) -> bool;
    fn functions() -> String;
}

/// The server compiles both of an effect's functions to check them, and keeps them until the connection closes.
const MAX_EFFECTS_CREATED: usize = MAX_FUNCTIONS / 2;

/// The effects whose functions this host has seen in the database, by the hash of their SQL.
#[derive(Default)]
pub struct Functions(RwLock<HashMap<Digest, Arc<Installation>>>);

type Installation = tokio::sync::OnceCell<Arc<EffectStatements>>;

#[derive(PartialEq)]
enum Afterwards {
    Keep,
    RollBack,
}

impl Functions {
    /// Installs the effect's functions on first use.
    pub async fn get(&self, pool: &Pool, effect: &PreparedEffect) -> Result<Arc<EffectStatements>, EffectError> {
        let known = self.0.read().get(&effect.hash).cloned();
        let installation = known.unwrap_or_else(|| self.0.write().entry(effect.hash.clone()).or_default().clone());
        // Boxed, or every attempt would carry the room for this rare step.
        installation.get_or_try_init(|| Box::pin(install(pool, effect, Afterwards::Keep))).await.cloned()
    }

    /// A crash, a restore or another host's clean-up can take a function away. The next attempt installs it again.
    pub fn forget_if_lost(&self, effect: &PreparedEffect, error: &DbError) -> bool {
        let is_lost = match *error.code() {
            SqlState::UNDEFINED_FUNCTION => error.message().contains(&name_prefix(&effect.hash)),
            // It was dropped between planning and calling.
            SqlState::INTERNAL_ERROR => error.message().starts_with("cache lookup failed for function"),
            _ => false,
        };
        if is_lost {
            self.0.write().remove(&effect.hash);
        }
        is_lost
    }

    /// Drops the functions of all other effects.
    pub async fn retain(&self, pool: &Pool, in_use: &HashSet<&Digest>, keep_format_1: bool) -> Result<()> {
        self.0.write().retain(|hash, _| in_use.contains(hash));
        let prefixes: HashSet<_> = in_use.iter().map(|hash| name_prefix(hash)).collect();
        let is_kept = |name: &str| match name.starts_with("attempt_") {
            true => keep_format_1,
            false => name.match_indices('_').any(|(at, _)| prefixes.contains(&name[..=at])),
        };
        let mut unused = transaction::run_one(pool, functions()).await?;
        unused.retain(|name| !is_kept(name));
        // A transaction has room for only so many locks. A pair of functions must go together, and sorts together.
        unused.sort_unstable();
        for names in unused.chunks(64) {
            let drops: String = names.iter().map(|name| format!("drop function if exists canonhost.{name};")).collect();
            let (lease, script) =
                (pool.lease(Purpose::Background).await?, format!("{}; {drops}", lock_schema().postgres));
            let dropped = within(QUERY_TIMEOUT, lease.command(&script)).await;
            lease.finish(dropped)?;
        }
        Ok(())
    }
}

/// Installs the effect's functions, and rolls that back.
pub async fn check(pool: &Pool, effect: &PreparedEffect) -> Result<(), EffectError> {
    install(pool, effect, Afterwards::RollBack).await.map(drop)
}

async fn install(
    pool: &Pool,
    effect: &PreparedEffect,
    afterwards: Afterwards,
) -> Result<Arc<EffectStatements>, EffectError> {
    let mut lease = pool.lease(Purpose::Background).await?;
    let installing = async {
        lease.command("begin isolation level read committed").await?;
        let Compiled { name, source, has_custom_types } = compile(&lease, effect).await?;
        lease.command(lock_schema().postgres).await.map_err(StoreError::from)?;
        if !only_row(lease.run(&has_function(&name)).await?)? {
            lease.command(&source).await?;
            lease.effects_created += 1;
        }
        lease.command(if afterwards == Afterwards::Keep { "commit" } else { "rollback" }).await?;
        Ok::<_, EffectError>((Arc::new(EffectStatements::new(&name)), has_custom_types))
    };
    // After a failure the lease is dropped, which closes the connection and so rolls back.
    let (statements, has_custom_types) = within(QUERY_TIMEOUT, installing).await?;
    // Behind a pooler the driver's own prepared statement would not last, so its connection is not used again.
    let must_close = has_custom_types || lease.effects_created >= MAX_EFFECTS_CREATED;
    if must_close { Ok(statements) } else { Ok(lease.finish(Ok(statements))?) }
}
