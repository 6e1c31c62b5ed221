//! Sends first attempts and retries, and holds each answer to the oracle's.

use rand::RngExt;
use rand::seq::IteratorRandom;
use serde_json::{Value, json};

use super::Run;
use super::dialect::Intent;
use super::oracle::{Allowed, RawRequest, Record};
use crate::support::{Reply, Request};

/// A key that has been executed.
pub struct Known {
    record: Record,
    outcome: Vec<u8>,
}

impl Run<'_> {
    /// A request in a random release, which says as much of `intent` as it can, and sometimes something else.
    fn request_near(&mut self, intent: &Intent, chance_of_change: f64) -> (RawRequest, Intent) {
        let random = &mut self.random;
        let release = &self.tree.0[random.random_range(0..self.tree.0.len())];
        let mut intent = intent.clone();
        intent.retain(|fact, value| release.dialect.has_word_for(fact, *value));
        while random.random_bool(chance_of_change) {
            let (fact, field) = release.dialect.0.iter().choose(random).unwrap();
            intent.insert(fact.clone(), random.random_range(0..=field.highest));
        }
        intent.retain(|fact, value| fact.implied != Some(*value));
        let body = release.dialect.write_spelled(&intent, random.random(), random.random());
        let text = if random.random() { body.to_string() } else { format!("{body:#}") };
        (RawRequest { major: release.major, text }, intent)
    }

    /// The request of a first attempt. Half of them have the amount, whose spellings make steps inexact.
    fn first_request(&mut self) -> (RawRequest, Intent) {
        let amount = self.tree.0[0].dialect.amount().map(|(fact, _)| (fact.clone(), 0));
        let intent = Intent::from_iter(amount.filter(|_| self.random.random()));
        self.request_near(&intent, 0.6)
    }

    fn fresh_key(&mut self) -> String {
        format!("{}-{:08x}", self.operation, self.random.random::<u32>())
    }

    fn request(&mut self, key: &str, raw: &RawRequest) -> Request {
        let request = Request::new("POST", &self.any_host().url, &format!("/{}", self.operation));
        request.token(self.token).key(key).major(raw.major).body(&raw.text)
    }

    fn send(&mut self, key: &str, raw: &RawRequest) -> String {
        let reply = self.request(key, raw).send();
        self.judge(key, raw, &reply)
    }

    fn judge(&mut self, key: &str, raw: &RawRequest, reply: &Reply) -> String {
        let verdict = reply.verdict();
        let (allowed, record): (Allowed, _) = match self.known.get(key) {
            Some(known) => (self.tree.known_key(&known.record, raw), None),
            None => self.tree.new_key(raw).map_or_else(|refusal| (refusal, None), |it| (&["executed"][..], Some(it))),
        };
        let known = self.known.get(key);
        let is_same_intent = known.is_some_and(|known| self.tree.is_same_intent(&known.record, raw));
        let crosses_inexact_step = known.is_some_and(|Known { record, .. }| {
            self.tree
                .read_retry(record, raw)
                .is_some_and(|(reader, _)| self.tree.is_inexact_between(reader, record.reader))
        });
        let is_in_replaced_release =
            known.is_some_and(|known| self.tree.is_replaced(known.record.release) && known.record.first != *raw);
        let violation = match verdict.as_str() {
            "key-reused" if is_same_intent => Some("key-reused for the same intent"),
            "replayed" if known.is_some_and(|known| known.outcome != reply.body) => Some("a false replay"),
            verdict if allowed.contains(&verdict) => None,
            "executed" if known.is_some() => Some("a double execution"),
            "replayed" => Some("a false replay"),
            _ if allowed == ["replayed"] => Some("a retry stopped replaying"),
            _ => Some("a wrong answer"),
        };
        let record_was = known.map(|known| (known.record.first.clone(), self.tree.0[known.record.release].version()));
        if let Some(kind) = violation {
            self.violation(kind, format!("{raw:?} after {record_was:?} got {}, not {allowed:?}", reply.text()));
        }
        let crosses = record_was.is_some_and(|(first, _)| first.major != raw.major);
        self.report.seen(if crosses { format!("{verdict} across majors") } else { verdict.clone() });
        if is_in_replaced_release {
            self.report.seen(format!("{verdict} in a replaced release"));
        }
        if is_same_intent && crosses_inexact_step {
            self.report.seen(format!("the same intent {verdict} across an inexact step"));
        }
        if let Some(record) = record.filter(|_| verdict == "executed") {
            let release = self.tree.0[record.release].version();
            if reply.json()["release"] != release {
                self.violation("a wrong effect", format!("{raw:?} got {}, and should run {release}", reply.text()));
            }
            self.known.insert(key.to_owned(), Known { record, outcome: reply.body.clone() });
        }
        verdict
    }

    /// Three copies of a first attempt, at once.
    pub fn race(&mut self) {
        let (key, (raw, _)) = (self.fresh_key(), self.first_request());
        let copies = [(); 3].map(|()| self.request(&key, &raw));
        let mut replies = std::thread::scope(|scope| {
            copies.each_ref().map(|copy| scope.spawn(|| copy.send())).map(|thread| thread.join().unwrap())
        });
        replies.sort_by_key(|reply| reply.verdict() != "executed");
        replies.iter().for_each(|reply| _ = self.judge(&key, &raw, reply));
    }

    pub fn retry(&mut self) {
        let Some((key, known)) = self.known.iter().choose(&mut self.random) else { return };
        let (key, Record { first, intent, .. }) = (key.clone(), known.record.clone());
        let raw = if self.random.random_bool(0.15) { first } else { self.request_near(&intent, 0.25).0 };
        self.send(&key, &raw);
    }

    /// Two requests under one key, and then in the other order under another.
    pub fn send_in_both_orders(&mut self) {
        let (one, intent) = self.first_request();
        let (other, _) = self.request_near(&intent, 0.25);
        let [forward, backward] = [(&one, &other), (&other, &one)].map(|(first, second)| {
            let key = self.fresh_key();
            (self.send(&key, first) == "executed").then(|| self.send(&key, second))
        });
        let (Ok(first), Ok(second)) = (self.tree.new_key(&one), self.tree.new_key(&other)) else { return };
        // Upgrading can carry a record onto a branch that the other request's reader cannot be compared with.
        let has_clash = self.tree.defaults_clash(first.release, second.release);
        // Across an inexact step, only one of the two orders may leave a record that can be compared.
        let mut ways =
            [first.reader, second.reader].into_iter().flat_map(|it| [(it, first.release), (it, second.release)]);
        let is_inexact = ways.any(|(reader, release)| self.tree.is_inexact_between(reader, release));
        let is_doubted = [&forward, &backward].iter().any(|it| it.as_deref() == Some("needs-reconciliation"));
        let is_exempt = has_clash || (is_inexact && is_doubted);
        if forward != backward && !is_exempt {
            let detail = format!("{one:?} and then {other:?} got {forward:?}, and the reverse got {backward:?}");
            self.violation("a verdict depends on arrival order", detail);
        }
        self.report.seen("both orders");
    }

    /// Every first attempt still replays, and its effect ran once, on the request in its release's own words.
    pub fn audit(&mut self, calls: &[Vec<String>]) {
        let records: Vec<_> = self.known.iter().map(|(key, known)| (key.clone(), known.record.clone())).collect();
        for (key, record) in &records {
            self.send(key, &record.first);
            let expected = json!({ "body": self.tree.0[record.release].dialect.write_spelled(&record.intent, false, record.is_padded) });
            let ran: Vec<Value> =
                calls.iter().filter(|row| row[0] == *key).map(|row| row[1].parse().unwrap()).collect();
            if ran != [expected.clone()] {
                let kind = if ran.len() > 1 { "a double execution" } else { "a wrong effect" };
                self.violation(kind, format!("{key} ran {ran:?}, not {expected}"));
            }
        }
        if calls.len() != records.len() {
            self.violation("a wrong effect", format!("{} keys ran {} effects", records.len(), calls.len()));
        }
    }
}
