//! Sends orders over kept-alive connections, and writes down each call.

use std::io::{self, BufReader, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use rand::RngExt;

use super::history::{Answer, Call, Order, Outcome, PaymentKind, now_ms};
use super::site::Site;
use super::wire::Message;
use super::workload::{generator, payment_in};

/// Short, so that clients give up on a paused host and retry elsewhere while it still holds their requests.
const TIMEOUT_UNDER_FAULTS: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(30);
/// Keeps an outage from using up a run's requests.
const PAUSE_AFTER_UNKNOWN: Duration = Duration::from_millis(40);

/// What all the clients of a run share.
#[derive(Default)]
pub struct Traffic {
    pub calls: Mutex<Vec<Call>>,
    /// How many of the next calls end with a reset connection.
    pub resets: AtomicU64,
    pub is_over: AtomicBool,
    orders: AtomicU64,
    orders_aside: AtomicU64,
}

impl Traffic {
    pub fn len(&self) -> usize {
        self.calls.lock().len()
    }

    pub fn count_since(&self, start: usize, is_counted: impl Fn(&Call) -> bool) -> usize {
        self.calls.lock()[start..].iter().filter(|call| is_counted(call)).count()
    }

    pub fn fresh_order(&self, operation: PaymentKind) -> Order {
        Order::aside(operation, self.orders_aside.fetch_add(1, Relaxed))
    }
}

pub struct Client<'a> {
    site: &'a Site,
    traffic: &'a Traffic,
    connections: Vec<Option<BufReader<TcpStream>>>,
    timeout: Duration,
}

impl<'a> Client<'a> {
    pub fn new(site: &'a Site, traffic: &'a Traffic) -> Self {
        Self { site, traffic, connections: site.hosts.iter().map(|_| None).collect(), timeout: TIMEOUT }
    }

    /// Sends the run's orders until it is over.
    pub fn work(mut self, seed: u64) {
        self.timeout = TIMEOUT_UNDER_FAULTS;
        while !self.traffic.is_over.load(Relaxed) {
            let number = self.traffic.orders.fetch_add(1, Relaxed);
            let host = generator(!seed, number).random_range(0..self.connections.len());
            self.call(host, Order::nth(seed, number));
        }
    }

    /// Without a connection nothing is sent, so nothing is written down.
    pub fn call(&mut self, host: usize, order: Order) -> Answer {
        let mut answer = Answer::Lost;
        if let Some(connection) = self.connections[host].take().or_else(|| self.connect(host)) {
            let began_ms = now_ms();
            if let Ok((reply, connection)) = self.exchange(connection, order) {
                (answer, self.connections[host]) = (interpret(reply, order.major), Some(connection));
            }
            self.traffic.calls.lock().push(Call { order, host, began_ms, ended_ms: now_ms(), answer: answer.clone() });
        }
        if answer.is_unknown() {
            std::thread::sleep(PAUSE_AFTER_UNKNOWN);
        }
        answer
    }

    fn connect(&self, host: usize) -> Option<BufReader<TcpStream>> {
        let stream =
            self.site.with_host(host, |host| TcpStream::connect(host.url.trim_start_matches("http://")))?.ok()?;
        stream.set_read_timeout(Some(self.timeout)).unwrap();
        Some(BufReader::new(stream))
    }

    fn exchange(
        &self,
        mut connection: BufReader<TcpStream>,
        order: Order,
    ) -> io::Result<(Message, BufReader<TcpStream>)> {
        let (Order { key, major, .. }, body) = (order, order.body());
        let request = format!(
            "POST /{} HTTP/1.1\r\nhost: canonhost\r\nauthorization: Bearer {}\r\nidempotency-key: {}\r\n\
             schema-version: {major}\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
            key.operation.name(),
            self.site.tokens[key.scope],
            key.number,
            body.len()
        );
        connection.get_mut().write_all(request.as_bytes())?;
        if let Ok(left) = self.traffic.resets.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)) {
            // Each reset meets its request at another point of the way.
            std::thread::sleep(Duration::from_micros(left * 100));
            tokio::net::TcpSocket::from_std_stream(connection.into_inner()).set_zero_linger()?;
            return Err(io::ErrorKind::ConnectionReset.into());
        }
        Ok((Message::read(&mut connection)?, connection))
    }
}

fn interpret(reply: Message, major: u8) -> Answer {
    let status = reply.after("HTTP/1.1 ").and_then(|line| line.get(..3)).unwrap_or_default();
    let outcome = match status {
        "201" => payment_in(&reply.body, major).map(Outcome::Paid),
        "402" => Some(Outcome::Declined),
        _ => None,
    };
    if let Some(outcome) = outcome {
        let is_replay = reply.after("idempotent-replayed: ") == Some("true");
        return Answer::Succeeded { outcome, is_replay, body: reply.body };
    }
    let problem: serde_json::Value = serde_json::from_str(&reply.body).unwrap_or_default();
    match problem["code"].as_str().unwrap_or_default() {
        "key-reused" => Answer::KeyReused,
        "request-invalid" | "version-unknown" | "release-not-active" => Answer::Refused,
        "unavailable" | "in-progress" => Answer::Unsettled,
        _ => Answer::Unexpected(format!("{status} {}", reply.body)),
    }
}
