//! The service behind the gateway. It ignores idempotency keys, and notes every mutation that reaches it.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;

use crate::support::Request;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Answer {
    Status(u16),
    /// Closes the connection once it has read the request.
    HangUp,
}

#[derive(Debug, Clone)]
pub struct Call {
    pub target: String,
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
    pub answer: Answer,
    /// No two calls get the same.
    pub answer_body: String,
}

impl Call {
    /// Whether this is the request, exactly as its client sent it.
    pub fn is(&self, request: &Request) -> bool {
        let has_headers = request.headers.iter().all(|(name, value)| self.headers.get(name) == Some(value));
        has_headers && self.target == request.target && self.body == request.body
    }
}

struct State {
    answer: Answer,
    calls: Vec<Call>,
    calls_ever: usize,
}

pub struct Service {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Service {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = Arc::new(Mutex::new(State { answer: Answer::Status(201), calls: Vec::new(), calls_ever: 0 }));
        let service = Self { url: format!("http://{}", listener.local_addr().unwrap()), state: state.clone() };
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let state = state.clone();
                std::thread::spawn(move || serve(&stream, &state));
            }
        });
        service
    }

    /// Sets the answer to mutations from now on.
    pub fn answer_with(&self, answer: Answer) {
        self.state.lock().answer = answer;
    }

    /// The mutations that have arrived since this was last called.
    pub fn take_calls(&self) -> Vec<Call> {
        std::mem::take(&mut self.state.lock().calls)
    }
}

fn serve(mut stream: &TcpStream, state: &Mutex<State>) -> Option<()> {
    let mut reader = BufReader::new(stream);
    let mut lines = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let target = lines.next()?.split(' ').nth(1)?.to_owned();
    let header = |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()));
    let headers: BTreeMap<_, _> = lines.filter_map(header).collect();
    let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body).ok()?;
    let (answer, answer_body) = if target == "/me" {
        // A credential is a user's name, a dot, and a number that changes when it is refreshed.
        let (user, _) = headers.get("authorization")?.strip_prefix("Bearer ")?.split_once('.')?;
        (Answer::Status(200), json!({ "id": user }).to_string())
    } else {
        let mut state = state.lock();
        state.calls_ever += 1;
        let (answer, answer_body) = (state.answer, json!({ "id": state.calls_ever }).to_string());
        state.calls.push(Call { target, headers, body, answer, answer_body: answer_body.clone() });
        (answer, answer_body)
    };
    let Answer::Status(status) = answer else { return None };
    let head = format!("HTTP/1.1 {status} Any\r\nconnection: close\r\ncontent-type: application/json");
    stream.write_all(format!("{head}\r\ncontent-length: {}\r\n\r\n{answer_body}", answer_body.len()).as_bytes()).ok()
}
