//! Holds each answer, and each call that reached the service, to the oracle.

use std::collections::BTreeSet;

use super::clients::Key;
use super::oracle::{Attempt, Reading, Relation};
use super::service::{Answer, Call};
use super::{Run, verdict};
use crate::support::{Reply, Request};

/// A key, and its path where each path has keys of its own.
pub type RecordId = (Key, Option<(usize, char)>);

/// A key that reached the service and was not freed.
#[derive(Debug, Clone)]
pub struct Record {
    pub first: Attempt,
    /// There are several if the attempt raced an `apply`.
    readings: Vec<Reading>,
    /// The status and body, or `None` if the key is in doubt.
    outcome: Option<(u16, String)>,
}

impl Run<'_> {
    /// Judges copies of one attempt that were sent at once. `readings` are the ways in which the gateway may have
    /// understood it, if its key is new.
    pub fn judge(&mut self, key: &Key, attempt: &Attempt, readings: &[Reading], copies: &[(Request, Reply)]) {
        let path = (self.key_space == "path").then_some((attempt.intent.route, attempt.intent.target));
        let id = (key.clone(), path);
        let (calls, others): (Vec<_>, Vec<_>) =
            self.service.take_calls().into_iter().partition(|call| copies.iter().any(|(sent, _)| call.is(sent)));
        self.expect_none(&others);
        let mut copies: Vec<_> = copies.iter().collect();
        copies.sort_by_key(|(_, reply)| verdict(reply) != "executed");
        let is_new = !self.records.contains_key(&id);
        if calls.len() > usize::from(is_new) {
            self.violation("a double execution", format!("{calls:?} after {:?}", self.records.get(&id)));
        }
        if is_new {
            let (request, reply) = copies.remove(0);
            let Some(call) = calls.first() else {
                return self.violation("a new key was not forwarded", describe(request, reply));
            };
            self.judge_first_answer(call, request, reply);
            let outcome = match call.answer {
                Answer::Status(401 | 403 | 425 | 429) => {
                    self.freed.insert(id);
                    return;
                }
                Answer::Status(408 | 500..) | Answer::HangUp => None,
                Answer::Status(status) => Some((status, call.answer_body.clone())),
            };
            if self.freed.remove(&id) {
                self.report.seen("a freed key executed");
            }
            self.records.insert(id.clone(), Record { first: attempt.clone(), readings: readings.to_vec(), outcome });
        }
        let record = self.records[&id].clone();
        copies.into_iter().for_each(|(request, reply)| self.judge_retry(&record, attempt, request, reply));
    }

    pub fn expect_no_other_call(&mut self) {
        self.expect_none(&self.service.take_calls());
    }

    fn expect_none(&mut self, calls: &[Call]) {
        if !calls.is_empty() {
            self.violation("a call that no client asked for", format!("{calls:?}"));
        }
    }

    fn judge_first_answer(&mut self, call: &Call, request: &Request, reply: &Reply) {
        let is_right = match call.answer {
            Answer::Status(status) => {
                verdict(reply) == "executed" && reply.status == status && reply.text() == call.answer_body
            }
            Answer::HangUp => verdict(reply) == "needs-reconciliation",
        };
        if !is_right {
            self.violation("a wrong first answer", format!("{}, after {:?}", describe(request, reply), call.answer));
        }
    }

    fn judge_retry(&mut self, record: &Record, attempt: &Attempt, request: &Request, reply: &Reply) {
        let Record { first, readings, outcome } = record;
        let (relations, allowed): (Vec<_>, Vec<_>) =
            readings.iter().map(|&reading| self.api.retry(first, reading, attempt)).unzip();
        let mut allowed = BTreeSet::from_iter(allowed.concat());
        match outcome {
            None => {
                allowed.retain(|verdict| *verdict == "key-reused");
                allowed.insert("needs-reconciliation");
            }
            // A refusal by the service is the same in every version.
            Some((400.., _)) if allowed.contains("representation-unavailable") => _ = allowed.insert("replayed"),
            Some(_) => {}
        }
        let verdict = verdict(reply);
        let violation = match verdict.as_str() {
            "replayed" if *outcome != Some((reply.status, reply.text())) => Some("a replay of another outcome"),
            verdict if allowed.contains(verdict) => None,
            "executed" => Some("a double execution"),
            _ if relations[0] == Relation::Identical => Some("a byte-identical retry did not replay"),
            "replayed" if relations.iter().all(|it| *it == Relation::AnotherIntent) => Some("a false replay"),
            "key-reused" => Some("key-reused for the same intent"),
            _ => Some("a wrong answer"),
        };
        if let Some(kind) = violation {
            let Attempt { intent, headers, label, names_label, path, text, .. } = first;
            let detail = format!(
                "{}, not {allowed:?}. The first attempt was {text:?} to /route{}/{} ({path:?}) in label {label} \
                 (named: {names_label}) with the headers {headers:?}, read as {readings:?}, and got {outcome:?}",
                describe(request, reply),
                intent.route,
                intent.target,
            );
            self.violation(kind, detail);
        }
        let was_plain = readings.iter().all(|reading| reading.reader.is_none());
        let circumstances = [
            (true, ""),
            (outcome.is_none(), " in doubt"),
            (first.label != attempt.label, " across labels"),
            (was_plain && self.api.reading(attempt).reader.is_some(), " on a route described later"),
            (readings.iter().all(|it| it.listed_headers < self.api.listed_headers), " after a header was listed"),
        ];
        for (_, circumstance) in circumstances.into_iter().filter(|(holds, _)| *holds) {
            self.report.seen(format!("{:?} {verdict}{circumstance}", relations[0]));
        }
    }
}

fn describe(Request { target, headers, body, .. }: &Request, reply: &Reply) -> String {
    format!("{target} {headers:?} {:?} got {} {}", String::from_utf8_lossy(body), reply.status, reply.text())
}
