//! Brings the host's tables up to this host's format, in one transaction.

use std::time::Duration;

use tokio_postgres::error::SqlState;

use super::errors::QueryError;
use super::pool::{Pool, Purpose, within};
use super::session::Session;
use crate::protocol::Digest;
use crate::store::error::{Result, StoreError};
use crate::store::migrations::{FORMAT, FORMAT_WITH_CHECKSUMS, Migrations};
use crate::store::query::{only_row, queries};

const MIGRATIONS: Migrations = Migrations([
    include_str!("../../../migrations/postgres/0001_ledger.sql"),
    include_str!("../../../migrations/postgres/0002_ledger.sql"),
]);

queries! {
    only "queries/engine.sql";
    pub fn lock_schema();
    fn has_format() -> bool;
    fn create_format();
    fn format() -> i64;
    fn set_format(version: i64);
    fn checksums() -> (i64, Digest);
    fn add_checksum(version: i64, sha256: &Digest);
    pub fn swap_search_path(new: &str) -> String;
}

const TIMEOUT: Duration = Duration::from_secs(3600);

/// Other hosts' requests queue behind a migration that waits for a lock, so it gives way and comes back.
const WAIT_BRIEFLY_FOR_LOCKS: &str = "set local lock_timeout = '1s'";
const PAUSE_BETWEEN_TRIES: Duration = Duration::from_secs(2);

pub async fn migrate(pool: &Pool) -> Result<()> {
    let lease = pool.lease(Purpose::Background).await?;
    let migrating = async {
        loop {
            let Err(error) = try_once(&lease).await else { return Ok(()) };
            if error.has_code(&SqlState::INSUFFICIENT_PRIVILEGE) {
                let (cause, cure) = (StoreError::from(error), "the host's role must own the schema canonhost");
                return Err(StoreError::new(format!("{cause}; {cure}, or be allowed to create it")).into());
            } else if !error.has_code(&SqlState::LOCK_NOT_AVAILABLE)
                && !error.has_code(&SqlState::T_R_DEADLOCK_DETECTED)
            {
                return Err(error);
            }
            tracing::warn!("the migration waits for other transactions on the host's tables to end");
            lease.command("rollback").await?;
            tokio::time::sleep(PAUSE_BETWEEN_TRIES).await;
        }
    };
    // After a failure the lease is dropped, which closes the connection and so rolls back.
    within(TIMEOUT, migrating).await?;
    Ok(lease.finish(Ok(()))?)
}

async fn try_once(session: &Session) -> Result<(), QueryError> {
    session.command("begin isolation level read committed").await?;
    session.command(lock_schema().postgres).await?;
    session.command(WAIT_BRIEFLY_FOR_LOCKS).await?;
    if !only_row(session.run(&has_format()).await?)? {
        session.command(create_format().postgres).await?;
    }
    let applied = only_row(session.run(&format()).await?)?;
    let stored = if applied >= FORMAT_WITH_CHECKSUMS { session.run(&checksums()).await? } else { Vec::new() };
    for (version, sql) in MIGRATIONS.pending(applied, &stored)? {
        // The first migration names no schema for the outbox, and the role may be able to create in no other.
        let search_path = match version {
            1 => session.run(&swap_search_path("canonhost")).await?.pop(),
            _ => None,
        };
        session.command(sql).await?;
        if let Some(search_path) = search_path {
            session.run(&swap_search_path(&search_path)).await?;
        }
    }
    if applied < FORMAT {
        session.run(&set_format(FORMAT)).await?;
        for (version, sha256) in MIGRATIONS.checksums() {
            session.run(&add_checksum(version, &sha256)).await?;
        }
    }
    session.command("select canonhost.insist_on_durability(); commit").await
}
