//! Runs attempts, each batch as one statement that commits by itself.

use std::sync::Arc;
use std::time::Duration;

use sqlx::error::DatabaseError;
use sqlx::postgres::PgDatabaseError;
use sqlx::query::Query;
use sqlx::{AssertSqlSafe, Row};

use super::pool::{Purpose, within};
use super::session::{PgQuery, bound};
use super::{Function, Postgres, QUERIES};
use crate::protocol::Outcome;
use crate::store::attempt::Answer;
use crate::store::sql::{damaged, query};
use crate::store::{Attempt, Attempted, Engine, Entry, Result, StoreError, Work, lanes};

/// How long a cancelled effect has to report back.
const CANCEL_GRACE: Duration = Duration::from_secs(5);

const LOCK_NOT_AVAILABLE: &str = "55P03";
const QUERY_CANCELED: &str = "57014";
const SERIALIZATION_FAILURE: &str = "40001";
const DEADLOCK: &str = "40P01";

/// Whether an error is the database's own trouble. The transaction may then have committed.
pub fn is_outage(error: &dyn DatabaseError) -> bool {
    let is_fatal = error.try_downcast_ref::<PgDatabaseError>().is_some_and(|error| {
        matches!(error.severity(), sqlx::postgres::PgSeverity::Fatal | sqlx::postgres::PgSeverity::Panic)
    });
    // Connection, read-only transaction, resources, shutdown, system.
    is_fatal
        || error.code().is_some_and(|code| ["08", "25006", "53", "57P", "58"].iter().any(|it| code.starts_with(it)))
}

impl Postgres {
    pub(super) async fn run_attempts(&self, batch: &[Arc<Attempt>]) -> Result<Vec<Answer>> {
        let Some(leader) = batch.first() else { return Ok(Vec::new()) };
        let everyone = |answer: &dyn Fn() -> Answer| Ok(batch.iter().map(|_| answer()).collect());
        let query = match &leader.work {
            Work::Sql { program, .. } => {
                let install = async || self.install(program, true).await.map_err(Err)?.map_err(Ok);
                match program.function.get_or_try_init(install).await {
                    Ok(function) => self.call(function, batch),
                    Err(Ok(reason)) => return everyone(&|| Answer::Final(Attempted::Failed(reason.clone()))),
                    Err(Err(error)) => return Err(error),
                }
            }
            Work::Outcome { entry, outcome } => record(leader, entry, Some(outcome), None),
            Work::Call { entry, call, lease } => record(leader, entry, None, Some((call, *lease))),
            Work::Probe => bound(query!("probe", leader.generation, &leader.key)),
        };

        let mut lease = self.pool.lease(Purpose::Attempt).await?;
        let result = {
            let mut running = std::pin::pin!(async {
                match lease.run_alone(query).await {
                    Err(sqlx::Error::Database(error)) if !is_outage(error.as_ref()) => Ok(Err(error)),
                    rows => rows.map(Ok),
                }
            });
            match tokio::time::timeout(self.settings.effect_timeout, &mut running).await {
                Ok(result) => result.map_err(StoreError::from),
                Err(_) => match within(CANCEL_GRACE, async { tokio::join!(self.cancel(batch), running).1 }).await {
                    Ok(Ok(_)) => Err(StoreError::new("the commit met a cancellation, so a standby may lack it")),
                    result => result,
                },
            }
        };
        let row = match lease.finish(result)? {
            Ok(mut rows) => rows.pop().ok_or_else(|| damaged("a function that returns nothing"))?,
            Err(error) if batch.len() == 1 => return Ok(vec![rolled_back(error.as_ref())]),
            Err(error) => {
                if error.code().is_some_and(|code| code == LOCK_NOT_AVAILABLE) {
                    lanes::pause_sharing(leader);
                }
                return everyone(&|| Answer::RunAlone);
            }
        };
        if batch.len() == 1 {
            return Ok(vec![answer(row.try_get(0)?, leader)?]);
        }
        let texts: Vec<Option<String>> = row.try_get(0)?;
        texts
            .iter()
            .map(|text| text.as_deref().map_or(Ok(Answer::RunAlone), |text| answer(Some(text), leader)))
            .collect()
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

fn rolled_back(error: &dyn DatabaseError) -> Answer {
    let code = error.code().unwrap_or_default();
    let details = error.try_downcast_ref::<PgDatabaseError>();
    // An import takes no lock on its keys, and a snapshot can be older than the lock.
    let lost_the_key = error.is_unique_violation() && details.is_some_and(|it| it.schema() == Some("canonhost"));
    if lost_the_key || code == SERIALIZATION_FAILURE || code == DEADLOCK {
        return Answer::Final(Attempted::Contended);
    }
    if code == QUERY_CANCELED {
        return Answer::Final(Attempted::Failed(format!("it ran too long, or was cancelled: {}", error.message())));
    }
    let column = details.and_then(|it| Some(format!("{}.{}", it.table()?, it.column()?)));
    let names = [error.constraint().map(str::to_owned), Some(error.message().to_owned()), column];
    // The message of a data exception quotes the value, and logs hold nothing of a request's body.
    let message = match error.message().split_once(['"', ':']) {
        Some((before, _)) if code.starts_with("22") => before,
        _ => error.message(),
    };
    Answer::Error { names: names.into_iter().flatten().collect(), message: format!("{message} (SQLSTATE {code})") }
}
