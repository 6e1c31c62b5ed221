//! Stands between hosts and PostgreSQL. It cuts the connection of a first attempt, or holds traffic back.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};

use super::wire::Listener;

/// Only a first attempt carries a canonical request.
const ATTEMPT: &[u8] = br#"{"body":"#;

/// A first attempt is one round trip that commits by itself, so these are before, during and after its commit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Moment {
    /// The server never gets it.
    Before,
    /// The server has it, and has not been given the time to answer.
    During,
    /// The server has answered, and the host never hears.
    After,
}

#[derive(Default)]
struct ProxyState {
    server_port: AtomicU16,
    /// The cuts that are still to be made.
    cuts: Mutex<Vec<Moment>>,
    /// The host's side of the latest attempt that was let through with [`Proxy::watch`].
    watched: Mutex<Option<TcpStream>>,
    is_watching: AtomicBool,
    /// Connections take these links in turn, and nothing passes one while it is locked.
    links: [RwLock<()>; 2],
    connections: AtomicUsize,
}

pub struct Proxy {
    state: Arc<ProxyState>,
    listener: Listener,
}

impl Proxy {
    pub fn to(server_port: u16) -> Self {
        let state = Arc::new(ProxyState { server_port: server_port.into(), ..ProxyState::default() });
        Self { state: state.clone(), listener: Listener::start(move |host| state.relay(host)) }
    }

    pub fn url(&self) -> String {
        format!("postgres://postgres@{}/postgres", self.listener.address)
    }

    /// For connections from now on.
    pub fn redirect(&self, server_port: u16) {
        self.state.server_port.store(server_port, SeqCst);
    }

    pub fn cut_next(&self, attempts: usize, moment: Moment) {
        *self.state.cuts.lock() = vec![moment; attempts];
    }

    pub fn has_cut(&self) -> bool {
        self.state.cuts.lock().is_empty()
    }

    /// Silences half of the connections, or all. What was sent meanwhile arrives late, when its sender may have
    /// given up.
    pub fn partition(&self, is_total: bool, time: Duration) {
        let _silenced: Vec<_> = self.state.links[..=usize::from(is_total)].iter().map(RwLock::write).collect();
        std::thread::sleep(time);
    }

    /// Notes the next attempt, for [`Proxy::cut_watched`].
    pub fn watch(&self) {
        self.state.is_watching.store(true, SeqCst);
    }

    pub fn cut_watched(&self) {
        self.state.watched.lock().take().unwrap().shutdown(Shutdown::Both).unwrap();
    }
}

impl ProxyState {
    fn relay(&self, host: TcpStream) -> io::Result<()> {
        let server = TcpStream::connect(("127.0.0.1", self.server_port.load(SeqCst)))?;
        server.set_nodelay(true)?;
        let is_muted = AtomicBool::new(false);
        let link = &self.links[self.connections.fetch_add(1, SeqCst) % self.links.len()];
        let pass = |mut to: &TcpStream, bytes: &[u8]| {
            drop(link.read());
            to.write_all(bytes).map(|()| true)
        };
        std::thread::scope(|scope| {
            scope.spawn(|| pump(&server, &host, |bytes| Ok(!is_muted.load(SeqCst) && pass(&host, bytes)?)));
            pump(&host, &server, |bytes| {
                let moment = self.moment_to_cut(&host, bytes)?;
                is_muted.fetch_or(moment.is_some(), SeqCst);
                Ok(moment != Some(Moment::Before) && pass(&server, bytes)? && moment != Some(Moment::During))
            });
        });
        Ok(())
    }

    fn moment_to_cut(&self, host: &TcpStream, bytes: &[u8]) -> io::Result<Option<Moment>> {
        let mut cuts = self.cuts.lock();
        let is_idle = cuts.is_empty() && !self.is_watching.load(SeqCst);
        if is_idle || !bytes.windows(ATTEMPT.len()).any(|window| window == ATTEMPT) {
            return Ok(None);
        }
        if self.is_watching.swap(false, SeqCst) {
            *self.watched.lock() = Some(host.try_clone()?);
        }
        Ok(cuts.pop())
    }
}

/// Hands what arrives to `forward` for as long as that agrees, and then closes both sides.
fn pump(mut from: &TcpStream, to: &TcpStream, forward: impl Fn(&[u8]) -> io::Result<bool>) {
    let mut buffer = vec![0; 64 << 10];
    while let Ok(length @ 1..) = from.read(&mut buffer)
        && let Ok(true) = forward(&buffer[..length])
    {}
    _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
}
