//! Turns an effect into a database function, so that a first attempt is a single round trip.

use std::sync::Arc;

use arc_swap::ArcSwapOption;
use sqlx::error::DatabaseError;
use sqlx::postgres::PgTypeInfo;
use sqlx::{AssertSqlSafe, Column, Connection, Executor, SqlSafeStr, Statement as _, TypeInfo};

use super::errors::{self, blame};
use super::pool::{Purpose, within};
use super::session::{Session, first};
use super::{ADMIN_TIMEOUT, Postgres, QUERIES};
use crate::protocol::Digest;
use crate::store::sql::query;
use crate::store::{Dialect, Program, Result, statements};

const FUNCTIONS: &str = include_str!("function.sql");
const EFFECT: &str = include_str!("effect.sql");
const NAME_PREFIX: &str = "canonhost.attempt_";

/// The statements that call one installed effect.
pub struct Function {
    pub alone: Arc<str>,
    pub shared: Arc<str>,
}

/// An effect's function, once this host has seen it in the database.
#[derive(Default)]
pub struct Installation {
    function: ArcSwapOption<Function>,
    installing: tokio::sync::Mutex<()>,
}

impl Installation {
    /// A crash or a restore can take the function away. The next attempt then installs it again.
    pub fn forget_if_lost(&self, error: &dyn DatabaseError) -> bool {
        let is_lost = errors::misses_function(error, NAME_PREFIX);
        if is_lost {
            self.function.store(None);
        }
        is_lost
    }
}

impl Postgres {
    /// The inner error says what is wrong with the SQL.
    pub(super) async fn function_of(&self, program: &Program) -> Result<Result<Arc<Function>, String>> {
        let Installation { function, installing } = &program.installation;
        if let Some(function) = function.load_full() {
            return Ok(Ok(function));
        }
        let _turn = installing.lock().await;
        if let Some(function) = function.load_full() {
            return Ok(Ok(function));
        }
        // Boxed, or every attempt would carry the room for this rare step.
        let installed = Box::pin(self.install(program, true)).await?.map(Arc::new);
        function.store(installed.as_ref().ok().cloned());
        Ok(installed)
    }

    /// The inner error says what is wrong with the SQL. Without `keep`, the database is left as it was.
    pub(super) async fn install(&self, program: &Program, keep: bool) -> Result<Result<Function, String>> {
        let mut lease = self.pool.lease(Purpose::Admin).await?;
        let installed = within(ADMIN_TIMEOUT, install(&mut lease, &program.sql, keep)).await;
        lease.finish(installed)
    }
}

async fn install(session: &mut Session, sql: &str, keep: bool) -> Result<Result<Function, String>> {
    // A statement that was prepared before the user's tables changed would say nothing about them now.
    session.connection.clear_cached_statements().await?;
    session.command(query!("begin_migration").text).await?;
    let created = create(session, sql).await;
    session.connection.clear_cached_statements().await?;
    session.command(if keep && matches!(created, Ok(Ok(_))) { "commit" } else { "rollback" }).await?;
    created
}

async fn create(session: &mut Session, sql: &str) -> Result<Result<Function, String>> {
    let statements = match statements::of_effect(sql, Dialect::Postgres) {
        Ok(statements) => statements,
        Err(reason) => return Ok(Err(reason)),
    };
    let parameters = ["jsonb", "text", "text", "jsonb"].map(PgTypeInfo::with_name);
    let (mut body, mut columns) = (Vec::new(), Vec::new());
    for (index, statement) in statements.iter().enumerate() {
        let text = statement.text;
        let prepared =
            match blame(session.connection.prepare_with(AssertSqlSafe(text).into_sql_str(), &parameters).await)? {
                Ok(prepared)
                    if prepared.parameters().is_some_and(|found| found.either(<[_]>::len, |count| count) > 4) =>
                {
                    return Ok(Err(format!("line {}: an effect's parameters are $1 to $4", statement.line)));
                }
                Ok(prepared) => prepared,
                Err(error) => return Ok(Err(format!("line {}: {}", statement.line, error.message()))),
            };
        columns =
            prepared.columns().iter().map(|it| (it.name().to_owned(), it.type_info().name().to_owned())).collect();
        body.push(match (index + 1 == statements.len(), columns.is_empty()) {
            (true, _) => format!("{text}\ninto strict canonhost_row;"),
            (false, true) => format!("{text};"),
            (false, false) => format!("for canonhost_row in {text}\nloop end loop;"),
        });
    }
    let source = match outcome_expressions(&columns) {
        Ok([body_value, headers]) => {
            FUNCTIONS.replace("{effect}", &EFFECT.replace("{body}", body_value).replace("{headers}", headers))
        }
        Err(reason) => return Ok(Err(reason)),
    };
    // Named by its whole text, so that no revision or host upgrade ever has to replace one that is in use.
    let body = body.join("\n");
    let name = format!("attempt_{}", &Digest::of_parts([source.as_bytes(), body.as_bytes()]).to_string()[..32]);
    if !first::<bool>(session.run(query!("has_function", name.as_str())).await?)? {
        let source = source.replace("{name}", &name).replace("{statements}", &body);
        if let Err(error) = blame(session.command(source).await)? {
            return Ok(Err(error.message().to_owned()));
        }
    }
    let common = "$1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11";
    Ok(Ok(Function {
        alone: format!("select canonhost.{name}($12::jsonb, $13, $14, $15::jsonb, {common})").into(),
        shared: format!(
            "select canonhost.{name}_shared(null, null, null, null, {common}, $12::jsonb[], $13, $14, $15::jsonb[])"
        )
        .into(),
    }))
}

/// The expression that reads the last statement's `body`, and the statement that reads its `headers`.
fn outcome_expressions(columns: &[(String, String)]) -> Result<[&'static str; 2], String> {
    statements::check_outcome_columns(columns.iter().map(|(name, _)| name.as_str()))?;
    let type_of = |wanted: &str| columns.iter().find(|(name, _)| name == wanted).map(|(_, kind)| kind.as_str());
    let body = match type_of("body") {
        Some("JSONB" | "JSON") => "canonhost_row.body::text",
        Some("TEXT" | "VARCHAR") => "canonhost_row.body::json::text",
        _ => return Err("the column `body` must be JSON".into()),
    };
    let headers = match type_of("headers") {
        None => "",
        Some("JSONB" | "JSON" | "TEXT" | "VARCHAR") => {
            "  canonhost_headers := canonhost.storable_headers(canonhost_row.headers::jsonb);"
        }
        _ => return Err("the column `headers` must be a JSON object".into()),
    };
    match type_of("status") {
        Some("INT2" | "INT4" | "INT8") => Ok([body, headers]),
        _ => Err("the column `status` must be an integer".into()),
    }
}
