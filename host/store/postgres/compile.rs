//! Checks an effect's statements, and writes the database functions that run them.

use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;

use super::errors::QueryError;
use super::migrate::swap_search_path;
use super::session::{CHECK_CLIENT, Session};
use crate::protocol::Digest;
use crate::sql::{self, Statement};
use crate::store::effect::PreparedEffect;
use crate::store::error::{EffectError, StoreError};
use crate::store::query::queries;

const FUNCTIONS: &str = include_str!("attempt_function.sql");
const READ_OUTCOME: &str = include_str!("read_outcome.sql");
const RESTORE_SESSION: &str = include_str!("restore_session.sql");

const PARAMETER_TYPES: [Type; 4] = [Type::JSONB, Type::TEXT, Type::TEXT, Type::JSONB];

queries! {
    only "queries/engine.sql";
    fn effect_search_path() -> String;
    fn session_settings() -> String;
}

/// The SQL that creates an effect's two functions, `name` and `name_shared`.
pub struct Compiled {
    pub name: String,
    pub source: String,
    /// The driver has looked up a type of the user's own, with a prepared statement that it would use again.
    pub has_custom_types: bool,
}

/// How the names of an effect's functions begin. The rest is a hash of their whole text, so that no revision or host
/// upgrade ever has to replace one that is in use.
pub fn name_prefix(effect_hash: &Digest) -> String {
    format!("effect_{}_", &effect_hash.to_string()[..16])
}

impl From<QueryError> for EffectError {
    fn from(error: QueryError) -> Self {
        match error {
            QueryError::Rejected(error) => Self::Invalid(error.message().to_owned()),
            QueryError::Outage(error) => Self::Store(error),
        }
    }
}

/// The session must be in a transaction that has changed no setting yet.
pub async fn compile(session: &Session, effect: &PreparedEffect) -> Result<Compiled, EffectError> {
    let statements = effect.statements.as_ref().map_err(|reason| EffectError::Invalid(reason.clone()))?;
    let mut settings = session.run(&session_settings()).await.map_err(StoreError::from)?;
    settings.extend(session.can_check_client.then(|| CHECK_CLIENT.to_owned()));
    let search_path = session.run(&effect_search_path()).await.map_err(StoreError::from)?.pop();

    // Inside the function, `reset all` undoes its own `set` clause too.
    settings.extend(search_path.iter().map(|path| format!("set_config('search_path', $path${path}$path$, true)")));

    session.command("savepoint compiling; set local idle_in_transaction_session_timeout = '60s'").await?;
    if let Some(search_path) = &search_path {
        session.run(&swap_search_path(search_path)).await?;
    }
    let (mut body, mut columns, mut has_custom_types) = (Vec::new(), Vec::new(), false);
    for (index, statement) in statements.iter().enumerate() {
        columns = describe(session, statement).await.map_err(|error| match error {
            EffectError::Invalid(reason) => EffectError::Invalid(format!("line {}: {reason}", statement.line)),
            outage => outage,
        })?;
        has_custom_types |= columns.iter().any(|(_, kind)| Type::from_oid(kind.oid()).is_none());
        let text = &statement.text;
        body.push(match (index + 1 == statements.len(), columns.is_empty()) {
            (true, _) => format!("{text}\ninto strict canonhost_row;"),
            (false, true) => format!("{text};"),
            (false, false) => format!("for canonhost_row in {text}\nloop end loop;"),
        });
    }
    session.command("rollback to compiling").await?;

    let template = FUNCTIONS
        .replace("{read_outcome}", &read_outcome(&columns).map_err(EffectError::Invalid)?)
        .replace("{restore_session}", &RESTORE_SESSION.replace("{settings}", &settings.join(", ")))
        .replace("{search_path}", &search_path.map(|path| format!("set search_path = {path}")).unwrap_or_default());
    let body = body.join("\n");
    let text_hash = Digest::of_parts([template.as_bytes(), body.as_bytes()]).to_string();
    let name = name_prefix(&effect.hash) + &text_hash[..24];
    // The user's text goes in last, so that nothing in it is taken for a placeholder.
    Ok(Compiled { source: template.replace("{name}", &name).replace("{statements}", &body), name, has_custom_types })
}

/// The names and types of a statement's columns.
async fn describe(session: &Session, statement: &Statement) -> Result<Vec<(String, Type)>, EffectError> {
    if statement.is_set_local {
        // The statements after it are checked with the role and the search path that they will run with.
        session.command(&statement.text).await?;
        return Ok(Vec::new());
    }
    let prepared = loop {
        session.command("savepoint describing").await?;
        match session.client.prepare_typed(&statement.text, &PARAMETER_TYPES).await.map_err(QueryError::from) {
            // Behind a pooler another host may have left the name in use. The driver takes a new one each time.
            Err(error) if error.has_code(&SqlState::DUPLICATE_PSTATEMENT) => {
                session.command("rollback to describing").await?
            }
            prepared => break prepared?,
        }
    };
    if prepared.params().len() > PARAMETER_TYPES.len() {
        return Err(EffectError::Invalid("an effect's parameters are $1 to $4".into()));
    }
    Ok(prepared.columns().iter().map(|column| (column.name().to_owned(), column.type_().clone())).collect())
}

/// The code that reads and checks the last statement's row.
fn read_outcome(columns: &[(String, Type)]) -> Result<String, String> {
    sql::check_outcome_columns(columns.iter().map(|(name, _)| name.as_str()))?;
    let type_of = |wanted: &str| columns.iter().find(|(name, _)| name == wanted).map(|(_, kind)| kind.name());
    let body = match type_of("body") {
        Some("jsonb" | "json") => "canonhost_row.body::text",
        Some("text" | "varchar") => "canonhost_row.body::json::text",
        _ => return Err("the column `body` must be JSON".into()),
    };
    let headers = match type_of("headers") {
        None => "",
        Some("jsonb" | "json" | "text" | "varchar") => {
            "  canonhost_headers := canonhost.storable_headers(canonhost_row.headers::jsonb);"
        }
        _ => return Err("the column `headers` must be a JSON object".into()),
    };
    match type_of("status") {
        Some("int2" | "int4" | "int8") => Ok(READ_OUTCOME.replace("{body}", body).replace("{headers}", headers)),
        _ => Err("the column `status` must be an integer".into()),
    }
}
