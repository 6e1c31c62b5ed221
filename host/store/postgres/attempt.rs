//! Runs attempts, each batch as one statement that commits by itself.

use std::sync::Arc;
use std::time::Duration;

use tokio_postgres::Row;
use tokio_postgres::error::SqlState;

use super::errors::{QueryError, classify_error};
use super::functions::Functions;
use super::pool::{Pool, Purpose, within};
use super::session::{FrequentStatement, Parameter};
use super::statements::{EffectStatements, INSERT_FORWARDED, INSERT_RECORD, PROBE, RecordColumns};
use super::transaction;
use crate::protocol::{Outcome, RecordKey};
use crate::store::attempt::{Attempt, AttemptResult, MemberResult, NewRecord, Work};
use crate::store::error::{EffectError, Result, StoreError};
use crate::store::query::{from_json, milliseconds, only_row, queries};
use crate::store::settings::Settings;

queries! {
    only "queries/engine.sql";
    fn cancel(key: &RecordKey);
}

/// How long a cancelled effect has to report back.
const CANCEL_GRACE: Duration = Duration::from_secs(5);

/// After this, the members of a shared transaction that are done commit without waiting for the rest.
const MAX_BATCH_TIME_MS: i64 = 50;

/// One attempt, or several at one effect, or several requests to forward.
pub struct Batch<'a> {
    pub pool: &'a Pool,
    pub functions: &'a Functions,
    pub settings: &'a Settings,
    pub members: &'a [Arc<Attempt>],
}

impl Batch<'_> {
    pub async fn run(&self) -> Result<Vec<MemberResult>> {
        let Some(first) = self.members.first() else { return Ok(Vec::new()) };
        let result = match &first.work {
            Work::Sql { effect, .. } => match self.functions.get(self.pool, effect).await {
                Ok(statements) => self.run_effect(&statements, first.generation).await,
                Err(EffectError::Invalid(reason)) => {
                    Ok(self.for_all(MemberResult::Final(AttemptResult::Failed(reason))))
                }
                Err(EffectError::Store(error)) => return Err(error),
            },
            Work::Outcome { record, outcome } => self.insert_record(first, record, Some(outcome), None).await,
            Work::Call { record, call, lease } => self.insert_record(first, record, None, Some((call, *lease))).await,
            Work::Forward { .. } => self.insert_forwarded(first.generation).await,
            Work::Probe { revoke_tickets_for } => self.probe(first, *revoke_tickets_for).await,
        };
        let error = match result {
            Ok(results) => return Ok(results),
            Err(QueryError::Outage(error)) => return Err(error),
            Err(QueryError::Rejected(error)) => error,
        };
        Ok(self.for_all(if first.effect().is_some_and(|effect| self.functions.forget_if_lost(effect, &error)) {
            MemberResult::Final(AttemptResult::LostConflict)
        } else if self.members.len() == 1 {
            classify_error(&error)
        } else if *error.code() == SqlState::LOCK_NOT_AVAILABLE {
            MemberResult::SharingBlocked
        } else {
            MemberResult::RunAlone
        }))
    }

    fn for_all(&self, result: MemberResult) -> Vec<MemberResult> {
        vec![result; self.members.len()]
    }

    async fn run_effect(
        &self,
        statements: &EffectStatements,
        generation: i64,
    ) -> Result<Vec<MemberResult>, QueryError> {
        let (mut records, mut requests, mut volatiles) = (Vec::new(), Vec::new(), Vec::new());
        for attempt in self.members {
            if let Work::Sql { record, request, volatile, .. } = &attempt.work {
                records.push((&attempt.key, record));
                requests.push(request.as_str());
                volatiles.push(volatile.as_str());
            }
        }
        let (records, max_bytes) = (RecordColumns::new(records), self.settings.max_outcome_bytes as i64);
        if let ([request], [volatile]) = (requests.as_slice(), volatiles.as_slice()) {
            let parameters = records.first_and(&[request, volatile, &generation, &max_bytes]);
            let row = self.run_in_time(&statements.alone, parameters).await?;
            return Ok(vec![effect_result(row.try_get(0)?)?]);
        }
        let parameters = records.all_and(&[&requests, &volatiles, &generation, &max_bytes, &MAX_BATCH_TIME_MS]);
        let row = self.run_in_time(&statements.shared, parameters).await?;
        Ok(row.try_get::<_, Vec<_>>(0)?.into_iter().map(effect_result).collect::<Result<_>>()?)
    }

    async fn insert_record(
        &self,
        attempt: &Attempt,
        record: &NewRecord,
        outcome: Option<&Outcome>,
        call: Option<(&str, Duration)>,
    ) -> Result<Vec<MemberResult>, QueryError> {
        let (status, body) = outcome.map(|outcome| (i64::from(outcome.status), &*outcome.body)).unzip();
        let (call, lease_ms) = call.map(|(call, lease)| (call, milliseconds(lease))).unzip();
        let (records, headers) =
            (RecordColumns::new([(&attempt.key, record)]), outcome.and_then(Outcome::headers_json));
        let parameters = records.first_and(&[&attempt.generation, &status, &headers, &body, &call, &lease_ms]);
        let row = self.run_in_time(&INSERT_RECORD, parameters).await?;
        Ok(self.for_all(MemberResult::Final(match (row.try_get::<_, Option<&str>>(0)?.and_then(obstacle), outcome) {
            (Some(obstacle), _) => obstacle,
            (None, Some(outcome)) => AttemptResult::Settled(outcome.clone()),
            (None, None) => AttemptResult::Pending { created_at_ms: row.try_get(1)? },
        })))
    }

    async fn insert_forwarded(&self, generation: i64) -> Result<Vec<MemberResult>, QueryError> {
        let records = RecordColumns::new(self.members.iter().filter_map(|attempt| match &attempt.work {
            Work::Forward { record } => Some((&attempt.key, record)),
            _ => None,
        }));
        let row = self.run_in_time(&INSERT_FORWARDED, records.all_and(&[&generation])).await?;
        let (obstacles, created_at_ms): (Vec<Option<&str>>, _) = (row.try_get(0)?, row.try_get(1)?);
        let result = |word: Option<&str>| word.and_then(obstacle).unwrap_or(AttemptResult::Pending { created_at_ms });
        Ok(obstacles.into_iter().map(result).map(MemberResult::Final).collect())
    }

    async fn probe(&self, attempt: &Attempt, revoke_for: Option<Duration>) -> Result<Vec<MemberResult>, QueryError> {
        let (scope, operation, key) = (attempt.key.scope.as_str(), &*attempt.key.operation, attempt.key.key.as_str());
        let revoke_for_ms = revoke_for.map(milliseconds);
        let row = self.run_in_time(&PROBE, vec![&attempt.generation, &scope, &operation, &key, &revoke_for_ms]).await?;
        let result = row.try_get::<_, Option<&str>>(0)?.and_then(obstacle).unwrap_or(AttemptResult::KeyIsNew);
        Ok(self.for_all(MemberResult::Final(result)))
    }

    /// Cancels the statement when its time is up.
    async fn run_in_time(
        &self,
        statement: &FrequentStatement,
        parameters: Vec<Parameter<'_>>,
    ) -> Result<Row, QueryError> {
        let mut lease = self.pool.lease_to_run(Purpose::Attempt, statement.effect_function).await?;
        let result = {
            let mut running = std::pin::pin!(lease.run_frequent(statement, parameters));
            match tokio::time::timeout(self.settings.effect_timeout, &mut running).await {
                Ok(result) => result,
                Err(_) => {
                    let cancelling = async { tokio::join!(Box::pin(self.cancel()), running).1 };
                    let unsure = StoreError::new("the commit met a cancellation, so a standby may lack it");
                    within(CANCEL_GRACE, cancelling).await.and(Err(unsure.into()))
                }
            }
        };
        Ok(only_row(lease.finish(result)?)?)
    }

    async fn cancel(&self) {
        for attempt in self.members {
            if transaction::run_one(self.pool, cancel(&attempt.key)).await.is_ok_and(|cancelled| !cancelled.is_empty())
            {
                return;
            }
        }
    }
}

/// Reads the word with which the database's functions say why nothing ran.
fn obstacle(word: &str) -> Option<AttemptResult> {
    match word {
        "known" => Some(AttemptResult::KeyIsKnown),
        "busy" => Some(AttemptResult::KeyIsLocked),
        "stale" => Some(AttemptResult::CatalogIsStale),
        _ => None,
    }
}

/// Reads what an effect's function returns for one member.
fn effect_result(text: Option<&str>) -> Result<MemberResult> {
    let Some(text) = text else { return Ok(MemberResult::RunAlone) };
    if let Some(obstacle) = obstacle(text) {
        return Ok(MemberResult::Final(obstacle));
    }
    let mut lines = text.splitn(3, '\n');
    let mut line = || lines.next().unwrap_or_default();
    let (status, headers, body) = (line().parse().map_err(StoreError::damaged)?, line(), line());
    let headers = if headers.is_empty() { Default::default() } else { from_json(headers)? };
    Ok(MemberResult::Final(AttemptResult::Settled(Outcome { status, headers, body: body.as_bytes().to_vec().into() })))
}
