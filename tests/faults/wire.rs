//! Just enough of TCP and HTTP/1.1. An HTTP library, unoptimized as it is in a test, would cost more than the host.

use std::io::{self, BufRead, BufReader, Read};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub struct Message {
    head: Vec<String>,
    pub body: String,
}

impl Message {
    pub fn read(stream: &mut BufReader<TcpStream>) -> io::Result<Self> {
        let mut message = Self { head: Vec::new(), body: String::new() };
        loop {
            let mut line = String::new();
            if stream.read_line(&mut line)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            } else if line == "\r\n" {
                break;
            }
            message.head.push(line);
        }
        let mut body = vec![0; message.after("content-length: ").map_or(0, |length| length.parse().unwrap())];
        stream.read_exact(&mut body)?;
        message.body = String::from_utf8(body).unwrap();
        Ok(message)
    }

    /// The rest of the line that starts so. The host writes header names in lower case.
    pub fn after(&self, start: &str) -> Option<&str> {
        self.head.iter().find_map(|line| line.strip_prefix(start)).map(str::trim_end)
    }
}

/// Serves each connection to a loopback port on a thread of its own, until it is dropped.
pub struct Listener {
    pub address: SocketAddr,
    is_closed: Arc<AtomicBool>,
}

impl Listener {
    pub fn start(serve: impl Fn(TcpStream) -> io::Result<()> + Clone + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let this = Self { address: listener.local_addr().unwrap(), is_closed: Arc::default() };
        let is_closed = this.is_closed.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().take_while(|_| !is_closed.load(Ordering::SeqCst)).flatten() {
                let serve = serve.clone();
                std::thread::spawn(move || stream.set_nodelay(true).and_then(|()| serve(stream)));
            }
        });
        this
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.is_closed.store(true, Ordering::SeqCst);
        // Wakes the thread that accepts.
        _ = TcpStream::connect(self.address);
    }
}
