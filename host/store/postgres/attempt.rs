//! Runs attempts, each batch as one statement that commits by itself.

use std::sync::Arc;
use std::time::Duration;

use sqlx::error::DatabaseError;
use sqlx::postgres::PgRow;
use sqlx::query::Query;
use sqlx::{AssertSqlSafe, Row};

use super::function::Function;
use super::pool::{Purpose, within};
use super::session::{PgQuery, bound};
use super::{Postgres, QUERIES, errors};
use crate::protocol::Outcome;
use crate::store::attempt::Answer;
use crate::store::sql::{damaged, query};
use crate::store::{Attempt, Attempted, Engine, Entry, Result, StoreError, Work};

/// How long a cancelled effect has to report back.
const CANCEL_GRACE: Duration = Duration::from_secs(5);

impl Postgres {
    pub(super) async fn run_attempts(&self, batch: &[Arc<Attempt>]) -> Result<Vec<Answer>> {
        let Some(leader) = batch.first() else { return Ok(Vec::new()) };
        let everyone = |answer: &dyn Fn() -> Answer| Ok(batch.iter().map(|_| answer()).collect());
        let query = match &leader.work {
            Work::Sql { program, .. } => match self.function_of(program).await? {
                Ok(function) => self.call(&function, batch),
                Err(reason) => return everyone(&|| Answer::Final(Attempted::Failed(reason.clone()))),
            },
            Work::Outcome { entry, outcome } => record(leader, entry, Some(outcome), None),
            Work::Call { entry, call, lease } => record(leader, entry, None, Some((call, *lease))),
            Work::Probe => bound(query!("probe", leader.generation, &leader.key)),
        };
        match (self.run_in_time(query, batch).await?, &leader.work) {
            (Ok(row), _) if batch.len() == 1 => Ok(vec![answer(row.try_get(0)?, leader)?]),
            (Ok(row), _) => {
                let member = |text: Option<String>| text.map_or(Ok(Answer::RunAlone), |it| answer(Some(&it), leader));
                row.try_get::<Vec<_>, _>(0)?.into_iter().map(member).collect()
            }
            (Err(error), Work::Sql { program, .. }) if program.installation.forget_if_lost(error.as_ref()) => {
                everyone(&|| Answer::Final(Attempted::Contended))
            }
            (Err(error), _) if batch.len() == 1 => Ok(vec![errors::rolled_back(error.as_ref())]),
            (Err(error), _) => {
                if let Some(lane) = leader.shared_lane().filter(|_| errors::met_a_lock(error.as_ref())) {
                    lane.pause();
                }
                everyone(&|| Answer::RunAlone)
            }
        }
    }

    /// After an inner error the transaction has certainly rolled back.
    async fn run_in_time(
        &self,
        query: PgQuery,
        batch: &[Arc<Attempt>],
    ) -> Result<Result<PgRow, Box<dyn DatabaseError>>> {
        let mut lease = self.pool.lease(Purpose::Attempt).await?;
        let result = {
            let mut running = std::pin::pin!(async { errors::blame(lease.run_alone(query).await) });
            match tokio::time::timeout(self.settings.effect_timeout, &mut running).await {
                Ok(result) => result,
                Err(_) => match within(CANCEL_GRACE, async { tokio::join!(self.cancel(batch), running).1 }).await {
                    Ok(Ok(_)) => Err(StoreError::new("the commit met a cancellation, so a standby may lack it")),
                    result => result,
                },
            }
        };
        match lease.finish(result)? {
            Ok(mut rows) => rows.pop().map(Ok).ok_or_else(|| damaged("a function that returns nothing")),
            Err(error) => Ok(Err(error)),
        }
    }

    async fn cancel(&self, batch: &[Arc<Attempt>]) {
        for attempt in batch {
            if self.read(query!("cancel", &attempt.key)).await.is_ok_and(|cancelled| !cancelled.is_empty()) {
                return;
            }
        }
    }

    fn call(&self, function: &Function, batch: &[Arc<Attempt>]) -> PgQuery {
        let members = batch.iter().filter_map(|attempt| match &attempt.work {
            Work::Sql { entry, request, volatile, .. } => {
                Some((&attempt.key, entry, request.as_str(), volatile.as_str()))
            }
            _ => None,
        });
        let members: Vec<_> = members.collect();
        let query =
            sqlx::query(AssertSqlSafe(if batch.len() == 1 { &function.alone } else { &function.shared }.clone()));
        let Some((key, entry, ..)) = members.first() else { return query };
        let mut query = query
            .bind(self.settings.max_outcome_bytes as i64)
            .bind(batch[0].generation)
            .bind(&*key.operation)
            .bind(entry.pin.release.to_string())
            .bind(entry.pin.canonicalizer.as_bytes())
            .bind(i64::from(entry.pin.response_version))
            .bind(entry.hash_key.as_deref())
            .bind(entry.retention_ms);
        macro_rules! bind_each {
            ($($member:pat => $value:expr),*) => {$(
                let values = members.iter().map(|$member| $value);
                query = match batch.len() {
                    1 => values.fold(query, Query::bind),
                    _ => query.bind(values.collect::<Vec<_>>()),
                };
            )*};
        }
        bind_each! {
            (_, entry, ..) => entry.pin.reader.to_string(),
            (_, entry, ..) => entry.digest.as_bytes(),
            (_, entry, ..) => entry.request_hash.as_bytes(),
            (_, _, request, _) => *request,
            (key, ..) => key.scope.as_str(),
            (key, ..) => key.key.as_str(),
            (.., volatile) => *volatile
        }
        query
    }
}

fn record(attempt: &Attempt, entry: &Entry, outcome: Option<&Outcome>, call: Option<(&String, Duration)>) -> PgQuery {
    let (call, lease) = call.map(|(call, lease)| (call.as_str(), lease)).unzip();
    bound(query!("record", attempt.generation, &attempt.key, entry, outcome, call, lease))
}

fn answer(text: Option<&str>, attempt: &Attempt) -> Result<Answer> {
    Ok(Answer::Final(match (text, &attempt.work) {
        (None, Work::Outcome { outcome, .. }) => Attempted::Done(Some(outcome.clone())),
        (None, _) => Attempted::Done(None),
        (Some("known"), _) => Attempted::Known,
        (Some("busy"), _) => Attempted::Busy,
        (Some("stale"), _) => Attempted::Stale,
        (Some(outcome), _) => {
            let mut lines = outcome.splitn(3, '\n');
            let mut line = || lines.next().unwrap_or_default();
            let (status, headers, body) = (line().parse().map_err(damaged)?, line(), line());
            let headers =
                if headers.is_empty() { Default::default() } else { serde_json::from_str(headers).map_err(damaged)? };
            Attempted::Done(Some(Outcome { status, headers, body: body.as_bytes().to_vec().into() }))
        }
    }))
}
