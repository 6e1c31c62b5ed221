//! What can go wrong in the store.

use crate::protocol::Problem;

/// The database could not be asked, or did not answer. What was being written may or may not have committed.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct StoreError(String);

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

impl StoreError {
    pub(super) fn new(cause: impl ToString) -> Self {
        Self(cause.to_string())
    }

    pub(super) fn damaged(what: impl std::fmt::Display) -> Self {
        Self::new(format!("the database holds what canonhost did not write: {what}"))
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        Self::unavailable(error)
    }
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        Self::new(error)
    }
}

impl From<tokio_postgres::Error> for StoreError {
    fn from(error: tokio_postgres::Error) -> Self {
        match error.as_db_error() {
            Some(error) => error.into(),
            None => Self::new(format!("{:#}", anyhow::Error::from(error))),
        }
    }
}

impl From<&tokio_postgres::error::DbError> for StoreError {
    /// Leaves out the server's detail, which can quote a row.
    fn from(error: &tokio_postgres::error::DbError) -> Self {
        Self::new(format!("{} (SQLSTATE {})", error.message(), error.code().code()))
    }
}

/// Why an effect's SQL could not be prepared.
#[derive(Debug, thiserror::Error)]
pub enum EffectError {
    /// The SQL is wrong, or does not fit the database's tables.
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}
