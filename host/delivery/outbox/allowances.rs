//! How many calls each subscriber may be sent.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use crate::store::OUTBOX_BATCH_BYTES;

const MAX_CALLS_IN_FLIGHT: usize = 192;

/// No more is taken for a subscriber while the payloads of its calls come to this much.
const MAX_BYTES_IN_FLIGHT: usize = 32 << 20;

/// Room for this many calls is worth a transaction at once. The rest of the subscriber's calls run meanwhile.
const BATCH: usize = 64;

/// One transaction takes about this many deliveries at most, in equal shares.
const MAX_TAKEN: usize = 1_024;

/// A subscriber is down from this many failures in a row until its next success.
const FAILURES_UNTIL_DOWN: usize = 32;

/// A refused call ends at once, so a limit on calls in flight does not slow it. The subscribers that are down therefore
/// share this many calls in each [`PERIOD`], and each gets at least one.
const CALLS_WHILE_DOWN: usize = 128;
pub const PERIOD: Duration = Duration::from_secs(1);

/// Knows only the subscribers that have had work lately.
#[derive(Default)]
pub struct Allowances {
    subscribers: HashMap<String, Allowance>,
    /// How many shared [`CALLS_WHILE_DOWN`] in the last period.
    down: usize,
}

#[derive(Default)]
struct Allowance {
    has_due: bool,
    in_flight: usize,
    bytes_in_flight: usize,
    failures_in_a_row: usize,
    /// In this period.
    calls_while_down: usize,
}

impl Allowance {
    fn is_down(&self) -> bool {
        self.failures_in_a_row >= FAILURES_UNTIL_DOWN
    }
}

impl Allowances {
    pub fn mark_due(&mut self, subscribers: Vec<String>) {
        for name in subscribers {
            self.subscribers.entry(name).or_default().has_due = true;
        }
    }

    /// Each subscriber that has deliveries due and room for calls, with that room.
    fn rooms(&self) -> impl Iterator<Item = (&String, usize)> {
        let share = (CALLS_WHILE_DOWN / self.down.max(1)).max(1);
        let room = move |it: &Allowance| {
            let free = MAX_CALLS_IN_FLIGHT.saturating_sub(it.in_flight);
            if it.is_down() { free.min(share.saturating_sub(it.calls_while_down)) } else { free }
        };
        let with_due = self.subscribers.iter().filter(|(_, it)| it.has_due && it.bytes_in_flight < MAX_BYTES_IN_FLIGHT);
        with_due.map(move |(name, it)| (name, room(it))).filter(|(_, room)| *room > 0)
    }

    pub fn can_start_a_call(&self) -> bool {
        self.rooms().next().is_some()
    }

    pub fn can_start_a_batch(&self) -> bool {
        self.rooms().any(|(_, room)| room >= BATCH)
    }

    /// How many deliveries to take for each subscriber.
    pub fn wanted(&self) -> BTreeMap<String, usize> {
        let share = MAX_TAKEN.div_ceil(self.rooms().count().max(1));
        self.rooms().map(|(name, room)| (name.clone(), room.min(share))).collect()
    }

    /// `taken` has the subscriber and the size of each delivery. One that reached no limit has no more due.
    pub fn start_calls<'a>(
        &mut self,
        wanted: BTreeMap<String, usize>,
        taken: impl IntoIterator<Item = (&'a str, usize)>,
    ) {
        let mut totals: HashMap<&str, (usize, usize)> = HashMap::new();
        for (name, size) in taken {
            let (calls, bytes) = totals.entry(name).or_default();
            (*calls, *bytes) = (*calls + 1, *bytes + size);
        }
        for (name, limit) in wanted {
            let (calls, bytes) = totals.get(name.as_str()).copied().unwrap_or_default();
            let allowance = self.subscribers.entry(name).or_default();
            allowance.has_due = calls >= limit || bytes >= OUTBOX_BATCH_BYTES;
            allowance.in_flight += calls;
            allowance.bytes_in_flight += bytes;
            allowance.calls_while_down += if allowance.is_down() { calls } else { 0 };
        }
    }

    pub fn end_call(&mut self, subscriber: &str, bytes: usize, has_succeeded: bool) {
        if let Some(allowance) = self.subscribers.get_mut(subscriber) {
            allowance.in_flight = allowance.in_flight.saturating_sub(1);
            allowance.bytes_in_flight = allowance.bytes_in_flight.saturating_sub(bytes);
            allowance.failures_in_a_row = if has_succeeded { 0 } else { allowance.failures_in_a_row.saturating_add(1) };
        }
    }

    pub fn start_period(&mut self) {
        self.subscribers.retain(|_, it| it.has_due || it.in_flight > 0 || it.calls_while_down > 0);
        self.down = self.subscribers.values().filter(|it| it.is_down()).count();
        self.subscribers.values_mut().for_each(|it| it.calls_while_down = 0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Starts every call that is allowed, as if the backlogs had no end, and names the subscriber of each.
    fn start_all(allowances: &mut Allowances) -> Vec<String> {
        let mut calls = Vec::new();
        while allowances.can_start_a_call() {
            let wanted = allowances.wanted();
            let taken: Vec<_> = wanted.iter().flat_map(|(name, count)| vec![name.clone(); *count]).collect();
            allowances.start_calls(wanted, taken.iter().map(|name| (name.as_str(), 1)));
            calls.extend(taken);
        }
        calls
    }

    /// Lets only the calls to `live` succeed, and counts those and the others.
    fn run_calls(allowances: &mut Allowances) -> (usize, usize) {
        let calls = start_all(allowances);
        calls.iter().for_each(|name| allowances.end_call(name, 1, name == "live"));
        let live = calls.iter().filter(|name| *name == "live").count();
        (live, calls.len() - live)
    }

    #[test]
    fn subscribers_that_are_down_share_one_budget_and_leave_a_live_one_its_own() {
        for dead in [2, 8, 64] {
            let mut allowances = Allowances::default();
            allowances.mark_due((0..dead).map(|number| format!("dead{number}")).chain(["live".into()]).collect());
            assert_eq!(run_calls(&mut allowances), (MAX_CALLS_IN_FLIGHT, dead * MAX_CALLS_IN_FLIGHT));
            for _ in 0..2 {
                allowances.start_period();
                assert_eq!(run_calls(&mut allowances), (MAX_CALLS_IN_FLIGHT, CALLS_WHILE_DOWN));
                assert_eq!(run_calls(&mut allowances), (MAX_CALLS_IN_FLIGHT, 0));
            }
        }
    }

    #[test]
    fn one_success_gives_a_subscriber_its_whole_allowance_back() {
        let mut allowances = Allowances::default();
        allowances.mark_due((0..300).map(|number| number.to_string()).collect());
        run_calls(&mut allowances);
        allowances.start_period();
        let probes = start_all(&mut allowances);
        assert_eq!(probes.len(), 300);
        probes.iter().for_each(|name| allowances.end_call(name, 1, name == "7"));
        assert_eq!(start_all(&mut allowances), vec!["7"; MAX_CALLS_IN_FLIGHT]);
    }

    #[test]
    fn subscriber_with_nothing_left_is_not_asked_for_again_and_is_forgotten() {
        let mut allowances = Allowances::default();
        allowances.mark_due(vec!["live".into()]);
        allowances.start_calls(allowances.wanted(), [("live", 1)]);
        assert!(allowances.wanted().is_empty());
        allowances.end_call("live", 1, true);
        allowances.start_period();
        assert!(allowances.subscribers.is_empty());
    }
}
