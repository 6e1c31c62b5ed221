//! A service with its own sign-in. It notes every call, and can hand a connection over to the test.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;
use tokio::net::TcpSocket;

use crate::support::eventually;

#[derive(Clone)]
pub enum Act {
    /// Writes this text, and keeps the connection.
    Write(String),
    /// Writes this text, and closes the connection in good order.
    WriteAndClose(&'static str),
    Reset,
    /// Reads the request, and leaves the answer to whoever calls [`Service::held`].
    Hold,
    /// As `Hold`, with the request's body still unread.
    HoldUnread,
}

pub const LOSE_ANSWER: Act = Act::WriteAndClose("");
pub const HALF_AN_ANSWER: &str = "HTTP/1.1 201 Created\r\ncontent-length: 100\r\n\r\n{";

/// A whole JSON answer. Each of the header lines ends in CRLF.
pub fn answer(status: u16, headers: &str, body: impl ToString) -> String {
    let body = body.to_string();
    format!(
        "HTTP/1.1 {status} \r\ncontent-type: application/json\r\ncontent-length: {}\r\n{headers}\r\n{body}",
        body.len()
    )
}

impl Act {
    pub fn json(status: u16, body: impl ToString) -> Self {
        Self::Write(answer(status, "", body))
    }

    /// Its body names the status, so that a test can tell it from a problem of the host's.
    pub fn status(status: u16) -> Self {
        Self::json(status, json!({ "from_service": status }))
    }
}

#[derive(Debug, Clone, Default)]
pub struct Call {
    pub method: String,
    pub target: String,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    pub is_complete: bool,
}

impl Call {
    pub fn header(&self, name: &str) -> Vec<&str> {
        self.headers.iter().filter(|(sent, _)| sent == name).map(|(_, value)| value.as_str()).collect()
    }

    pub fn text(&self) -> &str {
        std::str::from_utf8(&self.body).unwrap()
    }
}

/// Either end of a connection, for tests that care about each byte and its moment.
pub struct Connection(BufReader<TcpStream>);

impl Connection {
    fn new(stream: TcpStream) -> Self {
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        Self(BufReader::new(stream))
    }

    pub fn to(url: &str) -> Self {
        Self::new(TcpStream::connect(url.trim_start_matches("http://")).unwrap())
    }

    pub fn try_write(&mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        self.0.get_mut().write_all(bytes.as_ref())
    }

    #[track_caller]
    pub fn write(&mut self, bytes: impl AsRef<[u8]>) {
        self.try_write(bytes).unwrap();
    }

    /// Writes until the other end has stopped reading, or to the limit. Gives the number of MiB.
    pub fn flood(&mut self, limit_mib: usize) -> usize {
        self.0.get_ref().set_write_timeout(Some(Duration::from_secs(1))).unwrap();
        let mebibyte = vec![b'x'; 1 << 20];
        (0..limit_mib).take_while(|_| self.try_write(&mebibyte).is_ok()).count()
    }

    /// Everything up to the first `end`, inclusive.
    #[track_caller]
    pub fn read_through(&mut self, end: &str) -> String {
        let mut text = String::new();
        while !text.ends_with(end) {
            let Some(Ok(byte)) = self.0.by_ref().bytes().next() else { panic!("{end:?} never came after {text:?}") };
            text.push(byte.into());
        }
        text
    }

    /// Everything until the other end closes or resets the connection.
    #[track_caller]
    pub fn read_until_closed(&mut self) -> String {
        let mut bytes = Vec::new();
        let ending = self.0.read_to_end(&mut bytes).map_err(|error| error.kind());
        let text = String::from_utf8_lossy(&bytes).into_owned();
        assert!(matches!(ending, Ok(_) | Err(io::ErrorKind::ConnectionReset)), "it stayed open after {text:?}");
        text
    }

    fn line(&mut self) -> Option<String> {
        let mut line = Vec::new();
        self.0.read_until(b'\n', &mut line).ok()?;
        Some(String::from_utf8_lossy(line.strip_suffix(b"\r\n")?).into_owned())
    }

    fn read_head(&mut self) -> Option<Call> {
        let first = self.line()?;
        let mut words = first.split(' ').map(str::to_owned);
        let mut call = Call { method: words.next()?, target: words.next()?, ..Call::default() };
        while let Some((name, value)) = self.line()?.split_once(':') {
            call.headers.push((name.to_lowercase(), value.trim().into()));
        }
        Some(call)
    }

    fn read_exactly(&mut self, length: u64, body: &mut Vec<u8>) -> Option<()> {
        (self.0.by_ref().take(length).read_to_end(body).ok()? as u64 == length).then_some(())
    }

    fn read_body(&mut self, call: &mut Call) -> Option<()> {
        if call.header("transfer-encoding").is_empty() {
            let length = call.header("content-length").first().map_or(0, |length| length.parse().unwrap());
            return self.read_exactly(length, &mut call.body);
        }
        loop {
            let length = u64::from_str_radix(&self.line()?, 16).unwrap();
            self.read_exactly(length, &mut call.body)?;
            self.line()?;
            if length == 0 {
                return Some(());
            }
        }
    }
}

#[derive(Default)]
struct Endpoint {
    script: VecDeque<Act>,
    calls: Vec<Call>,
}

#[derive(Default)]
struct State {
    /// `/me`.
    sign_in: Endpoint,
    /// Every other path.
    routes: Endpoint,
    held: VecDeque<Connection>,
    open: Vec<TcpStream>,
    is_stopped: bool,
}

pub struct Service {
    pub url: String,
    pub address: SocketAddr,
    /// Keeps the port from other tests while the service is stopped.
    _reservation: TcpSocket,
    acceptor: Option<JoinHandle<()>>,
    state: Arc<Mutex<State>>,
}

fn bound_to(address: SocketAddr) -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind(address).unwrap();
    socket
}

impl Service {
    /// Until a script says otherwise, `/me` knows `Bearer NAME.ANYTHING` as `{"id": NAME}`, and every other path gives
    /// 201 with the number of the call as its `id`.
    pub fn start() -> Self {
        let socket = bound_to(([127, 0, 0, 1], 0).into());
        let address = socket.local_addr().unwrap();
        let url = format!("http://{address}");
        let mut service = Self { url, address, _reservation: socket, acceptor: None, state: Arc::default() };
        service.resume();
        service
    }

    pub fn resume(&mut self) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
        let listener = runtime.block_on(async { bound_to(self.address).listen(1024)?.into_std() }).unwrap();
        listener.set_nonblocking(false).unwrap();
        let state = self.state.clone();
        state.lock().is_stopped = false;
        self.acceptor = Some(std::thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !state.lock().is_stopped) {
                state.lock().open.push(stream.try_clone().unwrap());
                let state = state.clone();
                std::thread::spawn(move || serve(Connection::new(stream), &state));
            }
        }));
    }

    /// Closes every connection, and refuses new ones.
    pub fn stop(&mut self) {
        let Some(acceptor) = self.acceptor.take() else { return };
        self.state.lock().is_stopped = true;
        // Wakes the thread that accepts.
        _ = TcpStream::connect(self.address);
        acceptor.join().unwrap();
        for stream in self.state.lock().open.drain(..) {
            _ = stream.shutdown(Shutdown::Both);
        }
    }

    /// One act for each coming call, other than to `/me`.
    pub fn script(&self, acts: impl IntoIterator<Item = Act>) {
        self.state.lock().routes.script = acts.into_iter().collect();
    }

    /// One act for each coming call to `/me`.
    pub fn script_lookups(&self, acts: impl IntoIterator<Item = Act>) {
        self.state.lock().sign_in.script = acts.into_iter().collect();
    }

    pub fn calls(&self) -> Vec<Call> {
        self.state.lock().routes.calls.clone()
    }

    pub fn call_count(&self) -> usize {
        self.state.lock().routes.calls.len()
    }

    #[track_caller]
    pub fn last_call(&self) -> Call {
        self.state.lock().routes.calls.last().expect("the service was never called").clone()
    }

    pub fn lookups(&self) -> Vec<Call> {
        self.state.lock().sign_in.calls.clone()
    }

    /// Waits for the next connection that the script holds.
    #[track_caller]
    pub fn held(&self) -> Connection {
        eventually("the service is called", || self.state.lock().held.pop_front())
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.stop();
    }
}

fn identify(call: &Call) -> Act {
    let name = call.header("authorization").first().and_then(|token| token.strip_prefix("Bearer ")?.split_once('.'));
    match name {
        Some((name, _)) => Act::json(200, json!({ "id": name })),
        None => Act::Write(answer(401, "www-authenticate: Bearer realm=\"shop\"\r\n", json!({ "error": "who?" }))),
    }
}

impl State {
    fn endpoint(&mut self, call: &Call) -> &mut Endpoint {
        if call.target == "/me" { &mut self.sign_in } else { &mut self.routes }
    }

    /// Notes the call, and gives the answer that it gets without a script.
    fn note(&mut self, call: &Call) -> Act {
        self.endpoint(call).calls.push(call.clone());
        if call.target == "/me" { identify(call) } else { Act::json(201, json!({ "id": self.routes.calls.len() })) }
    }
}

fn serve(mut connection: Connection, state: &Mutex<State>) {
    let peer = connection.0.get_ref().peer_addr().ok();
    let mut is_held = false;
    while let Some(mut call) = connection.read_head() {
        let scripted = state.lock().endpoint(&call).script.pop_front();
        call.is_complete = !matches!(scripted, Some(Act::HoldUnread)) && connection.read_body(&mut call).is_some();
        let usual = state.lock().note(&call);
        let mut stream = connection.0.get_ref();
        match scripted.unwrap_or(usual) {
            Act::Write(text) if call.is_complete && stream.write_all(text.as_bytes()).is_ok() => continue,
            Act::Write(_) => {}
            Act::WriteAndClose(text) => _ = stream.write_all(text.as_bytes()),
            Act::Reset => TcpSocket::from_std_stream(stream.try_clone().unwrap()).set_zero_linger().unwrap(),
            Act::Hold | Act::HoldUnread => is_held = true,
        }
        break;
    }
    let mut state = state.lock();
    // The connection closes only once this copy of it has gone too.
    state.open.retain(|stream| stream.peer_addr().ok() != peer);
    if is_held {
        state.held.push_back(connection);
    }
}
