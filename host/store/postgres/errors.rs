//! What an error from PostgreSQL says about the transaction that met it.

use tokio_postgres::error::{DbError, Severity, SqlState};

use crate::store::attempt::{AttemptResult, MemberResult};
use crate::store::error::StoreError;

/// The classes for connections, read-only transactions, resources, shutdown and the system.
const OUTAGES: [&str; 5] = ["08", "25006", "53", "57P", "58"];

pub enum QueryError {
    /// The server found fault with the SQL or its data, and has certainly rolled back.
    Rejected(Box<DbError>),
    /// The database's own trouble. The transaction may have committed.
    Outage(StoreError),
}

impl From<tokio_postgres::Error> for QueryError {
    fn from(error: tokio_postgres::Error) -> Self {
        match error.as_db_error().filter(|error| !is_outage(error)) {
            Some(error) => Self::Rejected(Box::new(error.clone())),
            None => Self::Outage(error.into()),
        }
    }
}

impl From<StoreError> for QueryError {
    fn from(error: StoreError) -> Self {
        Self::Outage(error)
    }
}

impl From<QueryError> for StoreError {
    fn from(error: QueryError) -> Self {
        match error {
            QueryError::Rejected(error) => error.as_ref().into(),
            QueryError::Outage(error) => error,
        }
    }
}

impl QueryError {
    pub fn has_code(&self, code: &SqlState) -> bool {
        matches!(self, Self::Rejected(error) if error.code() == code)
    }
}

fn is_outage(error: &DbError) -> bool {
    matches!(error.parsed_severity(), Some(Severity::Fatal | Severity::Panic))
        || OUTAGES.iter().any(|class| error.code().code().starts_with(class))
}

/// What the error that rolled a lone attempt back means for its request.
pub fn classify_error(error: &DbError) -> MemberResult {
    let code = error.code();
    // An import takes no lock on its keys, and a snapshot can be older than the lock.
    let lost_the_key = *code == SqlState::UNIQUE_VIOLATION && error.schema() == Some("canonhost");
    if lost_the_key || [SqlState::T_R_SERIALIZATION_FAILURE, SqlState::T_R_DEADLOCK_DETECTED].contains(code) {
        return MemberResult::Final(AttemptResult::LostConflict);
    }
    if *code == SqlState::QUERY_CANCELED {
        let cause = format!("it ran too long, or was cancelled: {}", error.message());
        return MemberResult::Final(AttemptResult::Failed(cause));
    }
    let column = error.table().zip(error.column()).map(|(table, column)| format!("{table}.{column}"));
    let names = [error.constraint().map(str::to_owned), Some(error.message().to_owned()), column];
    // The message of a data exception quotes the value, and logs hold nothing of a request's body.
    let message = match error.message().split_once(['"', ':']) {
        Some((before, _)) if code.code().starts_with("22") => before,
        _ => error.message(),
    };
    let message = format!("{message} (SQLSTATE {})", code.code());
    MemberResult::Error { names: names.into_iter().flatten().collect(), message }
}
