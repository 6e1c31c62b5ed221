//! A local HTTP server that notes every call and then does what its script says.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};
use tokio::net::TcpSocket;

use crate::support::eventually;

#[derive(Debug, Clone)]
pub enum Act {
    /// The status, header lines that each end in CRLF, and the body.
    Answer(u16, String, String),
    /// Says nothing until [`Server::release`], and then answers [`Act::created`].
    Hang,
    Reset,
    /// Closes the connection in good order, with no answer.
    LoseReply,
    /// Closes it in the middle of the body.
    BreakOff,
}

pub const CREATED: &str = r#"{"id":7}"#;

impl Act {
    pub fn json(status: u16, body: impl ToString) -> Self {
        Self::Answer(status, "content-type: application/json\r\n".into(), body.to_string())
    }

    pub fn created() -> Self {
        Self::json(201, CREATED)
    }

    pub fn status(status: u16) -> Self {
        Self::json(status, "{}")
    }

    pub fn with_header(status: u16, line: &str) -> Self {
        Self::Answer(status, format!("{line}\r\n"), String::new())
    }
}

#[derive(Debug, Clone)]
pub struct Call {
    pub method: String,
    pub target: String,
    pub headers: Vec<(String, String)>,
    pub body: String,
}

impl Call {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(sent, _)| sent == name).map(|(_, value)| value.as_str())
    }

    fn read(stream: &mut impl Read) -> Option<Self> {
        let mut reader = BufReader::new(stream);
        let mut lines = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let first = lines.next()?;
        let (method, rest) = first.split_once(' ')?;
        let header = |line: String| line.split_once(':').map(|(name, it)| (name.to_lowercase(), it.trim().to_owned()));
        let (target, headers) = (rest.rsplit_once(' ')?.0.into(), lines.filter_map(header).collect());
        let mut call = Self { method: method.into(), target, headers, body: String::new() };
        let length = call.header("content-length").map_or(0, |length| length.parse().unwrap());
        reader.take(length).read_to_string(&mut call.body).ok()?;
        Some(call)
    }
}

#[derive(Default)]
struct State {
    script: VecDeque<Act>,
    calls: Vec<Call>,
    connections: usize,
    finished: usize,
    is_released: bool,
    is_stopped: bool,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    released: Condvar,
}

pub struct Server {
    pub url: String,
    pub address: SocketAddr,
    /// Keeps the port while connections to it are still refused.
    unopened: Option<TcpSocket>,
    shared: Arc<Shared>,
}

impl Server {
    /// Refuses connections until it is opened.
    pub fn closed() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let address = socket.local_addr().unwrap();
        let server = Self { url: format!("http://{address}"), address, unopened: Some(socket), shared: Arc::default() };
        server.script([Act::created()]);
        server
    }

    pub fn start() -> Self {
        let mut server = Self::closed();
        server.open(None);
        server
    }

    pub fn open(&mut self, tls: Option<Arc<rustls::ServerConfig>>) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
        let listener = runtime.block_on(async { self.unopened.take().unwrap().listen(1024)?.into_std() }).unwrap();
        listener.set_nonblocking(false).unwrap();
        let shared = self.shared.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !shared.state.lock().is_stopped) {
                let (shared, tls) = (shared.clone(), tls.clone());
                std::thread::spawn(move || shared.connect(&stream, tls));
            }
        });
    }

    /// One act for each coming call. The last one repeats.
    pub fn script(&self, acts: impl IntoIterator<Item = Act>) {
        self.shared.state.lock().script = acts.into_iter().collect();
    }

    pub fn calls(&self) -> Vec<Call> {
        self.shared.state.lock().calls.clone()
    }

    /// The calls since the last time.
    pub fn take_calls(&self) -> Vec<Call> {
        std::mem::take(&mut self.shared.state.lock().calls)
    }

    #[track_caller]
    pub fn await_calls(&self, count: usize) -> Vec<Call> {
        eventually("the server is called", || Some(self.calls()).filter(|calls| calls.len() >= count))
    }

    /// Ends every hang, and waits until those answers are written.
    pub fn release(&self) {
        let mut state = self.shared.state.lock();
        let connections = state.connections;
        state.is_released = true;
        drop(state);
        self.shared.released.notify_all();
        eventually("the server has answered", || (self.shared.state.lock().finished >= connections).then_some(()));
    }
}

impl Shared {
    fn connect(&self, mut stream: &TcpStream, tls: Option<Arc<rustls::ServerConfig>>) {
        self.state.lock().connections += 1;
        let act = match tls.map(|config| rustls::ServerConnection::new(config).unwrap()) {
            Some(mut session) => self.serve(&mut rustls::Stream::new(&mut session, &mut stream)),
            None => self.serve(&mut stream),
        };
        if matches!(act, Some(Act::Reset)) {
            TcpSocket::from_std_stream(stream.try_clone().unwrap()).set_zero_linger().unwrap();
        }
        self.state.lock().finished += 1;
    }

    fn serve(&self, stream: &mut (impl Read + Write)) -> Option<Act> {
        let call = Call::read(stream)?;
        let mut state = self.state.lock();
        state.calls.push(call);
        let mut act = if state.script.len() > 1 { state.script.pop_front()? } else { state.script[0].clone() };
        if matches!(act, Act::Hang) {
            self.released.wait_while(&mut state, |state| !state.is_released);
            act = Act::created();
        }
        drop(state);
        let text = match &act {
            Act::Answer(status, headers, body) => {
                format!(
                    "HTTP/1.1 {status} \r\nconnection: close\r\ncontent-length: {}\r\n{headers}\r\n{body}",
                    body.len()
                )
            }
            Act::BreakOff => "HTTP/1.1 201 \r\ncontent-length: 100\r\n\r\n{".into(),
            _ => String::new(),
        };
        stream.write_all(text.as_bytes()).and_then(|()| stream.flush()).ok()?;
        Some(act)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let mut state = self.shared.state.lock();
        (state.is_stopped, state.is_released) = (true, true);
        drop(state);
        self.shared.released.notify_all();
        // Wakes the thread that accepts.
        _ = TcpStream::connect(self.address);
    }
}
