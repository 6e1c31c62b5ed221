//! Runs a user's SQL on the writer's connection, within its time and away from the host's own tables.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::types::ValueRef;
use rusqlite::{CachedStatement, Connection, ErrorCode, ffi};

use crate::protocol::Outcome;
use crate::sql;
use crate::store::attempt::{AttemptResult, MemberResult};
use crate::store::effect::PreparedEffect;
use crate::store::error::{EffectError, Result};
use crate::store::settings::Settings;

const STEPS_BETWEEN_CLOCK_READINGS: i32 = 10_000;

/// Holds the deadline while an effect runs, and nothing while the host's own statements do.
struct Guard(Arc<Mutex<Option<Instant>>>);

impl Guard {
    fn install(connection: &mut Connection) -> rusqlite::Result<Self> {
        let deadline = Arc::new(Mutex::new(None));
        let (for_progress, for_authorizer) = (deadline.clone(), deadline.clone());
        let is_late = move || for_progress.lock().is_some_and(|deadline| Instant::now() > deadline);
        connection.progress_handler(STEPS_BETWEEN_CLOCK_READINGS, Some(is_late))?;
        connection.authorizer(Some(move |context: AuthContext<'_>| match context.action {
            AuthAction::Insert { table_name: "canonhost_outbox" } => Authorization::Allow,
            AuthAction::Insert { table_name }
            | AuthAction::Update { table_name, .. }
            | AuthAction::Delete { table_name }
            | AuthAction::DropTable { table_name }
            | AuthAction::AlterTable { table_name, .. }
                if table_name.starts_with("canonhost_") && for_authorizer.lock().is_some() =>
            {
                Authorization::Deny
            }
            _ => Authorization::Allow,
        }))?;
        Ok(Self(deadline))
    }

    fn around<T>(&self, deadline: Instant, effect: impl FnOnce() -> T) -> T {
        *self.0.lock() = Some(deadline);
        let result = effect();
        *self.0.lock() = None;
        result
    }
}

enum Fault {
    Sqlite(rusqlite::Error),
    Rule(String),
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(error)
    }
}

impl From<String> for Fault {
    fn from(reason: String) -> Self {
        Self::Rule(reason)
    }
}

impl Fault {
    /// What the effect did wrong, unless the trouble is the database's own.
    fn into_message(self) -> Result<String> {
        use ErrorCode::{CannotOpen, DatabaseBusy, DatabaseCorrupt, DiskFull, OutOfMemory, ReadOnly, SystemIoFailure};
        match self {
            Self::Rule(reason) | Self::Sqlite(rusqlite::Error::SqlInputError { msg: reason, .. }) => Ok(reason),
            Self::Sqlite(error) => match error.sqlite_error_code() {
                Some(
                    CannotOpen | DatabaseBusy | DatabaseCorrupt | DiskFull | OutOfMemory | ReadOnly | SystemIoFailure,
                ) => Err(error.into()),
                Some(ErrorCode::AuthorizationForStatementDenied) => {
                    Ok("an effect may not write to the host's tables".into())
                }
                _ => Ok(error.to_string()),
            },
        }
    }
}

/// The one connection that writes.
pub struct Writer {
    pub connection: Connection,
    guard: Guard,
    settings: Settings,
}

pub enum EffectResult {
    Returned(Outcome),
    /// The caller must roll the effect back.
    Failed(MemberResult),
}

impl Writer {
    pub fn new(mut connection: Connection, settings: Settings) -> Result<Self> {
        Ok(Self { guard: Guard::install(&mut connection)?, connection, settings })
    }

    pub fn check_effect(&self, effect: &PreparedEffect) -> Result<(), EffectError> {
        self.notice_schema_changes()?;
        let statements = effect.statements.as_ref().map_err(|reason| EffectError::Invalid(reason.clone()))?;
        for (index, statement) in statements.iter().enumerate() {
            let check = || -> Result<(), Fault> {
                let prepared = self.bound(&statement.text, [""; 4])?;
                if index + 1 == statements.len() {
                    let names: Vec<_> = prepared.column_names().map(str::to_ascii_lowercase).collect();
                    sql::check_outcome_columns(names.iter().map(String::as_str))?;
                }
                Ok(())
            };
            if let Err(fault) = self.guard.around(Instant::now() + self.settings.effect_timeout, check) {
                return Err(EffectError::Invalid(format!("line {}: {}", statement.line, fault.into_message()?)));
            }
        }
        Ok(())
    }

    /// Reading makes the connection notice tables that another program has changed.
    fn notice_schema_changes(&self) -> Result<()> {
        self.connection.query_row("select count(*) from sqlite_schema", [], |_| Ok(()))?;
        self.connection.flush_prepared_statement_cache();
        Ok(())
    }

    pub fn run_effect(&self, effect: &PreparedEffect, parameters: [&str; 4]) -> Result<EffectResult> {
        let deadline = Instant::now() + self.settings.effect_timeout;
        let message = match self.guard.around(deadline, || self.run_statements(effect, parameters)) {
            Ok(outcome) => return Ok(EffectResult::Returned(outcome)),
            Err(Fault::Sqlite(error)) if error.sqlite_error_code() == Some(ErrorCode::OperationInterrupted) => {
                return Ok(EffectResult::Failed(MemberResult::Final(AttemptResult::Failed("it ran too long".into()))));
            }
            Err(fault) => fault.into_message()?,
        };
        let constraint = message.split_once(" constraint failed: ").map(|(_, name)| {
            name.strip_prefix("index '").and_then(|index| index.strip_suffix('\'')).unwrap_or(name).to_owned()
        });
        let names = constraint.into_iter().chain([message.clone()]).collect();
        Ok(EffectResult::Failed(MemberResult::Error { names, message }))
    }

    fn run_statements(&self, effect: &PreparedEffect, parameters: [&str; 4]) -> Result<Outcome, Fault> {
        let statements = effect.statements.as_ref().map_err(String::clone)?;
        let Some((last, earlier)) = statements.split_last() else {
            return Err("there is no statement".to_owned().into());
        };
        for statement in earlier {
            let mut statement = self.bound(&statement.text, parameters)?;
            let mut rows = statement.raw_query();
            while rows.next()?.is_some() {}
        }
        let mut last = self.bound(&last.text, parameters)?;
        let mut rows = last.raw_query();
        let outcome = rows.next()?.map(|row| self.outcome_of(row)).transpose()?;
        let (Some(outcome), None) = (outcome, rows.next()?) else {
            return Err("the last statement must return exactly one row".to_owned().into());
        };
        // The commit would notice too, but by then a later member of the batch might have mended it.
        if self.has_broken_deferred_key() {
            return Err("FOREIGN KEY constraint failed".to_owned().into());
        }
        Ok(outcome)
    }

    fn bound(&self, sql: &str, parameters: [&str; 4]) -> Result<CachedStatement<'_>, Fault> {
        let mut statement = self.connection.prepare_cached(sql)?;
        for index in 1..=statement.parameter_count() {
            // To SQLite `$2` is a name, and it numbers names in the order that they appear.
            let position =
                ["$1", "$2", "$3", "$4"].iter().position(|name| Some(*name) == statement.parameter_name(index));
            let position = position.ok_or_else(|| "an effect's parameters are $1 to $4".to_owned())?;
            statement.raw_bind_parameter(index, parameters[position])?;
        }
        Ok(statement)
    }

    fn outcome_of(&self, row: &rusqlite::Row<'_>) -> Result<Outcome, Fault> {
        let json = |column: &str| match row.get_ref(column) {
            Ok(ValueRef::Null) | Err(rusqlite::Error::InvalidColumnName(_)) => Ok(None),
            Ok(ValueRef::Text(text)) if is_json(text) => Ok(Some(text.to_vec())),
            Ok(ValueRef::Integer(number)) => Ok(Some(number.to_string().into_bytes())),
            _ => Err(format!("the column `{column}` is not JSON text")),
        };
        let (body, headers) = (json("body")?.unwrap_or_default(), json("headers")?);
        let (size, limit) = (body.len() + headers.as_ref().map_or(0, Vec::len), self.settings.max_outcome_bytes);
        if size > limit {
            return Err(format!("the outcome has {size} bytes, and the limit is {limit}").into());
        }
        let headers = headers.and_then(|text| serde_json::from_slice(&text).ok()).unwrap_or_default();
        Ok(Outcome::new(row.get("status")?, Outcome::headers_from(&headers)?, body.into())?)
    }

    fn has_broken_deferred_key(&self) -> bool {
        let (mut current, mut highest) = (0, 0);
        // SAFETY: the handle is live and used by this thread alone, and the call only reads a counter.
        unsafe {
            let handle = self.connection.handle();
            ffi::sqlite3_db_status(handle, ffi::SQLITE_DBSTATUS_DEFERRED_FKS, &raw mut current, &raw mut highest, 0);
        }
        current != 0
    }
}

fn is_json(text: &[u8]) -> bool {
    str::from_utf8(text).is_ok_and(|text| serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok())
}
