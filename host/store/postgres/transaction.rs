//! Runs the host's own queries in transactions.

use futures_util::FutureExt;
use futures_util::future::maybe_done;

use super::errors::QueryError;
use super::pool::{Pool, Purpose, QUERY_TIMEOUT, within};
use super::session::Session;
use crate::store::error::Result;
use crate::store::query::{FromRow, Query, queries};

queries! {
    only "queries/engine.sql";
    pub fn begin();
}

const MAX_PIPELINED: usize = 512;

/// Gives the first query's rows, or `None` if a required query returned no row and so nothing was committed.
pub async fn run<T: FromRow>(
    pool: &Pool,
    purpose: Purpose,
    first: Query<T>,
    rest: Vec<Query>,
) -> Result<Option<Vec<T>>> {
    let lease = pool.lease(purpose).await?;
    let transaction = async {
        let result = run_queries(&lease, &first, &rest).await;
        match result {
            Ok(Some(_)) => lease.command("commit").await?,
            Ok(None) | Err(QueryError::Rejected(_)) => lease.command("rollback").await?,
            Err(QueryError::Outage(_)) => {}
        }
        result
    };
    let result = within(QUERY_TIMEOUT, transaction).await;
    Ok(lease.finish(result)?)
}

pub async fn run_one<T: FromRow>(pool: &Pool, query: Query<T>) -> Result<Vec<T>> {
    Ok(run(pool, Purpose::Background, query, Vec::new()).await?.unwrap_or_default())
}

async fn run_queries<T: FromRow>(
    session: &Session,
    first: &Query<T>,
    rest: &[Query],
) -> Result<Option<Vec<T>>, QueryError> {
    session.command(begin().postgres).await?;
    let rows = session.run(first).await?;
    if rows.is_empty() && first.is_required {
        return Ok(None);
    }
    for queries in rest.chunks(MAX_PIPELINED) {
        for (query, rows) in queries.iter().zip(pipelined(session, queries).await) {
            if rows?.is_empty() && query.is_required {
                return Ok(None);
            }
        }
    }
    Ok(Some(rows))
}

/// Gives each query's rows, with one round trip for many of them.
pub async fn read_each<T: FromRow>(pool: &Pool, queries: Vec<Query<T>>) -> Result<Vec<Vec<T>>> {
    let mut results = Vec::with_capacity(queries.len());
    for queries in queries.chunks(MAX_PIPELINED) {
        let lease = pool.lease(Purpose::Background).await?;
        let reading = async {
            lease.command(begin().postgres).await?;
            let rows = pipelined(&lease, queries).await.into_iter().collect::<Result<Vec<_>, _>>()?;
            lease.command("commit").await.map(|()| rows)
        };
        // After a failure the lease is dropped, which closes the connection and so rolls back.
        let rows = within(QUERY_TIMEOUT, reading).await?;
        results.extend(lease.finish(Ok(rows))?);
    }
    Ok(results)
}

/// Sends all of the queries before it waits for any. They run in order, since the driver sends each when it is first polled.
async fn pipelined<T: FromRow>(session: &Session, queries: &[Query<T>]) -> Vec<Result<Vec<T>, QueryError>> {
    let mut sent = Vec::with_capacity(queries.len());
    for query in queries {
        let mut running = Box::pin(maybe_done(session.run(query)));
        running.as_mut().now_or_never();
        sent.push(running);
    }
    let mut results = Vec::with_capacity(queries.len());
    for mut running in sent {
        running.as_mut().await;
        results.extend(running.as_mut().take_output());
    }
    results
}
