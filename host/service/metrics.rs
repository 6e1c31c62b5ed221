//! Figures for Prometheus and the console. No label ever holds a key or a scope.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use serde::{Deserialize, Serialize};

use crate::store::Store;

pub const SAMPLE_INTERVAL: Duration = Duration::from_secs(10);
const SAMPLES_KEPT: usize = 180;

/// Every value is a name that the host has checked, so none needs escaping.
type Labels<const N: usize> = [(&'static str, Arc<str>); N];

/// What became known about a request on its way, for logs and metrics.
#[derive(Default)]
pub struct Trace {
    pub operation: Option<Arc<str>>,
    pub release: Option<semver::Version>,
    pub key_is_known: bool,
    /// Why a known key got its verdict.
    pub reason: &'static str,
}

pub struct Metrics {
    registry: Registry,
    verdicts: Family<Labels<3>, Counter>,
    latency: Family<Labels<1>, Histogram>,
    fuel: Family<Labels<1>, Counter>,
    connections: Family<Labels<1>, Gauge>,
    outbox_lag: Family<Labels<1>, Gauge>,
    reconciliations: Gauge,
    unloaded_releases: Gauge,
    /// Executions, replays and conflicts since the last sample.
    recent: [AtomicU64; 3],
    samples: Mutex<VecDeque<Sample>>,
}

/// What this host answered in ten seconds.
#[derive(Debug, Clone, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Sample {
    pub at_ms: i64,
    pub executed: u64,
    pub replayed: u64,
    pub conflicts: u64,
}

impl Metrics {
    pub(super) fn new() -> Self {
        let mut this = Self {
            registry: Registry::with_prefix("canonhost"),
            verdicts: Family::default(),
            latency: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.000_25, 2.0, 18))),
            fuel: Family::default(),
            connections: Family::default(),
            outbox_lag: Family::default(),
            reconciliations: Gauge::default(),
            unloaded_releases: Gauge::default(),
            recent: Default::default(),
            samples: Mutex::default(),
        };
        let registry = &mut this.registry;
        registry.register("requests", "Answers by operation, release and verdict", this.verdicts.clone());
        registry.register("request_duration_seconds", "Time to answer", this.latency.clone());
        registry.register("plugin_fuel", "Fuel that plugins used", this.fuel.clone());
        registry.register("database_connections", "Connections to the database", this.connections.clone());
        registry.register("outbox_lag_seconds", "Age of each subscriber's next message", this.outbox_lag.clone());
        registry.register("open_reconciliations", "Records that wait for an operator", this.reconciliations.clone());
        registry.register("unloaded_releases", "Releases that this host cannot load", this.unloaded_releases.clone());
        this
    }

    pub fn count_answer(&self, trace: &Trace, verdict: &'static str, took: Duration) {
        let operation = ("operation", trace.operation.clone().unwrap_or_default());
        let release = trace.release.as_ref().map(ToString::to_string).unwrap_or_default();
        self.verdicts
            .get_or_create(&[operation.clone(), ("release", release.into()), ("verdict", verdict.into())])
            .inc();
        self.latency.get_or_create(&[operation]).observe(took.as_secs_f64());
        if let Some(index) = ["executed", "replayed", "key-reused"].iter().position(|charted| *charted == verdict) {
            self.recent[index].fetch_add(1, Ordering::Relaxed);
        }
    }

    pub(super) fn count_fuel(&self, operation: &Arc<str>, fuel: u64) {
        self.fuel.get_or_create(&[("operation", operation.clone())]).inc_by(fuel);
    }

    fn current(&self, read: impl Fn(&AtomicU64) -> u64) -> Sample {
        let [executed, replayed, conflicts] = self.recent.each_ref().map(read);
        Sample { at_ms: jiff::Timestamp::now().as_millisecond(), executed, replayed, conflicts }
    }

    pub(super) fn sample(&self) {
        let mut samples = self.samples.lock();
        samples.push_back(self.current(|count| count.swap(0, Ordering::Relaxed)));
        if samples.len() > SAMPLES_KEPT {
            samples.pop_front();
        }
    }

    /// Oldest first. The last is still being counted.
    pub fn samples(&self) -> Vec<Sample> {
        self.samples.lock().iter().cloned().chain([self.current(|count| count.load(Ordering::Relaxed))]).collect()
    }

    /// The OpenMetrics text. Figures from the database keep their last value while it is away.
    pub(super) async fn scrape(&self, store: &Store, unloaded_releases: usize) -> String {
        self.unloaded_releases.set(unloaded_releases as i64);
        let (in_use, open) = store.connections();
        self.connections.get_or_create(&[("state", "in_use".into())]).set(in_use as i64);
        self.connections.get_or_create(&[("state", "open".into())]).set(open as i64);
        if let (Ok(count), Ok(subscribers)) = (store.count_reconciliations().await, store.subscribers().await) {
            self.reconciliations.set(count);
            self.outbox_lag.clear();
            for subscriber in subscribers {
                if let Ok(lag_ms) = store.outbox_lag_ms(&subscriber).await {
                    self.outbox_lag.get_or_create(&[("subscriber", subscriber.name.into())]).set(lag_ms / 1000);
                }
            }
        }
        let mut text = String::new();
        _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}
