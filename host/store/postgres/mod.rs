//! The PostgreSQL engine. Any number of hosts may share one database.

mod affinity;
mod attempt;
mod compile;
mod connect;
mod errors;
mod functions;
mod migrate;
mod pool;
mod replication;
mod session;
mod statements;
mod transaction;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio_postgres::types::Type;

use self::attempt::Batch;
use self::connect::Connector;
use self::functions::Functions;
use self::pool::{Pool, Purpose, QUERY_TIMEOUT, within};
use self::replication::Replication;
use self::session::{Parameter, decode};
use self::statements::{LOOK_UP, RecordColumns, SETTLE, after_many_records};
use super::attempt::{Attempt, ImportRow, LookupResult, MemberResult, Settlement};
use super::effect::{ErrorNames, PreparedEffect};
use super::error::{EffectError, Result, StoreError};
use super::query::{Cursor, FromRow, Priority, Query, only_row, queries};
use super::settings::Settings;
use crate::protocol::{Digest, Outcome, RecordKey};

queries! {
    only "queries/engine.sql";
    fn error_names() -> String;
    fn ticket_secret() -> Vec<u8>;
    fn sweep_ticket_revocations();
    fn import();
}

const LOOK_UP_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Postgres {
    pool: Arc<Pool>,
    functions: Functions,
    replication: Arc<Replication>,
    settings: Settings,
}

impl Postgres {
    pub async fn open(url: &str, settings: &Settings) -> Result<Self> {
        let pool = Arc::new(Pool::new(Connector::new(url).map_err(StoreError::new)?, settings.connections.into()));
        migrate::migrate(&pool).await?;
        Ok(Self { pool, functions: Functions::default(), replication: Arc::default(), settings: settings.clone() })
    }

    pub async fn read<T: FromRow>(&self, priority: Priority, query: Query<T>) -> Result<Vec<T>> {
        if priority == Priority::Background {
            return transaction::run_one(&self.pool, query).await;
        }
        // These read a row or two by key, and need none of a transaction's settings.
        let lease = self.pool.lease(Purpose::Background).await?;
        let rows = within(QUERY_TIMEOUT, lease.run(&query)).await;
        Ok(lease.finish(rows)?)
    }

    pub async fn read_each<T: FromRow>(&self, queries: Vec<Query<T>>) -> Result<Vec<Vec<T>>> {
        transaction::read_each(&self.pool, queries).await
    }

    pub async fn write<T: FromRow>(
        &self,
        priority: Priority,
        first: Query<T>,
        rest: Vec<Query>,
    ) -> Result<Option<Vec<T>>> {
        let purpose = if priority == Priority::Request { Purpose::Attempt } else { Purpose::Background };
        transaction::run(&self.pool, purpose, first, rest).await
    }

    pub async fn look_up(&self, keys: Vec<RecordKey>) -> Result<Vec<Result<LookupResult>>> {
        let column = |part: fn(&RecordKey) -> &str| keys.iter().map(part).collect::<Vec<_>>();
        let (scopes, operations) = (column(|key| key.scope.as_str()), column(|key| &key.operation));
        let keys = column(|key| key.key.as_str());
        let mut lease = self.pool.lease(Purpose::LookUp).await?;
        let rows = within(LOOK_UP_TIMEOUT, lease.run_frequent(&LOOK_UP, vec![&scopes, &operations, &keys])).await;
        Ok(lease.finish(rows)?.iter().map(|row| LookupResult::from_row(&mut Cursor::new(row))).collect())
    }

    pub(super) async fn attempt(&self, members: Vec<Arc<Attempt>>) -> Result<Vec<MemberResult>> {
        Batch { pool: &self.pool, functions: &self.functions, settings: &self.settings, members: &members }.run().await
    }

    pub async fn settle(&self, batch: Vec<Arc<Settlement>>, then: Vec<Query>) -> Result<Vec<bool>> {
        fn column<'a, T>(batch: &'a [Arc<Settlement>], field: impl Fn(&'a Settlement) -> T) -> Vec<T> {
            batch.iter().map(|settlement| field(settlement)).collect()
        }
        let (scopes, operations) =
            (column(&batch, |it| it.key.scope.as_str()), column(&batch, |it| &*it.key.operation));
        let (keys, times) = (column(&batch, |it| it.key.key.as_str()), column(&batch, |it| it.created_at_ms));
        let hashes = column(&batch, |it| it.request_hash.as_ref().map(Digest::as_bytes));
        let (statuses, headers) =
            (column(&batch, |it| i64::from(it.outcome.status)), column(&batch, |it| it.outcome.headers_json()));
        let (bodies, retentions) = (column(&batch, |it| &*it.outcome.body), column(&batch, |it| it.retention_ms));
        let mut lease = self.pool.lease(Purpose::Attempt).await?;
        let parameters: Vec<Parameter<'_>> =
            vec![&scopes, &operations, &keys, &times, &hashes, &statuses, &headers, &bodies, &retentions];
        let settling = async {
            if then.is_empty() {
                return Ok(only_row(lease.run_frequent(&SETTLE, parameters).await?)?.try_get(0)?);
            }
            lease.command(transaction::begin().postgres).await?;
            let positions: Vec<i64> = only_row(lease.run_unprepared(&SETTLE, parameters).await?)?.try_get(0)?;
            for query in then.iter().filter(|_| !positions.is_empty()) {
                lease.run(query).await?;
            }
            lease.command("commit").await.map(|()| positions)
        };
        // After a failure the lease is dropped, which closes the connection and so rolls back.
        let positions: Vec<i64> = within(QUERY_TIMEOUT, settling).await?;
        lease.finish(Ok(()))?;
        Ok((1..=batch.len() as i64).map(|position| positions.contains(&position)).collect())
    }

    pub async fn import(&self, rows: Arc<[ImportRow]>) -> Result<Vec<RecordKey>> {
        let records = RecordColumns::new(rows.iter().map(|row| (&row.key, &row.record)));
        let outcomes = || rows.iter().map(|row| row.outcome.as_ref());
        let statuses: Vec<_> = outcomes().map(|outcome| outcome.map(|it| i64::from(it.status))).collect();
        let headers: Vec<_> = outcomes().map(|outcome| outcome.and_then(Outcome::headers_json)).collect();
        let bodies: Vec<_> = outcomes().map(|outcome| outcome.map(|it| &*it.body)).collect();
        let times: Vec<_> = rows.iter().map(|row| row.created_at_ms).collect();
        let types = after_many_records([Type::INT8_ARRAY, Type::TEXT_ARRAY, Type::BYTEA_ARRAY, Type::INT8_ARRAY]);
        let parameters = records.all_and(&[&statuses, &headers, &bodies, &times]).into_iter().zip(types).collect();
        let lease = self.pool.lease(Purpose::Background).await?;
        let importing = async {
            lease.command(transaction::begin().postgres).await?;
            let inserted = lease.run_unnamed(import().postgres, parameters).await?;
            lease.command("commit").await.map(|()| inserted)
        };
        // After a failure the lease is dropped, which closes the connection and so rolls back.
        let inserted = within(QUERY_TIMEOUT, importing).await?;
        decode(&lease.finish(Ok(inserted))?)
    }

    pub async fn check_effect(&self, effect: Arc<PreparedEffect>) -> Result<(), EffectError> {
        functions::check(&self.pool, &effect).await
    }

    pub async fn error_names(&self) -> Result<ErrorNames> {
        Ok(transaction::run_one(&self.pool, error_names()).await?.into_iter().collect())
    }

    /// The connection is closed afterwards, since the script may have changed its settings.
    pub async fn run_script(&self, sql: String) -> Result<()> {
        let lease = self.pool.lease(Purpose::Background).await?;
        Ok(within(QUERY_TIMEOUT, lease.command(&sql)).await?)
    }

    pub async fn wait_until_replicated(&self, transaction_id: i64) -> Result<()> {
        self.replication.wait_for(&self.pool, transaction_id).await
    }

    pub async fn advance_replication_horizon(&self) -> Result<()> {
        self.replication.confirm(&self.pool).await
    }

    pub async fn ticket_secret(&self) -> Result<Vec<u8>> {
        only_row(self.read(Priority::Request, ticket_secret()).await?)
    }

    pub async fn clean_up(&self, effects_in_use: &HashSet<&Digest>, has_format_1_hosts: bool) -> Result<()> {
        transaction::run_one(&self.pool, sweep_ticket_revocations()).await?;
        self.functions.retain(&self.pool, effects_in_use, has_format_1_hosts).await
    }

    pub fn close_idle_connections(&self) {
        self.pool.close_idle();
    }

    pub fn connections(&self) -> (usize, usize) {
        self.pool.counts()
    }
}
