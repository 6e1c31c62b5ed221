//! Makes up first attempts and retries, and sends them.

use rand::RngExt;
use rand::seq::{IndexedRandom, IteratorRandom};
use serde_json::Value;

use super::operator::{Rollout, label_name};
use super::oracle::{Api, Attempt, HEADERS, Intent, PathSpelling, Reading};
use super::service::Answer;
use super::{Run, fork, send_at_once};
use crate::support::Request;

const ANSWERS: [(Answer, u32); 8] = [
    (Answer::Status(201), 30),
    (Answer::Status(402), 2),
    (Answer::Status(401), 1),
    (Answer::Status(429), 3),
    (Answer::Status(408), 1),
    (Answer::Status(500), 1),
    (Answer::Status(503), 1),
    (Answer::HangUp, 2),
];

/// How many different attempts race each `apply`, over and over under new keys. The seed fixes them and their retries, so
/// timing decides only which of them meet the old catalog and which the new.
const RACING_ATTEMPTS: usize = 12;

/// How many of the keys that raced an `apply` are retried in other spellings. They are spread over the whole race.
const RACING_KEYS_RETRIED: usize = 20;

/// A user's idempotency key.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub user: &'static str,
    pub text: String,
}

impl Run<'_> {
    fn fresh_key(&mut self) -> Key {
        Key { user: "alice", text: format!("{:016x}", self.random.random::<u64>()) }
    }

    /// Spells as much of the intent as the label can say.
    fn spell(&mut self, api: &Api, mut intent: Intent, label: usize, headers: [u8; HEADERS.len()]) -> Attempt {
        let (dialect, random) = (api.routes[intent.route].dialect(label), &mut self.random);
        intent.facts.retain(|fact, value| dialect.has_word_for(fact, *value) && fact.implied != Some(*value));
        let mut body = dialect.write(&intent.facts, random.random());
        if intent.has_note {
            body["note"] = "by the door".into();
        }
        let path = match random.random_range(0..20) {
            0 => PathSpelling::Escaped,
            1 => PathSpelling::TrailingSlash,
            _ => PathSpelling::Usual,
        };
        let (names_label, text) = (label > 1 || random.random_bool(0.85), self.lay_out(&body));
        Attempt { intent, headers, label, names_label, path, body, text }
    }

    fn lay_out(&mut self, body: &Value) -> String {
        let mut members: Vec<_> = body.as_object().unwrap().iter().map(|(name, it)| format!("{name:?}:{it}")).collect();
        let by = self.random.random_range(0..members.len().max(1));
        members.rotate_left(by);
        format!("{{{}}}", members.join(if self.random.random() { "," } else { ",\n  " }))
    }

    fn change_a_fact(&mut self, api: &Api, intent: &mut Intent, label: usize) {
        let (fact, field) = api.routes[intent.route].dialect(label).0.iter().choose(&mut self.random).unwrap();
        intent.facts.insert(fact.clone(), self.random.random_range(0..=field.highest));
    }

    fn any_attempt(&mut self, api: &Api) -> Attempt {
        let (route, label) = (self.random.random_range(0..api.routes.len()), self.random.random_range(1..=api.labels));
        let mut intent = Intent { route, target: 'a', facts: [].into(), has_note: self.random.random_bool(0.1) };
        while self.random.random_bool(0.5) {
            self.change_a_fact(api, &mut intent, label);
        }
        self.spell(api, intent, label, [0; HEADERS.len()])
    }

    fn attempt_after(&mut self, first: &Attempt) -> Attempt {
        let (api, Attempt { mut intent, mut label, mut headers, .. }) = (self.api.clone(), first.clone());
        if self.random.random_bool(0.45) {
            label = self.random.random_range(1..=api.labels);
        }
        match self.random.random_range(0..20) {
            0..3 => return first.clone(),
            3..5 => return Attempt { text: self.lay_out(&first.body), ..first.clone() },
            5 => return self.any_attempt(&api),
            6 => intent.target = 'b',
            7 => intent.has_note = !intent.has_note,
            8..10 => headers[self.random.random_range(0..HEADERS.len())] += 1,
            10..13 => self.change_a_fact(&api, &mut intent, label),
            _ => {}
        }
        self.spell(&api, intent, label, headers)
    }

    /// The request goes to any host, and its credential may have been refreshed since the user's last.
    fn request(&mut self, key: &Key, attempt: &Attempt) -> Request {
        let Intent { route, target, .. } = attempt.intent;
        let path = match attempt.path {
            PathSpelling::Usual => format!("/route{route}/{target}"),
            PathSpelling::Escaped => format!("/route{route}/%{:x}", u32::from(target)),
            PathSpelling::TrailingSlash => format!("/route{route}/{target}/"),
        };
        let credential = format!("{}.{}", key.user, self.random.random_range(0..4));
        let mut request = Request::new("POST", &self.any_host().url, &path).token(&credential).key(&key.text);
        if attempt.names_label {
            request = request.header("api-version", &label_name(attempt.label));
        }
        request
            .headers
            .extend(HEADERS.iter().zip(attempt.headers).map(|(name, it)| (name.to_string(), it.to_string())));
        request.body(&attempt.text)
    }

    fn send(&mut self, key: &Key, attempt: &Attempt) {
        self.service.answer_with(ANSWERS.choose_weighted(&mut self.random, |(_, weight)| *weight).unwrap().0);
        let request = self.request(key, attempt);
        let reply = request.send();
        self.judge(key, attempt, &[self.api.reading(attempt)], &[(request, reply)]);
    }

    pub fn first_attempt(&mut self) {
        let (key, attempt) = (self.fresh_key(), self.any_attempt(&self.api.clone()));
        self.send(&key, &attempt);
        self.sent.push((key, attempt));
    }

    pub fn retry(&mut self) {
        let Some((mut key, first)) = self.sent.choose(&mut self.random).cloned() else { return };
        if self.random.random_bool(0.04) {
            key.user = "bob";
        }
        let attempt = self.attempt_after(&first);
        self.send(&key, &attempt);
    }

    /// Applies a rollout while first attempts keep arriving, each in two copies at once.
    pub fn race(&mut self, rollout: Rollout) {
        let before = self.api.clone();
        self.prepare(rollout);
        let (deployment, host) = (self.deployment, self.any_host());
        // How many attempts fit into the race depends on timing, which must not change the rest of the seed's run.
        let forked = fork(&mut self.random);
        let resumed = std::mem::replace(&mut self.random, forked);
        let firsts: Vec<_> = (0..RACING_ATTEMPTS).map(|_| self.any_attempt(&before)).collect();
        let retries: Vec<_> = firsts.iter().map(|first| self.attempt_after(first)).collect();
        self.service.answer_with(Answer::Status(201));
        let mut raced = Vec::new();
        std::thread::scope(|scope| {
            let apply = scope.spawn(|| deployment.apply(host));
            for (attempt, retry) in firsts.iter().zip(&retries).cycle().take_while(|_| !apply.is_finished()) {
                let key = self.fresh_key();
                let copies = [0, 1].map(|index| self.request(&key, attempt).via(deployment.host(index)));
                let replies = send_at_once(&copies);
                let readings = readings_between(before.reading(attempt), self.api.reading(attempt));
                self.judge(&key, attempt, &readings, &Vec::from_iter(copies.into_iter().zip(replies)));
                self.report.seen("a first attempt raced apply");
                raced.push((key, retry));
            }
            let printed = apply.join().unwrap();
            assert!(printed.succeeded, "{}\n{}", printed.stderr, self.history.join("\n"));
        });
        for (key, retry) in raced.iter().step_by(raced.len().div_ceil(RACING_KEYS_RETRIED).max(1)) {
            self.send(key, retry);
        }
        self.random = resumed;
    }

    /// Every key that was not freed still answers a byte-identical retry without a call.
    pub fn audit(&mut self) {
        let firsts: Vec<_> =
            self.records.iter().map(|((key, _), record)| (key.clone(), record.first.clone())).collect();
        firsts.iter().for_each(|(key, first)| self.send(key, first));
        self.expect_no_other_call();
    }
}

/// `apply` publishes before it activates, and in between a new major's requests have no active reader.
fn readings_between(before: Reading, after: Reading) -> Vec<Reading> {
    let mut readings = vec![before, after];
    if before.reader != after.reader {
        readings.push(Reading { reader: None, ..after });
    }
    readings
}
