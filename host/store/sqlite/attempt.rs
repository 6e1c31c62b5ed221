//! Inserts and settles records. Attempts use group commit: each in a savepoint of its own, and one flush for all.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rusqlite::{Connection, TransactionBehavior};

use super::connection::{command, run};
use super::effect::{EffectResult, Writer};
use crate::protocol::{Outcome, RecordKey};
use crate::store::attempt::{Attempt, AttemptResult, ImportRow, MemberResult, NewRecord, Settlement, Work};
use crate::store::error::Result;
use crate::store::query::{Bind, Parameters, from_columns, only_row, queries};

queries! {
    only "queries/engine.sql";
    fn admit(key: &RecordKey) -> Admission;
    fn now_ms() -> i64;
    fn insert_record(
        key: &RecordKey, record: &NewRecord, state: &str, outcome: Option<&Outcome>, now_ms: i64,
        imported_created_at_ms: Option<i64>,
    );
    fn settle(settlement: &Settlement);
    fn delete_call(key: &RecordKey);
    fn close_reconciliation(key: &RecordKey);
    fn insert_call(key: &RecordKey, call: &str, now_ms: i64, lease: Duration);
}

/// After this, the attempts that are done commit without waiting for the rest.
const MAX_BATCH_TIME: Duration = Duration::from_millis(100);

struct Admission {
    generation: i64,
    key_is_known: bool,
    now_ms: i64,
}
from_columns!(Admission { generation, key_is_known, now_ms });

impl Bind for &NewRecord {
    fn bind(&self, parameters: &mut Parameters) {
        let pin = self.pin.as_ref();
        self.release().as_str().bind(parameters);
        pin.map(|pin| &pin.reader).bind(parameters);
        self.canonicalizer().bind(parameters);
        pin.map(|pin| i64::from(pin.response_version)).bind(parameters);
        self.digest.as_ref().bind(parameters);
        self.request_hash.as_ref().bind(parameters);
        self.hash_key.as_deref().bind(parameters);
        self.retention_ms.bind(parameters);
        self.details_json().as_deref().bind(parameters);
    }
}

pub fn attempt(writer: &Writer, batch: &[Arc<Attempt>]) -> Result<Vec<MemberResult>> {
    command(&writer.connection, "begin immediate")?;
    let results = run_batch(writer, batch);
    if !writer.connection.is_autocommit() {
        command(&writer.connection, "rollback")?;
    }
    results
}

fn run_batch(writer: &Writer, batch: &[Arc<Attempt>]) -> Result<Vec<MemberResult>> {
    let (connection, started) = (&writer.connection, Instant::now());
    let mut results = Vec::with_capacity(batch.len());
    for attempt in batch {
        let result = run_member(writer, attempt)?;
        // RAISE(ROLLBACK), OR ROLLBACK and an interrupt take the whole transaction with them. The error may have come
        // from an earlier member's writes, so it stands only if there was none.
        if connection.is_autocommit() {
            let stands = results.is_empty() || matches!(result, MemberResult::Final(_));
            results.fill(MemberResult::RunAlone);
            results.extend(stands.then_some(result));
            break;
        }
        results.push(result);
        if started.elapsed() > MAX_BATCH_TIME {
            break;
        }
    }
    if !connection.is_autocommit() {
        command(connection, "commit")?;
    }
    results.resize(batch.len(), MemberResult::RunAlone);
    Ok(results)
}

fn run_member(writer: &Writer, Attempt { key, generation, work }: &Attempt) -> Result<MemberResult> {
    let connection = &writer.connection;
    let admission = only_row(run(connection, &admit(key))?)?;
    let settle = |record, outcome: Outcome, now_ms| {
        let inserted = run(connection, &insert_record(key, record, "settled", Some(&outcome), now_ms, None));
        inserted.map(|_| AttemptResult::Settled(outcome))
    };
    Ok(MemberResult::Final(match work {
        _ if admission.generation != *generation => AttemptResult::CatalogIsStale,
        _ if admission.key_is_known => AttemptResult::KeyIsKnown,
        Work::Probe { .. } => AttemptResult::KeyIsNew,
        Work::Outcome { record, outcome } => settle(record, outcome.clone(), admission.now_ms)?,
        Work::Call { record, call, lease } => {
            run(connection, &insert_record(key, record, "pending", None, admission.now_ms, None))?;
            run(connection, &insert_call(key, call, admission.now_ms, *lease))?;
            AttemptResult::Pending { created_at_ms: admission.now_ms }
        }
        Work::Forward { record } => {
            run(connection, &insert_record(key, record, "forwarded", None, admission.now_ms, None))?;
            AttemptResult::Pending { created_at_ms: admission.now_ms }
        }
        Work::Sql { record, effect, request, volatile } => {
            command(connection, "savepoint effect")?;
            let result = writer.run_effect(effect, [request, key.scope.as_str(), key.key.as_str(), volatile])?;
            if !connection.is_autocommit() {
                if matches!(result, EffectResult::Failed(_)) {
                    command(connection, "rollback to effect")?;
                }
                command(connection, "release effect")?;
            }
            match result {
                // The retention counts from the end of the effect, which may have been slow.
                EffectResult::Returned(outcome) => settle(record, outcome, only_row(run(connection, &now_ms())?)?)?,
                EffectResult::Failed(result) => return Ok(result),
            }
        }
    }))
}

impl Bind for &Settlement {
    fn bind(&self, parameters: &mut Parameters) {
        (&self.key).bind(parameters);
        self.created_at_ms.bind(parameters);
        self.request_hash.as_ref().bind(parameters);
        Some(&self.outcome).bind(parameters);
        self.retention_ms.bind(parameters);
    }
}

/// Runs inside the caller's transaction. False if the record was no longer open.
pub fn settle_record(connection: &Connection, settlement: &Settlement) -> Result<bool> {
    let was_open = !run(connection, &settle(settlement))?.is_empty();
    if was_open {
        run(connection, &delete_call(&settlement.key))?;
        run(connection, &close_reconciliation(&settlement.key))?;
    }
    Ok(was_open)
}

pub fn import(connection: &mut Connection, rows: &[ImportRow]) -> Result<Vec<RecordKey>> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let mut inserted = Vec::new();
    for ImportRow { key, record, outcome, created_at_ms } in rows {
        let Admission { key_is_known, now_ms, .. } = only_row(run(&transaction, &admit(key))?)?;
        if !key_is_known {
            let state = if outcome.is_some() { "settled" } else { "ambiguous" };
            let created_at_ms = created_at_ms.or(Some(now_ms));
            run(&transaction, &insert_record(key, record, state, outcome.as_ref(), now_ms, created_at_ms))?;
            inserted.push(key.clone());
        }
    }
    transaction.commit()?;
    Ok(inserted)
}
