//! Runs the host's own queries in transactions.

use super::errors::QueryError;
use super::pool::{Pool, Purpose, QUERY_TIMEOUT, within};
use super::session::Session;
use crate::store::error::Result;
use crate::store::query::{FromRow, Query, queries};

queries! {
    only "queries/engine.sql";
    pub fn begin();
}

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
    for query in rest {
        if session.run(query).await?.is_empty() && query.is_required {
            return Ok(None);
        }
    }
    Ok(Some(rows))
}
