//! One run of wrk.

use std::process::Command;

use crate::support::Printed;

pub const ORDER: &str = r#"{"customer":"cus_48213","currency":"EUR","items":[{"sku":"TEA-GREEN-1","quantity":2,"unit_price":1250},{"sku":"POT-IRON-07","quantity":1,"unit_price":4900},{"sku":"CUP-CLAY-12","quantity":4,"unit_price":800}]}"#;

const ROUNDS: usize = 5;

#[derive(Clone)]
pub struct Load {
    pub url: String,
    pub token: String,
    pub body: String,
    pub media_type: String,
    pub major: u64,
    pub connections: usize,
    pub seconds: u64,
    /// A prefix and a count of keys to cycle over. Without it every key is new.
    pub keys: Option<(String, usize)>,
}

#[derive(Clone, Copy)]
pub struct Figures {
    pub answers: f64,
    pub seconds: f64,
    /// Those with a status of 400 or more.
    pub refusals: f64,
    pub p50_ms: f64,
    pub p99_ms: f64,
}

impl Load {
    pub fn new(url: String, token: &str) -> Self {
        let seconds = std::env::var("CANONHOST_BENCH_SECONDS").map_or(4, |seconds| seconds.parse().unwrap());
        let (body, media_type) = (ORDER.into(), "application/json".into());
        Self { url, token: token.into(), body, media_type, major: 1, connections: 32, seconds, keys: None }
    }

    pub fn alone(&self) -> Self {
        Self { connections: 1, seconds: 1, ..self.clone() }
    }

    pub fn with(&self, major: u64, body: impl ToString) -> Self {
        Self { major, body: body.to_string(), ..self.clone() }
    }

    pub fn warmed(self) -> Self {
        Self { seconds: 1, ..self.clone() }.run();
        self
    }

    pub fn run(&self) -> Figures {
        let figures = self.run_with_refusals();
        assert!(figures.refusals == 0.0, "{} requests to {} were refused", figures.refusals, self.url);
        figures
    }

    pub fn run_with_refusals(&self) -> Figures {
        let body = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&body, &self.body).unwrap();
        let (prefix, keys) = self.keys.clone().unwrap_or_else(|| (format!("{:016x}", rand::random::<u64>()), 0));
        let mut wrk = Command::new("wrk");
        wrk.args([
            "-t1",
            &format!("-c{}", self.connections),
            &format!("-d{}s", self.seconds),
            "--timeout",
            "20s",
            "-s",
        ]);
        wrk.arg(crate::support::repository().join("benches/load.lua")).args([&self.url, "--"]).arg(body.path());
        let printed =
            Printed::by(wrk.args([&prefix, &keys.to_string(), &self.token, &self.major.to_string(), &self.media_type]))
                .success();
        let numbers: Vec<f64> =
            printed.lines().last().unwrap().split('\t').map(|number| number.parse().unwrap()).collect();
        let [answers, microseconds, refusals, broken, p50, p99] = numbers[..] else { panic!("wrk printed {printed}") };
        assert!(broken == 0.0, "{broken} connections to {} broke", self.url);
        Figures { answers, seconds: microseconds / 1e6, refusals, p50_ms: p50 / 1e3, p99_ms: p99 / 1e3 }
    }

    /// Under load, and then at one connection.
    pub fn summary(&self) -> String {
        format!("{}; alone {:.2} ms", self.run(), self.alone().run().p50_ms)
    }
}

/// Runs the loads in turn, again and again, so that a machine whose speed drifts favours none. Gives each one's round
/// of median rate.
pub fn side_by_side<const N: usize>(loads: [&Load; N]) -> [Figures; N] {
    let mut rounds = loads.map(|_| Vec::new());
    for _ in 0..ROUNDS {
        for (load, figures) in loads.iter().zip(&mut rounds) {
            figures.push(Load { seconds: load.seconds.div_ceil(2), ..(*load).clone() }.run());
        }
    }
    rounds.map(|mut figures| {
        figures.sort_by(|one, other| one.rate().total_cmp(&other.rate()));
        figures[ROUNDS / 2]
    })
}

/// Runs the loads at the same time, and adds their rates.
pub fn all_at_once<const N: usize>(loads: [Load; N]) -> String {
    let loads = loads.map(|load| Load { connections: load.connections / N, ..load }.warmed());
    let rates = std::thread::scope(|scope| {
        loads.each_ref().map(|load| scope.spawn(|| load.run().rate())).map(|running| running.join().unwrap())
    });
    format!("{:.0}/s", rates.iter().sum::<f64>())
}

impl Figures {
    pub fn rate(&self) -> f64 {
        self.answers / self.seconds
    }
}

impl std::fmt::Display for Figures {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:.0}/s, p99 {:.1} ms", self.rate(), self.p99_ms)
    }
}
