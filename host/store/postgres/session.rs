//! One connection, which may lead through a pooler.
//!
//! A pooler may give each transaction another server connection, where a prepared statement's name means nothing or,
//! worse, another statement. No pooler can be told from a server for certain. So only a [`FrequentStatement`] is ever
//! run by name, and it checks for itself that it is the one that was meant.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::TryStreamExt;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{AsyncMessage, Client, Row, Statement};
use tokio_util::task::AbortOnDropHandle;

use super::affinity::{CompiledFunctions, FunctionId};
use super::connect::{Connection, Connector};
use super::errors::QueryError;
use crate::protocol::Digest;
use crate::store::error::StoreError;
use crate::store::query::{Cursor, FromRow, Query, only_row, queries};

queries! {
    only "queries/engine.sql";
    fn server_state() -> (bool, bool);
}

/// An effect whose host has died would otherwise run on, and hold its key.
pub const CHECK_CLIENT: &str = "set_config('client_connection_check_interval', '100ms', false)";

/// What the server says when a name is missing, is taken, or stands for a statement with other parameters.
const NAME_ERRORS: [SqlState; 3] =
    [SqlState::INVALID_SQL_STATEMENT_NAME, SqlState::DUPLICATE_PSTATEMENT, SqlState::PROTOCOL_VIOLATION];

pub type Parameter<'a> = &'a (dyn ToSql + Sync);

/// A `select` that requests run so often that it is worth preparing, and that returns at least one row. Its last
/// parameter must be the hash of its own text, or it runs nothing and returns none.
///
/// Two of them whose parameters differ in type must differ in their number too, so that the server reports a mix-up
/// before it reads a value.
pub struct FrequentStatement {
    text: String,
    hash: String,
    types: Vec<Type>,
    /// The function that it calls, if that is an effect's.
    pub effect_function: Option<FunctionId>,
}

impl FrequentStatement {
    pub fn new(select: &str, mut types: Vec<Type>) -> Self {
        let hash = Digest::of(select).to_string()[..32].to_owned();
        types.push(Type::TEXT);
        Self { text: format!("{select} where ${} = '{hash}'", types.len()), hash, types, effect_function: None }
    }

    pub fn of_effect(select: &str, types: Vec<Type>) -> Self {
        Self { effect_function: Some(FunctionId::unique()), ..Self::new(select, types) }
    }
}

pub struct Session {
    pub client: Client,
    /// The server has the setting in [`CHECK_CLIENT`].
    pub can_check_client: bool,
    pub compiled: CompiledFunctions,
    /// How many effects' functions it has created, even if that was rolled back.
    pub effects_created: usize,
    /// By their hashes. The limit on `compiled` bounds these too.
    prepared: HashMap<String, Statement>,
    /// Shared by all of a host's connections, and cleared for good at the first mix-up.
    names_are_reliable: Arc<AtomicBool>,
    skipped_standby: Arc<AtomicBool>,
    /// Closes the socket even while a query is running, which the client alone would not.
    _driver: AbortOnDropHandle<()>,
}

impl Session {
    pub async fn open(connector: &Connector, names_are_reliable: Arc<AtomicBool>) -> Result<Self, StoreError> {
        let (client, connection) = connector.connect().await.map_err(StoreError::new)?;
        let skipped_standby = Arc::new(AtomicBool::new(false));
        let mut session = Self {
            client,
            can_check_client: false,
            compiled: CompiledFunctions::default(),
            effects_created: 0,
            prepared: HashMap::new(),
            names_are_reliable,
            _driver: AbortOnDropHandle::new(tokio::spawn(drive(connection, skipped_standby.clone()))),
            skipped_standby,
        };
        let (is_replica, is_utf8) = only_row(session.run(&server_state()).await?)?;
        if is_replica {
            return Err(StoreError::new("the database is a replica, which may lack records; use the primary"));
        } else if !is_utf8 {
            return Err(StoreError::new("the database's encoding must be UTF8"));
        }
        session.can_check_client = match session.command(&format!("select {CHECK_CLIENT}")).await {
            Ok(()) => true,
            Err(QueryError::Rejected(_)) => false,
            Err(QueryError::Outage(error)) => return Err(error),
        };
        Ok(session)
    }

    /// Runs text without parameters, which may be several statements.
    pub async fn command(&self, text: &str) -> Result<(), QueryError> {
        Ok(self.client.batch_execute(text).await?)
    }

    pub async fn run<T: FromRow>(&self, query: &Query<T>) -> Result<Vec<T>, QueryError> {
        let parameters = query.parameters.iter().map(|(value, kind)| (&**value as Parameter<'_>, kind.clone()));
        Ok(decode(&self.run_unnamed(query.postgres, parameters.collect()).await?)?)
    }

    /// Parses, binds and executes in one round trip, so no pooler can come between those.
    pub async fn run_unnamed(
        &self,
        text: &str,
        parameters: Vec<(Parameter<'_>, Type)>,
    ) -> Result<Vec<Row>, QueryError> {
        Ok(self.client.query_typed(text, &parameters).await?)
    }

    /// Runs the statement as a transaction of its own. It must be safe to run twice.
    pub async fn run_frequent<'a>(
        &mut self,
        statement: &'a FrequentStatement,
        parameters: Vec<Parameter<'a>>,
    ) -> Result<Vec<Row>, QueryError> {
        if self.names_are_reliable.load(Ordering::Relaxed) {
            match self.run_by_name(statement, &parameters).await {
                Ok(rows) if rows.is_empty() => {}
                Err(error) if error.code().is_some_and(|code| NAME_ERRORS.contains(code)) => {}
                result => return Ok(result?),
            }
            if self.names_are_reliable.swap(false, Ordering::Relaxed) {
                tracing::info!("prepared statements do not last on this database's connections, so none will be kept");
            }
        }
        self.run_unprepared(statement, parameters).await
    }

    /// Runs the statement without a name, as it must be inside a transaction, which a mix-up would abort.
    pub async fn run_unprepared<'a>(
        &self,
        statement: &'a FrequentStatement,
        mut parameters: Vec<Parameter<'a>>,
    ) -> Result<Vec<Row>, QueryError> {
        parameters.push(&statement.hash);
        self.run_unnamed(&statement.text, parameters.into_iter().zip(statement.types.iter().cloned()).collect()).await
    }

    async fn run_by_name(
        &mut self,
        statement: &FrequentStatement,
        parameters: &[Parameter<'_>],
    ) -> Result<Vec<Row>, tokio_postgres::Error> {
        if !self.prepared.contains_key(&statement.hash) {
            let prepared = Box::pin(self.client.prepare_typed(&statement.text, &statement.types)).await?;
            self.prepared.insert(statement.hash.clone(), prepared);
        }
        // Every row is read, since an error at commit arrives after them.
        let parameters = [parameters, &[&statement.hash]].concat();
        self.client.query_raw(&self.prepared[&statement.hash], parameters).await?.try_collect().await
    }

    /// Fails if a commit on this connection was reported as done without having waited for its standby.
    pub fn check_replicated(&self) -> Result<(), StoreError> {
        match self.skipped_standby.load(Ordering::Acquire) {
            false => Ok(()),
            true => Err(StoreError::new("the commit's wait for a standby was cancelled, so the standby may lack it")),
        }
    }
}

async fn drive(mut connection: Connection, skipped_standby: Arc<AtomicBool>) {
    while let Some(Ok(message)) = std::future::poll_fn(|context| connection.poll_message(context)).await {
        // The server only warns of this, and its text depends on the language.
        if matches!(message, AsyncMessage::Notice(notice) if notice.routine() == Some("SyncRepWaitForLSN")) {
            skipped_standby.store(true, Ordering::Release);
        }
    }
}

pub fn decode<T: FromRow>(rows: &[Row]) -> Result<Vec<T>, StoreError> {
    rows.iter().map(|row| T::from_row(&mut Cursor::new(row))).collect()
}
