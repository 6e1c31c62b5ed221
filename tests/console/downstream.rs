//! A provider and subscriber that answers 500 until it recovers.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use parking_lot::Mutex;

/// Gets 500 even after the recovery.
pub const FAILING_BODY: &str = r#"{"amount":500}"#;

/// The path of each request since the recovery.
type Accepted = Arc<Mutex<Option<Vec<String>>>>;

pub struct Downstream {
    pub url: String,
    accepted: Accepted,
}

impl Downstream {
    pub fn failing() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let this = Self { url: format!("http://{}", listener.local_addr().unwrap()), accepted: Accepted::default() };
        let accepted = this.accepted.clone();
        std::thread::spawn(move || listener.incoming().flatten().for_each(|stream| answer(&stream, &accepted)));
        this
    }

    pub fn recover(&self) {
        *self.accepted.lock() = Some(Vec::new());
    }

    pub fn accepted(&self, path: &str) -> usize {
        self.accepted.lock().iter().flatten().filter(|accepted| *accepted == path).count()
    }
}

fn answer(mut stream: &TcpStream, accepted: &Accepted) {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) else { return };
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    _ = reader.read_exact(&mut body);
    let is_accepted =
        body != FAILING_BODY.as_bytes() && accepted.lock().as_mut().map(|paths| paths.push(path.into())).is_some();
    let status = if is_accepted { "200 OK" } else { "500 Internal Server Error" };
    _ = write!(stream, "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: 0\r\n\r\n");
}
