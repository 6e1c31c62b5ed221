//! Each test spoils a good history in one way.

use super::{Rule, check};
use crate::faults::history::*;

const INTENT: Intent = Intent { amount: 5, gift: false };
const OTHER_INTENT: Intent = Intent { amount: 5, gift: true };

fn succeeded(outcome: Outcome, is_replay: bool) -> Answer {
    Answer::Succeeded { outcome, is_replay, body: format!("{outcome:?}") }
}

impl History {
    /// One key, executed at 100 ms as payment 1 and replayed at 200 ms.
    fn good(operation: PaymentKind) -> Self {
        let order = Order { key: Key { number: 0, operation, scope: 0 }, intent: INTENT, major: 1, spelling: 0 };
        let first = Call { order, host: 0, began_ms: 90, ended_ms: 110, answer: succeeded(Outcome::Paid(1), false) };
        let history = Self { hosts: 1, calls: vec![first], read_ms: 500, ..Self::default() };
        history.paid(1, 100).called(200, INTENT, succeeded(Outcome::Paid(1), true))
    }

    fn paid(mut self, id: u64, at_ms: i64) -> Self {
        let (key, release) = (self.calls[0].order.key, "1.0.0");
        self.payments.push(Payment { key, id, intent: INTENT, release: release.into(), at_ms });
        self.records = vec![Record { key, outcome: Outcome::Paid(id), release: release.into(), at_ms }];
        self.webhooks.push(Webhook { payment: id, message_id: format!("msg_{id}") });
        self
    }

    fn called(mut self, at_ms: i64, intent: Intent, answer: Answer) -> Self {
        let order = Order { intent, ..self.calls[0].order };
        self.calls.push(Call { order, host: 0, began_ms: at_ms - 10, ended_ms: at_ms + 10, answer });
        self
    }

    fn paid_again(self, at_ms: i64) -> Self {
        self.paid(2, at_ms).called(at_ms, INTENT, succeeded(Outcome::Paid(2), false))
    }

    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    #[track_caller]
    fn breaks(&self, rules: &[Rule]) {
        assert_eq!(check(self).iter().map(|violation| violation.rule).collect::<Vec<_>>(), rules);
    }
}

fn plain() -> History {
    History::good(PaymentKind::Plain)
}

fn brief() -> History {
    History::good(PaymentKind::Brief)
}

fn declined() -> History {
    plain().with(|it| {
        (it.payments, it.webhooks, it.records[0].outcome) = (vec![], vec![], Outcome::Declined);
        it.calls[0].answer = succeeded(Outcome::Declined, false);
        it.calls[1].answer = succeeded(Outcome::Declined, true);
    })
}

#[test]
fn good_histories_pass() {
    plain().called(300, OTHER_INTENT, Answer::KeyReused).breaks(&[]);
    declined().called(300, OTHER_INTENT, Answer::KeyReused).breaks(&[]);
    plain().with(|it| (it.calls[0].answer, it.hosts) = (Answer::Lost, 0)).breaks(&[]);
    plain().with(|it| it.webhooks.push(it.webhooks[0].clone())).breaks(&[]);
}

#[test]
fn a_key_runs_again_only_after_it_expired() {
    plain().paid_again(5000).breaks(&[Rule::SecondEffect]);
    brief().paid_again(1050).breaks(&[Rule::SecondEffect]);
    brief().paid_again(1100).breaks(&[]);
    declined().called(300, INTENT, succeeded(Outcome::Declined, false)).breaks(&[Rule::SecondEffect]);
}

#[test]
fn an_effect_and_its_record_stand_or_fall_together() {
    let apart = &[Rule::EffectApartFromRecord];
    plain().with(|it| it.records.clear()).breaks(apart);
    plain().with(|it| it.records[0].outcome = Outcome::Paid(7)).breaks(apart);
    plain().with(|it| it.records[0].release = "2.0.0".into()).breaks(apart);
    plain()
        .with(|it| it.records.push(Record { key: Key { scope: 1, ..it.records[0].key }, ..it.records[0].clone() }))
        .breaks(apart);
    brief().with(|it| it.records.clear()).breaks(apart);
    brief().with(|it| (it.records, it.read_ms) = (vec![], 1100)).breaks(&[]);
}

#[test]
fn an_acknowledged_outcome_stays_as_it_was() {
    let lose = |it: &mut History| (it.payments, it.records, it.webhooks) = (vec![], vec![], vec![]);
    plain().with(lose).breaks(&[Rule::AcknowledgedOutcomeLost]);
    declined().with(lose).breaks(&[Rule::AcknowledgedOutcomeLost]);
    let reworded = Answer::Succeeded { outcome: Outcome::Paid(1), is_replay: true, body: "other".into() };
    plain().called(300, INTENT, reworded.clone()).breaks(&[Rule::OutcomeChanged]);
    plain().called(300, INTENT, reworded).with(|it| it.calls[2].order.major = 2).breaks(&[]);
}

#[test]
fn only_the_same_intent_replays() {
    plain().called(300, OTHER_INTENT, succeeded(Outcome::Paid(1), true)).breaks(&[Rule::FalseReplay]);
    declined().called(300, OTHER_INTENT, succeeded(Outcome::Declined, true)).breaks(&[Rule::FalseReplay]);
    brief().paid_again(2000).called(3000, INTENT, succeeded(Outcome::Paid(1), true)).breaks(&[Rule::FalseReplay]);
}

#[test]
fn only_another_intent_conflicts() {
    plain().called(300, INTENT, Answer::KeyReused).breaks(&[Rule::FalseConflict]);
    plain().called(50, OTHER_INTENT, Answer::KeyReused).breaks(&[Rule::FalseConflict]);
}

#[test]
fn no_effect_hides_behind_a_refusal() {
    let first_is = |answer| plain().with(|it| (it.calls[0].answer, it.hosts) = (answer, 0));
    first_is(Answer::Refused).breaks(&[Rule::EffectBehindRefusal]);
    first_is(Answer::Lost).called(150, INTENT, Answer::Refused).breaks(&[Rule::EffectBehindRefusal]);
    plain().called(300, INTENT, Answer::Refused).breaks(&[Rule::EffectBehindRefusal]);
    plain().called(50, INTENT, Answer::Refused).breaks(&[]);
    brief().called(1200, INTENT, Answer::Refused).breaks(&[]);
}

#[test]
fn each_effect_has_one_message_and_each_message_an_effect() {
    let add = |payment| move |it: &mut History| it.webhooks.push(Webhook { payment, message_id: "msg_new".into() });
    plain().with(|it| it.webhooks.clear()).breaks(&[Rule::MessageUndelivered]);
    plain().with(add(1)).breaks(&[Rule::MessageIdChanged]);
    plain().with(add(9)).breaks(&[Rule::MessageWithoutEffect]);
}

#[test]
fn calm_brings_progress() {
    plain().called(300, INTENT, Answer::Unsettled).breaks(&[Rule::NoProgress]);
    plain().with(|it| it.calm_ms = 150).breaks(&[Rule::NoProgress]);
    plain().with(|it| it.hosts = 2).breaks(&[Rule::NoProgress]);
}

#[test]
fn strange_answers_and_leaked_locks_are_reported() {
    plain().called(300, INTENT, Answer::Unexpected("500".into())).breaks(&[Rule::UnexpectedAnswer]);
    plain().with(|it| it.advisory_locks = 1).breaks(&[Rule::LockLeaked]);
}
