//! Holds a history against the guarantees. It is a pure function, and judges each key by itself.

mod tests;

use std::collections::{BTreeMap, HashMap};

use super::history::{
    Answer, BRIEF_RETENTION_MS, Call, History, Intent, Key, Outcome, Payment, PaymentKind, Record, Webhook,
};

/// The database rounds its clock, and the clients truncate theirs.
const ROUNDING_MS: i64 = 2;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    SecondEffect,
    EffectApartFromRecord,
    AcknowledgedOutcomeLost,
    OutcomeChanged,
    FalseReplay,
    FalseConflict,
    EffectBehindRefusal,
    UnexpectedAnswer,
    MessageUndelivered,
    MessageWithoutEffect,
    MessageIdChanged,
    NoProgress,
    LockLeaked,
}

#[derive(Debug)]
pub struct Violation {
    pub rule: Rule,
    pub evidence: String,
}

#[derive(Debug, Default)]
struct Story<'a> {
    calls: Vec<&'a Call>,
    payments: Vec<&'a Payment>,
    record: Option<&'a Record>,
}

/// An outcome that the tables show. A key has several only if its records expire.
struct Settlement {
    outcome: Outcome,
    /// A rejection writes nothing, so only an acknowledgement can tell what it meant.
    intent: Option<Intent>,
    from_ms: i64,
    until_ms: i64,
}

pub fn check(history: &History) -> Vec<Violation> {
    let mut stories: BTreeMap<Key, Story> = BTreeMap::new();
    history.calls.iter().for_each(|call| stories.entry(call.order.key).or_default().calls.push(call));
    history.payments.iter().for_each(|payment| stories.entry(payment.key).or_default().payments.push(payment));
    history.records.iter().for_each(|record| stories.entry(record.key).or_default().record = Some(record));

    let mut violations = Vec::new();
    for (key, mut story) in stories {
        story.payments.sort_by_key(|payment| payment.at_ms);
        let mut broken = story.broken_by_tables(key, history.read_ms);
        broken.extend(story.broken_by_answers());
        broken.extend(story.is_stuck().then_some(Rule::NoProgress));
        broken.sort();
        broken.dedup();
        violations.extend(broken.into_iter().map(|rule| Violation { rule, evidence: format!("{story:?}") }));
    }
    violations.extend(check_webhooks(&history.payments, &history.webhooks));
    for host in 0..history.hosts {
        let is_progress =
            |call: &Call| call.host == host && call.began_ms >= history.calm_ms && call.answer.is_execution();
        if !history.calls.iter().any(is_progress) {
            let evidence = format!("host {host} executed nothing after the last fault");
            violations.push(Violation { rule: Rule::NoProgress, evidence });
        }
    }
    if history.advisory_locks > 0 {
        violations.push(Violation { rule: Rule::LockLeaked, evidence: format!("{} held", history.advisory_locks) });
    }
    violations
}

impl Story<'_> {
    fn broken_by_tables(&self, key: Key, read_ms: i64) -> Vec<Rule> {
        let has_expired = |payment: &Payment, at_ms: i64| {
            key.operation == PaymentKind::Brief && at_ms + ROUNDING_MS >= payment.at_ms + BRIEF_RETENTION_MS
        };
        let is_repeated = self.payments.windows(2).any(|pair| !has_expired(pair[0], pair[1].at_ms));
        let is_together = match (self.payments.last(), self.record) {
            (Some(payment), Some(record)) => {
                record.outcome == Outcome::Paid(payment.id) && record.release == payment.release
            }
            (Some(payment), None) => has_expired(payment, read_ms),
            (None, record) => record.is_none_or(|record| record.outcome == Outcome::Declined),
        };
        let broken = [(is_repeated, Rule::SecondEffect), (!is_together, Rule::EffectApartFromRecord)];
        broken.into_iter().filter_map(|(is_broken, rule)| is_broken.then_some(rule)).collect()
    }

    fn told(&self, wanted: Outcome) -> impl Iterator<Item = &Call> {
        let is_told = move |call: &&Call| matches!(call.answer, Answer::Succeeded { outcome, .. } if outcome == wanted);
        self.calls.iter().copied().filter(is_told)
    }

    fn settlements(&self) -> Vec<Settlement> {
        let paid = self.payments.iter().enumerate().map(|(index, payment)| Settlement {
            outcome: Outcome::Paid(payment.id),
            intent: Some(payment.intent),
            from_ms: payment.at_ms,
            until_ms: self.payments.get(index + 1).map_or(i64::MAX, |next| next.at_ms),
        });
        let declined = self.record.filter(|record| record.outcome == Outcome::Declined).map(|record| Settlement {
            outcome: Outcome::Declined,
            intent: self.told(Outcome::Declined).next().map(|call| call.order.intent),
            from_ms: record.at_ms,
            until_ms: i64::MAX,
        });
        paid.chain(declined).collect()
    }

    fn broken_by_answers(&self) -> Vec<Rule> {
        let settlements = self.settlements();
        let of_calls = self.calls.iter().filter_map(|call| {
            let mut current = settlements.iter().filter(|settlement| settlement.overlaps(call));
            let intent = Some(call.order.intent);
            match &call.answer {
                Answer::Succeeded { outcome, .. } => match current.find(|settlement| settlement.outcome == *outcome) {
                    Some(settlement) => (settlement.intent != intent).then_some(Rule::FalseReplay),
                    None if settlements.iter().any(|it| it.outcome == *outcome) => Some(Rule::FalseReplay),
                    None => Some(Rule::AcknowledgedOutcomeLost),
                },
                Answer::KeyReused => current.all(|it| it.intent == intent).then_some(Rule::FalseConflict),
                Answer::Unexpected(_) => Some(Rule::UnexpectedAnswer),
                Answer::Refused | Answer::Unsettled | Answer::Lost => None,
            }
        });
        of_calls.chain(settlements.iter().filter_map(|settlement| self.broken_by(settlement))).collect()
    }

    fn broken_by(&self, settlement: &Settlement) -> Option<Rule> {
        let mut bodies = BTreeMap::new();
        for call in self.told(settlement.outcome) {
            if let Answer::Succeeded { body, .. } = &call.answer
                && *bodies.entry(call.order.major).or_insert(body) != body
            {
                return Some(Rule::OutcomeChanged);
            }
        }
        let mut causes: Vec<_> = self.told(settlement.outcome).filter(|call| call.answer.is_execution()).collect();
        if causes.len() > 1 {
            return Some(Rule::SecondEffect);
        } else if causes.is_empty() {
            // A call whose result is unknown may take effect long after its client gave up.
            causes.extend(self.calls.iter().filter(|call| {
                call.answer.is_unknown()
                    && call.began_ms <= settlement.from_ms + ROUNDING_MS
                    && settlement.intent.is_none_or(|intent| intent == call.order.intent)
            }));
        }
        // A client that is refused submits again under a new key, so the bytes that ran may not be refused later.
        let is_denied = |cause: &&Call| {
            self.calls.iter().any(|call| {
                let is_later = call.began_ms > settlement.from_ms + ROUNDING_MS;
                let may_be_swept = call.order.key.operation == PaymentKind::Brief
                    && call.ended_ms + ROUNDING_MS >= settlement.from_ms + BRIEF_RETENTION_MS;
                call.answer == Answer::Refused && call.order == cause.order && is_later && !may_be_swept
            })
        };
        causes.iter().all(is_denied).then_some(Rule::EffectBehindRefusal)
    }

    fn is_stuck(&self) -> bool {
        self.calls
            .iter()
            .max_by_key(|call| (call.began_ms, !call.answer.is_unknown()))
            .is_some_and(|last| last.answer.is_unknown())
    }
}

impl Settlement {
    fn overlaps(&self, call: &Call) -> bool {
        self.from_ms <= call.ended_ms + ROUNDING_MS && call.began_ms - ROUNDING_MS <= self.until_ms
    }
}

fn check_webhooks(payments: &[Payment], webhooks: &[Webhook]) -> Vec<Violation> {
    let mut violations = Vec::new();
    let mut report = |rule, evidence| violations.push(Violation { rule, evidence });
    let mut delivered = HashMap::new();
    for webhook in webhooks {
        if delivered.entry(webhook.payment).or_insert(webhook).message_id != webhook.message_id {
            report(Rule::MessageIdChanged, format!("{webhook:?}"));
        }
    }
    for payment in payments {
        if delivered.remove(&payment.id).is_none() {
            report(Rule::MessageUndelivered, format!("{payment:?}"));
        }
    }
    delivered.values().for_each(|webhook| report(Rule::MessageWithoutEffect, format!("{webhook:?}")));
    violations
}
