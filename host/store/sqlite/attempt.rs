//! Group commit: each attempt in a savepoint of its own, and one flush for all.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{QUERIES, Writer, run};
use crate::store::attempt::Answer;
use crate::store::sql::{Statement, damaged, decode, query};
use crate::store::{Attempt, Attempted, Result, Work};

/// After this, the attempts that are done commit without waiting for the rest.
const MAX_BATCH_TIME: Duration = Duration::from_millis(100);

impl Writer {
    pub fn attempt(&self, batch: &[Arc<Attempt>]) -> Result<Vec<Answer>> {
        self.command("begin immediate")?;
        let answers = self.run_batch(batch);
        if !self.connection.is_autocommit() {
            self.command("rollback")?;
        }
        answers
    }

    fn command(&self, sql: &'static str) -> Result<()> {
        run(&self.connection, &Statement::new(sql))?;
        Ok(())
    }

    fn run_batch(&self, batch: &[Arc<Attempt>]) -> Result<Vec<Answer>> {
        let started = Instant::now();
        let mut answers = Vec::with_capacity(batch.len());
        for attempt in batch {
            let answer = self.run_member(attempt)?;
            // RAISE(ROLLBACK), OR ROLLBACK and an interrupt take the whole transaction with them.
            if self.connection.is_autocommit() {
                let stands = answers.is_empty() || matches!(answer, Answer::Final(_));
                answers.fill_with(|| Answer::RunAlone);
                answers.extend(stands.then_some(answer));
                break;
            }
            answers.push(answer);
            if started.elapsed() > MAX_BATCH_TIME {
                break;
            }
        }
        if !self.connection.is_autocommit() {
            self.command("commit")?;
        }
        answers.resize_with(batch.len(), || Answer::RunAlone);
        Ok(answers)
    }

    fn run_member(&self, Attempt { key, generation, work }: &Attempt) -> Result<Answer> {
        let admission = decode(run(&self.connection, &query!("admit", key))?)?.pop();
        let (current, is_known): (i64, bool) = admission.ok_or_else(|| damaged("a catalogue without its row"))?;
        let (entry, outcome) = match work {
            _ if current != *generation => return Ok(Answer::Final(Attempted::Stale)),
            _ if is_known => return Ok(Answer::Final(Attempted::Known)),
            Work::Probe => return Ok(Answer::Final(Attempted::Done(None))),
            Work::Outcome { entry, outcome } => (entry, Some(outcome.clone())),
            Work::Call { entry, call, lease } => {
                run(&self.connection, &query!("call", key, call.as_str(), *lease))?;
                (entry, None)
            }
            Work::Sql { entry, program, request, volatile } => {
                self.command("savepoint effect")?;
                let result = self.run_effect(program, [request, key.scope.as_str(), key.key.as_str(), volatile])?;
                if !self.connection.is_autocommit() {
                    if result.is_err() {
                        self.command("rollback to effect")?;
                    }
                    self.command("release effect")?;
                }
                match result {
                    Ok(outcome) => (entry, Some(outcome)),
                    Err(answer) => return Ok(answer),
                }
            }
        };
        run(&self.connection, &query!("record", key, entry, outcome.as_ref()))?;
        Ok(Answer::Final(Attempted::Done(outcome)))
    }
}
