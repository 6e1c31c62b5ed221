//! What an error from PostgreSQL says about the transaction that met it.

use sqlx::error::DatabaseError;
use sqlx::postgres::{PgDatabaseError, PgSeverity};

use crate::store::attempt::Answer;
use crate::store::{Attempted, Result};

const SERIALIZATION_FAILURE: &str = "40001";
const DEADLOCK: &str = "40P01";
const UNDEFINED_FUNCTION: &str = "42883";
const LOCK_NOT_AVAILABLE: &str = "55P03";
const QUERY_CANCELED: &str = "57014";

/// Connection, read-only transaction, resources, shutdown, system.
const OUTAGES: [&str; 5] = ["08", "25006", "53", "57P", "58"];

/// Tells a fault in the SQL, which is the inner error, from the database's own trouble. After that, the transaction
/// may have committed.
pub fn blame<T>(result: sqlx::Result<T>) -> Result<Result<T, Box<dyn DatabaseError>>> {
    match result {
        Err(sqlx::Error::Database(error)) if !is_outage(error.as_ref()) => Ok(Err(error)),
        result => Ok(Ok(result?)),
    }
}

fn is_outage(error: &dyn DatabaseError) -> bool {
    let severity = error.try_downcast_ref().map(PgDatabaseError::severity);
    matches!(severity, Some(PgSeverity::Fatal | PgSeverity::Panic))
        || error.code().is_some_and(|code| OUTAGES.iter().any(|class| code.starts_with(class)))
}

pub fn met_a_lock(error: &dyn DatabaseError) -> bool {
    error.code().is_some_and(|code| code == LOCK_NOT_AVAILABLE)
}

pub fn misses_function(error: &dyn DatabaseError, name: &str) -> bool {
    error.code().is_some_and(|code| code == UNDEFINED_FUNCTION) && error.message().contains(name)
}

pub fn rolled_back(error: &dyn DatabaseError) -> Answer {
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
