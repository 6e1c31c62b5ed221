//! Takes deliveries, and stores how their calls ended. Each call is a task of its own that nothing waits for, so a slow
//! one holds only its own place.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::allowances::{self, Allowances};
use super::{Due, wait_for_database, webhook};
use crate::store::{DeliveryResults, Postponement, Store, StoreError};

/// Long enough for a call to time out, and for that to be stored.
const LEASE: Duration = webhook::TIMEOUT.saturating_add(Duration::from_secs(5));

/// How long a transaction is put off while it would do little, so that more calls can end and share it.
const LINGER: Duration = Duration::from_millis(20);

struct EndedCall {
    subscriber: String,
    bytes: usize,
    result: Result<i64, Postponement>,
}

pub struct Sender<'a> {
    store: &'a Store,
    max_tries: i64,
    due: mpsc::Receiver<Due>,
    stop: &'a CancellationToken,
    allowances: Allowances,
    period_started: Instant,
    calls: JoinSet<EndedCall>,
    /// Those whose results have yet to be stored.
    ended: Vec<EndedCall>,
}

impl<'a> Sender<'a> {
    pub fn new(store: &'a Store, max_tries: i64, due: mpsc::Receiver<Due>, stop: &'a CancellationToken) -> Self {
        let (allowances, period_started) = (Allowances::default(), Instant::now());
        Self { store, max_tries, due, stop, allowances, period_started, calls: JoinSet::new(), ended: Vec::new() }
    }

    /// Ends when the channel has closed and no call is left.
    pub async fn run(mut self) {
        loop {
            while self.ended.is_empty() && (self.stop.is_cancelled() || !self.allowances.can_start_a_call()) {
                if !self.next_event().await {
                    return;
                }
            }
            let filling = async { while !self.allowances.can_start_a_batch() && self.next_event().await {} };
            _ = tokio::time::timeout(LINGER, filling).await;
            if let Err(error) = self.exchange().await {
                wait_for_database(&error, self.stop).await;
            }
        }
    }

    /// Waits for one event, and takes in all others that are ready. False if none can come any more.
    async fn next_event(&mut self) -> bool {
        tokio::select! {
            Some(subscribers) = self.due.recv() => self.allowances.mark_due(subscribers),
            Some(call) = self.calls.join_next() => call.into_iter().for_each(|call| self.end_call(call)),
            else => return false,
        }
        self.catch_up();
        true
    }

    fn catch_up(&mut self) {
        while let Ok(subscribers) = self.due.try_recv() {
            self.allowances.mark_due(subscribers);
        }
        while let Some(call) = self.calls.try_join_next() {
            call.into_iter().for_each(|call| self.end_call(call));
        }
        if self.period_started.elapsed() >= allowances::PERIOD {
            self.period_started = Instant::now();
            self.allowances.start_period();
        }
    }

    fn end_call(&mut self, call: EndedCall) {
        self.allowances.end_call(&call.subscriber, call.bytes, call.result.is_ok());
        self.ended.push(call);
    }

    /// Stores the results so far and takes more deliveries, in one transaction. If that fails, the leases run out and
    /// the deliveries are repeated.
    async fn exchange(&mut self) -> Result<(), StoreError> {
        self.catch_up();
        let wanted = if self.stop.is_cancelled() { BTreeMap::new() } else { self.allowances.wanted() };
        let results = results_of(std::mem::take(&mut self.ended));
        let deliveries = self.store.exchange_deliveries(&results, &wanted, LEASE).await?;
        self.allowances.start_calls(wanted, deliveries.iter().map(|it| (it.subscriber.as_str(), it.payload.len())));
        for delivery in deliveries {
            let (subscriber, bytes) = (delivery.subscriber.clone(), delivery.payload.len());
            let call = webhook::deliver(delivery, self.max_tries);
            self.calls.spawn(async move { EndedCall { subscriber, bytes, result: call.await } });
        }
        Ok(())
    }
}

/// Also logs the failures, in one line for each subscriber.
fn results_of(calls: Vec<EndedCall>) -> DeliveryResults {
    let (mut results, mut failures) = (DeliveryResults::default(), BTreeMap::<_, Vec<_>>::new());
    for EndedCall { subscriber, result, .. } in calls {
        match result {
            Ok(id) => results.delivered.push(id),
            Err(postponement) => failures.entry(subscriber).or_default().push(postponement),
        }
    }
    for (subscriber, failed) in failures {
        let error = failed.first().map(|first| first.error.as_str());
        tracing::warn!(subscriber, count = failed.len(), error, "webhooks failed");
        results.failed.extend(failed);
    }
    results
}
